"""A window that is cut off at a chosen commit, and taken up again."""

import asyncio
import time

import pytest

from referee.api.client import reading
from referee.home import Home
from referee.store import rows, writer
from referee.store.tables import (
    ClosingRow,
    FillRow,
    IncidentRow,
    LedgerRow,
    OpeningRow,
    OrderEventRow,
    OrderRow,
    TurnRow,
    WakeRow,
    WindowRow,
)
from referee.verify import verify
from referee.window import closing
from tests.support.windows import Functions, Played, buy, market, plan_for, play, referee_with, script, sell

STOP = {"action": "stop_loss", "token": "PEPE", "amount": "all", "price_eth": "50%"}
PRICES = market(
    {"at": 1, "do": "move_price", "pool": "PEPE", "change": "+2%"},
    {"at": 80, "do": "move_price", "pool": "PEPE", "change": "-60%"},
    share="10%",
)


def bots():
    return {"bot": script(t1=[buy(), buy("0.005"), STOP], t2=[sell("25%")])}


async def cut_short(path, plan, runner, cuts):
    """Play a plan, ending the referee after each commit that the next of `cuts` picks out."""
    window_id = None
    for cut in [*cuts, None]:
        async with referee_with(path, runner) as referee:
            reached = asyncio.Event()

            def listen(rows, cut=cut, reached=reached, referee=referee):
                if cut and any(map(cut, rows)):
                    reached.set()
                    for task in referee._tasks:
                        task.cancel()

            referee.store.listeners.append(listen)
            if window_id:
                await referee.resume()
            else:
                window_id = (await referee.start(plan)).window_id
            await (reached.wait() if cut else referee.idle())
    return Played(Home(path), window_id, runner.seen)


def event(name):
    return lambda row: isinstance(row, OrderEventRow) and row.event == name


def facts(played):
    fills = [(f.block, f.status, f.amount_in, f.amount_out, f.gas_wei) for f in played.rows(FillRow)]
    return fills, [(row.kind, row.amount) for row in played.rows(LedgerRow)], played.run("bot")["final_wei"]


async def test_a_window_cut_at_every_step_of_an_order_ends_with_the_same_book(tmp_path):
    whole = await play(tmp_path / "whole", bots(), PRICES, turns=2)
    cuts = [
        lambda row: isinstance(row, OpeningRow),
        lambda row: isinstance(row, OrderRow),
        event("accepted"),
        event("sent"),
        lambda row: isinstance(row, FillRow),
        event("armed"),
        event("triggered"),
    ]
    broken = await cut_short(tmp_path / "broken", plan_for(bots(), PRICES, turns=2), Functions(bots()), cuts)
    assert list(whole.statuses("bot").values()) == ["filled"] * 4
    assert facts(broken) == facts(whole)
    assert len(broken.seen["bot"]) == 2
    assert [row.kind for row in broken.rows(IncidentRow)].count("resumed") == len(cuts)


async def test_a_turn_cut_before_its_decision_is_an_outage_and_is_not_asked_again(tmp_path):
    cuts = [lambda row: isinstance(row, WakeRow)]
    played = await cut_short(tmp_path, plan_for(bots(), PRICES, turns=2), Functions(bots()), cuts)
    assert [(turn.status, turn.error) for turn in played.rows(TurnRow)] == [
        ("referee_outage", "cut_off"),
        ("decided", None),
    ]
    assert [turn["turn"] for turn in played.seen["bot"]] == [2]


async def test_repeats_go_on_after_a_crash_each_with_its_own_seed(tmp_path):
    plan = plan_for(bots(), turns=1, script=market(), repeat={"times": 3})
    played = await cut_short(tmp_path, plan, Functions(bots()), [lambda row: isinstance(row, ClosingRow)])
    windows = sorted(played.rows(WindowRow), key=lambda row: row.repeat)
    assert [row.state for row in played.rows(ClosingRow)] == ["closed"] * 3
    assert len({plan.seed, *(row.seed for row in windows)}) == 4
    assert (windows[2].planned_at - windows[0].planned_at).total_seconds() == 120


@pytest.mark.parametrize("repeat", [{"times": 1}, {}])
async def test_a_stopped_window_is_marked_unranked_and_not_repeated(tmp_path, repeat):
    asked = asyncio.Event()
    first = script(t1=[buy()])

    async def bot(turn):
        if turn["turn"] == 2:
            asked.set()
            await asyncio.Event().wait()
        return first(turn)

    async with referee_with(tmp_path, Functions({"bot": bot})) as referee:
        row = await referee.start(plan_for(["bot"], market(), repeat=repeat))
        await asked.wait()
        assert await referee.stop(row.window_id, "enough") == [row.window_id]
        await referee.resume()
        await referee.idle()
    played = Played(Home(tmp_path), row.window_id, {})
    run = played.run("bot")
    assert (run["status"], run["ranked"], played.result["reason"]) == ("stopped", False, "enough")
    assert 0.98 < int(run["final_wei"]) / int(run["stake_wei"]) < 1
    assert len(played.rows(WindowRow)) == 1


@pytest.mark.parametrize("moment", [OpeningRow, ClosingRow])
async def test_a_stop_that_meets_a_commit_in_flight_ends_the_series_and_verifies(
    tmp_path, monkeypatch, moment
):
    loop, stops, insert = asyncio.get_running_loop(), [], rows.insert

    def slow_insert(connection, written, **options):
        if not stops and (found := [row for row in written if isinstance(row, moment)]):
            stops.append(asyncio.run_coroutine_threadsafe(referee.stop(found[0].window_id, "enough"), loop))
            time.sleep(1)
        insert(connection, written, **options)

    for module in (writer, closing):
        monkeypatch.setattr(module, "insert", slow_insert)
    async with referee_with(tmp_path, Functions(bots())) as referee:
        await referee.start(plan_for(bots(), market(), turns=1, repeat={"times": 3}))
        while not stops:
            await asyncio.sleep(0.05)
        await asyncio.wrap_future(stops[0])
        await referee.resume()
        await referee.idle()
        states = sorted(row.state for row in await referee.store.select(ClosingRow))
    assert states == ["closed"] * (moment is ClosingRow) + ["stopped"]
    with verify(tmp_path, reading) as (audit, _):
        assert (audit.failures, audit.unsealed) == ([], [])
