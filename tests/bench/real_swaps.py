"""Quotes a sample of a real day's swaps just before they happened, on an unthinned recording of that day.

python -m tests.bench.real_swaps [--sample 200] [--hours 24]
"""

import argparse
import asyncio
import random

from chain import abi
from chain.network import Network
from chain.sandbox import Sandbox
from chain.simulate import Simulator
from chain.trades import Trade
from chain.wallet import Wallet
from referee.market import Market
from tests.bench.rig import heading, percentile
from tests.support.recordings import DAY, day_recording

LEAST_WEI, MOST_WEI = 10**15, 10**18
WALLET = "0x" + "5a" * 20


def small_swaps(recording):
    """The positions of the swaps of 0.001 to 1 ETH."""
    market = recording.market
    eth_first = {one.pool.id: one.pool.token0 == market.weth for one in market.pools}
    return [
        position
        for position, event in enumerate(recording.events)
        if event.kind == "swap"
        and LEAST_WEI <= abs(event.amount0 if eth_first[event.pool] else event.amount1) <= MOST_WEI
    ]


async def errors_bps(recording, positions):
    """How far each quote is from what the swap really got.

    A buy is quoted as a bot's is. A paper wallet can sell only what it has bought, which would move the pool,
    so a sale is quoted by Uniswap's own quoter on the same sandbox.
    """
    errors = []
    async with (
        Sandbox(recording, recording.market.start, lead_s=10**6, step_s=0) as sandbox,
        Network(sandbox.profile) as network,
        Market(network) as market,
    ):
        simulator = Simulator(network, market)
        for position in sorted(positions):
            swap = recording.events[position]
            await sandbox.advance(swap.time)
            before, pool = await network.block(sandbox.block_of(position) - 1), sandbox.pools[swap.pool]
            (paid, asset_in), (got, asset_out) = sorted(
                [(swap.amount0, pool.token0), (swap.amount1, pool.token1)], reverse=True
            )
            if asset_in == sandbox.profile.weth:
                quoted = (
                    await simulator.quote(Wallet(WALLET), Trade("buy", asset_out, paid), before)
                ).amount_out
            else:
                signature = "quoteExactInputSingle((address,address,uint256,uint24,uint160))"
                data = abi.calldata(signature, (asset_in, asset_out, paid, pool.fee, 0))
                request = {"to": sandbox.contracts["v3_quoter"], "data": data}
                quoted = abi.words(await network.ask("eth_call", [request, hex(before.number)]))[0]
            errors.append(abs(quoted + got) * 10_000 / -got)
    return errors


async def measure(sample, hours):
    recording = await day_recording(DAY + 3600, (hours - 1) * 3600)
    swaps = small_swaps(recording)
    errors = await errors_bps(recording, random.Random(0).sample(swaps, min(sample, len(swaps))))
    close = sum(error <= 1 for error in errors)
    print(f"{close} of {len(errors)} quotes, drawn from {len(swaps):,} swaps, are within 1 bp")
    print(f"Error: median {percentile(errors, 50):.4f} bp, largest {max(errors):.4f} bp")
    return close * 100 >= 99 * len(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--hours", type=int, default=24, choices=range(2, 25), metavar="2..24")
    options = parser.parse_args()
    heading("Real swaps on a recording")
    raise SystemExit(0 if asyncio.run(measure(options.sample, options.hours)) else "Fewer than 99% are.")


if __name__ == "__main__":
    main()
