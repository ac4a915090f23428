"""Windows on the wall clock and its scheduler, while the host's clock jumps."""

import asyncio
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from apscheduler.executors import base as executors
from apscheduler.schedulers import base as schedulers

from referee import clock, market_access
from referee.home import Home
from referee.store.tables import (
    ClosingRow,
    FillRow,
    IncidentRow,
    MarkRow,
    OpeningRow,
    OrderEventRow,
    OrderRow,
    TurnRow,
    WakeRow,
)
from tests.faults import twin
from tests.support.windows import Functions, Played, buy, market, plan_for, referee_with, script

HOUR = 3600


class Times:
    """What the referee and its scheduler take for the time, and what the chain does. No real clock moves."""

    def __init__(self, monkeypatch):
        self.host_s = self.chain_s = 0
        self.opening = None
        times = self

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(seconds=times.host_s)

        for module in (clock, schedulers, executors):
            monkeypatch.setattr(module, "datetime", Shifted)
        chain = SimpleNamespace(time=lambda: time.time() + self.chain_s, monotonic=time.monotonic)
        monkeypatch.setattr(market_access, "time", chain)

    def move_chain_to(self, second):
        self.chain_s = max(self.chain_s, self.opening.opens_at.timestamp() + second - time.time())

    def move_both_to(self, second):
        self.move_chain_to(second)
        self.host_s = self.chain_s

    def set_host_back(self, seconds):
        self.host_s -= seconds

    def following(self, *steps):
        """A store listener. Each step is what picks out a row, and what to do once it is committed."""
        steps = list(steps)

        def listen(rows):
            self.opening = next((row for row in rows if isinstance(row, OpeningRow)), self.opening)
            if steps and any(map(steps[0][0], rows)):
                steps.pop(0)[1]()

        return listen


@pytest.fixture
def times(monkeypatch):
    return Times(monkeypatch)


def event(name):
    return lambda row: isinstance(row, OrderEventRow) and row.event == name


def of_turn(kind, turn):
    return lambda row: isinstance(row, kind) and row.turn == turn


def wall_plan(bots, prices, turns, wake_s=30, **rules):
    """The market's seconds count from the planned opening, which a busy machine may miss by some."""
    rules |= {"duration": f"{wake_s * turns}s", "wake_every": f"{wake_s}s", "watch_every": "1s"}
    return plan_for(bots, prices, clock="wall", rules=rules)


async def play(path, bots, plan, listener):
    runner = Functions(bots)
    async with referee_with(path, runner) as referee:
        referee.store.listeners.append(listener)
        window = (await referee.start(plan)).window_id
        assert await referee.wait(window, 200), "the window hangs"
    twin.audited(path)
    return Played(Home(path), window, runner.seen)


async def test_after_a_jump_forwards_wakes_are_missed_and_the_close_keeps_its_block(tmp_path, times):
    bots = {"bot": script(t1=[buy()])}
    rally = market({"at": 160, "do": "move_price", "pool": "PEPE", "change": "+100%"})
    steps = times.following(
        (event("filled"), lambda: times.move_both_to(62)),
        (of_turn(TurnRow, 3), lambda: times.move_both_to(161)),
    )
    played = await play(tmp_path, bots, wall_plan(bots, rally, 4), steps)
    assert [turn.error for turn in played.rows(TurnRow)] == [None, "missed", None, "missed"]
    assert [turn["turn"] for turn in played.seen["bot"]] == [1, 3]
    before, closing = played.rows(MarkRow)[-2:]
    assert (closing.value_wei, played.rows(ClosingRow)[0].late) == (before.value_wei, False)


async def test_after_a_jump_back_orders_land_stops_fire_and_no_turn_comes_twice(tmp_path, times):
    bots = {"bot": script(t1=[buy(), buy(), twin.STOP])}
    crash = market({"at": 45, "do": "move_price", "pool": "PEPE", "change": "-60%"}, share="10%")
    steps = times.following(
        (event("accepted"), lambda: times.set_host_back(HOUR)),
        (event("armed"), lambda: (times.set_host_back(HOUR), times.move_chain_to(45))),
        (event("filled"), lambda: times.move_both_to(61)),
        (of_turn(TurnRow, 2), lambda: times.move_both_to(121)),
    )
    played = await play(tmp_path, bots, wall_plan(bots, crash, 2, 60, own_impact=False), steps)
    assert list(played.statuses("bot").values()) == ["filled"] * 3
    assert [turn["turn"] for turn in played.seen["bot"]] == [1, 2]
    first, second, _ = played.rows(FillRow)
    assert second.amount_out < first.amount_out, "the second buy of a turn meets the first one's impact"


async def test_a_decision_dated_by_a_slow_clock_and_recovered_after_the_close(tmp_path, times):
    """It must not trade in the past, and its stop must not pass for one that was watched."""
    bots = {"bot": script(t1=[buy(), twin.STOP])}
    rise = market({"at": -30, "do": "move_price", "pool": "PEPE", "change": "+100%"})
    cut = asyncio.Event()
    async with referee_with(tmp_path, Functions(bots)) as referee:

        def crash():
            cut.set()
            for task in referee._tasks:
                task.cancel()

        steps = (of_turn(WakeRow, 1), lambda: times.set_host_back(100)), (of_turn(OrderRow, 1), crash)
        referee.store.listeners.append(times.following(*steps))
        window = (await referee.start(wall_plan(bots, rise, 1))).window_id
        await cut.wait()
    times.move_both_to(31)
    async with referee_with(tmp_path, Functions(bots)) as referee:
        await referee.resume()
        await referee.wait(window)
    played = Played(Home(tmp_path), window, {})
    (wake,), (fill,), run = played.rows(WakeRow), played.rows(FillRow), played.run("bot")
    assert fill.block > wake.block
    assert int(run["final_wei"]) < int(run["stake_wei"])
    assert [row.kind for row in played.rows(IncidentRow)] == ["resumed", "unwatched"]
