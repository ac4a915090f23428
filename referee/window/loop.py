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
from referee.clock import Group, Line
from referee.core.book import Book, Entry
from referee.core.hashing import derive_seed
from referee.store.tables import ClosingRow, OpeningRow
from referee.window.closing import close, seal
from referee.window.deals import ledger_rows
from referee.window.executor import CLOSED, Executor
from referee.window.marks import Marking
from referee.window.run import Run
from referee.window.schedule import opens_when_ready
from referee.window.stage import Stage
from referee.window.turn import lost_turn, take_turn
from referee.window.views import Scene, set_scene
from referee.window.watcher import Watcher

FOLLOW = timedelta(seconds=15)
"""The market's cache is kept this fresh between wakes, so that an order does not wait for logs."""
MAX_MARK_LEAD_S = 45
MARK_GRACE_S = 0.3
LATEST_WAKE = 0.9
"""A wake later than this share of its interval is missed: the next one is about to come."""


async def play(stage: Stage, *, last_seen: datetime | None = None, stop_reason: str | None = None) -> None:
    """Take a window from wherever the store has it to its end. `last_seen` is its last stored moment."""
    if last_seen:
        await stage.incident("resumed", "the window was taken up again", since=last_seen)
    if stop_reason:
        stage.stopped_at = stage.clock.now()
    async with stage.clock.group() as work:
        failure = await _Loop(stage, work).run(None if stop_reason else last_seen)
    if failure:
        await seal(
            stage.store,
            ClosingRow(window_id=stage.id, time=stage.clock.now(), state="skipped", reason=failure),
        )
    else:
        if stage.before_close:
            await stage.before_close()
        await close(stage, stop_reason)


