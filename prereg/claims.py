"""Tests one claim over many windows. Every run counts, and missing data counts against the claim.

Each window gives a term that depends on no other window, and the evidence is computed from the terms alone.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from prereg.evidence import (
    Spread,
    e_path,
    floor_of_spreads,
    lower_bound,
    p_value,
    present_p,
    spread,
    win_score,
)
from prereg.scores import RunOutcome
from prereg.stored_windows import Window

_Term = TypeVar("_Term")
Ways: TypeAlias = dict[str, _Term | None]
"""A window's term with every run (`kept`), and without each kind of `_LEFT_OUT` that the window has.

A term is None if leaving those runs out leaves a side empty.
"""
_LEFT_OUT: dict[str, Callable[[RunOutcome], bool]] = {
    "void": lambda run: run.void,
    "self_dealing": lambda run: run.self_dealing,
    "both": lambda run: run.void or run.self_dealing,
}


@dataclass(frozen=True, slots=True)
class Pairing:
    """One ended window of a claim: the claimant's copies, and the runs that they are compared with."""

    window: Window
    own: Sequence[RunOutcome]
    other: Sequence[RunOutcome] = ()

    def without_voids(self) -> "Pairing | None":
        return self.without(lambda run: run.void)

    def without(self, left_out: Callable[[RunOutcome], bool]) -> "Pairing | None":
        own, other = ([run for run in side if not left_out(run)] for side in (self.own, self.other))
        return Pairing(self.window, own, other) if own and (other or not self.other) else None


class Term(NamedTuple):
    """What one window adds to the evidence about money or wins."""

    window_id: str
    score: float
    lead: float
    spreads: tuple[Spread, ...]
    """One for each side."""
    missing: tuple[str, ...]
    """The cause, for each run with a part unknown."""
    loss: float = 1.0
    own_mean: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """The betting test on one series of window scores. With no window, its figures are None."""

    window_ids: tuple[str, ...]
    scores: tuple[float, ...]
    """One score for each window: the copies' mean return, or wins minus losses as a share of pairs."""
    e_path: tuple[float, ...]
    p: float
    """The p-value, before any correction for other hypotheses."""
    mean: float | None
    median: float | None
    lower_bound: float | None
    lead: float | None
    """What must exceed the noise floor: the mean return, less the other side's in a comparison."""
    floor: float | None
    runs: int
    missing: dict[str, int]
    """Runs with a part unknown, by cause: `lost`, `no_quote`, `unpriced` or `no_control`."""
    own_mean: float | None = None
    """In a comparison, the claimant's mean return before compute. It must be above holding ETH's 0."""

    @property
    def windows(self) -> int:
        return len(self.scores)

    @property
    def clears_floor(self) -> bool:
        return self.lead is not None and self.floor is not None and self.lead > self.floor

    @property
    def beats_holding(self) -> bool:
        return self.own_mean is None or self.own_mean > 0

    def under_first_method(self) -> Self:
        return replace(self, p=p_value(self.e_path), own_mean=None)

    @property
    def missing_share(self) -> Fraction:
        return Fraction(sum(self.missing.values()), self.runs or 1)

    def to_json(self) -> dict[str, Any]:
        series = ("window_ids", "scores", "e_path")
        fields = {key: value for key, value in asdict(self).items() if key not in series}
        fields |= {key: list(getattr(self, key)) for key in series}
        return {"windows": self.windows, "clears_floor": self.clears_floor, **fields}


