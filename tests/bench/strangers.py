"""What silent connections, and entrants' tool calls behind a rate limit, cost a window on the wall clock."""

import asyncio
import json
import resource
import socket
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from referee.api.client import query
from referee.entrants.api.server import EntrantOptions
from referee.home import Home
from referee.http import allow_many_descriptors
from referee.store.tables import FillRow
from referee.wiring import open_referee
from tests.bench.rig import heading, node_apart, plan_of, still_market
from tests.support.commands import referee_json, running
from tests.support.entrants import Host, buying, join, next_turn
from tests.support.proxy import Limits
from tests.support.windows import market

SILENT, DESCRIPTORS = 1100, 1024
CALLERS, QUOTES, RATE, BATCH = 12, 8, 3, 10


def silent_connections(folder):
    heading(f"{SILENT} new silent connections every 2 s to each public port; {DESCRIPTORS} descriptors")
    (folder / "market.json").write_text(market().model_dump_json())
    window = {"network": "sandbox", "clock": "wall", "market": "market.json", "random_traders": 1}
    window |= {"duration": "40s", "wake_every": "10s", "rules": {"research_time": 0}}
    (folder / "window.yaml").write_text(json.dumps(window | {"bots": [{"harness": "example", "copies": 2}]}))
    home, log, most = ("--home", folder / "home"), folder / "log", 0
    with (
        log.open("w") as stderr,
        running(
            *("serve", "--entrants", "open", "--entrants-port", 0, *home),
            stderr=stderr,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS)),
        ) as daemon,
    ):
        ports = [int(daemon.ready[name].rpartition(":")[2]) for name in ("site", "entrants")]
        started = referee_json("window", "start", folder / "window.yaml", *home)["window"]
        while query(Home(folder / "home"), "progress", window=started)[0]["state"] != "closed":
            with ExitStack() as stack:
                for port in ports * SILENT:
                    stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                for _ in range(20):
                    most = max(most, psutil.Process(daemon.pid).num_fds())
                    time.sleep(0.1)
        turns = Counter(row["status"] for row in referee_json("sql", "SELECT status FROM turns", *home))
    print(f"Turns: {dict(turns)}. At most {most} descriptors. The log has {log.stat().st_size} bytes.")
    assert turns.keys() == {"decided"}


async def tool_calls(folder, profile):
    heading(f"{CALLERS} entrants ask {QUOTES} quotes each, at {RATE} requests of {BATCH} calls a second")
    (folder / "profile.json").write_text(profile.model_dump_json())
    waiting, filled = set(), asyncio.Queue()

    async def ask_quotes(client, run, number):
        while (found := await next_turn(client, run)) and found["number"] < 2:
            await client.call("POST", f"/runs/{run}/turns/{found['number']}/decision", {"orders": []})
        tokens, path = found["turn"]["tokens"], f"/runs/{run}/turns/2/tools/quote"
        for size in range(number * QUOTES, (number + 1) * QUOTES):
            asked = {
                "action": "buy",
                "token": tokens[size % len(tokens)]["address"],
                "eth": f"0.002{size:04}",
            }
            waiting.add(call := asyncio.create_task(client.request("POST", path, asked)))
            call.add_done_callback(waiting.discard)

    async with open_referee(Home(folder / "entrants"), entrants=EntrantOptions("open")) as referee:
        host = Host(referee, referee.urls["entrants_listener"], [], [])
        referee.store.listeners.append(
            lambda rows: [filled.put_nowait(row) for row in rows if isinstance(row, FillRow)]
        )
        trader, *callers = [await host.client() for _ in range(CALLERS + 1)]
        rules = {"duration": "80s", "wake_every": "40s"}
        seats = {"seats": CALLERS + 1, "exam": False, "gather": "15s"}
        plan = plan_of({}, rules, network=str(folder / "profile.json"), entrants=seats, proofs=False)
        window = (await referee.start(plan)).window_id
        run = await join(trader, window)
        runs = [await join(one, window) for one in callers]
        asking = asyncio.gather(*map(ask_quotes, callers, runs, range(CALLERS)))
        for number in (1, 2):
            found = await next_turn(trader, run)
            await asyncio.sleep(3)
            began, before = time.monotonic(), len(waiting)
            await trader.call("POST", f"/runs/{run}/turns/{number}/decision", buying(found))
            fill = await asyncio.wait_for(filled.get(), 60)
            print(
                f"From decision to fill: {time.monotonic() - began:.1f} s ({fill.status}), "
                f"with {before} tool calls waiting before it and {len(waiting)} after."
            )
        assert waiting, "the tool calls did not outlast the fill, so this shows nothing"
        await asking
        replies = [reply.body.get("reply", {"error": ""}) for reply in await asyncio.gather(*waiting)]
        answered = sum("error" not in reply for reply in replies)
        print(f"{answered} of those calls were answered in the next {time.monotonic() - began:.0f} s.")
        await referee.stop(window, "measured")
        for client in host.clients:
            await client.__aexit__()


def main(parts):
    allow_many_descriptors()
    with tempfile.TemporaryDirectory() as folder:
        if "connections" in parts:
            silent_connections(Path(folder))
        if "tools" in parts:
            with node_apart(still_market(6), Limits(rate=RATE, batch=BATCH)) as (_, limited):
                asyncio.run(tool_calls(Path(folder), limited.with_rpc(batch_size=BATCH)))


if __name__ == "__main__":
    main(sys.argv[1:] or ("connections", "tools"))
