"""Judges registered tests, from their registrations and the ledger alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from functools import partial
from typing import Literal, TypeAlias

from prereg.claims import ClaimSide, WeighedClaim, weigh_terms, weigh_ways
from prereg.evidence import holm
from prereg.picks import weigh_picks_terms
from prereg.records import Connection
from prereg.registration import FIRST_METHOD, METHOD, Registration
from prereg.registry import RegisteredTest, registered_tests
from prereg.sample import ClaimWindow, Sample, SampleWindow
from prereg.scores import RunOutcome, outcomes
from prereg.snapshots import StoredSnapshots, read_snapshots
from prereg.standings import setups_tried
from prereg.stored_windows import Window
from prereg.study import Hypothesis
from prereg.summaries import Summaries

Ruling: TypeAlias = Literal["running", "supported", "not_shown", "compromised", "abandoned"]


@dataclass(frozen=True, slots=True)
class ClaimAttempt:
    """Which attempt at a claim this test is, and how that changes its p-value."""

    number: int
    penalty: float
    """Multiplies the p-value, so that all attempts together stay within the first one's alpha."""
    allowed: bool
    """False if the first attempt reserved no alpha for later ones."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HypothesisResult:
    """One hypothesis with its evidence and its verdict."""

    hypothesis: Hypothesis
    attempt: ClaimAttempt
    evidence: WeighedClaim
    adjusted_p: float
    sides: list[ClaimSide]
    passes_test: bool
    too_much_missing: bool

    @property
    def passes(self) -> bool:
        earns = self.evidence.clears_floor and self.evidence.beats_holding
        return self.passes_test and earns and not self.too_much_missing


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """How one registered test stands. `prereg.verdict_text` puts it in words and in JSON."""

    sample: Sample
    results: list[HypothesisResult]
    original: list[HypothesisResult] | None
    """After a material deviation: the frozen analysis, over the windows played as frozen."""
    faults: list[str]
    setups_tried: int
    earlier_tests: int
    """Tests frozen before this one on the same network and kind of market, whatever their results."""
    corrected: list[HypothesisResult] | None = None
    """If it was frozen under the first method: the same windows under the present one."""

    @property
    def test(self) -> RegisteredTest:
        return self.sample.test

    @property
    def primary(self) -> list[HypothesisResult]:
        return [result for result in self.results if not result.hypothesis.exploratory]

    @property
    def over(self) -> bool:
        """Whether no more windows are due."""
        registration = self.test.current
        decided = registration.stop == "when_supported" and all(result.passes for result in self.primary)
        complete = len(self.sample.counted) >= registration.windows
        return self.test.ending is not None or complete or (decided and not self.sample.unfinished)

    @property
    def status(self) -> Ruling:
        """`supported` only if every primary hypothesis is."""
        rulings = {self.ruling(result) for result in self.primary}
        if "abandoned" in rulings:
            return "abandoned"
        if "compromised" in rulings:
            return "compromised"
        if not self.over:
            return "running"
        return "supported" if rulings == {"supported"} else "not_shown"

    def ruling(self, result: HypothesisResult) -> Ruling:
        if self.test.abandoned:
            return "abandoned"
        if self.faults or (self.over and result.too_much_missing):
            return "compromised"
        if result.passes and (self.over or self.test.current.stop == "when_supported"):
            return "supported"
        return "not_shown" if self.over else "running"

    def why_exploratory(self, result: HypothesisResult) -> str | None:
        """Why the result is exploratory. None if it can confirm its claim."""
        parts = dict.fromkeys(part for deviation in self.test.deviations for part in deviation.parts)
        if parts:
            return f"its {' and '.join(parts)} changed after the freeze"
        if reason := hindsight(self.test.current, self.test.freeze.time):
            return reason
        if not result.attempt.allowed:
            return f"this is try {result.attempt.number} at the claim, and the first allowed no retries"
        return "it was registered as exploratory" if result.hypothesis.exploratory else None

    @property
    def exploratory(self) -> bool:
        return any(self.why_exploratory(result) for result in self.primary)


def verdicts(connection: Connection, runs: Sequence[RunOutcome] | None = None) -> list[Verdict]:
    """Every test ever frozen, oldest first. Each is judged knowing those before it.

    `runs` are all the connection's outcomes, if the caller has read them already.
    """
    tests = registered_tests(connection)
    if runs is None:
        runs = outcomes(connection) if tests else []
    snapshots = _snapshots(connection, tests, runs)
    return _judged([Sample.of(test, runs, snapshots) for test in tests], setups_tried(runs))


def verdicts_of_summaries(summaries: Summaries) -> list[Verdict]:
    """The same verdicts, for which only the runs of windows with no kept summary are read."""
    if not (tests := {test.sha256: test for test in registered_tests(summaries.connection)}):
        return []

    def summarise(windows: Sequence[Sequence[RunOutcome]]) -> Iterator[SampleWindow]:
        snapshots = _snapshots(summaries.connection, tests.values(), (r for runs in windows for r in runs))
        for runs in windows:
            yield SampleWindow.of(tests[runs[0].window.registration or ""], runs, snapshots)

    named = {key: window for key, window in summaries.windows.items() if window.registration in tests}
    found = summaries.of("tests", SampleWindow, summarise, named)
    samples = [Sample.of_summaries(test, named.values(), found) for test in tests.values()]
    return _judged(samples, summaries.setups_tried)


def _snapshots(
    connection: Connection, tests: Iterable[RegisteredTest], runs: Iterable[RunOutcome]
) -> StoredSnapshots:
    """Those of the runs whose picks a test judges."""
    pickers: set[tuple[str | None, str]] = {
        (test.sha256, one.setup)
        for test in tests
        for version in test.versions
        for one in version.hypotheses
        if one.question == "picks_well"
    }
    return read_snapshots(connection, (run for run in runs if (run.window.registration, run.name) in pickers))


def _judged(samples: Sequence[Sample], tried: int) -> list[Verdict]:
    found: list[Verdict] = []
    for sample in samples:
        test, frozen, original = sample.test, sample.test.frozen, None
        weigh = partial(_results, sample, earlier=found, frozen_at=test.freeze.number)
        if any(deviation.parts for deviation in test.deviations):
            unchanged = [window for window in sample.counted if _as_frozen(sample, window)]
            original = weigh(frozen, unchanged[: frozen.windows])
        present = test.current.model_copy(update={"method": METHOD})
        found.append(
            Verdict(
                sample=sample,
                results=weigh(test.current, sample.counted),
                original=original,
                corrected=weigh(present, sample.counted) if test.current.method == FIRST_METHOD else None,
                faults=sample.faults(),
                setups_tried=tried,
                earlier_tests=sum(
                    (one.test.frozen.network, one.test.frozen.kind) == (frozen.network, frozen.kind)
                    for one in found
                ),
            )
        )
    return found


def hindsight(registration: Registration, frozen_at: datetime) -> str | None:
    """Why the author of a test frozen at this time could have seen its markets, if that is possible."""
    if registration.kind != "recorded":
        return None
    if registration.recordings is None:
        return "its recordings were made before the freeze"
    return (
        None if registration.recordings.start > frozen_at else "its first recording begins before the freeze"
    )


def attempt(
    registration: Registration,
    hypothesis: Hypothesis,
    earlier: Sequence[Verdict],
    frozen_at: int | None = None,
) -> ClaimAttempt:
    """Count earlier attempts at a claim. `frozen_at` numbers the freeze's record; None if not yet frozen."""
    claim = registration.claim(hypothesis)
    tries = [verdict.test.frozen for verdict in earlier if _spent_alpha(verdict, claim, frozen_at)]
    first, number = (tries or [registration])[0], len(tries) + 1
    shares = number * (number + 1) if first.retries or tries else 1
    return ClaimAttempt(
        number, shares * max(1.0, float(registration.alpha / first.alpha)), first.retries or not tries
    )


