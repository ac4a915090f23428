"""Records an hour of 250,000 swaps from made-up logs behind the public node's limits.

python -m tests.bench.recording [--rate 3] [--out FILE]

The history before the hour is as busy as the hour itself, and each swap has its Transfer log. The made-up
node cannot simulate, so the requests of the test sales are counted on a sandbox and added at the same rate.
"""

import argparse
import asyncio
import multiprocessing
import resource
import tempfile
import time
from bisect import bisect_left, bisect_right
from pathlib import Path
from unittest.mock import patch

from chain import abi
from chain.abi import TRANSFER
from chain.network import Network
from chain.recording import recorder, write_recording
from chain.recording.tokens import try_sales
from chain.sandbox import MarketScript, Sandbox
from tests.support import busy_chain
from tests.support.busy_chain import HEAD, HOUR, SWAP_WEI, TIME, WEI, BusyChain
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import OPENS_AT, launch

START = TIME + 1260
"""The chain's swaps begin an hour before TIME, so this leaves room for a recording's whole history."""
SAMPLED_TESTS = 50


class RecordableChain(BusyChain):
    """Also answers queries with lists of addresses, and logs a pool's first liquidity and each transfer."""

    def __init__(self):
        self._transfers = []
        super().__init__(ahead=12_600 + HOUR + 100)
        self.head += 12_600 + HOUR + 100
        self._transfers.sort(key=lambda log: log[0])

    def _launch(self, venue, token, quote, block, *more, **keys):
        pool = super()._launch(venue, token, quote, block, *more, **keys)
        if venue == "v4":
            topics = [busy_chain.v4.MODIFY_LIQUIDITY, pool.id, 1]
            self._log(block, self.profile.v4.pool_manager, topics, [-887_250, 887_250, 100 * WEI, 0])
        return pool

    def _swap(self, pool, block):
        super()._swap(pool, block)
        holder = self.profile.v4.pool_manager if pool.venue == "v4" else pool.id
        topics = [TRANSFER, abi.word(holder), abi.word(1)]
        self._transfers.append((block, pool.token1, topics, abi.word(SWAP_WEI), False, len(self._transfers)))

    def _matching(self, query):
        if not isinstance(query.get("address"), list):
            return super()._matching(query)
        addresses, wanted = (
            set(query["address"]),
            [{one} if isinstance(one, str) else set(one) for one in query["topics"]],
        )
        logs = self._transfers if wanted == [{TRANSFER}] else self._logs
        first = bisect_left(logs, int(query["fromBlock"], 16), key=lambda log: log[0])
        last = bisect_right(logs, int(query["toBlock"], 16), key=lambda log: log[0])
        found = [
            log
            for log in logs[first:last]
            if log[1] in addresses and all(topic in some for topic, some in zip(log[2], wanted, strict=False))
        ]
        return [
            {
                "address": emitter,
                "topics": topics,
                "data": data,
                "blockNumber": hex(block),
                "logIndex": hex(index),
            }
            | {"blockHash": abi.word(block), "transactionHash": abi.word(index), "removed": False}
            for block, emitter, topics, data, _, index in found[:10_001]
        ]


def serve(limits, pipe):
    """The node has a process of its own, so that the CPU time and memory below are the recorder's."""

    async def forever():
        chain = RecordableChain()
        async with Proxy(chain, limits) as proxy:
            pipe.send(proxy.profile(chain.profile))
            await asyncio.Event().wait()

    asyncio.run(forever())


async def record(profile, folder, out):
    began, cpu = time.monotonic(), time.process_time()
    async with Network(profile) as network:

        def progress(step):
            print(f"{time.monotonic() - began:6.0f} s{network.rpc.requests:6} requests  {step}", flush=True)

        with patch.object(recorder, "MAX_TEST_SALES", 0):
            source = await recorder.Recorder.up_to(network, START + 3600, folder / "logs", progress)
            recording = await source.recording(START, START + 3600)
        write_recording(recording, out)
    swaps = sum(event.kind == "swap" and event.time > START for event in recording.events)
    assert abs(swaps - 250_000) < 12_500 and recording.events[0].block < HEAD, swaps
    print(
        f"{swaps:,} swaps in the hour; {len(recording.events):,} events; "
        f"{len(recording.market.pools):,} pools\n"
        f"{time.monotonic() - began:.0f} s, {time.process_time() - cpu:.0f} s CPU, "
        f"{network.rpc.requests} requests; file {out.stat().st_size / 1e6:.1f} MB; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
    )


async def count_test_sales(rate):
    async with Sandbox(MarketScript(block_every="365d", blocks_from=0), OPENS_AT, lead_s=0) as sandbox:
        launched = [await launch(sandbox, ("v4", "v4", "v3", "v2")[at % 4]) for at in range(SAMPLED_TESTS)]
        async with (
            Proxy(sandbox.url, Limits.measured(rate=rate)) as proxy,
            Network(proxy.profile(sandbox.profile)) as network,
        ):
            began = time.monotonic()
            tests = await try_sales(network, [one.pool for one in launched], [one.token for one in launched])
            assert {test.verdict for test in tests.values()} == {"ordinary"}
            times = recorder.MAX_TEST_SALES / SAMPLED_TESTS
            print(
                f"{recorder.MAX_TEST_SALES} test sales, scaled from {SAMPLED_TESTS}: "
                f"{(time.monotonic() - began) * times:.0f} s, {network.rpc.requests * times:.0f} requests"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=3)
    parser.add_argument("--out", type=Path, help="keep the recording here")
    options = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    node = multiprocessing.Process(
        target=serve, args=(Limits.measured(rate=options.rate), theirs), daemon=True
    )
    node.start()
    theirs.close()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(ours.recv(), Path(folder), options.out or Path(folder, "hour.recording.gz")))
    node.terminate()
    asyncio.run(count_test_sales(options.rate))


if __name__ == "__main__":
    main()
