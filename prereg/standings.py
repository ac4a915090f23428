"""Each setup's evidence on a board. Nobody registered it, so it is corrected for every setup ever tried."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, takewhile

from prereg.claims import Pairing, WeighedClaim, both_ways, has_sure_bill, weigh_money, weigh_wins
from prereg.diagnostics import deflated_sharpe_of
from prereg.evidence import holm
from prereg.picks import weigh_picks
from prereg.scores import RunOutcome
from prereg.snapshots import StoredSnapshots
from prereg.stored_windows import independent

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
    played = {setup: _pairings(by_window) for setup, by_window in copies.items()}
    tried = max(tried, len(played))

    def findings(weighed: dict[str, WeighedClaim]) -> dict[str, Finding]:
        adjusted = holm([one.p for one in weighed.values()], tried)
        return {setup: Finding(weighed[setup], p) for setup, p in zip(weighed, adjusted, strict=True)}

    gross = findings({s: both_ways(p, partial(weigh_money, after_compute=False)) for s, p in played.items()})
    billed = {s: p for s, p in played.items() if all(has_sure_bill(run) for one in p for run in one.own)}
    net = findings({setup: both_ways(pairings, weigh_money) for setup, pairings in billed.items()})
    wins = findings({s: both_ways(_against(p, controls), weigh_wins) for s, p in played.items()})
    snapshots = snapshots or StoredSnapshots()
    picked = {s: own for s, p in played.items() if (own := _since_snapshots(p, snapshots))}
    picks = findings({s: both_ways(p, partial(weigh_picks, snapshots=snapshots)) for s, p in picked.items()})
    returns = {setup: finding.evidence.with_voids.scores for setup, finding in gross.items()}
    return {
        setup: SetupStanding(
            setup_id=setup,
            windows=len(pairings),
            left_out=len(copies[setup]) - len(pairings),
            before_compute=gross[setup],
            after_compute=net.get(setup),
            beats_random=wins[setup],
            picks_well=picks.get(setup),
            # The variance of the setups' own ratios is not used: one steady loser makes it enormous.
            deflated_sharpe=deflated_sharpe_of(returns[setup], tried, None),
        )
        for setup, pairings in played.items()
    }


def _pairings(by_window: dict[str, list[RunOutcome]]) -> list[Pairing]:
    counted = independent(copies[0].window for copies in by_window.values())
    # Counting stops at the first open window. Otherwise leaving a bad window open would exclude it.
    return [Pairing(w, by_window[w.window_id]) for w in takewhile(lambda window: window.ended, counted)]


def _since_snapshots(pairings: Sequence[Pairing], snapshots: StoredSnapshots) -> list[Pairing]:
    """From the first window that has a snapshot: earlier releases took none.

    A setup that is entered under several names has snapshots under each, and the first name's count.
    """
    named = (Pairing(one.window, [run for run in one.own if run.name == one.own[0].name]) for one in pairings)
    return list(dropwhile(lambda one: not snapshots.of(one.own), named))


def _against(pairings: Sequence[Pairing], controls: dict[str, list[RunOutcome]]) -> list[Pairing]:
    return [Pairing(p.window, p.own, other) for p in pairings if (other := controls.get(p.window.window_id))]
