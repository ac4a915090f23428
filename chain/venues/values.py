"""The values that venues read and return: pools' events, states and terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from chain.logs import Log
from chain.trades import Hop
from chain.values import Pool, VenueName

MILLION = 10**6
EventKind: TypeAlias = Literal["swap", "liquidity", "sync", "open"]
Identity: TypeAlias = Pool | Literal["foreign", "unknown"]
"""A pool of this venue; a look-alike from elsewhere; or one that only its launch log can name."""


class PoolEvent(NamedTuple):
    """Something that happened in a pool. A tuple, because an hour can hold a quarter of a million."""

    pool: str
    venue: VenueName
    """The venue that decoded it. A fork's pool may log the same events, so ask the pool for its own."""
    kind: EventKind
    """`sync` is V2 reserves that changed by themselves; `open` is a V3 or V4 pool's first price."""
    block: int
    log_index: int
    time: int
    """0 where the node left it out of the log."""
    amount0: int = 0
    """Into the pool, negative for out. LP fees are inside; hooks' and curves' fees are not.
    0 for V4 liquidity, whose log has no amounts."""
    amount1: int = 0
    reserve0: int = 0
    """V2: after the event."""
    reserve1: int = 0
    sqrt_price_x96: int = 0
    """V3 and V4: after a swap, or at the opening; so is `tick`."""
    tick: int = 0
    liquidity: int = 0
    """V3 and V4: the active liquidity after a swap; for `liquidity`, the signed change in its range."""
    fee: int = 0
    """V4: the swap's whole fee in millionths, protocol fee included."""
    tick_lower: int = 0
    tick_upper: int = 0

    @property
    def price(self) -> Fraction | None:
        """Units of token1 for one of token0 after the event, where the log tells."""
        return _price(self.sqrt_price_x96, self.reserve0, self.reserve1)


@dataclass(frozen=True, slots=True)
class PoolState:
    """A pool at one block."""

    fee: int
    """The LPs' or the curve's fee now, in millionths. A hook may charge another."""
    sqrt_price_x96: int = 0
    tick: int = 0
    liquidity: int = 0
    """Active at this price; on V2 the root of the reserves' product."""
    protocol_fee: int = 0
    """Both directions, packed as `slot0` has them."""
    reserve0: int = 0
    """V2 and curves: what is really there."""
    reserve1: int = 0
    phantom: int = 0
    """A curve's price counts this on top of `reserve0`. Nobody can be paid from it."""
    tax_bps: int = 0
    """A curve's creator tax."""
    phase: Literal["open", "halted", "closed"] = "open"
    """A curve is halted from its last buy until its V4 pool exists."""

    @property
    def price(self) -> Fraction | None:
        """Units of token1 for one of token0. None where no liquidity stands behind a price."""
        if self.sqrt_price_x96 and not self.liquidity:
            return None
        return _price(self.sqrt_price_x96, self.reserve0 + self.phantom, self.reserve1)


class PoolTerms(NamedTuple):
    """What a pool charges, and a curve's shape. They are taken to be the same at every block."""

    fee: int
    """As in PoolState, as are the next three."""
    protocol_fee: int = 0
    phantom: int = 0
    tax_bps: int = 0
    supply: int = 0
    """The tokens that a curve began with."""
    graduates_to: str | None = None
    """The id of the pool that a curve's token goes to."""
    graduated_fee_bps: int = 0
    """What that pool's hook takes from a swap's output."""


class LiquidityRange(NamedTuple):
    tick_lower: int
    tick_upper: int
    liquidity: int


class PoolPast(NamedTuple):
    """What the logs show of a pool before some of its events."""

    tail: Sequence[PoolEvent] | None = None
    """Its events from the last that shows a price. Empty if it had no event; None if that is not known."""
    ranges: tuple[LiquidityRange, ...] | None = None
    """All its liquidity, where that is known."""


class RebuiltPool(NamedTuple):
    """A pool's state before some events, and those events, each swap with the state after it."""

    opening: PoolState | None
    """None for a pool that the events build from nothing."""
    events: Sequence[PoolEvent]


def reserves(hop: Hop, state: PoolState) -> tuple[int, int]:
    """The input and output reserves of the constant-product pool that behaves the same near this price."""
    if root := state.sqrt_price_x96:
        pair = (state.liquidity << 96) // root, state.liquidity * root >> 96
    else:
        pair = state.reserve0 + state.phantom, state.reserve1
    return pair if hop.asset_in == hop.pool.token0 else (pair[1], pair[0])


def place(log: Log) -> tuple[int, int, int]:
    """A log's block, index and time, as a PoolEvent wants them."""
    return int(log["blockNumber"], 16), int(log["logIndex"], 16), int(log.get("blockTimestamp") or "0", 16)


def _price(sqrt_price_x96: int, reserve0: int, reserve1: int) -> Fraction | None:
    if sqrt_price_x96:
        return Fraction(sqrt_price_x96**2, 2**192)
    return Fraction(reserve1, reserve0) if reserve0 and reserve1 else None
