"""Turns a range of prices into ticks, and a sum of ETH into a swap and a deposit that match."""

import math
from fractions import Fraction

from chain.positions.position import PIPS, Q96, price_of
from chain.positions.values import Bound, PositionError, PositionTerms
from chain.values import Address, Pool
from chain.venues.ticks import MAX_TICK, held_at, sqrt_price_at

MARGIN = 10**6
"""Our tick prices differ from a pool's in their last digits, so a millionth less liquidity is asked for."""
_UNIT = 10**40
"""Liquidity large enough that what it holds gives exact proportions."""


def terms_for(
    pool: Pool,
    token: Address,
    wei: int,
    lower: Bound | None,
    upper: Bound | None,
    sqrt_price: int,
    liquidity: int,
) -> PositionTerms:
    """A position's ticks and its swap, in a pool with this price and active liquidity."""
    now = price_of(pool, token, sqrt_price)
    low, high = (bound and bound.value * (now if bound.is_share else 1) for bound in (lower, upper))
    if low and high and low >= high:
        raise PositionError("`lower` must be below `upper`")
    ticks = ticks_of(pool, token, low, high)
    return PositionTerms(pool, token, *ticks, wei, swap_part(pool, token, ticks, sqrt_price, liquidity, wei))


def ticks_of(pool: Pool, token: Address, lower: Fraction | None, upper: Fraction | None) -> tuple[int, int]:
    """The narrowest range on the pool's grid that covers these prices. None is no bound."""
    spacing = pool.tick_spacing or 1
    edge = MAX_TICK // spacing
    steps = [
        unbounded
        if price is None
        else (math.log(price.numerator) - math.log(price.denominator)) / math.log(1.0001) / spacing
        for price, unbounded in ((lower, -edge), (upper, edge))
    ]
    low, high = steps if token == pool.token0 else (-steps[1], -steps[0])
    first = max(-edge, min(edge - 1, math.floor(low)))
    return first * spacing, max(first + 1, min(edge, math.ceil(high))) * spacing


def liquidity_for(ticks: tuple[int, int], sqrt_price: int, amount0: int, amount1: int) -> int:
    """The most liquidity that these amounts can pay for."""
    needs = held_at(_UNIT, *ticks, sqrt_price)
    return min(have * _UNIT // need for have, need in zip((amount0, amount1), needs, strict=True) if need)


def swap_part(
    pool: Pool, token: Address, ticks: tuple[int, int], sqrt_price: int, active: int, wei: int
) -> int:
    """How much of `wei` to swap so that both sides are used up at the price that the swap leaves."""
    eth_side = 1 if token == pool.token0 else 0
    beyond = sqrt_price >= sqrt_price_at(ticks[1]) if eth_side else sqrt_price <= sqrt_price_at(ticks[0])
    if beyond:
        return 0

    def lacks_tokens(swapped: int) -> bool:
        net = swapped * (PIPS - pool.fee) // PIPS
        if eth_side:
            after = sqrt_price + net * Q96 // active
            bought = active * Q96 * (after - sqrt_price) // (after * sqrt_price)
        else:
            after = active * sqrt_price * Q96 // (active * Q96 + net * sqrt_price)
            bought = active * (sqrt_price - after) // Q96
        needs = held_at(_UNIT, *ticks, after)
        return bought * needs[eth_side] < (wei - swapped) * needs[1 - eth_side]

    low, high = 0, wei
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if lacks_tokens(middle) else (low, middle)
    return high
