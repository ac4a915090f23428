"""The cases that the search has found, each as it was shrunk."""

import pytest

from tests.search.play import Case, both_ways


def case(pools, steps, before=(), kind="plain"):
    """Each pool is its spec and the terms of its launch."""
    launches = [{"do": "launch", "pool": name} | terms for name, (_, terms) in pools.items()]
    specs = {name: {"token": "T"} | spec for name, (spec, _) in pools.items()}
    return Case({"T": {"kind": kind}}, specs, [*launches, *before], steps)


def order(kind, **terms):
    return {"order": kind, "token": "T", **terms}


def others_buy(spend, pool="A"):
    return {"do": "buy", "pool": pool, "by": "ann", "spend": spend}


NARROW = {"depth": "0.1", "tokens": "50%", "range": ["-30%", "+50%"]}
MENDED = {
    "a halted curve's pool is shallower than the curve": case(
        {"A": ({"venue": "pons"}, {})},
        [order("buy", eth="0.03"), others_buy("0.5")],
        [{"wait": 3}, others_buy("4.1")],
    ),
    "a sale pays the gas of coming back from the price's limit": case(
        {"A": ({"venue": "v4", "fee": 3000}, NARROW)},
        [order("buy", eth="0.01"), others_buy("0.5"), order("sell")],
    ),
    "a buy that empties the pool empties both copies": case(
        {"A": ({"venue": "v4", "fee": 3000}, NARROW)},
        [
            order("buy", eth="0.033"),
            others_buy("0.006"),
            {"do": "sell", "pool": "A", "by": "owner", "amount": "10%"},
            order("sell", share="99/100"),
            others_buy("0.5"),
        ],
        [others_buy("0.08")],
    ),
    "a buy runs out of liquidity only because the wallet bought first": case(
        {"A": ({"venue": "v3", "fee": 500}, NARROW)}, [order("buy", eth="0.033"), others_buy("0.1")]
    ),
    "a buy that would get nothing after the wallet's pays nothing in": case(
        {"A": ({"venue": "v2"}, {"depth": "1.2", "tokens": "50%"})},
        [{"do": "remove_liquidity", "pool": "A"}, order("buy", eth="0.03"), others_buy("0.1")],
    ),
    "a position's tokens are sold in a dearer pool": case(
        {
            "A": ({"venue": "v4", "fee": 3000}, {"depth": "0.1", "tokens": "20%"}),
            "B": ({"venue": "v2"}, {"depth": "0.06", "tokens": "10%"}),
        },
        [others_buy("0.03"), order("open", eth="0.005"), others_buy("0.5", "B")],
    ),
}


@pytest.mark.parametrize("name", MENDED)
async def test_paper_is_worth_what_the_mined_wallet_is(sandbox, name):
    played = await both_ways(sandbox, MENDED[name])
    assert "unchecked" not in played.last.flags
    assert -1 < played.lead_bp < 0.2


@pytest.mark.parametrize(("eth", "flagged"), [("0.016", True), ("0.000001", False)])
async def test_a_fill_is_flagged_if_arbitrage_could_carry_its_impact_to_another_pool(sandbox, eth, flagged):
    pools = {
        "A": ({"venue": "v4", "fee": 10_000}, {"depth": "0.101", "tokens": "20%"}),
        "B": ({"venue": "v3", "fee": 3000}, {"depth": "0.0505", "tokens": "10%"}),
    }
    steps = [order("buy", eth=eth), order("sell", share="3/5"), {"arbitrage": "A", "with": "B"}]
    played = await both_ways(sandbox, case(pools, steps, [others_buy("0.08")]))
    assert ("impact_may_spread" in played.last.flags) == flagged
    assert played.lead_bp < (100 if flagged else 0.2)


@pytest.mark.parametrize(("kind", "flagged"), [("taxed", True), ("plain", False)])
async def test_a_fill_is_flagged_if_someone_could_sell_the_tax_that_it_paid(sandbox, kind, flagged):
    pools = {"A": ({"venue": "v2"}, {"depth": "1", "tokens": "100%"})}
    steps = [order("buy", eth="0.03"), {"do": "sell", "pool": "A", "by": "owner", "amount": "100%"}]
    played = await both_ways(sandbox, case(pools, steps, kind=kind))
    assert ("tax_may_be_sold" in played.last.flags) == flagged
    # The tax is worth 0.003 ETH, so its sale takes 0.6% off a holding that is worth 73% of the stake.
    assert played.lead_bp == pytest.approx(43 * flagged, abs=2)


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_position_left_alone_in_its_pool_is_unchecked(sandbox, venue):
    pools = {"A": ({"venue": venue}, {"depth": "1.2", "tokens": "50%"})}
    dump = {"do": "sell", "pool": "A", "by": "owner", "amount": "50%"}
    steps = [order("open", eth="0.03"), {"do": "remove_liquidity", "pool": "A"}, dump]
    played = await both_ways(sandbox, case(pools, steps))
    # The owner's sale reverts in the real pool. When mined, it takes nearly all of the position's ETH.
    assert played.last.mined_wei < 0.005e18
    assert "unchecked" in played.last.flags
    assert -500 < played.lead_bp < 0.2


