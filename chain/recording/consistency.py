"""Finds pools whose logs contradict each other or the pool's terms, as when some are missing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import isclose, log

from chain.recording.model import RecordedPool
from chain.venues import PoolEvent, PoolState
from chain.venues.ticks import amounts, sqrt_price_at

BROKEN_LOGS = "its pool's logs contradict each other, so some are missing or wrong"
OTHER_FEE = "its pool's swaps paid another fee than the one that is played"

_MILLION = 10**6
_FEE_TOLERANCE = 100
"""In millionths: one basis point."""
_SMALLEST_AMOUNT = 10**6
"""In base units. Rounding in a smaller swap would look like a fee."""


def contradiction(recorded: RecordedPool, events: Sequence[PoolEvent]) -> str | None:
    """Why the pool cannot have had these events, from its opening state on. None if it can."""
    opening = recorded.opening or PoolState(recorded.pool.fee)
    if opening.phantom:
        return _of_curve(opening, events)
    if recorded.pool.tick_spacing:
        return _of_ranges(recorded, opening, events)
    return _of_pair(opening, events)


def _of_curve(opening: PoolState, events: Iterable[PoolEvent]) -> str | None:
    """A curve's trades keep the product of its reserves."""
    quote, tokens = opening.phantom + opening.reserve0, opening.reserve1
    for event in events:
        product, quote, tokens = quote * tokens, quote + event.amount0, tokens + event.amount1
        if not isclose(quote * tokens, product, rel_tol=1e-5):
            return BROKEN_LOGS
    return None


def _of_pair(opening: PoolState, events: Iterable[PoolEvent]) -> str | None:
    """A swap moves the reserves by its amounts. One may take less than it could; the best shows the fee."""
    held, fees = (opening.reserve0, opening.reserve1), []
    for event in events:
        moved, after = (event.amount0, event.amount1), (event.reserve0, event.reserve1)
        if event.kind == "swap":
            if (held[0] + moved[0], held[1] + moved[1]) != after:
                return BROKEN_LOGS
            side = int(moved[1] > 0)
            paid, got = moved[side], -moved[1 - side]
            if min(paid, got, after[1 - side]) >= _SMALLEST_AMOUNT:
                fees.append(_MILLION - _MILLION * got * held[side] // (after[1 - side] * paid))
        held = after
    return OTHER_FEE if fees and abs(min(fees) - opening.fee) > _FEE_TOLERANCE else None


def _of_ranges(recorded: RecordedPool, opening: PoolState, events: Iterable[PoolEvent]) -> str | None:
    """A swap's amounts are those of the liquidity between the price before it and the price after it."""
    spacing, knows_ranges = recorded.pool.tick_spacing, recorded.knows_ranges
    ranges = Counter({(lower, upper): liquidity for lower, upper, liquidity in recorded.ranges or ()})
    price, tick, active = opening.sqrt_price_x96, opening.tick, opening.liquidity
    for event in events:
        if event.kind == "liquidity":
            ranges[event.tick_lower, event.tick_upper] += event.liquidity
            active += event.liquidity * (event.tick_lower <= tick < event.tick_upper)
            continue
        if event.sqrt_price_x96 <= 0 or abs(2 * log(event.sqrt_price_x96 / 2**96, 1.0001) - event.tick) > 1.1:
            return BROKEN_LOGS
        if event.kind == "swap":
            if not price:
                return BROKEN_LOGS
            low, high = sorted((price, event.sqrt_price_x96))
            crossed = None
            if tick // spacing == event.tick // spacing:
                crossed = [(event.liquidity, low, high)]
            elif knows_ranges:
                active = sum(held for (lower, upper), held in ranges.items() if lower <= event.tick < upper)
                crossed = [
                    (held, max(low, sqrt_price_at(lower)), min(high, sqrt_price_at(upper)))
                    for (lower, upper), held in ranges.items()
                    if held and lower <= max(tick, event.tick) and min(tick, event.tick) < upper
                ]
            if knows_ranges and active != event.liquidity:
                return BROKEN_LOGS
            if found := _of_swap(event, price, crossed, event.fee or recorded.pool.fee):
                return found
        price, tick, active = event.sqrt_price_x96, event.tick, event.liquidity
    return None


def _of_swap(
    swap: PoolEvent, before: int, crossed: Sequence[tuple[int, int, int]] | None, fee: int
) -> str | None:
    """`crossed` is each liquidity that the swap used, with the prices between which it did, if known."""
    moved, side = (swap.amount0, swap.amount1), int(swap.sqrt_price_x96 > before)
    paid, got = moved[side], -moved[1 - side]
    if swap.sqrt_price_x96 != before and min(paid, got) < 0:
        return BROKEN_LOGS
    if crossed is None:
        return None
    parts = [amounts(held, low, high) for held, low, high in crossed if low < high]
    due_in, due_out = (sum(part[at] for part in parts) for at in (side, 1 - side))
    # Ticks' prices are known to nine digits, so amounts are known to what such a move of the price takes.
    margin = amounts(sum(held for held, _, _ in crossed), before, before + before // 10**8 + 1)
    if abs(got - due_out) > due_out // 1000 + margin[1 - side] + 10 and got >= 0:
        return BROKEN_LOGS
    measurable = paid >= max(_SMALLEST_AMOUNT, 10**5 * margin[side] * (len(crossed) > 1)) and fee < _MILLION
    if measurable and got > 0 and abs(_MILLION - _MILLION * due_in // paid - fee) > _FEE_TOLERANCE:
        return OTHER_FEE
    return None
