"""Writes a memecoin market from a seed, in which no rule is expected to make money: generator 2."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from itertools import count
from typing import Any

from chain.sandbox.actions import OWNER
from chain.sandbox.fair_prices import SLOT_S, Bounds, Edge, PricePath, Volatility
from chain.sandbox.script import STABLE, MarketScript
from chain.sandbox.seeded import FIRST_WORDS, LAST_WORDS
from chain.sandbox.specs import PoolSpec
from chain.sandbox.venues import SCRIPTED
from chain.venues.venue import VENUE_TYPES

_HOUR_S = 3600
_LAUNCH_GAP_S = 900
_EARLIER_LAUNCHES = 8
_SUPPLY = Decimal(10**9)
_STOCK = "ACME"

# A move is on average over twice the pool's fee, or providing liquidity would earn more than it loses.
_MEMECOIN = Volatility(
    gap_s=180,
    rises=(4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 60, 100, 150),
    falls=(4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 60, 80, 100),
)
_SHARE_PRICE = Volatility(gap_s=900, rises=(1, 2), falls=(1, 2))

# The owner keeps three quarters of the supply, which is enough to sell a pool down to its floor.
_POOL_SHARE = Decimal("0.25")
_POOL = Bounds(floor=Decimal("0.1"), ceiling=Decimal(10_000), can_be_rugged=True)
_PHANTOM_ETH = Decimal("1.68")
# A curve cannot fall below its launch price, and sells out at 3.5 times its phantom reserve.
_CURVE = Bounds(floor=Decimal("1.01"), ceiling=Decimal("3.5") ** 2, can_be_rugged=False)
_GRADUATED = replace(_POOL, floor=_CURVE.ceiling / 10, can_be_rugged=False)
_OPENING_TAX = Decimal("0.99")  # all that a curve takes from a buy in its first second

_POOLS: tuple[dict[str, Any], ...] = (
    {"venue": "v2"},
    {"venue": "v2"},
    {"venue": "v2"},
    {"venue": "v3", "fee": 3000},
    {"venue": "v3", "fee": 10_000, "protocol_fee": True},
    {"venue": "v4", "fee": 2500, "tick_spacing": 25},
    {"venue": "v4", "fee": 10_000, "quote": "WETH", "protocol_fee": True},
    {"venue": "v4", "fee": 10_000, "quote": _STOCK, "hook": "dynamic_fee"},
    {"venue": "pons"},
    {"venue": "pons", "creator_tax_bps": 100, "sweeps_itself": True},
    {"venue": "pons", "creator_tax_bps": 200},
)
_PLAIN_TOKENS: tuple[dict[str, Any], ...] = ({}, {"kind": "solady"}, {"kind": "solady_permit2"})
_V2_TOKENS = (
    *_PLAIN_TOKENS,
    {"tax_bps": 500},
    {"kind": "swap_back"},
    {"kind": "reflection"},
    {"kind": "unsellable"},
)


def fair_market(seed: int, seconds: int, *, edge: Edge | None = None) -> MarketScript:
    """The seed's market, from an hour before the opening until `seconds` after it.

    A longer market begins with the whole of a shorter one. Without an `edge`, each price is a martingale.
    """
    if seconds < 1:
        raise ValueError(f"a market must last at least a second, got {seconds}")
    # Decimal, unlike float, gives the same digits on every machine.
    with localcontext(Context(prec=28)):
        tokens = [_stock(seed, seconds)]
        for number, born in enumerate(_launch_times(seed), 1):
            if born > seconds:
                break
            tokens.append(_memecoin(seed, number, born, seconds, edge))
    actions = [action for token in tokens for action in token.actions if action["at"] <= seconds]
    script = {
        "seed": seed,
        "tokens": {token.key: token.spec for token in tokens},
        "pools": {token.key: token.pool for token in tokens},
        "actions": sorted(actions, key=lambda action: action["at"]),
    }
    return MarketScript.model_validate(script)


@dataclass
class _Reserves:
    """A constant-product pool, followed here so that a trade is sized without asking the chain."""

    quote: Decimal
    tokens: Decimal
    buy_fee: Decimal
    sell_fee: Decimal
    """`buy_fee` and `sell_fee` are the share of an input that is taken as fees."""
    keeps_fees: bool = False

    def trade(self, ratio: Decimal) -> Decimal:
        """Multiply the price by `ratio`, and return the input that does it: the quote asset, or tokens."""
        buys = ratio > 1
        growth, swapped = (ratio, 1 - self.buy_fee) if buys else (1 / ratio, 1 - self.sell_fee)
        kept = 1 if self.keeps_fees else swapped
        # An input of t times its reserve solves (1 + kept * t) * (1 + swapped * t) = growth.
        root = ((kept - swapped) ** 2 + 4 * kept * swapped * growth).sqrt()
        t = (root - kept - swapped) / (2 * kept * swapped)
        paid, received = 1 + kept * t, 1 / (1 + swapped * t)
        amount = t * (self.quote if buys else self.tokens)
        self.quote *= paid if buys else received
        self.tokens *= received if buys else paid
        return round(amount, 12)


class _Token:
    """One token, its pool and their actions. Its owner makes every trade, being exempt from its taxes."""

    def __init__(self, key: str, spec: dict[str, Any], pool: dict[str, Any], path: PricePath) -> None:
        self.key, self.spec = key, spec
        self.pool: dict[str, Any] = pool | {"token": key}
        self.actions: list[dict[str, Any]] = []
        self._path = path

    def trade_on_pool(self, born: int, end: int, depth: Decimal, tokens: Decimal, bounds: Bounds) -> None:
        """Launch it on Uniswap, and trade it until `end`."""
        pool = PoolSpec.model_validate(self.pool)
        fee = Decimal(pool.fee) / 10**6
        if pool.protocol_fee and (added := SCRIPTED[pool.venue].added_protocol_fee):
            fee += added * (1 - fee)
        self._write(born, "launch", depth=depth, tokens=tokens)
        # The first trade comes after any opening fee has fallen.
        keeps_fees = not VENUE_TYPES[pool.venue].sets_fee_aside
        self._trade(_Reserves(depth, tokens, fee, fee, keeps_fees=keeps_fees), born + 20, end, bounds)

    def trade_on_curve(self, born: int, end: int, opening_price: Decimal) -> None:
        """Launch it on a curve, and trade it until `end`, through its graduation if it sells out."""
        fee = Decimal(100 + self.pool.get("creator_tax_bps", 0)) / 10_000
        curve = _Reserves(_PHANTOM_ETH, _SUPPLY, _OPENING_TAX, Decimal(0))
        self._write(born, "launch")
        # A buyer at the launch price could not lose, so the owner buys in the second of the launch.
        self._write(born, "buy", by=OWNER, spend=curve.trade(opening_price))
        self._path.move(born, opening_price)
        curve.buy_fee = fee
        last = self._trade(curve, born + 20, end, _CURVE)
        if self._path.price == _CURVE.ceiling:
            # The curve refunds what it does not need of this buy, which clears the rounding of the last.
            self._write(last, "buy", by=OWNER, spend=_PHANTOM_ETH * 3, may_revert=True)
            self._write(last, "graduate")
            real = curve.quote - _PHANTOM_ETH
            pool = _Reserves(real, curve.tokens * real / curve.quote, Decimal(0), Decimal(0))
            self._trade(pool, last, end, _GRADUATED)

    def _trade(self, reserves: _Reserves, start: int, end: int, bounds: Bounds) -> int:
        """Write the path's trades, and return the time of the last."""
        at, before = start, self._path.price
        for at in self._path.trades(max(start, -_HOUR_S), end, bounds):
            price = self._path.price
            if not price:
                self._write(at, "remove_liquidity")
            else:
                side, key = ("buy", "spend") if price > before else ("sell", "amount")
                if amount := reserves.trade(price / before):
                    # The sandbox fetches no receipt for a trade that may revert, which makes it quicker.
                    self._write(at, side, by=OWNER, may_revert=True, **{key: amount})
            before = price
        return at

    def _write(self, at: int, do: str, **keys: object) -> None:
        self.actions.append({"at": at, "do": do, "pool": self.key} | keys)


