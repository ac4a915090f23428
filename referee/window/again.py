"""Plays a window again, on a new sandbox and a store in memory."""

import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from referee.clock import Clock
from referee.plan import Plan
from referee.store import Store
from referee.store.rows import Row
from referee.store.tables import WindowRow
from referee.turns import Turns
from referee.window.context import WindowContext
from referee.window.loop import play
from referee.window.mined import SentFills
from referee.window.script import sandbox_access


@asynccontextmanager
async def played_again(
    stored: WindowRow,
    window: WindowRow,
    rows: Sequence[Row],
    plan: Plan,
    recording_path: Callable[[str], Path],
    turns: Callable[[Path, Clock], Turns],
) -> AsyncIterator[Store]:
    """Play `window`, whose runs and setups are among `rows`, on the market of the `stored` one."""
    store = Store()
    try:
        await store.append(window, *rows)
        sent = await store.read(SentFills, window.window_id) if plan.rules.fills == "mined" else None
        begins = window.planned_at - plan.rules.research_time
        async with sandbox_access(stored, recording_path, begins, sent) as access:
            with tempfile.TemporaryDirectory() as folder:
                context = WindowContext(window, plan, access, store, turns(Path(folder), access.clock))
                await access.clock.spawn(play(await context.load()))
        yield store
    finally:
        await store.close()