def _spent_alpha(verdict: Verdict, claim: tuple[object, ...], frozen_at: int | None) -> bool:
    test = verdict.test
    if not any(version.claim(one) == claim for version in test.versions for one in version.primary):
        return False
    # Whether an earlier test is an attempt. One still open always is, or the better result could be kept.
    if test.ending is None or (frozen_at is not None and test.ending.number > frozen_at):
        return True
    confirmed = any(
        test.current.claim(result.hypothesis) == claim
        and verdict.ruling(result) == "supported"
        and not verdict.why_exploratory(result)
        for result in verdict.results
    )
    # A test that supported the claim is being replicated, and one that opened no window saw no data.
    return bool(verdict.sample.opened) and not confirmed


def _as_frozen(sample: Sample, window: Window) -> bool:
    """Whether a window had the frozen terms, as corrected before the first material deviation."""
    test, record = sample.test, window.record or 0
    deviated = min(one.record.number for one in test.deviations if one.parts)
    frozen, then = test.in_force(min(record, deviated)), test.in_force(record)
    same_terms = (then.prices, then.profile_sha256) == (frozen.prices, frozen.profile_sha256)
    return same_terms and not sample.mismatch(window, frozen)


def _results(
    sample: Sample,
    registration: Registration,
    windows: Sequence[Window],
    *,
    earlier: Sequence[Verdict],
    frozen_at: int,
) -> list[HypothesisResult]:
    alpha, hypotheses = float(registration.alpha), registration.hypotheses
    parts = {one.id: sample.claim(one, windows) for one in hypotheses}
    attempts = {one.id: attempt(registration, one, earlier, frozen_at) for one in hypotheses}
    weighed = {one.id: _weighed(one, parts[one.id], alpha) for one in hypotheses}
    if registration.method == FIRST_METHOD:
        weighed = {key: claim.under_first_method() for key, claim in weighed.items()}

    def corrected(family: list[Hypothesis]) -> dict[str, float]:
        raw = [weighed[one.id].p * attempts[one.id].penalty for one in family]
        return dict(zip((one.id for one in family), holm(raw), strict=True))

    # Exploratory hypotheses are corrected for all the others, and cost the primary ones nothing.
    adjusted = corrected(hypotheses) | corrected(registration.primary)
    return [
        HypothesisResult(
            hypothesis=one,
            attempt=attempts[one.id],
            evidence=weighed[one.id],
            adjusted_p=adjusted[one.id],
            sides=_sides(one, parts[one.id]),
            passes_test=adjusted[one.id] <= alpha,
            too_much_missing=weighed[one.id].with_voids.missing_share > Fraction(registration.max_missing),
        )
        for one in hypotheses
    ]


def _weighed(hypothesis: Hypothesis, parts: Sequence[ClaimWindow], alpha: float) -> WeighedClaim:
    if hypothesis.question == "picks_well":
        return weigh_ways((part.picks for part in parts), partial(weigh_picks_terms, alpha=alpha))
    return weigh_ways((part.terms for part in parts), partial(weigh_terms, alpha=alpha))


def _sides(hypothesis: Hypothesis, parts: Sequence[ClaimWindow]) -> list[ClaimSide]:
    names = (hypothesis.setup, hypothesis.against or "random traders")[: 1 + hypothesis.compares]
    return [ClaimSide.of_totals(name, [part.sides[n] for part in parts]) for n, name in enumerate(names)]
