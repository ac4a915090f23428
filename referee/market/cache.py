"""The DuckDB file of one network's pools and pool events. It can always be rebuilt from the chain."""

import asyncio
import json
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import structlog

from chain.errors import MarketOutageError
from chain.survival import is_anchor
from chain.values import Pool, VenueName
from chain.venues import PoolEvent
from referee.store.damage import is_damage

MOST_EVENTS = 20_000
"""Of those that are in memory too: about 10 MB. It is all of a seeded market, and minutes of a busy chain."""

_FORMAT = 1
_CONFIG: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
_POOLS = {
    "id": "VARCHAR",
    "venue": "VARCHAR",
    "token0": "VARCHAR",
    "token1": "VARCHAR",
    "fee": "INTEGER",
    "tick_spacing": "INTEGER",
    "hooks": "VARCHAR",
    "created_block": "BIGINT",
}
# Any contract can log any value under these topics, so only the node's own fields have narrow types.
_EVENTS = dict.fromkeys(PoolEvent._fields, "VARCHAR") | {
    "block": "BIGINT",
    "log_index": "BIGINT",
    "time": "BIGINT",
    "amount0": "BIGNUM",
    "amount1": "BIGNUM",
}
_ANCHOR = "(kind != 'liquidity' OR liquidity = '0')"
_BLOCK, _ORDER = attrgetter("block"), attrgetter("block", "log_index")

_Result = TypeVar("_Result")
_FILE_ERRORS = duckdb.FatalException, duckdb.IOException, duckdb.TransactionException

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Coverage:
    """Which blocks have been read."""

    launches_from: int
    events_from: int
    earliest_time: int
    """Blocks from this time on have their whole history in the cache."""
    cursor: int
    cursor_hash: str
    """The hash of the block at the cursor. It is empty while a catch-up is under way."""
    cursor_time: int
    proven: int
    """No log was seen after this block. A lagging backend may have omitted some, so reading resumes here."""


class Activity(NamedTuple):
    """A pool's swaps in some blocks."""

    venue: VenueName
    trades: int
    volume0: int
    volume1: int
    net1: int


class RecentEvents:
    """The cache's newest events, in memory too. A query of DuckDB costs more than a simulation."""

    def __init__(self, first: float = math.inf) -> None:
        """It holds every event that the cache has from block `first` on, and by default no block."""
        self._first, self._count = first, 0
        self._by_pool = defaultdict[str, list[PoolEvent]](list)

    def add(self, events: Sequence[PoolEvent], cursor: int | None) -> None:
        """Take in what the cache has stored. It has no event after its `cursor`, if that is known."""
        new = [event for event in events if event.block >= self._first]
        self._count += len(new)
        if self._count > MOST_EVENTS:
            self._first, self._count, new = math.inf, 0, []
            self._by_pool.clear()
        for event in new:
            self._by_pool[event.pool].append(event)
        for pool in {event.pool for event in new}:
            self._by_pool[pool].sort(key=_ORDER)
        if cursor is not None and self._first == math.inf:
            self._first = cursor + 1

    def between(self, pool: str, first: int, last: int) -> list[PoolEvent] | None:
        """A pool's events in blocks `first` to `last`, in order. None unless it holds all of those blocks."""
        if first < self._first:
            return None
        events = self._by_pool.get(pool, [])
        return events[bisect_left(events, first, key=_BLOCK) : bisect_right(events, last, key=_BLOCK)]


