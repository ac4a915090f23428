"""Lends connections to the store's file, and reopens it after a fatal DuckDB error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from referee.core.errors import RefereeError
from referee.store.schema import connect

_NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large")


class StoreError(RefereeError):
    """The store failed. A commit that raises this is stored whole or not at all; only reading tells which."""


class Database:
    """A checkpoint that fails, as on a full disk, makes DuckDB refuse all work until it is reopened."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._root = path, connect(path)
        self._returned = threading.Condition()
        self._lent, self._invalid = 0, False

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
            with connection:
                yield connection
        except duckdb.FatalException as error:
            self._invalid = self._path is not None
            raise self.failure("the store failed", error) from error
        finally:
            with self._returned:
                self._lent -= 1
                self._returned.notify_all()

    def failure(self, what: str, error: Exception) -> StoreError:
        if self._path and any(words in str(error) for words in _NO_ROOM):
            return StoreError(f"{what}: the disk is full; make room in {self._path.parent}")
        return StoreError(f"{what}: {error}")

    def close(self) -> None:
        with self._returned:
            self._returned.wait_for(lambda: not self._lent)
            self._invalid = False
            self._root.close()

    def _reopen(self) -> None:
        assert self._path is not None
        self._root.close()
        if not self._path.exists():  # Opening it would begin an empty store.
            raise StoreError(f"{self._path}: the store is gone")
        try:
            self._root = connect(self._path)
        except RefereeError as error:
            raise self.failure("the store failed", error) from error
        self._invalid = False
