"""Fetches logs within a node's limits, each log once."""

import asyncio
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from chain.errors import MarketOutageError
from chain.gathering import gather_list
from chain.profiles import RpcSettings
from chain.rpc import Rpc, RpcError
from chain.values import Address

Log = dict[str, Any]
"""As the node gives it."""

_WIDEN_AFTER = 3
_BRIEF_BLOCKS = 1000
_STRETCHES = 4


@dataclass(frozen=True, slots=True)
class LogFilter:
    """One emitter, several, or any; and for each topic the values that match, or none for any."""

    address: Address | tuple[Address, ...] | None
    topics: tuple[tuple[str, ...], ...]

    def span(self, settings: RpcSettings) -> int:
        """The most blocks that one query may cover."""
        if self.address is None:
            return settings.log_span_no_address
        several = isinstance(self.address, tuple) or any(len(some) > 1 for some in self.topics)
        return settings.log_span if several else settings.log_span_one_value


class LogPage(NamedTuple):
    """The logs of consecutive blocks, in order, and the last of those blocks."""

    logs: list[Log]
    last: int


async def pages(
    rpc: Rpc, wanted: LogFilter, first: int, last: int, *, recent: bool = True
) -> AsyncIterator[LogPage]:
    """The logs of blocks `first` to `last`. For `recent` ones, the backend must show that it has them."""
    span, light = wanted.span(rpc.settings), 0
    while first <= last:
        end = min(last, first + span - 1)
        logs = await _query(rpc, wanted, first, end, recent)
        if logs is None:
            # The range that the error suggests is ignored, because it can be the one that just failed.
            span, light = (end - first + 1) // 2, 0
            continue
        yield LogPage(sorted(logs, key=position), end)
        first = end + 1
        light = light + 1 if len(logs) < rpc.settings.log_results // 3 else 0
        if light == _WIDEN_AFTER:
            span, light = min(span * 2, wanted.span(rpc.settings)), 0


async def fetch(rpc: Rpc, wanted: LogFilter, first: int, last: int, *, recent: bool = True) -> list[Log]:
    """All the logs of blocks `first` to `last`, in order."""

    async def read(start: int, end: int) -> list[Log]:
        return [log async for page in pages(rpc, wanted, start, end, recent=recent) for log in page.logs]

    # Where one query spans few blocks, stretches that are read side by side share their requests.
    span = wanted.span(rpc.settings)
    size = span * max(1, math.ceil((last - first + 1) / (span * _STRETCHES)))
    parts = await gather_list(*(read(at, min(last, at + size - 1)) for at in range(first, last + 1, size)))
    return [log for part in parts for log in part]


def position(log: Log) -> tuple[int, int]:
    """A log's block and its index there."""
    return int(log["blockNumber"], 16), int(log["logIndex"], 16)


async def _query(rpc: Rpc, wanted: LogFilter, first: int, last: int, recent: bool) -> list[Log] | None:
    """None if fewer blocks should be asked for."""
    topics = [some[0] if len(some) == 1 else list(some) or None for some in wanted.topics]
    query: dict[str, object] = {"fromBlock": hex(first), "toBlock": hex(last), "topics": topics}
    if wanted.address:
        query["address"] = wanted.address if isinstance(wanted.address, str) else list(wanted.address)
    try:
        brief = recent and last - first < _BRIEF_BLOCKS
        logs = await rpc.call("eth_getLogs", [query], needs_block=last if recent else 0, brief=brief)
    except RpcError as error:
        if first < last:
            return None
        if len(wanted.topics[0]) == 1:
            raise MarketOutageError(f"eth_getLogs for block {first}: {error}") from None
        singles = (replace(wanted, topics=((topic,), *wanted.topics[1:])) for topic in wanted.topics[0])
        parts = await asyncio.gather(*(fetch(rpc, single, first, last, recent=recent) for single in singles))
        return [log for part in parts for log in part]
    # Some providers cut a full answer short instead of refusing it.
    if len(logs) == rpc.settings.log_results and first < last:
        return None
    return [log for log in logs if not log.get("removed")]
