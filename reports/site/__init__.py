"""The site. To add pages, write a module with a `files` like the others, and list it below."""

import gc
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from reports.dataset import Progress, write_data
from reports.public import Public, publish
from reports.site import (
    boards,
    compare,
    front,
    record,
    row_pages,
    rules,
    runs,
    setups,
    sweeps,
    timeline,
    trials,
    windows,
)
from reports.site.built import SUMMARIES, BuiltPages, KeptSummaries
from reports.site.site import DATA, INDEX, File, Page, Section, Site, assets

__all__ = ["DATA", "INDEX", "SECTIONS", "File", "Page", "Site", "build_site", "open_site"]

_SUMMING_UP: tuple[Section, ...] = (
    assets,
    front.files,
    boards.files,
    row_pages.files,
    windows.list_of_all,
    runs.table_of_all,
    compare.files,
    sweeps.files,
    setups.files,
    record.files,
    rules.files,
    trials.files,
)
_OF_ONE_WINDOW: tuple[Section, ...] = (windows.files, timeline.files, runs.files)
"""The sections whose files each have a `window_id`."""
SECTIONS = (*_SUMMING_UP, *_OF_ONE_WINDOW)

_RUNS_A_QUERY = 100


def open_site(public: Public) -> Site:
    """A site whose files are made one at a time, as they are asked for."""
    return Site(public, SECTIONS, exports=None, batch=1)


def window_file(public: Public, path: str) -> bytes | None:
    """A file that is made from one window or one run, at a cost that other windows do not add to."""
    query = "SELECT window_id FROM runs WHERE run_id = $1 OR window_id = $1 LIMIT 1"
    for (window_id,) in public.connection.execute(query, [PurePosixPath(path).stem]).fetchall():
        site = Site(public, (), exports=None, batch=1).of_window(window_id, _OF_ONE_WINDOW)
        if path in site.files:
            return site.read(public, path)
    return None


def write_summary(public: Public, folder: Path, kept: Path) -> None:
    """Write the files that `window_file` does not make. The windows' summaries are in `kept`."""
    with _seldom_collecting():
        site = Site(public, _SUMMING_UP, exports=0, batch=1, kept=KeptSummaries(kept))
        _write(site, public, folder, site.files)


def build_site(
    public: Public, folder: Path, *, exports: int, full: bool = False, progress: Progress = lambda *_: None
) -> Site:
    """Write what `update_site` does, over any connection. The site that is returned has all its files."""
    write_data(public, folder / DATA, full=full)
    site, _ = _write_pages(public, folder, exports, full, progress)
    site.add(_OF_ONE_WINDOW)
    return site


def update_site(
    public: Public, folder: Path, *, exports: int, full: bool = False, progress: Progress = lambda *_: None
) -> tuple[Site, int]:
    """Write every file, the dataset under `data/`, and the exports of that many of the newest runs.

    Unless `full`, the pages and summaries of sealed windows that an earlier build left there are kept.
    Returns the part of the site that sums up all windows, and how many files the whole site has.
    A thread writes the dataset over a second connection, so the database must not change meanwhile.
    """
    left = threading.Event()

    def stop_if_left(*_: int) -> None:
        if left.is_set():
            raise CancelledError

    with (
        public.connection.cursor() as connection,
        publish(connection, public.tables) as second,
        ThreadPoolExecutor(1) as thread,
    ):
        data = thread.submit(
            write_data, second, folder / DATA, full=full, in_place=True, progress=stop_if_left
        )
        try:
            built = _write_pages(public, folder, exports, full, progress)
            data.result()
        finally:
            left.set()  # After an error or Ctrl-C, the thread ends at the dataset's next part.
    return built


def _write_pages(
    public: Public, folder: Path, exports: int, full: bool, progress: Progress
) -> tuple[Site, int]:
    with _seldom_collecting():
        kept = KeptSummaries(folder / SUMMARIES, full=full)
        site = Site(public, _SUMMING_UP, exports=exports, batch=_RUNS_A_QUERY, kept=kept)
        built = BuiltPages(site, folder, full=full)
        _write(site, public, folder, site.files)
        gc.freeze()  # Otherwise the collector would scan all the summaries while windows' pages are made.
        # An export is never kept, because it holds the record log up to the head.
        due = [one for one in site.summaries.windows if one not in built.paths or built.has_exports(one)]
        for done, window_id in enumerate(due, 1):
            part, has_pages = site.of_window(window_id, _OF_ONE_WINDOW), window_id in built.paths
            paths = [path for path, file in part.files.items() if not (has_pages and isinstance(file, Page))]
            _write(part, public, folder, paths)
            if has_pages:
                runs.relink(part, folder)
            built.paths[window_id] = list(part.files)
            progress(done, len(due))
        built.finish(site.files)
    return site, len(site.files) + sum(map(len, built.paths.values()))


def _write(site: Site, public: Public, folder: Path, paths: Collection[str]) -> None:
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
        gc.unfreeze()
        gc.set_threshold(*thresholds)
