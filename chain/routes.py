"""Finds the routes from ETH to a token at one block. The simulation then picks the best."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from chain.gathering import gather_list
from chain.memo import Memo
from chain.network import Network
from chain.reads import Read
from chain.scan import PoolHistory, PoolSource, scan_pool
from chain.trades import Hop, Route
from chain.values import ETH, Address, Block, Pool
from chain.venues import PoolEvent, PoolState, Venue, venue_type
from chain.venues.pricing import Pricing
from chain.venues.values import MILLION, reserves

MAX_HOPS = 3
_MAX_ROUTES = 4
_MAX_UNLISTED_POOLS = 8
"""Of an asset's pools against assets that the profile does not list, how many are followed towards ETH."""
_MAX_MEASURED_POOLS = 64
"""Of those pools, how many have their ticks read to find what they hold."""
_SHORTLISTED_POOLS = 16
_SHORTLIST_LASTS_S = 120


class RouteFinder:
    """Finds routes among the pools at one block. Each read from the node is made once and cached."""

    def __init__(
        self,
        network: Network,
        pools: PoolSource,
        block: Block,
        lasting: Memo,
        checkpoints: Memo | None = None,
    ) -> None:
        """`lasting` is shared between blocks. It keeps only what would be the same whoever asked first."""
        self.network, self.profile, self.block = network, network.profile, block
        self.reader = network.reader(block)
        self.memo, self.checkpoints = Memo(), checkpoints or Memo()
        """The second is shared between blocks, and keeps how far each wallet's shadows have been followed."""
        self._words: dict[tuple[Address, int], int] = {}
        self._pools, self._lasting = pools, lasting

    async def routes(self, token: Address) -> list[Route]:
        """The few routes worth simulating, in the direction of a buy."""
        if token in (ETH, self.profile.weth):
            return []
        routes = await self._routes(token, MAX_HOPS)
        if len(routes) <= _MAX_ROUTES:
            return routes
        deepest = await self._ranked(token, MAX_HOPS)
        # A launch pool may hold all the tokens and no ETH yet.
        (fullest,) = await _largest([route.pools[-1] for route in deepest], self.reserve, token, 1)
        launch = next(route for route in deepest if route.pools[-1] == fullest)
        return list(dict.fromkeys([launch, *deepest]))[:_MAX_ROUTES]

    async def arbitrage(self, buying: Hop, selling: bool, tokens: int) -> tuple[int, int]:
        """For a trade of `tokens` in one pool: a PoolMove's `arbitraged` and `free_gap`.

        Arbitrage spreads a move over the asset's pools by their liquidity, as far as the others can pay.
        """
        asset, rivals, own = buying.asset_out, [], None
        for route in await self._routes(asset, MAX_HOPS):
            last = route.hops[-1]
            depth, price = await self._virtual_reserve(last.pool, asset), (await self.prices(route))[asset]
            if last.pool == buying.pool:
                own = depth, price, route
            elif depth and price:
                rivals.append((depth, price, route))
        if not (own and own[1] and rivals and tokens):
            return 0, 0
        held = 0
        for _, price, route in rivals:
            last = route.hops[-1]
            worth = (await self.prices(route))[last.asset_in] / price if selling else 1
            held += int(await self.reserve(last.pool, last.asset_in if selling else asset) * worth)
        depth = sum(one[0] for one in rivals)
        _, price, route = max(rivals, key=lambda one: one[0])
        crossed = set(route.hops) ^ set(own[2].hops)
        fees = sum([fee(hop, state) for hop in crossed if (state := await self.state(hop.pool))])
        gap = (own[1] / price if selling else price / own[1]) * (MILLION + fees) * MILLION
        share = min(depth * MILLION // (depth + own[0]), held * MILLION // tokens)
        return share, max(0, math.isqrt(int(gap)) - MILLION)

    def venue(self, pool: Pool) -> Venue:
        return self.network.venues[pool.venue]

    async def read(self, read: Read) -> list[int]:
        """A view's words at this block."""
        return (await self.memo.get(read, lambda: self.reader.words(read)))[0]

    async def state(self, pool: Pool) -> PoolState | None:
        """None if the pool does not exist at this block."""
        return await self.memo.get(("state", pool.id), lambda: self.venue(pool).state(self.reader, pool))

    async def reserve(self, pool: Pool, asset: Address) -> int:
        """How much of `asset` sellers could really take out."""
        if not (state := await self.state(pool)):
            return 0
        return await self.memo.get(
            ("reserve", pool.id, asset), lambda: self.venue(pool).reserve(self.reader, pool, state, asset)
        )

    async def words(self, keys: Sequence[tuple[Address, int]]) -> dict[tuple[Address, int], int]:
        """Words of storage at this block, by contract and key."""
        if new := [key for key in keys if key not in self._words]:
            self._words.update(zip(new, await self.reader.storage(*new), strict=True))
        return {key: self._words[key] for key in keys}

    async def pricing(self, pool: Pool, reach: int) -> Pricing:
        """The arithmetic of a pool that exists."""
        state = await self.state(pool)
        assert state
        read = partial(self.venue(pool).pricing, self.reader, pool, state, reach)
        return await self.memo.get(("pricing", pool.id, reach), read)

    async def events(self, pool: Pool, since_block: int) -> Sequence[PoolEvent]:
        """The pool's events after `since_block`, up to this block."""
        if since_block >= self.block.number:
            return ()

        async def read() -> Sequence[PoolEvent]:
            if isinstance(self._pools, PoolHistory):
                return await self._pools.swaps(pool, since_block, self.block)
            return await scan_pool(self.network, pool, since_block + 1, self.block.number)

        return await self.memo.get(("events", pool.id, since_block), read)

    async def pools(self, asset: Address) -> Sequence[Pool]:
        return await self.memo.get(("pools", asset), lambda: self._pools.pools_of(asset, self.block))

    async def prices(self, route: Route) -> dict[Address, Fraction]:
        """Wei for one unit of each asset along a buying route, before fees. 0 beyond a pool with no price."""
        prices = {route.hops[0].asset_in: Fraction(1)}
        states = await gather_list(*map(self.state, route.pools))
        for hop, state in zip(route.hops, states, strict=True):
            prices[hop.asset_out] = prices[hop.asset_in] * (_spot(hop, state) if state else 0)
        return prices

    async def _routes(self, asset: Address, reach: int) -> list[Route]:
        """One route for each of the asset's pools, the oldest first."""

        async def find() -> list[Route]:
            pools = await self._open_pools(asset, await self._candidates(asset, reach))
            found = await asyncio.gather(*(self._through(Hop(p, p.other(asset)), reach) for p in pools))
            return [route for route in found if route]

        return await self.memo.get(("routes", asset, reach), find)

    async def _candidates(self, asset: Address, reach: int) -> list[Pool]:
        """The asset's pools that are worth following towards ETH, the oldest first."""
        known = await self.pools(asset)
        quotes = set(self.profile.quotes)
        pools = [pool for pool in known if pool.other(asset) in quotes]
        if reach > 1:
            # A curve that is quoted in the asset cannot be used to buy it.
            unlisted = [
                pool
                for pool in known
                if pool.other(asset) not in quotes and (not venue_type(pool).is_curve or pool.token1 == asset)
            ]
            pools += await self._deepest_unlisted(asset, sorted(unlisted, key=_age))
        return sorted(pools, key=_age)

    async def _deepest_unlisted(self, asset: Address, pools: list[Pool]) -> list[Pool]:
        """Those that hold most of the asset. A popular asset is the quote of thousands, too many to follow.

        The oldest is kept too: the pools that are quoted in an asset can all be deeper than its own.
        """
        if len(pools) <= _MAX_UNLISTED_POOLS:
            return pools
        oldest, *others = pools
        if len(others) > _MAX_MEASURED_POOLS:
            others = await self._shortlist(asset, others)
        return [oldest, *await _largest(others, self.reserve, asset, _MAX_UNLISTED_POOLS - 1)]

    async def _shortlist(self, asset: Address, pools: list[Pool]) -> list[Pool]:
        """The pools that were deepest at a recent block, and all newer ones.

        That block's number is a multiple of a fixed step, so the list is the same whoever needs it first.
        """
        step = math.ceil(_SHORTLIST_LASTS_S / self.profile.block_time_s)
        number = self.block.number // step * step
        old = [pool for pool in pools if pool.created_block <= number]

        async def deepest() -> set[str]:
            then = RouteFinder(self.network, self._pools, replace(self.block, number=number), self._lasting)
            liquid = await _largest(old, then._virtual_reserve, asset, _MAX_MEASURED_POOLS)
            return {pool.id for pool in await _largest(liquid, then.reserve, asset, _SHORTLISTED_POOLS)}

        ids = await self._lasting.get(("shortlist", asset, number, len(old)), deepest)
        new = [pool for pool in pools if pool.created_block > number]
        new = await _largest(new, self._virtual_reserve, asset, _MAX_MEASURED_POOLS)
        return [*(pool for pool in old if pool.id in ids), *new]

    async def _virtual_reserve(self, pool: Pool, asset: Address) -> int:
        """The pool's liquidity at its price, in units of the asset. It needs no walk over ticks."""
        state = await self.state(pool)
        return reserves(Hop(pool, asset), state)[0] if state else 0

    async def _open_pools(self, asset: Address, pools: Sequence[Pool]) -> list[Pool]:
        found = {}
        for pool, state in zip(pools, await asyncio.gather(*map(self.state, pools)), strict=True):
            if state and state.phase != "closed":
                found[pool.id] = pool
            elif state and pool.token1 == asset:
                # The curve has graduated, and the pool source may not list its new pool yet.
                _, *graduated = await self.venue(pool).find(self.reader, asset, ())
                found |= {one.id: one for one in graduated}
        return list(found.values())

    async def _through(self, hop: Hop, reach: int) -> Route | None:
        if venue_type(hop.pool).is_curve and (
            hop.asset_in == self.profile.weth or hop.asset_in != hop.pool.token0
        ):
            return None
        if hop.asset_in in (ETH, self.profile.weth):
            return Route((hop,))
        if reach == 1:
            return None
        leads = await self.memo.get(
            ("leads", hop.asset_in, reach - 1), lambda: self._leads(hop.asset_in, reach - 1)
        )
        for lead in leads:
            if all(step.asset_in != hop.asset_out for step in lead.hops):
                return Route((*lead.hops, hop))
        return None

    async def _leads(self, asset: Address, reach: int) -> list[Route]:
        """The best route to a quote asset for each sequence of assets on the way, the best first."""
        routes = await self._routes(asset, reach)
        if len(routes) > 1:
            ranked = await self._ranked(asset, reach)
            deep = [route for route, depth_wei in ranked.items() if depth_wei * 4 >= max(ranked.values())]
            routes = [*sorted(deep, key=_fee_order), *ranked]
        best: dict[tuple[Address, ...], Route] = {}
        for route in routes:
            best.setdefault(tuple(hop.asset_in for hop in route.hops), route)
        return list(best.values())

    async def _ranked(self, asset: Address, reach: int) -> dict[Route, int]:
        """The asset's routes with their depths in wei, the deepest first."""
        routes = await self._routes(asset, reach)

        async def rank() -> dict[Route, int]:
            depths = await asyncio.gather(*map(self._depth_wei, routes))
            return dict(sorted(zip(routes, depths, strict=True), key=lambda pair: -pair[1]))

        return await self.memo.get(("ranked", asset, reach), rank)

    async def _depth_wei(self, route: Route) -> int:
        prices = await self.prices(route)
        reserves = await asyncio.gather(*(self.reserve(hop.pool, hop.asset_in) for hop in route.hops))
        return int(min(held * prices[hop.asset_in] for hop, held in zip(route.hops, reserves, strict=True)))


def fee(hop: Hop, state: PoolState) -> int:
    """What the pool itself charges, in millionths."""
    return venue_type(hop.pool).fee(hop, state)


def estimate(hop: Hop, state: PoolState, amount: int) -> int:
    """A swap's output by its venue's arithmetic."""
    return venue_type(hop.pool).estimate(hop, state, amount)


def _spot(hop: Hop, state: PoolState) -> Fraction:
    """Units paid for one unit received."""
    if root := state.sqrt_price_x96:
        price = Fraction(root**2, 2**192)
        return 1 / price if hop.asset_in == hop.pool.token0 else price
    reserve_in, reserve_out = reserves(hop, state)
    return Fraction(reserve_in, reserve_out) if reserve_out else Fraction(0)


async def _largest(
    pools: Sequence[Pool], measure: Callable[[Pool, Address], Awaitable[int]], asset: Address, count: int
) -> list[Pool]:
    sizes = await asyncio.gather(*(measure(pool, asset) for pool in pools))
    return [pool for _, pool in sorted(zip(sizes, pools, strict=True), key=lambda pair: -pair[0])[:count]]


def _age(pool: Pool) -> tuple[int, str]:
    """Orders the oldest first. A pool from before the scanned blocks has no known age, and comes first."""
    return pool.created_block, pool.id


def _fee_order(route: Route) -> tuple[int, int]:
    """Orders deep routes by their fees. A hook's are not known, so it comes last."""
    return sum(pool.hooks != ETH for pool in route.pools), sum(pool.fee for pool in route.pools)
