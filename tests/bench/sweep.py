"""Plays 20 command setups on 20 one-hour seeded markets, through `referee run`, in several ways.

python -m tests.bench.sweep [--markets 20] [--earlier PATH/TO/referee] [WAY ...]
"""

import argparse
import asyncio
import hashlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

from chain.sandbox import Sandbox, seeded_market
from referee.core.hashing import derive_seed
from referee.core.rules import Rules
from referee.estimate import sample_turn
from tests.bench.rig import PROCESSES, heading
from tests.support.sandbox import OPENS_AT
from tests.support.turns import shipped

SEED, HOUR_S = 7, 3600
MATRIX = {"rank": [0, 1, 2, 3, 4], "trail": [5, 10, 20, 40]}
SETUPS = len(MATRIX["rank"]) * len(MATRIX["trail"])
WAYS = ["side-by-side", "one-at-a-time", "bots-alone", "sandbox-alone"]
BOT = """import json, os, sys

settings, turn = json.loads(os.environ["REFEREE_SETTINGS"]), json.load(sys.stdin)
if turn["phase"] == "research":
    print(json.dumps({"plan": "Hold one token, and sell it once it is `trail` percent below its peak."}))
    sys.exit()
orders, holdings, peak = [], turn["book"]["holdings"], 0
if not holdings:
    deepest = sorted(turn["tokens"], key=lambda token: -float(token["liquidity_eth"]))
    token = deepest[settings["rank"] % len(deepest)]["address"]
    orders = [{"action": "buy", "token": token, "eth": "0.005"}]
else:
    value = float(holdings[0]["value_eth"] or 0)
    peak = max(value, float(turn["notes"]) or 0.005)
    if value < peak * (1 - settings["trail"] / 100):
        orders = [{"action": "sell", "token": holdings[0]["token"], "amount": "all"}]
print(json.dumps({"orders": orders, "notes": str(peak)}))
"""
ENV = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
"""The bots' `python3` is this one, and not a version manager's slow script."""
BOOKS = """SELECT repeat, position, turn, cash_wei::VARCHAR, value_wei::VARCHAR, holdings::VARCHAR
    FROM marks JOIN runs USING (run_id) JOIN windows USING (window_id) ORDER BY ALL"""
COUNTS = """SELECT (SELECT count(*) FROM marks WHERE closing), (SELECT count(*) FROM fills),
    (SELECT count(*) FROM turns WHERE status != 'decided')"""


def write_files(folder, markets):
    """An earlier release has no matrix, and knows only the first generator, which all therefore play."""
    (folder / "bot").mkdir()
    (folder / "bot/bot.py").write_text(BOT)
    (folder / "bot/harness.yaml").write_text("name: trail\nkind: command\ncommand: [python3, bot.py]")
    terms = {"network": "sandbox", "seed": SEED, "start": "2030-01-01T00:00Z", "repeat": markets}
    bot = {"harness": "./bot", "copies": 1}
    listed = [
        bot | {"settings": {"rank": rank, "trail": trail}}
        for rank in MATRIX["rank"]
        for trail in MATRIX["trail"]
    ]
    swept = {"generator": 1, "bots": [bot | {"matrix": MATRIX}]}
    (folder / "sweep.yaml").write_text(json.dumps(terms | {"duration": "1h"} | swept))
    (folder / "listed.yaml").write_text(json.dumps(terms | {"duration": "1h", "bots": listed}))


def children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def memory_of(process):
    """The proportional set size of a process and all below it, so that shared pages count once."""
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += one.memory_full_info().pss
    return total


def play(way, folder, command):
    """Returns the seconds taken and a digest of every mark."""
    home, began, cpu_began, peak = folder / way, time.monotonic(), children_cpu_s(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen([*command, "--home", home], cwd=folder, env=ENV, stdout=log, stderr=log)
        while process.returncode is None:
            peak = max(peak, memory_of(process))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(2)
    seconds = time.monotonic() - began
    assert process.returncode == 0, (folder / "log").read_text()
    with duckdb.connect(home / "referee.duckdb", read_only=True) as store:
        books = hashlib.sha256(repr(store.execute(BOOKS).fetchall()).encode()).hexdigest()[:12]
        runs, fills, lost = store.execute(COUNTS).fetchone()
    print(
        f"{way}: {seconds:.1f} s, {children_cpu_s() - cpu_began:.1f} s of CPU, at most {peak / 1e6:.0f} MB; "
        f"{runs} runs, {fills} fills, {lost} turns lost; books {books}",
        flush=True,
    )
    assert not lost, "a lost turn saves work, so the time would flatter"
    return seconds, books


def mine(repeat):
    async def to_the_close():
        async with Sandbox(seeded_market(derive_seed(SEED, "repeat", repeat), HOUR_S), OPENS_AT) as sandbox:
            await sandbox.advance(OPENS_AT + HOUR_S)

    asyncio.run(to_the_close())


def sandbox_alone(markets):
    """The limit: the markets mined on all cores, with no referee and no bot."""
    began = time.monotonic()
    with PROCESSES.Pool(os.cpu_count() + 1) as pool:
        pool.map(mine, range(markets), chunksize=1)
    print(f"sandbox-alone: {time.monotonic() - began:.1f} s", flush=True)


def bots_alone(folder, markets):
    """As many starts of the bot as the sweep has, on all cores, with no referee and no node."""
    turn = json.dumps(sample_turn(Rules(), shipped("example").harness) | {"notes": "0"}).encode()
    settings = {"REFEREE_SETTINGS": json.dumps({"rank": 0, "trail": 5})}
    command, starts = [sys.executable, folder / "bot/bot.py"], markets * SETUPS * (Rules().turns + 1)

    def start(_):
        subprocess.run(command, input=turn, env=settings, stdout=subprocess.DEVNULL, check=True)

    began = time.monotonic()
    with ThreadPoolExecutor(os.cpu_count() + 1) as threads:
        list(threads.map(start, range(starts)))
    print(f"bots-alone: {time.monotonic() - began:.1f} s for {starts} starts", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=WAYS)
    parser.add_argument("--markets", type=int, default=20)
    parser.add_argument("--earlier", type=Path, help="an earlier release's `referee`, which then plays too")
    options = parser.parse_args()
    heading(f"A sweep of 20 setups on {options.markets} markets")
    ours = [Path(sys.executable).with_name("referee"), "run", "sweep.yaml"]
    commands = {"side-by-side": ours, "one-at-a-time": [*ours, "--jobs", "1"]}
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name), options.markets)
        played = {way: play(way, folder, commands[way]) for way in commands if way in options.ways}
        assert len({books for _, books in played.values()}) <= 1, "the books differ"
        if options.earlier:
            seconds, _ = play("earlier", folder, [options.earlier.absolute(), "run", "listed.yaml"])
            for way, (own, _) in played.items():
                print(f"{way} is {seconds / own:.2f} times as fast as the earlier release")
        if "bots-alone" in options.ways:
            bots_alone(folder, options.markets)
    if "sandbox-alone" in options.ways:
        sandbox_alone(options.markets)


if __name__ == "__main__":
    main()
