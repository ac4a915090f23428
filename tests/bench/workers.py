"""Counts turns a second, in the referee's process and on two workers behind Temporal's dev server.

python -m tests.bench.workers [--turns 200] [--slots 8]
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.bench.rig import heading
from tests.support.commands import running
from tests.support.temporal import PROGRAM, temporal_server
from tests.support.turns import make_turn, python_bot, serve_turns, take

WORKERS, QUEUE = 2, "bench"
BOT = python_bot('print(json.dumps({"orders": [], "notes": json.load(sys.stdin)["notes"]}))')


async def timed(label, turns, count, at_once):
    room = asyncio.Semaphore(at_once)

    async def one(number):
        async with room:
            taken = await take(turns, BOT, make_turn(notes=str(number)), run=f"run-{number}")
        assert taken.answer.status == "answered", taken.answer
        assert json.loads(taken.answer.reply)["notes"] == str(number)
        turns.release(f"run-{number}")

    await asyncio.gather(*map(one, range(at_once)))  # Warms connections and imports.
    began = time.perf_counter()
    await asyncio.gather(*map(one, range(count)))
    seconds = time.perf_counter() - began
    print(f"{label:<14}{at_once:3} at once {count / seconds:6.1f} turns/s ({count} in {seconds:.1f} s)")


async def measure(address, count, at_once, folder):
    from referee.workers import dispatch_to_workers

    async with serve_turns(folder) as turns:
        await timed("In process", turns, count // 10, 1)
        await timed("In process", turns, count, at_once)
        async with dispatch_to_workers(turns, address, QUEUE, None):
            await timed("On workers", turns, count // 10, 1)
            await timed("On workers", turns, count, at_once)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--slots", type=int, default=8, help="of each worker")
    options = parser.parse_args()
    heading("Workers")
    if not PROGRAM:
        print("Skipped: it needs Temporal's `temporal` command on PATH.")
        return
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = stack.enter_context(temporal_server())
        for number in range(WORKERS):
            words = "--temporal", address, "--queue", QUEUE, "--slots", options.slots
            home = folder / f"worker-{number}"
            stack.enter_context(running("worker", *words, "--home", home, stderr=subprocess.DEVNULL))
        asyncio.run(measure(address, options.turns, WORKERS * options.slots, folder / "referee"))


if __name__ == "__main__":
    main()