async def test_a_holding_is_unchecked_after_its_wallets_position_was_left_alone(sandbox):
    steps = [
        order("buy", eth="0.03"),
        order("open", eth="0.003", lower="0.5", upper="2"),
        {"do": "remove_liquidity", "pool": "A"},
        others_buy("0.03"),
        {"do": "add_liquidity", "pool": "A", "depth": "0.3"},
    ]
    played = await both_ways(
        sandbox, case({"A": ({"venue": "v3"}, {"depth": "1.2", "tokens": "50%"})}, steps)
    )
    assert "unchecked" in played.last.flags
    assert played.lead_bp < 0.2


async def test_a_position_stays_checked_while_a_little_other_liquidity_remains(sandbox):
    steps = [
        order("open", eth="0.03"),
        {"do": "remove_liquidity", "pool": "A", "share": "99.9%"},
        {"wait": 60},
    ]
    played = await both_ways(
        sandbox, case({"A": ({"venue": "v3"}, {"depth": "1.2", "tokens": "50%"})}, steps)
    )
    assert "unchecked" not in played.last.flags
    assert -1 < played.lead_bp < 0.2


AIM = {"aim": "A", "times": "1.4"}


@pytest.mark.parametrize(
    ("steps", "lead_bp"),
    [
        ([order("buy", eth="0.03"), AIM], 1709),
        ([order("buy", eth="0.03"), AIM, order("sell")], 1709),
        ([order("buy", eth="0.0003"), AIM], 0),
        ([order("buy", eth="0.03"), {"wait": 60}, order("sell", share="1/2")], 0),
        ([AIM, order("buy", eth="0.03"), {"wait": 60}], 0),
    ],
)
async def test_impact_that_a_trader_who_aims_at_a_price_takes_back_is_flagged(sandbox, steps, lead_bp):
    """Logs do not show that the trader would have bought less, so paper keeps the impact."""
    played = await both_ways(
        sandbox, case({"A": ({"venue": "v3"}, {"depth": "0.3", "tokens": "30%"})}, steps)
    )
    assert played.lead_bp == pytest.approx(lead_bp, abs=2)
    assert ("impact_may_be_undone" in played.last.flags) == bool(lead_bp)


async def test_arbitrage_after_a_buy_takes_back_what_it_does_when_mined(sandbox):
    pools = {
        "A": ({"venue": "v2"}, {"depth": "0.1", "tokens": "20%"}),
        "B": ({"venue": "v3"}, {"depth": "0.05", "tokens": "10%"}),
    }
    played = await both_ways(
        sandbox, case(pools, [order("buy", eth="0.03"), {"arbitrage": "A", "with": "B"}])
    )
    assert played.last.mined_wei < 0.029e18
    assert abs(played.lead_bp) < 2


async def test_a_fill_that_is_larger_than_its_pool_is_flagged(sandbox):
    played = await both_ways(
        sandbox, MENDED["a buy that would get nothing after the wallet's pays nothing in"]
    )
    assert played.paper[1].flags == ("larger_than_pool",)


@pytest.mark.parametrize("second", [order("open", eth="0.016"), order("buy", eth="0.008")])
async def test_a_position_cannot_be_withdrawn_into_a_wallet_that_would_pass_the_tokens_limit(sandbox, second):
    pools = {"A": ({"venue": "v2"}, {"depth": "0.3", "tokens": "50%"})}
    played = await both_ways(sandbox, case(pools, [order("open", eth="0.016"), second], kind="max_wallet"))
    assert played.last.mined_wei < 0.02e18
    assert "unchecked" not in played.last.flags
    assert -1 < played.lead_bp < 0.2


async def test_a_swap_that_only_moves_the_price_of_an_empty_pool_is_flagged(sandbox):
    steps = [
        order("buy", eth="0.016"),
        {"do": "remove_liquidity", "pool": "A"},
        others_buy("0.006"),
        order("sell"),
        order("buy", eth="0.001"),
    ]
    pools = {"A": ({"venue": "v4", "fee": 3000}, {"depth": "5", "tokens": "50%"})}
    played = await both_ways(sandbox, case(pools, steps))
    assert ["larger_than_pool" in fill.flags for fill in played.paper.values()] == [False, True, True]
    # The mined buy pays the gas of coming back from the limit that the sale took the price to.
    assert played.lead_bp == pytest.approx(3.7, abs=0.5)


@pytest.mark.parametrize(
    ("kind", "then"),
    [("ledger", [{"do": "set_token", "token": "T", "set": {"paused": True}}]), ("reflection", [])],
)
async def test_a_halted_token_that_does_not_transfer_whole_is_unchecked(sandbox, kind, then):
    steps = [order("buy", eth="0.01"), others_buy("0.5"), *then]
    pools, before = {"A": ({"venue": "pons"}, {})}, [{"wait": 3}, others_buy("4.1")]
    played = await both_ways(sandbox, case(pools, steps, before, kind))
    assert "unchecked" in played.last.flags
    assert played.lead_bp < 5


@pytest.mark.parametrize(("depth", "flagged"), [("1.2", True), ("1200", False)])
async def test_a_position_that_deepens_its_pool_is_flagged(sandbox, depth, flagged):
    pools = {"A": ({"venue": "v3", "fee": 10_000}, {"depth": depth, "tokens": "50%"})}
    steps = [order("open", eth="0.003", lower="0.9", upper="1.1"), {"aim": "A", "times": "0.5"}]
    played = await both_ways(sandbox, case(pools, steps))
    assert ("position_deepens_pool" in played.last.flags) == flagged == (played.lead_bp > 5)
