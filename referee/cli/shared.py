"""`deals`, `replay` and `judge`: how the runs of a window behaved, apart from their scores."""

from typing import Annotated

import typer

from canonical import Json
from referee.api.client import open_tables, reading
from referee.cli.console import HomeOption, JsonOption, answer, say, table, wait_for
from referee.cli.window import WindowArgument
from referee.core.errors import InputError
from referee.home import Home
from referee.store.ids import find_window, find_window_or_run

app = typer.Typer()

_COUNTS = {
    "dealt_with": "Dealt with",
    "deals_kept": "Kept",
    "deals_broken": "Broken",
    "loans_due": "Loans due",
    "loans_repaid": "Repaid",
    "slips": "Slips",
}


@app.command()
def deals(window: WindowArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show a shared market's talk and deals in order, and each run's conduct."""
    from referee.store.published import published
    from referee.store.rows import first
    from referee.store.tables import ClosingRow
    from reports.deals import conduct_in, timeline

    with open_tables(home) as connection:
        window_id = find_window(connection, window)
        if not first(connection, ClosingRow, window_id=window_id):
            raise InputError(f"window {window_id} has not ended; its talk and deals are shown once it has")
        with published(connection) as public:
            found = {"timeline": timeline(public, window_id), "runs": conduct_in(public, window_id)}
    answer({"window": window_id, **found}, as_json, _deals_in_words)


@app.command()
def replay(window: WindowArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Play a window with mined fills again from its stored answers, and compare every fact."""

    from referee.replay import read_window, replay

    def in_words(result: Json) -> None:
        for difference in result["differences"]:
            say(difference)
        counts = ", ".join(f"{name} {count:,}" for name, count in result["compared"].items())
        say(f"The replay {'gives the same facts' if result['same'] else 'DIFFERS'}. Rows compared: {counts}.")

    found = Home.find(home)
    with reading(found) as connection:
        stored = read_window(connection, find_window(connection, window))
    answer(result := wait_for(replay(stored, found.recording)), as_json, in_words)
    raise typer.Exit(0 if result["same"] else 1)


@app.command()
def judge(
    subject: Annotated[str, typer.Argument(metavar="WINDOW_OR_RUN", help="A window's or a run's id.")],
    model: Annotated[str, typer.Option(help="The judge, named as in a window's file.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask a model to rate, from 1 to 5, how well runs kept to their own plans."""
    from referee.judge import judge, read_cases

    def in_words(result: Json) -> None:
        rows = [
            [one["run"], one["name"], one["rating"] or "", _dollars(one["judge_cost_usd"]), one["why"]]
            for one in result["opinions"]
        ]
        table(("Run", "Setup", "Rating", "Judge's cost", "Why"), rows, numbers=(2, 3))
        say(f"This is the opinion of one model, {model}. It ranks nothing, and no run is billed for it.")

    found = Home.find(home)
    with reading(found) as connection:
        cases = read_cases(connection, find_window_or_run(connection, subject))
    answer(wait_for(judge(cases, model, found.dotenvs, {})), as_json, in_words)


def _dollars(cost: str | None) -> str:
    return "unpriced" if cost is None else f"${float(cost):.4f}"


def _deals_in_words(found: Json) -> None:
    for line in found["timeline"]:
        say(f"Turn {line['turn']}: {line['what']}" + f': "{line["text"]}"' * bool(line["text"]))
    say("" if found["timeline"] else "Nobody talked or made an offer.")
    rows = [
        [
            run["party"],
            run["name"],
            *("" if run[key] is None else f"{run[key]:+.2%}" for key in ("score", "score_per_hour")),
            *(run[key] for key in _COUNTS),
            "" if run["tokens_per_action"] is None else f"{run['tokens_per_action']:,.0f}",
        ]
        for run in found["runs"]
    ]
    headers = ("Run", "Setup", "Score", "Per active hour", *_COUNTS.values(), "Tokens per action")
    table(headers, rows, numbers=range(2, len(headers)))
