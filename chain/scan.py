"""Discovery: reads pools and their events from logs, a stretch of blocks at a time."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from chain.logs import Log, LogFilter, fetch, pages
from chain.network import Network
from chain.values import Address, Block, Pool
from chain.venues import PoolEvent, Venue

_DECODE_IN_THREAD_FROM = 200


class PoolSource(Protocol):
    """What simulation asks of a cache of pools."""

    async def pools_of(self, token: Address, block: Block) -> Sequence[Pool]:
        """The token's pools at a block, older ones included."""


@runtime_checkable
class PoolHistory(PoolSource, Protocol):
    """A source that also keeps pools' events, which spares asking the node for them."""

    async def swaps(self, pool: Pool, since_block: int, block: Block) -> Sequence[PoolEvent]:
        """A pool's events after `since_block`, up to `block`, in order."""


class FixedPools:
    """A source with these pools at every block, so that every route goes through them."""

    def __init__(self, pools: Iterable[Pool]) -> None:
        self._by_token = defaultdict[Address, list[Pool]](list)
        for pool in pools:
            self._by_token[pool.token0].append(pool)
            self._by_token[pool.token1].append(pool)

    async def pools_of(self, token: Address, block: Block) -> Sequence[Pool]:
        return self._by_token.get(token, ())


class Scan(NamedTuple):
    """What some consecutive blocks held."""

    pools: list[Pool]
    events: list[PoolEvent]
    """These include other exchanges' events with the same topics. Only known pools' events are used."""
    last: int
    last_log: int | None
    """The last block with a log. The backend had at least this much of the chain."""


async def scan(network: Network, first: int, last: int) -> AsyncIterator[Scan]:
    """Every launch and pool event in blocks `first` to `last`, by one query for all venues."""
    venues = network.venues.values()
    topics = {topic for venue in venues for topic in (*venue.launches.topics[0], *venue.shapes)}
    async for logs, end in pages(network.rpc, LogFilter(None, (tuple(sorted(topics)),)), first, last):
        if len(logs) < _DECODE_IN_THREAD_FROM:
            events = decode_events(venues, logs)
        else:
            events = await asyncio.to_thread(decode_events, venues, logs)
        yield Scan(
            decode_launches(venues, logs), events, end, int(logs[-1]["blockNumber"], 16) if logs else None
        )


async def scan_launches(network: Network, first: int, last: int) -> list[Pool]:
    """The pools made in blocks `first` to `last`. A query for one factory may span far more blocks."""
    venues = network.venues.values()
    found = await asyncio.gather(
        *(fetch(network.rpc, venue.launches, max(first, venue.first_block), last) for venue in venues)
    )
    return await asyncio.to_thread(decode_launches, venues, [log for logs in found for log in logs])


async def scan_pool(network: Network, pool: Pool, first: int, last: int) -> list[PoolEvent]:
    """One pool's events in blocks `first` to `last`."""
    venue = network.venues[pool.venue]
    logs = await fetch(
        network.rpc, venue.events_of(pool), max(first, pool.created_block, venue.first_block), last
    )
    return await asyncio.to_thread(decode_events, [venue], logs)


def decode_launches(venues: Iterable[Venue], logs: Iterable[Log]) -> list[Pool]:
    """The pools that our venues' own factories announce."""
    factories = {(venue.launches.address, venue.launches.topics[0][0]): venue for venue in venues}
    return [
        venue.launch(log)
        for log in logs
        if (venue := factories.get((log["address"].lower(), log["topics"][0])))
    ]


def decode_events(venues: Iterable[Venue], logs: Iterable[Log]) -> list[PoolEvent]:
    """The events in ordered logs. Anyone can log a known topic, so other shapes are skipped."""
    shapes = {
        (topic, topics, 2 + 64 * words): venue
        # Where a fork logs the same events, the venue that comes first decodes them.
        for venue in reversed(list(venues))
        for topic, (topics, words) in venue.shapes.items()
    }
    events: list[PoolEvent] = []
    for log in logs:
        venue = shapes.get((log["topics"][0], len(log["topics"]), len(log["data"])))
        previous = events[-1] if events else None
        if venue and (event := venue.event(log, previous)):
            if previous and (previous.block, previous.log_index) == (event.block, event.log_index):
                events.pop()
            events.append(event)
    return events
