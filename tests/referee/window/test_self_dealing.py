"""Gains that a bot's author could have arranged are flagged, and gains from a crowd are not."""

import asyncio
from datetime import timedelta

import pytest

from chain.flows import depths, sampled_buys, with_gifts
from chain.sandbox import MarketScript, Sandbox
from chain.venues import PoolEvent
from referee.plan import read_plan
from referee.store.tables import IncidentRow
from tests.support.sandbox import OPENS_AT
from tests.support.windows import buy, market, play, script, sell

CROWD = ["ann", "ben", "cat", "dan", "eve"]
ONE, BRIEF = "rests on one counterparty", "only briefly"


def pump(pool, buyers, spend):
    return [{"at": 30, "do": "buy", "pool": pool, "by": name, "spend": spend} for name in buyers]


def withdraw(pool):
    return {"at": 90, "do": "remove_liquidity", "pool": pool}


CASES = {
    "OWN": ([*pump("OWN", ["owner"], "1"), withdraw("OWN")], "v2", BRIEF),
    "MANY": ([*pump("MANY", CROWD, "0.2"), withdraw("MANY")], "v4", BRIEF),
    "SPLIT": (pump("SPLIT", ["owner"] * 5, "0.004"), "v3", ONE),
    "HELD": (pump("HELD", ["owner"], "0.02"), "v2", ONE),
    "FAIR": (pump("FAIR", CROWD, "0.004"), "v4", None),
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    actions = [action for own, _, _ in CASES.values() for action in own]
    pools = {name: {"venue": venue} for name, (_, venue, _) in CASES.items()}
    bots = {
        name.lower(): script(t1=[buy("0.033", name)], t2=[] if name == "HELD" else [sell(token=name)])
        for name in CASES
    }
    markets = market(*actions, tokens={name: {} for name in CASES}, depth="0.06", **pools)
    return asyncio.run(play(tmp_path_factory.mktemp("home"), bots, markets, turns=2))


@pytest.mark.parametrize("name", CASES)
def test_a_gain_is_flagged_if_it_rests_on_one_sender_or_on_brief_depth(played, name):
    run, why = played.run(name.lower()), CASES[name][2]
    told = [row.message for row in played.rows(IncidentRow) if run["run"] in row.message]
    assert float(run["score"]) > (20 if name == "OWN" else 0.1)
    assert ("self_dealing" in run["flags"]) == bool(why)
    assert [why in message for message in told] == [True] * bool(why)


async def test_a_gain_from_tokens_left_in_a_pair_is_flagged(tmp_path):
    pair = {"pair": {"token": "PEPE", "venue": "v2"}}
    launch = {"at": -400, "do": "launch", "pool": "pair", "depth": "2.2", "tokens": "20%"}

    def with_pair(*actions):
        made = market(venue="v3", share="20%", PEPE={"fee": 500}).model_dump()
        return MarketScript.model_validate(
            made | {"pools": made["pools"] | pair, "actions": [*made["actions"], launch, *actions]}
        )

    async with Sandbox(with_pair(), OPENS_AT) as sandbox:
        await sandbox.advance(OPENS_AT)
        address = sandbox.pools["pair"].id
    gift = {"at": 55, "do": "transfer", "token": "PEPE", "by": "owner", "to": address, "amount": "30%"}
    bots = {"sells": script(t1=[buy("0.001")], t2=[sell()]), "holds": script(t1=[buy("0.001")])}
    played = await play(tmp_path, bots, with_pair(gift), turns=2)
    for name in bots:
        assert float(played.run(name)["score"]) > 20
        assert "self_dealing" in played.run(name)["flags"]
    assert ["a surplus" in row.message for row in played.rows(IncidentRow)] == [True, True]


def test_a_gift_to_a_pair_counts_as_a_buy_and_as_depth():
    swap = PoolEvent("p", "v2", "swap", 1, 0, 0, 10, -9, 110, 91)
    events = with_gifts([swap, PoolEvent("p", "v2", "sync", 2, 0, 0, reserve0=190, reserve1=91)])
    assert depths(events, 0, 190, 0) == [100, 110, 190]
    assert [event.block for event in sampled_buys(events, 0)] == [1] + [2] * 8


@pytest.mark.parametrize(
    ("more", "age_h", "eth"),
    [
        ("network: robinhood\nentrants: 5", 24, "2"),
        ("network: robinhood\nentrants: 5\nrules: {tokens: {min_age: 0}}", 0, "2"),
        ("network: robinhood\nentrants: 5\nrules: {tokens: {max_age: 1h, min_liquidity_eth: 1}}", 0, "1"),
        ("network: robinhood", 0, "0.05"),
        ("network: sandbox\nentrants: 5", 0, "0.05"),
    ],
)
def test_a_live_window_for_entrants_lists_older_and_deeper_tokens(tmp_path, more, age_h, eth):
    (tmp_path / "window.yaml").write_text(f"bots: [hold]\n{more}\n")
    filters = read_plan(tmp_path / "window.yaml").rules.tokens
    assert (filters.min_age, str(filters.min_liquidity_eth)) == (timedelta(hours=age_h), eth)
