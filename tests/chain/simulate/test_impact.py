"""A wallet's own price impact, against the same trades really mined."""

from functools import partial

import pytest

from chain.trades import Trade
from tests.support.markets import buy, sell
from tests.support.paper import BARE, CENT, FULL, both_ways, error_bp, on_paper, paper_on
from tests.support.sandbox import launch

BUY, NEARLY_ALL = ("buy", CENT), ("sell", "99/100")


@pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])
@pytest.mark.parametrize("venue", ["v2", "v3", "v4", "pons"])
async def test_three_buys_and_a_sale_in_a_thin_pool_are_within_a_basis_point(sandbox, venue, missing):
    x = await launch(sandbox, venue)
    pairs = await both_ways(sandbox, x.token, [3, BUY, BUY, BUY, NEARLY_ALL], missing)

    assert [abs(error_bp(*pair)) < 0.01 for pair in pairs] == [True] * 4
    assert all(paper.gas_used >= mined.gas_used and not paper.flags for paper, mined in pairs)
    first, _, third, _ = (paper for paper, _ in pairs)
    assert third.unmoved_out == first.amount_out > 1.02 * third.amount_out


@pytest.mark.parametrize(
    "pool",
    [
        {"venue": "v3", "one_sided": True},
        {"venue": "v4", "one_sided": True, "hook": "fee"},
        {"venue": "v4", "kind": "taxed", "protocol_fee": True},
        {"venue": "v2", "kind": "reflection"},
        {"venue": "v4", "quote": "USDG", "depth": "3000", "hook": "dynamic_fee"},
    ],
    ids=str,
)
async def test_so_are_slices_in_awkward_pools(sandbox, pool):
    x = await launch(sandbox, **pool)
    pairs = await both_ways(sandbox, x.token, [20, BUY, BUY, ("sell", "1/2"), BUY, NEARLY_ALL])
    assert [abs(error_bp(*pair)) < 1 for pair in pairs] == [True] * 5, [error_bp(*pair) for pair in pairs]


@pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])
@pytest.mark.parametrize("pool", [{"venue": "v4", "hook": "dynamic_fee"}, {"venue": "pons"}], ids=str)
async def test_an_opening_fee_is_not_carried_as_price_impact(sandbox, pool, missing):
    x = await launch(sandbox, **pool)
    bought, sold = await both_ways(sandbox, x.token, [BUY, 20, NEARLY_ALL], missing)
    assert bought[0].checked
    assert error_bp(*bought) <= 0
    assert error_bp(*sold) < 0.01
    assert error_bp(*sold) > -1 or missing == BARE


@pytest.mark.parametrize("venue", ["v2", "v3"])
async def test_impact_holds_while_others_only_buy_or_only_sell(sandbox, venue):
    x = await launch(sandbox, venue)
    await sandbox.play(buy(x, "0.3"))
    for others in (buy(x, "0.2"), sell(x, "30%")):
        pairs = await both_ways(sandbox, x.token, [BUY, others, BUY, others, NEARLY_ALL])
        assert max(abs(error_bp(*pair)) for pair in pairs) < 1


@pytest.mark.parametrize(
    ("venue", "kind"),
    [("v2", "plain"), ("v2", "ledger"), ("v3", "packed"), ("v4", "taxed"), ("pons", "plain")],
)
async def test_slices_after_a_pump_move_the_price_down(sandbox, venue, kind):
    x = await launch(sandbox, venue, kind=kind)
    story = [3, ("buy", 3 * CENT), buy(x, "2"), *(("sell", f"1/{left}") for left in (5, 4, 3, 2)), NEARLY_ALL]
    pairs = await both_ways(sandbox, x.token, story)

    assert max(abs(error_bp(*pair)) for pair in pairs) < 4, [error_bp(*pair) for pair in pairs]
    assert pairs[-1][0].unmoved_out > 1.02 * pairs[-1][0].amount_out


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_pulled_pool_refunds_nothing_even_when_liquidity_comes_back(sandbox, venue):
    x = await launch(sandbox, venue)
    pull = {"do": "remove_liquidity", "pool": x.name, "share": "99.9%"}
    back = {"do": "add_liquidity", "pool": x.name, "depth": "1"}
    if venue != "v2":
        back = {"do": "add_liquidity", "pool": x.name, "tokens": "80%", "range": ("+10%", "+100%")}

    _, (sold, mined) = await both_ways(sandbox, x.token, [("buy", 3 * CENT), pull, NEARLY_ALL])
    assert sold.amount_out < CENT // 9
    assert abs(error_bp(sold, mined)) < 1

    _, again = await on_paper(sandbox, x.token, [("buy", 3 * CENT), pull, back, NEARLY_ALL])
    if venue == "v2":
        # There is a real pool to sell into again, but only a thousandth of the buy is still in it.
        assert again.amount_out == pytest.approx(again.unmoved_out, rel=1e-4)
    else:
        assert again.amount_out == pytest.approx(sold.amount_out, rel=1e-6)


