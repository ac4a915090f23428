"""Opens a store's file, creating its tables or bringing them to this format version."""

import os
import resource
import secrets
import shutil
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from referee import home
from referee.core.errors import RefereeError
from referee.store.damage import (
    MEMORY_VARIABLE,
    CommitNote,
    DamageError,
    check_not_lost,
    check_note,
    log_path,
    naming_damage,
)

FORMAT = 2
_MEMORY_BYTES = (256 * 10**6, 4 * 10**9)
"""The least and the most that DuckDB's memory limit is in each process, unless the user sets it."""
ATTACHED = "referee"
"""The name of the store on the writer's connections."""
WRITTEN_HERE: set[Path] = set()
"""The stores that this process writes. Opening one again would drop the writer's lock on it."""
ROW_GROUP = 2048
"""A checkpoint rewrites a table's last row group. At DuckDB's 122,880 rows, that is months of transcripts."""


def connect(path: Path | None = None, *, read_only: bool = False) -> DuckDBPyConnection:
    """A connection at the current format. With no path, an empty store in memory.

    A writer migrates an older store. A reader leaves the file as it is, and reads a migrated copy. A reader
    sees the store as it was when it connected, also beside a running referee.
    """
    if path is None:
        return _current(duckdb.connect(config={"autoinstall_known_extensions": False}), None, False)
    path = Path(path)
    if not read_only:
        _check_log(path)
    return _current(_opened(path, lambda: _connect(path, read_only)), path, read_only)


def attach(path: Path) -> DuckDBPyConnection:
    """A writer's connection that checkpoints only when told to. Its cursors must `USE` the store."""

    def attached() -> DuckDBPyConnection:
        root = duckdb.connect(config=_settings(f"{path}.tmp") | {"wal_autocheckpoint": "1TB"})
        try:
            root.execute("PRAGMA disable_checkpoint_on_shutdown")
            root.execute(f"ATTACH {literal(path)} AS {ATTACHED} (TYPE duckdb, ROW_GROUP_SIZE {ROW_GROUP})")
            return root.execute(f"USE {ATTACHED}")
        except BaseException:
            root.close()
            raise

    _check_log(path)
    return _current(_opened(path, attached), path, False)


def literal(path: Path) -> str:
    """`ATTACH` takes no parameter."""
    return "'" + str(path.absolute()).replace("'", "''") + "'"


@cache
def memory_limit() -> str:
    """A quarter of what this process may have. A read needs room for a whole row group of transcripts."""
    if given := os.environ.get(MEMORY_VARIABLE, "").strip():
        return given
    with duckdb.connect() as blank:  # DuckDB's own limit is 80% of the machine's or the cgroup's memory.
        ((own,),) = blank.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    allowed = min([own * 5 // 4, *(cap for cap in caps if cap != resource.RLIM_INFINITY)])
    return f"{min(max(allowed // 4, _MEMORY_BYTES[0]), _MEMORY_BYTES[1])}B"


def _settings(spill: str) -> dict[str, Any]:
    return {
        "autoinstall_known_extensions": False,
        "memory_limit": memory_limit(),
        "threads": 2,  # Each thread needs memory of its own, within the limit.
        "temp_directory": spill,
    }


_SPILL = f"referee-{secrets.token_hex(8)}"


def _connect(path: Path, read_only: bool) -> DuckDBPyConnection:
    # Connections to one file from one process must have equal settings, and no two files may share a folder.
    spill = Path(gettempdir(), f"{_SPILL}-{hash(path.resolve()):x}")
    return duckdb.connect(path, read_only=read_only, config=_settings(str(spill)))


def _check_log(path: Path) -> None:
    """A writer would cut a damaged log short, so a reader looks at it first."""
    if path.exists() and log_path(path).exists():
        _opened(path, lambda: _connect(path, True)).close()


def _opened(path: Path, opener: Callable[[], DuckDBPyConnection]) -> DuckDBPyConnection:
    """A reader waits for a checkpoint to end, and a writer waits for readers."""
    if path.resolve() in WRITTEN_HERE:
        raise RefereeError(
            f"{path}: the store cannot be opened: this process is its writer; use `Store.read`"
        )
    check_not_lost(path)
    note = CommitNote.read(path) if path.exists() else CommitNote()
    deadline = time.monotonic() + home.READERS_PATIENCE_S
    while True:
        try:
            with naming_damage(path, "the store cannot be opened: it"):
                connection = opener()
                try:
                    check_note(connection, path, note)
                except (DamageError, duckdb.Error):
                    connection.close()
                    raise
                return connection
        except duckdb.Error as error:
            if "Conflicting lock" not in str(error) or time.monotonic() > deadline:
                raise RefereeError(f"{path}: the store cannot be opened: {error}") from None
        time.sleep(0.02)


def _current(connection: DuckDBPyConnection, path: Path | None, read_only: bool) -> DuckDBPyConnection:
    try:
        with naming_damage(Path(path or "")):
            version = _version(connection)
            if version > FORMAT:
                raise RefereeError(
                    f"{path}: has format {version}; this referee reads up to {FORMAT}. Upgrade it"
                )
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
        for file in (path, log_path(path)):
            if file.exists():
                shutil.copyfile(file, copy.with_name(file.name))
        with _connect(copy, False) as connection:
            forbid_other_files(connection)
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
