"""Looks at a window's standing orders between wakes, and hands those that are due to their executors."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta

import structlog

from chain.errors import MarketOutageError, NoRouteError
from chain.priority import Priority, priority
from chain.values import Block
from referee.clock import Group
from referee.core.errors import RefusalError
from referee.core.orders import Standing
from referee.window.executor import Executor
from referee.window.run import Run, Ticket
from referee.window.stage import Stage
from referee.window.standing import Look, look_at

log = structlog.get_logger()

FULL_LOOK = timedelta(minutes=1)
"""A fee or tax can change with no log in the pool, so even a quiet order is quoted this often."""
GAP = 3
"""This many intervals without a look are recorded as unwatched time."""


class Watcher:
    def __init__(self, stage: Stage, executors: Mapping[str, Executor], work: Group) -> None:
        self._stage, self._executors, self._work = stage, executors, work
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
            self._watched_at = self._watched_at or since or self._stage.clock.now()
            if not self._stopped:
                self._task = self._work.spawn(self._keep_watch())

    def stop(self) -> None:
        self._stopped = True
        if self._task:
            self._task.cancel()

    async def note_last_gap(self) -> None:
        """Call once every order is recovered: a window taken up after its close is never watched at all."""
        await self._note_gap(min(self._stage.clock.now(), self._stage.closes_at))

    async def _keep_watch(self) -> None:
        stage = self._stage
        due = stage.clock.now()
        while any(run.armed for run in stage.runs):
            now, every = stage.clock.now(), stage.rules.watch_every
            due = max(min(due, now) + every, now)
            await stage.clock.pause_until(due, every)
            if stage.clock.now() >= stage.closes_at:
                return
            try:
                with priority(Priority.TRIGGER):
                    await self._look()
            except MarketOutageError as error:
                log.warning("standing orders could not be watched", window=stage.id, cause=str(error))
            else:
                await self._note_gap(stage.clock.now())
        self._watched_at = None

    async def _note_gap(self, now: datetime) -> None:
        since = self._watched_at
        self._watched_at = since and now
        if since and now - since > GAP * self._stage.rules.watch_every:
            message = f"standing orders were not watched for {(now - since).total_seconds():.0f} s"
            await self._stage.incident("unwatched", message, since=since)

    async def _look(self) -> None:
        arena = self._stage.arena
        block = await arena.head()
        await arena.market.sync(block)
        self._reacting = {run: task for run, task in self._reacting.items() if not task.done()}
        runs = [run for run in self._stage.runs if run.armed]
        tokens = {ticket.row.token or "" for run in runs for ticket in run.armed}
        touched = await arena.market.touched(tokens, self._block.number, block) if self._block else tokens
        self._block = block
        self._looked = {
            ticket.id: self._looked[ticket.id]
            for run in runs
            for ticket in run.armed
            if ticket.id in self._looked and ticket.row.token not in touched
        }
        idle = [run for run in runs if run.id not in self._reacting]
        for found in await asyncio.gather(
            *(self._look_at(run, block) for run in idle), return_exceptions=True
        ):
            if isinstance(found, BaseException):
                raise found

    async def _look_at(self, run: Run, block: Block) -> None:
        now, rows = self._stage.clock.now(), run.book.rows
        expired = [ticket for ticket in run.armed if _has_expired(ticket, now)]
        stale = [
            ticket
            for ticket in run.armed
            if ticket not in expired
            and (
                (last := self._looked.get(ticket.id)) is None
                or last[0] != rows
                or abs(now - last[1]) >= FULL_LOOK
            )
        ]
        looks = await asyncio.gather(*(self._quote(run, ticket, block) for ticket in stale))
        if run.book.rows != rows or self._stopped:
            return  # A fill came between: these quotes are of a wallet that is no more.
        self._looked |= {ticket.id: (rows, now) for ticket in stale}
        due = [
            look for look in looks if look and look.ticket.status == "armed" and (look.fires or look.is_peak)
        ]
        if due or expired:
            self._reacting[run.id] = self._work.spawn(self._react(run, expired, due))

    async def _react(self, run: Run, expired: list[Ticket], due: list[Look]) -> None:
        await self._executors[run.id].expire(expired, "its time ran out")
        await self._executors[run.id].react(due)

    async def _quote(self, run: Run, ticket: Ticket, block: Block) -> Look | None:
        assert isinstance(ticket.order, Standing)
        try:
            return await look_at(self._stage, run, ticket, ticket.order, block)
        except (RefusalError, NoRouteError):
            return None
        except MarketOutageError:
            raise
        except Exception as error:
            log.exception("a standing order could not be quoted", order=ticket.id)
            raise MarketOutageError(f"the referee failed: {type(error).__name__}") from error


def _has_expired(ticket: Ticket, now: datetime) -> bool:
    return "expires_at" in ticket.detail and datetime.fromisoformat(ticket.detail["expires_at"]) <= now
