"""`compare` and `choose`, and how `run` shows a sweep."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from canonical import Json
from referee.api.client import open_tables
from referee.cli.console import HomeOption, JsonOption, answer, note, say, table, wait_for
from referee.cli.record import DatasetOption
from referee.core.errors import InputError, RefereeError
from referee.core.text import counted
from referee.home import Home

app = typer.Typer()

JobsOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="How many markets to play at once. Default: the cores, plus 1."),
]
_SERIES_HELP = "The id of any of its windows. Default: the latest."


@app.command()
def compare(
    series: Annotated[str | None, typer.Argument(metavar="[SWEEP]", help=_SERIES_HELP)] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A setup, or `hold ETH`. Default: the random traders."),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, in this .svg file.")
    ] = None,
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Describe each setup of a sweep or a series, beside a baseline. It is not a verdict."""
    from referee.store import overview
    from reports import comparison, comparison_chart

    if as_csv and as_json:
        raise InputError("`--csv` and `--json` are both given; keep one")
    if chart and chart.suffix.lower() != ".svg":
        raise InputError(f"{chart}: the chart is an SVG; give `--chart` a name that ends in .svg")
    with open_tables(home, source) as connection:
        found = overview.comparison(connection, series, baseline)
        if chart:
            chart.expanduser().write_text(comparison_chart.chart(found), encoding="utf-8")
        if as_csv:
            note(found["label"])
            print(comparison.comparison_csv(found), end="")
        else:
            answer(found, as_json, print_comparison)


@app.command()
def choose(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A setup, as `referee compare` names it.")],
    series: Annotated[str | None, typer.Option("--sweep", metavar="SWEEP", help=_SERIES_HELP)] = None,
    jobs: JobsOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have one setup play a sweep's held-out markets. The choice is recorded, and cannot be changed."""
    wait_for(play_sweep(home, as_json, "choose", series=series, name=name, jobs=jobs))


@app.command(hidden=True)
def player(home: HomeOption = None) -> None:
    """Play windows for the home's writer, which starts this command with a socket as its stdin."""
    import socket

    import uvloop

    from referee.wiring import play_for_writer

    # A window makes thousands of short calls to its node, and uvloop takes less CPU time for each.
    writer = socket.socket(fileno=os.dup(0))
    wait_for(play_for_writer(Home.find(home), writer), new_loop=uvloop.new_event_loop)


async def play_sweep(
    home: Path | None, as_json: bool, operation: str, /, *, fail_fast: bool = False, **arguments: Any
) -> None:
    """Follow the sweep that an operation begins, and print its summary."""
    from referee.api.operator import operating
    from referee.api.sweeps import follow_series, progress_bar
    from referee.cli.fail_fast import until_bot_error

    async with operating(home) as operate:

        async def ask(query: str, **given: object) -> Any:
            return (await operate("query", name=query, arguments=given))["answer"]

        first = await operate(operation, **arguments)
        note(f"{'Resuming' if first.get('resumed') else 'Playing'} sweep {first['series']}.")
        with progress_bar() as show:
            following = follow_series(operate, first["series"], show)
            progress = await (
                until_bot_error(operate, first["series"], following, as_json) if fail_fast else following
            )
        found = await ask("comparison", series=first["series"])
        if as_json:
            *earlier, last = [await ask("window", window=window) for window in progress["windows"]]
            answer({**last, "earlier": earlier, "comparison": found}, True, print)
        else:
            print_comparison(found)
    if progress["cut_short"]:
        raise RefereeError(progress["cut_short"][0])


def print_comparison(found: Json) -> None:
    from referee.cli.results import place_of

    title = f"{'Sweep' if found['sweep'] else 'Series'} {found['series']}"
    if not found["setups"]:
        say(f"{title} has no closed window yet.")
        return
    whole = found["planned"] in (None, found["markets"])
    markets = counted(found["markets"], "market") + f" of {found['planned']} planned" * (not whole)
    say(f"{title} on {place_of(found)}: {markets}")  # type: ignore[arg-type]
    _print_table(found)
    if (held := found["held_out"]) and held["setups"]:
        say(f"Held out, and played once by {held['chosen']}: {counted(held['markets'], 'market')}")
        _print_table(held)
    elif held:
        say(f"Held out: {counted(held['planned'], 'market')}." + " See `referee choose`." * whole)
    if found["left_out"] or found["void_runs"]:
        say(
            f"Left out: {counted(found['left_out'], 'window')} (not closed, void or overlapping), "
            f"and {counted(found['void_runs'], 'void run')}."
        )
    say(f"Setups ever tried in this home: {found['setups_tried']}. {found['label']}")


def _print_table(part: Json) -> None:
    rows = [
        [
            one["name"],
            _mean(one["score"]),
            "baseline" if one["name"] == part["baseline"] else _mean(one["difference"]),
            _interval(one["difference"]),
            _mean(one["picks"]),
            f"{one['trades']:.1f}",
            f"{one['costs']:.2%}" + "+" * (not one["costs_whole"]),
            "unpriced" if one["compute_usd"] is None else f"${float(one['compute_usd']):.4f}",
            _mean(one["after_compute"]) or "unpriced",
            _remarks(one),
        ]
        for one in part["setups"]
    ]
    headers = ("Setup", "Mean", f"Less {part['baseline']}", "95% interval", "Picks", "Trades", "Costs")
    say()
    table((*headers, "Compute", "After compute", "Runs"), rows, numbers=range(1, 9))
    say()
    for one in part["setups"]:
        if one["role"] == "bot" and (first := one["first_refusal"]):
            say(f"{one['name']}: first refusal, {first['order']}: {first['reason']}")
    if any(one["unvalued_runs"] for one in part["setups"]):
        say("An unvalued run counts with its cash alone. In the baseline, that makes differences too high.")


def _remarks(setup: Json) -> str:
    setbacks = {key: setup[key] for key in ("error_turns", "outage_turns", "refusals")}
    counts = setup["statuses"] | setup["flags"] | setbacks
    return ", ".join(f"{count} {what.replace('_', ' ')}" for what, count in counts.items() if count)


def _mean(estimate: Json | None) -> str:
    return f"{estimate['mean']:+.2%}" if estimate else ""


def _interval(estimate: Json | None) -> str:
    if not estimate or estimate["low"] is None:
        return ""
    return f"{estimate['low']:+.2%} to {estimate['high']:+.2%}"
