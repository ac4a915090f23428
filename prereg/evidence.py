"""The arithmetic of evidence: the betting test, its bound, the noise floor and Holm's correction."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Spread: TypeAlias = tuple[int, float | None]
"""How many copies one side had in a window, and the variance of their scores if it had two."""

BETS = (0.1, 0.3, 0.6, 1.0)
"""Four bankrolls each stake one of these shares on every window. The e-value is their mean."""
_BETS = np.array(BETS)
FLOOR_Z = 1.96
_LARGEST_LOG = 700.0


def log_growth(scores: ArrayLike, loss: float = 1.0, mean: float = 0.0) -> Floats:
    """Each bankroll's log growth in each window, when betting against `mean`. The bets are the last axis."""
    return np.asarray(_log_staked(scores, loss) - np.log(loss + _BETS * mean))


def _log_staked(scores: ArrayLike, loss: float) -> Floats:
    staked = loss + np.asarray(scores, dtype=np.float64)[..., np.newaxis] * _BETS
    with np.errstate(divide="ignore"):  # A total loss ends the bankroll that staked everything.
        return np.asarray(np.log(np.maximum(staked, 0.0)))


def e_value(log_bankrolls: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(log_bankrolls, _LARGEST_LOG)).mean(axis=-1))


def e_path(scores: ArrayLike, loss: float = 1.0) -> Floats:
    """The e-value after each window, for the null that the mean is at most 0. No score is below `-loss`."""
    return e_value(log_growth(scores, loss).cumsum(axis=-2))


def present_p(path: ArrayLike) -> float:
    """A p-value for all the windows played. It stays valid however often it is checked."""
    return 1.0 / float(np.max(np.asarray(path)[-1:], initial=1.0))


def p_value(path: ArrayLike) -> float:
    """The first method's p-value, from the highest e-value. It tests only the windows up to that peak."""
    return 1.0 / float(np.max(path, initial=1.0))


def lower_bound(scores: Sequence[float], loss: float = 1.0, alpha: float = 0.05) -> float:
    """The mean at which the e-value is 1 / alpha: one point of a lower confidence sequence."""
    low, high = -loss, max([-loss, *scores])
    staked = _log_staked(scores, loss).sum(axis=0)
    # The e-value falls as the mean rises. Bisection needs no finite value at either end, and errs low.
    while high - low > 1e-12 * max(1.0, abs(high)):
        middle = (low + high) / 2
        if e_value(staked - len(scores) * np.log(loss + _BETS * middle)) >= 1 / alpha:
            low = middle
        else:
            high = middle
    return low


def fewest_windows(score: float, threshold: float, loss: float = 1.0) -> int:
    """Windows until the e-value reaches `threshold`, if each had this positive score."""
    growth = log_growth(score, loss)
    enough = math.ceil(math.log(threshold * len(BETS)) / growth.max())
    return bisect_left(range(enough + 1), True, key=lambda n: bool(e_value(n * growth) >= threshold))


def win_score(own: Sequence[Fraction | float], other: Sequence[Fraction | float]) -> float:
    """Wins minus losses, as a share of all pairs. The share of wins is (1 + this) / 2."""
    ordered = sorted(other)
    lead = sum(bisect_left(ordered, score) - (len(ordered) - bisect_right(ordered, score)) for score in own)
    return lead / (len(own) * len(ordered))


def spread(copies: Sequence[float]) -> Spread:
    return len(copies), float(np.var(copies, ddof=1)) if len(copies) > 1 else None


def noise_floor(*sides: Sequence[Sequence[float]]) -> float | None:
    """How far a mean, or a difference of two, moves by the luck of the copies alone.

    A side is its copies' scores in each window. A window with one copy borrows the side's mean variance;
    the floor is unknown if a side never had two.
    """
    return floor_of_spreads([[spread(copies) for copies in side] for side in sides])


def floor_of_spreads(sides: Sequence[Sequence[Spread]]) -> float | None:
    total = 0.0
    for side in sides:
        known = [variance for _, variance in side if variance is not None]
        if not known:
            return None
        usual = statistics.fmean(known)
        total += sum((usual if variance is None else variance) / copies for copies, variance in side)
    return FLOOR_Z * math.sqrt(total) / len(sides[0]) if sides else None


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Adjusted p-values. In a larger `family`, the members left out count as p = 1."""
    size, highest = max(family, len(p_values)), 0.0
    adjusted = [1.0] * len(p_values)
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (size - place) * p_values[index]))
    return adjusted
