"""What the benchmarks share: a market, a node in a process of its own, and the way figures are taken."""

import asyncio
import math
import multiprocessing
import os
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from chain.sandbox import Sandbox
from harnesses import Setup
from referee.core.rules import Rules
from referee.market_access import follow_wall_clock
from referee.plan import Plan, PlanEntry
from referee.turns import load_harness
from tests.support.proxy import Proxy
from tests.support.windows import market

PROCESSES = multiprocessing.get_context("spawn")
VENUES = ("v2", "v3", "v4")


def still_market(tokens):
    """Plain tokens with one pool each, on V2, V3 and V4 in turn. Nobody else trades after the opening."""
    pools = {f"T{number}": {"venue": VENUES[number % 3]} for number in range(tokens)}
    return market(tokens={name: {} for name in pools}, **pools)


def plan_of(copies, rules, *, network="sandbox", random_traders=0, **more):
    """A window of built-in bots: `copies` by name."""
    entries = [
        PlanEntry(name=name, setup=Setup(harness=load_harness(name, Path())), copies=count)
        for name, count in copies.items()
    ]
    rules = Rules.model_validate({"research_time": 0} | rules)
    return Plan(network=network, seed=7, rules=rules, entries=entries, random_traders=random_traders, **more)


@contextmanager
def node_apart(script, *limits):
    """A sandbox on the wall clock. Gives its profile, then one behind a proxy for each of `limits`.

    It has a process of its own, so that its time and memory are not counted as the referee's.
    """
    ours, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=_serve, args=(script, limits, theirs))
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        ours.close()
        process.join()


def _serve(script, limits, pipe):
    async def until_hung_up():
        async with AsyncExitStack() as stack:
            ticking = script.model_copy(update={"block_every": 1})
            sandbox = await stack.enter_async_context(Sandbox(ticking, int(time.time()), lead_s=0))
            proxies = [await stack.enter_async_context(Proxy(sandbox.url, one)) for one in limits]
            await sandbox.advance(int(time.time()))
            miner = asyncio.create_task(follow_wall_clock(sandbox))
            pipe.send([sandbox.profile, *(proxy.profile(sandbox.profile) for proxy in proxies)])
            await asyncio.to_thread(pipe.poll, None)
            miner.cancel()

    asyncio.run(until_hung_up())


def percentile(values, percent):
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def heading(title):
    print(f"\n{title} ({os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f})", flush=True)
