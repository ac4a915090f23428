"""The record log, and the digests that tie windows and runs to it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from duckdb import DuckDBPyConnection

from canonical import Json
from referee.core.hashing import digest
from referee.store.rows import OF_WINDOW, Row, insert, scan, select
from referee.store.tables import TABLES, HarnessFileRow, HarnessRow, RecordRow, RunRow, SetupRow

DIGEST_VERSION = 1
"""How new seals digest their rows. Each seal names its version, and is checked by that one."""
DIGEST_VERSIONS = (1,)
_RECORD_VERSION = 1
GENESIS = "0" * 64
_CANONICAL = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)
"""RFC 8785 for ASCII keys with text or small whole numbers, which is all that a row has, and far quicker."""


def record_digest(record: RecordRow) -> str:
    return digest(
        {
            "version": _RECORD_VERSION,
            "number": record.number,
            "time": _text(record.time),
            "kind": record.kind,
            "subject": record.subject,
            "body": record.body,
            "previous": record.previous,
        }
    )


def append_records(
    connection: DuckDBPyConnection, entries: Iterable[tuple[str, str, Json]]
) -> list[RecordRow]:
    """Append a record for each kind, subject and body, in the writer's transaction."""
    last = select(connection, RecordRow, "number = (SELECT max(number) FROM records)")
    number, previous = (last[0].number, last[0].digest) if last else (0, GENESIS)
    now, added = datetime.now(UTC), []
    for kind, subject, body in entries:
        number += 1
        draft = RecordRow(
            number=number, time=now, kind=kind, subject=subject, body=body, previous=previous, digest=""
        )
        previous = record_digest(draft)
        added.append(replace(draft, digest=previous))
    insert(connection, added)
    return added


def run_digests(
    connection: DuckDBPyConnection, window_id: str, version: int = DIGEST_VERSION
) -> dict[str, str]:
    """For each run of a window, the digest of its rows in every table that has a `run_id`."""
    hashes = defaultdict(hashlib.sha256)  # type: ignore[var-annotated]
    for kind in _tables_with("run_id"):
        for _, run_id, row_digest in _row_digests(connection, kind, OF_WINDOW, window_id, version):
            hashes[run_id].update(row_digest)
    return {run_id: found.hexdigest() for run_id, found in sorted(hashes.items())}


def window_digest(connection: DuckDBPyConnection, window_id: str, version: int = DIGEST_VERSION) -> str:
    """The digest of what a window's runs share: its own rows, and its setups and harnesses."""
    own = [(kind, "window_id = ?") for kind in _tables_with("window_id") if kind is not RunRow]
    used = [
        (kind, f"{kind.key[0]} IN (SELECT {kind.key[0]} FROM runs WHERE window_id = ?)")
        for kind in (RunRow, SetupRow, HarnessRow, HarnessFileRow)
    ]
    found = hashlib.sha256()
    for kind, where in own + used:
        for _, _, row_digest in _row_digests(connection, kind, where, window_id, version):
            found.update(row_digest)
    return found.hexdigest()


def _tables_with(column: str) -> list[type[Row]]:
    found = [kind for kind in TABLES if kind.public and any(c.name == column for c in kind.columns)]
    return sorted(found, key=lambda kind: kind.table)


def _row_digests(
    connection: DuckDBPyConnection, kind: type[Row], where: str, window_id: str, version: int
) -> list[tuple[list[Any], str, bytes]]:
    """Each row's key, run and digest, in key order. Sorting whole rows would hold them all in memory."""
    names, found = [c.name for c in kind.columns], []
    key = [names.index(name) for name in kind.key]
    for values in scan(connection, kind, where, [window_id], in_key_order=False):
        # Nulls are left out, so a migration that adds a nullable column or a table changes no digest.
        cells = {name: _text(value) for name, value in zip(names, values, strict=True) if value is not None}
        text = _CANONICAL.encode({"version": version, "table": kind.table, "row": cells})
        row_digest = hashlib.sha256(text.encode()).hexdigest().encode()
        found.append(([values[index] for index in key], cells.get("run_id", ""), row_digest))
    return sorted(found)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
    if isinstance(value, Decimal):
        return f"{value:.18f}"
    return str(value).lower() if isinstance(value, bool) else str(value)
