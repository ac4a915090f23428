"""Time: the wall clock, and a virtual clock that moves only when every task waits on it."""

import asyncio
import heapq
import itertools
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from apscheduler.jobstores.base import JobLookupError
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

LOCKSTEP_WAIT_S = 2
"""The longest, in real time. No virtual time passes during such a wait, so no result depends on it."""

_Result = TypeVar("_Result")
_LONGEST_TIMER = timedelta(seconds=1)


class Clock(ABC):
    """A task that shares a virtual clock is started by `spawn`, and waits for other tasks by `wait`."""

    virtual: bool

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    async def sleep_until(self, time: datetime) -> None: ...

    async def ticks(self, first: datetime, every: timedelta, last: datetime) -> AsyncGenerator[None]:
        """Yield at each due time. Several times that have already passed give one tick."""
        # APScheduler adds floats, so an end exactly on the last time can round that time away.
        end = last + timedelta(milliseconds=1)
        trigger = IntervalTrigger(seconds=every.total_seconds(), start_date=first, end_date=end, timezone=UTC)
        due = first
        while due is not None:
            await self.sleep_until(due)
            while due is not None and due <= self.now():
                due = trigger.get_next_fire_time(due, due)
            yield

    async def pause_until(self, time: datetime, longest: timedelta) -> None:
        """Sleep for an interval, which a host's clock that is set back must not stretch."""
        await self.sleep_until(time)

    async def wait(self, future: asyncio.Future[Any]) -> None:
        """Wait until another task of this clock completes `future`, however it ends."""
        await asyncio.wait([future])

    def adopt(self, task: asyncio.Task[_Result]) -> asyncio.Task[_Result]:
        """Keep virtual time from advancing whenever `task` is not waiting on this clock."""
        return task

    def spawn(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        return self.adopt(asyncio.create_task(work))

    @asynccontextmanager
    async def group(self) -> AsyncIterator["Group"]:
        """A task group on this clock: leaving waits for every task, and one failure ends them all."""
        async with asyncio.TaskGroup() as tasks:
            group = Group(self, tasks)
            yield group
            await group.join()


class Group:
    def __init__(self, clock: Clock, tasks: asyncio.TaskGroup) -> None:
        self._clock, self._tasks = clock, tasks
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        task = self._clock.adopt(self._tasks.create_task(work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def join(self) -> None:
        while self._running:
            task = next(iter(self._running))
            await self._clock.wait(task)
            self._running.discard(task)


class FifoLock:
    """A first-come lock. Waiting in it lets a virtual clock move on."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._places: list[asyncio.Future[None]] = []

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        place: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._places.append(place)
        try:
            while (index := self._places.index(place)) > 0:
                await self._clock.wait(self._places[index - 1])
            yield
        finally:
            self._places.remove(place)
            place.set_result(None)


class Lockstep:
    """Keeps runs together in one kind of step, such as a turn, so that they share commits and requests."""

    def __init__(self, *, virtual: bool) -> None:
        self._virtual, self._under_way = virtual, 0
        self._all_done = asyncio.Event()

    @asynccontextmanager
    async def step(self, *, waits: bool = True) -> AsyncIterator[None]:
        """On the virtual clock, a step that has ended waits a little for the others that are under way."""
        self._under_way += 1
        self._all_done.clear()
        try:
            yield
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._all_done.set()
        if waits and self._virtual:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOCKSTEP_WAIT_S):
                    # The last to end goes on in the same step of the event loop as those that it wakes.
                    await (self._all_done.wait() if self._under_way else asyncio.sleep(0))


class _JobStore(MemoryJobStore):  # type: ignore[misc]
    """Keeps the scheduler's timer short, because a timer misses a host's sleep and any jump of its clock."""

    def get_next_run_time(self) -> datetime | None:
        due: datetime | None = super().get_next_run_time()
        return due and min(due, datetime.now(UTC) + _LONGEST_TIMER)


class WallClock(Clock):
    """Every wait for a time is a job of one APScheduler, which runs the job however late it is."""

    virtual = False

    @cached_property
    def _scheduler(self) -> AsyncIOScheduler:
        """It holds no timer or task while it has no job, so it is never shut down."""
        scheduler = AsyncIOScheduler(timezone=UTC, jobstores={"default": _JobStore()})
        scheduler.start()
        return scheduler

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, time: datetime) -> None:
        if time <= self.now():
            return
        due = asyncio.Event()

        async def wake() -> None:
            due.set()

        job = self._scheduler.add_job(wake, DateTrigger(time, UTC), misfire_grace_time=None)
        try:
            await due.wait()
        finally:
            with suppress(JobLookupError):
                job.remove()

    async def pause_until(self, time: datetime, longest: timedelta) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(longest.total_seconds()):
                await self.sleep_until(time)


class VirtualClock(Clock):
    """Jumps to the next timer once all its tasks wait. It first calls `advance`, which mines to that time."""

    virtual = True

    def __init__(self, start: datetime, advance: Callable[[datetime], Awaitable[None]] | None = None) -> None:
        self._now, self._advance = start, advance
        self._tasks: set[asyncio.Task[Any]] = set()
        self._idle: dict[asyncio.Task[Any], tuple[asyncio.Future[Any], ...]] = {}
        self._timers: list[tuple[datetime, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._mover: asyncio.Task[None] | None = None

    def now(self) -> datetime:
        return self._now

    async def sleep_until(self, time: datetime) -> None:
        if time <= self._now:
            return
        timer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._timers, (time, next(self._order), timer))
        try:
            await self.wait(timer)
            timer.result()
        finally:
            timer.cancel()

    async def wait(self, future: asyncio.Future[Any]) -> None:
        task, woken = asyncio.current_task(), asyncio.get_running_loop().create_future()

        def wake(_: object) -> None:
            if not woken.done():
                woken.set_result(None)

        future.add_done_callback(wake)
        if task is not None and task in self._tasks:
            self._idle[task] = (future, woken)
        self._nudge()
        try:
            await woken
        finally:
            future.remove_done_callback(wake)
            if task is not None:
                self._idle.pop(task, None)

    def adopt(self, task: asyncio.Task[_Result]) -> asyncio.Task[_Result]:
        self._tasks.add(task)
        task.add_done_callback(self._leave)
        return task

    def _leave(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._nudge()

    def _all_wait(self) -> bool:
        while self._timers and self._timers[0][2].done():
            heapq.heappop(self._timers)
        return (
            bool(self._timers)
            and len(self._idle) == len(self._tasks)
            and not any(future.done() for futures in self._idle.values() for future in futures)
        )

    def _nudge(self) -> None:
        if (self._mover is None or self._mover.done()) and self._all_wait():
            self._mover = asyncio.create_task(self._move())

    async def _move(self) -> None:
        while self._all_wait():
            time, failure = max(self._timers[0][0], self._now), None
            try:
                if self._advance:
                    await self._advance(time)
                self._now = time
            except Exception as error:
                failure = error
            while self._timers and self._timers[0][0] <= time:
                timer = heapq.heappop(self._timers)[2]
                if not timer.done():
                    timer.set_exception(failure) if failure else timer.set_result(None)
