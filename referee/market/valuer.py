"""Prices tokens in ETH at one block, through whatever asset each is quoted in."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from chain.memo import Memoized
from chain.network import Network
from chain.prices import Depth, depth
from chain.values import ETH, Address, Block, Pool
from chain.venues import venue_type
from referee.market.cache import Activity, Cache
from referee.market.follower import Follower

HOUR_S = 3600
_POOLS_OF_A_TOKEN = 24
_LEAST_QUOTE_DEPTH_WEI = 10**16
"""A nearly empty pool can give an asset any price, which would misprice every token quoted in it."""


@dataclass(frozen=True, slots=True)
class PoolPricing:
    """A token in one pool."""

    depth: Depth
    quote: Address
    quote_wei: Fraction
    """Wei for one unit of the quote asset."""
    liquidity_wei: int

    @property
    def pool(self) -> Pool:
        return self.depth.pool

    def in_wei(self, price: Fraction | None) -> Fraction | None:
        """Wei for one unit of the token, from a price of the pool's token0 in its token1."""
        return (price if self.quote == self.pool.token1 else 1 / price) * self.quote_wei if price else None


@dataclass(frozen=True, slots=True)
class TokenPricing:
    """A token in all the pools that price it, the deepest open one first."""

    by_pool: tuple[PoolPricing, ...]
    liquidity_wei: int

    @property
    def price_wei(self) -> Fraction | None:
        return self.by_pool[0].in_wei(self.by_pool[0].depth.state.price) if self.by_pool else None


