"""Measures false positives and power beside a t-test. `python -m prereg.calibration` prints the tables."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prereg import gaming, picks_gaming
from prereg.evidence import Floats, e_path
from prereg.gaming import COPIES, LOOKS
from prereg.shapes import SHAPES, Shape, draw_copies

ALPHA = 0.05
EDGES = (0.0, 0.10, 0.25)
_BATCH = 500


@dataclass(frozen=True, slots=True)
class ClaimRates:
    """The share of tests that claimed a profit, by each number of windows."""

    betting: tuple[float, ...]
    """The betting test, checked after every window. The noise floor is left out; it only lowers the rate."""
    t_once: tuple[float, ...]
    t_peeking: tuple[float, ...]


def calibrate(
    shape: Shape, edge: float, *, tests: int, looks: Sequence[int] = LOOKS, seed: int = 0
) -> ClaimRates:
    rng, windows = np.random.default_rng([seed, SHAPES.index(shape)]), max(looks)
    counts = np.zeros((3, windows))
    for done in range(0, tests, _BATCH):
        batch = min(_BATCH, tests - done)
        scores = draw_copies(rng, shape, edge, batch * windows, COPIES).mean(axis=1).reshape(batch, windows)
        t_passes = _t_passes(scores)
        betting, peeking = np.logical_or.accumulate([e_path(scores) >= 1 / ALPHA, t_passes], axis=2)
        counts += np.sum([betting, t_passes, peeking], axis=1)
    return ClaimRates(*(tuple(float(row[look - 1] / tests) for look in looks) for row in counts))


def _t_passes(scores: Floats) -> NDArray[np.bool_]:
    """A one-sided t-test on the window means, after each window from the second."""
    from scipy.stats import t

    n = np.arange(1, scores.shape[1] + 1)
    freedom = np.maximum(n - 1, 1)
    mean = scores.cumsum(axis=1) / n
    variance = np.maximum((scores**2).cumsum(axis=1) - n * mean**2, 0) / freedom
    return np.asarray((n > 1) & (mean > t.ppf(1 - ALPHA, freedom) * np.sqrt(variance / n)))


def shapes_table(tests: int, seed: int) -> Iterator[str]:
    yield f"Percent of {tests:,} tests that claim a profit by {' / '.join(map(str, LOOKS))} windows.\n"
    yield "| Returns | True mean | Betting test, every look | t-test, one look | t-test, every look |"
    yield "|---|---|---|---|---|"
    for edge in EDGES:
        for shape in SHAPES:
            rates = calibrate(shape, edge, tests=tests, seed=seed)
            case = f"{shape.replace('_', ' ')} | {f'{edge:+.0%}' if edge else '0'}"
            yield gaming.table_row(case, (rates.betting, rates.t_once, rates.t_peeking))


TABLES: dict[str, Callable[[int, int], Iterator[str]]] = {
    "shapes": shapes_table,
    "drift": gaming.drift_table,
    "bots": gaming.bots_table,
    "picks": picks_gaming.bots_table,
    "picks-rules": picks_gaming.rules_table,
    "picks-power": picks_gaming.power_table,
}
"""Each takes the number of tests and a seed, and gives lines of Markdown."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m prereg.calibration", description=__doc__)
    parser.add_argument("--tests", type=int, default=20_000, help="simulated tests for each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", choices=TABLES, help="print only this table")
    options = parser.parse_args()
    if options.tests < 1 or options.seed < 0:
        parser.error("--tests must be 1 or more, and --seed 0 or more")
    for name in [options.table] if options.table else TABLES:
        for line in TABLES[name](options.tests, options.seed):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
