"""The question `picks_well`: do a setup's holdings rise, and by more than the listed tokens, before costs?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Self

import numpy as np

from prereg.claims import Evidence, Pairing, window_score
from prereg.evidence import Floats, e_path, lower_bound, present_p
from prereg.snapshots import Interval, StoredSnapshots


@dataclass(frozen=True, slots=True, kw_only=True)
class PicksEvidence(Evidence):
    """`mean`, `median` and `lower_bound` are of the rise in one interval, and `lead` is the mean lead.

    `scores` holds each window's mean rise, and `e_path` the smaller of the two e-values after each window.
    """

    lead_lower_bound: float | None
    e_rise: float
    e_lead: float
    intervals: int
    held_intervals: int
    share_held: float | None
    """The mean share of the copies' stakes that was in tokens."""
    money: float | None
    """The mean return in a window, after trading costs and before compute."""

    @property
    def clears_floor(self) -> bool:
        """The question has no noise floor."""
        return True

    def under_first_method(self) -> Self:
        """The question is newer than that method."""
        return self


def window_e_values(windows: Sequence[Sequence[Interval]]) -> tuple[Floats, Floats]:
    """The e-values of the rise and of the lead, at the end of each window."""
    ends = np.cumsum([len(window) for window in windows], dtype=int)
    series = [[one.rise for w in windows for one in w], [one.lead for w in windows for one in w]]
    # The leading 0 gives an e-value of 1 before the first interval.
    rise, lead = (e_path([0.0, *scores])[ends] for scores in series)
    return rise, lead


def weigh_picks(
    pairings: Sequence[Pairing], *, snapshots: StoredSnapshots, alpha: float = 0.05
) -> PicksEvidence:
    """Both the rise and the lead must pass, so the two need no correction between them."""
    windows = [snapshots.intervals(pairing.own) for pairing in pairings]
    rises, leads = [one.rise for w in windows for one in w], [one.lead for w in windows for one in w]
    shares = [
        one.held_wei / sum(run.stake_wei or 0 for run in pairing.own)
        for pairing, window in zip(pairings, windows, strict=True)
        for one in window
    ]
    e_rise, e_lead = window_e_values(windows)
    path = np.minimum(e_rise, e_lead)
    missing = Counter("no_snapshot" for one in pairings if not snapshots.closed(one.own) for _ in one.own)
    return PicksEvidence(
        window_ids=tuple(pairing.window.window_id for pairing in pairings),
        scores=tuple(fmean(one.rise for one in window) if window else 0.0 for window in windows),
        e_path=tuple(path.tolist()),
        p=present_p(path),
        mean=fmean(rises) if rises else None,
        median=median(rises) if rises else None,
        lower_bound=lower_bound(rises, alpha=alpha) if rises else None,
        lead=fmean(leads) if leads else None,
        lead_lower_bound=lower_bound(leads, alpha=alpha) if leads else None,
        floor=None,
        runs=sum(len(pairing.own) for pairing in pairings),
        missing=dict(missing),
        e_rise=float(e_rise[-1]) if windows else 1.0,
        e_lead=float(e_lead[-1]) if windows else 1.0,
        intervals=len(rises),
        held_intervals=sum(share > 0 for share in shares),
        share_held=fmean(shares) if shares else None,
        money=fmean([window_score(one.own) for one in pairings]) if pairings else None,
    )
