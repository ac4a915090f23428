"""Simulates how many windows `picks_well` needs, from a pool of windows that are invented or were played."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from prereg.evidence import Floats, e_value, log_growth
from prereg.picks_market import capped, window_steps, with_edge
from prereg.power import HORIZON, TARGET
from prereg.snapshots import Interval

HOLDINGS = {"one_token": 1, "three_tokens": 3}
"""The invented setups by which a test is sized, and how many tokens each holds."""
_TESTS, _BLOCK = 1000, 50
_MOST_TURNS = 24
"""A window is simulated with no more turns than this, since more would barely change the power."""


def simulate_picks(
    edge: float, turns: int, tokens: int, threshold: float, planned: int
) -> tuple[float, int | None]:
    """The power of a test of a setup whose tokens are expected to gain `edge` in a window, before costs."""
    rng, turns = np.random.default_rng(0), min(turns, _MOST_TURNS)
    market = with_edge(rng, edge, tokens=tokens, turns=turns)
    steps = window_steps(capped(market)[:, :tokens].mean(axis=1), market.quotes, turns)
    return play_picks_tests(rng, steps, threshold, planned)


def steps_of(windows: Sequence[Sequence[Interval]]) -> Floats:
    """What each window adds to the log bankrolls: by window, series (rise, lead) and bet."""
    scores = (np.reshape([(one.rise, one.lead) for one in window], (-1, 2)) for window in windows)
    return np.array([log_growth(window).sum(axis=0) for window in scores])


def first_passes(
    rng: np.random.Generator, spells: Sequence[Floats], threshold: float, windows: int, tests: int = _TESTS
) -> list[int]:
    """The window at which each test that passes within `windows` first does so, in order.

    Windows are drawn from each of the `spells` in turn, 50 at a time.
    """
    totals, passed_at = np.zeros((tests, 1, *spells[0].shape[1:])), list[int]()
    for played, steps in zip(range(0, windows, _BLOCK), cycle(spells)):
        drawn = rng.integers(len(steps), size=(len(totals), min(_BLOCK, windows - played)))
        paths = totals + steps[drawn].cumsum(axis=1)
        passes = e_value(paths).min(axis=-1) >= threshold
        done = passes.any(axis=1)
        passed_at += (played + 1 + passes[done].argmax(axis=1)).tolist()
        totals = paths[~done, -1:]
    return sorted(passed_at)


def play_picks_tests(
    rng: np.random.Generator, steps: Floats, threshold: float, planned: int, tests: int = _TESTS
) -> tuple[float, int | None]:
    """The chance of passing within the planned windows, and the windows needed for an 80% chance."""
    # Unless some bet grows in both series, the search would run to the horizon and find nothing.
    horizon = HORIZON if steps.mean(axis=0).max(axis=-1).min() > 0 else 0
    passed_at = first_passes(rng, [steps], threshold, max(planned, horizon), tests)
    wanted = int(TARGET * tests)
    needed = passed_at[wanted - 1] if len(passed_at) >= wanted else None
    return sum(at <= planned for at in passed_at) / tests, needed
