"""Decides whose calls go first when they have to wait for the node's rate limit."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum


class Priority(IntEnum):
    """A call's priority. Lower values go first. Closing marks have the priority FILL."""

    FILL = 0
    MARK = 1
    TRIGGER = 2
    DISCOVERY = 3
    TOOL = 4
    PROOF = 5


@dataclass(eq=False, slots=True)
class Urgency:
    """A priority that can still rise while its calls wait."""

    level: Priority


_FIXED = {level: Urgency(level) for level in Priority}
_current = ContextVar("urgency", default=_FIXED[Priority.DISCOVERY])


def current_urgency() -> Urgency:
    """The current task's urgency. All FILL calls share one object, so that they can share batches."""
    urgency = _current.get()
    return _FIXED[Priority.FILL] if urgency.level is Priority.FILL else urgency


@contextmanager
def priority(level: Priority) -> Iterator[None]:
    """Give this priority to the calls made inside, and in tasks started inside."""
    token = _current.set(_FIXED[level])
    try:
        yield
    finally:
        _current.reset(token)


class PriorityLock:
    """A lock whose holder inherits its most urgent waiter's priority, so that a tool cannot delay a fill."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._levels = Counter[Priority]()
        self._urgency = Urgency(Priority.TOOL)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        level = current_urgency().level
        self._levels[level] += 1
        self._urgency.level = min(+self._levels)
        token = _current.set(self._urgency)
        try:
            async with self._lock:
                yield
        finally:
            _current.reset(token)
            self._levels[level] -= 1
            self._urgency.level = min(+self._levels, default=Priority.TOOL)
