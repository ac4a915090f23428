"""Times fills and marks against a fork-based paper trader, and against the node alone.

python -m tests.bench.simulation [--runs 200] [--sample 60] [--rounds 5]
"""

import argparse
import asyncio
import json
import tempfile
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, median

import aiohttp
import psutil

from chain.sandbox import Sandbox
from harnesses import Answer
from referee.clock import VirtualClock
from referee.home import Home
from referee.market_access import open_market_access
from referee.store.tables import FillRow
from referee.window import WindowContext, play, schedule
from referee.wiring import open_referee
from tests.bench.baseline import ForkTrader
from tests.bench.rig import heading, plan_of, still_market
from tests.support.sandbox import OPENS_AT

TOKENS, HOLDINGS = 6, 5
IN_FLIGHT = 6


@dataclass
class Lap:
    """One timed stretch, with the requests that were sent in it."""

    count: int
    wall_s: float = 0
    our_cpu_s: float = 0
    node_cpu_s: float = 0
    requests: list = field(default_factory=list)
    limit_s: float = 0


class Stopwatch:
    def __init__(self, rpc):
        self._url, self._node, self._sent = rpc.settings.urls[0], psutil.Process().children(True), []
        post = rpc._post

        async def recording(endpoint, texts):
            self._sent.append(texts)
            return await post(endpoint, texts)

        rpc._post = recording

    def start(self):
        self._sent, self._began = [], self._times()

    def stop(self, count):
        spent = [now - then for now, then in zip(self._times(), self._began, strict=True)]
        return Lap(count, *spent, list(self._sent))

    async def time_node_alone(self, lap):
        """The same requests, ready-made and all at once, with nobody reading the answers."""
        bodies = [
            f"[{','.join(f'{{{text},' + _envelope(key) for key, text in enumerate(texts))}]".encode()
            for texts in lap.requests
        ]
        connector, headers = aiohttp.TCPConnector(limit=IN_FLIGHT), {"Content-Type": "application/json"}
        async with aiohttp.ClientSession(connector=connector, headers=headers) as session:

            async def send(body):
                async with session.post(self._url, data=body) as response:
                    return await response.read()

            began = time.perf_counter()
            replies = await asyncio.gather(*map(send, bodies))
            lap.limit_s = time.perf_counter() - began
        assert all("result" in one for reply in replies for one in json.loads(reply))

    def _times(self):
        return time.perf_counter(), time.process_time(), sum(sum(one.cpu_times()[:2]) for one in self._node)


def _envelope(key):
    return f'"jsonrpc":"2.0","id":{key}}}'


class RoundTrip:
    """Bots that buy five tokens, each at a size of its own, and sell them in the next turn.

    A turn's lap runs from the first bot being asked until the last fill is committed.
    """

    def __init__(self, context, watch):
        self._context, self._watch, self._turn, self._fills = context, watch, 0, []
        self._runs = {run.id: run for run in context.runs}
        self.laps, self.fills, self.books = {}, {}, []

    async def take(self, setup, turn, grant, tools):
        if turn["turn"] != self._turn:
            self._turn, self._fills = turn["turn"], []
            self.books = [(run.wallet, _amounts(run)) for run in self._context.runs]
            self._watch.start()
        position, tokens = (
            self._runs[grant.run].row.position,
            sorted(one["address"] for one in turn["tokens"]),
        )
        order = {"action": "buy", "eth": f"0.003{position:04}"}
        order = order if self._turn == 1 else {"action": "sell", "amount": "all"}
        orders = [order | {"token": tokens[(position + step) % TOKENS]} for step in range(HOLDINGS)]
        return Answer(status="answered", reply=json.dumps({"orders": orders}))

    def committed(self, rows):
        self._fills += (fills := [row for row in rows if isinstance(row, FillRow)])
        if fills and len(self._fills) == HOLDINGS * len(self._runs):
            assert all(fill.status == "filled" and fill.checked for fill in self._fills)
            side = fills[0].action
            self.laps[side], self.fills[side] = self._watch.stop(len(self._fills)), self._fills


def _amounts(run):
    return {token: holding.amount for token, holding in run.book.holdings.items()}


async def trade(access, watch, runs, folder):
    """A real window, on the virtual clock so that the landing delay takes no time, with its store on disk."""
    plan = plan_of({"hold": runs}, {"duration": "2m", "wake_every": "1m"})
    async with open_referee(Home(folder)) as referee:
        row = await schedule(referee.store, plan, access.clock.now())
        context = await WindowContext(row, plan, access, referee.store, referee.turns).load()
        bots = referee.turns.runners["builtin"] = RoundTrip(context, watch)
        referee.store.listeners.append(bots.committed)
        await access.clock.spawn(play(context))
    return bots


async def mark(sandbox, access, watch, books, interim):
    """One round on a new block, so that nothing about the block is remembered. Returns the proceeds too."""
    await sandbox.play()
    block = await access.network.head()
    watch.start()
    await access.market.sync(block)
    marked = await access.simulator.liquidate(books, block, interim=interim)
    lap = watch.stop(HOLDINGS * len(books))
    await watch.time_node_alone(lap)
    # A mark is net of gas. Where gas is free it is the sale's proceeds, which the baseline can check.
    free = await access.simulator.liquidate(books, replace(block, base_fee_wei=0), interim=interim)
    proceeds = {}
    for (wallet, _), nets, grosses in zip(books, marked, free, strict=True):
        for net, gross in zip(nets, grosses, strict=True):
            assert net.checked
            assert 0 < gross.value_wei - net.value_wei < 10**6 * block.base_fee_wei
            proceeds[wallet.address, net.token] = gross.value_wei
    return lap, proceeds


