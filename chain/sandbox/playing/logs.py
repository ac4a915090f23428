"""Answers `eth_getLogs` from the recording, so readers see every recorded swap and none of the player's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from chain.sandbox.venues.played import PlayedPool
from chain.sandbox.venues.played_logs import SWAP_TOPICS, LogEntry, event_logs, launch_log
from chain.venues import PoolEvent

MOST_EVENTS = 10_000
"""In an answer that covers more than one block."""


class TooManyLogsError(Exception):
    """The range must be narrowed."""


class _Block(NamedTuple):
    number: int
    time: int
    launched: Sequence[PlayedPool]
    events: range
    not_swaps: Sequence[int]


class RecordedLogs:
    """The logs of the blocks mined so far. They hold all that the venues decode, and no trader's address."""

    def __init__(self, events: Sequence[PoolEvent], pools: Mapping[str, PlayedPool], shift_s: int) -> None:
        self._events = events
        self._pools = pools
        self._shift_s = shift_s
        self._blocks: list[_Block] = []
        self._sent: list[dict[str, Any]] = []

    def add(self, number: int, time: int, launched: Sequence[PlayedPool], events: range) -> None:
        """Give a block its launches, and the events at these positions in the recording."""
        not_swaps = [at for at in events if self._events[at].kind != "swap"]
        self._blocks.append(_Block(number, time, launched, events, not_swaps))

    def add_sent(self, logs: Sequence[dict[str, Any]]) -> None:
        """Take in the node's own logs of a run's mined transaction, which has a block to itself."""
        self._sent += logs

    def block_of(self, position: int) -> int:
        """The block that holds an event that has been played."""
        return self._blocks[bisect_right(self._blocks, position, key=lambda block: block.events.stop)].number

    def matching(self, query: Mapping[str, Any], head: int) -> list[dict[str, Any]]:
        """The logs that a filter asks for."""
        first, last = (_number(query.get(key), head) for key in ("fromBlock", "toBlock"))
        emitters = _choices(query.get("address"))
        topics = [_choices(some) for some in query.get("topics") or ()]
        start = bisect_left(self._blocks, first, key=lambda block: block.number)
        stop = bisect_right(self._blocks, last, key=lambda block: block.number)
        blocks = self._blocks[start:stop]
        found = self._candidates(blocks, emitters, topics)
        if first < last and sum(map(len, found)) > MOST_EVENTS:
            raise TooManyLogsError
        recorded = [
            {
                "address": entry.address,
                "topics": entry.topics,
                "data": "0x" + b"".join([(word % 2**256).to_bytes(32) for word in entry.words]).hex(),
                "blockNumber": hex(block.number),
                "blockTimestamp": hex(time),
                "logIndex": hex(index),
            }
            for block, positions in zip(blocks, found, strict=True)
            for index, time, entry in self._entries(block, positions)
            if (not emitters or entry.address in emitters) and _fits(entry.topics, topics)
        ]
        since, until = (bisect_left(self._sent, number, key=_block_number) for number in (first, last + 1))
        sent = [
            log
            for log in self._sent[since:until]
            if (not emitters or log["address"] in emitters) and _fits(log["topics"], topics)
        ]
        return sorted([*recorded, *sent], key=_block_number) if sent else recorded

    def _candidates(
        self, blocks: Sequence[_Block], emitters: set[str], topics: Sequence[set[str]]
    ) -> list[Sequence[int]]:
        """For each block, the events that may match. Most of those that cannot are never turned into logs."""
        swaps = not topics or not topics[0] or bool(topics[0] & SWAP_TOPICS)
        if swaps and not emitters:
            return [block.events for block in blocks]
        ids = topics[1] if len(topics) > 1 else set()
        pools = {
            source
            for source, played in self._pools.items()
            if (not emitters or played.holder in emitters)
            and (not ids or played.holder == played.pool.id or played.pool.id in ids)
        }
        events = self._events
        return [
            [at for at in (block.events if swaps else block.not_swaps) if events[at].pool in pools]
            if pools
            else ()
            for block in blocks
        ]

    def _entries(self, block: _Block, positions: Sequence[int]) -> Iterator[tuple[int, int, LogEntry]]:
        for index, played in enumerate(block.launched):
            if entry := launch_log(played):
                yield index, block.time, entry
        for position in positions:
            event = self._events[position]
            # A V2 event is two logs.
            first = len(block.launched) + 2 * (position - block.events.start)
            for index, entry in enumerate(event_logs(self._pools[event.pool], event), first):
                yield index, event.time + self._shift_s, entry


def _number(tag: str | None, head: int) -> int:
    if tag in (None, "latest", "pending", "safe", "finalized"):
        return head
    return 0 if tag == "earliest" else int(str(tag), 16)


def _block_number(log: Mapping[str, Any]) -> int:
    return int(log["blockNumber"], 16)


def _choices(given: str | list[str] | None) -> set[str]:
    """The values that match. None at all means any."""
    return {one.lower() for one in ([given] if isinstance(given, str) else given or ())}


def _fits(topics: tuple[str, ...], wanted: Sequence[set[str]]) -> bool:
    return all(at < len(topics) and topics[at] in some for at, some in enumerate(wanted) if some)
