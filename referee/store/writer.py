"""The one writer: a thread that commits in groups, with reads and snapshots beside it."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, TypeVar, get_args

import duckdb
import structlog
from duckdb import DuckDBPyConnection

from canonical import Json
from referee.store.damage import StoreError
from referee.store.database import Database
from referee.store.records import append_records
from referee.store.rows import Row, first, insert, select
from referee.store.schema import literal
from referee.store.tables import RecordRow

Caller = Literal["operator", "entrants", "health"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Row = TypeVar("_Row", bound=Row)
_GROUP = 20_000
"""The most appends in one commit. If a wake needs two, its later runs wait for earlier runs' orders."""
_CHECKPOINT_RETRY_S = 0.1

log = structlog.get_logger()


class Store:
    """An open store. Whoever holds the home's lock has the only one."""

    def __init__(self, path: Path | None = None) -> None:
        self._database = Database(path)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._apart = {caller: ThreadPoolExecutor(2, f"store-{caller}") for caller in get_args(Caller)}
        self._waiting: list[tuple[Sequence[Row], asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._checkpointer: asyncio.Task[None] | None = None
        self._transactions: set[asyncio.Task[Sequence[Row]]] = set()
        self.listeners: list[Callable[[Sequence[Row]], None]] = []
        """Told of rows once they are committed. A listener must not block."""

    async def append(self, *rows: Row) -> None:
        """Commit rows together. Once called, it commits even if the caller is cancelled."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((rows, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        await done

    async def record(self, kind: str, subject: str, body: Json, *rows: Row) -> RecordRow:
        """Add a record to the record log, and commit `rows` with it."""

        def write(connection: DuckDBPyConnection) -> list[Row]:
            insert(connection, rows)
            return [*rows, *append_records(connection, [(kind, subject, body)])]

        record = (await self.transact(write))[-1]
        assert isinstance(record, RecordRow)
        return record

    async def transact(self, write: Callable[[DuckDBPyConnection], Sequence[Row]]) -> Sequence[Row]:
        """Run `write` in one transaction, after all earlier appends. It returns the rows it stored."""
        await self.settle()
        transaction = asyncio.create_task(self._commit(write))
        self._transactions.add(transaction)
        transaction.add_done_callback(self._transactions.discard)
        return await asyncio.shield(transaction)

    async def settle(self) -> None:
        """Wait for the commits begun so far, also those whose callers were cancelled."""
        if self._transactions:
            await asyncio.wait(self._transactions)
        if self._flusher and not self._flusher.done():
            await self.append()

    async def read(
        self,
        reader: Callable[Concatenate[DuckDBPyConnection, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Call `reader` with one consistent view of the store and these arguments, off the event loop."""
        return await asyncio.to_thread(self._read, lambda cursor: reader(cursor, *args, **kwargs))

    async def read_for(self, caller: Caller, reader: Callable[[DuckDBPyConnection], _Result]) -> _Result:
        """Read for a request from outside, on threads that no window and no other kind of caller uses."""
        return await asyncio.get_running_loop().run_in_executor(self._apart[caller], self._read, reader)

    async def wait_for_writer(self) -> None:
        """Return once the writing thread has finished what it was doing."""
        await asyncio.get_running_loop().run_in_executor(self._thread, lambda: None)

    async def select(
        self, kind: type[_Row], where: str = "true", *parameters: object, **filters: object
    ) -> list[_Row]:
        return await self.read(lambda connection: select(connection, kind, where, parameters, **filters))

    async def first(self, kind: type[_Row], **filters: object) -> _Row | None:
        return await self.read(lambda connection: first(connection, kind, **filters))

    async def snapshot(self, path: Path) -> None:
        """Copy the store through DuckDB. Opening its file any other way would drop DuckDB's lock."""
        name = f"snapshot_{secrets.token_hex(8)}"

        def copy() -> None:
            with self._database.connection() as cursor:
                source = cursor.execute("SELECT current_database()").fetchall()[0][0]
                cursor.execute(f"ATTACH {literal(path)} AS {name}")
                try:
                    cursor.execute(f'COPY FROM DATABASE "{source}" TO {name}')
                    cursor.execute(f"CHECKPOINT {name}")
                finally:
                    cursor.execute(f"DETACH {name}")

        try:
            await asyncio.get_running_loop().run_in_executor(self._apart["operator"], copy)
        except (duckdb.Error, StoreError) as error:
            for part in (path, Path(f"{path}.wal")):
                part.unlink(missing_ok=True)
            raise self._database.failure("the store could not be copied", error) from None

    async def close(self) -> None:
        if self._flusher:
            await self._flusher
        if self._checkpointer:
            self._checkpointer.cancel()
        for threads in (*self._apart.values(), self._thread):
            await asyncio.to_thread(threads.shutdown)
        await asyncio.to_thread(self._database.close)

    def _read(self, reader: Callable[[DuckDBPyConnection], _Result]) -> _Result:
        with self._database.connection() as cursor:
            cursor.begin()
            return reader(cursor)

    async def _flush(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_GROUP], self._waiting[_GROUP:]
            await self._commit_group(group)

    async def _commit_group(self, group: list[tuple[Sequence[Row], asyncio.Future[None]]]) -> None:
        rows = [row for batch, _ in group for row in batch]

        def write(connection: DuckDBPyConnection) -> list[Row]:
            insert(connection, rows)
            return rows

        failure: Exception | None = None
        try:
            await self._commit(write)
        except Exception as error:
            if len(group) > 1:  # One caller's bad rows must not fail the other callers' rows.
                for one in group:
                    await self._commit_group([one])
                return
            failure = error
        for _, done in group:
            if not done.done():
                done.set_exception(failure) if failure else done.set_result(None)

    async def _commit(self, write: Callable[[DuckDBPyConnection], Sequence[Row]]) -> Sequence[Row]:
        def run() -> tuple[Sequence[Row], bool]:
            # A seal is in the file before anyone is told of it, unless a reader has the file open.
            return self._database.commit(write), self._checkpoint()

        try:
            rows, put_off = await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except duckdb.Error as error:
            raise self._database.failure("the store refused a commit", error) from error
        if put_off and (self._checkpointer is None or self._checkpointer.done()):
            self._checkpointer = asyncio.create_task(self._checkpoint_after_readers())
        for listener in self.listeners:
            try:
                listener(rows)
            except Exception:
                log.exception("a store listener failed")
        return rows

    def _checkpoint(self) -> bool:
        """Checkpoint if that is due. Returns whether a reader put it off."""
        try:
            if self._database.checkpoint_due:
                self._database.checkpoint()
        except (duckdb.Error, StoreError) as error:
            # Nothing is lost, because the log keeps every commit. The next commit tries again.
            log.warning("the store could not be checkpointed", cause=str(error))
            return False
        return self._database.checkpoint_due

    async def _checkpoint_after_readers(self) -> None:
        while await asyncio.get_running_loop().run_in_executor(self._thread, self._checkpoint):
            await asyncio.sleep(_CHECKPOINT_RETRY_S)
