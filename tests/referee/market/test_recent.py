"""The cache answers from memory exactly what it would answer from DuckDB."""

import random

from chain.venues import PoolEvent
from referee.market.cache import Cache, Coverage


def coverage(events_from, cursor):
    return Coverage(0, events_from, 0, cursor, "", 0, cursor)


async def test_events_and_anchors_are_the_stored_ones_through_overflows_rewinds_and_older_history(
    monkeypatch,
):
    monkeypatch.setattr("referee.market.cache.MOST_EVENTS", 12)
    draw, cache, stored = random.Random(1), Cache(None, "test"), []

    def events_of(blocks):
        kinds = [("swap", 5), ("liquidity", 5), ("liquidity", 0)]
        return [
            PoolEvent(draw.choice("ab"), "v3", kind, block, index, 0, liquidity=liquidity)
            for block in blocks
            for index, (kind, liquidity) in enumerate(draw.choices(kinds, k=draw.randrange(3)))
        ]

    await cache.open()
    await cache.trim(None)
    first, cursor, from_memory = 100, 99, []
    for step in ["newer", "older", *draw.choices(["newer", "older", "rewind"], [8, 1, 1], k=30)]:
        if step == "rewind":
            cursor -= 2
            stored = [event for event in stored if event.block <= cursor]
            await cache.trim(coverage(first, cursor))
        else:
            added = events_of(range(cursor + 1, cursor + 4) if step == "newer" else range(first - 3, first))
            first, cursor = (first, cursor + 3) if step == "newer" else (first - 3, cursor)
            stored += added
            await cache.add(coverage(first, cursor), [], added)
        for since in (first, cursor - 2):
            own = [one for one in stored if one.pool == "a" and since <= one.block < cursor]
            own.sort(key=lambda one: (one.block, one.log_index))
            anchors = [one for one in own if one.kind == "swap" or not one.liquidity] or [None]
            assert await cache.events("a", since, cursor - 1) == own
            assert await cache.anchor("a", since, cursor - 1, newest=False) == anchors[0]
            assert await cache.anchor("a", since, cursor - 1, newest=True) == anchors[-1]
            from_memory.append(cache._recent.between("a", since, cursor) is not None)
    assert 10 < sum(from_memory) < len(from_memory) - 10
    await cache.close()