def _launch_times(seed: int) -> Iterator[int]:
    draw = random.Random(f"fair market {seed}: launches")
    # Half of the earlier launches are under an hour old.
    ages = (draw.randint(60, _HOUR_S * (20 if number % 2 else 1)) for number in range(_EARLIER_LAUNCHES))
    yield from sorted(-age // SLOT_S * SLOT_S for age in ages)
    for at in count(0, SLOT_S):
        if draw.randrange(_LAUNCH_GAP_S * _slowness(at) // SLOT_S) == 0:
            yield at


def _slowness(at: int) -> int:
    """From its fourth hour on a market slows down, to stay quick to mine."""
    return max(1, math.isqrt(max(at, 0) // _HOUR_S))


def _stock(seed: int, seconds: int) -> _Token:
    """It is quoted in the stable coin, so a memecoin that is quoted in it is three hops from ETH."""
    born, spec = -72 * _HOUR_S, {"kind": "stock", "name": "Acme Stock Token", "supply": 10**6}
    path = PricePath(random.Random(f"fair market {seed}: stock"), born, _SHARE_PRICE, None)
    token = _Token(_STOCK, spec, {"venue": "v3", "quote": STABLE}, path)
    token.trade_on_pool(born, seconds, Decimal(400_000), Decimal(2000), _POOL)
    return token


def _memecoin(seed: int, number: int, born: int, seconds: int, edge: Edge | None) -> _Token:
    # A token's visible traits and its prices use separate random generators, as does each other token.
    draw = random.Random(f"fair market {seed}: token {number}")
    prices = random.Random(f"fair market {seed}: prices {number}")
    first, last, pool = draw.choice(FIRST_WORDS), draw.choice(LAST_WORDS), draw.choice(_POOLS)
    venue = VENUE_TYPES[pool["venue"]]
    kind = draw.choice(_PLAIN_TOKENS if venue.is_curve or venue.range_topics else _V2_TOKENS)
    symbol, slowness = f"{first[0]}{last}".upper(), _slowness(born)
    path = PricePath(prices, born, replace(_MEMECOIN, gap_s=_MEMECOIN.gap_s * slowness), edge)
    token = _Token(f"{symbol}-{number}", {"name": f"{first} {last}", "symbol": symbol} | kind, pool, path)
    end = min(seconds, max(born, 0) + draw.randint(2 * _HOUR_S, 6 * _HOUR_S) * slowness)
    if venue.is_curve:
        token.trade_on_curve(born, end, Decimal(draw.randint(15, 40)) / 10)
    else:
        # One ETH buys about fifteen of the stock.
        depth = Decimal(draw.randint(15, 120)) / 10 * (15 if pool.get("quote") == _STOCK else 1)
        token.trade_on_pool(born, end, depth, _SUPPLY * _POOL_SHARE, _POOL)
    return token
