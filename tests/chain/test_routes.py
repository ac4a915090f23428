"""Which of a token's pools are routed."""

import sys
from dataclasses import replace
from functools import partial

import pytest

from chain.venues.v4 import keyed_pool
from tests.support.many_pools import STABLE, STOCK, TOKEN, WETH, ManyPools
from tests.support.markets import buy, offered
from tests.support.paper import CENT, mine, paper_on
from tests.support.sandbox import launch

ONE = 10**18


async def test_a_launch_pool_among_dust_pools_is_routed_when_young_and_when_old(sandbox):
    stock = await launch(sandbox, "v3", kind="stock", quote="USDG", depth="60000", tokens="200")
    first = await launch(sandbox, "v2", quote=stock.name, depth="0.01", tokens="0.1%")
    # Pools of unknown age are ordered by id, so the launch pool gets the fee that puts it last.
    *fees, last = sorted(
        range(4000, 9000, 1000), key=lambda fee: keyed_pool(first.token, stock.token, fee, 60).id
    )
    v4 = partial(launch, sandbox, "v4", token=first.name, quote=stock.name, tick_spacing=60)
    dust = [first, *[await v4(fee=fee, depth="0.01", tokens="0.1%") for fee in fees]]
    x = await v4(fee=last, depth="10", tokens="80%", one_sided=True)
    assert sum(one.pool.id < x.pool.id for one in dust) >= 4
    async with paper_on(sandbox, market=True) as paper:
        young = await paper.quote("buy", x.token, CENT)

    await sandbox.play(after=10)
    await sandbox.play(*(buy(one, "0.000001") for one in (stock, x, *dust)), after=2 * 86_400)
    too_long_to_scan = sandbox.profile.with_rpc(log_span_no_address=2, log_span=3, log_span_one_value=5)
    async with paper_on(sandbox, market=True, profile=too_long_to_scan) as paper:
        await offered(paper.pools)
        old = await paper.quote("buy", x.token, CENT)

    assert old.route.pools[-1] == replace(x.pool, created_block=0)
    assert old.amount_out == pytest.approx(young.amount_out, rel=1e-4)
    assert old.amount_out == (await mine(sandbox, "buy", x.token, old.transactions)).amount_out


@pytest.mark.parametrize("dust", [5, 20, 3000])
@pytest.mark.parametrize("quote", [WETH, STOCK])
@pytest.mark.parametrize("paid_in", [0, ONE], ids=["fresh", "traded"])
async def test_the_pool_that_holds_the_token_is_routed_among_any_number_of_others(dust, quote, paid_in):
    pools = ManyPools()
    pools.add(WETH, STOCK, 100 * ONE, 100 * ONE)
    launched = pools.add(quote, TOKEN, paid_in, 10**9 * ONE)
    for _ in range(dust):
        pools.add(quote, TOKEN, ONE // 1000, 10**6 * ONE)

    routes = await pools.finder().routes(TOKEN)
    assert len(routes) == 4
    assert launched in [route.pools[-1] for route in routes]


async def test_a_popular_tokens_own_pool_is_routed_and_few_others_are_read_on_later_blocks():
    pools = ManyPools()
    lead = pools.add(WETH, STOCK, 100 * ONE, 100 * ONE)
    launched = pools.add(STOCK, TOKEN, ONE, 10**8 * ONE)
    pools.add_tokens_quoted_in(STOCK, 3000, ONE)
    pools.add_tokens_quoted_in(TOKEN, 3000, 10**5 * ONE)

    await pools.finder(1).routes(TOKEN)
    pools.asked.clear()
    (route,) = await pools.finder(2).routes(TOKEN)
    assert list(route.pools) == [lead, launched]
    assert pools.asked["state"] < 200
    assert pools.asked["pools_of"] < 30
    assert pools.asked["reserve"] < 40


@pytest.mark.parametrize("quote", [STABLE, STOCK])
async def test_the_work_grows_in_proportion_to_the_pools(quote):
    async def calls_for(count):
        pools, calls = ManyPools(), 0
        for _ in range(count):
            pools.add(WETH, quote, ONE, ONE)
            pools.add(quote, TOKEN, ONE, ONE)
        pools.add_tokens_quoted_in(quote, count, ONE)

        def count_call(*_):
            nonlocal calls
            calls += 1

        sys.setprofile(count_call)
        try:
            assert len(await pools.finder().routes(TOKEN)) == 4
        finally:
            sys.setprofile(None)
        return calls

    assert await calls_for(400) < 4.4 * await calls_for(100)
