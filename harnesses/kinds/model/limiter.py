"""Keeps all runs' calls to one provider within its limits."""

import asyncio
import bisect
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from harnesses.providers import ProviderLimits

MINUTE_S = 60
DAY_S = 86_400


class LimitReachedError(Exception):
    """The limits leave no room for a call before the deadline."""


class ProviderLimiter:
    """Counts over a sliding minute and day: a leaky bucket would let twice the limit through in a burst."""

    def __init__(self, journal: Path, now: Callable[[], float] = time.time) -> None:
        """`journal` holds the time of each call, so that the day's count outlives the process."""
        self.limits = ProviderLimits()
        self._journal = journal
        self._now = now
        self._running = 0
        self._freed = asyncio.Event()
        self._paused_until: dict[str, float] = {}
        self._times: list[float] = []
        with contextlib.suppress(OSError):
            lines = journal.read_bytes().split()
            self._times = sorted(min(int(line) / 1000, now()) for line in lines if line.isdigit())
        self._rewrite()

    def calls_today(self) -> int:
        return len(self._times) - bisect.bisect(self._times, self._now() - DAY_S)

    def pause(self, model: str, seconds: float) -> None:
        """Hold back every run's calls to this model, as a 429 asked."""
        self._paused_until[model] = max(self._paused_until.get(model, 0), self._now() + seconds)

    @contextlib.asynccontextmanager
    async def slot(self, model: str, within_s: float) -> AsyncIterator[None]:
        """Wait until the limits allow a call. Raises LimitReachedError at once if that would be too late."""
        deadline = time.monotonic() + within_s
        while True:
            wait_s, why = self._wait(model)
            if wait_s > deadline - time.monotonic():
                raise LimitReachedError(f"{why}; the next call is possible in {wait_s:.0f} s")
            if wait_s > 0:
                await asyncio.sleep(wait_s)
            elif self._running >= self.limits.concurrency:
                self._freed.clear()
                await self._freed.wait()
            else:
                break
        self._count()
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._freed.set()

    def _wait(self, model: str) -> tuple[float, str]:
        now = self._now()
        waits = [(0.0, "the turn is over"), (self._paused_until.get(model, 0) - now, "it answered 429")]
        spans = (
            (self.limits.calls_per_minute, MINUTE_S, "minute"),
            (self.limits.calls_per_day, DAY_S, "day"),
        )
        for limit, span_s, name in spans:
            if limit and len(self._times) >= limit:
                waits.append((self._times[-limit] + span_s - now, f"its {limit} calls a {name} are used"))
        return max(waits)

    def _count(self) -> None:
        now = self._now()
        bisect.insort(self._times, now)
        if self._times[0] < now - 2 * DAY_S:
            self._rewrite()
            return
        # A full disk must not cost a turn; the count in memory stays right.
        with contextlib.suppress(OSError), self._journal.open("a") as file:
            file.write(f"{int(now * 1000)}\n")

    def _rewrite(self) -> None:
        del self._times[: len(self._times) - self.calls_today()]
        with contextlib.suppress(OSError):
            self._journal.parent.mkdir(parents=True, exist_ok=True)
            self._journal.write_text("".join(f"{int(at * 1000)}\n" for at in self._times))
