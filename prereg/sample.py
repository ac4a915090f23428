"""Which windows a registered test may count, and what is wrong with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, takewhile
from typing import Any, NamedTuple, Self

from prereg.claims import Pairing, SideTotals, Term, Ways, money_term, ways_of, wins_term
from prereg.picks import PicksTerm, picks_term
from prereg.records import iso
from prereg.registration import FIRST_METHOD, METHOD, Registration, commitment, window_seed
from prereg.registry import RegisteredTest
from prereg.scores import RunOutcome
from prereg.snapshots import StoredSnapshots
from prereg.stored_windows import Window, independent
from prereg.study import Hypothesis


class ClaimWindow(NamedTuple):
    """What one ended window adds to one claim. It has `picks` if the claim is about picks, else `terms`."""

    sides: list[SideTotals]
    terms: Ways[Term]
    picks: Ways[PicksTerm]


class SampleWindow(NamedTuple):
    """All that a verdict needs of one window's runs."""

    entered: list[tuple[str | None, str, int]]
    """Each bot's name, or None for the random traders, with its setup and its number of copies."""
    void_runs: list[str]
    statuses: dict[str, dict[str, int]]
    """By role."""
    claims: dict[str, ClaimWindow]
    """By `claim_key`, for every claim that the test has ever made and whose sides played here."""

    @classmethod
    def of(cls, test: RegisteredTest, runs: Sequence[RunOutcome], snapshots: StoredSnapshots) -> Self:
        window, claims = runs[0].window, {}
        hypotheses = {claim_key(one): one for version in test.versions for one in version.hypotheses}
        for key, one in hypotheses.items() if window.opened and window.ended else ():
            names = (one.setup, one.against)[: 1 + one.compares]
            # A side is absent only from windows before the deviation that brought it in, or from faulty ones.
            if all(sides := [[run for run in runs if _label(run) == name] for name in names]):
                pairing, totals = Pairing(window, *sides), [SideTotals.of(side) for side in sides]
                if one.question == "picks_well":
                    picks = ways_of(pairing, partial(picks_term, snapshots=snapshots))
                    claims[key] = ClaimWindow(totals, {}, picks)
                else:
                    terms = ways_of(pairing, wins_term) if one.compares else ways_of(pairing, money_term)
                    claims[key] = ClaimWindow(totals, terms, {})
        return cls(
            [(*entry, count) for entry, count in Counter((_label(r), r.setup_id) for r in runs).items()],
            [run.run_id for run in runs if run.void],
            {role: Counter(run.status for run in runs if run.role == role) for role in ("bot", "random")},
            claims,
        )


def claim_key(hypothesis: Hypothesis) -> str:
    return ascii((hypothesis.question, hypothesis.setup, hypothesis.against))


