"""Buys and sales, in whole windows on a real node."""

import json
from decimal import Decimal

import pytest

from chain.wallet import CarriedStorage
from referee.store.tables import FillRow, MarkRow, OpeningRow, TurnRow
from tests.support.windows import address, buy, market, play, script, sell

ETH = 10**18
STRANGER = "0x" + "12" * 20


def spend_all(turn):
    orders = (
        [buy(turn["book"]["spendable_eth"], address(turn))]
        if turn["turn"] == 1
        else [sell(token=address(turn))]
    )
    return {"orders": orders[: turn["turn"] < 3], "notes": f"after {turn['turn']}"}


def nonsense(turn):
    return [
        '{"PEPE": {"side": "buy"}}',
        json.dumps({"orders": [buy(token=address(turn))] * 6}),
        '{"orders": []}',
    ][turn["turn"] - 1]


def broken(turn):
    raise RuntimeError("a fault in the runner")


async def quoting(turn, tools):
    if turn["turn"] > 1:
        return {"orders": []}
    quote = await tools.call("quote", {"action": "buy", "token": address(turn), "eth": "0.01"})
    return {"orders": [buy(token=address(turn))], "notes": quote["amount"]}


@pytest.fixture(scope="module")
async def still(tmp_path_factory):
    """One window in a market where nobody else trades."""
    bots = {
        "idle": script(),
        "buyer": script(t1=[buy()]),
        "twin": script(t1=[buy()]),
        "round": script(t1=[buy(), sell("50%")], t2=[sell()]),
        "all-in": spend_all,
        "mixed": script(t1=[buy(token=STRANGER), buy("NaN"), buy("0.02"), buy("0.02"), sell(token="TRAP")]),
        "trapped": script(t1=[buy(token="TRAP")], t2=[sell(token="TRAP")]),
        "whole": script(t1=[buy(token="WHOLE")], t2=[sell("0.5", "WHOLE"), sell("3", "WHOLE")]),
        "nonsense": nonsense,
        "broken": broken,
        "quoting": quoting,
    }
    tokens = {"PEPE": {}, "TRAP": {"kind": "unsellable"}, "WHOLE": {"decimals": 0}}
    return await play(tmp_path_factory.mktemp("home"), bots, market(tokens=tokens))


def test_the_stake_is_a_hundred_dollars_of_eth(still):
    (opening,) = still.rows(OpeningRow)
    assert opening.eth_usd == pytest.approx(Decimal(3000), rel=Decimal("1e-6"))
    assert opening.stake_wei == int(100 * ETH / opening.eth_usd)


def test_holding_eth_ends_with_exactly_the_stake_and_is_disqualified(still):
    run = still.run("idle")
    assert (run["final_wei"], run["score"], run["status"]) == (run["stake_wei"], "0", "disqualified")
    assert still.result["flags"] == ["no_control"]


