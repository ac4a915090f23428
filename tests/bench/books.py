"""Plays windows of 100 and 1,000 books on the wall clock, then marks the larger close behind a rate limit.

python -m tests.bench.books [--runs 100 1000] [--turns 3] [--wake-every 90] [--rate 3] [--counts-calls]
"""

import argparse
import asyncio
import json
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from chain.priority import Priority, priority
from harnesses import Answer
from referee.clock import WallClock
from referee.home import Home
from referee.market_access import open_market_access
from referee.store.tables import ClosingRow, FillRow, IncidentRow, MarkRow
from referee.window import WindowContext
from referee.window.marks import MarkRound
from referee.wiring import open_referee
from tests.bench.rig import PROCESSES, heading, node_apart, percentile, plan_of, still_market
from tests.support.proxy import Limits

TOKENS, HOLDINGS = 30, 5
RESEARCH_S = 5


class Holders:
    """Bots that buy five tokens. Then, with equal odds, they add to one, sell half of one, or hold."""

    def __init__(self):
        self.context = None
        self.late_s, self.mark_age_s, self.unvalued, self.fills = [], [], 0, []
        self._runs = {}

    @asynccontextmanager
    async def around(self, context):
        self.context, self._runs = context, {run.id: run for run in context.runs}
        yield

    async def take(self, setup, turn, grant, tools):
        now, number, context = datetime.now(UTC), turn["turn"], self.context
        if not number:
            return Answer(status="answered", reply='{"plan": "Buy five tokens."}')
        due = context.opening.opens_at + (number - 1) * context.rules.wake_every
        self.late_s.append((now - due).total_seconds())
        draws, held = random.Random(grant.seed + number), turn["book"]["holdings"]
        eth = str(Decimal(draws.randrange(10**6, 2 * 10**6)) / 10**9)
        if number == 1:
            chosen = draws.sample(sorted(one["address"] for one in turn["tokens"]), HOLDINGS)
            orders = [{"action": "buy", "token": token, "eth": eth} for token in chosen]
        else:
            assert len(held) == HOLDINGS
            self.mark_age_s.append((now - self._runs[grant.run].mark.time).total_seconds())
            self.unvalued += any(one["value_eth"] is None for one in held)
            token = draws.choice(held)["token"]
            buy, sell = {"action": "buy", "eth": eth}, {"action": "sell", "amount": "50%"}
            orders = draws.choice([[buy | {"token": token}], [sell | {"token": token}], []])
        return Answer(status="answered", reply=json.dumps({"orders": orders}))

    def committed(self, rows):
        now = datetime.now(UTC)
        self.fills += [(now, row.status) for row in rows if isinstance(row, FillRow)]


async def play(runs, turns, wake_every, profile, limited, folder):
    (folder / "profile.yaml").write_text(profile.model_dump_json())
    rules = {"wake_every": f"{wake_every}s", "duration": f"{wake_every * (turns - 1) + wake_every // 3}s"}
    rules["research_time"] = f"{RESEARCH_S}s"
    plan, bots = plan_of({"hold": runs}, rules, network=str(folder / "profile.yaml"), proofs=False), Holders()
    async with open_referee(Home(folder / "home")) as referee:
        referee.turns.runners["builtin"], referee.surround = bots, bots.around
        referee.store.listeners.append(bots.committed)
        cpu_began = time.process_time()
        row = await referee.start(plan, datetime.now(UTC) + timedelta(seconds=RESEARCH_S + 2))
        await referee.wait(row.window_id)
        sealed_at, cpu_s = datetime.now(UTC), time.process_time() - cpu_began
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**6
        store, context = referee.store, bots.context
        (closing,), marks = await store.select(ClosingRow), await store.select(MarkRow, "closing")
        assert (closing.state, len(bots.late_s)) == ("closed", turns * runs), closing
        assert {row.kind for row in await store.select(IncidentRow)} <= {"self_dealing"}
        assert all(mark.value_wei and len(mark.holdings) == HOLDINGS for mark in marks)
        assert all(status == "filled" for _, status in bots.fills)
        stocked_at, _ = bots.fills[HOLDINGS * runs - 1]
        rpc = context.access.network.rpc
        figures = {
            "Wake, late at p99": f"{percentile(bots.late_s, 99):.2f} s",
            "Latest in each turn": ", ".join(
                f"{max(bots.late_s[turn * runs : (turn + 1) * runs]):.2f} s" for turn in range(turns)
            ),
            "Oldest mark at a wake": f"{max(bots.mark_age_s):.1f} s",
            "Books shown without values": bots.unvalued,
            "Five buys each, stored after": (
                f"{(stocked_at - context.opening.opens_at).total_seconds():.1f} s"
            ),
            "Close, marked after": f"{(closing.time - context.closes_at).total_seconds():.1f} s",
            "Close, sealed after": f"{(sealed_at - context.closes_at).total_seconds():.1f} s",
            "Referee's CPU": f"{cpu_s:.1f} s",
            "Referee's peak memory": f"{megabytes:.0f} MB",
            "Fills, requests, calls": f"{len(bots.fills)}, {rpc.requests}, {rpc.calls}",
        }
        print(f"{runs} runs", *(f"  {name:<36}{figure}" for name, figure in figures.items()), sep="\n")
        if limited:
            await close_behind(limited, context, {mark.run_id: mark.value_wei for mark in marks})


async def close_behind(profile, played, values):
    """The same books' closing marks, by a new client that has only followed the market's logs."""
    async with open_market_access(profile, WallClock()) as access:
        context = WindowContext(played.row, played.plan, access, played.store, played.turns)
        context.runs, rpc = played.runs, access.network.rpc
        await access.market.sync(await access.head())
        began, requests, calls = time.monotonic(), rpc.requests, rpc.calls
        mark_round = MarkRound(context, context.rules.turns + 1)
        with priority(Priority.FILL):
            block = await access.head()
            await access.retry_outages(lambda: mark_round.value(block))
        rows, seconds = mark_round.rows(access.clock.now()), time.monotonic() - began
        assert {row.run_id: row.value_wei for row in rows} == values
        counts = f"{rpc.requests - requests} requests, {rpc.calls - calls} calls"
        print(f"  {'Close behind the rate limit':<36}{seconds:.1f} s, {counts}", flush=True)


def one_size(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(*arguments, Path(folder)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--turns", type=int, default=3, help="at least 2")
    parser.add_argument("--wake-every", type=int, default=90, help="seconds; a smaller window takes a third")
    parser.add_argument("--rate", type=float, default=3, help="requests a second; 0 leaves that part out")
    parser.add_argument("--counts-calls", action="store_true", help="each call counts against the rate")
    options = parser.parse_args()
    heading("Many books")
    limits = Limits.measured(rate=options.rate or 1, counts_calls=options.counts_calls)
    with node_apart(still_market(TOKENS), limits) as (profile, behind):
        for runs in options.runs:
            largest = runs == max(options.runs)
            limited = behind if largest and options.rate else None
            # A new process for each size, so that the peak of memory is its own.
            with ProcessPoolExecutor(1, PROCESSES) as pool:
                pool.submit(
                    one_size,
                    runs,
                    options.turns,
                    options.wake_every // (1 if largest else 3),
                    profile,
                    limited,
                ).result()


if __name__ == "__main__":
    main()
