"""The public's view of a store. Every export, dataset and page is read through it."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from canonical import Json
from prereg.records import Connection

SEED = "seed"

TABLES = (
    *("harnesses", "harness_files", "setups", "windows", "openings", "closings", "runs", "views", "wakes"),
    *("turns", "model_calls", "tool_calls", "orders", "order_events", "fills", "ledger", "marks", "messages"),
    *("offers", "deal_events", "snapshots", "snapshot_quotes", "proofs", "proof_parts", "stamps"),
    *("incidents", "trials", "pushes", "records"),
)
"""The store's public tables, by name, so that a reader need not load the classes of their rows."""

WHILE_OPEN: Mapping[str, Sequence[str]] = {
    "windows": (
        *("window_id", "series_id", "repeat", "purpose", "registration", "network", "sandbox", "profile"),
        *("clock", "rules", "rules_sha256", "rules_text", "scheduled_at", "planned_at"),
        *("referee_version", "referee_commit", "referee_dirty", "market_kind", "masked"),
        *("generator", "planted_edge", "sweep_markets", "sweep_held_out"),
    ),
    "openings": ("window_id", "opens_at", "closes_at", "block", "block_hash", "eth_usd", "stake_wei"),
    "runs": ("run_id", "window_id", "position", "name", "role", "copy", "setup_id", "harness_sha256"),
    "marks": ("run_id", "turn", "closing", "time", "block", "block_hash", "value_wei", "every_fill_wei"),
}
"""All that is public of a window before it ends. A table or a column that is not named here is withheld."""

_COLUMNS = """
SELECT table_name, t.comment, column_name, data_type, is_nullable, c.comment
FROM duckdb_columns() c JOIN duckdb_tables() t USING (database_name, schema_name, table_name)
WHERE database_name = current_database() AND schema_name = 'main' ORDER BY column_index
"""
_KEYS = """
SELECT table_name, constraint_column_names FROM duckdb_constraints()
WHERE database_name = current_database() AND schema_name = 'main' AND constraint_type = 'PRIMARY KEY'
"""


@dataclass(frozen=True, slots=True)
class PublicColumn:
    name: str
    sql_type: str
    nullable: bool
    doc: str
    withheld: bool
    """Null until its window has ended."""

    @property
    def is_exact_text(self) -> bool:
        """A whole number that JSON gives as a string, because many readers round past 2^53."""
        return self.sql_type == "BIGNUM" or self.name == SEED


@dataclass(frozen=True, slots=True)
class PublicTable:
    name: str
    doc: str
    key: tuple[str, ...]
    columns: tuple[PublicColumn, ...]

    def has(self, column: str) -> bool:
        return any(one.name == column for one in self.columns)

    @property
    def order(self) -> str:
        return ", ".join(f'"{name}"' for name in self.key)


@dataclass(frozen=True, slots=True)
class Public:
    """A connection on which each table's name gives only its public rows."""

    connection: Connection
    tables: Mapping[str, PublicTable]

    def rows(
        self,
        table: str,
        where: str = "true",
        *parameters: object,
        without: Collection[str] = (),
        **named: str,
    ) -> list[Json]:
        """Rows as JSON, in key order. `where` is our own SQL; values go in `parameters` or `named`."""
        columns = [column for column in self.tables[table].columns if column.name not in without]
        names = [column.name for column in columns]
        listed = ", ".join(f'"{name}"' for name in names)
        query = f"SELECT {listed} FROM {table} WHERE {where} ORDER BY {self.tables[table].order}"
        found = self.connection.execute(query, named or parameters).fetchall()
        rows = [dict(zip(names, values, strict=True)) for values in found]
        for column in columns:
            if convert := str if column.is_exact_text else _TO_JSON.get(column.sql_type):
                for row in rows:
                    if (value := row[column.name]) is not None:
                        row[column.name] = convert(value)
        return rows

    def head(self) -> Json | None:
        """The newest record's number, time and digest."""
        newest = "number = (SELECT max(number) FROM records)"
        found = self.rows("records", newest, without=("kind", "subject", "body", "previous"))
        return found[0] if found else None


@contextmanager
def publish(connection: Connection, names: Collection[str] = TABLES) -> Iterator[Public]:
    """Hide what is not public in the named tables, by temporary views with the same names.

    The connection must give one consistent view: a snapshot, or an open transaction.
    """
    tables = _describe(connection, names)
    database, any_open = connection.execute(
        "SELECT current_database(), EXISTS (FROM windows ANTI JOIN closings USING (window_id))"
    ).fetchall()[0]
    stored = '"{}".main'.format(database.replace('"', '""'))
    views = {name: query for name in tables if any_open and (query := _public_rows(tables[name], stored))}
    for name, query in views.items():
        connection.execute(f"CREATE TEMP VIEW {name} AS {query}")
    yield Public(connection, tables)
    # After an error the views are not dropped. That exposes nothing, and the transaction may be aborted.
    for name in views:
        connection.execute(f"DROP VIEW temp.{name}")


def _describe(connection: Connection, names: Collection[str]) -> dict[str, PublicTable]:
    keys, found = dict(connection.execute(_KEYS).fetchall()), connection.execute(_COLUMNS).fetchall()
    docs = {table: doc or "" for table, doc, *_ in found}
    return {
        name: PublicTable(
            name,
            docs[name],
            tuple(keys[name]),
            tuple(
                PublicColumn(column, kind, nullable, doc or "", column not in WHILE_OPEN.get(name, [column]))
                for table, _, column, kind, nullable, doc in found
                if table == name
            ),
        )
        for name in names
    }


def _public_rows(table: PublicTable, stored: str) -> str | None:
    """The query that gives a table's public rows; None if all are."""
    runs = f"{stored}.runs WHERE window_id NOT IN (SELECT window_id FROM {stored}.closings)"
    if table.has("window_id"):
        is_open = f"coalesce(window_id NOT IN (SELECT window_id FROM {stored}.closings), false)"
    elif table.has("run_id"):
        is_open = f"coalesce(run_id IN (SELECT run_id FROM {runs}), false)"
    elif table.name == "stamps":
        windows = f"{stored}.windows ANTI JOIN {stored}.closings USING (window_id)"
        is_open = f"subject IN (SELECT window_id FROM {windows})"
    elif table.name == "harness_files":  # Code reveals a bot's plan until it has played.
        ended = f"{stored}.runs SEMI JOIN {stored}.closings USING (window_id)"
        is_open = f"harness_sha256 NOT IN (SELECT harness_sha256 FROM {ended})"
    else:
        return None
    if table.name not in WHILE_OPEN:
        return f"SELECT * FROM {stored}.{table.name} WHERE NOT ({is_open})"
    cells = (
        f'CASE WHEN NOT {is_open} THEN "{one.name}" END AS "{one.name}"' if one.withheld else f'"{one.name}"'
        for one in table.columns
    )
    return f"SELECT {', '.join(cells)} FROM {stored}.{table.name}"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT_JSON = json.JSONDecoder(parse_constant=_refuse)


def _parsed(text: str) -> Any:
    try:
        return _STRICT_JSON.decode(text)
    except ValueError:  # A bot sent NaN or Infinity, which JSON cannot hold: the cell stays text.
        return text


_TO_JSON: Mapping[str, Callable[[Any], Any]] = {
    "JSON": _parsed,
    "TIMESTAMP": lambda time: f"{time.isoformat()}Z",
    "DECIMAL(38,18)": lambda number: f"{number:.18f}".rstrip("0").rstrip("."),
}
