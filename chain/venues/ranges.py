"""The arithmetic and the storage of pools whose liquidity lies in ranges of ticks: V3 and V4."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple, Self

from chain import abi
from chain.reads import Reader
from chain.values import Address
from chain.venues.pricing import (
    OutOfReachError,
    OwnRange,
    Placement,
    Point,
    PoolCopy,
    SimulatedRead,
    Swap,
    UnknownImpactError,
)
from chain.venues.ticks import MAX_TICK, amounts, held_at, sqrt_price_at, tick_at, ticks_in_use
from chain.venues.values import MILLION, PoolEvent, PoolState
from chain.wallet import Slot

_FIRST_REACH, _WIDER = 64, 8
"""Ticks are read for this many spacings to each side of the price, and then for this many times as far."""
_MAX_TICKS = 4000
_LOW_128 = 2**128 - 1
_mapped = lru_cache(maxsize=16_384)(abi.mapping_slot)


class RangeStorage(NamedTuple):
    """Where a pool keeps its state. The two fee counters follow `price`, and the ticks follow `liquidity`."""

    contract: Address
    price: int
    liquidity: int

    def tick(self, tick: int) -> int:
        return _mapped(tick, self.liquidity + 1)

    def bitmap(self, position: int) -> int:
        return _mapped(position, self.liquidity + 2)


FeeOnNet = Callable[[int, int], Fraction]
"""From a side and the packed protocol fee: what liquidity earns for each unit that moves the price."""


async def read_ranges(
    reader: Reader, storage: RangeStorage, spacing: int, state: PoolState, reach: int, fee_on_net: FeeOnNet
) -> "RangePricing":
    """The pool's liquidity around its price. Each step of `reach` reads further."""
    width = _FIRST_REACH * _WIDER**reach * spacing
    low, high = max(state.tick - width, -MAX_TICK), min(state.tick + width, MAX_TICK)
    positions = range(low // spacing >> 8, (high // spacing >> 8) + 1)
    keys = [*range(storage.price, storage.price + 3), storage.liquidity, *map(storage.bitmap, positions)]
    words = await reader.storage(*((storage.contract, key) for key in keys))
    if (words[0] % 2**160, words[3] & _LOW_128) != (state.sqrt_price_x96, state.liquidity):
        raise UnknownImpactError("the pool's storage is not laid out as Uniswap's")
    ticks = [tick for tick in ticks_in_use(positions, words[4:], spacing) if low <= tick <= high]
    if len(ticks) > _MAX_TICKS:
        raise UnknownImpactError("the pool has too many ticks to read")
    infos = await reader.storage(*((storage.contract, storage.tick(tick)) for tick in ticks))
    changes = {tick: abi.signed(info) >> 128 for tick, info in zip(ticks, infos, strict=True)}
    below = state.liquidity - sum(change for tick, change in changes.items() if tick <= state.tick)
    return RangePricing(
        (state.sqrt_price_x96,), reader, storage, spacing, words[:3], fee_on_net, low, high, below, changes
    )


@dataclass(frozen=True)
class RangePricing:
    """A point is the root of the price. A position's `earned` is the input that it has taken on each side."""

    real: Point
    _reader: Reader
    _storage: RangeStorage
    _spacing: int
    _words: Sequence[int]
    """The real words of the price and the two fee counters."""
    _fee_on_net: FeeOnNet
    _low: int
    _high: int
    _below: int
    """The liquidity just under the tick `_low`."""
    _changes: Mapping[int, int]
    """What each tick from `_low` to `_high` adds to the liquidity as the price rises through it."""

    def before(self, event: PoolEvent) -> Self:
        if event.kind != "liquidity":
            return self
        changes, below = Counter(self._changes), self._below
        for tick, change in ((event.tick_lower, -event.liquidity), (event.tick_upper, event.liquidity)):
            if tick < self._low:
                below += change
            elif tick <= self._high:
                changes[tick] += change
        return replace(self, _below=below, _changes=changes)

    def after(self, real: Point, event: PoolEvent) -> Point:
        return (event.sqrt_price_x96,) if event.sqrt_price_x96 else real

    def sqrt_price(self, point: Point) -> int:
        return point[0]

    def at_price(self, copy: PoolCopy, sqrt_price: int) -> PoolCopy:
        return copy._replace(point=(sqrt_price,))

    def swap_between(self, before: Point, after: Point) -> Swap | None:
        if before == after:
            return None
        side, moved = int(after > before), self._between(before[0], after[0])
        return Swap(before, side, moved[side], moved[1 - side])

    def ran_dry(self, event: PoolEvent) -> bool:
        return not event.liquidity

    def swapped(self, copy: PoolCopy, swap: Swap, paid: int) -> tuple[PoolCopy, int]:
        side, (price,), got = swap.side, copy.point, 0
        own = [(sqrt_price_at(one.tick_lower), sqrt_price_at(one.tick_upper)) for one in copy.ranges]
        taken, rest = [0] * len(own), price
        while paid > 0 and (segment := self._segment(price, side)):
            end, liquidity = segment
            for bound in (bound for span in own for bound in span):
                end = bound if min(price, end) < bound < max(price, end) else end
            inside = [at for at, (low, high) in enumerate(own) if low <= min(price, end) < high]
            if liquidity := liquidity + sum(copy.ranges[at].liquidity for at in inside):
                if (room := amounts(liquidity, min(price, end), max(price, end))[side] + 1) > paid:
                    room, end = paid, _moved(price, liquidity, side, paid)
                got += amounts(liquidity, min(price, end), max(price, end))[1 - side]
                for at in inside:
                    taken[at] += room * copy.ranges[at].liquidity // liquidity
                paid, rest = paid - room, end
            price = end
        ranges = tuple(
            one._replace(earned=(one.earned[0] + more * (1 - side), one.earned[1] + more * side))
            for one, more in zip(copy.ranges, taken, strict=True)
        )
        # Input that finds no liquidity takes the price to its limit. A millionth of it may be rounding.
        return PoolCopy((price if paid * MILLION > swap.paid else rest,), ranges), got

    def resized(self, copy: PoolCopy, side: int, before: Point, after: Point, earlier: Self) -> PoolCopy:
        (price,), (real,) = copy.point, after
        if earlier is self or price == real or (price > real) == side:
            return copy
        # The copy has more than the real pool to pay the wallet with. A deposit must not add to that.
        extra = earlier._between(real, price)[1 - side]
        if self._between(real, price)[1 - side] <= extra:
            return copy
        moved, _ = self.swapped(PoolCopy(after), Swap(after, 1 - side, extra, 0), extra)
        return copy._replace(point=moved.point)

    def deposited(self, copy: PoolCopy, own: OwnRange) -> PoolCopy:
        return copy._replace(ranges=(*copy.ranges, own._replace(earned=(0, 0))))

    def withdrawn(self, copy: PoolCopy, index: int) -> PoolCopy:
        return copy._replace(ranges=copy.ranges[:index] + copy.ranges[index + 1 :])

    def worth(self, copy: PoolCopy, index: int, protocol_fee: int) -> tuple[Point, Point]:
        own = copy.ranges[index]
        fees = tuple(int(own.earned[side] * self._fee_on_net(side, protocol_fee)) for side in (0, 1))
        return held_at(own.liquidity, own.tick_lower, own.tick_upper, copy.point[0]), fees

    def virtual_reserves(self, copy: PoolCopy) -> Point:
        price, _, liquidity = self._inside_tick(copy)
        return (liquidity << 96) // price, liquidity * price >> 96

    def changes(self, copy: PoolCopy) -> tuple[int, int]:
        price = self._inside_tick(copy)[0]
        moved, sign = self._between(self.real[0], price), 1 if price > self.real[0] else -1
        held = [held_at(own.liquidity, own.tick_lower, own.tick_upper, price) for own in copy.ranges]
        return sum(one[0] for one in held) - sign * moved[0], sum(one[1] for one in held) + sign * moved[1]

    async def placement(self, copy: PoolCopy, sides_paid: Collection[int], read: SimulatedRead) -> Placement:
        storage, (price, tick, liquidity) = self._storage, self._inside_tick(copy)
        words = {storage.price: self._words[0] >> 184 << 184 | tick % 2**24 << 160 | price}
        words[storage.liquidity] = liquidity
        # A counter's first write costs more gas than later ones, and the wallet has paid for it.
        words |= {storage.price + 1 + side: 1 for side in sides_paid if not self._words[1 + side]}
        if copy.ranges:
            words |= await self._own_ticks(copy.ranges)
        slots = tuple(Slot(storage.contract, key, word) for key, word in words.items())
        return Placement(slots, self.changes(copy))

    async def _own_ticks(self, ranges: Sequence[OwnRange]) -> dict[int, int]:
        """The words that put the wallet's positions in the pool, so that its own swaps meet them."""
        storage, added, bits = self._storage, Counter[int](), dict[int, int]()
        for own in ranges:
            for tick, change in ((own.tick_lower, own.liquidity), (own.tick_upper, -own.liquidity)):
                added[storage.tick(tick)] += (change << 128) + own.liquidity
                position, bit = divmod(tick // self._spacing, 256)
                bits[storage.bitmap(position)] = bits.get(storage.bitmap(position), 0) | 1 << bit
        keys = [*added, *bits]
        real = dict(
            zip(keys, await self._reader.storage(*((storage.contract, key) for key in keys)), strict=True)
        )
        return {
            key: real[key] | bits[key] if key in bits else (real[key] + added[key]) % 2**256 for key in keys
        }

    def _inside_tick(self, copy: PoolCopy) -> tuple[int, int, int]:
        """The price, tick and active liquidity."""
        price, tick = _off_the_edges(copy.point[0])
        segment = self._segment(price, 1)
        own = sum(one.liquidity for one in copy.ranges if one.tick_lower <= tick < one.tick_upper)
        return price, tick, own + (segment[1] if segment else 0)

    @cached_property
    def _levels(self) -> tuple[list[int], list[int]]:
        """The prices at which liquidity changes, and the liquidity above each."""
        ticks = sorted({self._low, self._high, *(tick for tick, change in self._changes.items() if change)})
        levels = accumulate((self._changes.get(tick, 0) for tick in ticks), initial=self._below)
        return [sqrt_price_at(tick) for tick in ticks], [max(0, level) for level in levels][1:]

    def _segment(self, price: int, side: int) -> tuple[int, int] | None:
        """The next price at which liquidity changes, and the liquidity up to it. None at the last tick."""
        edges, levels = self._levels
        at = (bisect_right if side else bisect_left)(edges, price)
        if 0 < at < len(edges):
            return edges[at - 1 + side], levels[at - 1]
        if abs(self._high if at else self._low) < MAX_TICK:
            raise OutOfReachError
        return None if bool(at) == side else (edges[-1 if at else 0], 0)

    def _between(self, one: int, other: int) -> tuple[int, int]:
        """The token0 and token1 that other people's liquidity exchanges between two prices."""
        price, high, total0, total1 = min(one, other), max(one, other), 0, 0
        while price < high and (segment := self._segment(price, 1)):
            end = min(segment[0], high)
            amount0, amount1 = amounts(segment[1], price, end)
            price, total0, total1 = end, total0 + amount0, total1 + amount1
        return total0, total1


@lru_cache(maxsize=256)
def _off_the_edges(price: int) -> tuple[int, int]:
    """A price and its tick. Our ticks' prices are not exact, so the price avoids them."""
    tick = max(1 - MAX_TICK, min(MAX_TICK - 2, tick_at(price)))
    low, high = sqrt_price_at(tick), sqrt_price_at(tick + 1)
    margin = 4 + (low * low >> 216)
    return max(low + margin, min(high - margin, price)), tick


def _moved(price: int, liquidity: int, side: int, paid: int) -> int:
    """The price after an input, rounded as Uniswap rounds it."""
    if side:
        return price + (paid << 96) // liquidity
    return -(-(liquidity << 96) * price // ((liquidity << 96) + paid * price))
