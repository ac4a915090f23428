"""A sweep's keys in a window file: `matrix`, which makes a setup of each combination, and `hold_out`."""

import itertools
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from canonical import Json
from harnesses import Harness, Setup
from harnesses.folder import MAX_FILE_BYTES
from harnesses.manifest import Prompts
from referee import files
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean

MAX_SETUPS = 1000
"""From all the matrices of one file."""

_PROMPT_ROLES = {"prompt": "system"} | {f"prompts.{role}": role for role in Prompts.model_fields}
_NOT_VARIED = ("harness", "copies", "name", "settings", "prompts")
_OF_THE_WINDOW = {"network", "rules", "seed", "market", "markets", "generator", "planted_edge"}
_OF_THE_WINDOW |= Rules.model_fields.keys()


def _checked(matrix: object) -> object:
    if not isinstance(matrix, dict):
        raise ValueError("expected keys with their values, such as `{trail: [5, 20]}`")
    found: dict[str, list[Any]] = {}
    targets: dict[str, str] = {}
    for key, given in matrix.items():
        key, values = str(key), list(given) if isinstance(given, list | tuple | range) else [given]
        about = f"`{clean(key, 60)}`"
        if key in _NOT_VARIED or not all(key.split(".")):
            raise ValueError(f"{about} cannot vary; name `model`, `prompt`, `prompts.ROLE` or one setting")
        if key.startswith("prompts.") and key not in _PROMPT_ROLES:
            raise ValueError(f"{about} is no prompt; choose from {', '.join(_PROMPT_ROLES)}")
        if given is None or not values:
            raise ValueError(f"{about} has no values; list at least one")
        if isinstance(given, str) and re.search("[,;]", given):
            raise ValueError(f"{about} has one value, {clean(given, 60)!r}; put its values in [ ]")
        if (key == "model" or key in _PROMPT_ROLES) and not all(
            one and isinstance(one, str) for one in values
        ):
            raise ValueError(f"{about} takes a list of {'models' if key == 'model' else 'files'}")
        target = _target(key) + "."
        for other, theirs in targets.items():
            if target.startswith(theirs) or theirs.startswith(target):
                raise ValueError(f"{about} and `{clean(other, 60)}` set the same thing; keep one")
        found[key], targets[key] = values, target
    return found


Matrix = Annotated[dict[str, list[Any]], BeforeValidator(_checked)]


def _share_or_count(value: object) -> object:
    text = "".join(str(value).split())
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,9})?%|0?\.[0-9]{1,20}", text):
        return Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    raise ValueError(f"expected a share such as 25%, or a number of markets, got {clean(str(value), 60)!r}")


HoldOut = Annotated[Any, BeforeValidator(_share_or_count)]
"""A Fraction is a share of the markets, and an int is a number of them."""


def held_out_of(given: Fraction | int, markets: int | None) -> int:
    """A share is rounded up."""
    count = math.ceil(given * (markets or 0)) if isinstance(given, Fraction) else given
    if markets is None or count >= markets:
        raise InputError(
            "`hold_out` leaves no market to sweep; lower it, or give more `markets` or a larger `repeat`"
        )
    return count


def check_size(matrices: Iterable[Mapping[str, list[Any]]]) -> None:
    count = sum(math.prod(map(len, matrix.values())) for matrix in matrices if matrix)
    if count > MAX_SETUPS:
        raise InputError(f"`matrix` makes {count:,} setups; list fewer values, for at most {MAX_SETUPS:,}")


def combinations(matrix: Mapping[str, list[Any]]) -> list[Json]:
    """The last key varies fastest. An empty matrix has one combination, which sets nothing."""
    return [dict(zip(matrix, values, strict=True)) for values in itertools.product(*matrix.values())]


def label(matrix: Mapping[str, list[Any]], values: Json) -> str:
    """What tells this combination from the matrix's others, such as `model=a trail=5`."""
    return " ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in values.items()
        if len(matrix[key]) > 1
    )


def vary(setup: Setup, values: Json, base: Path) -> Setup:
    """The setup with one combination's values. Prompt files are relative to `base`, or else the harness's."""
    harness, model, settings = setup.harness, setup.model, setup.settings
    for key, value in values.items():
        if key == "model":
            model = value
        elif key in _PROMPT_ROLES:
            harness = _with_prompt(harness, _PROMPT_ROLES[key], _read_prompt(value, base, setup.harness))
        elif (first := key.split(".")[0]) in _OF_THE_WINDOW - setup.settings.keys():
            raise InputError(
                f"`{first}` belongs to the window, which all setups share, so `matrix` cannot vary it; "
                f"for a setting of the bot, write `settings.{clean(key, 60)}`"
            )
        else:
            settings = _with_setting(settings, _target(key).split(".")[1:], value)
    return Setup(harness=harness, model=model, settings=settings)


def _target(key: str) -> str:
    if key in _PROMPT_ROLES:
        return f"prompts.{_PROMPT_ROLES[key]}"
    return key if key == "model" or key.startswith("settings.") else f"settings.{key}"


def _with_setting(settings: object, path: list[str], value: Any) -> Json:
    own = settings if isinstance(settings, dict) else {}
    return own | {path[0]: _with_setting(own.get(path[0]), path[1:], value) if path[1:] else value}


def _read_prompt(name: str, base: Path, harness: Harness) -> bytes:
    name = name.replace("\\", "/")
    path = base / os.path.expanduser(name)
    if os.path.isfile(path):
        return files.read_start(path, MAX_FILE_BYTES + 1)
    if name not in harness.files:
        raise InputError(f"there is no file {clean(str(path), 300)}, and none of that name in the harness")
    return harness.files[name]


def _with_prompt(harness: Harness, role: str, text: bytes) -> Harness:
    """The text replaces the manifest's file, so the hash is that of the folder edited by hand."""
    if harness.manifest.prompts is None:
        raise InputError(f"`{harness.name}` has no `prompts` to vary; for a setting, write `settings.prompt`")
    paths = harness.manifest.prompts.model_dump(exclude_none=True)
    if role not in paths or list(paths.values()).count(paths[role]) > 1:
        paths[role] = f"matrix/{role}.md"
    manifest = harness.manifest.model_copy(update={"prompts": Prompts(**paths)})
    return Harness.from_files(manifest, harness.files | {paths[role]: text})
