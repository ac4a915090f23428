"""Single trades on paper, against the same transactions really mined."""

import json

import pytest

from chain import abi
from chain.errors import MarketOutageError, NoRouteError
from chain.simulate import replay
from chain.trades import Route, Trade
from chain.values import Transaction
from tests.support.markets import buy
from tests.support.paper import BARE, CENT, FULL, both_ways, mine, paper_on
from tests.support.sandbox import RealWallet, launch

methods = pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])


def assert_same(paper, mined, missing=FULL):
    assert (paper.status, paper.amount_in, paper.amount_out) == (
        mined.status,
        mined.amount_in,
        mined.amount_out,
    )
    assert paper.checked
    if missing == FULL:
        assert paper.gas_used == mined.gas_used
    else:
        assert mined.gas_used <= paper.gas_used < 3 * mined.gas_used


@methods
@pytest.mark.parametrize("kind", ["plain", "taxed"])
@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_buy_and_its_sale_equal_the_mined_ones(sandbox, venue, kind, missing):
    x = await launch(sandbox, venue, kind=kind)
    bought, sold = await both_ways(sandbox, x.token, [("buy", CENT), ("sell", 1)], missing)

    assert_same(*bought, missing)
    assert_same(*sold, missing)
    assert sold[0].status == ("reverted" if (venue, kind) == ("v3", "taxed") else "filled")
    assert (len(bought[0].transactions), len(sold[0].transactions)) == (1, 3)
    assert sold[0].amount_out < CENT
    assert sold[0].gas_wei == sold[0].gas_used * 20_000_000


@methods
@pytest.mark.parametrize(
    ("venues", "first_quote"),
    [("v4", "WETH"), ("v2", "USDG"), ("v4 v4", "ETH"), ("v2 v4", "USDG"), ("v4 v3 v2", "ETH")],
)
async def test_routes_reach_through_other_assets_and_versions(sandbox, venues, first_quote, missing):
    quote = first_quote
    for venue in venues.split():
        depth = {"ETH": "1", "WETH": "1", "USDG": "3000"}.get(quote, "100000000")
        x = await launch(sandbox, venue, quote=quote, depth=depth)
        quote = x.name
    (bought, mined), (sold, mined_sale) = await both_ways(
        sandbox, x.token, [("buy", CENT), ("sell", 1)], missing
    )

    assert bought.route.venue == "v3>" * (first_quote == "USDG") + venues.replace(" ", ">")
    assert_same(bought, mined, missing)
    assert sold.amount_out == pytest.approx(mined_sale.amount_out, rel=1e-6)
    assert sold.gas_used >= mined_sale.gas_used


async def test_a_token_four_hops_away_has_no_route(sandbox):
    quote = "USDG"
    for _ in range(3):
        x = await launch(sandbox, "v2", quote=quote, depth="3000")
        quote = x.name
    async with paper_on(sandbox) as paper:
        for token in (x.token, sandbox.profile.weth, "0x" + "12" * 20):
            with pytest.raises(NoRouteError):
                await paper.quote("buy", token, CENT)


@methods
@pytest.mark.parametrize("hook", [{"hook": "fee", "creator_tax_bps": 200}, {"hook": "dynamic_fee"}], ids=str)
async def test_a_hook_takes_what_it_takes_on_chain(sandbox, hook, missing):
    x = await launch(sandbox, "v4", **hook)
    story = [20, ("buy", CENT), ("sell", 1)]
    (bought, mined), (sold, mined_sale) = await both_ways(sandbox, x.token, story, missing)

    assert_same(bought, mined, missing)
    assert sold.amount_out == pytest.approx(mined_sale.amount_out, rel=1e-6)
    assert bought.costs["tax_wei"] == sold.costs["tax_wei"] == "0"
    share = 0.03 if hook["hook"] == "fee" else 0
    assert int(bought.costs["hook_fee_wei"]) == pytest.approx(share * CENT, rel=0.02)


async def test_the_best_of_several_pools_is_chosen_by_what_it_really_pays(sandbox):
    greedy = await launch(sandbox, "v4", hook="fee", hook_fee_bps=3000, depth="8")
    fair = await launch(sandbox, "v2", token=greedy.name, depth="1")
    await launch(sandbox, "v3", token=greedy.name, depth="0.001", tokens="0.01%")
    async with paper_on(sandbox) as paper:
        assert (await paper.quote("buy", fair.token, CENT)).route.pools[0].id == fair.pool.id


@methods
@pytest.mark.parametrize(("venue", "kind"), [("v2", "plain"), ("v3", "taxed"), ("v4", "plain")])
async def test_a_price_that_runs_away_makes_a_revert_that_pays_gas(sandbox, venue, kind, missing):
    x = await launch(sandbox, venue, kind=kind)
    async with paper_on(sandbox, missing) as paper:
        quote = await paper.quote("buy", x.token, CENT)
        await sandbox.play(buy(x, "0.04"))
        route, block = Route.from_json(quote.route.to_json()), await paper.network.head()
        least = quote.amount_out * 95 // 100
        fill = await paper.simulator.fill(paper.wallet, Trade("buy", x.token, CENT), route, least, block)

    assert (fill.reason, fill.wallet) == ("the output was below the minimum", paper.wallet)
    assert fill.gas_wei > 0
    assert_same(fill, await mine(sandbox, "buy", x.token, fill.transactions), missing)


