"""Runs the doctor's checks on a network, with pools to try taken from its cache."""

import asyncio
import time

from chain.doctor import TEST_WEI, Check, examine_node, examine_venue
from chain.errors import MarketOutageError
from chain.prices import depth
from chain.values import ETH, Pool, VenueName
from referee.market.listing import Listing
from referee.market.market import Market
from referee.market.valuer import Valuer

_POOLS_READ = 40
_POOLS_TRIED = 6
_SETTLED_S = 20
"""Until then a launch's fee falls by the second, so a quote and a fill differ."""


async def examine_network(market: Market, now: float | None = None) -> list[Check]:
    """Every check. Trades are tried only once the node has passed, and they wait for the cold start."""
    network = market.network
    checks = await examine_node(network, time.time() if now is None else now)
    if any(check.status == "failed" for check in checks):
        return checks
    try:
        await market.sync(await network.head())
        # A cold start can outlast the state of the block at which it began.
        valuer = await market.with_listing(await network.head(), _valuer_of)
        pools = await asyncio.gather(*(_pools_to_try(market, valuer, venue) for venue in network.venues))
    except MarketOutageError as error:
        mend = "lower the `rpc` limits, or use another endpoint"
        return [*checks, Check("discovery", "failed", str(error), mend)]
    swaps = sum(seen.trades for seen in valuer.activity.values())
    checks.append(
        Check("discovery", "ok", f"{len(valuer.follower.pools):,} pools; {swaps:,} swaps in the last hour")
    )
    trips = (
        examine_venue(network, venue, some, valuer.block)
        for venue, some in zip(network.venues, pools, strict=True)
    )
    return checks + await asyncio.gather(*trips)


async def _valuer_of(listing: Listing) -> Valuer:
    return listing.valuer


async def _pools_to_try(market: Market, valuer: Valuer, venue: VenueName) -> list[Pool]:
    """Pools of ETH with some depth: those least likely to charge a tax first, then the busiest."""
    profile, settled = market.network.profile, await valuer.block_before(_SETTLED_S)
    ethers = {ETH, profile.weth}
    await market.pools_of(profile.stable, valuer.block)

    def order(pool: Pool) -> tuple[bool, bool, int, str]:
        seen = valuer.activity.get(pool.id)
        trades = seen.trades if seen else 0
        return profile.stable not in (pool.token0, pool.token1), pool.hooks != ETH, -trades, pool.id

    pools = (pool for ether in ethers for pool in valuer.follower.known_pools(ether, valuer.block))
    fit = [
        pool
        for pool in pools
        if pool.venue == venue and pool.created_block <= settled and {pool.token0, pool.token1} != ethers
    ]
    read = sorted(fit, key=order)[:_POOLS_READ]
    sides = [(pool, pool.token0 if pool.token0 in ethers else pool.token1) for pool in read]
    depths = await asyncio.gather(
        *(depth(market.network.venues[venue], valuer.reader, *one) for one in sides)
    )
    return [one.pool for one in depths if one and one.reserve >= 100 * TEST_WEI][:_POOLS_TRIED]
