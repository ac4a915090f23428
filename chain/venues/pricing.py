"""A pool's arithmetic, with which a copy of the pool is taken through trades that the chain never saw."""

from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple, Protocol, Self, TypeAlias

from chain.reads import Reading
from chain.venues.values import PoolEvent, PoolState
from chain.wallet import Slot

SimulatedRead: TypeAlias = Callable[[Reading], Awaitable[int]]
"""Reads a view at the time at which trades are simulated, which may be after the block's."""
Point: TypeAlias = tuple[int, ...]
"""The part of a pool's state that swaps change: its two reserves, or the root of its price."""


def point_of(state: PoolState) -> Point:
    return (
        (state.sqrt_price_x96,) if state.sqrt_price_x96 else (state.reserve0 + state.phantom, state.reserve1)
    )


class OutOfReachError(Exception):
    """A price lies beyond the ticks that were read."""


class UnknownImpactError(Exception):
    """The pool cannot be put in the state in which the wallet's trades would have left it."""


class OwnRange(NamedTuple):
    """One of the wallet's positions. The first four fields are as it was opened, and identify it."""

    block: int
    tick_lower: int
    tick_upper: int
    liquidity: int
    earned: tuple[int, ...] = ()
    """What the venue keeps to work out its fees."""


class PoolCopy(NamedTuple):
    """A pool with the wallet's trades and positions in it."""

    point: Point
    ranges: tuple[OwnRange, ...] = ()
    closed: bool = False
    """A curve that has been sold out. It stays closed."""


class Swap(NamedTuple):
    """A swap as one pool took it. `side` is 0 if token0 was paid in, and 1 if token1 was."""

    before: Point
    side: int
    paid: int
    """The part of the input that moved the price."""
    got: int


class Placement(NamedTuple):
    """What makes the node's pool the same as a copy."""

    slots: tuple[Slot, ...] = ()
    changes: tuple[int, int] = (0, 0)
    """As `Pricing.changes` gives them."""
    reserves: Point | None = None
    """The real reserves, for a pool that takes any balance above its reserves as a swap's input."""
    trade: tuple[int, int] | None = None
    """For a pool whose storage is not known: the side and the input of a swap that moves it."""


class Pricing(Protocol):
    """The arithmetic of one pool, with other people's liquidity as it was at one moment."""

    @property
    def real(self) -> Point:
        """The real pool at the block for which this was read."""

    def before(self, event: PoolEvent) -> Self:
        """The same with the liquidity as it was before an event."""

    def after(self, real: Point, event: PoolEvent) -> Point:
        """The real pool after an event."""

    def sqrt_price(self, point: Point) -> int:
        """The root of token0's price in token1, times 2**96."""

    def at_price(self, copy: PoolCopy, sqrt_price: int) -> PoolCopy:
        """The copy at another price. Its positions earn nothing on the way."""

    def swap_between(self, before: Point, after: Point) -> Swap | None:
        """The swap that takes the real pool from one state to the other. None if no swap does."""

    def ran_dry(self, event: PoolEvent) -> bool:
        """Whether a swap stopped for lack of liquidity, so that its log shows only part of its input."""

    def swapped(self, copy: PoolCopy, swap: Swap, paid: int) -> tuple[PoolCopy, int]:
        """The copy after a swap like this one with the input `paid`, and the output."""

    def resized(self, copy: PoolCopy, side: int, before: Point, after: Point, earlier: Self) -> PoolCopy:
        """The copy after other people changed the liquidity, as is worst for paying in `side`."""

    def deposited(self, copy: PoolCopy, own: OwnRange) -> PoolCopy:
        """The copy with a new position."""

    def withdrawn(self, copy: PoolCopy, index: int) -> PoolCopy:
        """The copy without one of its positions."""

    def worth(self, copy: PoolCopy, index: int, protocol_fee: int) -> tuple[Point, Point]:
        """The two amounts that a position holds apart from its fees, and its fees."""

    def virtual_reserves(self, copy: PoolCopy) -> Point:
        """The reserves of the constant-product pool that behaves as the copy does near its price."""

    def changes(self, copy: PoolCopy) -> tuple[int, int]:
        """How much more of each asset the copy holds than the real pool."""

    async def placement(self, copy: PoolCopy, sides_paid: Collection[int], read: SimulatedRead) -> Placement:
        """`sides_paid` are those that the wallet has paid in, which wrote the pool's fee counters."""
