"""Stops and limit orders, in a window whose prices are scripted."""

from decimal import Decimal

import pytest

from referee.store.tables import FillRow, OpeningRow, OrderEventRow
from tests.support.windows import buy, market, play, script, sell


def stop(action="stop_loss", price="90%", token="PEPE", **more):
    return {"action": action, "token": token, "amount": "all", "price_eth": price} | more


def limit(price, token="PEPE", eth="0.02", **more):
    return {"action": "limit_buy", "token": token, "eth": eth, "price_eth": price} | more


def move(at, pool, change):
    return {"at": at, "do": "move_price", "pool": pool, "change": change}


@pytest.fixture(scope="module")
async def played(tmp_path_factory):
    trail = {"action": "trailing_stop", "token": "MOON", "amount": "all", "drop": "10%"}
    bots = {
        "gapped": script(t1=[buy(), stop()]),
        "bracket": script(t1=[buy(token="MOON"), stop(token="MOON"), stop("take_profit", "130%", "MOON")]),
        "trailing": script(t1=[buy(token="MOON"), trail]),
        "limit": script(t1=[limit("50%"), buy("0.02", "CALM")]),
        "cancelling": script(
            t1=[limit("50%", "CALM")],
            t2=[
                {"action": "cancel", "order": "t1-1"},
                buy("0.02", "CALM"),
                {"action": "cancel", "order": "t9-9"},
            ],
        ),
        "expiring": script(t1=[limit("50%", expires_in="10s")]),
        "spike": script(t1=[buy(token="CALM"), stop(token="CALM")]),
        "sold": script(t1=[buy(token="CALM"), stop(token="CALM")], t2=[sell(token="CALM")]),
        "naked": script(t1=[stop()]),
    }
    prices = market(
        move(20, "PEPE", "-12%"),
        move(23, "PEPE", "-89%"),
        move(20, "MOON", "+50%"),
        move(40, "MOON", "+20%"),
        move(70, "MOON", "-15%"),
        move(33, "CALM", "-30%"),
        move(34, "CALM", "+45%"),
        tokens={"PEPE": {}, "MOON": {}, "CALM": {}},
        depth="20",
        share="10%",
    )
    return await play(tmp_path_factory.mktemp("home"), bots, prices, turns=2)


def seconds_in(played, event):
    return (event.time - played.rows(OpeningRow)[0].opens_at).total_seconds()


def test_a_stop_fills_at_what_the_next_block_pays_not_at_its_price(played):
    events = played.events("gapped")["t1-2"]
    assert [event.event for event in events] == ["accepted", "armed", "triggered", "sent", "filled"]
    assert [seconds_in(played, event) for event in events[2:]] == [22, 24, 24]
    bought, sold = played.rows(FillRow, "gapped")
    assert int(events[2].detail["quoted_out"]) / bought.amount_in == pytest.approx(0.88, abs=0.01)
    assert sold.amount_out / bought.amount_in == pytest.approx(0.88 * 0.11, abs=0.005)


def test_tokens_behind_two_orders_are_sold_once(played):
    assert played.statuses("bracket") == {"t1-1": "filled", "t1-2": "cancelled", "t1-3": "filled"}
    bought, sold = played.rows(FillRow, "bracket")
    assert sold.amount_in == bought.amount_out


def test_a_trailing_stop_follows_the_peak_and_fires_once(played):
    events = played.events("trailing")["t1-2"]
    peaks = [Decimal(event.detail["level_eth"]) for event in events if event.event == "armed"]
    assert [float(peak / peaks[0]) for peak in peaks] == pytest.approx([1, 1.5, 1.8], abs=0.01)
    assert [seconds_in(played, event) for event in events if event.event == "triggered"] == [72]
    bought, sold = played.rows(FillRow, "trailing")
    assert sold.amount_out / bought.amount_in == pytest.approx(1.8 * 0.85, abs=0.02)


def test_eth_behind_a_limit_buy_cannot_be_spent_twice(played):
    assert played.statuses("limit") == {"t1-1": "filled", "t1-2": "refused"}
    events, (fill,) = played.events("limit")["t1-1"], played.rows(FillRow, "limit")
    assert fill.amount_in / fill.amount_out < float(events[1].detail["level_eth"])


def test_a_cancel_frees_the_eth_for_the_next_order(played):
    assert played.statuses("cancelling") == {
        "t1-1": "cancelled",
        "t2-1": "filled",
        "t2-2": "filled",
        "t2-3": "refused",
    }
    book = played.seen["cancelling"][1]["book"]
    assert [order["order"] for order in book["standing_orders"]] == ["t1-1"]
    assert Decimal(book["spendable_eth"]) < Decimal(book["eth"]) - Decimal("0.02")


def test_an_order_that_expired_does_not_fire_later(played):
    assert played.statuses("expiring") == {"t1-1": "expired"}


def test_a_dip_between_two_looks_never_fires_an_order_afterwards(played):
    assert played.statuses("spike") == {"t1-1": "filled", "t1-2": "expired"}


def test_selling_out_cancels_the_stop_and_a_stop_needs_a_holding(played):
    assert played.statuses("sold")["t1-2"] == "cancelled"
    assert played.statuses("naked") == {"t1-1": "refused"}


def test_each_order_that_ends_without_a_fill_stores_its_cause(played):
    causes = {
        name: [event.cause for event in played.rows(OrderEventRow, name) if event.cause]
        for name in ("gapped", "cancelling", "expiring", "spike", "sold")
    }
    assert causes == {
        "gapped": [],
        "cancelling": ["broke_rule", "bot_cancelled"],
        "expiring": ["timed_out"],
        "spike": ["window_closed"],
        "sold": ["holding_gone"],
    }


def test_the_bot_is_told_what_fired_while_it_slept(played):
    results = played.seen["gapped"][1]["results"]
    assert [(result["action"], result["status"]) for result in results] == [
        ("buy", "filled"),
        ("stop_loss", "filled"),
    ]
