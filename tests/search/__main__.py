"""The long search for paper money: `python -m tests.search --seeds 0:250 --out a.jsonl`.

The same command resumes it. Results are added up by `python -m tests.search --add a.jsonl b.jsonl`.
It exits with 1 if a sequence that carries no flag is past the limit, or if a market could not be played.
"""

import argparse
import asyncio
import json
import sys
import traceback
from pathlib import Path

from chain.sandbox import MarketScript, Sandbox
from tests.search.play import Case
from tests.search.search import search, shrink, summary
from tests.support.sandbox import OPENS_AT

_MARKETS_ON_A_NODE = 20
"""The node keeps the traces of blocks that were undone, so it is started again now and then."""


def empty_sandbox():
    script = MarketScript(block_every="365d", blocks_from=0)
    return Sandbox(script, OPENS_AT, lead_s=0, port=None, kept_blocks=64)


async def main(options):
    paths = [*options.add, *([options.out] if options.out and options.out.exists() else [])]
    markets = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    seeds = sorted(set(range(*map(int, options.seeds.split(":")))) - {one["seed"] for one in markets})
    failed = []
    for first in range(0, len(seeds), _MARKETS_ON_A_NODE):
        async with empty_sandbox() as sandbox:
            for seed in seeds[first : first + _MARKETS_ON_A_NODE]:
                try:
                    markets.append(one := await search(sandbox, seed, options.walks))
                except Exception:
                    traceback.print_exc()
                    failed.append(seed)
                    continue
                print(f"seed {seed}: largest lead {max(one['leads_bp'], default=0)} bp", file=sys.stderr)
                if options.out:
                    with options.out.open("a") as file:
                        print(json.dumps(one), file=file)
    print(json.dumps(summary(markets) | {"failed_seeds": failed}, indent=2))
    leading = [found | {"seed": one["seed"]} for one in markets for found in one["past_the_limit"]]
    leading.sort(key=lambda found: (bool(found["flags"]), -found["lead_bp"]))
    for found in leading[: options.shrink]:
        async with empty_sandbox() as sandbox:
            print(
                json.dumps({"seed": found["seed"]} | await shrink(sandbox, Case(**found["case"]))), flush=True
            )
    return bool(failed) or any(not found["flags"] for found in leading)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.search", description=__doc__)
    parser.add_argument("--seeds", default="0:0", metavar="FIRST:END", help="one market for each seed")
    parser.add_argument("--walks", type=int, default=10, help="in each market")
    parser.add_argument("--out", type=Path, help="add a line for each market to this file")
    parser.add_argument("--add", type=Path, nargs="+", default=[], help="count these earlier results too")
    parser.add_argument("--shrink", type=int, default=5, help="how many of the largest leads to shrink")
    sys.exit(asyncio.run(main(parser.parse_args())))
