import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from referee.clock import FifoLock, VirtualClock, WallClock

START = datetime(2026, 11, 1, 5, tzinfo=UTC)
SECOND = timedelta(seconds=1)


async def test_virtual_time_stands_still_while_any_task_works():
    mined, seen = [], []

    async def advance(time):
        mined.append(time - START)

    clock = VirtualClock(START, advance)

    async def slow():
        await asyncio.sleep(0.05)
        seen.append(("slow", clock.now() - START))
        await clock.sleep_until(START + SECOND)

    async def quick():
        await clock.sleep_until(START + 2 * SECOND)
        seen.append(("quick", clock.now() - START))

    async def both():
        async with clock.group() as group:
            group.spawn(quick())
            group.spawn(slow())

    await clock.spawn(both())
    assert seen == [("slow", 0 * SECOND), ("quick", 2 * SECOND)]
    assert mined == [SECOND, 2 * SECOND]


async def test_a_line_serves_in_order_and_lets_time_pass():
    clock, served = VirtualClock(START), []
    lock = FifoLock(clock)

    async def visit(name):
        async with lock.hold():
            served.append((name, (clock.now() - START).seconds))
            await clock.sleep_until(clock.now() + 2 * SECOND)

    async def crowd():
        async with clock.group() as group:
            for name in "abc":
                group.spawn(visit(name))

    await clock.spawn(crowd())
    assert served == [("a", 0), ("b", 2), ("c", 4)]


async def test_two_hours_across_the_end_of_daylight_saving_have_twelve_even_wakes():
    clock = VirtualClock(START)
    last = START + 6600 * SECOND
    wakes = [clock.now() async for _ in clock.ticks(START, 600 * SECOND, last)]
    assert wakes == [START + 600 * n * SECOND for n in range(12)]
    assert len({wake.astimezone(ZoneInfo("America/New_York")).utcoffset() for wake in wakes}) == 2


async def test_a_world_that_cannot_advance_fails_the_sleeper():
    async def broken(_):
        raise ConnectionError

    clock = VirtualClock(START, broken)
    with pytest.raises(ConnectionError):
        await clock.spawn(clock.sleep_until(START + SECOND))
    assert clock.now() == START


async def test_wall_ticks_that_are_all_past_come_as_one():
    clock = WallClock()
    now = clock.now()
    assert len([1 async for _ in clock.ticks(now - 3000 * SECOND, 600 * SECOND, now - 600 * SECOND)]) == 1


async def test_wall_ticks_come_no_earlier_than_due():
    clock = WallClock()
    first = clock.now() + SECOND / 10
    ticks = [clock.now() async for _ in clock.ticks(first, SECOND / 5, first + SECOND / 5)]
    assert ticks[0] >= first
    assert ticks[-1] >= first + SECOND / 5


async def test_a_cancelled_wait_leaves_no_job_and_does_not_disturb_another():
    clock = WallClock()
    soon = clock.now() + SECOND / 10
    cancelled = clock.spawn(clock.sleep_until(soon + 3600 * SECOND))
    await clock.sleep_until(soon)
    assert clock.now() >= soon and len(clock._scheduler.get_jobs()) == 1
    cancelled.cancel()
    await asyncio.wait([cancelled])
    assert clock._scheduler.get_jobs() == []


async def test_no_rounding_loses_the_last_tick():
    for microsecond in range(0, 10**6, 9973):
        first = datetime(2026, 12, 25, microsecond=microsecond, tzinfo=UTC)
        clock = VirtualClock(first)

        async def ticked(clock=clock, first=first):
            return [clock.now() async for _ in clock.ticks(first, SECOND / 5, first + SECOND / 5)]

        assert await clock.spawn(ticked()) == [first, first + SECOND / 5]
