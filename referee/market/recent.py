"""The market cache's newest events, in memory too. A query of DuckDB costs more than a simulation."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from chain.venues import PoolEvent

MOST_EVENTS = 20_000
"""About 10 MB. It is all of a seeded market, and minutes of a busy chain."""

_BLOCK, _ORDER = attrgetter("block"), attrgetter("block", "log_index")


class RecentEvents:
    """Holds every event that the cache has from block `first` on. By default it holds no block."""

    def __init__(self, first: float = math.inf) -> None:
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
