"""`asyncio.gather` for lists that nearly always hold one thing, such as a token's routes."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

_T = TypeVar("_T")


async def gather_list(*work: Awaitable[_T]) -> list[_T]:
    """Like `asyncio.gather`, but a single item is awaited directly, which saves the cost of a task."""
    if len(work) > 1:
        return await asyncio.gather(*work)
    return [await work[0]] if work else []
