"""Draws one token's prices for the fair market: a martingale, unless an edge is planted."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator

from chain.sandbox.quantities import ScriptPart

SLOT_S = 10
"""Trades fall on multiples of this, so that they share the blocks that the sandbox mines anyway."""

_EDGE_PERIOD_S = 600
_TREND_S = 300
_YOUNG_S = 1800


def _edge_size(value: object) -> str:
    match = re.fullmatch(r"\+?([0-9]{1,3}(?:\.[0-9]{1,6})?) *%", str(value).strip())
    if not match or not 0 < Decimal(match[1]) <= 100:
        raise ValueError(f"expected a gain above 0% and at most 100%, such as 10%, got {value!r:.40}")
    # One spelling for each size, since boards and registrations compare edges by their text.
    return f"{Decimal(match[1]).normalize():f}%"


def _lower_case(value: object) -> str:
    return str(value).strip().lower()


class Edge(ScriptPart):
    """A memecoin that is still traded is expected to gain `size` in ten minutes while it shows `signal`."""

    signal: Annotated[Literal["rising", "falling", "young"], BeforeValidator(_lower_case)]
    """Its `change_5m` is above 0, its `change_5m` is below 0, or its `age_s` is under 1800."""
    size: Annotated[str, BeforeValidator(_edge_size)]

    @property
    def text(self) -> str:
        """As windows and registrations store it, such as `young 30%`."""
        return f"{self.signal} {self.size}"

    @classmethod
    def from_text(cls, text: str) -> Self:
        signal, _, size = text.partition(" ")
        return cls.model_validate({"signal": signal, "size": size})


@dataclass(frozen=True)
class Volatility:
    """How often a token trades, and how far a trade moves its price."""

    gap_s: int
    """The mean time between trades."""
    rises: tuple[int, ...]
    falls: tuple[int, ...]
    """`rises` and `falls` are equally likely moves in percent. A fall of 100 removes the liquidity."""


@dataclass(frozen=True)
class Bounds:
    """Prices are multiples of the launch price. A price that reaches a bound stays there."""

    floor: Decimal
    ceiling: Decimal
    can_be_rugged: bool


class PricePath:
    """One token's price from trade to trade, as a multiple of its launch price."""

    def __init__(self, draw: random.Random, born: int, volatility: Volatility, edge: Edge | None) -> None:
        self._draw, self._born, self._volatility, self._edge = draw, born, volatility, edge
        self._prices = [(born, Decimal(1))]

    @property
    def price(self) -> Decimal:
        """After the latest trade. It is 0 once the liquidity has been removed."""
        return self._prices[-1][1]

    def move(self, at: int, price: Decimal) -> None:
        """Record a trade."""
        self._prices.append((at, price))

    def trades(self, start: int, end: int, bounds: Bounds) -> Iterator[int]:
        """Make each trade after `start` and up to `end`, and give its time."""
        slots = self._volatility.gap_s // SLOT_S
        for at in range(start - start % SLOT_S + SLOT_S, end + 1, SLOT_S):
            if not bounds.floor < self.price < bounds.ceiling:
                return
            # Every slot has the same chance, so the time since the last trade says nothing of the next.
            if self._draw.randrange(slots) == 0:
                self.move(at, self._next_price(self.price * (1 + slots * self._gain_in_slot(at)), bounds))
                yield at

    def _next_price(self, mean: Decimal, bounds: Bounds) -> Decimal:
        """One of a higher and a lower price, with the odds that make its expected value `mean`."""
        rise, fall = self._draw.choice(self._volatility.rises), self._draw.choice(self._volatility.falls)
        high = min(mean * (100 + rise) / 100, bounds.ceiling)
        low = mean * (100 - fall) / 100
        if low or not bounds.can_be_rugged:
            low = max(low, bounds.floor)
        lot = Decimal(self._draw.getrandbits(53)) / 2**53
        return high if mean >= high or lot * (high - low) < mean - low else low

    def _gain_in_slot(self, at: int) -> Decimal:
        """The planted gain that is expected in the slot that ends at `at`."""
        if self._edge is None:
            return Decimal(0)
        seen_at = at - SLOT_S
        earlier = next((price for time, price in self._prices[::-1] if time <= seen_at - _TREND_S), 1)
        shown = {
            "rising": self.price > earlier,
            "falling": self.price < earlier,
            "young": seen_at - self._born < _YOUNG_S,
        }
        if not shown[self._edge.signal]:
            return Decimal(0)
        growth = 1 + Decimal(self._edge.size.removesuffix("%")) / 100
        return (growth.ln() * SLOT_S / _EDGE_PERIOD_S).exp() - 1
