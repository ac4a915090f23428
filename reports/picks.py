"""A board row's picks and forecasts. They stand beside its money, and never change its place."""

from collections.abc import Sequence
from dataclasses import asdict

from canonical import Json
from prereg import RunOutcome
from prereg.forecasts import score_forecasts
from prereg.snapshots import StoredSnapshots
from prereg.standings import SetupStanding
from reports.grouping import grouped

_FIGURES = ("windows", "lead", "lead_lower_bound", "intervals", "held_intervals", "share_held", "money")


def picks_and_forecasts(
    standing: SetupStanding, runs: Sequence[RunOutcome], snapshots: StoredSnapshots
) -> Json:
    """`runs` are the setup's in the windows that its evidence counts. A part with no data is null."""
    by_name = grouped(runs, lambda run: (run.window_id, run.name))
    forecasts, picks = score_forecasts(list(by_name.values()), snapshots), None
    if standing.picks_well:
        found = standing.picks_well.evidence.with_voids.to_json()
        picks = {"rise": found["mean"], "rise_lower_bound": found["lower_bound"]}
        picks |= {key: found[key] for key in _FIGURES}
    return {"picks": picks, "forecasts": forecasts and asdict(forecasts)}
