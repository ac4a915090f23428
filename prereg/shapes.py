"""Invented returns, shaped like those of young tokens, for simulating a test. None is market data."""

import math
from typing import Literal, TypeAlias, get_args

import numpy as np

from prereg.evidence import Floats

Shape: TypeAlias = Literal["skewed", "lottery", "rug", "barely_trades"]

SHAPES: tuple[Shape, ...] = get_args(Shape)
_COMMON_PICK = 0.7
_WINDOW_SPREAD = 0.05
_SKEWED_SPREAD = 0.42
_JACKPOT_CHANCE, _JACKPOT = 0.03, (4.0, 11.0)
_RUG_CHANCE = 1 / 21
_TRADE_CHANCE = 0.15


def draw_copies(rng: np.random.Generator, shape: Shape, edge: float, windows: int, copies: int) -> Floats:
    """A matrix of returns, by window and copy, with expectation `edge`. Copies often make the same pick."""
    own, common = _picks(rng, shape, edge, (windows, copies)), _picks(rng, shape, edge, (windows, 1))
    gross = np.where(rng.random((windows, copies)) < _COMMON_PICK, common, own)
    if shape != "barely_trades":
        gross *= _lognormal(rng, _WINDOW_SPREAD, (windows, 1))
    return gross - 1


def draw_random_traders(rng: np.random.Generator, shape: Shape, windows: int, traders: int) -> Floats:
    """Returns with no edge and no shared pick."""
    return _picks(rng, shape, 0.0, (windows, traders)) - 1


def _picks(rng: np.random.Generator, shape: Shape, edge: float, size: tuple[int, int]) -> Floats:
    """Gross returns (final value / stake) with a mean of 1 + `edge`."""
    if shape == "skewed":
        return (1 + edge) * _lognormal(rng, _SKEWED_SPREAD, size)
    lot = rng.random(size)
    if shape == "lottery":
        blank = (
            (1 - _JACKPOT_CHANCE * sum(_JACKPOT) / 2) / (1 - _JACKPOT_CHANCE) * _lognormal(rng, 0.27, size)
        )
        return (1 + edge) * np.where(lot < _JACKPOT_CHANCE, rng.uniform(*_JACKPOT, size), blank)
    if shape == "rug":
        return np.where(lot < _RUG_CHANCE, 0.0, (1 + edge) / (1 - _RUG_CHANCE) * _lognormal(rng, 0.02, size))
    traded = (1 + edge / _TRADE_CHANCE) * _lognormal(rng, _SKEWED_SPREAD, size)
    return np.where(lot < _TRADE_CHANCE, traded, 1.0)


def _lognormal(rng: np.random.Generator, spread: float, size: tuple[int, int]) -> Floats:
    """Lognormal samples with a mean of 1 and a standard deviation of `spread`."""
    variance = math.log1p(spread**2)
    return rng.lognormal(-variance / 2, math.sqrt(variance), size)
