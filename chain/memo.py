"""Remembers answers, and lets concurrent askers share the work of finding one."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from chain.priority import current_urgency

_T = TypeVar("_T")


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
        # A fill must not wait behind the same question asked by a tool.
        asked = key, current_urgency().level
        if asked not in self._finding:
            self._finding[asked] = asyncio.create_task(find())
            self._finding[asked].add_done_callback(lambda _: self._keep(key, self._finding.pop(asked)))
        answer = await asyncio.shield(self._finding[asked])
        return answer

    def _keep(self, key: Hashable, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self._known[key] = task.result()
            if len(self._known) > self._size:
                del self._known[next(iter(self._known))]
