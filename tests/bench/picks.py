"""Plays one rule on seeded markets, and compares the windows that `picks_well` and `makes_money` need.

python -m tests.bench.picks [--markets 60] [--edge 30%] [--home FOLDER]

The rule holds the sellable tokens that are under half an hour old, which `--edge` makes rise. With no edge
the benchmark fails if either question passes. With `--home`, it goes on from the markets played there.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np

from prereg import outcomes, windows
from prereg.claims import Pairing, weigh_money
from prereg.picks import picks_term, weigh_picks_terms
from prereg.picks_power import play_picks_tests, steps_of
from prereg.power import HORIZON, Design, play_tests, pool_of
from prereg.snapshots import read_snapshots
from referee.home import Home
from referee.store import connect
from tests.bench.rig import heading
from tests.support.windows import Functions, buy, plan_for, referee_with, sell

THRESHOLD, YOUNG_S = 20, 1500
RULES = {"duration": "1h", "wake_every": "10m"}


async def hold_the_young(turn, tools):
    """Sells what has aged, and puts up to half of its cash into each new young token."""
    held = {one["token"] for one in turn["book"]["holdings"]}
    young = [one["address"] for one in turn["tokens"] if one["age_s"] <= YOUNG_S]
    orders, eth = [sell(token=token) for token in sorted(held - set(young))], turn["book"]["spendable_eth"]
    new = [token for token in young if token not in held][:2]
    for token in new:
        if (await tools.call("token_detail", {"token": token}))["sellable"]:
            orders.append(buy(f"{Decimal(eth) * Decimal('0.49'):.9f}", token))
    return {"orders": orders[-5:]}


async def play(home, markets, edge):
    bots, planted = {"young": hold_the_young}, edge and {"signal": "young", "size": edge}
    async with referee_with(home, Functions(bots)) as referee:
        played = {window.seed for window in await referee.store.read(windows) if window.state == "closed"}
        for seed in sorted(set(range(1, markets + 1)) - played):
            plan = plan_for(bots, rules=RULES, seed=seed, generator=2, planted_edge=planted)
            await referee.wait((await referee.start(plan)).window_id)


def report(home):
    """Prints each question's figures, and returns whether either passed."""
    with connect(Home(home).store, read_only=True) as connection:
        runs = [run for run in outcomes(connection) if run.window.state == "closed"]
        snapshots = read_snapshots(connection, runs)
    pairings, rng = [Pairing(run.window, [run]) for run in runs], np.random.default_rng(0)
    picks, money = weigh_picks_terms([picks_term(one, snapshots) for one in pairings]), weigh_money(pairings)
    steps = steps_of([snapshots.intervals([run]) for run in runs])
    # The rule's copies would all do the same, so its noise floor is 0.
    pool = pool_of(np.repeat(np.array(money.scores)[:, np.newaxis], 2, axis=1))
    needs = {
        "picks_well": (picks, play_picks_tests(rng, steps, THRESHOLD, 1)[1]),
        "makes_money": (money, play_tests(rng, Design(edge=0, copies=2, threshold=THRESHOLD), pool, 1)[1]),
    }
    print(f"{len(runs)} windows; holdings were scored in {picks.held_intervals} of {picks.intervals} turns.")
    print(f"A turn: rise {picks.mean:+.1%}, lead {picks.lead:+.1%}. A window: return {money.mean:+.1%}.")
    print("| Question | First passes at | p at the end | Windows for 80%, resampled |\n|---|---|---|---|")
    for name, (evidence, needed) in needs.items():
        first = next((n for n, e in enumerate(evidence.e_path, 1) if e >= THRESHOLD), "never")
        print(f"| `{name}` | {first} | {evidence.p:.2g} | {needed or f'over {HORIZON:,}'} |")
    return max(*picks.e_path, *money.e_path) >= THRESHOLD


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=60, help="the seeds are 1 to this")
    parser.add_argument("--edge", help="what a young token is expected to gain in ten minutes")
    parser.add_argument("--home", type=Path, help="keep the windows here")
    options = parser.parse_args()
    heading(f"{options.markets} seeded markets, edge: {options.edge}")
    with tempfile.TemporaryDirectory() as folder:
        home = options.home or Path(folder)
        asyncio.run(play(home, options.markets, options.edge))
        passed = report(home)
    print(f"{sum(os.times()[:4]):.0f} s of CPU with the nodes'")
    if passed and not options.edge:
        sys.exit("A question passed on markets that have no edge.")


if __name__ == "__main__":
    main()
