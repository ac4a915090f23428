"""Caches the results of async calls. Concurrent callers with the same key share one call."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any, Generic, TypeVar

from chain.priority import current_urgency

_T = TypeVar("_T")
_Key = TypeVar("_Key", bound=Hashable)


class Memo:
    """Keeps the newest `size` answers. A failure is not kept."""

    def __init__(self, size: int = 50_000) -> None:
        self._size = size
        self._known: dict[Hashable, Any] = {}
        self._finding: dict[Hashable, asyncio.Task[Any]] = {}

    async def get(self, key: Hashable, find: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """The answer for `key`, from `find` if it is new."""
        answer: _T
        if key in self._known:
            answer = self._known[key]
            return answer
        # A fill that shares a call begun by a tool raises that call's priority.
        asked = key, current_urgency().level
        if asked not in self._finding:
            self._finding[asked] = asyncio.create_task(find())
            self._finding[asked].add_done_callback(lambda _: self._keep(key, self._finding.pop(asked)))
        answer = await asyncio.shield(self._finding[asked])
        return answer

    def peek(self, key: Hashable) -> Any:
        """The answer for `key` if it is known, and otherwise None."""
        return self._known.get(key)

    def put(self, key: Hashable, answer: object) -> None:
        """Keep an answer as the newest."""
        self._known.pop(key, None)
        self._known[key] = answer
        if len(self._known) > self._size:
            del self._known[next(iter(self._known))]

    def _keep(self, key: Hashable, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self.put(key, task.result())


class Memoized(Generic[_Key, _T]):
    """A function of one key, with a Memo of its own."""

    def __init__(self, find: Callable[[_Key], Coroutine[Any, Any, _T]], size: int = 20_000) -> None:
        self._find, self._size, self._memo = find, size, Memo(size)

    async def __call__(self, key: _Key) -> _T:
        return await self._memo.get(key, partial(self._find, key))

    def clear(self) -> None:
        """Forget everything, answers still being found included."""
        self._memo = Memo(self._size)
