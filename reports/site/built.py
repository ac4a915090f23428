"""What an earlier build left in a site's folder, and is still right: summaries and sealed windows' pages."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from reports.site.site import Site
from reports.site.words import slug

NOTE = ".built.json"
"""Maps each sealed window to a digest of all that its pages were made from, and to its files' paths."""
SUMMARIES = ".summaries"
_FOLDERS = ("boards", "harnesses", "markets", "runs", "setups", "sweeps", "tests", "trials", "windows")
"""These are cleared of stale files even if this build has nothing to write in them."""


class KeptSummaries:
    """One file for each kind. It begins with a digest, which fails after damage or an upgrade."""

    def __init__(self, folder: Path, *, full: bool = False) -> None:
        self._folder, self._full = folder, full

    def get(self, name: str) -> bytes | None:
        if self._full or not (self._folder / name).is_file():
            return None
        with (self._folder / name).open("rb", buffering=0) as file:
            digest, content = file.read(64), file.read()
        return content if digest == self._digest(content) else None

    def __setitem__(self, name: str, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / name).open("wb") as file:
            file.writelines([self._digest(content), content])

    def _digest(self, content: bytes) -> bytes:
        found = hashlib.sha256(_code().encode())
        found.update(content)
        return found.hexdigest().encode()


class BuiltPages:
    def __init__(self, site: Site, folder: Path, *, full: bool) -> None:
        self._folder, keys = folder, site.summaries.keys
        self._digests = {
            one: hashlib.sha256((_code() + key).encode()).hexdigest() for one, key in keys.items()
        }
        parts = {*_FOLDERS, *(path.partition("/")[0] for path in site.files if "/" in path)} - {"static"}
        self._present = {
            f"{prefix}/{name}"
            for part in parts
            for parent, _, names in os.walk(folder / part)
            for prefix in [Path(parent).relative_to(folder).as_posix()]
            for name in names
        }
        before = {} if full else self._read()
        self.paths = {
            window_id: paths
            for window_id, (digest, paths) in before.items()
            if self._digests.get(window_id) == digest and self._present.issuperset(paths)
            if all(
                f"runs/{slug(run_id)}.json" in paths for run_id in site.exported_by_window.get(window_id, ())
            )
        }
        """The files of each window whose pages are right, but for links to exports that it has lost."""
        if full or len(self.paths) < len(before):  # An interrupted build vouches for no other window.
            self._write()

    def has_exports(self, window_id: str) -> bool:
        return any(path.endswith(".json") for path in self.paths[window_id])

    def finish(self, others: Collection[str]) -> None:
        """Remove every file that is neither a window's nor one of `others`, and save the note."""
        for path in self._present.difference(others, *self.paths.values()):
            if path.endswith((".html", ".json", ".csv", ".js")):  # It would say what an earlier build said.
                (self._folder / path).unlink()
        self._write()

    def _read(self) -> dict[str, tuple[str, list[str]]]:
        try:
            found: Iterable[tuple[str, str, list[str]]] = json.loads((self._folder / NOTE).read_bytes())
            return {window_id: (digest, list(paths)) for window_id, digest, paths in found}
        except (OSError, ValueError, TypeError):
            return {}

    def _write(self) -> None:
        sealed = sorted(self.paths.keys() & self._digests.keys())
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / NOTE).write_text(json.dumps([(w, self._digests[w], self.paths[w]) for w in sealed]))


@cache
def _code() -> str:
    """A digest of the code and templates that make pages, so that an upgrade writes them all again."""
    found = hashlib.sha256()
    for package in ("prereg", "reports"):
        for path in sorted((Path(__file__).parents[2] / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                found.update(path.read_bytes())
    return found.hexdigest()
