"""Generator 1 of seeded markets. Simple rules beat it; stored windows and exams need it unchanged."""

import math
import random
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from chain.sandbox.script import STABLE, MarketScript
from chain.venues.venue import VENUE_TYPES

_Trend = Literal["rises", "falls", "swings", "dumped", "rugged", "graduates"]

_HOUR_S = 3600
_TRADE_GAP_S = 150
_TRADERS = ("ada", "ben", "cleo", "dev", "eli", "fay", "gus", "hana")
FIRST_WORDS = ("Moon", "Turbo", "Baby", "Based", "Giga", "Sleepy", "Laser", "Royal", "Tiny", "Cosmic")
LAST_WORDS = ("Frog", "Cat", "Dog", "Otter", "Goose", "Yak", "Moth", "Crab", "Panda", "Newt", "Wolf")
_QUIET_TRENDS: tuple[_Trend, ...] = ("rises", "falls", "swings")
# The chance, in percent, that a trade is a buy. One is drawn for each stretch of about ten trades.
_BUY_CHANCES: dict[_Trend, tuple[int, ...]] = {
    "rises": (90, 80, 70, 55),
    "falls": (20, 30, 45),
    "swings": (80, 55, 30),
    "dumped": (85, 65),
    "rugged": (90, 75),
    "graduates": (85, 65, 45),
}


@dataclass(frozen=True)
class _Role:
    """One token and its pool."""

    pool: dict[str, Any]
    token: dict[str, Any] = field(default_factory=dict)
    launch: dict[str, Any] = field(default_factory=dict)
    trend: _Trend | None = None
    """Drawn from the seed if not given."""


_SMALL = (
    _Role({"venue": "v2"}),
    _Role({"venue": "v3", "fee": 10_000}),
    _Role({"venue": "v4", "fee": 2500, "tick_spacing": 25}),
    _Role({"venue": "v2"}, {"tax_bps": 500}),
)
_OTHERS = (
    _Role({"venue": "v2"}, {"kind": "unsellable"}, trend="rises"),
    _Role({"venue": "v2"}, {"kind": "swap_back"}),
    _Role({"venue": "v4", "quote": "WETH", "protocol_fee": True}, {"kind": "solady"}),
    _Role({"venue": "pons", "creator_tax_bps": 175}, trend="swings"),
    _Role({"venue": "pons", "creator_tax_bps": 100, "sweeps_itself": True}, trend="graduates"),
)
_NEW_TOKENS = (
    _Role({"venue": "v4", "fee": 10_000}, trend="rugged"),
    _Role({"venue": "v3", "fee": 10_000, "protocol_fee": True}, launch={"one_sided": True}, trend="swings"),
    _Role({"venue": "pons", "creator_tax_bps": 200}, trend="swings"),
    _Role({"venue": "v2"}, {"kind": "reflection"}, trend="dumped"),
)


