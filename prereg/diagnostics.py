"""Figures that describe a board and decide nothing: the deflated Sharpe ratio and rank stability."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from prereg.claims import true_score
from prereg.evidence import Floats
from prereg.scores import RunOutcome
from prereg.stored_windows import independent

_NORMAL = statistics.NormalDist()
_RESAMPLES = 200


def sharpe(returns: Sequence[float]) -> float | None:
    """The mean return per window over its standard deviation. None if under 3 windows, or constant."""
    spread = statistics.stdev(returns) if len(returns) > 2 else 0.0
    return statistics.fmean(returns) / spread if spread > 1e-12 else None


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The best Sharpe ratio to expect among this many setups with no skill."""
    if trials < 2:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def deflated_sharpe(
    ratio: float, *, observations: int, benchmark: float, skewness: float, kurtosis: float
) -> float | None:
    """Bailey and López de Prado's probability that the true ratio is above `benchmark`."""
    variance = 1 - skewness * ratio + (kurtosis - 1) / 4 * ratio**2
    if variance <= 0:
        return None
    return _NORMAL.cdf((ratio - benchmark) * math.sqrt((observations - 1) / variance))


def deflated_sharpe_of(returns: Sequence[float], trials: int, variance: float | None) -> float | None:
    """`variance` is that of the setups' ratios. If it is missing, the variance under no skill is used."""
    ratio = sharpe(returns)
    if ratio is None:
        return None
    standard = (np.array(returns) - np.mean(returns)) / np.std(returns)
    return deflated_sharpe(
        ratio,
        observations=len(returns),
        benchmark=luckiest_sharpe(trials, 1 / (len(returns) - 1) if variance is None else variance),
        skewness=float(np.mean(standard**3)),
        kurtosis=float(np.mean(standard**4)),
    )


@dataclass(frozen=True, slots=True)
class Agreement:
    """Kendall's tau-b between two rankings, and its 95% interval from resampling windows."""

    tau: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Stability:
    """How well two seasons agree on the ranks of setups that played in both. None means too little data."""

    setups: int
    between: Agreement | None
    within_first: Agreement | None
    """Agreement between the first season's odd and even windows, which differ only by noise."""
    within_second: Agreement | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def kendall_tau(first: Floats, second: Floats) -> float | None:
    """Tau-b over the places that both know. None if fewer than three, or if either is all ties."""
    from scipy.stats import kendalltau

    known = ~(np.isnan(first) | np.isnan(second))
    if known.sum() < 3:
        return None
    tau = float(kendalltau(first[known], second[known], method="asymptotic").statistic)
    return None if math.isnan(tau) else tau


def rank_stability(first: Sequence[RunOutcome], second: Sequence[RunOutcome]) -> Stability:
    """Compare two seasons of one board. A changed harness is another setup, so it is in only one."""
    return stability_of_means(_means(first), _means(second))


def stability_of_means(*seasons: list[dict[str, float]]) -> Stability:
    """From each setup's mean score in each counted window of two seasons."""
    shared = sorted(
        set.intersection(*({setup for window in season for setup in window} for season in seasons))
    )
    if len(shared) < 3:
        return Stability(len(shared), None, None, None)
    one, two = (_ranks(season, shared) for season in seasons)
    halves = [_agreement(ranks[::2], ranks[1::2]) for ranks in (one, two)]
    return Stability(len(shared), _agreement(one, two), *halves)


def _means(runs: Sequence[RunOutcome]) -> list[dict[str, float]]:
    """For each window that counts, each setup's mean score."""
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.role == "bot" and not run.void and (score := true_score(run)) is not None:
            scores[run.window_id][run.setup_id].append(float(score))
    return [
        {setup: statistics.fmean(copies) for setup, copies in scores[window.window_id].items()}
        for window in independent(run.window for run in runs)
    ]


def _ranks(season: list[dict[str, float]], setups: list[str]) -> Floats:
    """Ranks by window and setup, scaled from 0 to 1. NaN means that the setup did not play."""
    from scipy.stats import rankdata

    means = np.array([[window.get(setup, np.nan) for setup in setups] for window in season])
    present = (~np.isnan(means)).sum(axis=1)
    ranks = rankdata(means[present > 1], axis=1, nan_policy="omit") if (present > 1).any() else means[:0]
    return np.asarray((ranks - 1) / (present[present > 1, np.newaxis] - 1))


def _agreement(one: Floats, two: Floats) -> Agreement | None:
    def mean_ranks(ranks: Floats) -> Floats:
        played = (~np.isnan(ranks)).sum(axis=0)
        # Rounded, so that the order of a sum cannot break a tie.
        return np.asarray(np.nansum(ranks, axis=0) / np.where(played, played, np.nan)).round(12)

    tau = kendall_tau(mean_ranks(one), mean_ranks(two))
    if tau is None or min(len(one), len(two)) < 2:
        return None
    rng = np.random.default_rng(0)
    resampled = [
        kendall_tau(*(mean_ranks(rng.choice(ranks, len(ranks))) for ranks in (one, two)))
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile([tau, *(value for value in resampled if value is not None)], [0.025, 0.975])
    return Agreement(tau, float(low), float(high))
