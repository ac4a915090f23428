"""What a harness and a setup are, and the hashes that name them."""

import difflib
import hashlib
import re
import shlex
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self, TypeAlias

import rfc8785
from pydantic import ConfigDict, Field, field_serializer, field_validator, model_validator

from canonical.model import Strict
from harnesses.choices import StructuredOutput, View
from harnesses.errors import HarnessError
from harnesses.folder import MANIFEST, canonical_files, read_folder
from harnesses.providers import KEY_VARIABLES
from harnesses.tools import TOOLS

Kind: TypeAlias = Literal["model", "command", "remote", "builtin"]

REVISIONS: dict[Kind, int] = {"model": 2, "command": 1, "remote": 1, "builtin": 1}
"""Raise a kind's number whenever its behaviour changes: its harnesses then get new hashes."""

_KINDS_OF_KEY = {
    "command": ("command",),
    "env": ("command",),
    "needs_model": ("command",),
    "takes_settings": ("command",),
    "needs_programs": ("command",),
    "strategy": ("builtin",),
    "view": ("model",),
    "structured_output": ("model",),
    "memory": ("model", "command"),
    "tools": ("model", "command", "remote"),
    "prompts": ("model", "command", "remote"),
}


class Limits(Strict):
    """What one turn may use. Going past any of them is a bot error."""

    tool_calls: int = Field(default=30, ge=0, le=200)
    tokens: int | None = Field(default=None, ge=1, le=10**9)
    """Input and output, summed over the turn's model calls."""
    output_tokens: int | None = Field(default=None, ge=1, le=10**7)
    """The longest answer to one model call."""
    seconds: float | None = Field(default=None, gt=0, le=86_400)
    """Can only shorten the time that the window allows."""
    dollars: Decimal | None = Field(default=None, gt=0, le=10**6, decimal_places=12)

    @field_serializer("dollars")
    def _one_spelling(self, dollars: Decimal | None) -> str | None:
        return None if dollars is None else f"{dollars.normalize():f}"


class Prompts(Strict):
    """The files that hold the prompts."""

    system: str
    research: str | None = None
    trade: str | None = None

    @field_validator("*")
    @classmethod
    def _path(cls, path: str | None) -> str | None:
        return path and PurePosixPath(path.strip().replace("\\", "/")).as_posix()


class Manifest(Strict):
    """A `harness.yaml`."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    name: str
    kind: Kind
    description: str | None = Field(default=None, max_length=500)
    command: list[str] | None = Field(default=None, min_length=1)
    env: list[str] | None = None
    """Names of the operator's variables that a command bot is given."""
    needs_model: bool | None = None
    """A command bot that cannot play unless the setup names a model."""
    takes_settings: bool | None = None
    """False for a command bot that ignores `settings`, so that a setup with any is refused."""
    needs_programs: list[str] | None = None
    """Other programs that the command runs. They are looked for before a window opens."""
    strategy: Literal["random", "hold", "momentum"] | None = None
    prompts: Prompts | None = None
    tools: list[str] | None = None
    """Left out, a model has none, and a command or remote bot may use any."""
    actions: list[str] | None = None
    """The order actions offered. Left out, all that the window allows."""
    limits: Limits = Limits()
    view: View | None = None
    structured_output: StructuredOutput | None = None
    memory: int | None = Field(default=None, ge=1, le=8000)
    """How many characters of a run's last notes carry to the same copy's run in the next window."""

    @field_validator("name", "description", mode="before")
    @classmethod
    def _one_spelling(cls, text: object) -> object:
        return " ".join(unicodedata.normalize("NFC", text).split()) if isinstance(text, str) else text

    @field_validator("name")
    @classmethod
    def _name(cls, name: str) -> str:
        if not re.fullmatch(r"\w([\w .+-]{0,62}[\w+])?", name):
            raise ValueError(f"expected up to 64 letters, digits, dots and dashes, got {name[:70]!r}")
        return name

    @field_validator("kind", "strategy", mode="before")
    @classmethod
    def _any_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("limits", mode="before")
    @classmethod
    def _empty_is_default(cls, limits: object) -> object:
        return {} if limits is None else limits

    @field_validator("structured_output", mode="before")
    @classmethod
    def _on_or_off(cls, choice: object) -> object:
        return {} if choice is True else None if choice is False else choice

    @field_validator("memory", mode="before")
    @classmethod
    def _a_length(cls, memory: object) -> object:
        if memory is True:
            raise ValueError("expected the most characters to carry, such as `memory: 2000`")
        return None if memory in (False, "0") else memory

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, command: object) -> object:
        words = shlex.split(command) if isinstance(command, str) else command
        if isinstance(words, list) and any("\0" in str(word) for word in words):
            raise ValueError("holds a NUL character; remove it")
        return words

    @field_validator("tools", "actions", "env", "needs_programs")
    @classmethod
    def _as_set(cls, names: list[str] | None) -> list[str] | None:
        return names and sorted(set(names))

    @field_validator("tools")
    @classmethod
    def _known_tools(cls, names: list[str] | None) -> list[str] | None:
        for name in names or ():
            if name not in TOOLS:
                near = difflib.get_close_matches(name.lower(), TOOLS, n=1)
                mend = f"did you mean `{near[0]}`?" if near else f"choose from {', '.join(TOOLS)}"
                raise ValueError(f"there is no tool {name[:60]!r}; {mend}")
        return names

    @field_validator("env")
    @classmethod
    def _no_keys(cls, names: list[str] | None) -> list[str] | None:
        for name in names or ():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError("lists variables' names alone; the values come from your environment")
            if name in KEY_VARIABLES or name.startswith("REFEREE_"):
                raise ValueError(f"{name} is the referee's own; give the bot a variable of another name")
        return names

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        for key, kinds in _KINDS_OF_KEY.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise ValueError(f"`{key}` means nothing to a {self.kind} harness; remove it")
        key, example = {
            "command": ("command", "[python3, bot.py]"),
            "model": ("prompts", "{system: system.md}"),
            "builtin": ("strategy", "hold"),
        }.get(self.kind, ("name", ""))
        if getattr(self, key) is None:
            raise ValueError(f"`{key}` is missing; add a line such as `{key}: {example}`")
        return self

    def to_json(self) -> dict[str, Any]:
        """The canonical form. Absent keys stay out, so that a new optional key changes no hash."""
        return self.model_dump(mode="json", exclude_none=True)


