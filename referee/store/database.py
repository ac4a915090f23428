"""The writer's hold on the store's file: lends connections, lets readers in, and checkpoints."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from referee.core.errors import RefereeError
from referee.store.damage import CommitNote, StoreError, log_path, naming_damage, stored_note
from referee.store.rows import Row
from referee.store.schema import ATTACHED, WRITTEN_HERE, attach, connect, memory_limit
from referee.store.tables import ClosingRow, RecordRow

LOG_BYTES = 4 * 2**20
"""A longer write-ahead log is checkpointed. Every reader applies the whole log, so it is kept short."""
_CACHE = "64MB"
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large")


class Database:
    """Other processes may open the file read-only while this one writes.

    A commit only appends to the write-ahead log or fills unused blocks, so what a reader sees changes only at
    a checkpoint. DuckDB's exclusive lock on the file is therefore changed to a shared one, which still keeps
    other writers out, and is made exclusive again for each checkpoint. DuckDB's own checkpoints are off.

    A checkpoint that fails, as on a full disk, makes DuckDB refuse all work until it is reopened.
    """

    def __init__(self, path: Path | None) -> None:
        self._path, self._returned = path, threading.Condition()
        self._lent, self._invalid = 0, False
        self._file: int | None = None
        self._commit_note = CommitNote()
        self.checkpoint_due = False
        if path is None:
            self._root = connect()
        else:
            self._open(path)

    @contextmanager
    def connection(self) -> Iterator[DuckDBPyConnection]:
        """For one thread. It may block, so never ask on the event loop."""
        with self._returned:
            self._returned.wait_for(lambda: not (self._invalid and self._lent))
            if self._invalid:
                self._reopen()
            connection = self._root.cursor()
            self._lent += 1
        try:
            with connection, naming_damage(self._path) if self._path else nullcontext():
                try:
                    if self._path:
                        connection.execute(f"USE {ATTACHED}")
                    yield connection
                except duckdb.FatalException:
                    self._invalid = self._path is not None
                    raise
        except duckdb.FatalException as error:
            raise self.failure("the store failed", error) from error
        finally:
            with self._returned:
                self._lent -= 1
                self._returned.notify_all()

    def commit(self, write: Callable[[DuckDBPyConnection], Sequence[Row]]) -> Sequence[Row]:
        """Run `write` in one transaction. Only the writer's thread calls this."""
        # Closing a connection rolls back what it has not committed.
        with self.connection() as connection:
            connection.begin()
            rows = write(connection)
            if self._path is None or not rows:
                connection.commit()
                return rows
            ((commits,),) = connection.execute("SELECT nextval('commits')").fetchall()
            connection.commit()
        self._commit_note = self._commit_note._replace(commits=commits)
        for row in rows:
            if isinstance(row, RecordRow):
                self._commit_note = CommitNote(commits, row.number, row.digest)
            self.checkpoint_due |= isinstance(row, ClosingRow)
        self._commit_note.write(self._path)
        with suppress(FileNotFoundError):
            self.checkpoint_due |= log_path(self._path).stat().st_size > LOG_BYTES
        return rows

    def checkpoint(self) -> None:
        """Move the log into the file, unless a reader has it open. Only the writer's thread calls this."""
        with self.connection() as connection:
            if self._file is None:
                return
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return
            try:
                connection.execute(f"CHECKPOINT {ATTACHED}")
                self.checkpoint_due = False
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_SH)
            self._empty_cache(connection)

    def _empty_cache(self, connection: DuckDBPyConnection) -> None:
        """DuckDB keeps blocks until it reaches its limit, so the daemon would grow with every window."""
        with self._returned:
            if self._lent == 1:  # Another query could fail under the lower limit.
                with suppress(duckdb.OutOfMemoryException):
                    connection.execute("SET memory_limit = ?", [_CACHE])
                connection.execute("SET memory_limit = ?", [memory_limit()])

    def failure(self, what: str, error: Exception) -> StoreError:
        if self._path and any(words in str(error) for words in _NO_ROOM):
            return StoreError(f"{what}: the disk is full; make room in {self._path.parent}")
        return StoreError(f"{what}: {error}")

    def close(self) -> None:
        with self._returned:
            self._returned.wait_for(lambda: not self._lent)
            if self._file is not None and not self._invalid:
                with suppress(StoreError, duckdb.Error):  # The log keeps what is not checkpointed.
                    self.checkpoint()
            self._invalid = False
            self._close()

    def _open(self, path: Path) -> None:
        self._root = attach(path)
        try:
            self._root.execute("CREATE SEQUENCE IF NOT EXISTS commits")
            self._commit_note = stored_note(self._root)
            # Closing any descriptor of a file drops its process's lock, so this one is kept to the end.
            self._file = os.open(path, os.O_RDWR)
        except BaseException:
            self._root.close()
            raise
        WRITTEN_HERE.add(path.resolve())
        self._commit_note.write(path)
        self.checkpoint_due = log_path(path).exists()
        fcntl.lockf(self._file, fcntl.LOCK_SH)

    def _close(self) -> None:
        self._root.close()
        if self._path and self._file is not None:
            os.close(self._file)
            self._file = None
            WRITTEN_HERE.discard(self._path.resolve())

    def _reopen(self) -> None:
        assert self._path is not None
        self._close()
        if not self._path.exists():  # Opening it would begin an empty store.
            raise StoreError(f"{self._path}: the store is gone")
        try:
            self._open(self._path)
        except (RefereeError, duckdb.Error) as error:
            raise self.failure("the store failed", error) from error
        self._invalid = False
