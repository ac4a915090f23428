"""The requests and results of the position simulator."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

from chain.errors import ChainError
from chain.positions.position import Position
from chain.trades import Hop, Route, TradeOutcome
from chain.values import Address, Pool


class PositionError(ChainError):
    """A position cannot be valued reliably, or is too large. The message says why."""


class Bound(NamedTuple):
    """One end of a range: wei for a base unit of the token, or a share of the price now."""

    value: Fraction
    is_share: bool


@dataclass(frozen=True, slots=True)
class PositionTerms:
    """The terms on which a position is to be opened. They are fixed when the order is quoted."""

    pool: Pool
    token: Address
    tick_lower: int
    tick_upper: int
    wei: int
    swap_wei: int
    """The part of `wei` that buys the token."""

    @property
    def ticks(self) -> tuple[int, int]:
        return self.tick_lower, self.tick_upper

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"wei": str(self.wei), "swap_wei": str(self.swap_wei)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        exact = {key: int(data[key]) for key in ("wei", "swap_wei")}
        return cls(**{**data, **exact, "pool": Pool(**data["pool"])})


class OpenedPosition(NamedTuple):
    outcome: TradeOutcome
    """`amount_in` is the ETH swapped and deposited; `amount_out` the tokens left over."""
    position: Position | None = None
    bought: int = 0
    """What the swap brought."""


class ClosedPosition(NamedTuple):
    outcome: TradeOutcome
    """`amount_out` is the ETH withdrawn. The tokens are in the wallet, unsold."""
    fees_wei: int
    """Fees earned, the token's at the position's own price. They are within the amounts."""


class PositionWorth(NamedTuple):
    """What withdrawing a position and selling its tokens would bring, less gas."""

    value_wei: int
    unmoved_wei: int | None
    checked: bool
    eth_wei: int
    tokens: int
    fees_wei: int
    note: str | None
    undoable_wei: int = 0


def buy_route(pool: Pool, token: Address) -> Route:
    """From ETH to the token, through this pool alone."""
    return Route((Hop(pool, pool.other(token)),))
