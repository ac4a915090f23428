"""Chooses the tokens that bots are shown at one block, and formats their figures."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from decimal import ROUND_DOWN, Context, Decimal
from fractions import Fraction
from typing import Any, Literal

from chain.memo import Memoized
from chain.tokens import TokenInfo
from chain.values import ETH, Address, Block, Pool
from referee.core.rules import TokenFilters
from referee.market.valuer import HOUR_S, Valuer

Row = dict[str, Any]

MAX_EXAMINED = 2000
_AT_ONCE = 100


def figure(value: Fraction | int | None, decimals: int = 0) -> str | None:
    """Eight significant digits of `value` / 10**`decimals`, rounded towards zero."""
    if value is None:
        return None
    context = Context(prec=8, rounding=ROUND_DOWN)
    number = context.divide(Decimal(value.numerator), Decimal(value.denominator * 10**decimals))
    return f"{number.normalize():f}"


class Listing:
    """Ranks from logs alone, and reads state only as far down the ranking as it must."""

    def __init__(
        self,
        valuer: Valuer,
        token: Callable[[Address], Awaitable[TokenInfo | None]],
        header: Callable[[int], Awaitable[Block]],
    ) -> None:
        self.valuer = valuer
        self.token = token
        self.header = header
        self._rows = Memoized(self._row)
        self._trading = Memoized(self._tally)
        self._offered = Memoized(self._offer, size=16)

    async def offered(self, filters: TokenFilters) -> list[Row]:
        """The tokens that pass, the largest volume first."""
        return [row | {"untrusted": dict(row["untrusted"])} for row in await self._offered(filters)]

    async def passing(
        self, filters: TokenFilters, count: int, order: Literal["volume", "trades", "newest"]
    ) -> list[Address]:
        """The first `count` tokens that pass the filters."""
        waiting = (await self._ranked(filters, order))[:MAX_EXAMINED]
        # Examining a token may find an older pool of it, so it can only prove older than it was ranked.
        ranked_at = {token: self.first_block(token) for token in waiting} if order == "newest" else {}
        passed: list[Address] = []
        while waiting and (
            len(passed) < count or (ranked_at and self.first_block(passed[count - 1]) < ranked_at[waiting[0]])
        ):
            some, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
            verdicts = await asyncio.gather(*(self.passes(token, filters) for token in some))
            passed += (token for token, verdict in zip(some, verdicts, strict=True) if verdict)
            if ranked_at:
                passed.sort(key=lambda token: (-self.first_block(token), token))
        return passed[:count]

    async def rows(self, tokens: Sequence[Address]) -> list[Row]:
        """These tokens' lines in a list. They are shared, so do not change them."""
        return list(filter(None, await asyncio.gather(*map(self._rows, tokens))))

    async def volume_wei(self, token: Address) -> int:
        """The last hour's volume, at the quote assets' present prices."""
        return (await self._trading(None))[0][token]

    def first_block(self, token: Address) -> int:
        """When its first pool was made; 0 if that is beyond the launches that were read."""
        pools = self.valuer.follower.known_pools(token, self.valuer.block)
        return min((pool.created_block for pool in pools), default=0)

    async def _offer(self, filters: TokenFilters) -> list[Row]:
        return await self.rows(await self.passing(filters, filters.count, "volume"))

    async def _tally(self, _: None) -> tuple[Counter[Address], Counter[Address]]:
        """Each token's volume in wei, and its trades."""
        valuer, volume, trades = self.valuer, Counter[Address](), Counter[Address]()

        async def count(pool: Pool) -> None:
            quote = await valuer.quote_of(pool)
            if quote and (wei := await valuer.quote_wei(quote)):
                seen = valuer.activity[pool.id]
                volume[pool.other(quote)] += int(
                    wei * (seen.volume0 if quote == pool.token0 else seen.volume1)
                )
                trades[pool.other(quote)] += seen.trades

        await asyncio.gather(*map(count, valuer.traded))
        return volume, trades

    async def _ranked(self, filters: TokenFilters, order: str) -> list[Address]:
        valuer, profile = self.valuer, self.valuer.network.profile
        volume, trades = await self._trading(None)
        tokens = {token for token, count in trades.items() if count >= filters.min_trades}
        if not filters.min_trades:
            since = await valuer.block_before(profile.history.launches_s)
            pools = valuer.follower.pools.values()
            young = (pool for pool in pools if since < pool.created_block <= valuer.block.number)
            tokens.update(token for pool in young for token in (pool.token0, pool.token1))
        tokens -= {ETH, profile.weth, profile.stable}
        if filters.max_age is not None:
            # Finding older pools can only make a token older, so the others need no search for them.
            tokens = {token for token in tokens if await self._is_within(token, filters.max_age)}
        measure = {"volume": volume, "trades": trades, "newest": Counter[Address]()}[order]
        return sorted(tokens, key=lambda token: (-measure[token], -self.first_block(token), token))

    async def _is_within(self, token: Address, age: timedelta) -> bool:
        """Whether it is known to be no older. By blocks, so that only listed tokens cost a header each."""
        seconds = min(int(age.total_seconds()) + 1, self.valuer.network.profile.history.launches_s)
        return self.first_block(token) > await self.valuer.block_before(seconds)

    async def passes(self, token: Address, filters: TokenFilters) -> bool:
        """Whether it is open, and has the liquidity and the age that the filters ask for."""
        pricing, info = await asyncio.gather(self.valuer.pricing(token), self.token(token))
        if info is None or not pricing.by_pool or pricing.by_pool[0].depth.state.phase != "open":
            return False
        if pricing.liquidity_wei < Fraction(filters.min_liquidity_eth) * 10**18:
            return False
        if filters.min_age.total_seconds() > self.valuer.network.profile.history.launches_s:
            return False
        if filters.min_age and await self._is_within(token, filters.min_age - timedelta(seconds=1)):
            return False
        return filters.max_age is None or await self._is_within(token, filters.max_age)

    async def _row(self, token: Address) -> Row | None:
        valuer = self.valuer
        pricing, info, (volume, trades) = await asyncio.gather(
            valuer.pricing(token), self.token(token), self._trading(None)
        )
        if info is None:
            return None
        age_s = await self._age_s(token) if valuer.follower.known_pools(token, valuer.block) else None
        growths = [
            await valuer.growth(pricing.by_pool[0], seconds) if pricing.by_pool else None
            for seconds in (300, HOUR_S)
        ]
        price = pricing.price_wei
        return {
            "address": token,
            "untrusted": {"symbol": info.symbol, "name": info.name},
            "decimals": info.decimals,
            "age_s": age_s,
            "age_is_minimum": age_s == valuer.network.profile.history.launches_s,
            "liquidity_eth": figure(pricing.liquidity_wei, 18),
            "price_eth": figure(price and price * 10**info.decimals, 18),
            "change_5m": _change(growths[0]),
            "change_1h": _change(growths[1]),
            "volume_eth_1h": figure(volume[token], 18),
            "trades_1h": trades[token],
            "venues": sorted({one.pool.venue for one in pricing.by_pool if one.depth.state.phase == "open"}),
        }

    async def _age_s(self, token: Address) -> int:
        longest, born = self.valuer.network.profile.history.launches_s, self.first_block(token)
        return min(longest, self.valuer.block.time - (await self.header(born)).time) if born else longest


def _change(growth: Fraction | None) -> str | None:
    return None if growth is None else figure(round(growth - 1, 6))
