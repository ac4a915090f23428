"""Simulates how many windows an edge needs, before any is paid for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.evidence import BETS, FLOOR_Z, Floats, e_value, log_growth
from prereg.shapes import Shape, draw_copies, draw_random_traders

TARGET = 0.8
HORIZON = 5000
"""The search for the windows needed gives up here."""
_TESTS = 1000
_BLOCK = 50
_MOST_COPIES, _MOST_RIVALS = 10, 30
"""The simulation uses no more runs than this: more would barely change power, and cost much memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """The parameters of a test that its statistical power depends on."""

    edge: float
    """The expected return per window: after compute for a money claim, else above the rival's."""
    copies: int
    threshold: float
    """The e-value that the test must reach to pass, with all corrections included."""
    loss: float = 1.0
    rivals: int = 0
    """Runs on the other side; 0 for a money claim."""
    random_rivals: bool = False


@dataclass(frozen=True, slots=True)
class Power:
    shape: Shape
    chance: float
    """The probability of passing within the planned windows."""
    windows_needed: int | None
    """The windows needed for an 80% chance of passing. None if that is more than `HORIZON`."""


class SampledWindows(NamedTuple):
    """Windows to sample from. Each array has one value for each window."""

    scores: Floats
    leads: Floats
    variances: Floats
    """The variance of the lead that is due to the luck of the copies."""
    returns: Floats
    """The claimant's mean return."""

    def pick(self, windows: NDArray[np.int64]) -> "SampledWindows":
        return SampledWindows(*(column[windows] for column in self))


def simulate(design: Design, shape: Shape, planned: int) -> Power:
    """The power of a design on invented returns."""
    rng = np.random.default_rng(0)
    return Power(shape, *play_tests(rng, design, _pool(rng, design, shape), planned))


def play_tests(
    rng: np.random.Generator, design: Design, pool: SampledWindows, planned: int, tests: int = _TESTS
) -> tuple[float, int | None]:
    """Play tests that stop once they pass. Returns a `Power`'s chance and windows needed."""
    steps = np.column_stack([log_growth(pool.scores, design.loss), pool.returns, pool.leads, pool.variances])
    totals = np.zeros((tests, 1, len(BETS) + 3))
    passed_at: list[int] = []
    played, wanted = 0, int(TARGET * tests)
    # With no edge, the search would run to the horizon and find nothing.
    horizon = HORIZON if min(pool.scores.mean(), pool.returns.mean()) > 0 else 0
    while len(totals) and (played < planned or (len(passed_at) < wanted and played < horizon)):
        paths = totals + steps[rng.integers(len(steps), size=(len(totals), _BLOCK))].cumsum(axis=1)
        earns = (paths[..., -3] > 0) & (paths[..., -2] > FLOOR_Z * np.sqrt(paths[..., -1]))
        passes = (e_value(paths[..., :-3]) >= design.threshold) & earns
        done = passes.any(axis=1)
        passed_at += (played + 1 + passes[done].argmax(axis=1)).tolist()
        totals, played = paths[~done, -1:], played + _BLOCK
    needed = sorted(passed_at)[wanted - 1] if len(passed_at) >= wanted else None
    return sum(at <= planned for at in passed_at) / tests, needed


def _pool(rng: np.random.Generator, design: Design, shape: Shape) -> SampledWindows:
    windows, rivals = 30_000 if design.rivals else 200_000, min(design.rivals, _MOST_RIVALS)
    own = draw_copies(rng, shape, design.edge, windows, min(design.copies, _MOST_COPIES))
    if not rivals:
        own = (1 + own) * (1 + design.edge) / (1 + own.mean()) - 1  # Makes the sample's mean the edge.
        return pool_of(own)
    if design.random_rivals:
        return pool_of(own, draw_random_traders(rng, shape, windows, rivals))
    return pool_of(own, draw_copies(rng, shape, 0.0, windows, rivals))


def pool_of(own: Floats, other: Floats | None = None) -> SampledWindows:
    """From returns by window and copy. With no other side, the claim is about money."""
    means = own.mean(axis=1)
    if other is None:
        return SampledWindows(means, means, _variance(own), means)
    wins = np.sign(own[:, :, np.newaxis] - other[:, np.newaxis, :]).mean(axis=(1, 2))
    return SampledWindows(wins, means - other.mean(axis=1), _variance(own) + _variance(other), means)


def _variance(copies: Floats) -> Floats:
    return np.asarray(copies.var(axis=1, ddof=min(1, copies.shape[1] - 1)) / copies.shape[1])
