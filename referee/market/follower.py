"""Keeps a network's cache in step with its chain."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import structlog

from chain.network import Network
from chain.older_pools import find_pools, name_pools, search_pools
from chain.priority import PriorityLock
from chain.reads import Reader
from chain.scan import scan, scan_launches
from chain.values import Address, Block, Pool
from chain.venues import PoolEvent
from referee.market.cache import Activity, Cache, Coverage

_MAX_LAG_S = 600
_PRUNE_EVERY_S = 3600

log = structlog.get_logger()


class Follower:
    """Owns the cursor, and an index of the cache's pools."""

    def __init__(
        self, network: Network, cache: Cache, coverage: Coverage | None, pools: Iterable[Pool]
    ) -> None:
        self.coverage = coverage
        self.pools: dict[str, Pool] = {}
        self.trims = 0
        """Counts the times that the cache lost rows, so that a read under way can detect that and retry."""
        self._network = network
        self._cache = cache
        self._ids_of = defaultdict[Address, set[str]](set)
        self._foreign: set[str] = set()
        self._looked_up: set[Address] = set()
        self._searched: set[Address] = set()
        self._checkpoints = deque[Block](maxlen=32)
        self._wanted: list[Block] = []
        self._resumed = coverage is not None
        self._lock = PriorityLock()
        self._index(pools)

    async def reach(self, block: Block, *, history: bool = False) -> Coverage:
        """Read up to a block; with `history`, also the hour and the day before it."""
        if coverage := self._covering(block, history):
            return coverage
        self._wanted.append(block)
        try:
            async with self._lock.held():
                if coverage := self._covering(block, history):
                    return coverage
                # Concurrent callers share the same queries.
                coverage = await self._advance(max(self._wanted, key=lambda one: one.number))
                if history and block.time < coverage.earliest_time:
                    return await self._extend(coverage, block)
                return coverage
        finally:
            self._wanted.remove(block)

    def known_pools(self, token: Address, block: Block) -> list[Pool]:
        """The token's pools that the cache has, by id."""
        pools = (self.pools[one] for one in sorted(self._ids_of.get(token, ())))
        return [pool for pool in pools if pool.created_block <= block.number]

    def between(self, token: Address, others: Iterable[Address], block: Block) -> list[Pool]:
        """Those of them that pair it with one of `others`."""
        own = self._ids_of.get(token, set())
        ids = {one for other in others if other != token for one in own & self._ids_of.get(other, set())}
        return [pool for one in sorted(ids) if (pool := self.pools[one]).created_block <= block.number]

    async def look_up(self, token: Address, reader: Reader) -> None:
        """Add the token's older pools that are cheap to find."""
        if token not in self._looked_up and self._unscanned_before():
            trims = self.trims
            await self._add_older(await find_pools(self._network, reader, token))
            if trims == self.trims:
                self._looked_up.add(token)

    async def search(self, token: Address, block: Block) -> None:
        """Add its older V4 pools of any key, unless a launchpad made the token within the scanned blocks."""
        if token in self._searched or not (before := self._unscanned_before()):
            return
        trims, venues = self.trims, self._network.venues
        if not any(
            venues[pool.venue].makes_tokens and pool.token1 == token and pool.created_block >= before
            for pool in self.known_pools(token, block)
        ):
            await self._add_older(await search_pools(self._network, token, before))
        if trims == self.trims:
            self._searched.add(token)

    async def name_active(self, activity: dict[str, Activity], reader: Reader) -> None:
        """Add the older pools that swaps point to, the busiest first."""
        unknown = sorted(
            (-seen.trades, one, seen.venue)
            for one, seen in activity.items()
            if one not in self.pools and one not in self._foreign
        )
        if unknown and (before := self._unscanned_before()):
            named = await name_pools(
                self._network, reader, [(one, venue) for _, one, venue in unknown], before
            )
            self._foreign.update(named.foreign)
            await self._add_older(named.pools)

    async def _add_older(self, pools: Iterable[Pool]) -> None:
        """Store pools that were found on demand. One that was already scanned keeps its creation block."""
        new = {pool.id: pool for pool in pools if pool.id not in self.pools}
        if new:
            self._index(new.values())
            await self._cache.add(None, list(new.values()))

    def _unscanned_before(self) -> int:
        """Pools made before this block must be looked for; 0 if there can be none."""
        return self.coverage.launches_from if self.coverage else 0

    def _covering(self, block: Block, history: bool) -> Coverage | None:
        have = self.coverage
        if self._cache.damaged:
            return None
        if have is None or self._resumed or (history and block.time < have.earliest_time):
            return None
        passed = have.cursor > block.number and not _is_of_a_shorter_chain(block, have)
        return have if passed or have.cursor_hash == block.hash else None

    async def _advance(self, block: Block) -> Coverage:
        if self._cache.damaged:
            await self._trim(None)
        have = await self._still_true(block)
        if have is None or block.time - have.cursor_time > self._network.profile.history.swaps_s:
            have = await self._start(block)
        if have.cursor < block.number:
            async for page in scan(self._network, await self._trusted_to(have, block) + 1, block.number):
                have = replace(
                    have,
                    cursor=max(have.cursor, page.last),
                    cursor_hash="",
                    proven=page.last_log or have.proven,
                )
                if page.last == block.number:
                    have = replace(have, cursor_hash=block.hash, cursor_time=block.time)
                await self._store(have, page.pools, page.events)
            self._checkpoints.append(block)
        keep_s = self._network.profile.history.keep_s
        if block.time - have.earliest_time + self._network.profile.history.swaps_s > keep_s + _PRUNE_EVERY_S:
            have = await self._prune(have, block, block.time - keep_s)
        return have

    async def _trusted_to(self, have: Coverage, block: Block) -> int:
        """Blocks after the last log are read again, since a lagging backend may have lacked them."""
        if have.cursor - have.proven <= self._network.profile.rpc.log_span_no_address:
            return have.proven
        settled = await self._network.block_at(have.cursor_time - _MAX_LAG_S, block)
        return max(have.proven, min(have.cursor, settled.number))

    async def _still_true(self, block: Block) -> Coverage | None:
        """The coverage, less any blocks that the chain has replaced."""
        have, network = self.coverage, self._network
        if have is None:
            return None
        # A sandbox that is shorter than the cache is another chain; a live node is just behind.
        gone = _is_of_a_shorter_chain(block, have) or (
            network.profile.sandbox
            and have.cursor > block.number
            and have.cursor > (await network.head()).number
        )
        changed = gone or (
            bool(have.cursor_hash) and await network.has_changed(have.cursor, have.cursor_hash)
        )
        self._resumed = False
        if not changed:
            return have
        log.warning("the chain replaced blocks that were in the market cache", block=have.cursor)
        while self._checkpoints:
            point = self._checkpoints.pop()
            if have.events_from <= point.number < block.number and not await network.has_changed(
                point.number, point.hash
            ):
                have = replace(
                    have,
                    cursor=point.number,
                    cursor_hash=point.hash,
                    cursor_time=point.time,
                    proven=min(have.proven, point.number),
                )
                await self._trim(have)
                return have
        return None

    async def _start(self, block: Block) -> Coverage:
        launches_from, events_from = await self._floors(block)
        pools = await scan_launches(self._network, launches_from, events_from - 1)
        await self._trim(None)
        have = Coverage(
            launches_from, events_from, block.time, events_from - 1, "", block.time, events_from - 1
        )
        await self._store(have, pools)
        return have

    async def _extend(self, have: Coverage, block: Block) -> Coverage:
        launches_from, events_from = await self._floors(block)
        launches_from = min(launches_from, have.launches_from)
        events_from = min(events_from, have.events_from)
        pools = await scan_launches(self._network, launches_from, have.launches_from - 1)
        pages = scan(self._network, events_from, have.events_from - 1)
        events = [event async for page in pages for event in page.events]
        have = replace(have, launches_from=launches_from, events_from=events_from, earliest_time=block.time)
        await self._store(have, pools, events)
        return have

    async def _prune(self, have: Coverage, block: Block, time: int) -> Coverage:
        floor = (await self._network.block_at(time, block)).number
        events_from = max(floor, have.events_from)
        have = replace(
            have,
            launches_from=max(self._or_genesis(floor), have.launches_from),
            events_from=events_from,
            earliest_time=max(have.earliest_time, time + self._network.profile.history.launches_s),
            proven=max(have.proven, events_from - 1),
        )
        await self._trim(have)
        return have

    async def _floors(self, block: Block) -> tuple[int, int]:
        history = self._network.profile.history
        times = block.time - history.launches_s, block.time - history.swaps_s
        day, hour = await asyncio.gather(*(self._network.block_at(time, block) for time in times))
        return self._or_genesis(day.number), hour.number

    def _or_genesis(self, floor: int) -> int:
        """On a short chain, reading every launch costs less than looking for the older ones."""
        return floor if floor > self._network.profile.rpc.log_span_no_address else 0

    async def _store(
        self, coverage: Coverage, pools: Sequence[Pool], events: Sequence[PoolEvent] = ()
    ) -> None:
        async def write() -> None:
            await self._cache.add(coverage, pools, events)
            self._index(pools)
            self.coverage = coverage

        await _to_the_end(asyncio.create_task(write()))

    async def _trim(self, coverage: Coverage | None) -> None:
        async def delete() -> None:
            self.coverage = None
            self.trims += 1
            pools = await self._cache.trim(coverage)
            for forgotten in (self.pools, self._ids_of, self._foreign, self._looked_up, self._searched):
                forgotten.clear()
            self._index(pools)
            self.coverage = coverage
            self.trims += 1

        await _to_the_end(asyncio.create_task(delete()))

    def _index(self, pools: Iterable[Pool]) -> None:
        for pool in pools:
            self.pools[pool.id] = pool
            self._ids_of[pool.token0].add(pool.id)
            self._ids_of[pool.token1].add(pool.id)


def _is_of_a_shorter_chain(block: Block, have: Coverage) -> bool:
    """Whether this block is lower than the cursor but later in time, which one chain cannot give."""
    return bool(have.cursor_hash) and block.number < have.cursor and block.time > have.cursor_time


async def _to_the_end(task: asyncio.Task[None]) -> None:
    """Finish even when cancelled. If the file and the cursor disagreed, logs would be stored twice."""
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    task.result()
    if cancelled:
        raise asyncio.CancelledError
