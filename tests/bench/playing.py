"""Plays a default window on a made-up recording: 250,000 swaps in its hour, and as many in the hour before.

python -m tests.bench.playing [--swaps 250000] [--pools 2500] [--idle 8500]
"""

import argparse
import asyncio
import math
import random
import resource
import sys
import tempfile
import time
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import psutil

from chain import abi
from chain.recording import Recording, write_recording
from chain.recording.model import RecordedMarket, RecordedPool, RecordedToken, Source
from chain.sandbox.playing.pace import pace_of
from chain.values import ETH, Pool
from chain.venues import PoolEvent, PoolState
from chain.venues.values import LiquidityRange
from referee.home import Home
from referee.recordings import RecordingFile
from referee.store.tables import FillRow
from referee.wiring import open_referee
from tests.bench.rig import PROCESSES, heading, plan_of

START, HOUR = 1_790_000_400, 3600
WETH, STABLE, HOOK = (abi.address(abi.keccak(name)) for name in (b"weth", b"stable", b"hook"))
Q96, SUPPLY, PHANTOM = 2**96, 10**27, 168 * 10**16


class MadeUpPool:
    """A constant-product pool on any venue. A V3 or V4 pool has one position, over all prices."""

    def __init__(self, number, venue, token, quote, reserves, hooks=ETH):
        assets = (quote, token) if venue == "pons" else sorted((quote, token))
        self.reserves = list(reserves if assets[0] == quote else reversed(reserves))
        self.phantom = PHANTOM if venue == "pons" else 0
        self.liquidity = math.isqrt(math.prod(reserves))
        self.pool = Pool(abi.address(abi.keccak(f"pool {number}".encode())), venue, *assets, 3000, 60, hooks)

    def state(self):
        if self.pool.venue in ("v2", "pons"):
            return {"reserve0": self.reserves[0] - self.phantom, "reserve1": self.reserves[1]}
        price = math.isqrt(self.reserves[1] * Q96**2 // self.reserves[0])
        tick = math.floor(2 * math.log(price / Q96, 1.0001))
        return {"sqrt_price_x96": price, "tick": tick, "liquidity": self.liquidity}

    def recorded(self, created_at):
        opening = PoolState(10_000 if self.phantom else 3000, phantom=self.phantom, **self.state())
        ranges = (LiquidityRange(-887_220, 887_220, self.liquidity),)
        fee = 100 * (self.pool.hooks != ETH)
        return RecordedPool(
            pool=self.pool, created_at=created_at, opening=opening, ranges=ranges, hook_fee_bps=fee
        )

    def swap(self, rng, block, index):
        side = rng.randrange(2)
        if self.phantom:
            side = int(self.reserves[0] > self.phantom * rng.uniform(1.2, 2.5))
        before = self.reserves[:]
        self.reserves[side] += before[side] // rng.randrange(200, 5000)
        self.reserves[1 - side] = math.prod(before) // self.reserves[side] + 1
        amounts = (after - was for after, was in zip(self.reserves, before, strict=True))
        place = self.pool.id, self.pool.venue, "swap", block, index, START - HOUR + block // 10
        return PoolEvent(*place, *amounts, fee=3000 * (self.pool.venue == "v4"), **self.state())


def busy_recording(swaps_an_hour, pool_count, idle_count=0):
    """The venues are mixed as on Robinhood Chain, and the pool of rank n trades 1/n as often as the first."""
    rng = random.Random(1)
    pools = [MadeUpPool(0, "v3", STABLE, WETH, (2000 * 10**18, 6_000_000 * 10**6))]
    tokens = {WETH: 18, STABLE: 6}
    for number in range(1, pool_count + idle_count):
        venue, hooks = rng.choices(
            [("v4", ETH), ("v4", HOOK), ("pons", ETH), ("v3", ETH), ("v2", ETH)], [65, 12, 17, 4, 2]
        )[0]
        tokens[token := abi.address(rng.getrandbits(160))] = 18
        depth = PHANTOM if venue == "pons" else rng.randrange(10**18, 10**20)
        pools.append(
            MadeUpPool(number, venue, token, WETH if venue in ("v2", "v3") else ETH, (depth, SUPPLY), hooks)
        )
    recorded = [pool.recorded(START - HOUR - rng.randrange(1, 80_000)) for pool in pools]
    weights = list(accumulate(1 / rank for rank in range(1, pool_count + 1)))
    chosen = rng.choices(pools[:pool_count], cum_weights=weights, k=2 * swaps_an_hour)
    events = [pool.swap(rng, 10 + at * 10 * HOUR // swaps_an_hour, at) for at, pool in enumerate(chosen)]
    known = {"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True}
    market = RecordedMarket(
        source=Source(
            network="made-up", chain_id=1, first_block=0, last_block=events[-1].block, sandbox=True
        ),
        history_start=START - HOUR,
        start=START,
        end=START + HOUR,
        weth=WETH,
        stable=STABLE,
        tokens=[
            RecordedToken(address=at, symbol=at[-4:], name=at[-8:], decimals=decimals, **known)
            for at, decimals in tokens.items()
        ],
        pools=recorded,
    )
    return Recording(market, events)


def write(path, swaps, pools, idle):
    write_recording(recording := busy_recording(swaps, pools, idle), path)
    print(f"File: {path.stat().st_size / 2**20:.0f} MB, netted every {pace_of(recording).step_s} s")


async def play(path):
    """The default rules, with three copies of three built-in bots and 20 random traders."""
    recording = RecordingFile.read(path)
    bots = dict.fromkeys(("momentum", "random", "hold"), 3)
    plan = plan_of(bots, {"research_time": "20m"}, random_traders=20, markets=[recording])
    async with open_referee(Home(path.with_name("home"))) as referee:
        row = await referee.start(plan)
        closing = await referee.wait(row.window_id)
        assert closing.state == "closed", closing
        return await referee.store.select(FillRow)


def measure(path):
    began = time.monotonic()
    fills = asyncio.run(play(path))
    seconds = time.monotonic() - began
    referee, node = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{len(fills)} fills in {seconds:.0f} s")
    for name, used in (("The referee", referee), ("The node", node)):
        megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{name}: {used.ru_utime + used.ru_stime:.0f} s of CPU, {megabytes:.0f} MB at its peak")


def most_memory(process):
    """Wait for a process, and sample the resident bytes of it and all below it."""
    peak, top = 0, psutil.Process(process.pid)
    while process.is_alive():
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in [top, *top.children(recursive=True)]))
        process.join(0.25)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swaps", type=int, default=250_000, help="in an hour")
    parser.add_argument("--pools", type=int, default=2500, help="that trade")
    parser.add_argument("--idle", type=int, default=8500, help="pools that do not")
    options = parser.parse_args()
    heading("A window on a busy recording")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "busy.recording.gz"
        # Each has a process of its own, so that making the recording is not counted as playing it.
        for work, arguments in (
            (write, (path, options.swaps, options.pools, options.idle)),
            (measure, (path,)),
        ):
            process = PROCESSES.Process(target=work, args=arguments)
            process.start()
            peak = most_memory(process)
            if process.exitcode:
                raise SystemExit(process.exitcode)
    print(f"Both at one time: at most {peak / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