class Valuer:
    """Each figure is read once, when it is first wanted."""

    def __init__(
        self, network: Network, follower: Follower, cache: Cache, block: Block, hour_ago: int
    ) -> None:
        self.network = network
        self.follower = follower
        self.cache = cache
        self.block = block
        self.hour_ago = hour_ago
        self.reader = network.reader(block)
        self.activity: dict[str, Activity] = {}
        """The last hour's swaps in each known pool."""
        self.traded: list[Pool] = []
        self.pricing = Memoized(self._pricing)
        self.block_before = Memoized(self._block_before)
        """The last block that is at least this many seconds older."""
        self._quotes = network.profile.quotes
        self._traded_pools = Counter[Address]()
        self._direct = Memoized(self._direct_pricing)
        self._activity_since = Memoized[int, dict[str, Activity]](
            lambda since: cache.activity(since + 1, block.number)
        )

    @classmethod
    async def at(cls, network: Network, follower: Follower, cache: Cache, block: Block) -> Self:
        """The valuer of a block that the cache has reached."""
        hour_ago = await network.block_at(block.time - HOUR_S, block)
        valuer = cls(network, follower, cache, block, hour_ago.number)
        activity = await valuer._activity_since(valuer.hour_ago)
        await follower.name_active(activity, valuer.reader)
        valuer.activity = {one: seen for one, seen in activity.items() if one in follower.pools}
        valuer.traded = [follower.pools[one] for one in valuer.activity]
        valuer._traded_pools.update(side for pool in valuer.traded for side in (pool.token0, pool.token1))
        return valuer

    async def quote_of(self, pool: Pool) -> Address | None:
        """The side of a pool that the other is priced in."""
        if venue_type(pool).is_curve:
            return pool.token0
        sides = pool.token0, pool.token1
        if basic := [quote for quote in self._quotes if quote in sides]:
            return basic[0]
        # Many tokens share a quote asset, so the side with more traded pools is tried first.
        for count in sorted({self._traded_pools[side] for side in sides}, reverse=True):
            tried = [side for side in sides if self._traded_pools[side] == count]
            pricings = await asyncio.gather(*map(self._direct, tried))
            liquidity, side = max(zip((one.liquidity_wei for one in pricings), tried, strict=True))
            if liquidity >= _LEAST_QUOTE_DEPTH_WEI:
                return side
        return None

    async def quote_wei(self, quote: Address) -> Fraction | None:
        """Wei for one unit of a quote asset."""
        if self._is_eth(quote):
            return Fraction(1)
        pricing = await self._direct(quote)
        return pricing.price_wei if pricing.liquidity_wei >= _LEAST_QUOTE_DEPTH_WEI else None

    async def growth(self, in_pool: PoolPricing, seconds: int) -> Fraction | None:
        """The token's price in ETH now over its price then, in this pool. None unless both are known."""
        since = await self.block_before(seconds)
        now = in_pool.in_wei(in_pool.depth.state.price)
        then = in_pool.in_wei(await self._price_at(in_pool.depth, since))
        if not now or not then:
            return None
        if self._is_eth(in_pool.quote):
            return now / then
        quote_growth = await self.growth((await self._direct(in_pool.quote)).by_pool[0], seconds)
        return now / then * quote_growth if quote_growth else None

    def _is_eth(self, asset: Address) -> bool:
        return asset in (ETH, self.network.profile.weth)

    async def _block_before(self, seconds: int) -> int:
        if seconds == HOUR_S:
            return self.hour_ago
        return (await self.network.block_at(self.block.time - seconds, self.block)).number

    async def _direct_pools(self, token: Address) -> list[Pool]:
        """Pools against the profile's quote assets. Each of those uses only the ones before it."""
        await self.follower.look_up(token, self.reader)
        quotes = self._quotes[: self._quotes.index(token)] if token in self._quotes else self._quotes
        pools = self.follower.between(token, quotes, self.block)
        return [pool for pool in pools if not venue_type(pool).is_curve or pool.token1 == token]

    async def _direct_pricing(self, token: Address) -> TokenPricing:
        return await self._price_token(token, await self._direct_pools(token))

    async def _pricing(self, token: Address) -> TokenPricing:
        direct = await self._direct_pools(token)
        others = [
            pool
            for pool in ([] if token in self._quotes else self.follower.known_pools(token, self.block))
            if pool.other(token) not in self._quotes
            and (pool.id in self.activity or venue_type(pool).is_curve or not direct)
        ]
        quotes = await asyncio.gather(*map(self.quote_of, others))
        through = [pool for pool, quote in zip(others, quotes, strict=True) if quote == pool.other(token)]
        return await self._price_token(token, direct + through) if through else await self._direct(token)

    async def _price_token(self, token: Address, pools: Sequence[Pool]) -> TokenPricing:
        def busiest_then_oldest(pool: Pool) -> tuple[int, int, str]:
            trades = self.activity[pool.id].trades if pool.id in self.activity else 0
            return -trades, pool.created_block, pool.id

        read = sorted(pools, key=busiest_then_oldest)[:_POOLS_OF_A_TOKEN]
        priced = await asyncio.gather(*(self._price_in_pool(pool, pool.other(token)) for pool in read))
        by_pool = list(filter(None, priced))
        by_pool.sort(
            key=lambda one: (
                one.depth.state.phase != "open",
                -one.liquidity_wei,
                not one.depth.state.price,
                one.pool.id,
            )
        )
        total = 0
        for quote in {one.quote for one in by_pool}:
            wei = sum(one.liquidity_wei for one in by_pool if one.quote == quote)
            total += await self._within_depth(quote, wei)
        return TokenPricing(tuple(by_pool), total)

    async def _price_in_pool(self, pool: Pool, quote: Address) -> PoolPricing | None:
        found, wei = await asyncio.gather(
            depth(self.network.venues[pool.venue], self.reader, pool, quote), self.quote_wei(quote)
        )
        if found is None or wei is None:
            return None
        return PoolPricing(found, quote, wei, await self._within_depth(quote, int(found.reserve * wei)))

    async def _within_depth(self, quote: Address, wei: int) -> int:
        """Cap the ETH value of another asset's reserve at the ETH that the asset's own pools hold."""
        return wei if self._is_eth(quote) else min(wei, (await self._direct(quote)).liquidity_wei)

    async def _price_at(self, now: Depth, since: int) -> Fraction | None:
        """From logs of the last hour alone: the node keeps only minutes of state."""
        pool, state = now.pool, now.state
        if pool.created_block > since:
            return None
        if venue_type(pool).is_curve:
            seen = (await self._activity_since(since)).get(pool.id)
            tokens = state.reserve1 - (seen.net1 if seen else 0)
            product = (state.reserve0 + state.phantom) * state.reserve1
            return Fraction(tokens**2, product) if product and tokens > 0 else None
        after = await self.cache.anchor(pool.id, since + 1, self.block.number, newest=False)
        if after is None:
            return state.price
        before = await self.cache.anchor(pool.id, self.hour_ago + 1, since, newest=True)
        if before and (not venue_type(pool).range_topics or before.liquidity):
            return before.price
        return self.network.venues[pool.venue].price_before(pool, after)
