"""Finds the state of pools before a recorded period, from older logs."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from chain.logs import LogFilter
from chain.network import Network
from chain.recording.assembly import by_pool, tail_of
from chain.recording.log_cache import LogCache, LogQuery, pieces
from chain.scan import decode_events
from chain.values import Pool, VenueName
from chain.venues import PoolEvent, PoolState, Venue
from chain.venues.concentrated import ranges_after
from chain.venues.values import LiquidityRange, PoolPast, PoolTerms

VALUES_IN_FILTER = 500
"""Addresses or topics in one query. geth takes 1,000."""
_STEPS_AHEAD = 16


async def read_ranges(
    network: Network, cache: LogCache, pools: Iterable[Pool], before: int
) -> dict[str, tuple[LiquidityRange, ...]]:
    """The liquidity that pools with ranges had before a block, from every change since they were made."""
    ranged = [pool for pool in pools if network.venues[pool.venue].range_topics]
    ranges: dict[str, tuple[LiquidityRange, ...]] = {pool.id: () for pool in ranged}
    topics = sorted({topic for venue in network.venues.values() for topic in venue.range_topics})
    wanted = LogFilter(None, (tuple(topics),))
    first = min((one.created_block for one in ranged), default=before)
    async for logs in cache.each(pieces(wanted, first, before - 1, wanted.span(network.profile.rpc))):
        for pool_id, events in by_pool(decode_events(network.venues.values(), logs)).items():
            if pool_id in ranges:
                ranges[pool_id] = ranges_after(ranges[pool_id], events)
    return ranges


async def read_tails(
    network: Network, cache: LogCache, pools: Collection[Pool], first: int, before: int, step: int
) -> dict[str, Sequence[PoolEvent]]:
    """Each pool's last events before a block, as `Past.tail` has them. A pool may be missing: it is unknown.

    It goes back `step` blocks at a time, as far as `first`, and asks only about the pools not yet found.
    """
    found, later = dict[str, Sequence[PoolEvent]](), dict[str, list[PoolEvent]]()
    for last in range(before - 1, first - 1, -step):
        left = [pool for pool in pools if pool.id not in found and pool.created_block <= last]
        queries = [LogQuery(one, max(first, last - step + 1), last) for one in _filters(network.venues, left)]
        async for logs in cache.each(queries):
            for pool_id, events in by_pool(decode_events(network.venues.values(), logs)).items():
                later[pool_id] = events + later.get(pool_id, [])
                if tail := tail_of(later[pool_id]):
                    found[pool_id] = tail
                    del later[pool_id]
    return {pool.id: () for pool in pools if pool.created_block} | found


async def read_unchanged(
    network: Network, cache: LogCache, pools: Mapping[Pool, PoolTerms], after: int, blocks: int
) -> dict[str, PoolState]:
    """The state of old pools that had no event for a long time up to block `after`.

    It is what their next event found, or the latest state if none has followed. A pool is missing if it was
    made later, or if the next `blocks` neither show it nor reach the head.
    """
    head = await network.head()
    reader, venues = network.reader(head), network.venues
    latest = await asyncio.gather(*(venues[pool.venue].state(reader, pool) for pool in pools))
    found, later = dict[str, PoolState | None](), defaultdict[str, list[PoolEvent]](list)
    last, step = min(head.number, after + blocks), blocks // _STEPS_AHEAD + 1
    for first in range(after + 1, last + 1, step):
        left = {pool.id: pool for pool in pools if pool.id not in found}
        queries = [
            LogQuery(one, first, min(last, first + step - 1)) for one in _filters(venues, left.values())
        ]
        async for logs in cache.each(queries):
            for pool_id, events in by_pool(decode_events(venues.values(), logs)).items():
                later[pool_id] += events
                pool = left[pool_id]
                if rebuilt := venues[pool.venue].rebuild(pool, pools[pool], PoolPast(), later[pool_id]):
                    found[pool_id] = rebuilt.opening
    if last == head.number:
        found |= {pool.id: state for pool, state in zip(pools, latest, strict=True) if pool.id not in later}
    return {pool_id: state for pool_id, state in found.items() if state}


def _filters(venues: Mapping[VenueName, Venue], pools: Iterable[Pool]) -> Iterable[LogFilter]:
    """Few filters that together match the events of many pools."""
    singles = defaultdict[VenueName, list[LogFilter]](list)
    for pool in pools:
        singles[pool.venue].append(venues[pool.venue].events_of(pool))
    for filters in singles.values():
        for first in range(0, len(filters), VALUES_IN_FILTER):
            some = filters[first : first + VALUES_IN_FILTER]
            addresses = {one.address for one in some if isinstance(one.address, str)}
            positions = zip(*(one.topics for one in some), strict=True)
            topics = (sorted({topic for values in position for topic in values}) for position in positions)
            yield LogFilter(tuple(sorted(addresses)), tuple(map(tuple, topics)))
