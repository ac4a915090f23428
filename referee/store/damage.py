"""Finds damage to a store's file or to its write-ahead log, and says how to recover."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection

from referee.core.errors import RefereeError

_SIGNS = ("Corrupt", "Could not read enough bytes", "not a valid DuckDB", "replaying WAL")
"""DuckDB has no exception for damage, so it is told by these words of its own messages."""
MEMORY_VARIABLE = "REFEREE_STORE_MEMORY"
_NOTE_BYTES = 160


class StoreError(RefereeError):
    """The store failed. A commit that raises this is stored whole or not at all; only reading tells which."""


class DamageError(StoreError):
    """The store's files no longer hold what was committed."""

    what = ""
    """The damage alone, without the file's name and the way back."""


class CommitNote(NamedTuple):
    """The writer's note of its last commit. It is kept beside the store, to show when commits are lost."""

    commits: int = 0
    records: int = 0
    head: str | None = None

    @classmethod
    def read(cls, store: Path) -> "CommitNote":
        """A note that is missing or unreadable claims nothing."""
        try:
            commits, records, head = json.loads(commit_note_path(store).read_bytes())
            return cls(int(commits), int(records), head)
        except (OSError, ValueError, TypeError):
            return cls()

    def write(self, store: Path) -> None:
        """It is overwritten in place, which needs no free space. An older note raises no false alarm."""
        with (
            suppress(OSError),
            open(os.open(commit_note_path(store), os.O_WRONLY | os.O_CREAT, 0o600), "w") as file,
        ):
            file.write(json.dumps(self).ljust(_NOTE_BYTES))


def log_path(store: Path) -> Path:
    return store.with_name(f"{store.name}.wal")


def commit_note_path(store: Path) -> Path:
    return store.with_name(f"{store.name}.last-commit")


def notice_path(store: Path) -> Path:
    """Holds the message of whichever process found damage, for `/healthz`."""
    return store.with_name(f"{store.name}.damaged")


def is_damage(error: BaseException) -> bool:
    if isinstance(error, duckdb.DataError | duckdb.ProgrammingError):  # These can quote a query's own text.
        return str(error).startswith("Data Corruption")
    return isinstance(error, duckdb.Error) and any(sign in str(error) for sign in _SIGNS)


def damaged(store: Path, what: str, *, in_log: bool = False) -> DamageError:
    """The error for damage that was just found. A store that has had a writer gets a notice of it."""
    without = "; with no backup, `referee restore` alone goes on from what is left" * in_log
    message = f"{store}: {what}. Stop the referee, and run `referee restore BACKUP`{without}"
    if commit_note_path(store).exists():
        with suppress(OSError):
            notice_path(store).write_text(message)
    error = DamageError(message)
    error.what = what
    return error


@contextmanager
def naming_damage(store: Path, part: str = "the store") -> Iterator[None]:
    """Turn DuckDB's errors for damage, and for too little memory, into ones that say what to do."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"{store}: {cause}; allow more, as with {MEMORY_VARIABLE}=8GB") from None
    except duckdb.Error as error:
        if not is_damage(error):
            raise
        in_log, cause = "WAL" in str(error), str(error).partition("\n")[0][:300]
        what = f"{'its write-ahead log' if in_log else part} is damaged ({cause})"
        raise damaged(store, what, in_log=in_log) from None


def stored_note(connection: DuckDBPyConnection) -> CommitNote:
    """The note that the store's own contents give."""
    query = """SELECT (SELECT coalesce(max(last_value), 0) FROM duckdb_sequences()
                       WHERE database_name = current_database() AND sequence_name = 'commits'),
        coalesce(max(number), 0), max(digest) FROM records WHERE number = (SELECT max(number) FROM records)"""
    return CommitNote(*connection.execute(query).fetchall()[0])


def check_note(connection: DuckDBPyConnection, store: Path, note: CommitNote) -> None:
    """DuckDB takes a log that was cut short for one that a crash ended, and drops the rest silently."""
    if note.commits and (found := stored_note(connection)).commits < note.commits:
        lost = f"its last {note.commits - found.commits:,} commits are lost"
        if found.records < note.records:
            lost += f", with records {found.records + 1} to {note.records} (head {note.head})"
        cause = "its write-ahead log is damaged or missing, or the file is an older copy"
        raise damaged(store, f"{lost}: {cause}", in_log=True)


def check_not_lost(store: Path) -> None:
    """An empty store would hide the loss, and would overwrite the note that a restore needs."""
    if not store.exists() and (note := CommitNote.read(store)).records:
        raise DamageError(
            f"{store}: the store is gone, and had {note.records:,} records (head {note.head}). "
            f"Run `referee restore BACKUP`, or delete {commit_note_path(store).name} to begin an empty one"
        )


def read_every_block(connection: DuckDBPyConnection, store: Path) -> None:
    """Read all of every table, so that DuckDB tests each block's checksum."""
    query = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() ORDER BY 1"
    for (name,) in connection.execute(query).fetchall():
        with naming_damage(store, f"the table `{name}`"):
            quoted = name.replace('"', '""')
            connection.execute(f'SELECT max(hash(COLUMNS(*))) FROM "{quoted}"').fetchall()