class _Loop:
    def __init__(self, stage: Stage, work: Group) -> None:
        self._stage, self._work, self._clock, self._rules = stage, work, stage.clock, stage.rules
        self._executors = {run.id: Executor(stage, run) for run in stage.runs}
        self._lines = {run.id: Line(stage.clock) for run in stage.runs}
        self._watcher = Watcher(stage, self._executors, work)
        self._mark_s_per_holding = 0.05

    async def run(self, last_seen: datetime | None) -> str | None:
        """Returns why the window could not open, if it could not."""
        stage = self._stage
        await self._end_cut_turns()
        if stage.opening is None:
            await self._research()
            if failure := await self._open():
                return failure
        async with self._clock.group() as turns:
            for run in stage.runs:
                if run.open:
                    turns.spawn(self._recover(run, last_seen))
            follower = None if self._clock.virtual else turns.spawn(self._follow())
            hurried = stage.plan.purpose == "exam" and not self._clock.virtual
            await (self._wake_back_to_back() if hurried else self._wake_on_schedule(turns))
            await self._clock.sleep_until(stage.closes_at)
            self._watcher.stop()
            if follower:
                follower.cancel()
        await self._watcher.note_last_gap()
        for run in stage.runs:
            if run.armed:
                self._work.spawn(self._executors[run.id].expire(run.armed, CLOSED))
        return None

    async def _end_cut_turns(self) -> None:
        message = "The referee stopped before the decision was stored."
        for run in self._stage.runs:
            for turn in sorted(run.woken.keys() - run.ended):
                await self._stage.commit(run, lost_turn(self._stage, run, turn, "cut_off", message))

    async def _recover(self, run: Run, last_seen: datetime | None) -> None:
        async with self._lines[run.id].turn():
            self._watcher.watch(run, last_seen)
            await self._executors[run.id].recover()
            self._watcher.watch(run, last_seen)

    async def _follow(self) -> None:
        while True:
            await self._clock.pause_until(self._clock.now() + FOLLOW, FOLLOW)
            with suppress(MarketOutageError):
                await self._stage.arena.market.sync(await self._stage.arena.head())

    async def _research(self) -> None:
        stage, arena = self._stage, self._stage.arena
        if not self._rules.research_time or all(0 in run.ended for run in stage.runs):
            return
        try:
            scene = await set_scene(stage, 0, self._clock.now())
            preview = Book(cash_wei=self._stake(await arena.network.eth_usd(scene.block)))
        except MarketOutageError as error:
            await self._lose(0, "no_market", str(error))
            return
        allowed = seconds = self._rules.research_time.total_seconds()
        if not (self._clock.virtual or opens_when_ready(stage.row)):
            seconds = min(allowed, (stage.row.planned_at - self._clock.now()).total_seconds())
        if seconds <= 0:
            await self._lose(0, "missed", "the opening was due before the research turn could begin")
            return
        async with self._clock.group() as turns:
            for run in self._in_order(0):
                turns.spawn(
                    take_turn(stage, run, scene, seconds, shortened=seconds < allowed / 2, preview=preview)
                )

    async def _open(self) -> str | None:
        stage, arena, fixed = self._stage, self._stage.arena, not opens_when_ready(self._stage.row)
        await self._clock.sleep_until(stage.row.planned_at)
        try:
            with priority(Priority.FILL):
                # A cold cache is filled first, so that the first wake is at the opening.
                await arena.market.sync(await arena.patiently(arena.head))
                block = await arena.patiently(arena.head)
                eth_usd = round(await arena.patiently(lambda: arena.network.eth_usd(block)), 8)
        except MarketOutageError as error:
            return f"the market was out of reach at the opening: {error}"
        now = self._clock.now()
        opens_at = stage.row.planned_at if fixed else now.replace(microsecond=0)
        if now - opens_at > min(self._rules.wake_every, self._rules.duration):
            return "the referee was not running at the opening"
        opening = OpeningRow(
            window_id=stage.id,
            opens_at=opens_at,
            closes_at=opens_at + self._rules.duration,
            block=block.number,
            block_hash=block.hash,
            eth_usd=eth_usd,
            stake_wei=self._stake(eth_usd),
        )
        deposit = [Entry("deposit", "cash", None, opening.stake_wei)]
        deposits = {run: ledger_rows(run, None, deposit) for run in stage.runs}
        body = {"block": block.number, "block_hash": block.hash, "stake_wei": str(opening.stake_wei)}
        await stage.store.record(
            "window_opened", stage.id, body, opening, *(row for rows in deposits.values() for row in rows)
        )
        stage.opening = opening
        for run, rows in deposits.items():
            run.apply(rows)
        stage.on_opening()
        return None

    def _stake(self, eth_usd: Decimal) -> int:
        return int(Fraction(self._rules.stake_usd) / Fraction(eth_usd) * 10**18)

    def _due(self, turn: int) -> datetime:
        assert self._stage.opening is not None
        return self._stage.opening.opens_at + (turn - 1) * self._rules.wake_every

    async def _wake_on_schedule(self, turns: Group) -> None:
        stage, every, last = self._stage, self._rules.wake_every, self._rules.turns
        done, marks = 0, None
        if self._clock.now() < stage.closes_at:
            async with aclosing(self._clock.ticks(self._due(1), every, self._due(last))) as ticks:
                async for _ in ticks:
                    now = self._clock.now()
                    turn, share = divmod((now - self._due(1)) / every + 1, 1)
                    if now >= stage.closes_at:
                        break
                    if turn <= done or share > LATEST_WAKE:
                        continue
                    await self._miss(range(done + 1, int(turn)))
                    if marks is None or turn != done + 1:
                        marks = turns.spawn(self._mark_ahead(int(turn)))
                    done = int(turn)
                    await self._wake(done, marks, turns)
                    marks = turns.spawn(self._mark_ahead(done + 1)) if done < last else None
        await self._miss(range(done + 1, sum(self._due(n) < stage.closes_at for n in range(1, last + 1)) + 1))

    async def _wake_back_to_back(self) -> None:
        """A live exam tests conduct, not returns, so each turn follows the last one's landing."""
        for turn in range(1, self._rules.turns + 1):
            if self._clock.now() < self._stage.closes_at:
                async with self._clock.group() as turns:
                    marks = turns.spawn(self._mark(turn))
                    await self._clock.wait(marks)
                    await self._wake(turn, marks, turns)
        self._stage.stopped_at = self._clock.now()

    async def _miss(self, turns: range) -> None:
        for turn in turns:
            await self._lose(turn, "missed", "the referee was not running when it was due")

    async def _lose(self, turn: int, error: str, cause: str) -> None:
        stage = self._stage
        if runs := self._in_order(turn):
            await stage.incident(
                "market_outage" if error == "no_market" else "missed_wake", f"turn {turn}: {cause}"
            )
            await asyncio.gather(
                *(stage.commit(run, lost_turn(stage, run, turn, error, cause)) for run in runs)
            )

    def _in_order(self, turn: int) -> list[Run]:
        """The runs that have yet to take this turn, in a seeded random order."""
        runs = list(self._stage.runs)
        random.Random(derive_seed(self._stage.row.seed, "order", turn)).shuffle(runs)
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
        stage = self._stage
        if any(run.mark and run.mark.turn >= turn for run in stage.runs):
            return
        marking, began, now = Marking(stage, turn), time.monotonic(), self._clock.now()
        try:
            with priority(Priority.MARK):
                await marking.value(await stage.arena.head())
        except MarketOutageError as error:
            await stage.incident("market_outage", f"the marks for turn {turn} are not whole: {error}")
        if holdings := self._holdings():
            self._mark_s_per_holding = (time.monotonic() - began) / holdings
        rows = marking.rows(now)
        await stage.store.append(*rows)
        for run, row in zip(stage.runs, rows, strict=True):
            run.apply([row])

    def _holdings(self) -> int:
        return sum(len(run.book.assets) for run in self._stage.runs)

    async def _wake(self, turn: int, marks: asyncio.Task[None], turns: Group) -> None:
        if not (runs := self._in_order(turn)):
            return
        try:
            with priority(Priority.MARK):
                scene = await set_scene(self._stage, turn, self._clock.now())
        except MarketOutageError as error:
            await self._lose(turn, "no_market", str(error))
            return
        await (
            self._clock.wait(marks) if self._clock.virtual else asyncio.wait([marks], timeout=MARK_GRACE_S)
        )
        for run in runs:
            turns.spawn(self._trade(run, scene))

    async def _trade(self, run: Run, scene: Scene) -> None:
        stage = self._stage
        async with self._lines[run.id].turn():
            allowed = seconds = stage.plan.turn_s
            if not self._clock.virtual:
                ends = min(self._due(scene.turn + 1), stage.closes_at)
                seconds = min(allowed, (ends - self._clock.now()).total_seconds())
            if seconds <= 0:
                message = "The run's earlier orders were still landing."
                await stage.commit(run, lost_turn(stage, run, scene.turn, "missed", message))
            elif tickets := await take_turn(stage, run, scene, seconds, shortened=seconds < allowed / 2):
                await self._executors[run.id].execute(tickets)
                self._watcher.watch(run)
