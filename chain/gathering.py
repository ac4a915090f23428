"""`asyncio.gather` for lists that nearly always hold one thing, such as a token's routes."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

_T = TypeVar("_T")


async def gather_list(*work: Awaitable[_T]) -> list[_T]:
    """A lone piece of work gets no task of its own: over thousands of fills and marks, tasks are felt."""
    return [await work[0]] if len(work) == 1 else await asyncio.gather(*work)
