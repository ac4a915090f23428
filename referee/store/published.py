"""Loads an untrusted export or dataset into a store, so that it can be read and verified."""

import glob
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import duckdb
from duckdb import DuckDBPyConnection

from canonical import Json
from referee.core.errors import InputError
from referee.store import connect
from referee.store.rows import EXACT, Column, Row, insert
from referee.store.tables import TABLES
from reports import Public, dataset, publish
from reports.public import SEED, WHILE_OPEN

PUBLIC: Mapping[str, type[Row]] = {kind.table: kind for kind in TABLES if kind.public}
MAX_JSON_BYTES = 512 * 2**20

_WHOLE = r"0|-?[1-9][0-9]{0,99}"


def published(connection: DuckDBPyConnection) -> AbstractContextManager[Public]:
    return publish(connection, PUBLIC)


@contextmanager
def blank_store() -> Iterator[DuckDBPyConnection]:
    """An empty store in memory, which takes the nulls of an open window's withheld columns."""
    with TemporaryDirectory(prefix="referee-") as spill, connect() as connection:
        connection.execute("SET temp_directory = ?", [spill])
        for name, shown in WHILE_OPEN.items():
            for column in PUBLIC[name].columns:
                if column.name not in shown:
                    connection.execute(f'ALTER TABLE {name} ALTER "{column.name}" DROP NOT NULL')
        yield connection


def read_document(path: Path, form: str, version: int) -> Json:
    """Read a JSON file of this format, up to this version. Repeated keys and NaN are refused."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path}: is larger than {MAX_JSON_BYTES >> 20} MB")
    try:
        found = json.loads(path.read_bytes(), object_pairs_hook=_once_each, parse_constant=_no_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from None
    if not isinstance(found, dict) or found.get("format") != form:
        raise InputError(f"{path}: its `format` is not {form}; give a run's export, a dataset or a home")
    if type(found.get("version")) is not int or not 1 <= found["version"] <= version:
        raise InputError(f"{path}: has version {found.get('version')!r}; this referee reads up to {version}")
    return found


def load_export(connection: DuckDBPyConnection, document: Json, source: str) -> None:
    """Put an export's rows into a blank store. Its derived figures are left for the caller to compare."""
    shared = document.get("shared")
    if not isinstance(shared, dict):
        raise InputError(f"{source}: `shared` is missing or is not an object")
    for name, kind in PUBLIC.items():
        where, rows = (f"shared.{name}", shared[name]) if name in shared else (name, document.get(name, []))
        if not isinstance(rows, list):
            raise InputError(f"{source}: `{where}` is not a list")
        typed = [_row(kind, row, f"{source}: `{where}[{index}]") for index, row in enumerate(rows)]
        try:
            insert(connection, typed)
        except (duckdb.Error, RecursionError, OverflowError) as error:
            raise InputError(f"{source}: `{where}` cannot be a table: {_first_line(error)}") from None


def load_dataset(connection: DuckDBPyConnection, folder: Path) -> list[str]:
    """Put a dataset's rows into a blank store. Returns where the files disagree with their manifest.

    Only files named after our own tables are read, and only with our own column types.
    """
    manifest = read_document(folder / dataset.MANIFEST, dataset.FORMAT, dataset.VERSION)
    listed = manifest.get("tables")
    if not isinstance(listed, dict) or not all(isinstance(entry, dict) for entry in listed.values()):
        raise InputError(f"{folder / dataset.MANIFEST}: `tables` must map each table to an object")
    if unknown := sorted(listed.keys() - PUBLIC.keys()):
        raise InputError(f"{folder}: this referee knows no table {unknown[0]!r}; upgrade it")
    problems = []
    for name, kind in PUBLIC.items():
        path, entry = folder / f"{name}.parquet", listed.get(name, {})
        if not path.is_file():
            problems += [f"{path.name} is missing"] * (name in listed)
            continue
        found = {"sha256": dataset.file_sha256(path), "rows": _load_table(connection, kind, path)}
        problems += [
            f"{path.name}: {key} is {value}; {dataset.MANIFEST} says {entry.get(key)}"
            for key, value in found.items()
            if value != entry.get(key)
        ]
    with published(connection) as public:
        if (head := public.head()) != manifest.get("head"):
            problems.append(f"the last record is {head}; {dataset.MANIFEST} says {manifest.get('head')}")
    return problems


