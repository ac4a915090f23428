"""Scores forecasts against what the snapshots then showed, and against the base rate known at the time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from prereg.scores import RunOutcome
from prereg.snapshots import StoredSnapshots

BINS = 10


class _Scored(NamedTuple):
    probability: float
    base_rate: float
    rose: bool


@dataclass(frozen=True, slots=True)
class CalibrationBin:
    """The forecasts that fall in one tenth of the range from 0 to 1."""

    forecasts: int
    mean_probability: float
    share_rose: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ForecastScore:
    """Its figures are None if no forecast could be scored."""

    scored: int
    unscored: int
    """The token had no quote at the start, or one of the two snapshots is missing."""
    brier: float | None
    """The mean of (probability - outcome) squared. Lower is better."""
    base_brier: float | None
    """The same for the base rate, on the same tokens and turns."""
    skill: float | None
    """1 - `brier` / `base_brier`. Above 0, the forecasts beat the base rate."""
    calibration: list[CalibrationBin]


def score_forecasts(
    windows: Sequence[Sequence[RunOutcome]], snapshots: StoredSnapshots
) -> ForecastScore | None:
    """One setup's copies in each window, oldest first. None if they gave no forecast.

    The base rate is the share of listed tokens that rose in the setup's earlier intervals, counting one
    more rise and one more fall, so that it starts at a half.
    """
    given = sum(
        len(turn)
        for own in windows
        for run in own
        for turn in snapshots.forecasts.get(run.run_id, {}).values()
    )
    if not given:
        return None
    scored, rises, seen = list[_Scored](), 1, 2
    for copies in windows:
        for start, end in pairwise(snapshots.of(copies)):
            if end.turn != start.turn + 1:
                continue
            rose = {t: end.ends[t].proceeds_wei > start.starts[t].proceeds_wei for t in start.peers}
            for run in copies:
                said = snapshots.forecasts.get(run.run_id, {}).get(start.turn, {})
                scored += [_Scored(said[t], rises / seen, rose[t]) for t in said if t in rose]
            rises, seen = rises + sum(rose.values()), seen + len(rose)
    brier = fmean((one.probability - one.rose) ** 2 for one in scored) if scored else None
    base = fmean((one.base_rate - one.rose) ** 2 for one in scored) if scored else None
    return ForecastScore(
        scored=len(scored),
        unscored=given - len(scored),
        brier=brier,
        base_brier=base,
        skill=1 - brier / base if base and brier is not None else None,
        calibration=_bins(scored),
    )


def _bins(scored: Sequence[_Scored]) -> list[CalibrationBin]:
    bins = defaultdict(list)
    for one in scored:
        bins[min(int(one.probability * BINS), BINS - 1)].append(one)
    return [
        CalibrationBin(len(own), fmean(one.probability for one in own), fmean(one.rose for one in own))
        for _, own in sorted(bins.items())
    ]
