"""The market of a window's private sandbox, from its row and its recording, so that anyone can rebuild it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

from chain.recording import Recording
from chain.sandbox import Edge, MarketScript, fair_market, seeded_market
from referee import recordings
from referee.core.hashing import derive_seed
from referee.core.rules import Rules
from referee.market_access import MarketAccess, private_market_access
from referee.store.tables import WindowRow
from referee.window.mined import SentFills
from referee.window.scheduling import opens_when_ready


def private_market(row: WindowRow, path_of: Callable[[str], Path]) -> MarketScript | Recording:
    """`path_of` gives the file of the recording with a hash."""
    if row.recording is None:
        return private_script(row)
    return recordings.load(path_of(row.recording["sha256"]), row.recording["sha256"])


@asynccontextmanager
async def sandbox_access(
    row: WindowRow, path_of: Callable[[str], Path], virtual_now: datetime | None, sent: SentFills | None
) -> AsyncIterator[MarketAccess]:
    """The window's private sandbox. With mined fills, those that were `sent` so far are mined first."""
    async with private_market_access(
        await asyncio.to_thread(private_market, row, path_of),
        row.planned_at,
        virtual_now,
        version=row.sandbox_version or 1,
        mask=mask_of(row),
        mined=sent.send_to if sent else None,
    ) as access:
        yield access


def mask_of(row: WindowRow) -> int | None:
    """The seed of a masked recording's names and addresses. It is secret until the close."""
    return derive_seed(row.seed, "mask") if row.masked else None


def private_script(row: WindowRow) -> MarketScript:
    rules = Rules.model_validate(row.rules)
    # A window that opens when it is ready may open as late as its research allows.
    span = rules.duration + (rules.research_time if opens_when_ready(row) else rules.landing_delay)
    if row.market is not None:
        script = MarketScript.model_validate(row.market)
    elif row.generator in (None, 1):
        script = seeded_market(row.seed, int(span.total_seconds()))
    else:
        edge = Edge.from_text(row.planted_edge) if row.planted_edge else None
        script = fair_market(row.seed, int(span.total_seconds()), edge=edge)
    return script if row.clock == "virtual" else script.model_copy(update={"block_every": 1})
