"""`sql` and `backup`: the store, read directly and copied."""

from pathlib import Path
from typing import Annotated, Any

import typer

from referee.api.sources import dataset_or_home
from referee.cli.console import HomeOption, JsonOption, answer, operate, say, table
from referee.cli.record import DatasetOption
from referee.core.errors import InputError

app = typer.Typer()


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL; try `SHOW TABLES`.")],
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a read-only query on the store."""
    import json

    import duckdb

    from referee.store.damage import is_damage
    from referee.store.overview import read_only_query

    with dataset_or_home(home, source) as connection:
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

    answer(
        [
            {column[0]: exact(value, column[1]) for column, value in zip(columns, row, strict=True)}
            for row in rows
        ],
        as_json,
        lambda _: table(names, (["NULL" if value is None else value for value in row] for row in rows)),
    )


@app.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DIR", help="A folder, which then works as a home.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the store as of one moment, and its recordings, also while the daemon writes."""
    import shutil

    from referee.home import Home
    from referee.store import connect, queries

    source, target = Home.find(home), Home.find(destination)
    if not source.store.exists():
        raise InputError(f"{source.path}: has no store to copy; check `--home`")
    if target.store.exists():
        raise InputError(f"{target.store}: is there already; choose another folder")
    snapshot, draft = Path(operate(home, "snapshot")["path"]), target.store.with_suffix(".part")
    try:
        target.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(snapshot, draft)
        with connect(draft, read_only=True) as copy:
            records, head = queries.record_head(copy)
        # Each recording is kept before its window is scheduled, so all that the snapshot names are there.
        for recording in source.recordings.glob("*.gz"):
            target.recordings.mkdir(exist_ok=True)
            shutil.copyfile(recording, target.recordings / recording.name)
        draft.rename(target.store)
    finally:
        snapshot.unlink(missing_ok=True)
        draft.unlink(missing_ok=True)
    done = {"path": str(target.store), "records": records, "head": head}
    answer(done, as_json, lambda _: say(f"Copied the store, with {records} records, to {target.store}"))
