"""The operator's variables, from the process and from `.env` files, and the secrets among them."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harnesses.errors import HarnessError
from harnesses.providers import KEY_VARIABLES, PROVIDERS

REDACTED = "[redacted]"

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Local servers take dummy keys such as `x`, which must not be blanked everywhere.


class Environment(Mapping[str, str]):
    """The process's variables, then each `.env` in order. Nothing is put into `os.environ`."""

    def __init__(self, dotenvs: Sequence[Path] = ()) -> None:
        self._dotenvs = [path.absolute() for path in dotenvs]
        self._values: dict[str, str] = {}
        self._keys: set[str] = set()
        self.reload()

    def reload(self) -> None:
        """Read everything again, so that a running daemon sees a key that has been corrected."""
        sources = [*map(_read_dotenv, reversed(self._dotenvs)), os.environ]
        self._values = {name: value for source in sources for name, value in source.items() if value}
        # A key that was overridden or replaced is still a secret.
        for source in sources:
            self._keys |= {source.get(name, "").strip() for name in KEY_VARIABLES}
            for provider in PROVIDERS.values():
                self._keys |= _url_secrets(source.get(provider.url_variable, ""))

    def secrets(self, passed: Iterable[str] | None = None) -> list[str]:
        """The providers' keys, and the values of those `passed` variables that are named like secrets."""
        values = self._keys | {
            self._values.get(name, "") for name in passed or () if _SECRET_NAME.search(name)
        }
        return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __getitem__(self, name: str) -> str:
        if "\N{REPLACEMENT CHARACTER}" in (value := self._values[name]):
            raise HarnessError(f"the value of {name} is not UTF-8; save the .env file that sets it as UTF-8")
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def scrub(value: Any, secrets: Sequence[str], depth: int = 40) -> Any:
    """A copy of JSON-like data that is safe to store: no secrets, broken characters or endless nesting."""
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, REDACTED)
        return value.encode(errors="replace").decode()
    if isinstance(value, dict | list | tuple) and depth == 0:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {scrub(key, secrets): scrub(item, secrets, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub(item, secrets, depth - 1) for item in value]
    return value


def _read_dotenv(path: Path) -> dict[str, str]:
    if not os.path.isfile(path):
        return {}
    from dotenv import dotenv_values

    try:
        raw = path.read_bytes()
    except OSError:
        return {}  # Another user's file. A key that is then missing is reported by its name.
    # A bad byte may be in a comment or in another program's variable, so a value is refused only when used.
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def _url_secrets(url: str) -> set[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return {url}
    return {parts.password or "", parts.query}
