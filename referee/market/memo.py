"""Does each piece of asynchronous work once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class Memo(Generic[_Key, _Value]):
    """Concurrent callers share one run. A failure is not remembered, and the oldest results make room."""

    def __init__(self, work: Callable[[_Key], Coroutine[Any, Any, _Value]], size: int = 20_000) -> None:
        self._work = work
        self._size = size
        self._tasks: dict[_Key, asyncio.Task[_Value]] = {}

    async def __call__(self, key: _Key) -> _Value:
        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = asyncio.create_task(self._work(key))
            task.add_done_callback(lambda done: self._forget_failure(key, done))
            if len(self._tasks) > self._size:
                del self._tasks[next(iter(self._tasks))]
        # One caller's deadline must not cancel the work for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    def clear(self) -> None:
        """Forget everything."""
        self._tasks.clear()

    def _forget_failure(self, key: _Key, task: asyncio.Task[_Value]) -> None:
        if (task.cancelled() or task.exception()) and self._tasks.get(key) is task:
            del self._tasks[key]
