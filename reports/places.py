"""A board's order by mean return, allowing for the windows that each setup played. Holding ETH is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from prereg import RunOutcome
from prereg.claims import least_score, true_score, window_score
from prereg.means import Estimate, adjusted_means
from reports.grouping import grouped

_RANDOM = "random traders"
_HOLDING = (0, 0.0)
"""Holding ETH's sort key. A key is the side of holding ETH that a setup is on, and then its mean."""


@dataclass(frozen=True, slots=True)
class Places:
    """The places in one group of setups. Equal means share a place."""

    means: dict[str, Estimate]
    setups: dict[str, int]
    """A setup that has no mean, or that never traded, has no place."""
    holding_eth: int
    held_back: set[str]
    """The setups that would be above holding ETH if their stopped and void runs were ignored."""

    @property
    def leaders(self) -> list[str]:
        """The setups in first place. There are none if holding ETH has or shares it."""
        return sorted(setup for setup, place in self.setups.items() if place == 1 < self.holding_eth)


def places(setups: Mapping[str, Sequence[RunOutcome]], randoms: Sequence[RunOutcome]) -> Places:
    """From the runs that count. Random traders take no place, but show how good each window was."""
    scores = {setup: _lower_scores(runs) for setup, runs in setups.items()}
    played = {window for own in scores.values() for window in own}
    control = _scores([run for run in randoms if run.window_id in played])
    means = adjusted_means(scores | {_RANDOM: control})
    means.pop(_RANDOM, None)
    keys, held_back = {}, set()
    for setup, found in means.items():
        if any(run.ranked for run in setups[setup]):
            plain = fmean(scores[setup].values())
            keys[setup] = _key(found.mean, min(plain, _mean_with_removed(setups[setup], plain)))
            if keys[setup] <= _HOLDING < _key(found.mean, plain):
                held_back.add(setup)

    def place(key: tuple[int, float]) -> int:
        return 1 + sum(other > key for other in (*keys.values(), _HOLDING))

    return Places(means, {setup: place(key) for setup, key in keys.items()}, place(_HOLDING), held_back)


def _key(adjusted: float, plain: float) -> tuple[int, float]:
    # The fit credits a setup that sat still in bad windows with a gain that it never made.
    lower = min(adjusted, plain)
    return (1 if lower > 0 else -1, adjusted) if lower else _HOLDING


def _mean_with_removed(runs: Sequence[RunOutcome], otherwise: float) -> float:
    """The mean with void runs, and with stopped runs at their last value.

    An operator chooses both after seeing the books, so leaving them out could make any setup a leader.
    """
    removed = {
        run.run_id: float(run.score)
        for run in runs
        if run.score is not None
        and (run.window.state == "stopped" or (run.void and true_score(run) is not None))
    }
    if not removed:
        return otherwise
    windows = grouped(
        (run for run in runs if not run.void or run.run_id in removed), lambda run: run.window_id
    )
    return fmean(
        fmean(removed.get(run.run_id, least_score(run, after_compute=False)) for run in own)
        for own in windows.values()
        if any(run.run_id in removed or true_score(run) is not None for run in own)
    )


def _lower_scores(runs: Sequence[RunOutcome]) -> dict[str, float]:
    """The scores with the runs that are flagged for self-dealing or without them, whichever is worse."""
    kept = _scores(runs)
    if not any(run.self_dealing for run in runs):
        return kept
    without = _scores([run for run in runs if not run.self_dealing])
    return kept if without and fmean(kept.values()) < fmean(without.values()) else without


def _scores(runs: Sequence[RunOutcome]) -> dict[str, float]:
    """The copies' mean in each window where one has a closing value. The others count at their least."""
    windows = grouped((run for run in runs if not run.void), lambda run: run.window_id).items()
    return {key: window_score(own) for key, own in windows if any(true_score(r) is not None for r in own)}