class SideTotals(NamedTuple):
    """What some runs of one side did. The scores are those of its runs with a true closing value."""

    run_ids: list[str]
    scores: list[float]
    after_compute: list[float]
    every_fill: list[float]
    idle_runs: int
    outage_turns: int
    turns: int
    served_models: list[str]
    self_reported: bool

    @classmethod
    def of(cls, runs: Sequence[RunOutcome]) -> Self:
        valued = [run for run in runs if true_score(run) is not None]
        return cls(
            run_ids=[run.run_id for run in runs],
            scores=[float(score) for run in valued if (score := run.score) is not None],
            after_compute=[float(score) for run in valued if (score := run.after_compute_score) is not None],
            every_fill=[float(score) for run in valued if (score := run.every_fill_score) is not None],
            idle_runs=sum(not run.trades for run in runs),
            outage_turns=sum(run.outage_turns for run in runs),
            turns=sum(run.turns for run in runs),
            served_models=sorted({model for run in runs for model in run.served_models}),
            self_reported=any(run.self_reported for run in runs),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ClaimSide:
    """What one side of a claim did, as recorded. Its means leave out runs with no true closing value."""

    name: str
    runs: int
    valued: int
    mean: float | None
    mean_after_compute: float | None
    """None if any valued run is unpriced."""
    no_trade_share: float
    outage_share: float
    """The share of its trading turns that were lost to outages."""
    served_models: tuple[str, ...]
    self_reported: bool

    @classmethod
    def of(cls, name: str, runs: Sequence[RunOutcome]) -> Self:
        return cls.of_totals(name, [SideTotals.of(runs)])

    @classmethod
    def of_totals(cls, name: str, parts: Sequence[SideTotals]) -> Self:
        scores = [score for part in parts for score in part.scores]
        net = [score for part in parts for score in part.after_compute]
        runs, turns = sum(len(part.run_ids) for part in parts), sum(part.turns for part in parts)
        return cls(
            name=name,
            runs=runs,
            valued=len(scores),
            mean=statistics.fmean(scores) if scores else None,
            mean_after_compute=statistics.fmean(net) if net and len(net) == len(scores) else None,
            no_trade_share=sum(part.idle_runs for part in parts) / (runs or 1),
            outage_share=sum(part.outage_turns for part in parts) / (turns or 1),
            served_models=tuple(sorted({model for part in parts for model in part.served_models})),
            self_reported=any(part.self_reported for part in parts),
        )


def true_score(run: RunOutcome) -> Fraction | None:
    """The score at the scheduled close; None if that is not known."""
    return None if _gap(run) else run.score


def least_score(run: RunOutcome, *, after_compute: bool) -> float:
    """The score as evidence, in which whatever is unknown counts against the run."""
    return float(_least(run) - _charge(run) if after_compute else _least(run))


def window_score(copies: Sequence[RunOutcome]) -> float:
    """What `weigh_money` takes as a window's score before compute."""
    return statistics.fmean([least_score(run, after_compute=False) for run in copies])


def largest_loss(rules: dict[str, Any]) -> float:
    """The stake and the compute cap, as a share of the stake."""
    return float(1 + _cap(rules) / Decimal(rules["stake_usd"]))


def weigh_money(pairings: Sequence[Pairing], *, after_compute: bool = True, alpha: float = 0.05) -> Evidence:
    """Is the expected return above 0, which is what holding ETH scores?"""
    return weigh_terms([money_term(one, after_compute=after_compute) for one in pairings], alpha=alpha)


def weigh_wins(pairings: Sequence[Pairing], *, alpha: float = 0.05) -> Evidence:
    """Do the claimant's copies finish ahead of the other side's more often than behind, before compute?"""
    return weigh_terms([wins_term(one) for one in pairings], alpha=alpha)


def money_term(pairing: Pairing, *, after_compute: bool = True) -> Term:
    window, copies = pairing.window, [least_score(run, after_compute=after_compute) for run in pairing.own]
    causes = (
        _gap(r) or ("unpriced" if after_compute and not has_sure_bill(r) else None) for r in pairing.own
    )
    score, loss = statistics.fmean(copies), largest_loss(window.rules) if after_compute else 1.0
    return Term(window.window_id, score, score, (spread(copies),), tuple(filter(None, causes)), loss)


def wins_term(pairing: Pairing) -> Term:
    window, own = pairing.window, [_least(run) for run in pairing.own]
    other = [true_score(run) for run in pairing.other]
    no_control = window.no_control and pairing.other[0].role == "random"
    causes = (_gap(r) or ("no_control" if no_control else None) for r in (*pairing.own, *pairing.other))
    # An unknown rival's score is replaced, for the noise floor, by the window's best known score.
    best = max([*own, *(s for run in pairing.other if (s := run.score) is not None), Fraction(0)])
    ours, theirs = [float(s) for s in own], [float(best if s is None else s) for s in other]
    return Term(
        window.window_id,
        score=-1.0 if no_control else win_score(own, [math.inf if s is None else s for s in other]),
        lead=statistics.fmean(ours) - statistics.fmean(theirs),
        spreads=(spread(ours), spread(theirs)),
        missing=tuple(filter(None, causes)),
        own_mean=statistics.fmean(ours),
    )


def has_sure_bill(run: RunOutcome) -> bool:
    """Whether its bill is priced, and is zero or under a cap. The betting test needs a bounded loss."""
    capped = run.window.rules.get("compute_cap_usd") is not None
    return run.compute_usd is not None and (capped or not run.compute_usd)


def _cap(rules: dict[str, Any]) -> Decimal:
    return Decimal(rules.get("compute_cap_usd") or 0)


def _gap(run: RunOutcome) -> str | None:
    # Whoever stops a window chooses its closing prices, so its runs are counted as lost.
    if run.window.state != "closed" or run.cash_wei is None:
        return "lost"
    return "no_quote" if run.final_wei is None or (run.window.late and run.holdings) else None


def _least(run: RunOutcome) -> Fraction:
    """The score where it is known, and otherwise the least that it can have been."""
    gap, score = _gap(run), run.score
    if gap:
        values = [run.cash_wei, run.final_wei] if gap == "no_quote" else [0]
        score = run.score_of(min(value for value in values if value is not None))
    assert score is not None, "only opened windows are weighed"
    return score


def _charge(run: RunOutcome) -> Fraction:
    """The bill as a share of the stake. An unpriced or lost run is charged the whole cap."""
    unknown = run.compute_usd is None or _gap(run) == "lost"
    wei = run.usd_to_wei(max(run.priced_usd, _cap(run.window.rules)) if unknown else run.priced_usd)
    assert wei is not None and run.stake_wei, "only opened windows are weighed"
    return Fraction(wei, run.stake_wei)


def weigh_terms(terms: Sequence[Term], *, alpha: float = 0.05) -> Evidence:
    scores, loss = [term.score for term in terms], max((term.loss for term in terms), default=1.0)
    own_means, path = [term.own_mean for term in terms if term.own_mean is not None], e_path(scores, loss)
    return Evidence(
        window_ids=tuple(term.window_id for term in terms),
        scores=tuple(scores),
        e_path=tuple(path.tolist()),
        p=present_p(path),
        mean=statistics.fmean(scores) if scores else None,
        median=statistics.median(scores) if scores else None,
        lower_bound=lower_bound(scores, loss, alpha) if scores else None,
        lead=statistics.fmean([term.lead for term in terms]) if terms else None,
        floor=floor_of_spreads(list(zip(*(term.spreads for term in terms), strict=True))),
        runs=sum(copies for term in terms for copies, _ in term.spreads),
        missing=dict(sorted(Counter(cause for term in terms for cause in term.missing).items())),
        own_mean=statistics.fmean(own_means) if own_means else None,
    )


@dataclass(frozen=True, slots=True)
class WeighedClaim:
    """A claim weighed with and without void runs, and self-dealing runs. It must hold every way."""

    with_voids: Evidence
    without_voids: Evidence
    without_self_dealing: tuple[Evidence, ...] = ()
    """With voids kept, and then with them left out if there are any. Empty if no run is flagged."""

    @property
    def ways(self) -> tuple[Evidence, ...]:
        return self.with_voids, self.without_voids, *self.without_self_dealing

    @property
    def p(self) -> float:
        return max(way.p for way in self.ways)

    @property
    def clears_floor(self) -> bool:
        return all(way.clears_floor for way in self.ways)

    @property
    def beats_holding(self) -> bool:
        return all(way.beats_holding for way in self.ways)

    @property
    def has_voids(self) -> bool:
        return self.with_voids.runs != self.without_voids.runs

    def under_first_method(self) -> "WeighedClaim":
        kept, without, *others = (way.under_first_method() for way in self.ways)
        return WeighedClaim(kept, without, tuple(others))

    def to_json(self) -> dict[str, Any]:
        """The figures with every run kept. A `without_` key is null if there is nothing to leave out."""
        weakest = max(self.without_self_dealing, key=lambda way: way.p, default=None)
        return {
            **self.with_voids.to_json(),
            "without_voids": self.without_voids.to_json() if self.has_voids else None,
            "without_self_dealing": weakest and weakest.to_json(),
        }


def both_ways(pairings: Sequence[Pairing], weigh: Callable[[Sequence[Pairing]], Evidence]) -> WeighedClaim:
    return weigh_ways([ways_of(pairing, lambda left: left) for pairing in pairings], weigh)


def ways_of(pairing: Pairing, term: Callable[[Pairing], _Term]) -> Ways[_Term]:
    found: Ways[_Term] = {"kept": term(pairing)}
    for way, left_out in _LEFT_OUT.items():
        if any(map(left_out, (*pairing.own, *pairing.other))):
            left = pairing.without(left_out)
            found[way] = None if left is None else term(left)
    return found


def weigh_ways(windows: Iterable[Ways[_Term]], weigh: Callable[[Sequence[_Term]], Evidence]) -> WeighedClaim:
    def weighed(way: str) -> Evidence:
        return weigh([term for ways in listed if (term := ways.get(way, ways["kept"])) is not None])

    listed = list(windows)
    kept, present, flagged = weighed("kept"), set[str]().union(*listed), []
    if "self_dealing" in present:
        flagged.append(weighed("self_dealing"))
        if "void" in present:
            flagged.append(weighed("both"))
    return WeighedClaim(kept, weighed("void") if "void" in present else kept, tuple(flagged))