def seeded_market(seed: int, seconds: int, *, block_every: int = 10, small: bool = False) -> MarketScript:
    """A market that trades for `seconds` after the opening, and for an hour before it.

    A `small` one has four tokens, all launched beforehand: one each on V2, V3 and V4, and a taxed one.
    """
    if seconds < 1:
        raise ValueError(f"a market must last at least a second, got {seconds}")
    writer = _Writer(seed, seconds)
    draw = writer.random
    trends: list[_Trend] = ["rises", "falls", "dumped", "rugged"]
    draw.shuffle(trends)
    for role, trend in zip(_SMALL, trends, strict=True):
        writer.add(role, trend, born=-draw.randint(2 * _HOUR_S, 20 * _HOUR_S))
    if not small:
        for role in _OTHERS:
            writer.add(
                role, role.trend or draw.choice(_QUIET_TRENDS), born=-draw.randint(_HOUR_S, 6 * _HOUR_S)
            )
        writer.add_stock_and_its_memecoin()
        for count in range(2 + seconds // _HOUR_S):
            role, born = _NEW_TOKENS[count % len(_NEW_TOKENS)], draw.randint(0, seconds * 2 // 3)
            writer.add(role, role.trend or "swings", born=born, lives_s=4 * _HOUR_S)
    actions = sorted(writer.actions, key=lambda action: action["at"])
    script = {"tokens": writer.tokens, "pools": writer.pools, "actions": actions}
    return MarketScript.model_validate({"seed": seed, "block_every": block_every} | script)


class _Writer:
    """Only whole numbers are drawn, so that a seed gives the same script on every machine."""

    def __init__(self, seed: int, seconds: int) -> None:
        self.random = random.Random(f"market {seed}")
        self.tokens: dict[str, dict[str, Any]] = {}
        self.pools: dict[str, dict[str, Any]] = {}
        self.actions: list[dict[str, Any]] = []
        self._seconds = seconds
        # A long market trades more slowly, to stay quick to mine.
        self._gap_s = _TRADE_GAP_S * max(1, math.isqrt(seconds // _HOUR_S))

    def add(self, role: _Role, trend: _Trend, *, born: int, lives_s: int | None = None) -> str:
        """Write a token's whole life, and return its name."""
        name = self._declare(role)
        launch = dict(role.launch)
        if not VENUE_TYPES[role.pool["venue"]].is_curve:
            # The owner keeps some of the supply, to sell in a dump.
            drawn = {"depth": Decimal(self.random.randint(15, 120)) / 10, "tokens": "55%"}
            launch = drawn | launch
        self._write(born, "launch", name, **launch)
        depth = Decimal(launch.get("depth", "1.68"))
        end = self._seconds if lives_s is None else min(self._seconds, born + lives_s)
        start = max(born, 0) + 30
        crash_at = start + max(0, end - start) * self.random.randint(15, 85) // 100

        traders = self.random.sample(_TRADERS, 3)
        for position, trader in enumerate(traders):
            # Early buyers, after any opening fee has fallen. Their later sales let the price fall.
            self._buy(born + 20 + position, name, trader, depth * self.random.randint(4, 14) / 100)
        start = max(born + 25, -_HOUR_S)
        if trend in _QUIET_TRENDS:
            self._trade(name, traders, depth, _BUY_CHANCES[trend], start, end)
            return name

        self._trade(name, traders, depth, _BUY_CHANCES[trend], start, crash_at)
        if trend == "rugged":
            self._write(crash_at, "remove_liquidity", name)
        elif trend == "dumped":
            self._write(crash_at, "sell", name, by="owner", amount="all")
            self._trade(name, traders, depth, _BUY_CHANCES["falls"], crash_at, end)
        else:
            self._buy(crash_at, name, "whale", depth * 3)
            self._write(crash_at + 20, "graduate", name)
            self._trade(name, traders, depth * 3, _BUY_CHANCES["swings"], crash_at + 20, end)
        return name

    def add_stock_and_its_memecoin(self) -> None:
        """The memecoin is three hops from ETH: through the stable coin and the stock."""
        token = {"kind": "stock", "name": "Acme Stock Token", "symbol": "ACME", "supply": 10**6}
        launch = {"depth": 400_000, "tokens": 2000}
        stock = self.add(_Role({"venue": "v3", "quote": STABLE}, token, launch), "swings", born=-72 * _HOUR_S)
        pool = {"venue": "v4", "quote": stock, "hook": "dynamic_fee", "fee": 10_000}
        role = _Role(pool, {"kind": "solady_permit2"}, {"depth": self.random.randint(30, 90)})
        self.add(role, "swings", born=-self.random.randint(_HOUR_S, 6 * _HOUR_S))

    def _declare(self, role: _Role) -> str:
        # A token's name reveals neither its kind nor what will happen to it.
        first, last = self.random.choice(FIRST_WORDS), self.random.choice(LAST_WORDS)
        symbol = role.token.get("symbol", f"{first[0]}{last}".upper())
        key = symbol if symbol not in self.tokens else f"{symbol}{len(self.tokens)}"
        self.tokens[key] = {"name": f"{first} {last}"} | role.token
        self.pools[key] = {"token": key} | role.pool
        return key

    def _trade(
        self,
        name: str,
        traders: list[str],
        depth: Decimal,
        buy_chances: tuple[int, ...],
        start: int,
        end: int,
    ) -> None:
        draw, kind = self.random, self.tokens[name].get("kind")
        # A stock's price moves a tenth as much as a memecoin's.
        calm = 10 if kind == "stock" else 1
        at, buy_chance = start, draw.choice(buy_chances)
        while (at := at + draw.randint(1, 2 * self._gap_s * (2 if at < 0 else 1))) < end:
            if draw.randrange(10) == 0:
                buy_chance = draw.choice(buy_chances)
            if draw.randrange(100) < buy_chance or kind == "unsellable":
                size = draw.randint(5, 60) * draw.randint(1, 6)
                self._buy(at, name, draw.choice(traders), depth * size / 10_000 / calm)
            else:
                amount = f"{Decimal(draw.randint(3, 25)) / calm}%"
                self._write(at, "sell", name, by=draw.choice(traders), amount=amount, may_revert=True)

    def _buy(self, at: int, name: str, trader: str, spend: Decimal) -> None:
        self._write(at, "buy", name, by=trader, spend=spend, may_revert=True)

    def _write(self, at: int, do: str, pool: str, **keys: object) -> None:
        self.actions.append({"at": at, "do": do, "pool": pool} | keys)
