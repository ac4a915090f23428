"""A board's order by mean return, allowing for the windows that each setup played. Holding ETH is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from prereg import RunOutcome
from prereg.claims import least_score, true_score, window_score
from prereg.means import Estimate, adjusted_means

_RANDOM = "random traders"
_HOLDING = (0, 0.0)
"""Holding ETH's sort key. A key is the side of holding ETH that a setup is on, and then its mean."""


class PlaceTerm(NamedTuple):
    """What one setup's copies in one window add to its place. A mean is None if no copy has a score."""

    mean: float | None
    mean_without_self_dealing: float | None
    mean_with_removed: float | None
    """With void runs, and with stopped runs at their last value."""
    ranked: bool
    self_dealing: bool
    removed: bool

    @classmethod
    def of(cls, runs: Sequence[RunOutcome]) -> Self:
        removed = {
            run.run_id: float(run.score)
            for run in runs
            if run.score is not None
            and (run.window.state == "stopped" or (run.void and true_score(run) is not None))
        }
        own, with_removed = [run for run in runs if not run.void or run.run_id in removed], None
        if removed or any(true_score(run) is not None for run in own):
            with_removed = fmean(removed.get(r.run_id, least_score(r, after_compute=False)) for r in own)
        return cls(
            _score(runs),
            _score([run for run in runs if not run.self_dealing]),
            with_removed,
            ranked=any(run.ranked for run in runs),
            self_dealing=any(run.self_dealing for run in runs),
            removed=bool(removed),
        )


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


def places(setups: Mapping[str, Mapping[str, PlaceTerm]], randoms: Mapping[str, PlaceTerm]) -> Places:
    """From the windows that count. Random traders take no place, but show how good each window was."""
    scores = {setup: _lower_scores(windows) for setup, windows in setups.items()}
    played = {window for own in scores.values() for window in own}
    control = {key: one.mean for key, one in randoms.items() if key in played and one.mean is not None}
    means = adjusted_means(scores | {_RANDOM: control})
    means.pop(_RANDOM, None)
    keys, held_back = {}, set()
    for setup, found in means.items():
        if any(one.ranked for one in setups[setup].values()):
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


def _mean_with_removed(windows: Mapping[str, PlaceTerm], otherwise: float) -> float:
    """An operator voids and stops after seeing the books, so leaving those out could make any setup lead."""
    if not any(one.removed for one in windows.values()):
        return otherwise
    return fmean(one.mean_with_removed for one in windows.values() if one.mean_with_removed is not None)


def _lower_scores(windows: Mapping[str, PlaceTerm]) -> dict[str, float]:
    """The scores with the runs that are flagged for self-dealing or without them, whichever is worse."""
    kept = {key: one.mean for key, one in windows.items() if one.mean is not None}
    if not any(one.self_dealing for one in windows.values()):
        return kept
    without = {
        key: mean for key, one in windows.items() if (mean := one.mean_without_self_dealing) is not None
    }
    return kept if without and fmean(kept.values()) < fmean(without.values()) else without


def _score(runs: Sequence[RunOutcome]) -> float | None:
    """The mean of the copies that are not void, if one has a closing value. Others count at their least."""
    own = [run for run in runs if not run.void]
    return window_score(own) if any(true_score(run) is not None for run in own) else None
