"""Gives blocks their times from few headers, since a public node leaves the times out of its logs."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterable

from chain.network import Network
from chain.values import Block

_HEADERS_AT_ONCE = 1000


async def read_headers(network: Network, numbers: Iterable[int], within_s: int) -> dict[int, Block]:
    """For each block its own header, or that of a later block which is at most `within_s` seconds later.

    Block times never decrease, so a range of blocks is bisected only until its ends are that close in time.
    """
    wanted, read = sorted(set(numbers)), dict[int, Block]()
    runs = [(0, len(wanted) - 1)] if wanted else []
    while runs:
        missing = sorted({wanted[end] for run in runs for end in run} - read.keys())
        for first in range(0, len(missing), _HEADERS_AT_ONCE):
            some = missing[first : first + _HEADERS_AT_ONCE]
            read.update(zip(some, await asyncio.gather(*map(network.block, some)), strict=True))
        runs = [
            half
            for low, high in runs
            if high - low > 1 and read[wanted[high]].time - read[wanted[low]].time > within_s
            for half in ((low, (low + high) // 2), ((low + high) // 2, high))
        ]
    known = sorted(read)
    return {number: read[known[bisect_left(known, number)]] for number in wanted}
