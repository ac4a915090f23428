"""Times a seeded sandbox: `python -m tests.bench.sandbox [SECONDS [small | fair]]`."""

import asyncio
import sys
import time

import psutil

from chain.sandbox import Sandbox, fair_market, seeded_market
from tests.support.sandbox import OPENS_AT


async def main(seconds, small, fair):
    began, cpu_began = time.monotonic(), time.process_time()

    async def report(label):
        node = psutil.Process().children(recursive=True)
        cpu = time.process_time() - cpu_began + sum(sum(one.cpu_times()[:2]) for one in node)
        megabytes = sum(one.memory_info().rss for one in node) >> 20
        blocks, wall = (await sandbox.head()).number, time.monotonic() - began
        print(f"{label}: {blocks} blocks, {wall:.1f} s, {cpu:.1f} s of CPU, node {megabytes} MB")

    market = fair_market(1, seconds) if fair else seeded_market(1, seconds, small=small)
    async with Sandbox(market, OPENS_AT) as sandbox:
        await report("started")
        await sandbox.advance(OPENS_AT + seconds)
        await report("closed")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 3600, "small" in sys.argv, "fair" in sys.argv))
