"""Tells which pages of sealed windows an earlier build left in a site's folder, and are still right."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

from reports.public import Public
from reports.site.site import File, Page, Site

NOTE = ".built.json"
"""Maps each sealed window to a digest of all that its pages were made from."""
_FOLDERS = ("boards", "harnesses", "markets", "runs", "setups", "tests", "trials", "windows")
"""These are cleared of stale files even if this build has nothing to write in them."""


class BuiltPages:
    def __init__(self, site: Site, public: Public, folder: Path, *, full: bool) -> None:
        query = "SELECT subject, max(digest) FROM records WHERE kind = 'window_closed' GROUP BY 1"
        seals = dict(public.connection.execute(query).fetchall())
        stamps = dict(public.connection.execute("SELECT subject, count(*) FROM stamps GROUP BY 1").fetchall())
        self._note, self._now = folder / NOTE, dict[str, str]()
        for window_id, runs in site.windows.items():
            if window_id in seals:
                # These are all that can change on a window's pages after its seal.
                later = [(run.void_reason, run.alias, run.run_id in site.exported) for run in runs]
                window = runs[0].window
                stamped = [stamps.get(window_id), stamps.get(window.registration)]
                sources = json.dumps([_code(), seals[window_id], window.void_reason, stamped, later])
                self._now[window_id] = hashlib.sha256(sources.encode()).hexdigest()
        before = {} if full else self._read()
        self._kept = {key: digest for key, digest in self._now.items() if before.get(key) == digest}
        parts = {*_FOLDERS, *(path.partition("/")[0] for path in site.files if "/" in path)} - {"static"}
        self._present = {
            f"{prefix}/{name}"
            for part in parts
            for parent, _, names in os.walk(folder / part)
            for prefix in [Path(parent).relative_to(folder).as_posix()]
            for name in names
        }
        for path in self._present - site.files.keys():
            if path.endswith((".html", ".json", ".csv")):  # It would go on saying what an earlier build said.
                (folder / path).unlink()
        folder.mkdir(parents=True, exist_ok=True)
        self._note.write_text(json.dumps(self._kept))  # An interrupted build vouches for no other window.

    def has(self, file: File | Page) -> bool:
        """An export is never kept, because it holds the record log up to the head."""
        return isinstance(file, Page) and file.window_id in self._kept and file.path in self._present

    def save(self) -> None:
        self._note.write_text(json.dumps(self._now))

    def _read(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._note.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


@cache
def _code() -> str:
    """A digest of the code and templates that make pages, so that an upgrade writes them all again."""
    found = hashlib.sha256()
    for package in ("prereg", "reports"):
        for path in sorted((Path(__file__).parents[2] / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                found.update(path.read_bytes())
    return found.hexdigest()
