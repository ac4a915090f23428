"""A site is a list of paths, each with a function that makes it. It is written to a folder or served."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources

import jinja2

from canonical import Json
from prereg import outcomes
from reports.boards import boards, self_run_setups
from reports.grouping import grouped
from reports.public import Public
from reports.site import words
from reports.site.curves import Curves

INDEX = "index.html"
DATA = "data"
"""The folder of the dataset, whose files are too large to pass through memory."""


@dataclass(frozen=True, slots=True)
class File:
    path: str
    text: Callable[[Public], str]


@dataclass(frozen=True, slots=True)
class Page:
    path: str
    template: str
    context: Callable[[Public], Json]


Section = Callable[["Site", Public], Iterable[File | Page]]


class Site:
    """The data that all pages share. It is valid until a record is added to the record log."""

    def __init__(
        self, public: Public, sections: Iterable[Section], *, exports: int | None, batch: int
    ) -> None:
        self.head = public.head()
        self.runs = outcomes(public.connection)
        self.windows = grouped(self.runs, lambda run: run.window_id)
        self.boards = boards(public, self.runs)
        self.self_run = self_run_setups(public)
        self.batch = batch
        """How many runs' rows to read at once."""
        self.newest_first = [run for runs in reversed(self.windows.values()) for run in runs]
        self.exported = {
            run.run_id for run in [run for run in self.newest_first if run.window.ended][:exports]
        }
        self._curves: tuple[Public, dict[str, Curves]] = public, {}
        self.files = {file.path: file for section in sections for file in section(self, public)}

    def curves(self, public: Public, window_id: str) -> Curves:
        """A window's charts, cached for its own and its runs' pages. Marks stored later are not shown."""
        if self._curves[0] is not public:
            self._curves = public, {}
        drawn = self._curves[1]
        if window_id not in drawn:
            drawn[window_id] = Curves(public, self.windows[window_id])
        return drawn[window_id]

    def read(self, public: Public, path: str) -> bytes:
        file = self.files[path]
        if isinstance(file, File):
            return file.text(public).encode(errors="replace")
        about = {"root": "../" * path.count("/"), "head": self.head, "known": self.files}
        return (
            _templates()
            .get_template(file.template)
            .render(file.context(public) | about)
            .encode(errors="replace")
        )


def assets(site: Site, public: Public) -> Iterator[File]:
    for asset in (resources.files(__package__) / "static").iterdir():
        yield _constant(f"static/{asset.name}", asset.read_text(encoding="utf-8"))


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
    environment.filters |= words.FILTERS
    return environment
