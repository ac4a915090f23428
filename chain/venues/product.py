"""The arithmetic of pools that keep the product of two reserves: V2 pairs and bonding curves."""

from math import isqrt
from typing import Self

from chain.venues.pricing import OwnRange, Point, PoolCopy, Swap
from chain.venues.values import MILLION, PoolEvent

_WHOLE = 10**45
"""A position's `earned` is its share of the pool, in these parts."""


class ProductPricing:
    """A point is the two reserves that set the price. A copy's include the wallet's positions.

    A subclass completes the protocol `Pricing` with `after` and `placement`.
    """

    def __init__(self, real: Point, fee: int) -> None:
        """`fee` is the millionths of an input that stay in the reserves and buy nothing."""
        self.real, self._kept = real, MILLION - fee

    def before(self, event: PoolEvent) -> Self:
        return self

    def sqrt_price(self, point: Point) -> int:
        return isqrt((point[1] << 192) // max(point[0], 1))

    def at_price(self, copy: PoolCopy, sqrt_price: int) -> PoolCopy:
        root = _root(copy.point)
        return copy._replace(point=((root << 96) // sqrt_price + 1, (root * sqrt_price >> 96) + 1))

    def swap_between(self, before: Point, after: Point) -> Swap | None:
        changes = after[0] - before[0], after[1] - before[1]
        side = int(changes[1] > 0)
        return Swap(before, side, changes[side], -changes[1 - side]) if changes[0] * changes[1] < 0 else None

    def ran_dry(self, event: PoolEvent) -> bool:
        return False

    def swapped(self, copy: PoolCopy, swap: Swap, paid: int) -> tuple[PoolCopy, int]:
        # The output is scaled from the one seen, which a reflection can make differ from the formula.
        side, here, there = swap.side, copy.point, swap.before
        above = swap.got * paid * here[1 - side] * (there[side] * MILLION + swap.paid * self._kept)
        below = swap.paid * there[1 - side] * (here[side] * MILLION + paid * self._kept)
        got = min(above // below, here[1 - side] - 1) if below else 0
        if swap.got and not got:
            # A swap with no output reverts.
            return copy, 0
        point = (here[0] - got, here[1] + paid) if side else (here[0] + paid, here[1] - got)
        return copy._replace(point=point), got

    def resized(self, copy: PoolCopy, side: int, before: Point, after: Point, earlier: Self) -> PoolCopy:
        here, other = copy.point, 1 - side
        added = after[0] - before[0], after[1] - before[1]
        if before == after or not min(before):
            return copy
        if not all(added):
            # One reserve changed with no swap: a rebase scales it and a gift adds to it.
            ways = [(here[i] * after[i] // before[i], here[i] + added[i]) for i in (0, 1)]
            point = [(max if i == side else min)(ways[i]) if added[i] > 0 else ways[i][0] for i in (0, 1)]
            return copy._replace(point=(max(point[0], 1), max(point[1], 1)))
        if added[0] < 0:
            own = sum(one.earned[0] for one in copy.ranges)
            left = [own + (_WHOLE - own) * after[i] // before[i] for i in (0, 1)]
            return _with_reserves(copy, here[0] * left[0] // _WHOLE, here[1] * left[1] // _WHOLE)
        if here[other] * before[side] > before[other] * here[side]:
            # The wallet moved the price its own way. The provider may not have accepted that price.
            return _with_reserves(copy, here[0] + added[0], here[1] + added[1])
        growth = min(added[i] * _WHOLE // here[i] for i in (0, 1))
        return _with_reserves(copy, *(held + held * growth // _WHOLE for held in here))

    def deposited(self, copy: PoolCopy, own: OwnRange) -> PoolCopy:
        root = _root(copy.point)
        grown = _with_reserves(copy, *(held + held * own.liquidity // root for held in copy.point))
        share = own.liquidity * _WHOLE // (root + own.liquidity)
        return grown._replace(ranges=(*grown.ranges, own._replace(earned=(share,))))

    def withdrawn(self, copy: PoolCopy, index: int) -> PoolCopy:
        share = copy.ranges[index].earned[0]
        rest = copy._replace(ranges=copy.ranges[:index] + copy.ranges[index + 1 :])
        return _with_reserves(rest, *(held - held * share // _WHOLE for held in copy.point))

    def worth(self, copy: PoolCopy, index: int, protocol_fee: int) -> tuple[Point, Point]:
        own, root = copy.ranges[index], _root(copy.point)
        liquidity = root * own.earned[0] // _WHOLE
        grown = max(0, liquidity - own.liquidity)
        fees = grown - (grown // one_in if (one_in := protocol_fee & 0xF) else 0)
        return (
            tuple(held * (liquidity - grown) // root for held in copy.point),
            tuple(held * fees // root for held in copy.point),
        )

    def virtual_reserves(self, copy: PoolCopy) -> Point:
        return copy.point

    def changes(self, copy: PoolCopy) -> tuple[int, int]:
        return copy.point[0] - self.real[0], copy.point[1] - self.real[1]


def _root(point: Point) -> int:
    return max(isqrt(point[0] * point[1]), 1)


def _with_reserves(copy: PoolCopy, reserve0: int, reserve1: int) -> PoolCopy:
    """The copy after a deposit or a withdrawal that leaves the liquidity of its positions as it was."""
    point = max(reserve0, 1), max(reserve1, 1)
    was, now = _root(copy.point), _root(point)
    ranges = tuple(own._replace(earned=(min(own.earned[0] * was // now, _WHOLE),)) for own in copy.ranges)
    return copy._replace(point=point, ranges=ranges)
