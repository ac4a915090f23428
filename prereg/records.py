"""Reads the record log: voids, aliases and the rest."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeAlias, overload

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"
"""For annotations in modules that must load without DuckDB, which is slow to import."""


@dataclass(frozen=True, slots=True)
class Record:
    """One entry of the record log. Records are ordered by `number`, not by time."""

    number: int
    time: datetime
    kind: str
    subject: str
    body: dict[str, Any]


def records(connection: Connection, kinds: Sequence[str]) -> list[Record]:
    """The records of these kinds, in the log's order."""
    found = connection.execute(
        f"SELECT number, time, kind, subject, body FROM records "
        f"WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY number",
        list(kinds),
    ).fetchall()
    return [
        Record(number, time.replace(tzinfo=UTC), kind, subject, json.loads(body))
        for number, time, kind, subject, body in found
    ]


def void_reasons(connection: Connection, target: str) -> dict[str, str]:
    """Why each void `window` or `run` is void, by its id. If there are several reasons, the first is used."""
    return {
        record.subject: record.body["reason"]
        for record in reversed(records(connection, ["void"]))
        if record.body["target"] == target
    }


def aliases(connection: Connection) -> dict[str, str]:
    """Each renamed model's newest name, by the name that was asked for."""
    return {record.subject: record.body["name"] for record in records(connection, ["alias"])}


@overload
def iso(time: datetime) -> str: ...
@overload
def iso(time: None) -> None: ...
def iso(time: datetime | None) -> str | None:
    """A UTC time as JSON gives it."""
    return None if time is None else time.strftime("%Y-%m-%dT%H:%M:%SZ")
