"""Copies the SQL views out of a store, so that they can be read after its lock is released."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection

from prereg.views import VIEWS, create_views

_ORDER = {"scores": "run_id", "trades": "run_id, time, order_id", "token_pnl": "run_id, token"}
_ORDER |= {"equity": "run_id, turn", "prices": "turn, token"}


def copy_views(connection: DuckDBPyConnection, series_id: str | None) -> DuckDBPyConnection:
    """A database in memory with a table for each view: of one series, or of all."""
    create_views(connection)
    copy = duckdb.connect()
    with TemporaryDirectory(prefix="referee-") as folder:
        for name in VIEWS:
            view, path = connection.table(name), str(Path(folder, f"{name}.parquet"))
            kinds = list(zip(view.columns, view.types, strict=True))
            # Parquet would hold a HUGEINT as a float, so those go as text.
            cells = ", ".join(
                f'"{one}"{"::VARCHAR" * (str(kind) == "HUGEINT")} AS "{one}"' for one, kind in kinds
            )
            chosen = f"SELECT {cells} FROM {name} WHERE $series IS NULL OR series_id = $series"
            connection.execute(
                f"COPY ({chosen}) TO $path (FORMAT parquet)", {"series": series_id, "path": path}
            )
            cells = ", ".join(f'"{one}"::{kind} AS "{one}"' for one, kind in kinds)
            copied = f"SELECT {cells} FROM read_parquet(?) ORDER BY series_id, repeat, {_ORDER[name]}"
            copy.execute(f"CREATE TABLE {name} AS {copied}", [path])
    return copy
