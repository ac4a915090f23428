"""Opens a store's file, creating its tables or bringing them to this format version."""

from collections.abc import Mapping
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from referee.core.errors import RefereeError

FORMAT = 1
MIGRATIONS: Mapping[int, str] = {}
"""SQL that takes a store from the key's version to the next. It may add tables and nullable columns."""


def connect(path: Path | None = None, *, read_only: bool = False) -> DuckDBPyConnection:
    """A connection at the current format. With no path, an empty store in memory."""
    try:
        connection = duckdb.connect(
            path or ":memory:",
            read_only=read_only,
            config={"autoinstall_known_extensions": False},
        )
    except duckdb.Error as error:
        raise RefereeError(f"{path}: the store cannot be opened: {error}") from None
    try:
        version = _version(connection)
        if version > FORMAT:
            raise RefereeError(f"{path}: has format {version}; this referee reads up to {FORMAT}. Upgrade it")
        if version < FORMAT and read_only:
            raise OutdatedError(f"{path}: has format {version} and needs migrating to {FORMAT}")
        if version < FORMAT:
            _migrate(connection, version)
    except BaseException:
        connection.close()
        raise
    return connection


class OutdatedError(RefereeError):
    """A reader met a store that a writer must migrate first."""


def _version(connection: DuckDBPyConnection) -> int:
    if not connection.execute("SELECT 1 FROM duckdb_tables() WHERE table_name = 'format'").fetchall():
        return 0
    return int(connection.execute("SELECT max(version) FROM format").fetchall()[0][0])


def _migrate(connection: DuckDBPyConnection, version: int) -> None:
    # Imported here, since they would slow the start of every command that only reads.
    from referee.store.rows import create
    from referee.store.tables import TABLES

    connection.begin()
    if version == 0:
        connection.execute("CREATE TABLE format (version INTEGER NOT NULL)")
        for kind in TABLES:
            create(connection, kind)
    else:
        for step in range(version, FORMAT):
            connection.execute(MIGRATIONS[step])
    connection.execute("INSERT INTO format VALUES (?)", [FORMAT])
    connection.commit()
