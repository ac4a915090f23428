"""What V3 and V4 share: pools with ranges of liquidity, whose earlier state is worked out from logs."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from chain.reads import Reader
from chain.trades import Hop
from chain.values import Address, Pool
from chain.venues.pricing import Pricing
from chain.venues.ranges import RangeStorage, read_ranges
from chain.venues.ticks import MAX_TICK, amounts, sqrt_price_at, tick_at
from chain.venues.universal_router import UniswapVenue
from chain.venues.values import (
    MILLION,
    LiquidityRange,
    PoolEvent,
    PoolPast,
    PoolState,
    PoolTerms,
    RebuiltPool,
)


class ConcentratedVenue(UniswapVenue):
    sets_fee_aside = min_out_ignores_tax = True

    def quoter(self, pool: Pool) -> Address | None:
        quoter: Address | None = self.settings.quoter
        return quoter

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms:
        state = await self.state(reader, pool)
        return PoolTerms(state.fee, state.protocol_fee) if state else PoolTerms(pool.fee)

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        return rebuild_concentrated(terms, past, events)

    def price_before(self, pool: Pool, event: PoolEvent) -> Fraction | None:
        if event.kind != "swap" or not event.liquidity:
            return None
        # The output carries no fee, so it gives the price; the input then shows whether a tick was crossed.
        root, liquidity = Fraction(event.sqrt_price_x96, 2**96), event.liquidity
        if event.amount0 > 0:
            start = root - Fraction(event.amount1, liquidity)
            paid, needed = event.amount0, liquidity * (1 / root - 1 / start)
        else:
            start = 1 / (1 / root - Fraction(event.amount0, liquidity))
            paid, needed = event.amount1, liquidity * (root - start)
        net = paid * (1 - Fraction(self.fee_paid(pool, event), MILLION))
        tiny = abs(start - root) * 10**9 < root
        return start**2 if tiny or abs(net - needed) <= needed / 10**6 + 2 else None

    @abstractmethod
    def storage(self, pool: Pool) -> RangeStorage:
        """Where the pool keeps its state."""

    async def pricing(self, reader: Reader, pool: Pool, state: PoolState, reach: int) -> Pricing:
        def fee_on_net(side: int, protocol_fee: int) -> Fraction:
            whole = self.fee(Hop(pool, (pool.token0, pool.token1)[side]), state)
            return self.lp_fee(whole, protocol_fee, side) / max(MILLION - whole, 1)

        return await read_ranges(reader, self.storage(pool), pool.tick_spacing, state, reach, fee_on_net)


def ranges_after(ranges: Iterable[LiquidityRange], events: Iterable[PoolEvent]) -> tuple[LiquidityRange, ...]:
    """The liquidity in each range once the events have changed it."""
    held = Counter({(lower, upper): liquidity for lower, upper, liquidity in ranges})
    for event in events:
        if event.kind == "liquidity":
            held[event.tick_lower, event.tick_upper] += event.liquidity
    return tuple(LiquidityRange(*ticks, held[ticks]) for ticks in sorted(held) if held[ticks] > 0)


def rebuild_concentrated(terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]) -> RebuiltPool | None:
    """The price comes from the last event before `events`, or else from undoing their first swap."""
    first = next((at for at, event in enumerate(events) if event.sqrt_price_x96), None)
    if past.tail:
        price, tick = past.tail[0].sqrt_price_x96, past.tail[0].tick
        liquidity = past.tail[0].liquidity + _active(_changes(past.tail), tick)
    elif past.tail is not None or (first is not None and events[first].kind == "open"):
        return RebuiltPool(None, events)
    elif first is not None:
        swap, earlier = events[first], events[:first]
        # Where the ranges are unknown, the liquidity after the swap is taken to have held all through it.
        ranges = [LiquidityRange(-MAX_TICK, MAX_TICK, swap.liquidity)]
        price = _price_before(swap, ranges if past.ranges is None else ranges_after(past.ranges, earlier))
        tick = swap.tick if price == swap.sqrt_price_x96 else tick_at(price)
        liquidity = swap.liquidity - _active(_changes(earlier), tick)
    else:
        return None
    if past.ranges is not None:
        liquidity = _active(past.ranges, tick)
    return RebuiltPool(PoolState(terms.fee, price, tick, max(liquidity, 0), terms.protocol_fee), events)


def _price_before(swap: PoolEvent, ranges: Sequence[LiquidityRange]) -> int:
    """Puts the swap's output back, range by range. Unlike the input, the output includes no fee."""
    price, took0 = swap.sqrt_price_x96, swap.amount0 < 0
    left = -min(swap.amount0, swap.amount1)
    changes = Counter[int]()
    for lower, upper, liquidity in ranges:
        changes.update({lower: liquidity, upper: -liquidity})
    # Taking token0 out raised the price, so the way back is down.
    ticks = sorted((tick for tick in changes if (tick <= swap.tick) == took0), reverse=took0)
    liquidity = _active(ranges, swap.tick)
    for tick in ticks:
        if left <= 0:
            break
        edge = sqrt_price_at(tick)
        room = amounts(liquidity, min(price, edge), max(price, edge))[0 if took0 else 1]
        if left < room and took0:
            return (liquidity << 96) * price // ((liquidity << 96) + left * price)
        if left < room:
            return price + (left << 96) // liquidity
        # Ticks' prices are known to nine digits, so a remainder below that is no output.
        price, left = edge, left - room - room // 10**9
        liquidity += -changes[tick] if took0 else changes[tick]
    return price if any(one.liquidity for one in ranges) else swap.sqrt_price_x96


def _changes(events: Iterable[PoolEvent]) -> list[LiquidityRange]:
    return [
        LiquidityRange(event.tick_lower, event.tick_upper, event.liquidity)
        for event in events
        if event.kind == "liquidity"
    ]


def _active(ranges: Iterable[LiquidityRange], tick: int) -> int:
    return sum(liquidity for lower, upper, liquidity in ranges if lower <= tick < upper)