def time_baseline(sandbox, watch, bots, sample):
    """The seconds, CPU seconds and amounts of buys, of sales after them, and of sales into unmoved pools."""
    names = {sandbox.tokens[name]: name for name in sandbox.script.tokens}
    trader = ForkTrader(sandbox.profile, {token: sandbox.pools[name] for token, name in names.items()})
    laps, amounts = ({"buy": [], "sell": [], "unmoved": []}, {"buy": {}, "sell": {}, "unmoved": {}})
    calls = {}

    def timed(kind, wallet, side, token, amount):
        before = trader.calls
        watch.start()
        amounts[kind][wallet, token] = trader.trade(wallet, side, token, amount)
        laps[kind].append(watch.stop(1))
        calls[side] = trader.calls - before

    first = {wallet.address for wallet, _ in bots.books[: sample // HOLDINGS]}
    for fill in bots.fills["buy"]:
        if (wallet := fill.wallet["address"]) in first:
            trader.fund(wallet)
            timed("buy", wallet, "buy", fill.token, fill.amount_in)
            with trader.undone():
                trader.swap(wallet, "buy", fill.token, fill.amount_in)
                timed("sell", wallet, "sell", fill.token, fill.amount_out)
            with trader.undone():
                trader.hand_over(
                    fill.token, sandbox.actor("owner", names[fill.token]), wallet, fill.amount_out
                )
                timed("unmoved", wallet, "sell", fill.token, fill.amount_out)
    print(f"The baseline makes {calls['buy']} RPC calls for a buy and {calls['sell']} for a sale.")
    cpu_s = {
        kind: median(lap.our_cpu_s for lap in taken) + mean(lap.node_cpu_s for lap in taken)
        for kind, taken in laps.items()
    }
    print(f"Its sale takes {1000 * cpu_s['sell']:.0f} ms of CPU, the node's included.")
    return {kind: median(lap.wall_s for lap in taken) for kind, taken in laps.items()}, cpu_s, amounts


async def measure(runs, sample, rounds, folder):
    async with Sandbox(still_market(TOKENS), OPENS_AT, lead_s=0, port=None) as sandbox:
        clock = VirtualClock(
            datetime.fromtimestamp(OPENS_AT, UTC), lambda to: sandbox.advance(to.timestamp())
        )
        async with open_market_access(sandbox.profile, clock) as access:
            watch = Stopwatch(access.network.rpc)
            bots, cases = await trade(access, watch, runs, folder), []
            for side, label in (("buy", "Buy, stored"), ("sell", "Sale, stored")):
                await watch.time_node_alone(bots.laps[side])
                got = {(fill.wallet["address"], fill.token): fill.amount_out for fill in bots.fills[side]}
                cases.append((label, side, bots.laps[side], got))
            unmoved = [(wallet.without_impact(), book) for wallet, book in bots.books]
            for label, kind, books, interim in (
                ("Mark, no own impact", "unmoved", unmoved, True),
                ("Mark, own impact", "sell", bots.books, True),
                ("Closing, own impact", "sell", bots.books, False),
            ):
                taken = [await mark(sandbox, access, watch, books, interim) for _ in range(rounds)]
                cases.append((label, kind, *sorted(taken, key=lambda one: one[0].wall_s)[rounds // 2]))
        report(cases, *time_baseline(sandbox, watch, bots, sample))


def report(cases, baseline_s, baseline_cpu_s, mined):
    columns = (
        "count",
        "baseline",
        "ours",
        "node alone",
        "x baseline",
        "x limit",
        "our CPU",
        "node CPU",
        "x by CPU",
    )
    print(f"{'ms each':<20}" + "".join(f"{name:>11}" for name in (*columns, "requests", "calls", "off, wei")))
    for label, kind, lap, amounts in cases:
        off = max(abs(amounts[key] - amount) for key, amount in mined[kind].items())
        # A shadow may round differently from the pool.
        assert off <= (2 if kind == "sell" else 0), f"{label}: {off} wei from the mined amount"
        ours, limit, our_cpu, node_cpu = (
            1000 * seconds / lap.count for seconds in (lap.wall_s, lap.limit_s, lap.our_cpu_s, lap.node_cpu_s)
        )
        baseline = 1000 * baseline_s[kind]
        figures = (
            baseline,
            ours,
            limit,
            baseline / ours,
            ours / limit,
            our_cpu,
            node_cpu,
            1000 * baseline_cpu_s[kind] / (our_cpu + node_cpu),
        )
        counts = (len(lap.requests), sum(map(len, lap.requests)), off)
        cells = [lap.count, *(f"{figure:.2f}" for figure in figures), *counts]
        print(f"{label:<20}" + "".join(f"{cell:>11}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="each has five holdings")
    parser.add_argument("--sample", type=int, default=60, help="holdings that the baseline trades too")
    parser.add_argument("--rounds", type=int, default=5, help="of marks; the median is shown")
    options = parser.parse_args()
    heading("Fills and marks")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options.runs, options.sample, options.rounds, Path(folder)))


if __name__ == "__main__":
    main()