class Harness(Strict):
    """Everything around a model. Round-trips through `model_dump_json` and `model_validate_json`."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    manifest: Manifest
    files: dict[str, bytes] = Field(repr=False)
    """By path. The manifest is not among them, so its comments and key order never count."""
    tools: list[dict[str, Any]] = Field(repr=False)
    revision: int

    @classmethod
    def from_folder(cls, folder: Path, manifest: Manifest) -> Self:
        return cls.from_files(manifest, read_folder(folder))

    @classmethod
    def from_files(cls, manifest: Manifest, files: Mapping[str, bytes]) -> Self:
        names = manifest.tools
        if names is None:
            names = list(TOOLS) if manifest.kind in ("command", "remote") else []
        harness = cls(
            manifest=manifest,
            files=canonical_files(files),
            tools=[tool.definition for name, tool in TOOLS.items() if name in names],
            revision=REVISIONS[manifest.kind],
        )
        _ = harness.prompts  # A missing prompt is found now, not in a turn.
        return harness

    def at_revision(self, revision: int) -> "Harness":
        """The same harness under another revision of its kind, and so with another hash."""
        return Harness(manifest=self.manifest, files=self.files, tools=self.tools, revision=revision)

    @cached_property
    def earlier_hashes(self) -> frozenset[str]:
        """Its hashes under the earlier revisions of its kind."""
        return frozenset(self.at_revision(earlier).sha256 for earlier in range(1, self.revision))

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def kind(self) -> Kind:
        return self.manifest.kind

    @cached_property
    def prompts(self) -> dict[str, str]:
        """Each prompt's text, by its role: `system`, `research` or `trade`."""
        paths = self.manifest.prompts.model_dump(exclude_none=True) if self.manifest.prompts else {}
        texts = {}
        for role, path in paths.items():
            if path not in self.files:
                raise HarnessError(f"`prompts.{role}` names {path!r}, which is not in the harness's folder")
            try:
                texts[role] = self.files[path].decode()
            except UnicodeDecodeError:
                raise HarnessError(f"{path} is not UTF-8; save it as UTF-8") from None
        return texts

    @cached_property
    def prompt_hashes(self) -> dict[str, str]:
        """Each prompt's SHA-256, by its role."""
        return {role: hashlib.sha256(text.encode()).hexdigest() for role, text in self.prompts.items()}

    @cached_property
    def sha256(self) -> str:
        return _digest(
            {
                "manifest": self.manifest.to_json(),
                "files": {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()},
                "tools": self.tools,
                "revision": self.revision,
            }
        )


class Setup(Strict):
    """A harness with a model and its settings: the thing that is tested."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    harness: Harness
    model: str | None = None
    settings: dict[str, Any] = Field(default={})

    @cached_property
    def id(self) -> str:
        return _digest({"harness": self.harness.sha256, "model": self.model, "settings": self.settings})

    @property
    def uses_model(self) -> bool:
        return self.model is not None


def shipped_harnesses() -> dict[str, Path]:
    """The folders of the harnesses that come with the referee, by name."""
    found = sorted((Path(__file__).parent / "shipped").glob(f"*/{MANIFEST}"))
    return {path.parent.name: path.parent for path in found}


def _digest(value: dict[str, Any]) -> str:
    try:
        return hashlib.sha256(rfc8785.dumps(value)).hexdigest()
    except rfc8785.CanonicalizationError as error:
        raise HarnessError(f"a setting cannot be hashed ({error}); write it in quotes") from None
