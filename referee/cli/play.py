"""`demo` and `run`: windows in the foreground."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from referee.cli.console import HomeOption, IsolateOption, JsonOption, answer, note, say, wait_for
from referee.cli.sweeps import JobsOption, play_sweep, print_comparison
from referee.core.errors import InputError, RefereeError
from referee.core.replies import WindowProgress, WindowResult
from referee.home import Home

if TYPE_CHECKING:
    from referee.api.operator import Operate
    from referee.plan import Plan

app = typer.Typer()

_DEMO_BOTS: tuple[object, ...] = ("momentum", "example", {"harness": "hold", "copies": 1})


@app.command()
def demo(
    seed: Annotated[int, typer.Option(help="Fixes the market and every draw.")] = 7,
    model: Annotated[
        str | None, typer.Option(help="Also enter this model, such as openai:gpt-5-mini.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a whole window on the sandbox, on a virtual clock."""
    from referee.plan import plan_from

    bots = list(_DEMO_BOTS)
    bots += [{"harness": "trader", "model": model, "copies": 1}] if model else []
    note_cost(plan := plan_from({"network": "sandbox", "seed": seed, "bots": bots}, "demo"))
    wait_for(_play(plan, home, as_json, with_site=True))


@app.command()
def run(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="A window's YAML. Without one, the demo's bots play `--market`."
        ),
    ] = None,
    market: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A recording, a script, or a folder of them. Each gets a window."),
    ] = None,
    mask: Annotated[
        bool, typer.Option("--mask", help="Hide a recording's names, addresses and dates.")
    ] = False,
    jobs: JobsOption = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Say how many runs it is and what it may cost, and play nothing."),
    ] = False,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop at the first bot error, and print that turn.")
    ] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
    isolate: IsolateOption = False,
) -> None:
    """Play a window or a sweep. After an interruption, the same command takes it up again."""
    from referee import files
    from referee.estimate import describe_cost, estimate_cost, warn_of_close
    from referee.plan import plan_from
    from referee.sweeps import describe_size, size_of

    if file is None and not market:
        raise InputError("give a window's FILE, or `--market` with a recording; `referee init` writes a file")
    source = str(file or "`--market`")
    given: dict[str, Any] = (
        files.read_yaml(file) if file else {"network": "sandbox", "bots": list(_DEMO_BOTS)}
    )
    if market:
        paths = [str(path.expanduser().absolute()) for path in market]
        one = len(paths) == 1 and not Path(paths[0]).is_dir()
        given |= {"market": paths[0], "markets": None} if one else {"market": None, "markets": paths}
    if mask:
        given["mask"] = True
    plan = plan_from(given, source, file.parent if file else Path())
    if dry_run:
        size, cost = size_of(plan), estimate_cost(plan)
        lines = [describe_size(size), *describe_cost(cost), *warn_of_close(plan)]
        answer({**size, "likely_cost": cost}, as_json, lines)
        return
    if plan.is_sweep or any(entry.matrix for entry in plan.entries):
        note(describe_size(size_of(plan)))
    note_cost(plan)
    if plan.is_sweep and plan.virtual and plan.repeat.times != 1:
        sent = plan.model_dump(mode="json")
        wait_for(play_sweep(home, as_json, "run", plan=sent, jobs=jobs, fail_fast=fail_fast))
    else:
        wait_for(_play(plan, home, as_json, fail_fast=fail_fast))


def note_cost(plan: "Plan") -> None:
    """Say what a window's models are likely to cost, and if its close may be too slow, before it opens."""
    from referee.estimate import describe_cost, estimate_cost, warn_of_close

    for line in (*describe_cost(estimate_cost(plan)), *warn_of_close(plan)):
        note(line)


async def _play(
    plan: "Plan", home: Path | None, as_json: bool, *, with_site: bool = False, fail_fast: bool = False
) -> None:
    import asyncio

    from referee.api.operator import operating
    from referee.cli.fail_fast import until_bot_error
    from referee.cli.record import write_site
    from referee.cli.results import print_window

    results = []
    async with operating(home) as operate:
        first: WindowProgress = await operate("run", plan=plan.model_dump(mode="json"))
        verb = "Resuming" if first.get("resumed") else "Starting"
        note(f"{verb} window {first['window']} on {first['network']}.")

        async def print_each() -> None:
            async for result in follow(operate, first["window"], plan.rules.turns):
                results.append(result)
                if not as_json:
                    print_window(result)

        following = print_each()
        await (until_bot_error(operate, first["series"], following, as_json) if fail_fast else following)
        more: dict[str, Any] = {}
        if results[1:]:
            summary = await operate("query", name="comparison", arguments={"series": first["series"]})
            more = {"earlier": results[:-1], "comparison": summary["answer"]}
            if not as_json:
                say()
                print_comparison(summary["answer"])
        if with_site:
            more["page"] = (await asyncio.to_thread(write_site, home, Home.find(home).path / "site"))["page"]
        if as_json:
            answer({**results[-1], **more}, True, print)
        elif with_site:
            say(f"To see every turn and fill, open {Path(more['page']).as_uri()}")
    if failed := [result for result in results if result["state"] != "closed"]:
        raise RefereeError(f"window {failed[0]['window']} was {failed[0]['state']}: {failed[0]['reason']}")


async def follow(operate: "Operate", window: str | None, turns: int) -> AsyncIterator[WindowResult]:
    """Print a series' progress on stderr, and yield each window's result as it ends."""
    told = ""
    while window:
        progress: WindowProgress = await operate("wait", window=window, seconds=0.5)
        if progress["ended"]:
            yield (await operate("query", name="window", arguments={"window": window}))["answer"]
            window = progress["next_window"]
        elif (line := progress["trouble"] or _describe(progress, turns)) != told:
            note(told := line)


def _describe(progress: WindowProgress, turns: int) -> str:
    if progress["turn"] is None:
        return f"Getting ready; the opening is planned for {progress['planned_at']}."
    return f"Turn {progress['turn']} of {turns}." if progress["turn"] else "Research turn."
