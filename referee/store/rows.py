"""Maps typed rows to DuckDB tables: their definitions, and how rows are written and read."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, TypeVar, Union, dataclass_transform, get_args, get_origin

from duckdb import DuckDBPyConnection
from pydantic_core import to_json

EXACT = "BIGNUM"
"""Marks an integer column that must hold any uint256: `Annotated[int, EXACT, "..."]`."""
OF_WINDOW = "run_id IN (SELECT run_id FROM runs WHERE window_id = ?)"
"""Selects the rows of one window's runs."""

_SQL: dict[Any, str] = {
    str: "VARCHAR",
    Literal: "VARCHAR",
    int: "BIGINT",
    bool: "BOOLEAN",
    float: "DOUBLE",
    Decimal: "DECIMAL(38,18)",
    datetime: "TIMESTAMP",
    dict: "JSON",
    list: "JSON",
}


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)
_STATEMENT_CHARS = 1_000_000
"""DuckDB takes about twenty times a statement's text in memory."""


def _json(value: Any) -> str:
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:
        # A lone surrogate in untrusted text must not fail the commit. The slower encoder accepts it.
        return _ENCODER.encode(value).encode(errors="replace").decode()


_WRITE: dict[str, Callable[[Any], str]] = {
    "JSON": _json,
    "TIMESTAMP": lambda time: time.astimezone(UTC).replace(tzinfo=None).isoformat(),
    "DECIMAL(38,18)": lambda number: f"{number:f}",
}
_READ: dict[str, Callable[[Any], Any]] = {
    "JSON": json.loads,
    "TIMESTAMP": lambda time: time.replace(tzinfo=UTC),
    EXACT: int,
}


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    sql_type: str
    nullable: bool
    doc: str


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Row:
    """A table is a subclass: its docstring and `Annotated` fields are the table's documentation."""

    table: ClassVar[str]
    key: ClassVar[tuple[str, ...]]
    public: ClassVar[bool]
    columns: ClassVar[tuple[Column, ...]]

    def __init_subclass__(cls, *, table: str, key: str, public: bool = True) -> None:
        cls.table, cls.key, cls.public = table, tuple(key.split()), public
        cls.columns = tuple(_column(name, hint) for name, hint in cls.__annotations__.items())
        dataclass(frozen=True, kw_only=True)(cls)


_Row = TypeVar("_Row", bound=Row)


def _column(name: str, hint: Any) -> Column:
    kind, *marks, doc = get_args(hint)
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    sql_type = marks[0] if marks else _SQL[get_origin(options[0]) or options[0]]
    return Column(name, sql_type, NoneType in options, doc)


def _quoted(text: str) -> str:
    return "'" + " ".join(text.split()).replace("'", "''") + "'"


def create(connection: DuckDBPyConnection, kind: type[Row], stored: Collection[str] = ()) -> None:
    """Create a table, or add to one that has the `stored` columns. Its documentation becomes comments."""
    # Zstandard stores once the text that neighbouring rows repeat, such as a transcript's prompts.
    columns = [
        f'"{c.name}" {c.sql_type}{" NOT NULL" * (not c.nullable)}'
        f"{' USING COMPRESSION zstd' * (c.sql_type == 'JSON')}"
        for c in kind.columns
    ]
    whole = [f"CREATE TABLE {kind.table} ({', '.join(columns)}, PRIMARY KEY ({', '.join(kind.key)}))"]
    added = [
        f'ALTER TABLE {kind.table} ADD "{c.name}" {c.sql_type}' for c in kind.columns if c.name not in stored
    ]
    statements = [
        *(added if stored else whole),
        f"COMMENT ON TABLE {kind.table} IS {_quoted(kind.__doc__ or '')}",
        *(f'COMMENT ON COLUMN {kind.table}."{c.name}" IS {_quoted(c.doc)}' for c in kind.columns),
    ]
    connection.execute(";".join(statements))


def insert(connection: DuckDBPyConnection, rows: Iterable[Row], *, if_absent: bool = False) -> None:
    """Insert many rows in each statement, as one JSON text, which binds far faster than Python lists."""
    tables: dict[type[Row], list[Row]] = defaultdict(list)
    for row in rows:
        tables[type(row)].append(row)
    for kind, own in tables.items():
        cells = ", ".join(f"r[{index}]" for index in range(1, len(kind.columns) + 1))
        names = ", ".join(f'"{c.name}"' for c in kind.columns)
        for text in _texts(kind, own):
            connection.execute(
                f"INSERT {'OR IGNORE ' if if_absent else ''}INTO {kind.table} ({names}) SELECT {cells} "
                """FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS r)""",
                [text],
            )


def _texts(kind: type[Row], rows: Sequence[Row]) -> Iterator[str]:
    writers = [(c.name, _WRITE.get(c.sql_type, str)) for c in kind.columns]
    values, size = [], 0
    for row in rows:
        cells = [None if (value := getattr(row, name)) is None else write(value) for name, write in writers]
        values.append(cells)
        size += sum(map(len, filter(None, cells)))
        if size >= _STATEMENT_CHARS:
            yield _json(values)
            values, size = [], 0
    if values:
        yield _json(values)


def scan(
    connection: DuckDBPyConnection,
    kind: type[Row],
    where: str = "true",
    parameters: Sequence[object] = (),
    *,
    in_key_order: bool = True,
) -> Iterator[tuple[Any, ...]]:
    """Rows as DuckDB gives them. `where` is our own SQL; values go in `parameters`."""
    names = ", ".join(f'"{c.name}"' for c in kind.columns)
    order = f"ORDER BY {', '.join(kind.key)}" if in_key_order else ""
    connection.execute(f"SELECT {names} FROM {kind.table} WHERE {where} {order}", parameters)
    while found := connection.fetchmany(256):
        yield from found


def select(
    connection: DuckDBPyConnection,
    kind: type[_Row],
    where: str = "true",
    parameters: Sequence[object] = (),
    **filters: object,
) -> list[_Row]:
    """Typed rows in key order. Each filter gives a column's value; `where` is for the store's own queries.

    The filter `window_id` also works on a table that has only a `run_id`. None matches no row.
    """
    names = {c.name for c in kind.columns}
    for name in filters:
        if name not in names and not (name == "window_id" and "run_id" in names):
            raise TypeError(f"the table {kind.table} has no column {name!r}")
    where = " AND ".join(
        [f"({where})", *(f'"{name}" = ?' if name in names else OF_WINDOW for name in filters)]
    )
    readers = [(c.name, _READ.get(c.sql_type)) for c in kind.columns]
    return [
        kind(
            **{
                name: read(value) if read and value is not None else value
                for (name, read), value in zip(readers, values, strict=True)
            }
        )
        for values in scan(connection, kind, where, [*parameters, *filters.values()])
    ]


def first(connection: DuckDBPyConnection, kind: type[_Row], **filters: object) -> _Row | None:
    """The first row that `select` gives, if there is one."""
    return next(iter(select(connection, kind, "true", (), **filters)), None)


def by_run(connection: DuckDBPyConnection, kind: type[_Row], window_id: str) -> dict[str, list[_Row]]:
    """A window's rows of a table that has a `run_id`. A run with no row gives an empty list."""
    found = defaultdict(list)
    for row in select(connection, kind, window_id=window_id):
        found[vars(row)["run_id"]].append(row)
    return found
