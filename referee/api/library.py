"""The Python API: play a window or a sweep, and read the views as DuckDB relations."""

import asyncio
import logging
import os
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import structlog
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from canonical import Json
from chain.errors import ChainError
from referee.api.client import open_tables
from referee.api.operator import operating
from referee.api.sweeps import follow_series, progress_bar
from referee.core.errors import InputError, RefereeError
from referee.home import Home
from referee.plan import plan_from, read_plan
from referee.store import overview
from referee.store.view_copies import copy_views
from referee.sweeps import describe_size, size_of

StrPath: TypeAlias = str | os.PathLike[str]
_Source: TypeAlias = Callable[[], AbstractContextManager[DuckDBPyConnection]]
_Result = TypeVar("_Result")


class Results:
    """A copy of the views as they were when read. It holds no lock, so the home can go on playing."""

    def __init__(self, views: DuckDBPyConnection, series: str | None, source: _Source) -> None:
        self._views, self._source = views, source
        self.series = series
        """The id of the sweep or series that the rows are limited to, if they are."""

    @property
    def scores(self) -> DuckDBPyRelation:
        """One row for each run."""
        return self._views.table("scores")

    @property
    def trades(self) -> DuckDBPyRelation:
        """One row for each filled order."""
        return self._views.table("trades")

    @property
    def token_pnl(self) -> DuckDBPyRelation:
        """One row for each token that a run traded."""
        return self._views.table("token_pnl")

    @property
    def equity(self) -> DuckDBPyRelation:
        """One row for each mark."""
        return self._views.table("equity")

    @property
    def prices(self) -> DuckDBPyRelation:
        """One row for each token offered at each wake."""
        return self._views.table("prices")

    def sql(self, query: str) -> DuckDBPyRelation:
        """A query on the five views."""
        return self._views.sql(query)

    def compare(self, baseline: str | None = None) -> Json:
        """What `referee compare --json` prints now for this series, or else for the latest."""
        with self._source() as connection:
            return overview.comparison(connection, self.series, baseline)


def play(
    window: StrPath | Mapping[str, Any],
    *,
    home: StrPath | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Results:
    """Play a window file, or a mapping of its keys, as `referee run` does, and return its results.

    It may be called from a running event loop. After a KeyboardInterrupt, the same call resumes.
    """
    return _in_a_thread(play_async(window, home=home, jobs=jobs, progress=progress))


async def play_async(
    window: StrPath | Mapping[str, Any],
    *,
    home: StrPath | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Results:
    """`play`, on the caller's event loop. After a cancellation, the same call resumes."""
    if isinstance(window, Mapping):
        plan = plan_from(_plain(window), "the window")
    else:
        plan = read_plan(Path(window).expanduser())
    if not structlog.is_configured():
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    found = _home(home)
    try:
        async with operating(found.path) as operate:
            with progress_bar(heading=describe_size(size_of(plan)), shown=progress) as show:
                first = await operate("run", plan=plan.model_dump(mode="json"), jobs=jobs)
                ended = await follow_series(operate, first["series"], show)
    except ChainError as error:
        raise RefereeError(str(error)) from None
    if ended["cut_short"]:
        raise RefereeError(ended["cut_short"][0])
    return await asyncio.to_thread(read, first["series"], home=found.path)


def read(
    series: str | None = None, *, home: StrPath | None = None, dataset: StrPath | None = None
) -> Results:
    """The views of a home, or of a dataset. `series` is any window's id or `last`; the default is all."""
    if home is not None and dataset is not None:
        raise InputError("`home` and `dataset` are both given; keep one")
    if home is not None and not _home(home).path.exists():
        raise InputError(f"{home}: there is no such folder; give the `home` that was played in")
    folder = None if dataset is None else Path(dataset).expanduser().absolute()
    source = partial(open_tables, None if folder else _home(home).path, folder)
    with source() as connection:
        series = None if series is None else overview.find_series(connection, series)
        return Results(copy_views(connection, series), series, source)


def _home(given: StrPath | None) -> Home:
    return Home.find(None if given is None else Path(given))


def _plain(value: Any) -> Any:
    """The value as a file would hold it. Paths become text, and ranges and arrays become lists."""
    if isinstance(value, Mapping):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(one) for one in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _in_a_thread(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run `work` on an event loop of its own. If the wait is interrupted, it is cancelled and awaited."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def run() -> _Result:
        with runner:
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        finally:
            with suppress(RuntimeError):  # The loop is closed if the work has ended.
                loop.call_soon_threadsafe(task.cancel)
