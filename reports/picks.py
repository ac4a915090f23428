"""The picks and forecasts of a board's row or of a run. They stand beside its money, and change no place."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from canonical import Json
from prereg import RunOutcome
from prereg.forecasts import ForecastTerm, score_forecast_terms, score_forecasts
from prereg.snapshots import StoredSnapshots
from prereg.standings import SetupStanding

_FIGURES = ("windows", "lead", "lead_lower_bound", "intervals", "held_intervals", "share_held", "money")


def picks_and_forecasts(standing: SetupStanding, terms: Sequence[ForecastTerm]) -> Json:
    """`terms` are of the windows that the setup's evidence counts. A part with no data is null."""
    forecasts, picks = score_forecast_terms(terms), None
    if standing.picks_well:
        found = standing.picks_well.evidence.with_voids
        picks = {"rise": found.mean, "rise_lower_bound": found.lower_bound}
        picks |= {key: getattr(found, key) for key in _FIGURES}
    return {"picks": picks, "forecasts": forecasts and asdict(forecasts)}


def picks_of(copies: Sequence[RunOutcome], snapshots: StoredSnapshots) -> Json:
    """`picks` is None if nothing was held in a scored turn, and `forecasts` if none was given."""
    intervals, forecasts = snapshots.intervals(copies), score_forecasts([copies], snapshots)
    picks = None
    if held := sum(one.held_wei > 0 for one in intervals):
        rise, lead = fmean(one.rise for one in intervals), fmean(one.lead for one in intervals)
        picks = {"rise": rise, "lead": lead, "held": held, "intervals": len(intervals)}
    return {"picks": picks, "forecasts": forecasts and asdict(forecasts)}
