"""What a window records when its node or its host fails it."""

import copy
from datetime import timedelta

import pytest

from referee.store.tables import ClosingRow, FillRow, IncidentRow, MarkRow, OrderEventRow, TurnRow
from tests.support.proxied import put_proxy_in_front
from tests.support.proxy import Proxy
from tests.support.windows import Functions, Played, buy, market, plan_for, referee_with, script, sell


@pytest.fixture
def behind_proxy(tmp_path, monkeypatch):
    """Plays a window through a proxy, calling `at(seconds into the window, proxy)` whenever time moves."""

    async def play(bots, at, prices=None, turns=2, **rpc):
        runner = Functions(bots)
        put_proxy_in_front(monkeypatch, at, **rpc)
        async with referee_with(tmp_path, runner) as referee:
            row = await referee.start(plan_for(bots, prices or market(), turns=turns))
            await referee.wait(row.window_id)
        return Played(referee.home, row.window_id, runner.seen)

    return play


def down_between(first, last):
    return lambda second, proxy: setattr(proxy, "down", "html" if first <= second <= last else None)


def newest_simulated_block(proxy):
    return max(
        int(params[1], 16)
        for method, params in proxy.seen
        if method == "eth_simulateV1" and params[1] != "latest"
    )


async def test_throttling_at_the_close_is_retried_at_the_same_block(behind_proxy):
    def at(second, proxy):
        proxy.faults.extend(["429", "html"] * (second == 120))

    played = await behind_proxy({"bot": script(t1=[buy()])}, at, patience_s=20)
    before, closing = played.rows(MarkRow)[-2:]
    assert (closing.value_wei, played.result["flags"]) == (before.value_wei, ["no_control"])


async def test_with_no_answer_at_the_close_a_holding_is_unvalued_and_cash_is_not(behind_proxy):
    played = await behind_proxy({"bot": script(t1=[buy()]), "idle": script()}, down_between(120, 999))
    bot, idle = played.run("bot"), played.run("idle")
    assert (bot["status"], bot["final_wei"], bot["score"]) == ("unvalued", None, None)
    assert idle["final_wei"] == idle["stake_wei"]


async def test_a_lost_closing_state_marks_all_books_at_one_later_block_as_late(behind_proxy):
    def at(second, proxy):
        proxy.limits.state_s = 30
        return 120 * (second == 120)

    rally = market({"at": 150, "do": "move_price", "pool": "PEPE", "change": "+100%"})
    played = await behind_proxy({"bot": script(t1=[buy()]), "idle": script()}, at, rally)
    (closing,), marks = played.rows(ClosingRow), played.rows(MarkRow)
    assert (closing.state, closing.late) == ("closed", True)
    assert {mark.block for mark in marks if mark.closing} == {closing.block}
    assert "late" in played.result["flags"]
    assert not played.run("bot")["ranked"]


async def test_an_outage_at_the_landing_is_free_and_no_revert(behind_proxy):
    played = await behind_proxy({"bot": script(t1=[buy()])}, down_between(2, 2))
    run = played.run("bot")
    assert (played.statuses("bot"), played.rows(FillRow)) == ({"t1-1": "outage"}, [])
    assert played.events("bot")["t1-1"][-1].cause == "market_outage"
    assert (run["final_wei"], run["status"]) == (run["stake_wei"], "not_sat")


async def test_a_head_that_stands_still_is_a_market_outage_and_nobody_is_asked(behind_proxy):
    def at(second, proxy):
        proxy.limits.head = 1 if second == 60 else None

    played = await behind_proxy({"bot": script(t2=[buy()], t3=[buy()])}, at, turns=3, max_head_age_s=40)
    assert [turn.status for turn in played.rows(TurnRow)] == ["decided", "market_outage", "decided"]
    assert played.statuses("bot") == {"t3-1": "filled"}
    assert "stale head" in played.rows(IncidentRow)[0].message


async def test_a_changed_block_hash_flags_the_fill_and_leaves_it(behind_proxy):
    def at(second, proxy):
        if second == 120:
            proxy.limits.changed_hashes.add(newest_simulated_block(proxy))

    played = await behind_proxy({"bot": script(t2=[buy()])}, at)
    (fill,), (incident,) = played.rows(FillRow), played.rows(IncidentRow)
    assert (incident.kind, incident.order_id, fill.status) == ("block_changed", fill.order_id, "filled")
    assert "block_changed" in played.run("bot")["flags"]


