"""A site is a list of paths, each with a function that makes it. It is written to a folder or served."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources

import jinja2

from canonical import Json
from prereg import outcomes
from prereg.verdict import verdicts
from reports.boards import boards_with_runs, self_run_setups
from reports.grouping import grouped
from reports.public import Public
from reports.site import amounts, words
from reports.site.charts import library_files
from reports.site.curves import Curves
from reports.site.leaders import lead_of
from reports.site.menu import MENU, entry_of

INDEX = "index.html"
MISSING = "missing.html"
"""The live site's answer to a wrong address. Its links begin with `./`, so that they can be moved."""
DATA = "data"
"""The folder of the dataset, whose files are too large to pass through memory."""


@dataclass(frozen=True, slots=True)
class File:
    path: str
    text: Callable[[Public], str]
    window_id: str | None = None
    """The one window that it is made from. None if it sums up many."""


@dataclass(frozen=True, slots=True)
class Page:
    path: str
    template: str
    context: Callable[[Public], Json]
    window_id: str | None = None
    """The one window that it is made from. Once that is sealed, a static site writes the page once."""


Section = Callable[["Site", Public], Iterable[File | Page]]


class Site:
    """The data that all pages share. It is valid until a record is added to the record log.

    With a `window_id` it reads only that window, and only the files that name that window are right.
    """

    def __init__(
        self,
        public: Public,
        sections: Iterable[Section],
        *,
        exports: int | None,
        batch: int,
        window_id: str | None = None,
    ) -> None:
        self.head = public.head()
        self.runs = outcomes(public.connection, window_id=window_id)
        self.windows = grouped(self.runs, lambda run: run.window_id)
        self.board_runs = [] if window_id else boards_with_runs(public, self.runs)
        self.boards = [board.figures for board in self.board_runs]
        self.verdicts = [] if window_id else verdicts(public.connection, self.runs)
        self.self_run = self_run_setups(public)
        self.batch = batch
        """How many runs' rows to read at once."""
        self.newest_first = [run for runs in reversed(self.windows.values()) for run in runs]
        self.exported = {
            run.run_id for run in [run for run in self.newest_first if run.window.ended][:exports]
        } | {lead.row["best_run"] for lead in map(lead_of, self.boards) if lead}
        self._curves: tuple[Public, str, Curves] | None = None
        self.files = {file.path: file for section in sections for file in section(self, public)}

    def curves(self, public: Public, window_id: str) -> Curves:
        """A window's charts. The last window's are kept for its runs' pages, without later marks."""
        if self._curves is None or self._curves[0] is not public or self._curves[1] != window_id:
            self._curves = public, window_id, Curves(public, self.windows[window_id])
        return self._curves[2]

    def read(self, public: Public, path: str) -> bytes:
        file = self.files[path]
        if isinstance(file, File):
            return file.text(public).encode(errors="replace")
        head = None if file.window_id else self.head  # A sealed window's pages do not change with the head.
        root = "./" if path == MISSING else "../" * path.count("/")
        about = {"root": root, "head": head, "known": self.files}
        about |= {"menu": MENU, "here": path, "entry": entry_of(path)}
        return (
            _templates()
            .get_template(file.template)
            .render(file.context(public) | about)
            .encode(errors="replace")
        )


def assets(site: Site, public: Public) -> Iterator[File]:
    for asset in (resources.files(__package__) / "static").iterdir():
        yield _constant(f"static/{asset.name}", asset.read_text(encoding="utf-8"))
    for name, text in library_files().items():
        yield _constant(f"static/{name}", text)


def _constant(path: str, text: str) -> File:
    return File(path, lambda _: text)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    environment.filters |= words.FILTERS | amounts.FILTERS
    return environment
