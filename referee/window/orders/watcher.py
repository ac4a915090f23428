"""Looks at a window's standing orders between wakes, and hands those that are due to their executors."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import structlog

from chain.errors import MarketOutageError, NoRouteError
from chain.priority import Priority, priority
from chain.values import Block
from referee.clock import Group
from referee.core.errors import RefusalError
from referee.core.orders import StandingOrder, StandingSale
from referee.window.context import WindowContext, faults_as_outages
from referee.window.orders.executor import Executor
from referee.window.orders.standing import TriggerQuote, quote_trigger
from referee.window.orders.state import OrderState
from referee.window.run import Run

log = structlog.get_logger()

FULL_QUOTE_EVERY = timedelta(minutes=1)
"""A fee or tax can change with no log in the pool, so even a quiet order is quoted this often."""
GAP = 3
"""This many intervals without a look are recorded as unwatched time."""


class Watcher:
    def __init__(self, context: WindowContext, executors: Mapping[str, Executor], work: Group) -> None:
        self._context, self._executors, self._work = context, executors, work
        self._task: asyncio.Task[None] | None = None
        self._watched_at: datetime | None = None
        self._block: Block | None = None
        self._looked: dict[str, tuple[int, datetime]] = {}
        """By order: the run's ledger rows and the time when it was last quoted."""
        self._reacting: dict[str, asyncio.Task[None]] = {}
        self._stopped = False

    def watch(self, run: Run, since: datetime | None = None) -> None:
        """Make sure that the run's armed orders are watched. `since` is when they last may have been."""
        if run.armed and (self._task is None or self._task.done()):
            self._watched_at = self._watched_at or since or self._context.clock.now()
            if not self._stopped:
                self._task = self._work.spawn(self._keep_watch())

    def stop(self) -> None:
        self._stopped = True
        if self._task:
            self._task.cancel()

    async def note_last_gap(self) -> None:
        """Call once every order is recovered. A window that resumes after its close is never watched."""
        await self._note_gap(min(self._context.clock.now(), self._context.closes_at))

    async def _keep_watch(self) -> None:
        context = self._context
        # With mined fills, the microseconds of a second are kept for the runs' landings.
        due = context.clock.now().replace(microsecond=0) if context.access.mined else context.clock.now()
        while any(run.armed for run in context.runs):
            now, every = context.clock.now(), context.rules.watch_every
            due = max(min(due, now) + every, now)
            await context.clock.pause_until(due, every)
            if context.clock.now() >= context.closes_at:
                return
            try:
                with priority(Priority.TRIGGER):
                    await self._check_orders()
            except MarketOutageError as error:
                log.warning("standing orders could not be watched", window=context.id, cause=str(error))
            else:
                await self._note_gap(context.clock.now())
        self._watched_at = None

    async def _note_gap(self, now: datetime) -> None:
        since = self._watched_at
        self._watched_at = since and now
        if since and now - since > GAP * self._context.rules.watch_every:
            message = f"standing orders were not watched for {(now - since).total_seconds():.0f} s"
            await self._context.incident("unwatched", message, since=since)

    async def _check_orders(self) -> None:
        access = self._context.access
        block = await access.head()
        await access.market.sync(block)
        self._reacting = {run: task for run, task in self._reacting.items() if not task.done()}
        runs = [run for run in self._context.runs if run.armed]
        tokens = {state.row.token or "" for run in runs for state in run.armed}
        touched = await access.market.touched(tokens, self._block.number, block) if self._block else tokens
        self._block = block
        self._looked = {
            state.id: self._looked[state.id]
            for run in runs
            for state in run.armed
            if state.id in self._looked and state.row.token not in touched
        }
        idle = [run for run in runs if run.id not in self._reacting]
        checks = (self._check_at(run, block) for run in idle)
        for found in await asyncio.gather(*checks, return_exceptions=True):
            if isinstance(found, BaseException):
                raise found

    async def _check_at(self, run: Run, block: Block) -> None:
        now, rows = self._context.clock.now(), run.book.rows
        expired = [state for state in run.armed if state.armed.expires_at and state.armed.expires_at <= now]
        stale = [state for state in run.armed if state not in expired and self._is_stale(state, rows, now)]
        quotes = await asyncio.gather(*(self._quote(run, state, block) for state in stale))
        if run.book.rows != rows or self._stopped:
            return  # A fill changed the wallet while these quotes were made, so they are out of date.
        self._looked |= {state.id: (rows, now) for state in stale}
        armed = (quote for quote in quotes if quote and quote.state.status == "armed")
        due = [quote for quote in armed if quote.fires or quote.is_peak]
        unsellable = {
            state: quote is None
            for state, quote in zip(stale, quotes, strict=True)
            if isinstance(state.order, StandingSale)
            and state.status == "armed"
            and state.armed.cannot_sell != (quote is None)
        }

        async def react(executor: Executor) -> None:
            await executor.expire(expired, "timed_out")
            await executor.note_sales(unsellable, block)
            await executor.react(due)

        if due or expired or unsellable:
            self._reacting[run.id] = self._work.spawn(react(self._executors[run.id]))

    def _is_stale(self, state: OrderState, rows: int, now: datetime) -> bool:
        last = self._looked.get(state.id)
        return last is None or last[0] != rows or abs(now - last[1]) >= FULL_QUOTE_EVERY

    async def _quote(self, run: Run, state: OrderState, block: Block) -> TriggerQuote | None:
        assert isinstance(state.order, StandingOrder)
        with (
            faults_as_outages("a standing order could not be quoted", order=state.id),
            suppress(RefusalError, NoRouteError),
        ):
            return await quote_trigger(self._context, run, state, state.order, block)
        return None
