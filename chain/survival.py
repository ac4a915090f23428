"""The share of a pool's liquidity that remains after every removal since some block.

It serves the released `Market.surviving`; simulation does not use it. Liquidity that was added and then
taken out again is no loss, and liquidity that is added after a removal does not make up for it.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import isqrt

from chain.venues import PoolEvent
from chain.venues.ticks import held_at

_ONE = 10**36
"""Shares are whole numbers of 1 / _ONE, rounded down: exact fractions would grow without bound."""


def may_remove(event: PoolEvent) -> bool:
    """Whether an event can lower the share."""
    return event.kind == "sync" or (
        event.kind == "liquidity" and min(event.liquidity, event.amount0, event.amount1) < 0
    )


def is_anchor(event: PoolEvent) -> bool:
    """Whether an event tells the pool's price and liquidity by itself. A change of a range does not."""
    return event.kind != "liquidity" or not event.liquidity


def surviving_share(events: Sequence[PoolEvent], since_block: int) -> Fraction:
    """From a pool's events, which start at an anchor at or before `since_block` if there is one."""
    share = _of_ranges if any(one.sqrt_price_x96 or one.liquidity for one in events[:1]) else _of_pair
    return Fraction(share(events, since_block), _ONE)


def _of_pair(events: Sequence[PoolEvent], since_block: int) -> int:
    level = lowest = _ONE
    previous = None
    for event in events:
        after = event.reserve0, event.reserve1
        if event.block > since_block and event.kind != "swap":
            before = (
                previous if event.kind == "sync" else (after[0] - event.amount0, after[1] - event.amount1)
            )
            if before is None:
                return 0
            if min(before) > 0 and may_remove(event):
                level = min(level, isqrt(level**2 * after[0] * after[1] // (before[0] * before[1])))
            elif min(before) > 0:
                # A lopsided deposit earns only its smaller side's share.
                level = min(level * after[0] // before[0], level * after[1] // before[1])
            lowest = min(lowest, level)
        previous = after
    return lowest


def _of_ranges(events: Sequence[PoolEvent], since_block: int) -> int:
    share, anchor, active = _ONE, None, 0
    older, newer = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for event in events:
        if is_anchor(event):
            anchor, active = event, event.liquidity
            continue
        span = event.tick_lower, event.tick_upper
        in_range = anchor is not None and span[0] <= anchor.tick < span[1]
        if event.block <= since_block:
            older[span] += event.liquidity
        elif (lost := -event.liquidity - newer[span]) <= 0:
            newer[span] += event.liquidity
        elif anchor is None:
            return 0
        else:
            old = active - sum(size for (low, high), size in newer.items() if low <= anchor.tick < high)
            newer[span] = 0
            older[span] -= lost
            if in_range:
                share = share * max(0, old - lost) // max(old, 1)
            else:
                share = _after_idle_removal(
                    share, anchor.sqrt_price_x96, old, _worth(lost, span, anchor.sqrt_price_x96), older
                )
        active += event.liquidity * in_range
    return share


def _after_idle_removal(
    share: int, sqrt_price: int, active: int, taken: int, left: Counter[tuple[int, int]]
) -> int:
    """The share after an out-of-range removal, which matters if that range held most of the pool's value."""
    in_play = 2 * active * sqrt_price << 96
    if taken <= in_play:
        return share
    rest = max(in_play, sum(_worth(size, span, sqrt_price) for span, size in left.items() if size > 0))
    return share * rest // (rest + taken)


def _worth(liquidity: int, span: tuple[int, int], sqrt_price: int) -> int:
    """A position's value in token1, times 2**192."""
    amount0, amount1 = held_at(liquidity, *span, sqrt_price)
    return amount0 * sqrt_price**2 + (amount1 << 192)
