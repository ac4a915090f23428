"""The site. To add pages, write a module with a `files` like the others, and list it in `SECTIONS`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from reports.dataset import Progress, write_archive, write_dataset
from reports.grouping import grouped
from reports.public import Public
from reports.site import (
    boards,
    compare,
    front,
    record,
    rules,
    runs,
    setups,
    sweeps,
    timeline,
    trials,
    windows,
)
from reports.site.built import BuiltPages
from reports.site.site import DATA, INDEX, File, Page, Section, Site, assets

__all__ = ["DATA", "INDEX", "SECTIONS", "File", "Page", "Site", "build_site", "open_site"]

SECTIONS: tuple[Section, ...] = (
    assets,
    front.files,
    boards.files,
    windows.files,
    timeline.files,
    runs.files,
    compare.files,
    sweeps.files,
    setups.files,
    record.files,
    rules.files,
    trials.files,
)

_OF_ONE_WINDOW: tuple[Section, ...] = (windows.files, timeline.files, runs.files)
"""The sections that have files with a `window_id`."""
_RUNS_A_QUERY = 100


def open_site(public: Public) -> Site:
    """A site whose files are made one at a time, as they are asked for."""
    return Site(public, SECTIONS, exports=None, batch=1)


def window_file(public: Public, path: str) -> bytes | None:
    """A file that is made from one window or one run, at a cost that other windows do not add to."""
    query = "SELECT window_id FROM runs WHERE run_id = $1 OR window_id = $1 LIMIT 1"
    for (window_id,) in public.connection.execute(query, [PurePosixPath(path).stem]).fetchall():
        site = Site(public, _OF_ONE_WINDOW, exports=None, batch=1, window_id=window_id)
        if path in site.files and site.files[path].window_id:
            return site.read(public, path)
    return None


def write_summary(public: Public, folder: Path) -> None:
    """Write the files that `window_file` does not make."""
    with _seldom_collecting():
        site = Site(public, SECTIONS, exports=0, batch=1)
        _write(site, public, folder, [path for path, file in site.files.items() if not file.window_id])


def build_site(
    public: Public, folder: Path, *, exports: int, full: bool = False, progress: Progress = lambda *_: None
) -> Site:
    """Write every file, the dataset under `data/`, and the exports of that many of the newest runs.

    Unless `full`, the pages of sealed windows that an earlier build left in the folder are kept.
    """
    with _seldom_collecting():
        site = Site(public, SECTIONS, exports=exports, batch=_RUNS_A_QUERY)
        built = BuiltPages(site, public, folder, full=full)
        due = grouped((file for file in site.files.values() if not built.has(file)), lambda f: f.window_id)
        _write(site, public, folder, [file.path for file in due.pop(None, [])])
        for done, files in enumerate(due.values(), 1):
            _write(site, public, folder, [file.path for file in files])
            progress(done, len(due))
        built.save()
    write_dataset(public, folder / DATA, full=full, progress=progress)
    write_archive(folder / DATA)
    return site


def _write(site: Site, public: Public, folder: Path, paths: list[str]) -> None:
    for parent in {path.rpartition("/")[0] for path in paths}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / path).write_bytes(site.read(public, path))


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """The garbage collector would scan every run repeatedly, although these rows hold no cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
