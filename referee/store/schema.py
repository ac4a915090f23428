"""Opens a store's file, creating its tables or bringing them to this format version."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection

from referee.core.errors import RefereeError

FORMAT = 2


def connect(path: Path | None = None, *, read_only: bool = False) -> DuckDBPyConnection:
    """A connection at the current format. With no path, an empty store in memory.

    A writer migrates an older store. A reader leaves the file as it is, and reads a migrated copy.
    """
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
        if version == 0 and connection.execute("FROM duckdb_tables()").fetchall():
            raise RefereeError(f"{path}: is not a referee's store, since it has no `format` table")
        if version < FORMAT and path and read_only:
            with connection:
                return _migrated_copy(path)
        if version < FORMAT:
            _migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def forbid_other_files(connection: DuckDBPyConnection) -> None:
    connection.execute("SET enable_external_access = false")


def _version(connection: DuckDBPyConnection) -> int:
    if not connection.execute("SELECT 1 FROM duckdb_tables() WHERE table_name = 'format'").fetchall():
        return 0
    return int(connection.execute("SELECT max(version) FROM format").fetchall()[0][0])


def _migrated_copy(path: Path) -> DuckDBPyConnection:
    """The copy's file is removed at once, and lasts for as long as the connection has it open."""
    with TemporaryDirectory(prefix="referee-") as folder:
        copy = Path(folder) / path.name
        for file in (path, path.with_name(f"{path.name}.wal")):
            if file.exists():
                shutil.copyfile(file, copy.with_name(file.name))
        with duckdb.connect(copy, config={"enable_external_access": False}) as connection:
            _migrate(connection)
        return connect(copy, read_only=True)


def _migrate(connection: DuckDBPyConnection) -> None:
    """Add every table and column that the store lacks. No stored row changes."""
    # Imported here, since they would slow the start of every command that only reads.
    from referee.store.rows import create
    from referee.store.tables import TABLES

    connection.begin()
    connection.execute("CREATE TABLE IF NOT EXISTS format (version INTEGER NOT NULL)")
    columns = "SELECT table_name, column_name FROM duckdb_columns() WHERE database_name = current_database()"
    stored = connection.execute(f"{columns} AND schema_name = 'main' AND NOT internal").fetchall()
    for kind in TABLES:
        create(connection, kind, [name for table, name in stored if table == kind.table])
    connection.execute("INSERT INTO format VALUES (?)", [FORMAT])
    connection.commit()
