"""Measures the cold start and keeping up, on made-up logs behind the public node's limits.

python -m tests.bench.discovery [--counts-calls] [--rate 3]
"""

import argparse
import asyncio
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from referee.core.rules import TokenFilters
from tests.support.busy_chain import HEAD, BusyChain
from tests.support.markets import market_on
from tests.support.proxy import Limits, Proxy

WAKE_BLOCKS = 6000
SYNC_BLOCKS = 300


def serve(limits, pipe):
    """The node has a process of its own, so that the CPU time and memory below are the referee's."""

    async def forever():
        chain = BusyChain(ahead=WAKE_BLOCKS)
        chain.head += WAKE_BLOCKS
        async with Proxy(chain, limits) as proxy:
            pipe.send((proxy.profile(chain.profile), chain.trades))
            await asyncio.Event().wait()

    asyncio.run(forever())


async def measure(profile, trades, folder):
    async with market_on(profile, folder / "market.duckdb") as market:
        rpc = market.network.rpc

        async def timed(label, work):
            before = time.monotonic(), time.process_time(), rpc.requests, rpc.calls
            result = await work
            after = time.monotonic(), time.process_time(), rpc.requests, rpc.calls
            wall, cpu, requests, calls = (new - old for old, new in zip(before, after, strict=True))
            print(f"{label:<44}{wall:7.1f} s{cpu:7.1f} s CPU{requests:6} requests{calls:6} calls", flush=True)
            return result

        async def keep_up():
            for number in range(HEAD + SYNC_BLOCKS, HEAD + WAKE_BLOCKS + 1, SYNC_BLOCKS):
                await market.sync(block := await market.network.block(number))
            return block

        head = await market.network.block(HEAD)
        await timed("Cold start: logs", market.sync(head))
        rows = await timed("Cold start: the first list of tokens", market.offered(TokenFilters(), head))
        assert [row["trades_1h"] for row in rows] == [count for _, count in trades.most_common(30)]
        later = await timed("Ten minutes of chain, read every 30 s", keep_up())
        await timed("The next list of tokens", market.offered(TokenFilters(), later))
    print(f"Cache {(folder / 'market.duckdb').stat().st_size / 1e6:.0f} MB; ", end="")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=3)
    parser.add_argument(
        "--counts-calls", action="store_true", help="each call of a batch counts against the rate"
    )
    options = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    # The node already has the blocks that the referee will catch up with, so it must keep their state.
    limits = Limits.measured(rate=options.rate, counts_calls=options.counts_calls, state_s=None)
    node = multiprocessing.Process(target=serve, args=(limits, theirs), daemon=True)
    node.start()
    theirs.close()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(*ours.recv(), Path(folder)))


if __name__ == "__main__":
    main()
