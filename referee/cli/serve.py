"""`serve`, `status` and `sandbox`: the long-running commands, and a report on what is running."""

import json
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from referee.api.client import query
from referee.cli import entrant
from referee.cli.console import HomeOption, IsolateOption, JsonOption, answer, note, run_forever, say, table
from referee.cli.worker import QUEUE, QueueOption
from referee.core.errors import InputError, as_input_error
from referee.core.replies import HomeStatus
from referee.home import Home

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The operator's API, on loopback. 0 picks one.")
    ] = 0,
    site_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The public site, which only reads. 0 picks one.")
    ] = 0,
    site_host: Annotated[str, typer.Option(help="The address that the site binds to.")] = "127.0.0.1",
    temporal: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send bots' turns to workers through this server.")
    ] = None,
    queue: QueueOption = QUEUE,
    tools_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Also serve the tools alone here, for workers.")
    ] = None,
    tools_host: Annotated[str, typer.Option(help="The address that `--tools-port` binds to.")] = "127.0.0.1",
    tools_url: Annotated[
        str | None, typer.Option(help="That port as workers reach it, if by a proxy.")
    ] = None,
    entrants: entrant.AdmissionOption = "closed",
    entrants_port: entrant.PortOption = None,
    entrants_host: entrant.HostOption = None,
    entrants_url: entrant.PublicUrlOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    backup: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep a backup up to date in this folder.")
    ] = None,
    backup_every: Annotated[str, typer.Option(help="The time between backups.")] = "1h",
    isolate: IsolateOption = False,
) -> None:
    """Run the daemon: play scheduled windows, and take up those that were cut short."""
    import asyncio

    from referee.api import upkeep
    from referee.api.operator import hold
    from referee.api.public import serve_site
    from referee.core.units import option_duration
    from referee.http import allow_many_descriptors
    from referee.registered.scheduler import schedule_tests
    from referee.wiring import WorkerOptions

    if (tools_port and not temporal) or (tools_url and not tools_port):
        raise InputError("`--tools-url` needs `--tools-port`, which needs `--temporal`")
    backup_every_s = option_duration("--backup-every", backup_every).total_seconds()
    admitting = entrant.entrant_options(entrants, entrants_host, entrants_port, entrants_url)
    workers = WorkerOptions(temporal, queue, tools_host, tools_port, tools_url) if temporal else None

    async def forever() -> None:
        holding = hold(Home.find(home), port=port, keeps_going=True, workers=workers, entrants=admitting)
        async with holding as referee, AsyncExitStack() as stack:
            urls = dict(referee.urls)
            if admitting:
                note(f"Entrants ({entrants}) come in at {urls['entrants']}.")
            site = await stack.enter_async_context(serve_site(referee, site_host, site_port))
            stack.push_async_callback(referee.close)  # Windows stop before their servers do.
            await referee.resume()
            referee.spawn(schedule_tests(referee))
            referee.spawn(upkeep.check_blocks(referee))
            if backup:
                referee.spawn(upkeep.back_up(referee, backup.expanduser().absolute(), backup_every_s))
            referee.spawn(upkeep.report_to_systemd(referee.store))
            ready = {"home": str(referee.home.path), "operator": urls.pop("loopback")} | urls
            words = f"Serving {ready['home']}; site at {site}; operator API at {ready['operator']}"
            answer(ready | {"site": site}, as_json, words)
            await asyncio.Event().wait()

    allow_many_descriptors()
    run_forever(forever(), verbose=True)


@app.command()
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Follow the open windows until Ctrl-C.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what is running, and why nothing is trading."""
    from referee.store.overview import explain

    place = Home.find(home)
    if watch:
        from referee.cli.watch import follow_status

        follow_status(place, as_json)
        return
    found, troubles = query(place, "status")
    found = explain(found, troubles is not None, troubles or {})
    answer({"home": str(place.path), **found}, as_json, lambda _: _print_status(place.path, found))


def _print_status(home: Path, found: HomeStatus) -> None:
    say(f"Home {home}: {len(found['windows'])} unfinished and {found['ended']} ended windows.")
    if found["windows"]:
        keys = ("window", "network", "state", "turn", "run_count", "thinking", "fills", "closes_at")
        headers = ("Window", "Network", "State", "Turn", "Runs", "Thinking", "Fills", "Closes")
        rows = (["" if one.get(key) is None else one.get(key) for key in keys] for one in found["windows"])
        table(headers, rows, numbers=range(3, 7))
    for reason in found["reasons"]:
        say(reason)


@app.command()
def sandbox(
    seed: Annotated[int, typer.Option(min=0, help="Makes the market.")] = 7,
    market: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A market script, instead of a seed.")
    ] = None,
    duration: Annotated[str, typer.Option(help="How long a seeded market keeps trading.")] = "4h",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The node's port, on loopback. 0 picks one.")
    ] = 0,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the local chain alone, on the wall clock, and print the path of its profile."""
    from chain.sandbox import MarketScript, Sandbox, fair_market
    from referee import files
    from referee.core.units import parse_duration
    from referee.market_access import follow_wall_clock

    with as_input_error(ValueError, about="`--duration`"):
        seconds = int(parse_duration(duration).total_seconds())
    script = files.load(market, MarketScript) if market else fair_market(seed, seconds)
    folder = Home.find(home).path

    async def forever() -> None:
        every_second = script.model_copy(update={"block_every": 1})
        async with Sandbox(every_second, int(time.time()), lead_s=0, port=port) as node:
            await node.advance(int(time.time()))
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = folder / f"sandbox-{node.url.rpartition(':')[2]}.json"
            path.write_text(json.dumps(node.profile.model_dump(mode="json"), indent=2))
            try:
                answer({"profile": str(path), "url": node.url}, as_json, lambda _: print(path, flush=True))
                note(
                    f"The sandbox is at {node.url}. Give that path as a window's `network`. Ctrl-C stops it."
                )
                await follow_wall_clock(node)
            finally:
                path.unlink(missing_ok=True)

    run_forever(forever())
