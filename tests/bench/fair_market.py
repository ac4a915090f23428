"""Plays simple rules and random traders on many seeded markets, with the referee's own fills and marks.

python -m tests.bench.fair_market [--markets 200] [--edge young 30%]

With no edge it fails if any mean is above 0 by three standard errors. With one it fails unless some mean is.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.bench.rig import heading
from tests.support.simple_rules import mean_and_error, play_markets, simple_rules

RANDOM_TRADERS = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=200, help="the seeds are 1 to this")
    parser.add_argument("--edge", nargs=2, metavar=("SIGNAL", "SIZE"))
    options = parser.parse_args()
    edge = options.edge and dict(zip(("signal", "size"), options.edge, strict=True))
    heading(f"{options.markets} seeded markets, edge: {edge}")
    began, seeds = time.monotonic(), range(1, options.markets + 1)
    with tempfile.TemporaryDirectory() as folder:
        playing = play_markets(
            Path(folder), seeds, simple_rules(), random_traders=RANDOM_TRADERS, planted_edge=edge
        )
        scores = asyncio.run(playing)
    found = False
    print("| Rule | Markets valued | Mean | Standard error | Median |\n|---|---|---|---|---|")
    for name, values in scores.items():
        mean, error = mean_and_error(values)
        found |= mean > 3 * error
        print(f"| {name} | {len(values)} | {mean:+.1%} | {error:.1%} | {median(values):+.1%} |")
    print(f"{time.monotonic() - began:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU with the nodes'")
    if found != bool(edge):
        sys.exit("No rule found the planted edge." if edge else "A rule beat a market that has no edge.")


if __name__ == "__main__":
    main()
