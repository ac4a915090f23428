"""A paper liquidity position, and the arithmetic of what it holds."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any, Self

from chain.values import Address, Pool
from chain.venues.ticks import held_at, sqrt_price_at

Q96 = 2**96
PIPS = 10**6

_EXACT = ("liquidity", "sqrt_price", "real_sqrt_price", "balance_key", "handle")


@dataclass(frozen=True, slots=True)
class Position:
    """A position as it was opened. On V2 it has the full range, and liquidity is sqrt(amount0 * amount1)."""

    pool: Pool
    token: Address
    """The pool's other asset is ETH or WETH."""
    tick_lower: int
    tick_upper: int
    liquidity: int
    block: int
    sqrt_price: int
    """Where it was minted: with the wallet's own price impact."""
    real_sqrt_price: int
    moves: int
    """How many moves the wallet had made in the pool."""
    protocol_fee: int
    balance_contract: Address
    balance_key: int
    """Where the token keeps the wallet's balance, so that withdrawn tokens can be put there."""
    handle: int = 0
    """Of a position that was really minted: its id, or on V2 its LP tokens."""

    @property
    def key(self) -> tuple[int, int, int, int]:
        """What names it among a wallet's moves in its pool."""
        return self.block, self.tick_lower, self.tick_upper, self.liquidity

    def clip(self, sqrt_price: int) -> int:
        return max(sqrt_price_at(self.tick_lower), min(sqrt_price_at(self.tick_upper), sqrt_price))

    def principal(self, sqrt_price: int) -> tuple[int, int]:
        """The token0 and token1 that it holds at a price."""
        return held_at(self.liquidity, self.tick_lower, self.tick_upper, sqrt_price)

    @property
    def bounds(self) -> list[Fraction]:
        """The range, in wei for one base unit of the token."""
        return sorted(
            price_of(self.pool, self.token, sqrt_price_at(tick))
            for tick in (self.tick_lower, self.tick_upper)
        )

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self) | {name: str(getattr(self, name)) for name in _EXACT}
        return {name: value for name, value in fields.items() if name != "handle" or self.handle}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        exact = {name: int(data[name]) for name in data.keys() & _EXACT}
        return cls(**{**data, **exact, "pool": Pool(**data["pool"])})


def price_of(pool: Pool, token: Address, sqrt_price: int) -> Fraction:
    """Wei for one base unit of the token."""
    price = Fraction(sqrt_price**2, Q96**2)
    return price if token == pool.token0 else 1 / price
