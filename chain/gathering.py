"""`asyncio.gather` for lists that nearly always hold one thing, such as a token's routes."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

_T = TypeVar("_T")


async def gather_list(*work: Awaitable[_T]) -> list[_T]:
    """Like `asyncio.gather`, but a single item is awaited directly, which saves the cost of a task."""
    return [await work[0]] if len(work) == 1 else await asyncio.gather(*work)
