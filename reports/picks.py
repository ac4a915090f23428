"""A board row's picks and forecasts. They stand beside its money, and never change its place."""

from collections.abc import Sequence
from dataclasses import asdict

from canonical import Json
from prereg.forecasts import ForecastTerm, score_forecast_terms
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
