"""The turn loop of a window, an exam or a trial: research, the opening, the wakes and the close."""

import asyncio
import random
import time
from contextlib import aclosing, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from chain.errors import MarketOutageError
from chain.priority import Priority, priority
from referee.clock import FifoLock, Group
from referee.core.book import Book, LedgerEntry
from referee.core.hashing import derive_seed
from referee.store.tables import ClosingRow, OpeningRow
from referee.window.closing import CLOSE_ROUNDS, close, seal
from referee.window.context import OnFill, WindowContext
from referee.window.deal_rounds import play_round, play_rounds
from referee.window.marks import MarkRound
from referee.window.orders.executor import Executor
from referee.window.orders.simulated import ledger_rows
from referee.window.orders.watcher import Watcher
from referee.window.prover import proving
from referee.window.run import Run
from referee.window.scheduling import opens_when_ready
from referee.window.snapshots import Snapshots
from referee.window.turn import lost_turn, take_turn
from referee.window.views import MarketView, show_assets, view_market

FOLLOW = timedelta(seconds=15)
"""The market's cache is kept this fresh between wakes, so that an order does not wait for logs."""
MAX_MARK_LEAD_S = 45
MARK_GRACE_S = 0.3
LATEST_WAKE = 0.9
"""A wake later than this share of its interval is missed: the next one is about to come."""


async def play(
    context: WindowContext, *, last_seen: datetime | None = None, stop_reason: str | None = None
) -> None:
    """Play a window from its stored rows to its end. `last_seen` is the time of its last stored row."""
    if last_seen:
        await context.incident("resumed", "the window was taken up again", since=last_seen)
    if stop_reason:
        context.stopped_at = context.clock.now()
    # Snapshots have a group of their own, so that a slow one cannot delay the closing marks.
    async with proving(context) as prover, context.clock.group() as quoting:
        snapshots = Snapshots(context, quoting, CLOSE_ROUNDS)
        await snapshots.load()
        async with context.clock.group() as work:
            loop = _Loop(context, work, snapshots, prover.add_fill if prover else None)
            failure = await loop.run(None if stop_reason else last_seen)
        if failure:
            closing = ClosingRow(
                window_id=context.id, time=context.clock.now(), state="skipped", reason=failure
            )
            await seal(context.store, closing)
        else:
            if context.before_close:
                await context.before_close()
            if context.rules.deals:
                await play_round(context, context.rules.turns + 1)
            await close(context, snapshots, stop_reason, prover)


