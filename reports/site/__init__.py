"""The site. To add pages, write a module with a `files` like the others, and list it in `SECTIONS`."""

import gc
from pathlib import Path

from reports.dataset import write_dataset
from reports.public import Public
from reports.site import boards, record, runs, setups, trials, windows
from reports.site.site import DATA, INDEX, File, Page, Section, Site, assets

__all__ = ["DATA", "INDEX", "SECTIONS", "File", "Page", "Site", "build_site", "open_site"]

SECTIONS: tuple[Section, ...] = (
    assets,
    boards.files,
    windows.files,
    runs.files,
    setups.files,
    record.files,
    trials.files,
)

_RUNS_A_QUERY = 500


def open_site(public: Public) -> Site:
    """A site whose files are made one at a time, as they are asked for."""
    return Site(public, SECTIONS, exports=None, batch=1)


def build_site(public: Public, folder: Path, *, exports: int) -> Site:
    """Write every file, the dataset under `data/`, and the exports of that many of the newest runs."""
    site = Site(public, SECTIONS, exports=exports, batch=_RUNS_A_QUERY)
    for parent in {path.rpartition("/")[0] for path in site.files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    # The garbage collector would scan every run repeatedly, although these rows hold no cycles.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        for path in site.files:
            (folder / path).write_bytes(site.read(public, path))
    finally:
        gc.set_threshold(*thresholds)
    write_dataset(public, folder / DATA)
    return site
