"""A site is a list of paths, each with a function that makes it. It is written to a folder or served."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import resources
from typing import NamedTuple

import jinja2

from canonical import Json
from prereg import RunOutcome
from prereg.stored_windows import one_of
from prereg.summaries import Kept, Summaries
from prereg.verdict import Verdict, verdicts_of_summaries
from reports.boards import BoardRows, boards_of_summaries, self_run_setups
from reports.grouping import grouped
from reports.public import Public
from reports.site import words
from reports.site.charts import library_files
from reports.site.curves import Curves
from reports.site.leaders import lead_of
from reports.site.menu import MENU, entry_of

INDEX = "index.html"
MISSING = "missing.html"
"""The live site's answer to a wrong address. Its links begin with `./`, so that they can be moved."""
DATA = "data"
"""The folder of the dataset, whose files are too large to pass through memory."""
_MOST_RUNS_IN_MEMORY = 60_000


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


class Entry(NamedTuple):
    """One setup's runs in one window. A bot may use the random traders' harness, and so have their setup."""

    setup_id: str
    role: str
    runs: int
    names: list[str]
    """Those of its last runs first."""
    model: str | None
    alias: str | None


Section = Callable[["Site", Public], Iterable[File | Page]]


class Site:
    """The data that all pages share. It is valid until a record is added to the record log.

    Each part is read when a section first asks for it. Pages that sum up all windows use `summaries`, and
    never `runs` or `windows`, whose cost grows with every run.
    """

    def __init__(
        self,
        public: Public,
        sections: Iterable[Section],
        *,
        exports: int | None,
        batch: int,
        kept: Kept | None = None,
    ) -> None:
        self.head, self.self_run = public.head(), self_run_setups(public)
        self.summaries = Summaries(public.connection, kept, _MOST_RUNS_IN_MEMORY)
        self.batch = batch
        """How many runs' rows to read at once."""
        self._public, self._exports = public, exports
        self._curves: tuple[Public, str, Curves] | None = None
        self.files: dict[str, File | Page] = {}
        self.add(sections)

    def add(self, sections: Iterable[Section]) -> None:
        self.files |= {file.path: file for section in sections for file in section(self, self._public)}

    def of_window(self, window_id: str, sections: Iterable[Section]) -> "Site":
        """A site of those sections' files, whose `runs` and `windows` are of this window alone."""
        part = copy(self)
        part.windows, part.files = self.summaries.read([window_id]), {}
        part.runs = part.windows[window_id]
        part.add(sections)
        return part

    @cached_property
    def windows(self) -> dict[str, list[RunOutcome]]:
        return self.summaries.runs_of(self.summaries.windows)

    @cached_property
    def runs(self) -> list[RunOutcome]:
        return [run for runs in self.windows.values() for run in runs]

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        """By window."""
        return self.summaries.of("entries", list[Entry], partial(map, _entries))

    @cached_property
    def board_rows(self) -> list[BoardRows]:
        return boards_of_summaries(self._public, self.summaries)

    @cached_property
    def boards(self) -> list[Json]:
        return [board.figures for board in self.board_rows]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return verdicts_of_summaries(self.summaries)

    @cached_property
    def exported_by_window(self) -> dict[str, list[str]]:
        """The ids of the runs that have downloads: the newest that have ended, and each board's best."""

        def runs(column: str, values: list[str]) -> list[tuple[str, str]]:
            where, parameters = one_of(column, values)
            query = f"SELECT window_id, run_id FROM runs WHERE {where} ORDER BY position"
            return self._public.connection.execute(query, parameters).fetchall()

        ended = [key for key, window in self.summaries.windows.items() if window.ended][::-1][: self._exports]
        places = {window_id: place for place, window_id in enumerate(ended)}
        newest = sorted(runs("window_id", ended), key=lambda run: places[run[0]])[: self._exports]
        best = runs("run_id", [lead.row["best_run"] for lead in map(lead_of, self.boards) if lead])
        found = grouped(sorted({*newest, *best}), lambda run: run[0])
        return {window_id: [run_id for _, run_id in own] for window_id, own in found.items()}

    @cached_property
    def exported(self) -> set[str]:
        if self._exports is None:
            return {run.run_id for run in self.runs if run.window.ended}
        return {run_id for own in self.exported_by_window.values() for run_id in own}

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
            templates()
            .get_template(file.template)
            .render(file.context(public) | about)
            .encode(errors="replace")
        )


def _entries(runs: Sequence[RunOutcome]) -> list[Entry]:
    return [
        Entry(*key, len(own), list(dict.fromkeys(run.name for run in own[::-1])), own[0].model, own[0].alias)
        for key, own in grouped(runs, lambda run: (run.setup_id, run.role)).items()
    ]


def assets(site: Site, public: Public) -> Iterator[File]:
    for asset in (resources.files(__package__) / "static").iterdir():
        yield constant(f"static/{asset.name}", asset.read_text(encoding="utf-8"))
    for name, text in library_files().items():
        yield constant(f"static/{name}", text)


def constant(path: str, text: str) -> File:
    return File(path, lambda _: text)


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        # Compiling the templates takes a second. Jinja keeps the result in a private temporary folder.
        bytecode_cache=jinja2.FileSystemBytecodeCache(),
    )
    environment.filters |= words.FILTERS
    return environment