class _Loop:
    def __init__(
        self, context: WindowContext, work: Group, snapshots: Snapshots, on_fill: OnFill | None
    ) -> None:
        self._context, self._work, self._clock, self._rules = context, work, context.clock, context.rules
        self._executors = {run.id: Executor(context, run, on_fill) for run in context.runs}
        self._locks = {run.id: FifoLock(context.clock) for run in context.runs}
        self._watcher = Watcher(context, self._executors, work)
        self._snapshots = snapshots
        self._trading: dict[str, asyncio.Task[None]] = {}
        """By run, the latest task that takes a turn or lands its orders."""
        self._mark_s_per_holding = 0.05

    async def run(self, last_seen: datetime | None) -> str | None:
        """Returns why the window could not open, if it could not."""
        context = self._context
        await self._end_cut_turns()
        if context.opening is None:
            await self._research()
            if failure := await self._open():
                return failure
        if self._rules.deals and not context.stopped_at and self._clock.now() == self._due(1):
            await play_round(context, 0)
        async with self._clock.group() as turns:
            if self._rules.deals:
                turns.spawn(play_rounds(context))
            for run in context.runs:
                if run.open:
                    self._trading[run.id] = turns.spawn(self._recover(run, last_seen))
            follower = None if self._clock.virtual else turns.spawn(self._follow())
            hurried = context.plan.purpose == "exam" and not self._clock.virtual
            await (self._wake_back_to_back() if hurried else self._wake_on_schedule(turns))
            await self._clock.sleep_until(context.closes_at)
            self._watcher.stop()
            if follower:
                follower.cancel()
        await self._watcher.note_last_gap()
        for run in context.runs:
            if run.armed:
                self._work.spawn(self._executors[run.id].expire(run.armed, "window_closed"))
        return None

    async def _end_cut_turns(self) -> None:
        message = "The referee stopped before the decision was stored."
        for run in self._context.runs:
            for turn in sorted(run.woken.keys() - run.ended):
                await self._context.commit(run, lost_turn(self._context, run, turn, "cut_off", message))

    async def _recover(self, run: Run, last_seen: datetime | None) -> None:
        async with self._locks[run.id].hold():
            self._watcher.watch(run, last_seen)
            await self._executors[run.id].recover()
            self._watcher.watch(run, last_seen)

    async def _follow(self) -> None:
        while True:
            await self._clock.pause_until(self._clock.now() + FOLLOW, FOLLOW)
            with suppress(MarketOutageError):
                await self._context.access.market.sync(await self._context.access.head())

    async def _research(self) -> None:
        context, access = self._context, self._context.access
        if not self._rules.research_time or all(0 in run.ended for run in context.runs):
            return
        try:
            market_view = await view_market(context, 0, self._clock.now())
            preview = Book(cash_wei=self._stake(await access.network.eth_usd(market_view.block)))
        except MarketOutageError as error:
            await self._lose(0, "no_market", str(error))
            return
        allowed = seconds = self._rules.research_time.total_seconds()
        if not (self._clock.virtual or opens_when_ready(context.row)):
            seconds = min(allowed, (context.row.planned_at - self._clock.now()).total_seconds())
        if seconds <= 0:
            await self._lose(0, "missed", "the opening was due before the research turn could begin")
            return
        shortened = seconds < allowed / 2
        async with self._clock.group() as turns:
            for run in self._in_order(0):
                turns.spawn(
                    take_turn(context, run, market_view, seconds, shortened=shortened, preview=preview)
                )

    async def _open(self) -> str | None:
        context, access, fixed = self._context, self._context.access, not opens_when_ready(self._context.row)
        await self._clock.sleep_until(context.row.planned_at)
        try:
            with priority(Priority.FILL):
                # A cold cache is filled first, so that the first wake is at the opening.
                await access.market.sync(await access.retry_outages(access.head))
                block = await access.retry_outages(access.head)
                eth_usd = round(await access.retry_outages(lambda: access.network.eth_usd(block)), 8)
        except MarketOutageError as error:
            return f"the market was out of reach at the opening: {error}"
        now = self._clock.now()
        opens_at = context.row.planned_at if fixed else now.replace(microsecond=0)
        if now - opens_at > min(self._rules.wake_every, self._rules.duration):
            return "the referee was not running at the opening"
        opening = OpeningRow(
            window_id=context.id,
            opens_at=opens_at,
            closes_at=opens_at + self._rules.duration,
            block=block.number,
            block_hash=block.hash,
            eth_usd=eth_usd,
            stake_wei=self._stake(eth_usd),
        )
        deposit = [LedgerEntry("deposit", "cash", None, opening.stake_wei)]
        deposits = {run: ledger_rows(run, None, deposit) for run in context.runs}
        body = {"block": block.number, "block_hash": block.hash, "stake_wei": str(opening.stake_wei)}
        await context.store.record(
            "window_opened", context.id, body, opening, *(row for rows in deposits.values() for row in rows)
        )
        context.opening = opening
        if access.mined:
            access.mined.sandbox.stake_wei = opening.stake_wei
        for run, rows in deposits.items():
            run.apply(rows)
        context.on_opening()
        return None

    def _stake(self, eth_usd: Decimal) -> int:
        return int(Fraction(self._rules.stake_usd) / Fraction(eth_usd) * 10**18)

    def _due(self, turn: int) -> datetime:
        assert self._context.opening is not None
        return self._context.opening.opens_at + (turn - 1) * self._rules.wake_every

    async def _wake_on_schedule(self, turns: Group) -> None:
        context, every, last = self._context, self._rules.wake_every, self._rules.turns
        done, marks = 0, None
        if self._clock.now() < context.closes_at:
            async with aclosing(self._clock.ticks(self._due(1), every, self._due(last))) as ticks:
                async for _ in ticks:
                    now = self._clock.now()
                    turn, share = divmod((now - self._due(1)) / every + 1, 1)
                    if now >= context.closes_at:
                        break
                    if turn <= done or share > LATEST_WAKE:
                        continue
                    await self._miss(range(done + 1, int(turn)))
                    if marks is None or turn != done + 1:
                        marks = turns.spawn(self._mark_ahead(int(turn)))
                    done = int(turn)
                    await self._wake(done, marks, turns)
                    self._snapshots.follow(done, self._trading)
                    marks = turns.spawn(self._mark_ahead(done + 1)) if done < last else None
        due = sum(self._due(turn) < context.closes_at for turn in range(1, last + 1))
        await self._miss(range(done + 1, due + 1))

    async def _wake_back_to_back(self) -> None:
        """Wake each turn as soon as the last one's orders land. A live exam does not measure returns."""
        for turn in range(1, self._rules.turns + 1):
            if self._clock.now() < self._context.closes_at:
                async with self._clock.group() as turns:
                    marks = turns.spawn(self._mark(turn))
                    await self._clock.wait(marks)
                    await self._wake(turn, marks, turns)
        self._context.stopped_at = self._clock.now()

    async def _miss(self, turns: range) -> None:
        for turn in turns:
            await self._lose(turn, "missed", "the referee was not running when it was due")

    async def _lose(self, turn: int, error: str, cause: str) -> None:
        context = self._context
        if runs := self._in_order(turn):
            kind = "market_outage" if error == "no_market" else "missed_wake"
            await context.incident(kind, f"turn {turn}: {cause}")
            commits = (context.commit(run, lost_turn(context, run, turn, error, cause)) for run in runs)
            await asyncio.gather(*commits)

    def _in_order(self, turn: int) -> list[Run]:
        """The runs that have yet to take this turn, in a seeded random order."""
        runs = list(self._context.runs)
        random.Random(derive_seed(self._context.row.seed, "order", turn)).shuffle(runs)
        return [run for run in runs if turn not in run.woken and turn not in run.ended]

    async def _mark_ahead(self, turn: int) -> None:
        """On the wall clock, a wake's marks begin early enough not to delay it."""
        due = self._due(turn)
        if not self._clock.virtual:
            most = min(MAX_MARK_LEAD_S, self._rules.wake_every.total_seconds() / 2)
            await self._clock.sleep_until(due - timedelta(seconds=most))
            due -= timedelta(seconds=min(1 + 2 * self._holdings() * self._mark_s_per_holding, most))
        await self._clock.sleep_until(due)
        if self._clock.now() < self._due(turn + 1):
            await self._mark(turn)

    async def _mark(self, turn: int) -> None:
        context = self._context
        if any(run.mark and run.mark.turn >= turn for run in context.runs):
            return
        mark_round, began, now = MarkRound(context, turn), time.monotonic(), self._clock.now()
        try:
            with priority(Priority.MARK):
                await mark_round.value(await context.access.head())
        except MarketOutageError as error:
            await context.incident("market_outage", f"the marks for turn {turn} are not whole: {error}")
        if holdings := self._holdings():
            self._mark_s_per_holding = (time.monotonic() - began) / holdings
        rows = mark_round.rows(now)
        await context.store.append(*rows)
        for run, row in zip(context.runs, rows, strict=True):
            run.apply([row])
            show_assets(run, run.book)

    def _holdings(self) -> int:
        return sum(len(run.book.assets) for run in self._context.runs)

    async def _wake(self, turn: int, marks: asyncio.Task[None], turns: Group) -> None:
        if not (runs := self._in_order(turn)):
            return
        try:
            with priority(Priority.MARK):
                market_view = await view_market(self._context, turn, self._clock.now())
        except MarketOutageError as error:
            await self._lose(turn, "no_market", str(error))
            return
        await (
            self._clock.wait(marks) if self._clock.virtual else asyncio.wait([marks], timeout=MARK_GRACE_S)
        )
        for run in runs:
            self._trading[run.id] = turns.spawn(self._trade(run, market_view))

    async def _trade(self, run: Run, market_view: MarketView) -> None:
        context = self._context
        async with self._locks[run.id].hold():
            allowed = seconds = context.plan.turn_s
            if not self._clock.virtual:
                ends = min(self._due(market_view.turn + 1), context.closes_at)
                seconds = min(allowed, (ends - self._clock.now()).total_seconds())
            if seconds <= 0:
                message = "The run's earlier orders were still landing."
                await context.commit(run, lost_turn(context, run, market_view.turn, "missed", message))
            elif order_states := await take_turn(
                context, run, market_view, seconds, shortened=seconds < allowed / 2
            ):
                await self._executors[run.id].execute(order_states)
                self._watcher.watch(run)