class Cache:
    """All work runs in order on one thread, off the event loop."""

    def __init__(self, path: Path | None, identity: str) -> None:
        """A file that was written under another `identity` is started afresh."""
        self._path = path
        self._identity = f"{_FORMAT}:{identity}"
        self._thread = ThreadPoolExecutor(1, "market-cache")
        self._db: duckdb.DuckDBPyConnection
        self._invalid = self._reopened = False
        self._recent = RecentEvents()
        self.damaged = False
        """The file is corrupt. All work is an outage until `trim(None)` has made a new one."""

    async def open(self) -> tuple[Coverage | None, list[Pool]]:
        """Open the file, and return what it holds."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._open)

    async def close(self) -> None:
        """Finish the waiting work and close the file."""
        await asyncio.get_running_loop().run_in_executor(self._thread, lambda: self._db.close())
        self._thread.shutdown()

    async def add(
        self, coverage: Coverage | None, pools: Sequence[Pool], events: Sequence[PoolEvent] = ()
    ) -> None:
        """Store pools and events, together with the coverage that they bring."""

        def write() -> None:
            self._insert("INSERT OR REPLACE INTO pools", _POOLS, map(astuple, pools))
            if events and self._reopened:  # The failed commit may have been stored.
                blocks = [event.block for event in events]
                self._db.execute("DELETE FROM events WHERE block BETWEEN ? AND ?", [min(blocks), max(blocks)])
            self._insert("INSERT INTO events", _EVENTS, events)

        recent = self._recent
        try:
            await self._run(lambda: self._commit(coverage, write))
        except BaseException:
            self._recent = RecentEvents()  # The commit may have been stored or not.
            raise
        recent.add(events, coverage.cursor if coverage else None)

    async def trim(self, coverage: Coverage | None) -> list[Pool]:
        """Delete what lies outside `coverage`, or everything. Returns the pools that are left."""

        def delete() -> None:
            if coverage is None:
                self._db.execute("DELETE FROM events; DELETE FROM pools; UPDATE state SET coverage = NULL")
                return
            self._db.execute(
                "DELETE FROM events WHERE block < ? OR block > ?", [coverage.events_from, coverage.cursor]
            )
            self._db.execute(
                "DELETE FROM pools WHERE created_block > ? "
                "OR (created_block < ? AND id NOT IN (SELECT pool FROM events))",
                [coverage.cursor, coverage.launches_from],
            )

        self._recent = RecentEvents()
        if self.damaged and coverage is None:
            await self._run(self._start_afresh, repairs=True)
        await self._run(lambda: self._commit(coverage, delete))
        if coverage and not self._path:
            await self._select("CHECKPOINT")
        self._recent = RecentEvents(coverage.cursor + 1 if coverage else 0)
        return await self._run(self._pools)

    async def events(self, pool: str, first: int, last: int) -> list[PoolEvent]:
        """A pool's events in blocks `first` to `last`, in order."""
        if (events := self._recent.between(pool, first, last)) is not None:
            return events
        return await self._events(
            "pool = ? AND block BETWEEN ? AND ? ORDER BY block, log_index", pool, first, last
        )

    async def anchor(self, pool: str, first: int, last: int, *, newest: bool) -> PoolEvent | None:
        """The first or the newest event in these blocks that tells the pool's price."""
        if (events := self._recent.between(pool, first, last)) is not None:
            return next(filter(is_anchor, reversed(events) if newest else events), None)
        order = "block DESC, log_index DESC" if newest else "block, log_index"
        found = await self._events(
            f"pool = ? AND block BETWEEN ? AND ? AND {_ANCHOR} ORDER BY {order} LIMIT 1", pool, first, last
        )
        return found[0] if found else None

    async def newest_swaps(
        self, pools: Sequence[str], first: int, last: int, limit: int | None = None
    ) -> list[PoolEvent]:
        """The latest swaps of these pools in these blocks, the newest first."""
        where = "pool IN (SELECT unnest(string_split(?, ','))) AND block BETWEEN ? AND ? AND kind = 'swap'"
        return await self._events(
            f"{where} ORDER BY block DESC, log_index DESC LIMIT ?", ",".join(pools), first, last, limit
        )

    async def activity(self, first: int, last: int) -> dict[str, Activity]:
        """The swaps of every pool in blocks `first` to `last`. BIGNUM sums are exact; its `abs` is not."""
        sums = ", ".join(
            f"sum(amount{side}) FILTER (amount{side} {sign} '0'::BIGNUM)" for side in "01" for sign in "><"
        )
        rows = await self._select(
            f"SELECT pool, min(venue), count(*), {sums} FROM events "
            "WHERE kind = 'swap' AND block BETWEEN ? AND ? GROUP BY pool",
            first,
            last,
        )
        found = {}
        for pool, venue, trades, *totals in rows:
            in0, out0, in1, out1 = (int(total or 0) for total in totals)
            found[pool] = Activity(venue, trades, in0 - out0, in1 - out1, in1 + out1)
        return found

    async def touched(self, first: int, last: int) -> set[str]:
        """The pools with any event in blocks `first` to `last`."""
        rows = await self._select("SELECT DISTINCT pool FROM events WHERE block BETWEEN ? AND ?", first, last)
        return {pool for (pool,) in rows}

    async def _run(self, work: Callable[[], _Result], *, repairs: bool = False) -> _Result:
        """A file that fails, as on a full disk, is an outage. DuckDB may then need it opened again."""

        def run() -> _Result:
            if self.damaged and not repairs:
                raise MarketOutageError("the referee's market cache is damaged, and is being rebuilt")
            try:
                if self._invalid and not repairs:
                    self._db.close()
                    self._db, self._invalid, self._reopened = self._connect(), False, True
                return work()
            except duckdb.Error as error:
                self.damaged |= is_damage(error)
                if not (self.damaged or isinstance(error, _FILE_ERRORS)):
                    raise
                self._invalid |= isinstance(error, duckdb.FatalException) and self._path is not None
                log.warning("the market cache failed", cause=str(error))
                raise MarketOutageError("the referee's market cache could not be written") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    async def _select(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        return await self._run(lambda: self._db.execute(query, values).fetchall())

    async def _events(self, where: str, *values: object) -> list[PoolEvent]:
        def read() -> list[PoolEvent]:
            rows = self._db.execute(f"SELECT * FROM events WHERE {where}", values).fetchall()
            return [PoolEvent._make((*row[:3], *map(int, row[3:]))) for row in rows]

        return await self._run(read)

    def _open(self) -> tuple[Coverage | None, list[Pool]]:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._db = self._connect()
                state = self._db.execute(
                    "SELECT coverage FROM state WHERE identity = ?", [self._identity]
                ).fetchone()
                if state:
                    self._db.execute("SELECT max(hash(COLUMNS(*))) FROM events")  # Tests every checksum.
                    return Coverage(**json.loads(state[0])) if state[0] else None, self._pools()
            except duckdb.Error as error:
                if is_damage(error):
                    log.warning("the market cache is damaged, and is rebuilt", path=str(self._path))
                elif "lock" in str(error).lower().split():
                    log.info("another process has the market cache; using memory", path=str(self._path))
                    self._path = None
        self._start_afresh()
        return None, []

    def _start_afresh(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()
        if self._path:
            for suffix in ("", ".wal"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._db = self._connect()
        pools, events = (", ".join(map(" ".join, columns.items())) for columns in (_POOLS, _EVENTS))
        self._db.execute(f"CREATE TABLE pools ({pools}, PRIMARY KEY (id)); CREATE TABLE events ({events})")
        self._db.execute(
            "CREATE TABLE state AS SELECT ? AS identity, NULL::VARCHAR AS coverage", [self._identity]
        )
        self.damaged = self._invalid = False

    def _connect(self) -> duckdb.DuckDBPyConnection:
        # In memory, a checkpoint needs more room than it frees and slows queries, so only `trim` makes one.
        limit: dict[str, Any] = {"memory_limit": "256MB"} if self._path else {"checkpoint_threshold": "1TB"}
        connection = duckdb.connect(self._path or ":memory:", config=_CONFIG | limit)
        # The rows are narrow, so this optimisation only slows the many queries for one event.
        return connection.execute("SET late_materialization_max_rows = 0")

    def _pools(self) -> list[Pool]:
        return [Pool(*row) for row in self._db.execute("SELECT * FROM pools").fetchall()]

    def _commit(self, coverage: Coverage | None, write: Callable[[], None]) -> None:
        self._db.begin()
        try:
            write()
            if coverage:
                self._db.execute("UPDATE state SET coverage = ?", [json.dumps(asdict(coverage))])
        except BaseException:
            self._db.rollback()
            raise
        self._db.commit()

    def _insert(self, into: str, columns: dict[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
        # One text is many times faster to bind than lists, and hex and numbers need no quoting.
        line = ",".join(["%s"] * len(columns))
        text = ";".join([line % row for row in rows])
        if text:
            fields = ", ".join(f"field[{at}]::{kind}" for at, kind in enumerate(columns.values(), 1))
            lines = "SELECT string_split(unnest(string_split(?, ';')), ',') AS field"
            self._db.execute(f"{into} SELECT {fields} FROM ({lines})", [text])
