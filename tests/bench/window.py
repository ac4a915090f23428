"""Plays a default window on the wall clock, behind the public node's limits, with its turns drawn together.

python -m tests.bench.window [--wake-every 30] [--rate 3] [--counts-calls] [--proofs]
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from chain.sandbox import seeded_market
from referee.home import Home
from referee.store.tables import FillRow, IncidentRow, OpeningRow, OrderEventRow, RunRow, TurnRow, WakeRow
from referee.wiring import open_referee
from tests.bench.rig import heading, node_apart, percentile, plan_of
from tests.support.proxy import Limits

TURNS, COPIES, RANDOM_TRADERS = 6, 3, 20
RESEARCH_S = 30


async def play(profile, wake_every, proofs, folder):
    (folder / "profile.yaml").write_text(profile.model_dump_json())
    rules = {"wake_every": f"{wake_every}s", "duration": f"{wake_every * TURNS}s"}
    plan = plan_of(
        dict.fromkeys(("momentum", "random", "hold"), COPIES),
        rules | {"research_time": f"{RESEARCH_S}s"},
        network=str(folder / "profile.yaml"),
        random_traders=RANDOM_TRADERS,
        proofs=proofs,
    )
    stored_at = {}

    def committed(rows):
        stored_at.update({row.order_id: datetime.now(UTC) for row in rows if isinstance(row, FillRow)})

    async with open_referee(Home(folder / "home")) as referee:
        store, rpc = referee.store, (await referee.access(plan.network)).network.rpc
        store.listeners.append(committed)
        began = datetime.now(UTC)
        row = await referee.start(plan, began + timedelta(seconds=RESEARCH_S + 1))
        closing = await referee.wait(row.window_id)
        seconds = (datetime.now(UTC) - began).total_seconds()
        assert closing.state == "closed", closing
        for incident in await store.select(IncidentRow):
            print("Incident:", incident.message)
        turns = await store.select(TurnRow)
        events, roles = await store.select(OrderEventRow), await store.select(RunRow)
        (opening,), wakes = await store.select(OpeningRow), await store.select(WakeRow, "turn > 0")
    woken = {wake.turn: wake.time for wake in sorted(wakes, key=lambda wake: wake.time)}
    late_s = [(at - opening.opens_at).total_seconds() - (turn - 1) * wake_every for turn, at in woken.items()]
    print("Wakes, late by", ", ".join(f"{seconds:.1f} s" for seconds in late_s))
    print(f"Close, marked after {(closing.time - opening.closes_at).total_seconds():.1f} s")
    print("Turns ended as", dict(Counter(turn.error or turn.status for turn in turns)))
    landed = [event for event in events if event.event == "accepted" and event.order_id in stored_at]
    for role, label in (("bot", "Bots' orders"), ("random", "Random traders' orders")):
        runs = {run.run_id for run in roles if run.role == role}
        late_s = [
            (stored_at[event.order_id] - datetime.fromisoformat(event.detail["lands_at"])).total_seconds()
            for event in landed
            if event.run_id in runs
        ]
        figures = ", ".join(f"p{percent} {percentile(late_s, percent):.2f} s" for percent in (50, 95, 100))
        print(f"{label}, stored after their landing time: {figures} ({len(late_s)} fills)")
    print("Orders ended as", dict(Counter({event.order_id: event.event for event in events}.values())))
    print(f"{rpc.requests} requests and {rpc.calls} calls in {seconds:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wake-every", type=int, default=30, help="seconds; a real window has 600")
    parser.add_argument("--rate", type=float, default=3, help="requests a second")
    parser.add_argument("--counts-calls", action="store_true", help="each call counts against the rate")
    parser.add_argument("--proofs", action="store_true", help="the seal then waits up to 300 s for them")
    options = parser.parse_args()
    heading("A default window")
    market = seeded_market(7, RESEARCH_S + options.wake_every * (TURNS + 1))
    limits = Limits.measured(rate=options.rate, counts_calls=options.counts_calls)
    with node_apart(market, limits) as (_, profile), tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(profile, options.wake_every, options.proofs, Path(folder)))


if __name__ == "__main__":
    main()
