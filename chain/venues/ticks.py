"""What a concentrated pool really holds, found by walking its ticks."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Context, Decimal
from functools import lru_cache
from math import floor, log

from chain import abi
from chain.reads import Read, Reader
from chain.values import Pool
from chain.venues.values import PoolState

MAX_TICK = 887_272
_REACH = 138_163
"""A millionfold move in price, which takes 99.9% out of a full-range position."""
_MAX_WORDS = 32
_MAX_TICKS = 200
_EXACT = Context(prec=60)


@lru_cache(maxsize=16_384)
def sqrt_price_at(tick: int) -> int:
    """The price's root times 2**96. It agrees with Uniswap's to nine digits or more, not to the last."""
    return int(_EXACT.multiply(_EXACT.sqrt(_EXACT.power(Decimal("1.0001"), tick)), 2**96))


def tick_at(sqrt_price: int) -> int:
    """The highest tick at or below a price."""
    tick = floor(2 * log(sqrt_price / 2**96, 1.0001))
    return tick + (sqrt_price_at(tick + 1) <= sqrt_price) - (sqrt_price_at(tick) > sqrt_price)


def amounts(liquidity: int, sqrt_low: int, sqrt_high: int) -> tuple[int, int]:
    """The token0 that liquidity holds below a range of prices, and the token1 that it holds above it."""
    width = liquidity * (sqrt_high - sqrt_low)
    return (width << 96) // (sqrt_low * sqrt_high), width >> 96


def held_at(liquidity: int, tick_lower: int, tick_upper: int, sqrt_price: int) -> tuple[int, int]:
    """The token0 and token1 in a range of liquidity at a price."""
    low, high = sqrt_price_at(tick_lower), sqrt_price_at(tick_upper)
    inside = max(low, min(high, sqrt_price))
    return amounts(liquidity, inside, high)[0], amounts(liquidity, low, inside)[1]


def ticks_in_use(positions: Iterable[int], bitmaps: Iterable[int], spacing: int) -> Iterator[int]:
    """The ticks at which a range begins or ends, from the words of a pool's bitmap at these positions."""
    for position, bits in zip(positions, bitmaps, strict=True):
        if bits:
            yield from [(position * 256 + bit) * spacing for bit in range(256) if bits >> bit & 1]


async def walk_reserve(
    reader: Reader,
    pool: Pool,
    state: PoolState,
    token0: bool,
    bitmap: Callable[[int], Read],
    tick_info: Callable[[int], Read],
) -> int:
    """The token0 or token1 that swaps could take out. What lies beyond the ticks read is left out.

    Active liquidity alone would overstate it: a one-sided launch pool has plenty, and holds no ETH.
    """
    spacing, step = pool.tick_spacing, 1 if token0 else -1
    here = state.tick // spacing >> 8
    far = max(-MAX_TICK, min(MAX_TICK, state.tick + step * _REACH)) // spacing >> 8
    positions = range(here, far + step, step)[:_MAX_WORDS]
    bitmaps = await reader.words(*map(bitmap, positions))
    used = ticks_in_use(positions, [bits for (bits,) in bitmaps], spacing)
    ticks = sorted((tick for tick in used if (tick > state.tick) == token0), reverse=not token0)
    edge = (positions[-1] * 256 + (256 if token0 else 0)) * spacing
    if len(ticks) > _MAX_TICKS:
        ticks, edge = ticks[:_MAX_TICKS], ticks[_MAX_TICKS]
    changes = [abi.signed(info[1]) for info in await reader.words(*map(tick_info, ticks))]
    total, liquidity, price = 0, state.liquidity, state.sqrt_price_x96
    for tick, change in zip([*ticks, max(-MAX_TICK, min(MAX_TICK, edge))], [*changes, 0], strict=True):
        after = sqrt_price_at(tick)
        if (after > price) == token0:
            total += amounts(liquidity, min(price, after), max(price, after))[0 if token0 else 1]
            price = after
        liquidity += step * change
    return total