def _load_table(connection: DuckDBPyConnection, kind: type[Row], path: Path) -> int:
    source, file = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(path.absolute()))]
    expected = {column.name: column.sql_type for column in kind.columns}
    try:
        found = {
            name: sql for name, sql, *_ in connection.execute(f"DESCRIBE FROM {source}", file).fetchall()
        }
        for name, sql_type in found.items():
            if name not in expected:
                raise InputError(f"{path}: this referee knows no column {name!r}; upgrade it")
            # Other types are refused: after a cast, a value could verify that other readers see differently.
            wanted = dataset.parquet_type(expected[name])
            if sql_type not in (wanted, "VARCHAR" if wanted == "JSON" else wanted):
                raise InputError(f"{path}: `{name}` is {sql_type}; expected {wanted}")
            if expected[name] == EXACT:
                odd = f"""SELECT "{name}" FROM {source} WHERE NOT regexp_full_match("{name}", '{_WHOLE}')"""
                for (text,) in connection.execute(f"{odd} LIMIT 1", file).fetchall():
                    raise InputError(f"{path}: `{name}` holds {text[:40]!r}; expected a whole number")
        return int(
            connection.execute(f"INSERT INTO {kind.table} BY NAME FROM {source}", file).fetchall()[0][0]
        )
    except duckdb.Error as error:
        raise InputError(f"{path}: cannot be read as the table {kind.table}: {_first_line(error)}") from None


def _row(kind: type[Row], given: object, where: str) -> Row:
    if not isinstance(given, dict):
        raise InputError(f"{where}` is not an object")
    cells = {}
    for column in kind.columns:
        value = given.get(column.name)
        try:
            cells[column.name] = None if value is None else _cell(column, value)
        except (ValueError, RecursionError, OverflowError):
            shown = json.dumps(value)[:60] if isinstance(value, str | int | float) else "something else"
            raise InputError(f"{where}.{column.name}`: expected {_shape(column)[0]}, got {shown}") from None
    return kind(**cells)


def _shape(column: Column) -> tuple[str, tuple[type, ...], str, Callable[[Any], Any]]:
    """A cell in words, its JSON types, the pattern of its text, and how it is read."""
    return _SHAPES[EXACT if column.name == SEED else column.sql_type]


def _cell(column: Column, value: object) -> Any:
    _, kinds, pattern, read = _shape(column)
    if type(value) not in kinds or (pattern and not re.fullmatch(pattern, str(value))):
        raise ValueError(value)
    return read(value)


_SHAPES: Mapping[str, tuple[str, tuple[type, ...], str, Callable[[Any], Any]]] = {
    "VARCHAR": ("text", (str,), "", str),
    "BIGINT": ("a whole number", (int,), "", int),
    "BOOLEAN": ("true or false", (bool,), "", bool),
    "DOUBLE": ("a number", (int, float), "", float),
    EXACT: ("a whole number in quotes", (str,), _WHOLE, int),
    "DECIMAL(38,18)": ("a decimal in quotes", (str,), r"-?[0-9]{1,20}(\.[0-9]{1,18})?", Decimal),
    "TIMESTAMP": ("a UTC time", (str,), r"[0-9T:.-]{19,26}Z", datetime.fromisoformat),
    "JSON": (
        "an object or a list",
        (dict, list, str),
        "",
        lambda value: json.loads(value) if isinstance(value, str) else value,
    ),
}


def _once_each(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key[:60]!r} is given twice")
        found[key] = value
    return found


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
