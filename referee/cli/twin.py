"""`twin`: a paper run beside the same orders, really mined."""

from typing import Annotated, Any

import typer

from referee.api.client import reading
from referee.cli.console import HomeOption, JsonOption, answer, say, table, wait_for
from referee.home import Home
from referee.store.ids import find_run

app = typer.Typer()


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
    answer(wait_for(play_twin(paper, found.recording)), as_json, _in_words)


def _in_words(twin: dict[str, Any]) -> None:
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


def _cells(side: dict[str, Any]) -> list[str]:
    from referee.core.units import format_units

    if "wei" not in side:
        return [side["status"], "", "", "", "", side["reason"] or ""]
    decimals = {"wei": 18, "tokens": side["decimals"], "gas_wei": 18}
    amounts = (format_units(int(side[key]), places) for key, places in decimals.items())
    status = side["status"] + ", unchecked" * (not side["checked"])
    return [status, side["venue"], *amounts, ", ".join(filter(None, [side["reason"], *side["flags"]]))]
