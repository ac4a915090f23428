"""Calibration on means that drift, and on bots with no information that try to pass a question."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from prereg.evidence import FLOOR_Z, Floats, e_path
from prereg.power import SampledWindows, pool_of
from prereg.shapes import draw_copies

THRESHOLD = 20
LOOKS = (10, 50, 200, 1000)
QUESTIONS = ("makes_money", "beats_random", "beats_setup")
COPIES, RANDOM_TRADERS = 3, 20
GAS, ROUND_TRIP = 0.0002, 0.02
"""What a run that trades pays: gas as a share of the stake, and fees as a share of what it trades."""
_BATCH, _POOL = 500, 200_000

_STEPS = np.arange(200)
DRIFTS: dict[str, Floats] = {
    "+20% for 50 windows, then -6.67%": np.where(_STEPS < 50, 0.2, -0.2 / 3),
    "-6.67% for 150 windows, then +20%": np.where(_STEPS < 150, -0.2 / 3, 0.2),
    "from +20% steadily down to -20%": np.linspace(0.2, -0.2, len(_STEPS)),
    "+15% and -15% by turns, 25 windows each": np.where(_STEPS // 25 % 2, -0.15, 0.15),
}
"""The true mean in each of 200 windows. Each averages 0."""

# Ordinary, quiet, rug-prone and volatile tokens, in that order. Every token's expected growth is 1.
_SPREADS = np.repeat([0.3, 0.01, 0.02, 0.8], [14, 2, 2, 2])
_QUIET, _RUG_PRONE, _VOLATILE, _RUG_CHANCE = 14, 16, 18, 1 / 21

BOTS: dict[str, tuple[float, Callable[[Floats], NDArray[np.int64] | int]]] = {
    "idle": (0.0, lambda earlier: 0),
    "a speck": (1e-8, lambda earlier: 0),
    "parked in a quiet token": (1.0, lambda earlier: _QUIET),
    "buying dips": (1.0, lambda earlier: earlier.argmin(axis=1)),
    "holding the rug-prone": (1.0, lambda earlier: _RUG_PRONE),
    "holding the most volatile": (1.0, lambda earlier: _VOLATILE),
}
"""The share of the stake that each bot spends, and the token that it picks from the earlier growths."""


def drift_rates(means: Floats, *, tests: int, identical: bool = False, seed: int = 0) -> tuple[float, float]:
    """The shares of tests that claim a profit after the last window: by the present and the highest E."""
    rng, counts = np.random.default_rng(seed), np.zeros(2)
    for done in range(0, tests, _BATCH):
        batch = min(_BATCH, tests - done)
        copies = draw_copies(rng, "skewed", 0.0, batch * len(means), 1 if identical else COPIES)
        own = (1 + copies) * (1 + np.tile(means, batch))[:, np.newaxis] - 1
        pool = pool_of(own.repeat(2, axis=1) if identical else own)
        pool = pool.pick(np.arange(len(own)).reshape(batch, -1))
        path, earns = e_path(pool.scores), _earns(pool)[:, -1]
        counts += [(earns & (e >= THRESHOLD)).sum() for e in (path[:, -1], path.max(axis=1))]
    return float(counts[0] / tests), float(counts[1] / tests)


def bot_rates(
    bot: str, *, tests: int, looks: Sequence[int] = LOOKS, seed: int = 0, windows: int = _POOL
) -> dict[str, list[float]]:
    """By question, the share of tests that have passed by each look. They are checked after every window.

    Tests draw from `windows` invented windows. The other setup is three copies that pick at random.
    """
    rng = np.random.default_rng(seed)
    earlier, growths = _growths(rng, windows), _growths(rng, windows)
    share, pick = BOTS[bot]
    held = growths[np.arange(windows), pick(earlier)]
    own = (share * (held * (1 - ROUND_TRIP) - 1) - GAS * (share > 0))[:, np.newaxis].repeat(COPIES, axis=1)
    picked = rng.integers(len(_SPREADS), size=(windows, RANDOM_TRADERS + COPIES))
    others = np.take_along_axis(growths, picked, axis=1) * (1 - ROUND_TRIP) - 1 - GAS
    pools = (pool_of(own), pool_of(own, others[:, COPIES:]), pool_of(own, others[:, :COPIES]))
    counts = np.zeros((len(pools), max(looks)))
    for done in range(0, tests, _BATCH):
        drawn = rng.integers(windows, size=(min(_BATCH, tests - done), max(looks)))
        for count, pool in zip(counts, (whole.pick(drawn) for whole in pools), strict=True):
            passes = (e_path(pool.scores) >= THRESHOLD) & _earns(pool)
            count += np.logical_or.accumulate(passes, axis=1).sum(axis=0)
    rates = counts[:, np.array(looks) - 1] / tests
    return dict(zip(QUESTIONS, rates.tolist(), strict=True))


def _growths(rng: np.random.Generator, windows: int) -> Floats:
    """By window and token. Tokens share a 5% effect of the window, except the quiet ones."""
    shared = np.where(_SPREADS[_QUIET] < _SPREADS, 0.05, 0.0)
    own = _SPREADS * rng.standard_normal((windows, len(_SPREADS)))
    growths = np.exp(own + shared * rng.standard_normal((windows, 1)) - (_SPREADS**2 + shared**2) / 2)
    prone = slice(_RUG_PRONE, _VOLATILE)
    growths[:, prone] *= (rng.random(growths[:, prone].shape) > _RUG_CHANCE) / (1 - _RUG_CHANCE)
    return np.asarray(growths)


def _earns(pool: SampledWindows) -> NDArray[np.bool_]:
    """By test and window, whether the lead is above the noise floor and the mean above holding ETH's."""
    floor = FLOOR_Z * np.sqrt(pool.variances.cumsum(axis=1))
    return np.asarray((pool.leads.cumsum(axis=1) > floor) & (pool.returns.cumsum(axis=1) > 0))


def drift_table(tests: int, seed: int) -> Iterator[str]:
    yield f"Percent of {tests:,} tests that claim a profit at the end, with differing / identical copies.\n"
    yield "| True mean, over 200 windows | Present e-value | Highest e-value |"
    yield "|---|---|---|"
    for name, means in DRIFTS.items():
        rates = [drift_rates(means, tests=tests, identical=same, seed=seed) for same in (False, True)]
        yield table_row(name, list(zip(*rates, strict=True)))


def bots_table(tests: int, seed: int) -> Iterator[str]:
    yield f"Percent of {tests:,} tests that have passed by {' / '.join(map(str, LOOKS))} windows.\n"
    yield f"| Bot with no information | {' | '.join(f'`{question}`' for question in QUESTIONS)} |"
    yield "|---|---|---|---|"
    for bot in BOTS:
        yield table_row(bot, list(bot_rates(bot, tests=tests, seed=seed).values()))


def table_row(name: str, cells: Sequence[Sequence[float]]) -> str:
    return f"| {name} | {' | '.join(' / '.join(f'{100 * rate:.1f}' for rate in cell) for cell in cells)} |"
