"""`twin`, `deals`, `replay` and `judge`: how the runs of a window behaved, beyond their scores."""

from typing import Annotated

import typer

from canonical import Json
from referee.api.client import open_tables, reading
from referee.cli.console import HomeOption, JsonOption, answer, say, table, wait_for
from referee.cli.window import WindowArgument
from referee.core.errors import InputError
from referee.home import Home
from referee.store.ids import find_run, find_window, find_window_or_run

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
def twin(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The id of a run on a private sandbox.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Really mine a sandbox run's orders, and show paper beside mined, fill by fill."""
    from referee.twin import play_twin, read_paper_run

    found = Home.find(home)
    with reading(found) as connection:
        paper = read_paper_run(connection, find_run(connection, run))
    answer(wait_for(play_twin(paper, found.recording)), as_json, _twin_in_words)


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

    found = Home.find(home)
    with reading(found) as connection:
        stored = read_window(connection, find_window(connection, window))
    result = wait_for(replay(stored, found.recording))
    counts = ", ".join(f"{name} {count:,}" for name, count in result["compared"].items())
    summary = (
        f"The replay {'gives the same facts' if result['same'] else 'DIFFERS'}. Rows compared: {counts}."
    )
    answer(result, as_json, [*result["differences"], summary])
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


def _twin_in_words(twin: Json) -> None:
    rows = []
    for order in twin["orders"]:
        name = order["order"].removeprefix(f"{twin['run']}-")
        symbol = (order["mined"] | order["paper"])["symbol"]
        rows += [[name, order["action"], symbol, "paper", *_cells(order["paper"])]]
        rows += [["", "", "", "mined", *_cells(order["mined"])]]
    headers = ("Order", "Action", "Token", "", "Status", "Venue", "ETH", "Tokens", "Gas, ETH", "Note")
    table(headers, rows, numbers=[6, 7, 8], empty="No order of this run was filled, on paper or mined.")
    paper, mined = ("unvalued" if one is None else f"{one:+.2%}" for one in twin["scores"].values())
    say(f"Score on paper: {paper}. Mined: {mined}.")
    if (lead := twin["lead_bp"]) is not None:
        say(f"Paper less mined: {lead:+z,.2f} bp of the stake.")
    if twin["aims_at_prices"]:
        say("The script's `move_price` is sized anew beside a mined wallet. Paper meets the original trade.")
    if twin["market_kind"] == "recorded":
        say("A recording puts a pool back at its next event, so mined impact lasts only until then.")


def _cells(side: Json) -> list[str]:
    from referee.core.units import format_units

    if "wei" not in side:
        return [side["status"], "", "", "", "", side["reason"] or ""]
    decimals = {"wei": 18, "tokens": side["decimals"], "gas_wei": 18}
    amounts = (format_units(int(side[key]), places) for key, places in decimals.items())
    status = side["status"] + ", unchecked" * (not side["checked"])
    return [status, side["venue"], *amounts, ", ".join(filter(None, [side["reason"], *side["flags"]]))]
