"""Simulates how many windows an edge needs, before any is paid for."""

from dataclasses import dataclass

import numpy as np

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


def simulate(design: Design, shape: Shape, planned: int) -> Power:
    """Play seeded tests that look after every window and stop once they pass the test and the floor."""
    rng = np.random.default_rng(0)
    scores, leads, variances = _pool(rng, design, shape)
    steps = np.column_stack([log_growth(scores, design.loss), leads, variances])
    totals, peaks = np.zeros((_TESTS, 1, len(BETS) + 2)), np.ones((_TESTS, 1))
    passed_at: list[int] = []
    played, wanted = 0, int(TARGET * _TESTS)
    while len(totals) and (played < planned or (len(passed_at) < wanted and played < HORIZON)):
        paths = totals + steps[rng.integers(len(steps), size=(len(totals), _BLOCK))].cumsum(axis=1)
        best = np.maximum(peaks, np.maximum.accumulate(e_value(paths[..., :-2]), axis=1))
        passes = (best >= design.threshold) & (paths[..., -2] > FLOOR_Z * np.sqrt(paths[..., -1]))
        done = passes.any(axis=1)
        passed_at += (played + 1 + passes[done].argmax(axis=1)).tolist()
        totals, peaks, played = paths[~done, -1:], best[~done, -1:], played + _BLOCK
    needed = sorted(passed_at)[wanted - 1] if len(passed_at) >= wanted else None
    return Power(shape, sum(at <= planned for at in passed_at) / _TESTS, needed)


def _pool(rng: np.random.Generator, design: Design, shape: Shape) -> tuple[Floats, Floats, Floats]:
    """Simulated windows to sample from: each one's score, its lead, and the variance of that lead."""
    windows, rivals = 30_000 if design.rivals else 200_000, min(design.rivals, _MOST_RIVALS)
    own = draw_copies(rng, shape, design.edge, windows, min(design.copies, _MOST_COPIES))
    if not rivals:
        own = (1 + own) * (1 + design.edge) / (1 + own.mean()) - 1  # Makes the sample's mean the edge.
        return own.mean(axis=1), own.mean(axis=1), _variance(own)
    if design.random_rivals:
        other = draw_random_traders(rng, shape, windows, rivals)
    else:
        other = draw_copies(rng, shape, 0.0, windows, rivals)
    wins = np.sign(own[:, :, np.newaxis] - other[:, np.newaxis, :]).mean(axis=(1, 2))
    return wins, own.mean(axis=1) - other.mean(axis=1), _variance(own) + _variance(other)


def _variance(copies: Floats) -> Floats:
    return np.asarray(copies.var(axis=1, ddof=1) / copies.shape[1])
