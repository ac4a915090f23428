"""The question `picks_well`: do a setup's holdings rise, and by more than the listed tokens, before costs?"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple, Self

import numpy as np

from prereg.claims import Evidence, Pairing, window_score
from prereg.evidence import e_path, lower_bound, present_p
from prereg.snapshots import StoredSnapshots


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


class PicksTerm(NamedTuple):
    """What one window adds to the evidence. The lists have one value for each interval."""

    window_id: str
    rises: list[float]
    leads: list[float]
    shares_held: list[float]
    runs: int
    closed: bool
    money: float


def picks_term(pairing: Pairing, snapshots: StoredSnapshots) -> PicksTerm:
    found, stakes_wei = snapshots.intervals(pairing.own), sum(run.stake_wei or 0 for run in pairing.own)
    return PicksTerm(
        pairing.window.window_id,
        rises=[one.rise for one in found],
        leads=[one.lead for one in found],
        shares_held=[one.held_wei / stakes_wei for one in found],
        runs=len(pairing.own),
        closed=snapshots.closed(pairing.own),
        money=window_score(pairing.own),
    )


def weigh_picks_terms(terms: Sequence[PicksTerm], *, alpha: float = 0.05) -> PicksEvidence:
    """Both the rise and the lead must pass, so the two need no correction between them."""
    rises = [rise for term in terms for rise in term.rises]
    leads = [lead for term in terms for lead in term.leads]
    shares = [share for term in terms for share in term.shares_held]
    ends = np.cumsum([len(term.rises) for term in terms], dtype=int)
    # The leading 0 gives an e-value of 1 before the first interval.
    e_rise, e_lead = (e_path([0.0, *scores])[ends] for scores in (rises, leads))
    path, unclosed = np.minimum(e_rise, e_lead), sum(term.runs for term in terms if not term.closed)
    return PicksEvidence(
        window_ids=tuple(term.window_id for term in terms),
        scores=tuple(fmean(term.rises) if term.rises else 0.0 for term in terms),
        e_path=tuple(path.tolist()),
        p=present_p(path),
        mean=fmean(rises) if rises else None,
        median=median(rises) if rises else None,
        lower_bound=lower_bound(rises, alpha=alpha) if rises else None,
        lead=fmean(leads) if leads else None,
        lead_lower_bound=lower_bound(leads, alpha=alpha) if leads else None,
        floor=None,
        runs=sum(term.runs for term in terms),
        missing={"no_snapshot": unclosed} if unclosed else {},
        e_rise=float(e_rise[-1]) if terms else 1.0,
        e_lead=float(e_lead[-1]) if terms else 1.0,
        intervals=len(rises),
        held_intervals=sum(share > 0 for share in shares),
        share_held=fmean(shares) if shares else None,
        money=fmean([term.money for term in terms]) if terms else None,
    )