def test_a_buy_gets_what_the_pool_formula_gives(still):
    reserve_eth, reserve_token = 2 * ETH, 8 * 10**26
    for wei in (ETH // 100, ETH // 100):  # The market's one earlier buy, then the bot's.
        out = wei * 997 * reserve_token // (reserve_eth * 1000 + wei * 997)
        reserve_eth, reserve_token = reserve_eth + wei, reserve_token - out
    (fill,) = still.rows(FillRow, "buyer")
    assert (fill.amount_in, fill.amount_out, fill.checked) == (ETH // 100, out, True)
    assert [event.event for event in still.events("buyer")["t1-1"]] == ["accepted", "sent", "filled"]


def test_no_run_moves_another_runs_prices(still):
    assert still.run("buyer")["final_wei"] == still.run("twin")["final_wei"]


def test_a_round_trip_loses_exactly_its_fills_and_gas(still):
    first, half, rest = sorted(still.rows(FillRow, "round"), key=lambda fill: fill.number)
    assert (half.amount_in, rest.held_after) == (first.amount_out // 2, 0)
    cash = -first.amount_in + half.amount_out + rest.amount_out - first.gas_wei - half.gas_wei - rest.gas_wei
    run = still.run("round")
    assert int(run["final_wei"]) - int(run["stake_wei"]) == cash < 0


def test_spending_all_that_can_be_spent_leaves_the_gas_to_sell(still):
    assert still.statuses("all-in") == {"t1-1": "filled", "t2-1": "filled"}
    second = still.seen["all-in"][1]
    assert (second["notes"], second["turns_left"], second["results"][0]["status"]) == ("after 1", 1, "filled")
    assert 0 < Decimal(second["book"]["holdings"][0]["value_eth"]) < Decimal(second["results"][0]["eth"])


def test_one_bad_order_does_not_stop_the_others(still):
    reasons = [events[-1].reason for events in still.events("mixed").values()]
    assert list(still.statuses("mixed").values()) == ["refused", "refused", "filled", "refused", "refused"]
    assert "was not shown" in reasons[0]
    assert "can be spent" in reasons[3]
    assert "you hold none" in reasons[4]
    assert len(still.rows(FillRow, "mixed")) == 1


def test_an_unsellable_token_is_worth_nothing_and_its_sale_pays_gas(still):
    bought, sold = still.rows(FillRow, "trapped")
    assert (bought.status, sold.status, sold.gas_wei > 0) == ("filled", "reverted", True)
    run, closing = still.run("trapped"), still.rows(MarkRow, "trapped")[-1]
    assert int(run["final_wei"]) == int(run["stake_wei"]) - ETH // 100 - bought.gas_wei - sold.gas_wei
    assert closing.holdings[0]["amount"] == str(bought.amount_out)


def test_a_token_with_no_decimals_is_not_split(still):
    bought, sold = still.rows(FillRow, "whole")
    assert (still.statuses("whole")["t2-1"], sold.held_after) == ("refused", bought.amount_out - 3)


def test_a_bad_answer_loses_its_turn_is_kept_and_is_explained(still):
    turns = still.rows(TurnRow, "nonsense")
    assert [turn.error for turn in turns] == ["format", "too_many_orders", None]
    assert turns[0].reply == '{"PEPE": {"side": "buy"}}'
    assert "`orders` is missing" in still.seen["nonsense"][1]["results"][0]["reason"]
    assert still.rows(FillRow, "nonsense") == []


def test_the_referees_own_fault_is_not_the_bots(still):
    assert {turn.status for turn in still.rows(TurnRow, "broken")} == {"referee_outage"}
    assert still.run("broken")["status"] == "not_sat"


def test_the_quote_tool_gives_what_the_order_then_gets(still):
    second = still.seen["quoting"][1]
    assert second["notes"] == second["results"][0]["amount"]


def test_all_books_are_marked_at_one_block_at_every_wake_and_the_close(still):
    blocks = {(mark.turn, mark.closing, mark.block) for mark in still.rows(MarkRow)}
    assert sorted((turn, closing) for turn, closing, _ in blocks) == [
        (1, False),
        (2, False),
        (3, False),
        (4, True),
    ]


async def test_a_price_that_runs_away_during_the_landing_delay_reverts_and_pays_gas(tmp_path):
    bots = {"careful": script(t1=[buy()]), "reckless": script(t1=[buy(slippage_bps=5000)])}
    pump = market({"at": 1, "do": "move_price", "pool": "PEPE", "change": "+30%"})
    played = await play(tmp_path, bots, pump, turns=1)
    (fill,), run = played.rows(FillRow, "careful"), played.run("careful")
    assert (fill.status, fill.amount_out, fill.gas_wei > 0) == ("reverted", 0, True)
    assert int(run["final_wei"]) == int(run["stake_wei"]) - fill.gas_wei
    quoted = int(played.events("reckless")["t1-1"][0].detail["quoted_out"])
    assert played.rows(FillRow, "reckless")[0].amount_out == pytest.approx(quoted / 1.3, rel=0.01)


async def test_classic_rules_land_at_once_and_forget_impact_after_the_turn(tmp_path):
    bots = {"bot": script(t1=[buy(), buy()], t2=[buy()])}
    played = await play(tmp_path, bots, market(), turns=2, rules={"preset": "classic"})
    first, second, third = played.rows(FillRow, "bot")
    assert first.amount_out == third.amount_out > second.amount_out
    assert first.time == played.rows(OpeningRow)[0].opens_at


async def test_research_yields_the_plan_that_each_turn_shows(tmp_path):
    def bot(turn):
        return {"plan": f"spend {turn['book']['eth']}"} if turn["phase"] == "research" else {"orders": []}

    played = await play(tmp_path, {"bot": bot}, turns=1, rules={"research_time": "5m"})
    research, trade = played.seen["bot"]
    assert (research["turn"], trade["turn"]) == (0, 1)
    assert trade["plan"] == f"spend {trade['book']['eth']}"


@pytest.mark.parametrize("looks_plain", [False, True])
async def test_a_sale_is_sized_by_the_balance_after_a_rebase(tmp_path, monkeypatch, looks_plain):
    # A token that starts at one share for each unit looks plain until its first rebase.
    monkeypatch.setattr(CarriedStorage, "plain", looks_plain)
    rebase = {"at": 30, "do": "rebase", "token": "PEPE", "change": "+100%"}
    # 0.01 ETH buys just under 4 million, so only the doubled balance covers the second bot's sale.
    bots = {"all": script(t1=[buy()], t2=[sell()]), "some": script(t1=[buy()], t2=[sell("5000000")])}
    played = await play(tmp_path, bots, market(rebase, tokens={"PEPE": {"kind": "rebasing"}}), turns=2)
    bought, sold = played.rows(FillRow, "all")
    assert sold.amount_in == pytest.approx(2 * bought.amount_out, rel=1e-12)
    assert played.rows(FillRow, "some")[1].amount_in == pytest.approx(5_000_000 * ETH, rel=1e-12)
