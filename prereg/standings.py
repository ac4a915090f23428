"""Each setup's evidence on a board. Nobody registered it, so it is corrected for every setup ever tried."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, takewhile
from typing import NamedTuple, Self

from prereg.claims import (
    Pairing,
    Term,
    Ways,
    WeighedClaim,
    has_sure_bill,
    money_term,
    ways_of,
    weigh_terms,
    weigh_ways,
    wins_term,
)
from prereg.diagnostics import deflated_sharpe_of
from prereg.evidence import holm
from prereg.picks import PicksTerm, picks_term, weigh_picks_terms
from prereg.scores import RunOutcome
from prereg.snapshots import StoredSnapshots
from prereg.stored_windows import Window, independent

ALPHA = 0.05
_PICKS_WELL = "Its tokens rose more than the listed ones, before costs; a profit is not shown."


@dataclass(frozen=True, slots=True)
class Finding:
    """One question about one setup."""

    evidence: WeighedClaim
    adjusted_p: float
    """The larger of the p-values with and without void runs, corrected by Holm for all setups tried."""

    @property
    def passes(self) -> bool:
        return self.adjusted_p <= ALPHA and self.evidence.clears_floor and self.evidence.beats_holding


@dataclass(frozen=True, slots=True, kw_only=True)
class SetupStanding:
    """The statistical evidence about one setup on a board."""

    setup_id: str
    windows: int
    """Ended windows that count as evidence."""
    left_out: int
    """Opened windows that do not count: repeats, overlaps, its first open window and all later ones."""
    before_compute: Finding
    after_compute: Finding | None
    """None if any run's bill is unpriced or had no cap."""
    beats_random: Finding
    deflated_sharpe: float | None
    """A diagnostic of the returns before compute. It decides nothing."""
    picks_well: Finding | None = None
    """None if none of its windows has snapshots."""

    @property
    def floor(self) -> float | None:
        return self.before_compute.evidence.with_voids.floor

    @property
    def words(self) -> str:
        """One sentence that says whether the result could be luck."""
        if self.windows < 2:
            return "One window is an anecdote." if self.windows else "No window has ended yet."
        if self.floor is None:
            picked = self.picks_well and self.picks_well.passes
            return _PICKS_WELL if picked else "Could be luck: floor unknown with one copy."
        if self.after_compute and self.after_compute.passes:
            return "Made money after compute, by more than luck, on these dates."
        if self.before_compute.passes:
            return "Gained before compute, by more than luck; a profit after compute is not shown."
        if self.picks_well and self.picks_well.passes:
            return _PICKS_WELL
        if self.beats_random.passes:
            return "Wins more often than random traders; a profit is not shown."
        return "Could be luck."


class SetupTerms(NamedTuple):
    """What one ended window adds to a setup's evidence."""

    before_compute: Ways[Term]
    after_compute: Ways[Term] | None
    """None if a copy's bill is unpriced or had no cap."""
    beats_random: Ways[Term] | None
    picks_well: Ways[PicksTerm]
    has_snapshots: bool

    @classmethod
    def of(cls, own: Sequence[RunOutcome], randoms: Sequence[RunOutcome], snapshots: StoredSnapshots) -> Self:
        alone = Pairing(window := own[0].window, own)
        # A setup that is entered under several names has snapshots under each, and the first name's count.
        named = Pairing(window, [run for run in own if run.name == own[0].name])
        return cls(
            ways_of(alone, partial(money_term, after_compute=False)),
            ways_of(alone, money_term) if all(map(has_sure_bill, own)) else None,
            ways_of(Pairing(window, own, randoms), wins_term) if randoms else None,
            ways_of(named, partial(picks_term, snapshots=snapshots)),
            bool(snapshots.of(named.own)),
        )


def setups_tried(runs: Iterable[RunOutcome]) -> int:
    """How many setups have been entered in a window that opened, void or not."""
    return len(
        {r.setup_id for r in runs if r.role == "bot" and r.window.opened and r.window.purpose == "window"}
    )


def standings(
    runs: Sequence[RunOutcome], *, tried: int, snapshots: StoredSnapshots | None = None
) -> dict[str, SetupStanding]:
    """The evidence by setup id. Pass all of a board's runs, also random, void, stopped and idle ones."""
    copies: dict[str, dict[str, list[RunOutcome]]] = defaultdict(lambda: defaultdict(list))
    controls: dict[str, list[RunOutcome]] = defaultdict(list)
    for run in runs:
        if run.window.opened:
            (copies[run.setup_id] if run.role == "bot" else controls)[run.window_id].append(run)
    entered: dict[str, dict[Window, SetupTerms | None]] = defaultdict(dict)
    for setup, by_window in copies.items():
        for window_id, own in by_window.items():
            window, randoms = own[0].window, controls[window_id]
            terms = SetupTerms.of(own, randoms, snapshots or StoredSnapshots()) if window.ended else None
            entered[setup][window] = terms
    return standings_of_terms(entered, tried)


def standings_of_terms(
    entered: Mapping[str, Mapping[Window, SetupTerms | None]], tried: int
) -> dict[str, SetupStanding]:
    """From each setup's opened windows. One that has not ended has no terms."""
    played = {setup: _counted(by_window) for setup, by_window in entered.items()}
    tried = max(tried, len(played))

    def findings(weighed: dict[str, WeighedClaim]) -> dict[str, Finding]:
        adjusted = holm([one.p for one in weighed.values()], tried)
        return {setup: Finding(weighed[setup], p) for setup, p in zip(weighed, adjusted, strict=True)}

    def weighed(windows: Iterable[Ways[Term] | None]) -> WeighedClaim:
        return weigh_ways(filter(None, windows), weigh_terms)

    gross = findings({s: weighed(one.before_compute for one in own) for s, own in played.items()})
    billed = {s: own for s, own in played.items() if all(one.after_compute for one in own)}
    net = findings({s: weighed(one.after_compute for one in own) for s, own in billed.items()})
    wins = findings({s: weighed(one.beats_random for one in own) for s, own in played.items()})
    picked = {s: since for s, own in played.items() if (since := _since_snapshots(own))}
    picks = findings({s: weigh_ways(since, weigh_picks_terms) for s, since in picked.items()})
    returns = {setup: finding.evidence.with_voids.scores for setup, finding in gross.items()}
    return {
        setup: SetupStanding(
            setup_id=setup,
            windows=len(own),
            left_out=len(entered[setup]) - len(own),
            before_compute=gross[setup],
            after_compute=net.get(setup),
            beats_random=wins[setup],
            picks_well=picks.get(setup),
            # The variance of the setups' own ratios is not used: one steady loser makes it enormous.
            deflated_sharpe=deflated_sharpe_of(returns[setup], tried, None),
        )
        for setup, own in played.items()
    }


def _counted(by_window: Mapping[Window, SetupTerms | None]) -> list[SetupTerms]:
    # Counting stops at the first open window. Otherwise leaving a bad window open would exclude it.
    counted = takewhile(lambda window: window.ended, independent(by_window))
    return [terms for window in counted if (terms := by_window[window])]


def _since_snapshots(windows: Sequence[SetupTerms]) -> list[Ways[PicksTerm]]:
    """From the first window that has a snapshot: earlier releases took none."""
    return [one.picks_well for one in dropwhile(lambda one: not one.has_snapshots, windows)]
