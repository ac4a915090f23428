"""Which windows a registered test may count, and what is wrong with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from prereg.records import iso
from prereg.registration import FIRST_METHOD, METHOD, Registration, commitment, window_seed
from prereg.registry import RegisteredTest
from prereg.scores import RunOutcome
from prereg.stored_windows import Window, independent


@dataclass(frozen=True, slots=True)
class Sample:
    """The windows that name a test."""

    test: RegisteredTest
    scheduled: list[Window]
    """Those scheduled after its freeze and before its end, in order."""
    runs: dict[str, list[RunOutcome]]
    ignored: int

    @classmethod
    def of(cls, test: RegisteredTest, runs: Iterable[RunOutcome]) -> "Sample":
        by_window: dict[str, list[RunOutcome]] = defaultdict(list)
        for run in runs:
            if run.window.registration == test.sha256:
                by_window[run.window_id].append(run)
        scheduled = [
            window
            for window in (entered[0].window for entered in by_window.values())
            if window.record is not None
            and window.record > test.freeze.number
            and (test.ending is None or window.record < test.ending.number)
        ]
        return cls(test, scheduled, by_window, len(by_window) - len(scheduled))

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

    def mismatch(self, window: Window, registration: Registration) -> str | None:
        """How a window differs from what was registered, if it does."""
        played = Counter((_label(run), run.setup_id) for run in self.runs[window.window_id])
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
                for run in (run for run in self.runs[window.window_id] if run.void):
                    yield f"run {run.run_id} is void, and only a whole window may be"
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
        runs = [run for window in self.scheduled for run in self.runs[window.window_id]]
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
            "bot_runs": dict(Counter(run.status for run in runs if run.role == "bot")),
            "random_runs": dict(Counter(run.status for run in runs if run.role == "random")),
            "referees": sorted({f"{w.referee_version} {w.referee_commit or ''}".strip() for w in counted}),
        }


def _label(run: RunOutcome) -> str | None:
    return run.name if run.role == "bot" else None
