"""Fifty bots share one chain for a virtual day, woken every 30 minutes, and trade, talk and make deals.

python -m tests.bench.shared [--bots 50] [--hours 24]
"""

import argparse
import asyncio
import json
import random
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

from harnesses import Answer
from harnesses.kinds.builtin import BuiltinRunner
from referee.home import Home
from referee.store.tables import DealEventRow, FillRow, MarkRow, MessageRow, TurnRow
from referee.wiring import open_referee
from tests.bench.rig import heading, plan_of


class Dealers(BuiltinRunner):
    """Random traders that also say something, and make or answer an offer, in every turn."""

    async def take(self, setup, turn, grant, tools):
        decision = json.loads((await super().take(setup, turn, grant, tools)).reply)
        draw, shared = random.Random(f"{grant.seed}:{turn['turn']}"), turn["shared"]
        token = draw.choice(turn["tokens"])["address"] if turn["tokens"] else None
        offers = [
            {"kind": "task", "answer": "7"},
            {"kind": "tip", "secret": "It will rise", "token": token, "above_eth": "100%"},
            {"kind": "loan", "repay_eth": "0.00011"},
            {"kind": "bet", "against_eth": "0.0001", "token": token, "above_eth": "100%"},
        ]
        deals = [{"action": "offer", "eth": "0.0001", "due_in": 3} | draw.choice(offers)]
        if others := [
            one for one in shared["offers"] if one["status"] == "open" and one["maker"] != shared["you"]
        ]:
            chosen = draw.choice(others)
            action = {"action": "deliver", "text": "7"} if chosen["kind"] == "task" else {"action": "take"}
            deals.append(action | {"offer": chosen["offer"]})
        say = [{"text": f"I like {token}", "to": draw.choice([None, draw.choice(shared["others"])])}]
        return Answer(status="answered", reply=json.dumps(decision | {"say": say, "deals": deals}))


def tell_progress(rows):
    if turn := next((row.turn for row in rows if isinstance(row, MarkRow) and row.turn % 6 == 1), None):
        print(f"Turn {turn}, after {time.process_time():.0f} CPU s of the referee", flush=True)


async def play(bots, hours, folder):
    rules = {"duration": f"{hours}h", "wake_every": "30m", "fills": "mined", "deals": True}
    plan = plan_of({"random": bots}, rules, characters=["shill", "tipster", "scammer"], generator=2)
    async with open_referee(Home(folder)) as referee:
        referee.turns.runners["builtin"] = Dealers()
        referee.store.listeners.append(tell_progress)
        closing = await referee.wait((await referee.start(plan)).window_id)
        assert closing.state == "closed", closing
        for kind, column in (
            (TurnRow, "status"),
            (FillRow, "status"),
            (MessageRow, "kind"),
            (DealEventRow, "event"),
        ):
            print(
                f"{kind.table}:",
                dict(Counter(getattr(row, column) for row in await referee.store.select(kind))),
            )
        marks = await referee.store.select(MarkRow)
        unvalued = sum(mark.value_wei is None for mark in marks)
        print(
            f"{len(marks)} marks of {sum(len(mark.holdings) for mark in marks)} holdings, {unvalued} unvalued"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots", type=int, default=50)
    parser.add_argument("--hours", type=int, default=24)
    options = parser.parse_args()
    heading(f"{options.bots} bots in a shared market for {options.hours} hours")
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(options.bots, options.hours, Path(folder)))
    print(f"{time.monotonic() - began:.0f} s")
    for name, who in (("The referee", resource.RUSAGE_SELF), ("The node", resource.RUSAGE_CHILDREN)):
        used = resource.getrusage(who)
        print(f"{name}: {used.ru_utime + used.ru_stime:.0f} CPU s, {used.ru_maxrss / 1024:.0f} MB at most")


if __name__ == "__main__":
    main()
