"""`season`: name ranges of dates, each with boards of its own."""

from typing import Annotated, Any

import typer

from referee.api.client import open_tables
from referee.cli.console import HomeOption, JsonOption, answer, operate, table
from referee.core.replies import NamedSeason

app = typer.Typer(help="Name and list seasons.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    first_day: Annotated[str, typer.Argument(metavar="FIRST", help="Such as 2027-01-01, in UTC.")],
    last_day: Annotated[str, typer.Argument(metavar="LAST", help="The last day that it holds.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name a season. It holds the windows that open from its first day to its last."""
    done: NamedSeason = operate(home, "season", name=name, first_day=first_day, last_day=last_day)
    words = f"Season {done['name']} runs from {done['first_day']} to {done['last_day']}."
    answer(done, as_json, words)


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the seasons."""
    from reports.seasons import seasons

    def in_words(found: dict[str, Any]) -> None:
        rows = [[one["name"], one["first_day"], one["last_day"]] for one in found["seasons"]]
        table(("Season", "First day", "Last day"), rows, empty="No seasons yet.")

    with open_tables(home) as connection:
        answer({"seasons": [season.to_json() for season in seasons(connection)]}, as_json, in_words)
