"""Scores forecasts against what the snapshots then showed, and against the base rate known at the time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import fsum
from typing import NamedTuple

from prereg.scores import RunOutcome
from prereg.snapshots import StoredSnapshots

BINS = 10


class ForecastTerm(NamedTuple):
    """What one setup's copies in one window add to the score of its forecasts."""

    given: int
    squared_errors: float
    bins: dict[int, tuple[int, float, int]]
    """By tenth: how many forecasts, the sum of their probabilities, and how many of their tokens rose."""
    intervals: list[tuple[int, int, int, int]]
    """The forecasts scored and how many of them rose, then the same for the listed tokens.

    An interval with no forecast is added to the one before it, since it only moves the later base rate.
    """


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
    """One setup's copies in each window, oldest first. None if they gave no forecast."""
    return score_forecast_terms([forecast_term(copies, snapshots) for copies in windows])


def forecast_term(copies: Sequence[RunOutcome], snapshots: StoredSnapshots) -> ForecastTerm:
    forecasts = [snapshots.forecasts.get(run.run_id, {}) for run in copies]
    bins, intervals = defaultdict(list), list[tuple[int, int, int, int]]()
    for start, end in pairwise(snapshots.of(copies)):
        if end.turn != start.turn + 1:
            continue
        rose = {t: end.ends[t].proceeds_wei > start.starts[t].proceeds_wei for t in start.peers}
        scored = [(p, rose[t]) for own in forecasts for t, p in own.get(start.turn, {}).items() if t in rose]
        for one in scored:
            bins[min(int(one[0] * BINS), BINS - 1)].append(one)
        count, right, seen, rises = (0, 0, 0, 0) if scored or not intervals else intervals.pop()
        count, right = count + len(scored), right + sum(up for _, up in scored)
        intervals.append((count, right, seen + len(rose), rises + sum(rose.values())))
    return ForecastTerm(
        given=sum(len(turn) for own in forecasts for turn in own.values()),
        squared_errors=fsum((p - up) ** 2 for own in bins.values() for p, up in own),
        bins={n: (len(own), fsum(p for p, _ in own), sum(up for _, up in own)) for n, own in bins.items()},
        intervals=intervals,
    )


def score_forecast_terms(terms: Sequence[ForecastTerm]) -> ForecastScore | None:
    """The base rate is the share of listed tokens that rose in the setup's earlier intervals.

    It counts one more rise and one more fall, so that it starts at a half.
    """
    if not (given := sum(term.given for term in terms)):
        return None
    bins, base_errors, scored, rises, seen = defaultdict(list), [], 0, 1, 2
    for term in terms:
        for number, own in term.bins.items():
            bins[number].append(own)
        for count, rose, listed, listed_rose in term.intervals:
            base_errors.append(rose * (1 - rises / seen) ** 2 + (count - rose) * (rises / seen) ** 2)
            scored, rises, seen = scored + count, rises + listed_rose, seen + listed
    brier = fsum(term.squared_errors for term in terms) / scored if scored else None
    base = fsum(base_errors) / scored if scored else None
    totals = (map(fsum, zip(*own, strict=True)) for _, own in sorted(bins.items()))
    return ForecastScore(
        scored=scored,
        unscored=given - scored,
        brier=brier,
        base_brier=base,
        skill=1 - brier / base if base and brier is not None else None,
        calibration=[CalibrationBin(int(count), said / count, rose / count) for count, said, rose in totals],
    )
