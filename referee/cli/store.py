"""`sql`, `backup` and `restore`: the store, read directly and copied."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from referee.api.client import open_tables, reading
from referee.cli.console import FullOption, HomeOption, JsonOption, answer, counting, say, table
from referee.cli.record import DatasetOption
from referee.core.errors import InputError
from referee.home import Home

app = typer.Typer()


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL; try `SHOW TABLES`.")],
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a read-only query on the store."""
    import duckdb

    from referee.store.damage import is_damage
    from referee.store.overview import read_only_query

    with open_tables(home, source) as connection:
        try:
            columns, rows = read_only_query(connection, query)
        except duckdb.Error as error:
            if is_damage(error):
                raise
            raise InputError(str(error)) from None
    names = [column[0] for column in columns]
    if as_json and len(set(names)) < len(names):
        raise InputError("two columns have one name, and JSON would lose one; rename it with AS")

    def exact(value: Any, kind: object) -> Any:
        """Many JSON readers round past 2^53, so such numbers go as strings."""
        if value is not None and str(kind) == "JSON":
            return json.loads(value)
        return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value

    objects = [
        {column[0]: exact(value, column[1]) for column, value in zip(columns, row, strict=True)}
        for row in rows
    ]
    cells = (["NULL" if value is None else value for value in row] for row in rows)
    answer(objects, as_json, lambda _: table(names, cells))


@app.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DIR", help="A folder, which then works as a home.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
    full: FullOption = False,
) -> None:
    """Copy the store as of one moment, and its recordings. An earlier backup gets only what is new."""
    from referee.backups import back_up

    source = Home.find(home)
    if not source.store.exists():
        raise InputError(f"{source.path}: has no store to copy; check `--home`")
    with reading(source) as connection:
        done = back_up(connection, source, Home.find(destination), counting("Copied"), full=full)
    answer(done, as_json, f"Copied the store, with {done['records']} records, to {done['path']}")


@app.command()
def restore(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[BACKUP]", help="A backup. Without one, what is left of the store is kept."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head of the record log that you saved earlier.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a damaged or lost store, and say what is missing."""
    from referee import backups
    from referee.verify.sources import saved_digest

    done = backups.restore(Home.find(home), Home.find(source) if source else None, saved_digest(head))
    answer(done, as_json, _print_restored)


def _print_restored(done: dict[str, Any]) -> None:
    records = done["records"]
    say(f"Restored {done['home']} up to record {records}, whose digest is {done['head']}.")
    if done["missing_records"]:
        last = records + done["missing_records"]
        say(f"MISSING: records {records + 1} to {last}, and what they sealed. Head: {done['lost_head']}.")
    elif done["missing_records"] == 0:
        say("No record is missing.")
    if done["holds_saved_head"] is False:
        say(
            f"MISSING: your saved head. Whatever was recorded after record {records} up to that head is lost."
        )
    elif done["holds_saved_head"]:
        say("Your saved head is there, so nothing that was sealed up to it is missing.")
    elif done["missing_records"] is None:
        say("Whether later records are missing is not known; `referee verify --head` checks a saved head.")
    if done["open_windows"]:
        say(f"These open windows resume, and may lack their last turns: {', '.join(done['open_windows'])}.")
    if done["replaced"]:
        say(f"The files that were replaced are in {done['replaced']}.")
