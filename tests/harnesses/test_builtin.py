"""The control trader follows its rule to the letter."""

import json
from collections import Counter

import pytest

from tests.support.turns import TOKEN, make_turn, shipped, take

A, B, C = ("0x" + digit * 40 for digit in "123")
RANDOM = shipped("random")


def book(eth, spendable, *held):
    return {"eth": eth, "spendable_eth": spendable, "holdings": [{"token": t, "amount": "1.5"} for t in held]}


async def orders(turns, setup, turn, seed=7):
    return json.loads((await take(turns, setup, turn, seed=seed)).answer.reply)["orders"]


@pytest.mark.parametrize(
    ("cash", "spendable", "eth"),
    [
        ("0.04", "0.039", "0.01"),
        ("0.04", "0.002", "0.002"),
        ("40", "39", "10"),
        ("123456789012.000000000000000007", "123456789012", "30864197253.000000000000000001"),
    ],
)
async def test_random_first_buys_with_a_quarter_of_its_cash_within_what_it_can_spend(
    turns, cash, spendable, eth
):
    for seed in range(20):
        turn = make_turn(book=book(cash, spendable))
        assert await orders(turns, RANDOM, turn, seed) == [{"action": "buy", "token": TOKEN, "eth": eth}]


async def test_random_then_buys_sells_and_holds_with_equal_odds(turns):
    seen = Counter()
    for seed in range(600):
        for number in range(2, 7):
            turn = make_turn(turn=number, tokens=[{"address": A}, {"address": B}], book=book("1", "1", B, C))
            drawn = await orders(turns, RANDOM, turn, seed)
            seen[(drawn[0]["action"], drawn[0]["token"]) if drawn else "hold"] += 1
    expected = {("buy", A): 500, ("buy", B): 500, ("sell", B): 500, ("sell", C): 500, "hold": 1000}
    assert seen.keys() == expected.keys()
    # Chi-squared with 4 degrees of freedom passes 18.47 once in a thousand.
    assert sum((seen[key] - count) ** 2 / count for key, count in expected.items()) < 18.47


async def test_random_depends_on_seed_and_turn_alone(turns):
    tokens = [{"address": token} for token in (A, B, C)]
    for seed in range(20):
        first = await orders(turns, RANDOM, make_turn(tokens=tokens), seed)
        assert await orders(turns, RANDOM, make_turn(tokens=tokens[::-1]), seed) == first


@pytest.mark.parametrize("turn", [make_turn(tokens=[]), make_turn(book=book("0.0001", "0"))])
async def test_random_holds_when_it_cannot_buy(turns, turn):
    assert await orders(turns, RANDOM, turn) == []


async def test_momentum_sells_what_fell_and_buys_the_best_riser(turns):
    changes = {A: "-0.01", B: "0.02", C: "0.1", TOKEN: None}
    tokens = [{"address": token, "change_5m": change} for token, change in changes.items()]
    assert await orders(turns, shipped("momentum"), make_turn(tokens=tokens, book=book("1", "1", A))) == [
        {"action": "sell", "token": A, "amount": "all"},
        {"action": "buy", "token": C, "eth": "0.25"},
    ]


async def test_hold_plans_and_never_orders(turns):
    planned = await take(turns, shipped("hold"), make_turn(phase="research"))
    assert json.loads(planned.answer.reply) == {"plan": "Hold ETH."}
    assert await orders(turns, shipped("hold"), make_turn()) == []