@pytest.mark.parametrize(("venue", "kind"), [("v2", "plain"), ("v4", "plain"), ("v2", "checks_code_size")])
async def test_slices_cannot_drain_a_pool_twice(sandbox, venue, kind):
    x = await launch(sandbox, venue, kind=kind)
    pull = {"do": "remove_liquidity", "pool": x.name, "share": "99%"}
    story = [("buy", 10 * CENT), pull, *(("sell", f"1/{left}") for left in (5, 4, 3, 2)), NEARLY_ALL]
    _, *sales = await both_ways(sandbox, x.token, story)

    paper, mined = (sum(pair[side].amount_out for pair in sales) for side in (0, 1))
    assert paper < 1.1 * CENT
    assert paper == pytest.approx(mined, rel=1e-9)


async def test_tokens_bought_elsewhere_move_the_pool_they_are_sold_in(sandbox):
    x = await launch(sandbox, "v2", tokens="30%")
    async with paper_on(sandbox) as paper:
        await paper.buy(x.token, 10 * CENT)
        other = await launch(sandbox, "v3", token=x.name, depth="0.01", tokens="30%")
        assert (await paper.buy(x.token)).route.pools[0].id == other.pool.id
        await sandbox.play({"do": "move_price", "pool": x.name, "change": "-75%", "by": "owner"})
        sales = [await paper.trade("sell", x.token, 3 * 10**25) for _ in range(4)]

    assert {sale.route.venue for sale in sales} == {"v2"}
    assert sales[3].amount_out < 0.97 * sales[2].amount_out < 0.97**2 * sales[1].amount_out


async def test_buys_whose_sum_is_over_the_tokens_limit_still_move_the_pool(sandbox):
    x = await launch(sandbox, "v2", kind="max_transaction")
    pairs = await both_ways(sandbox, x.token, [BUY, BUY, BUY])
    assert [(paper.amount_out, paper.checked) for paper, _ in pairs] == [
        (one.amount_out, True) for _, one in pairs
    ]


@pytest.mark.parametrize(("depth", "tokens", "undone"), [("2", "20%", 0.5), ("0.002", "0.02%", 0.001)])
async def test_arbitrage_with_a_second_pool_counts_only_against_the_wallet(sandbox, depth, tokens, undone):
    x = await launch(sandbox, "v2", depth="2", tokens="20%")
    await launch(sandbox, "v3", token=x.name, depth=depth, tokens=tokens, fee=10_000)
    async with paper_on(sandbox) as paper:
        bought = await paper.quote("buy", x.token, 10 * CENT)

        async def sale_and_buy():
            block, fill = await paper.network.head(), partial(paper.simulator.fill, bought.wallet)
            sale = await fill(Trade("sell", x.token, bought.amount_out), bought.route.reversed(), 0, block)
            return sale, await fill(Trade("buy", x.token, CENT), bought.route, 0, block)

        sale, again = await sale_and_buy()
        await sandbox.play()
        later_sale, later_again = await sale_and_buy()

    assert later_again.amount_out == again.amount_out
    # The buy raised the price by 10%, and arbitrage pays on the 8.7% beyond the two pools' fees.
    lost = (sale.amount_out - later_sale.amount_out) / (sale.amount_out - sale.unmoved_out)
    # The first tokens that come back lower the price by 7% more than the average of them does.
    assert lost == pytest.approx(0.87 * undone, rel=0.08)
