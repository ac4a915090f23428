"""Keeps a window's runs in step on the virtual clock, so that they share commits and requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

LONGEST_WAIT_S = 2
"""In real time. No virtual time passes during a wait, so no result depends on it."""


class Lockstep:
    """One kind of step that many runs take at one time, such as a turn."""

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
                async with asyncio.timeout(LONGEST_WAIT_S):
                    # The last to end goes on in the same step of the event loop as those that it wakes.
                    await (self._all_done.wait() if self._under_way else asyncio.sleep(0))
