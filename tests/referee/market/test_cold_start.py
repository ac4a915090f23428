"""A cold start on a long, busy chain. tests/bench/discovery.py has it at full size."""

from chain.profiles import History, Profile, shipped_profiles
from referee import files
from referee.core.rules import TokenFilters
from tests.support.busy_chain import SWAP_WEI, BusyChain
from tests.support.markets import market_on, offered
from tests.support.proxy import Limits, Proxy


async def test_every_swap_is_counted_once_within_five_minutes_of_requests():
    # A 25th of the traffic against a 25th of the result limit takes as many log queries as the whole.
    chain = BusyChain(swaps_an_hour=10_000, pools_a_day=400, ahead=0)
    async with (
        Proxy(chain, Limits.measured(rate=None, log_results=400)) as proxy,
        market_on(proxy.profile(chain.profile, log_results=400)) as market,
    ):
        rows = await offered(market, TokenFilters(count=200, min_liquidity_eth=0))
    assert {token: row["trades_1h"] for token, row in rows.items()} == +chain.trades
    assert all(float(row["volume_eth_1h"]) == row["trades_1h"] * SWAP_WEI / 1e18 for row in rows.values())
    assert {row["age_is_minimum"] for row in rows.values()} == {True, False}
    assert proxy.requests < 3 * 300


async def test_bases_limits_are_kept_and_its_narrow_queries_share_requests():
    chain = BusyChain(swaps_an_hour=2000, pools_a_day=200, ahead=0)
    base = files.load(shipped_profiles()["base"], Profile)
    settings = base.rpc.model_dump(exclude={"urls", "urls_env", "requests_per_s", "backoff_s"})
    # Half a day of this chain has as many blocks as a day of Base.
    profile = chain.profile.model_copy(update={"history": History(launches_s=43_200), "pons": None})
    async with (
        Proxy(chain, Limits(batch=10, log_spans=(501, 501, 501))) as proxy,
        market_on(proxy.profile(profile, **settings)) as market,
    ):
        await market.sync(await market.network.head())
    assert proxy.methods["eth_getLogs"] <= 3 * 865 + 73
    assert proxy.requests < 3 * 180
