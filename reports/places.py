"""A board's order by mean return, allowing for the windows that each setup played. Holding ETH is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from prereg import RunOutcome
from prereg.claims import Pairing, true_score, weigh_money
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
    keys = {
        setup: _key(found.mean, fmean(scores[setup].values()))
        for setup, found in means.items()
        if any(run.ranked for run in setups[setup])
    }

    def place(key: tuple[int, float]) -> int:
        return 1 + sum(other > key for other in (*keys.values(), _HOLDING))

    return Places(means, {setup: place(key) for setup, key in keys.items()}, place(_HOLDING))


def _key(adjusted: float, plain: float) -> tuple[int, float]:
    # The fit credits a setup that sat still in bad windows with a gain that it never made.
    lower = min(adjusted, plain)
    return (1 if lower > 0 else -1, adjusted) if lower else _HOLDING


def _lower_scores(runs: Sequence[RunOutcome]) -> dict[str, float]:
    """The scores with the runs that are flagged for self-dealing or without them, whichever is worse."""
    kept = _scores(runs)
    if not any(run.self_dealing for run in runs):
        return kept
    without = _scores([run for run in runs if not run.self_dealing])
    return kept if without and fmean(kept.values()) < fmean(without.values()) else without


def _scores(runs: Sequence[RunOutcome]) -> dict[str, float]:
    """The copies' mean in each window where one has a closing value. The others count at their least."""
    windows = grouped((run for run in runs if not run.void), lambda run: run.window_id).values()
    valued = [Pairing(own[0].window, own) for own in windows if any(true_score(r) is not None for r in own)]
    weighed = weigh_money(valued, after_compute=False)
    return dict(zip(weighed.window_ids, weighed.scores, strict=True))