@dataclass(frozen=True, slots=True)
class Sample:
    """The windows that name a test."""

    test: RegisteredTest
    scheduled: list[Window]
    """Those scheduled after its freeze and before its end, in order."""
    runs: dict[str, list[RunOutcome]]
    """Empty in a sample that was made from summaries. No verdict reads it."""
    ignored: int
    summaries: Mapping[str, SampleWindow]

    @classmethod
    def of(
        cls, test: RegisteredTest, runs: Iterable[RunOutcome], snapshots: StoredSnapshots | None = None
    ) -> "Sample":
        by_window: dict[str, list[RunOutcome]] = defaultdict(list)
        for run in runs:
            if run.window.registration == test.sha256:
                by_window[run.window_id].append(run)
        snapshots = snapshots or StoredSnapshots()
        summaries = {key: SampleWindow.of(test, own, snapshots) for key, own in by_window.items()}
        sample = cls.of_summaries(test, (own[0].window for own in by_window.values()), summaries)
        return replace(sample, runs=by_window)

    @classmethod
    def of_summaries(
        cls, test: RegisteredTest, windows: Iterable[Window], summaries: Mapping[str, SampleWindow]
    ) -> "Sample":
        named = [window for window in windows if window.registration == test.sha256]
        scheduled = [
            window
            for window in named
            if window.record is not None
            and window.record > test.freeze.number
            and (test.ending is None or window.record < test.ending.number)
        ]
        return cls(test, scheduled, {}, len(named) - len(scheduled), summaries)

    @property
    def opened(self) -> list[Window]:
        return [window for window in self.scheduled if window.opened]

    @property
    def counted(self) -> list[Window]:
        """The windows before the first open one. Otherwise leaving a bad window open would exclude it."""
        return list(takewhile(lambda window: window.ended, independent(self.scheduled)))

    @property
    def skipped(self) -> list[Window]:
        return [window for window in self.scheduled if window.ended and not window.opened]

    @property
    def unfinished(self) -> list[Window]:
        return [window for window in self.scheduled if not window.ended]

    def side(self, window: Window, name: str | None) -> list[RunOutcome]:
        """The copies of the bot with this name, or the random traders if the name is None."""
        return [run for run in self.runs[window.window_id] if _label(run) == name]

    def claim(self, hypothesis: Hypothesis, windows: Iterable[Window]) -> list[ClaimWindow]:
        """The part of each of these ended windows in which the claim's sides played."""
        key = claim_key(hypothesis)
        return [own for window in windows if (own := self.summaries[window.window_id].claims.get(key))]

    def mismatch(self, window: Window, registration: Registration) -> str | None:
        """How a window differs from what was registered, if it does."""
        played = Counter({(name, setup): n for name, setup, n in self.summaries[window.window_id].entered})
        wanted: Counter[tuple[str | None, str]] = Counter(
            {(name, entry.setup_id): entry.copies for name, entry in registration.setups.items()}
        )
        wanted[None, registration.random_setup_id] = registration.random_traders
        withheld = window.seed is None and not window.ended  # As in the public data of an open window.
        agrees = {
            "network": (window.network, window.market_kind) == (registration.network, registration.kind),
            "mask": window.masked == registration.masked,
            "generator": window.generator == registration.generator,
            "planted edge": window.planted_edge == registration.planted_edge,
            "rules": window.rules_sha256 == registration.rules_sha256,
            "market": withheld or self._on_its_market(window, registration),
            "runs": played == wanted,
        }
        return " and ".join(name for name, same in agrees.items() if not same) or None

    def _on_its_market(self, window: Window, registration: Registration) -> bool:
        schedule, recording = registration.recordings, window.recording
        if schedule is None:
            return window.market_sha256 in registration.markets or not (
                registration.markets or window.market_sha256
            )
        if recording is None or window.opens_at is None or window.closes_at is None:
            return False
        due = schedule.opening(self.opened.index(window))
        # A period that had not ended when its window was scheduled cannot have been recorded.
        was_over = due + (window.closes_at - window.opens_at) <= window.scheduled_at
        return was_over and (recording.chain_id, recording.opens_at) == (schedule.chain_id, due)

    def faults(self) -> list[str]:
        """The reasons, if any, for which the whole test is compromised."""
        return [*self._document_faults(), *self._window_faults(), *self._exclusion_faults()]

    def _document_faults(self) -> Iterator[str]:
        test = self.test
        if not test.intact:
            yield "the stored registration does not have the frozen hash"
        if test.current.method not in (METHOD, FIRST_METHOD):
            yield f"it registered the method {test.current.method}, and this referee has {METHOD}"
        if test.ending is None:
            return
        secret = test.ending.body["secret"]
        if commitment(secret) != test.frozen.seed_commitment:
            yield "the revealed secret is not the one committed to"
        elif wrong := [
            w for n, w in enumerate(self.scheduled) if w.ended and w.seed != window_seed(secret, n)
        ]:
            yield f"window {wrong[0].window_id} did not use the committed seed"

    def _window_faults(self) -> Iterator[str]:
        separate = set(independent(self.scheduled))
        for window in self.opened:
            if differs := self.mismatch(window, self.test.in_force(window.record or 0)):
                yield f"window {window.window_id} differs from the registration in its {differs}"
            if window not in separate:
                yield f"window {window.window_id} overlaps or repeats an earlier one"

    def _exclusion_faults(self) -> Iterator[str]:
        registration = self.test.current
        for window in self.opened:
            if window.void_reason is None:
                for run_id in self.summaries[window.window_id].void_runs:
                    yield f"run {run_id} is void, and only a whole window may be"
            elif not registration.allows_void(window.void_reason):
                yield f"window {window.window_id} is void for a reason that was not registered"
        if len(self.skipped) > registration.max_skipped:
            yield f"more than the {registration.max_skipped} windows allowed were skipped"

    def missed_openings(self) -> int:
        """Openings of the schedule that passed with no window, as when the referee was off."""
        timed = [window for window in self.scheduled if window.clock == "wall"]
        start = self.test.in_force(timed[0].record or 0).start if timed else None
        missed = 0
        if start:
            missed = self._steps(timed[0], (timed[0].planned_at - start).total_seconds())
        for earlier, later in pairwise(timed):
            missed += max(0, self._steps(later, (later.planned_at - earlier.planned_at).total_seconds()) - 1)
        return missed

    def _steps(self, window: Window, seconds: float) -> int:
        return max(0, int(seconds) // self.test.in_force(window.record or 0).every_s)

    def to_json(self) -> dict[str, Any]:
        """A summary of what happened to every window and run."""
        counted = self.counted
        statuses: dict[str, Counter[str]] = defaultdict(Counter)
        for window in self.scheduled:
            for role, own in self.summaries[window.window_id].statuses.items():
                statuses[role].update(own)
        return {
            "planned": self.test.current.windows,
            "counted": len(counted),
            "first_opened": iso(counted[0].opens_at) if counted else None,
            "last_closed": iso(counted[-1].closes_at) if counted else None,
            "virtual_clock": any(window.clock == "virtual" for window in counted),
            "unfinished": [window.window_id for window in self.unfinished],
            "skipped": [{"window": w.window_id, "reason": w.reason} for w in self.skipped],
            "stopped": [{"window": w.window_id, "reason": w.reason} for w in counted if w.state == "stopped"],
            "void": [{"window": w.window_id, "reason": w.void_reason} for w in counted if w.void_reason],
            "late": [window.window_id for window in counted if window.late],
            "missed_openings": self.missed_openings(),
            "ignored": self.ignored,
            "bot_runs": dict(statuses["bot"]),
            "random_runs": dict(statuses["random"]),
            "referees": sorted({f"{w.referee_version} {w.referee_commit or ''}".strip() for w in counted}),
        }


def _label(run: RunOutcome) -> str | None:
    return run.name if run.role == "bot" else None
