"""The operator's operations on a series of windows as a whole, and how a caller follows one to its end."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from canonical import Json
from referee.core.errors import RefereeError
from referee.core.replies import SeriesProgress
from referee.daemon import Referee
from referee.store import queries
from referee.store.overview import find_series
from referee.store.rows import Row
from referee.store.run_turns import first_bot_error
from referee.store.tables import TurnRow
from referee.sweeps import record_choice


async def choose(referee: Referee, series: str | None, name: str, jobs: int | None = None) -> SeriesProgress:
    """Record the choice of a setup, and begin or resume the held-out markets with it."""
    series = await referee.store.read(find_series, series)
    await referee.store.transact(partial(record_choice, series, name))
    await referee.resume(series, jobs=jobs)
    return await wait_series(referee, series, 0)


async def wait_series(referee: Referee, series: str, seconds: float) -> SeriesProgress:
    """The series' progress, as soon as none of its windows is being played or after `seconds`."""
    ended = await referee.wait_series(series, seconds)
    found: SeriesProgress = await referee.store.read(queries.series_progress, series)
    trouble = next((referee.troubles[one] for one in found["windows"] if one in referee.troubles), None)
    if trouble and not referee.keeps_going:
        raise RefereeError(trouble)
    return found | {"ended": ended, "trouble": trouble}


async def wait_bot_error(referee: Referee, series: str, seconds: float) -> Json:
    """Under `run`, the series' first turn that a bot lost. It waits up to `seconds` for one to be stored."""
    stored = asyncio.Event()

    def listen(rows: Sequence[Row]) -> None:
        if any(isinstance(row, TurnRow) and row.status == "bot_error" for row in rows):
            stored.set()

    referee.store.listeners.append(listen)
    try:
        if (found := await referee.store.read(first_bot_error, series)) is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(stored.wait(), seconds)
                found = await referee.store.read(first_bot_error, series)
    finally:
        referee.store.listeners.remove(listen)
    return {"run": found}


async def follow_series(
    operate: Callable[..., Awaitable[Any]], series: str, show: Callable[[SeriesProgress], object]
) -> SeriesProgress:
    """Wait for a series to end, and show its progress once a second."""
    while True:
        progress: SeriesProgress = await operate("wait_series", series=series, seconds=1)
        show(progress)
        if progress["ended"]:
            return progress
