"""What the parts of one window share: its rules, market access, runs, and the way to the store."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Self

import structlog
from duckdb import DuckDBPyConnection

from chain.errors import MarketOutageError
from chain.memo import Memo
from chain.positions import PositionSimulator
from chain.values import Block
from referee.clock import Lockstep
from referee.core.hashing import derive_seed
from referee.core.rules import Rules
from referee.market_access import MarketAccess
from referee.plan import Plan
from referee.store import Store, queries
from referee.store.rows import Row, by_run, first, select
from referee.store.tables import FillRow, IncidentRow, OpeningRow, RunRow, WindowRow
from referee.turns import Turns
from referee.window.mined import landing_time, send_as_stored
from referee.window.run import RUN_TABLES, Run
from referee.window.setups import window_setups
from referee.window.shared.state import DEAL_TABLES, DealState

log = structlog.get_logger()

OnFill = Callable[[Run, FillRow], None]
"""Is called once a fill is stored, with its run as it was before."""
_ORDERS_AT_ONCE = 500
"""Enough to fill the node's batches. More would only use more memory, and delay wakes and commits."""


class WindowContext:
    def __init__(
        self,
        row: WindowRow,
        plan: Plan,
        access: MarketAccess,
        store: Store,
        turns: Turns,
        *,
        on_opening: Callable[[], object] = lambda: None,
        before_close: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.on_opening, self.before_close = on_opening, before_close
        self.row, self.id, self.plan, self.rules = row, row.window_id, plan, plan.rules
        self.clock, self.store, self.turns = access.clock, store, turns
        self.access = replace(access, opening_block=self._opening_block)
        self.swaps = access.mined or access.simulator
        self.position_simulator = access.mined or PositionSimulator(access.simulator, access.market)
        self.runs: list[Run] = []
        self.deals = DealState(plan.characters)
        self.opening: OpeningRow | None = None
        self.stopped_at: datetime | None = None
        self.views: set[str] = set()
        """The digests of the views that are stored."""
        self.shown_block: tuple[datetime, Block] | None = None
        """The latest wake's time and block."""
        self.tool_blocks = Memo(4)
        """The later blocks at which tools describe the market, by their times."""
        self.order_room = asyncio.Semaphore(_ORDERS_AT_ONCE)
        """Held while an order is quoted or filled."""
        self.turn_steps, self.order_steps = (Lockstep(virtual=self.clock.virtual) for _ in range(2))
        self._incidents = 0

    async def load(self) -> Self:
        """Load the window's state from its stored rows. A new window has none yet."""
        self.opening, self._incidents, self.views, self.runs = await self.store.read(
            _load, self.row, self.rules
        )
        for kind in DEAL_TABLES if self.rules.deals else ():
            self.deals.apply(await self.store.select(kind, window_id=self.id))
        for run in self.runs:
            run.apply(self.deals.events)
        return self

    @property
    def parties(self) -> list[str]:
        """All who can talk and make deals."""
        return [*(run.party for run in self.runs), *self.deals.purses]

    @property
    def closes_at(self) -> datetime:
        assert self.opening is not None
        return min(self.opening.closes_at, self.stopped_at or self.opening.closes_at)

    async def commit(self, run: Run, rows: Sequence[Row], on_fill: OnFill | None = None) -> None:
        """Store a run's rows together; only then do they change the run, and with mined fills the chain."""
        if rows:
            await self.store.append(*rows)
            for row in rows:
                if on_fill and isinstance(row, FillRow):
                    on_fill(run, row)
            run.apply(rows)
        for row in rows:
            if self.access.mined and isinstance(row, FillRow):
                await send_as_stored(self.access.mined.sandbox, row)

    async def wait_to_land(self, run: Run, due: datetime) -> None:
        """With mined fills, runs land one after another. Paper runs never meet, and do not wait here."""
        if self.access.mined and self.opening and due <= self.closes_at:
            runs = [one.id for one in self.runs]
            await self.clock.sleep_until(
                landing_time(self.row.seed, runs, run.id, self.opening.opens_at, due)
            )

    async def incident(
        self, kind: str, message: str, *, since: datetime | None = None, order_id: str | None = None
    ) -> None:
        self._incidents += 1
        log.warning(message, window=self.id, incident=kind)
        await self.store.append(
            IncidentRow(
                window_id=self.id,
                number=self._incidents,
                time=self.clock.now(),
                kind=kind,
                message=message,
                since=since,
                order_id=order_id,
            )
        )

    def _opening_block(self) -> tuple[int, str] | None:
        return (self.opening.block, self.opening.block_hash) if self.opening else None


def log_fault(event: str, error: Exception, **about: object) -> str:
    """Log an unexpected error, and return the reason to store."""
    log.exception(event, **about)
    return f"the referee failed: {type(error).__name__}"


@contextmanager
def faults_as_outages(event: str, **about: object) -> Iterator[None]:
    """A stranger's token must not halt a window, so an unexpected error is logged and becomes an outage."""
    try:
        yield
    except MarketOutageError:
        raise
    except Exception as error:
        raise MarketOutageError(log_fault(event, error, **about)) from error


def _load(
    connection: DuckDBPyConnection, window: WindowRow, rules: Rules
) -> tuple[OpeningRow | None, int, set[str], list[Run]]:
    """The opening, the number of incidents, the digests of the views, and the runs."""
    window_id = window.window_id
    incidents = select(connection, IncidentRow, window_id=window_id)
    setups, runs = window_setups(connection, window_id), {}
    for row in sorted(select(connection, RunRow, window_id=window_id), key=lambda row: row.position):
        seed = derive_seed(window.seed, "run", row.position)
        runs[row.run_id] = Run(row, setups[row.setup_id], seed, rules)
    for kind in RUN_TABLES:
        for run_id, rows in by_run(connection, kind, window_id).items():
            runs[run_id].apply(rows)
    return (
        first(connection, OpeningRow, window_id=window_id),
        max((row.number for row in incidents), default=0),
        queries.view_digests(connection, window_id),
        list(runs.values()),
    )
