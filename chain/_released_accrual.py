"""The released arithmetic of positions, for programs that import it. The referee uses `chain.shadow`."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import isqrt

from chain.positions.position import PIPS, Q96, Position
from chain.venues import PoolEvent, venue_type
from chain.venues.liquidity import LiquidityVenue
from chain.venues.ticks import amounts, sqrt_price_at
from chain.venues.v2 import pair_sqrt_price

DEEP_ENOUGH = 5
"""The shadow (a model of the pool with the position in it) needs a real pool this many times as large."""
_ROUNDING = 10**6
"""A price that changes by less than one part in this many has only been rounded."""


@dataclass(frozen=True, slots=True)
class Accrued:
    """A position's amounts and fees after the pool's swaps."""

    sqrt_price: int
    fees: tuple[int, int]
    absorbed: tuple[int, int]
    """The net amounts that swaps paid to the position instead of to the real pool."""
    shadow: int | None
    """The price in the shadow, a model of the pool that includes the position. None if there is none."""
    apart: tuple[int, int]
    """How much more the swaps paid to the other providers in the shadow than in the real pool."""


def accrue(
    position: Position, events: Iterable[PoolEvent], *, own_liquidity: int, protocol_fee: int, shadowed: bool
) -> Accrued:
    """`own_liquidity` is that of all the wallet's positions in the pool, at any time since this one opened.

    If `shadowed`, each swap's input is put through a copy of the pool that has the position and the wallet's
    impact in it. Otherwise, and once the pool has been pulled or its price has moved with no swap, the
    position follows the real price.
    """
    size, real = position.liquidity, position.real_sqrt_price
    shadow = position.sqrt_price if shadowed else None
    price, fees, absorbed, apart = position.clip(position.sqrt_price), [0, 0], [0, 0], [0, 0]
    venue = venue_type(position.pool)
    assert issubclass(venue, LiquidityVenue)
    for event in events:
        before, real = real, event.sqrt_price_x96 or pair_sqrt_price(event.reserve0, event.reserve1) or real
        if event.kind != "swap" or event.amount0 * event.amount1 >= 0:
            if abs(real - before) * _ROUNDING > before:
                shadow = None
            continue
        side = int(event.amount1 > 0)
        paid, whole = (event.amount0, event.amount1)[side], venue.fee_paid(position.pool, event)
        net, moved = paid * (PIPS - whole) // PIPS, _along(side, real) - _along(side, before)
        # The swap's average liquidity. It differs from the final liquidity if a tick was crossed.
        active = (
            net * Q96 // moved
            if net > 0 < moved
            else event.liquidity or isqrt(event.reserve0 * event.reserve1)
        )
        if shadow is not None and active >= DEEP_ENOUGH * size:
            was, shadow = shadow, _swapped(position, shadow, side, net, active)
            for index in (0, 1):
                apart[index] += _flow(index, active, was, shadow) - _flow(index, active, before, real)
        else:
            shadow = None
        target = position.clip(shadow or real)
        if _along(side, target) <= _along(side, price):
            continue

        # Scale the fees down, because the position would have added to the pool's liquidity.
        dilution = Fraction(1) if shadow else Fraction(active, active + own_liquidity)
        gained = amounts(size, min(price, target), max(price, target))[side]
        kept = min(venue.lp_fee(whole, packed, side) for packed in (position.protocol_fee, protocol_fee))
        earned = int(gained * dilution * kept / max(PIPS - whole, 1))
        # In an emptied pool a tiny swap moves the price without limit, so cap gains at the real input.
        if gained + earned > (most := paid * size // own_liquidity):
            gained, earned = (part * most // (gained + earned) for part in (gained, earned))
            target = _along(side, _along(side, price) + gained * Q96 // size) if gained else price
        absorbed[side] += int(gained * dilution)
        absorbed[1 - side] -= int(amounts(size, min(price, target), max(price, target))[1 - side] * dilution)
        price = target
        fees[side] += earned
    return Accrued(price, (fees[0], fees[1]), (absorbed[0], absorbed[1]), shadow, (apart[0], apart[1]))


def _flow(side: int, liquidity: int, start: int, end: int) -> int:
    """What liquidity gains of one side, fees apart, as the price goes from `start` to `end`."""
    return liquidity * (_along(side, end) - _along(side, start)) // Q96


def _along(side: int, sqrt_price: int) -> int:
    """The scale on which paying in this side moves the price up, by amount / liquidity. Its own inverse."""
    return sqrt_price if side else Q96**2 // sqrt_price


def _swapped(position: Position, sqrt_price: int, side: int, net: int, active: int) -> int:
    low, high = sorted(
        _along(side, sqrt_price_at(tick)) for tick in (position.tick_lower, position.tick_upper)
    )
    at = _along(side, sqrt_price)
    for edge, liquidity in ((low, active), (high, active + position.liquidity)):
        if at < edge:
            step = min(net * Q96 // liquidity, edge - at)
            at, net = at + step, net - step * liquidity // Q96 if at + step == edge else 0
    return max(_along(side, at + net * Q96 // active), 1)
