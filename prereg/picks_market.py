"""An invented market of 30 tokens, turn by turn, for simulating `picks_well`. None of it is market data."""

import math
from dataclasses import dataclass

import numpy as np

from prereg.evidence import Floats, log_growth

TURNS = 6
# Ordinary, quiet, rug-prone and volatile tokens, in that order. The figures are for a sixth of a window.
_KINDS = (24, 2, 2, 2)
ORDINARY, QUIET, RUG_PRONE, VOLATILE = 0, 24, 26, 28
_SPREADS = np.repeat([0.1, 0.003, 0.01, 0.3], _KINDS)
_RUG_CHANCES = np.repeat([0.005, 0, 0.03, 0.005], _KINDS)
_JACKPOT_CHANCES, _JACKPOT = np.repeat([0.002, 0, 0, 0.005], _KINDS), 4.0
_BETAS = np.repeat([1, 0, 1, 2], _KINDS)
"""How far each token follows the market."""
_MARKET_SPREAD = 0.02


@dataclass(frozen=True, slots=True)
class InventedTurns:
    """Each array is by turn and token."""

    prices: Floats
    """The growth of the pool's price."""
    quotes: Floats
    """The growth of the reference sale."""


def draw_prices(rng: np.random.Generator, count: int, *, drift: float = 0.0, turns: int = TURNS) -> Floats:
    """Price growths in `count` turns. A window is about as volatile however many `turns` it has."""
    length, size = TURNS / turns, (count, len(_SPREADS))
    moves = _SPREADS * rng.standard_normal(size) + _BETAS * _MARKET_SPREAD * rng.standard_normal((count, 1))
    lots = rng.random(size) / length
    jumps = np.where(
        lots < _RUG_CHANCES, 0.0, np.where(lots < _RUG_CHANCES + _JACKPOT_CHANCES, _JACKPOT, 1.0)
    )
    growths = np.exp(moves * math.sqrt(length)) * jumps
    # Each token's mean in the sample is made exactly its expected growth.
    return np.asarray(growths / growths.mean(axis=0) * (1 + _BETAS * drift))


def quoted(prices: Floats, sale_share: Floats | float = 0.01) -> InventedTurns:
    """In constant-product pools, for a sale that is worth this share of each pool's ETH at the start."""
    return InventedTurns(prices, prices * (1 + sale_share) / (1 + sale_share * np.sqrt(prices)))


def window_steps(held: Floats, peers: Floats, turns: int = TURNS) -> Floats:
    """As `picks_power.steps_of` gives, from each turn's growth of the holdings and of the peers."""
    scores = np.column_stack([held - 1, np.maximum(held - peers.mean(axis=1), -1.0)])
    return np.asarray(log_growth(scores.reshape(-1, turns, 2)).sum(axis=1))


def edge_in_a_turn(edge: float, turns: int) -> float:
    return float((1 + edge) ** (1 / turns) - 1)


def with_edge(
    rng: np.random.Generator, edge: float, *, tokens: int = 1, turns: int = TURNS, count: int = 60_000
) -> InventedTurns:
    """About `count` turns in which the first `tokens` tokens are expected to gain `edge` in a window."""
    prices = draw_prices(rng, count // turns * turns, turns=turns)
    prices[:, :tokens] *= 1 + edge_in_a_turn(edge, turns)
    return quoted(prices)


def capped(market: InventedTurns) -> Floats:
    """Each token's growth as a holding."""
    return np.minimum(market.prices, market.quotes)
