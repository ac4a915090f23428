"""`window`: start, list, show, stop and void."""

from pathlib import Path
from typing import Annotated

import typer

from canonical import Json
from referee.api.client import query
from referee.cli.console import HomeOption, JsonOption, answer, note, operate, table, wait_for
from referee.cli.play import note_cost
from referee.core.replies import Voided, WindowSummary
from referee.home import Home

app = typer.Typer(help="Start, list, show, stop and void windows.", no_args_is_help=True)

WindowArgument = Annotated[str, typer.Argument(metavar="WINDOW", help="A window's id, or `last`.")]


@app.command()
def start(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A window's YAML.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Schedule a window for the daemon to play."""
    from referee.api.operator import operator
    from referee.plan import read_plan

    note_cost(read := read_plan(file))
    plan = read.model_dump(mode="json")

    async def submit() -> Json:
        async with operator(Home.find(home)) as (call, own):
            return {**await call("start", plan=plan, play=own is None), "daemon": own is None}

    done = wait_for(submit())
    lines = [f"Scheduled window {done['window']} on {done['network']}, with {done['run_count']} runs."]
    if not done["daemon"]:
        lines.append("No daemon is running. It is played once you start `referee serve`.")
    answer(done, as_json, lines)


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List every window."""
    from prereg.markets import market_label

    def network(one: WindowSummary) -> str:
        label = market_label(one["market_kind"]) + ", masked" * one["masked"]
        label += ", planted edge" * bool(one["planted_edge"])
        return f"{one['network']}" + f" ({label})" * (label not in ("live", one["network"]))

    def in_words(found: dict[str, list[WindowSummary]]) -> None:
        rows = [
            [
                one["window"],
                network(one),
                one["purpose"],
                one["opens_at"] or one["planned_at"],
                one["duration"],
                ", ".join([one["state"], *one["flags"]]),
            ]
            for one in found["windows"]
        ]
        table(("Window", "Network", "Purpose", "Opens", "Lasts", "State"), rows, empty="No windows yet.")

    answer(query(Home.find(home), "windows")[0], as_json, in_words)


@app.command()
def show(window: WindowArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show a window's result, or its latest marks."""
    from referee.cli.results import print_window

    answer(query(Home.find(home), "window", window=window)[0], as_json, print_window)


@app.command()
def stop(
    window: WindowArgument,
    reason: Annotated[str, typer.Option(help="Recorded with the window.")] = "stopped by the operator",
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a window early, and its repeats. It is marked, flagged and unranked."""
    done = operate(home, "stop", window=window, reason=reason)
    answer(done, as_json, f"Stopped {', '.join(done['stopped'])}.")


@app.command()
def void(
    subject: Annotated[str, typer.Argument(metavar="WINDOW_OR_RUN", help="A window's or a run's id.")],
    reason: Annotated[str, typer.Option(help="Published with the void.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record that a window or a run does not count. Nothing is deleted.

    It compromises a registered test, unless it is of a whole window and for one of the test's `void_reasons`.
    """
    done: Voided = operate(home, "void", subject=subject, reason=reason)
    answer(done, as_json, f"Voided {done['target']} {done['void']}, in record {done['record']}.")
    if warning := done.get("warning"):  # A daemon of an earlier release gives none.
        note(warning)
