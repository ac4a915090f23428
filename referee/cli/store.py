"""`sql`: the store, read directly."""

from typing import Annotated, Any

import typer

from referee.cli.console import HomeOption, JsonOption, answer, table
from referee.core.errors import InputError

app = typer.Typer()


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL; try `SHOW TABLES`.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a read-only query on the store."""
    import json

    import duckdb

    from referee.api.client import reading
    from referee.home import Home

    with reading(Home.find(home)) as connection:
        try:
            connection.execute("SET enable_external_access = false; BEGIN TRANSACTION READ ONLY")
            cursor = connection.execute(query)
            columns, rows = (cursor.description or [], cursor.fetchall()) if cursor else ([], [])
        except duckdb.Error as error:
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
