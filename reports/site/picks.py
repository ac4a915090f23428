"""The picks and forecasts of one run, or of one setup's copies in one window."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from canonical import Json
from prereg import RunOutcome
from prereg.forecasts import score_forecasts
from prereg.snapshots import StoredSnapshots


def picks_of(copies: Sequence[RunOutcome], snapshots: StoredSnapshots) -> Json:
    """`picks` is None if nothing was held in a scored turn, and `forecasts` if none was given."""
    intervals, forecasts = snapshots.intervals(copies), score_forecasts([copies], snapshots)
    picks = None
    if held := sum(one.held_wei > 0 for one in intervals):
        rise, lead = fmean(one.rise for one in intervals), fmean(one.lead for one in intervals)
        picks = {"rise": rise, "lead": lead, "held": held, "intervals": len(intervals)}
    return {"picks": picks, "forecasts": forecasts and asdict(forecasts)}