async def test_fills_on_blocks_that_a_shorter_chain_lacks_are_flagged(behind_proxy):
    kept = []

    def at(second, proxy):
        if second == 60:
            kept.append(newest_simulated_block(proxy))
        if second == 120:
            proxy.limits.head = kept[0]

    played = await behind_proxy({"early": script(t1=[buy()]), "late": script(t2=[buy()])}, at)
    (dropped,) = played.rows(FillRow, "late")
    assert [row.order_id for row in played.rows(IncidentRow) if row.kind == "block_changed"] == [
        dropped.order_id
    ]
    assert ["block_changed" in played.run(name)["flags"] for name in ("early", "late")] == [False, True]


@pytest.mark.parametrize("same_id", [True, False], ids=["with the same id", "with another id"])
@pytest.mark.parametrize("returns", [True, False], ids=["for a turn", "to the end"])
async def test_another_chain_in_mid_window_is_an_outage_and_no_loss(behind_proxy, sandbox, same_id, returns):
    for _ in range(40):
        await sandbox.play()
    own = []

    async def another_chain(method, params):
        if method == "eth_chainId" and not same_id:
            return {"result": "0x1"}
        return await other._forward(method, params)

    def at(second, proxy):
        own.append(proxy.upstream)
        proxy.upstream = another_chain if second >= 60 and not (returns and second > 60) else own[0]

    async with Proxy(sandbox.url) as other:
        played = await behind_proxy({"bot": script(t1=[buy()], t2=[sell()])}, at)
    run, (*_, during, closing) = played.run("bot"), played.rows(MarkRow)
    assert [turn.status for turn in played.rows(TurnRow)] == ["decided", "market_outage"]
    assert ("another chain" if same_id else "is chain 1, not") in played.rows(IncidentRow)[0].message
    assert during.value_wei is None
    if returns:
        assert closing.value_wei == pytest.approx(int(run["stake_wei"]), rel=0.01)
    else:
        assert (run["status"], run["score"], run["ranked"]) == ("unvalued", None, False)


async def test_books_are_not_marked_at_a_block_that_is_replaced_meanwhile(behind_proxy):
    def at(second, proxy):
        async def replacing(method, params):
            if method == "eth_simulateV1":
                proxy.limits.changed_hashes.add(int(params[1], 16))
            return await straight(method, params)

        if second == 60:
            straight, proxy.upstream = copy.copy(proxy)._forward, replacing
        elif second == 120:
            proxy.upstream = urls[0]
        urls.append(proxy.upstream)

    urls = []
    played = await behind_proxy({"bot": script(t1=[buy()])}, at)
    assert [mark.value_wei is None for mark in played.rows(MarkRow)] == [False, True, False]


async def test_time_in_which_a_stop_was_not_watched_is_recorded_and_fires_nothing(behind_proxy):
    stop = {"action": "stop_loss", "token": "PEPE", "amount": "all", "price_eth": "90%"}
    dip = market(
        *(
            {"at": at, "do": "move_price", "pool": "PEPE", "change": by}
            for at, by in ((15, "-50%"), (25, "+100%"))
        ),
        share="10%",
    )
    played = await behind_proxy(
        {"bot": script(t1=[buy(), stop])}, down_between(10, 30), dip, turns=1, patience_s=0
    )
    (gap,) = played.rows(IncidentRow)
    assert (gap.kind, gap.time - gap.since) == ("unwatched", timedelta(seconds=25))
    assert played.statuses("bot")["t1-2"] == "expired"


async def test_after_a_long_sleep_the_late_wake_runs_and_missed_ones_are_recorded(tmp_path):
    bots = {"bot": script(t1=[buy()])}
    runner = Functions(bots)
    async with referee_with(tmp_path, runner) as referee:

        def sleep_once_filled(rows):
            if any(isinstance(row, OrderEventRow) and row.event == "filled" for row in rows):
                (context,) = referee.contexts.values()
                context.clock._now += timedelta(minutes=35)

        referee.store.listeners.append(sleep_once_filled)
        row = await referee.start(plan_for(bots, market(), rules={"duration": "1h", "wake_every": "10m"}))
        await referee.wait(row.window_id)
    played = Played(referee.home, row.window_id, runner.seen)
    assert [turn.error for turn in played.rows(TurnRow)] == [None, "missed", "missed", None, None, None]
    assert [turn["turn"] for turn in runner.seen["bot"]] == [1, 4, 5, 6]