@pytest.mark.parametrize(("venue", "quote"), [("v3", "ETH"), ("v4", "ETH"), ("v4", "WETH"), ("v3", "USDG")])
async def test_a_pool_that_runs_dry_refunds_the_rest(sandbox, venue, quote):
    depth = "3" if quote == "USDG" else "0.001"
    x = await launch(sandbox, venue, quote=quote, depth=depth, range=("-10%", "+10%"))
    ((bought, mined),) = await both_ways(sandbox, x.token, [("buy", CENT)])

    assert_same(bought, mined)
    assert bought.flags == ("partial",)
    assert 0 < bought.amount_in < CENT // 4


@methods
async def test_costs_are_shown_apart_and_a_plain_token_has_no_tax(sandbox, missing):
    plain, taxed = [await launch(sandbox, "v2", kind=kind) for kind in ("plain", "taxed")]
    async with paper_on(sandbox, missing) as paper:
        await paper.buy(plain.token, 6 * CENT)
        await paper.buy(taxed.token)
        paper.wallet = paper.wallet.without_impact()
        # 5% of the 800 million tokens that stand against 1 ETH.
        sale = await paper.quote("sell", plain.token, 4 * 10**25)
        taxed_sale = await paper.quote("sell", taxed.token, 8 * 10**23)

    costs = {name: int(wei) for name, wei in sale.costs.items()}
    assert sale.amount_out == 5 * CENT * 997 * 10**18 // (1000 * 10**18 + 5 * CENT * 997)
    assert (costs["tax_wei"], costs["hook_fee_wei"], costs["pool_fee_wei"]) == (0, 0, 5 * CENT * 3 // 1000)
    assert sum(costs.values()) == 5 * CENT - sale.amount_out
    assert int(taxed_sale.costs["tax_wei"]) == CENT // 100


async def test_what_a_stranger_left_in_the_router_is_not_ours(sandbox):
    x, stranger, profile = await launch(sandbox, "v3"), RealWallet(sandbox), sandbox.profile
    async with paper_on(sandbox) as paper:
        before = await paper.quote("buy", x.token, CENT)
        await stranger.send(
            Transaction(profile.weth, abi.calldata("deposit()"), CENT),
            Transaction(
                profile.weth, abi.calldata("transfer(address,uint256)", profile.universal_router, CENT)
            ),
        )
        after = await paper.buy(x.token)
        assert (after.amount_in, after.amount_out) == (CENT, before.amount_out)
        assert (await paper.sell(x.token)).amount_out < CENT


@methods
async def test_a_stored_request_replays_to_the_same_numbers(sandbox, missing):
    x = await launch(sandbox, "v2", kind="taxed")
    async with paper_on(sandbox, missing) as paper:
        fills = [
            await paper.buy(x.token),
            await paper.sell(x.token),
            await paper.trade("sell", x.token, 10**18),
        ]
        await sandbox.play(buy(x, "0.5"))
        for fill in fills:
            request = json.loads(json.dumps(fill.request))
            again = await replay(paper.network, request, await paper.network.block(request["block"]))
            assert again == (fill.status, fill.amount_in, fill.amount_out, fill.gas_used)
            assert len(json.dumps([fill.request, fill.reply])) < 8000
    assert [fill.status for fill in fills] == ["filled", "filled", "reverted"]


async def test_the_l1_fee_is_paid_for_each_transaction(sandbox):
    x = await launch(sandbox, "v4")
    async with paper_on(sandbox, gas_for_l1=2) as paper:
        await paper.buy(x.token)
        block, (mark,) = await paper.network.head(), await paper.marks()
        sale = await paper.sell(x.token)
        l1_wei = await paper.network.l1_fee_wei(sale.transactions, block)
        assert l1_wei > 0
        assert sale.gas_wei == sale.gas_used * block.base_fee_wei + l1_wei
        assert sale.gas_wei < await paper.simulator.gas_reserve_wei(block)
        assert mark.value_wei == pytest.approx(sale.amount_out - sale.gas_wei, rel=1e-4)


async def test_a_fill_takes_few_requests(sandbox):
    x = await launch(sandbox, "v4")
    async with paper_on(sandbox, market=True) as paper:
        rpc, taken = paper.network.rpc, []
        for _ in range(2):
            trade, quote = Trade("buy", x.token, CENT), await paper.quote("buy", x.token, CENT)
            await sandbox.play()
            block = await paper.network.head()
            await paper.pools.sync(block)
            start = rpc.requests
            paper.wallet = (await paper.simulator.fill(paper.wallet, trade, quote.route, 1, block)).wallet
            taken.append(rpc.requests - start)
    assert max(taken) <= 8, taken


async def test_a_node_that_is_down_is_an_outage_and_never_a_price(sandbox):
    x = await launch(sandbox, "v2")
    profile = sandbox.profile.with_rpc(patience_s=0.05, backoff_s=0.01)
    async with paper_on(sandbox, BARE, profile=profile) as paper:
        await paper.buy(x.token)
        block, book = await paper.network.head(), {x.token: paper.wallet.holdings[x.token].amount}
        paper.proxy.down = "429"
        with pytest.raises(MarketOutageError):
            await paper.simulator.quote(paper.wallet, Trade("buy", x.token, CENT), block)
        (found,) = await paper.simulator.liquidate([(paper.wallet, book)], block)
        assert isinstance(found, MarketOutageError)

        paper.proxy.down = None
        ((value,),) = await paper.simulator.liquidate([(paper.wallet, book)], block)
        assert value.value_wei > 0.98 * CENT
