"""Reads the YAML files that people write, and says how to fix a bad one."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from referee.core.errors import InputError
from referee.core.text import clean, suggestion

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 32

_Model = TypeVar("_Model", bound=BaseModel)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SLIPS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space here; type a plain one",
    "```": "remove the Markdown fence",
}


def load(path: Path, model: type[_Model]) -> _Model:
    """Read a YAML (or JSON) file as `model`."""
    return validate(read_yaml(path), model, str(path))


def validate(data: object, model: type[_Model], source: str) -> _Model:
    """Check parsed data against `model`. An error names `source` and each bad key, and how to fix it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = error.errors(include_url=False)[:10]
        raise InputError("\n".join(f"{source}: {_explain(one, model)}" for one in found)) from None


@contextmanager
def must_be_readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def read_start(path: Path, size: int) -> bytes:
    """A file's first `size` bytes, so that a huge file is refused without being read whole."""
    with must_be_readable(path), path.open("rb") as file:
        return file.read(size)


def read_yaml(path: Path) -> dict[str, Any]:
    """Parse one mapping. Addresses, dates and numbers that a float would change stay text."""
    raw = read_start(path, MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: is larger than 1 MB; is it the right file?")
    try:
        text = raw.decode(json.detect_encoding(raw))
        documents = _Builder(text).documents()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except YAMLError as error:
        raise InputError(f"{path}: {_syntax(error, text)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} documents; keep one and remove the `---` between")
    if not documents or not isinstance(documents[0], dict):
        raise InputError(f"{path}: expected lines of `key: value`")
    return documents[0]


class _Builder:
    """Builds values from parser events, so that size is counted before an alias can multiply it."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text.rstrip("\x1a"))
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def documents(self) -> list[Any]:
        found = [self._value(event, 0) for event in self._events if isinstance(event, events.NodeEvent)]
        return [document for document in found if document is not None]

    def _value(self, event: Any, depth: int) -> Any:
        line, before, value = event.start_mark.line + 1, self._values, None
        self._values += 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"line {line}: *{clean(str(event.anchor))} names no finished anchor")
            value, size = self._anchors[event.anchor]
            self._values += size
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise ValueError(
                f"line {line}: more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, with aliases expanded"
            )
        if isinstance(event, events.AliasEvent):
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise ValueError(f"line {line}: tags such as {clean(str(event.tag))} are not read; remove it")
        if isinstance(event, events.ScalarEvent):
            value = event.value if event.style or event.tag else _plain(event.value)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._children():
            line = event.start_mark.line + 1
            if not isinstance(event, events.ScalarEvent):
                raise ValueError(f"line {line}: a key must be a plain word")
            key = event.value.strip()
            if key in own:
                raise ValueError(f"line {line}: `{clean(key)}` is given twice; keep one")
            own[key] = self._value(next(self._events), depth)
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise ValueError("`<<` merges only mappings")
            own = base | own
        return own


def _plain(text: str) -> Any:
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,99})", text):
        return int(text)
    decimal = re.fullmatch(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", text)
    return float(text) if decimal and Decimal(repr(float(text))) == Decimal(text) else text


def _syntax(error: YAMLError, text: str) -> str:
    mark = getattr(error, "problem_mark", None)
    problem = clean(getattr(error, "problem", None) or str(error))
    if mark is None:
        return f"is not YAML: {problem}"
    near = "".join(text.splitlines()[max(mark.line - 1, 0) : mark.line + 1])
    hint = next((f"; {mend}" for char, mend in _SLIPS.items() if char in near), "")
    return f"line {mark.line + 1} is not YAML: {problem}{hint}"


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{clean(part, 60)}" for part in error["loc"])
    key = "".join(parts).lstrip(".")
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        return f"unknown key `{key}`; {suggestion(name.lower(), _keys(model) - {name}, 'remove it')}"
    if error["type"] == "missing":
        return f"`{key}` is missing; add it"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] != "value_error":
        message = f"{message[0].lower()}{message[1:]}, got {clean(repr(error['input']), 60)}"
    return f"`{key}`: {message}" if key else message


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    return {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}
