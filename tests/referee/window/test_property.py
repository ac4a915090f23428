"""Seeded sequences of every action, good and bad, in a market where nobody else trades."""

import random
from decimal import Decimal

import pytest

from referee.core.book import Book
from referee.core.orders import ACTIONS
from referee.store.tables import FillRow, LedgerRow, MarkRow, OrderRow
from referee.window.run import FINAL, entry_of
from tests.support.windows import market, play

BOTS = 8
TOKENS = {"TWO": {}, "THREE": {}, "FOUR": {}, "TAXED": {"kind": "taxed"}, "TRAP": {"kind": "unsellable"}}


def chaotic(seed):
    draw = random.Random(seed)

    def order(turn):
        book = turn["book"]
        anything = draw.choice(turn["tokens"])["address"]
        held = draw.choice([one["token"] for one in book["holdings"]] or [anything])
        eth = f"{Decimal(book['spendable_eth']) * draw.choice([1, 1, 2, 5, 10, 11]) / 10:.18f}"
        amount = draw.choice(["all", "50%", "1%", "1000", "1e30"])
        price = draw.choice(["50%", "99%", "101%", "200%"])
        name = draw.choice([one["order"] for one in book["standing_orders"]] or ["t0-0"])
        position = draw.choice([one["position"] for one in book["positions"]] or ["t0-0"])
        bounds = draw.choice(
            [{}, {"lower": "90%", "upper": "110%"}, {"lower": "50%", "upper": "80%"}, {"lower": "120%"}]
        )
        forms = {
            "buy": {"token": anything, "eth": eth},
            "sell": {"token": held, "amount": amount},
            "stop_loss": {"token": held, "amount": amount, "price_eth": price},
            "take_profit": {"token": held, "amount": amount, "price_eth": price},
            "trailing_stop": {"token": held, "amount": amount, "drop": "0.1%"},
            "limit_buy": {"token": anything, "eth": eth, "price_eth": price},
            "cancel": {"order": name},
            "open_position": {"token": anything, "eth": eth} | bounds,
            "close_position": {"position": position},
        }
        assert forms.keys() == ACTIONS.keys()
        action = draw.choice([*forms, "buy", "sell", "open_position"])
        return {"action": action} | forms[action]

    return lambda turn: {"orders": [order(turn) for _ in range(5)]}


@pytest.fixture(scope="module")
async def played(tmp_path_factory):
    still = market(tokens=TOKENS, THREE={"venue": "v3"}, FOUR={"venue": "v4"})
    bots = {f"bot{seed}": chaotic(seed) for seed in range(BOTS)}
    return await play(tmp_path_factory.mktemp("home"), bots, still, turns=5, rules={"watch_every": "25s"})


def test_every_action_took_effect_and_every_order_ended_without_an_outage(played):
    ended = {
        f"{run['run']}-{name}": status
        for run in played.result["runs"]
        for name, status in played.statuses(run["name"]).items()
    }
    orders = played.rows(OrderRow)
    assert len(ended) == len(orders) == BOTS * 25
    assert set(ended.values()) <= FINAL - {"outage"}
    assert {order.action for order in orders if ended[order.order_id] != "refused"} == ACTIONS.keys()
    assert len(played.rows(FillRow)) > 3 * BOTS


@pytest.mark.parametrize("seed", range(BOTS))
def test_nothing_goes_negative_the_book_is_its_ledger_and_a_still_market_pays_nobody(played, seed):
    name = f"bot{seed}"
    ledger, balances = played.rows(LedgerRow, name), {}
    for row in ledger:
        account = (row.account, row.token if row.account == "tokens" else row.position)
        balances[account] = balances.get(account, 0) + row.amount
        assert balances[account] >= 0
    stake = ledger[0].amount
    for mark in played.rows(MarkRow, name):
        book = Book().after(map(entry_of, ledger[: mark.ledger_rows]))
        assert (
            mark.cash_wei
            == book.cash_wei
            == sum(row.amount for row in ledger[: mark.ledger_rows] if row.account == "cash")
        )
        assert book.cash_wei <= mark.value_wei <= mark.every_fill_wei <= stake
