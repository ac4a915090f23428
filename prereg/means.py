"""Means over windows with their intervals: of one series, of a paired difference, and of a board's setups.

The intervals are Student's, with the window as the unit. They describe the windows seen and decide nothing:
they hold for one look only, and are too narrow while a rare loss or jackpot has not yet happened.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from prereg.evidence import Floats

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean and its interval. With one window, the interval's ends are None."""

    mean: float
    low: float | None
    high: float | None
    windows: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def mean_interval(values: Sequence[float], level: float = 0.95) -> Estimate | None:
    """The mean of one value for each window. None if there is no window."""
    if not values:
        return None
    mean = float(np.mean(values))
    return _estimate(mean, (np.array(values) - mean) / len(values), len(values), level)


def paired_difference(
    first: Mapping[_Key, float], second: Mapping[_Key, float], level: float = 0.95
) -> Estimate | None:
    """The mean of first less second, over the windows that both have. None if they share none."""
    return mean_interval([value - second[key] for key, value in first.items() if key in second], level)


def adjusted_means(scores: Mapping[_Key, Mapping[str, float]], level: float = 0.95) -> dict[_Key, Estimate]:
    """Each setup's mean as if it had played every window, from its score in each window that it did play.

    A score is fitted by least squares as a setup's effect plus a window's, and the windows' effects average
    0. If all played the same windows, this is the plain mean. Setups that no chain of shared windows links
    are fitted apart.
    """
    found: dict[_Key, Estimate] = {}
    for setups in _linked(scores):
        windows = list(dict.fromkeys(window for setup in setups for window in scores[setup]))
        table = np.array([[scores[setup].get(window, np.nan) for window in windows] for setup in setups])
        for setup, mean, errors in zip(setups, *_fit(table), strict=True):
            found[setup] = _estimate(float(mean), errors, len(scores[setup]), level)
    return found


def _linked(scores: Mapping[_Key, Mapping[str, float]]) -> list[list[_Key]]:
    groups: list[tuple[list[_Key], set[str]]] = []
    for setup in (one for one in scores if scores[one]):
        setups, windows, apart = [setup], set(scores[setup]), []
        for others, theirs in groups:
            if theirs.isdisjoint(scores[setup]):
                apart.append((others, theirs))
            else:
                setups, windows = others + setups, theirs | windows
        groups = [*apart, (setups, windows)]
    return [setups for setups, _ in groups]


def _fit(table: Floats) -> tuple[Floats, Floats]:
    """The setups' means, and each window's part in their errors. A row is a setup, and NaN is not played."""
    played, scores = ~np.isnan(table), np.nan_to_num(table)
    shares = played / played.sum(axis=0)
    # The normal equations without the windows' effects. Adding 1 throughout makes the solution sum to 0.
    equations = np.diag(played.sum(axis=1)) - shares @ played.T + 1
    effects = np.linalg.solve(equations, (played * (scores - (shares * scores).sum(axis=0))).sum(axis=1))
    rest = scores - effects[:, np.newaxis]
    levels = (shares * rest).sum(axis=0)
    errors = np.linalg.solve(equations, played * (rest - levels))
    errors += (levels - levels.mean()) / len(levels) - shares.mean(axis=1) @ errors
    # Rounded, so that the order of a sum cannot break a tie.
    return (effects + levels.mean()).round(13) + 0.0, np.asarray(errors, dtype=np.float64)


def _estimate(mean: float, errors: Floats, windows: int, level: float) -> Estimate:
    if windows < 2:
        return Estimate(mean, None, None, windows)
    from scipy.special import stdtrit

    error = np.sqrt((errors**2).sum() * windows / (windows - 1))
    reach = float(stdtrit(windows - 1, (1 + level) / 2) * error)
    return Estimate(mean, mean - reach, mean + reach, windows)
