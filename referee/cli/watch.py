"""`status --watch`: the open windows' progress and marks, redrawn until Ctrl-C."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from statistics import median

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from canonical import Json
from referee.api.client import query
from referee.cli.results import by_name, place_of
from referee.core.replies import HomeStatus, WindowProgress
from referee.core.text import clean
from referee.core.units import parse_duration
from referee.home import Home
from referee.store.overview import explain

EVERY_S = 1.0
_MOST_WINDOWS, _MOST_SETUPS = 4, 12


def follow_status(home: Home, as_json: bool) -> None:
    """On a terminal it redraws. Into a pipe it prints each change, under `--json` as one line."""
    console = Console(width=None if sys.stdout.isatty() else 120)
    with suppress(KeyboardInterrupt):
        if as_json or not console.is_terminal:
            for found in _changes(home):
                print(json.dumps(found), flush=True) if as_json else console.print(Group(*_view(found)))
        with Live(console=console, auto_refresh=False) as live:
            for found in _changes(home):
                live.update(Group(*_view(found)), refresh=True)


def _changes(home: Home) -> Iterator[HomeStatus]:
    last = None
    while True:
        status, troubles = query(home, "status")
        found = explain(status, troubles is not None, troubles or {})
        for window in [one for one in found["windows"] if one["state"] == "running"][:_MOST_WINDOWS]:
            window["runs"] = query(home, "window", window=window["window"])[0]["runs"]
        if found != last:
            yield (last := found)
        time.sleep(EVERY_S)


def _view(found: HomeStatus) -> Iterator[RenderableType]:
    yield Text(
        f"{len(found['windows'])} windows unfinished, {found['ended']} ended. Ctrl-C leaves this view."
    )
    for window in found["windows"]:
        if "runs" in window:
            yield Text()
            yield from _window(window)
    yield Text()
    for reason in found["reasons"]:
        yield Text(clean(reason, 400))


def _window(window: WindowProgress) -> Iterator[RenderableType]:
    turn = window["turn"] or 0
    turns = -(-parse_duration(window["duration"]) // parse_duration(window["wake_every"]))
    place = place_of(window)
    done = 20 * turn // turns
    yield Text(clean(f"Window {window['window']} on {place}, closing at {window['closes_at']}"), style="bold")
    yield Text(
        f"[{'#' * done:.<20}] turn {turn} of {turns}, {window['thinking']} thinking, {window['fills']} fills"
    )
    assert window["stake_wei"] is not None  # A running window has opened.
    stake = int(window["stake_wei"])
    groups = [group for role in ("random", "bot") for group in by_name(window["runs"], role).items()]
    table = Table("Setup", "Score at the last mark", "Every fill", "Trades", box=None, pad_edge=False)
    for name, runs in groups[:_MOST_SETUPS]:
        lines = (_spread(runs, key, stake) for key in ("marked_wei", "marked_every_fill_wei"))
        table.add_row(Text(clean(f"{name} x{len(runs)}")), *lines, str(sum(run["trades"] for run in runs)))
    yield table


def _spread(runs: list[Json], key: str, stake: int) -> str:
    """The copies' median, with the worst and the best."""
    if any(run.get(key) is None for run in runs):
        return "unvalued"
    scores = sorted(float(Fraction(int(run[key]), stake) - 1) for run in runs)
    return f"{median(scores):+.2%}" + f" ({scores[0]:+.2%} to {scores[-1]:+.2%})" * (len(scores) > 1)
