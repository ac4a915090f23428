"""Tests one claim over many windows. Every run counts, and missing data counts against the claim."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Self

from prereg.evidence import e_path, lower_bound, noise_floor, p_value, present_p, win_score
from prereg.scores import RunOutcome
from prereg.stored_windows import Window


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Side:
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
        valued = [run for run in runs if true_score(run) is not None]
        scores = [score for run in valued if (score := run.score) is not None]
        net = [score for run in valued if (score := run.after_compute_score) is not None]
        return cls(
            name=name,
            runs=len(runs),
            valued=len(valued),
            mean=statistics.fmean(scores) if scores else None,
            mean_after_compute=statistics.fmean(net) if net and len(net) == len(valued) else None,
            no_trade_share=sum(not run.trades for run in runs) / (len(runs) or 1),
            outage_share=sum(run.outage_turns for run in runs) / (sum(run.turns for run in runs) or 1),
            served_models=tuple(sorted({model for run in runs for model in run.served_models})),
            self_reported=any(run.self_reported for run in runs),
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
    missing: Counter[str] = Counter()
    copies = []
    for pairing in pairings:
        copies.append([least_score(run, after_compute=after_compute) for run in pairing.own])
        causes = (
            _gap(r) or ("unpriced" if after_compute and not has_sure_bill(r) else None) for r in pairing.own
        )
        missing.update(cause for cause in causes if cause)
    loss = max((largest_loss(p.window.rules) for p in pairings if after_compute), default=1.0)
    scores = [statistics.fmean(one) for one in copies]
    return _evidence(pairings, scores, scores, noise_floor(copies), missing, loss, alpha)


def weigh_wins(pairings: Sequence[Pairing], *, alpha: float = 0.05) -> Evidence:
    """Do the claimant's copies finish ahead of the other side's more often than behind, before compute?"""
    missing: Counter[str] = Counter()
    scores, own_copies, other_copies = [], [], []
    for pairing in pairings:
        window, own = pairing.window, [_least(run) for run in pairing.own]
        other = [true_score(run) for run in pairing.other]
        no_control = window.no_control and pairing.other[0].role == "random"
        causes = (_gap(r) or ("no_control" if no_control else None) for r in (*pairing.own, *pairing.other))
        missing.update(cause for cause in causes if cause)
        scores.append(-1.0 if no_control else win_score(own, [math.inf if s is None else s for s in other]))
        # An unknown rival's score is replaced, for the noise floor, by the window's best known score.
        best = max([*own, *(s for run in pairing.other if (s := run.score) is not None), Fraction(0)])
        own_copies.append([float(score) for score in own])
        other_copies.append([float(best if score is None else score) for score in other])
    leads = [statistics.fmean(a) - statistics.fmean(b) for a, b in zip(own_copies, other_copies, strict=True)]
    found = _evidence(pairings, scores, leads, noise_floor(own_copies, other_copies), missing, 1.0, alpha)
    return replace(found, own_mean=statistics.fmean(map(statistics.fmean, own_copies)) if scores else None)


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


def _evidence(
    pairings: Sequence[Pairing],
    scores: list[float],
    leads: list[float],
    floor: float | None,
    missing: Counter[str],
    loss: float,
    alpha: float,
) -> Evidence:
    path = e_path(scores, loss)
    return Evidence(
        window_ids=tuple(pairing.window.window_id for pairing in pairings),
        scores=tuple(scores),
        e_path=tuple(path.tolist()),
        p=present_p(path),
        mean=statistics.fmean(scores) if scores else None,
        median=statistics.median(scores) if scores else None,
        lower_bound=lower_bound(scores, loss, alpha) if scores else None,
        lead=statistics.fmean(leads) if leads else None,
        floor=floor,
        runs=sum(len(pairing.own) + len(pairing.other) for pairing in pairings),
        missing=dict(sorted(missing.items())),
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
    def without(left_out: Callable[[RunOutcome], bool]) -> Evidence:
        return weigh([left for pairing in pairings if (left := pairing.without(left_out))])

    runs = [run for pairing in pairings for run in (*pairing.own, *pairing.other)]
    kept, voids, flagged = weigh(pairings), any(run.void for run in runs), []
    if any(run.self_dealing for run in runs):
        flagged.append(without(lambda run: run.self_dealing))
        if voids:
            flagged.append(without(lambda run: run.self_dealing or run.void))
    return WeighedClaim(kept, without(lambda run: run.void) if voids else kept, tuple(flagged))
