"""Answers `eth_getLogs` from the recording, so readers see every recorded swap and none of the player's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from chain import abi
from chain.sandbox.playing.addresses import PLAYER
from chain.sandbox.playing.pools import PlayedPool
from chain.values import Address
from chain.venues import PoolEvent, pons, v2, v3, v4

MOST_EVENTS = 10_000
"""In an answer that covers more than one block."""

_NOBODY = abi.word(0)
_SWAP_TOPICS = {v2.SYNC, v2.SWAP, v3.SWAP, v4.SWAP, pons.BUY, pons.SELL}


class TooManyLogsError(Exception):
    """The range must be narrowed."""


class _LogEntry(NamedTuple):
    address: Address
    topics: tuple[str, ...]
    words: tuple[int, ...]


class _Block(NamedTuple):
    number: int
    time: int
    launched: Sequence[PlayedPool]
    events: range


class RecordedLogs:
    """The logs of the blocks mined so far. They hold all that the venues decode, and no trader's address."""

    def __init__(
        self,
        events: Sequence[PoolEvent],
        pools: Mapping[str, PlayedPool],
        contracts: Mapping[str, Address],
        shift_s: int,
    ) -> None:
        self._events = events
        self._pools = pools
        self._contracts = contracts
        self._shift_s = shift_s
        self._blocks: list[_Block] = []

    def add(self, number: int, time: int, launched: Sequence[PlayedPool], events: range) -> None:
        """Give a block its launches, and the events at these positions in the recording."""
        self._blocks.append(_Block(number, time, launched, events))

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
        return [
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

    def _candidates(
        self, blocks: Sequence[_Block], emitters: set[str], topics: Sequence[set[str]]
    ) -> list[Sequence[int]]:
        """For each block, the events that may match. Most of those that cannot are never turned into logs."""
        swaps = not topics or not topics[0] or bool(topics[0] & _SWAP_TOPICS)
        if swaps and not emitters:
            return [block.events for block in blocks]
        ids = topics[1] if len(topics) > 1 else set()
        pools = {
            source
            for source, played in self._pools.items()
            if (not emitters or played.holder in emitters)
            and (not ids or played.pool.venue != "v4" or played.pool.id in ids)
        }
        events = self._events
        return [
            [at for at in block.events if events[at].pool in pools and (swaps or events[at].kind != "swap")]
            if pools
            else ()
            for block in blocks
        ]

    def _entries(self, block: _Block, positions: Sequence[int]) -> Iterator[tuple[int, int, _LogEntry]]:
        for index, played in enumerate(block.launched):
            if entry := self._launch(played):
                yield index, block.time, entry
        for position in positions:
            event = self._events[position]
            # A V2 event is two logs.
            first = len(block.launched) + 2 * (position - block.events.start)
            for index, entry in enumerate(_logged(self._pools[event.pool], event), first):
                yield index, event.time + self._shift_s, entry

    def _launch(self, played: PlayedPool) -> _LogEntry | None:
        pool, opening = played.pool, played.recorded.opening
        token0, token1, at = abi.word(pool.token0), abi.word(pool.token1), int(pool.id, 16)
        if pool.venue == "v2":
            return _LogEntry(self._contracts["v2_factory"], (v2.PAIR_CREATED, token0, token1), (at, 0))
        if pool.venue == "v3":
            topics = v3.POOL_CREATED, token0, token1, abi.word(pool.fee)
            return _LogEntry(self._contracts["v3_factory"], topics, (pool.tick_spacing, at))
        if pool.venue == "pons":
            topics = pons.TOKEN_LAUNCHED, token1, abi.word(at), _NOBODY
            return _LogEntry(PLAYER, topics, (int(pool.token0, 16), 0, 0))
        # A V4 pool that has no opening state is announced by its own first event.
        return _initialized(played, opening.sqrt_price_x96, opening.tick) if opening else None


def _logged(played: PlayedPool, event: PoolEvent) -> tuple[_LogEntry, ...]:
    """The logs that the event's venue decodes to this event."""
    at, amount0, amount1 = played.pool.id, event.amount0, event.amount1
    after = event.sqrt_price_x96, event.liquidity, event.tick
    match event.venue, event.kind:
        case "v4", "swap":
            return (
                _LogEntry(played.holder, (v4.SWAP, at, _NOBODY), (-amount0, -amount1, *after, event.fee)),
            )
        case "v3", "swap":
            return (_LogEntry(at, (v3.SWAP, _NOBODY, _NOBODY), (amount0, amount1, *after)),)
        case "pons", _ if amount1 > 0:
            return (_LogEntry(at, (pons.SELL, _NOBODY, _NOBODY), (amount1, -amount0, 0, 0)),)
        case "pons", _:
            return (_LogEntry(at, (pons.BUY, _NOBODY, _NOBODY), (amount0, -amount1, 0, 0)),)
        case "v2", _:
            return _of_pair(at, event)
        case "v4", "open":
            return (_initialized(played, event.sqrt_price_x96, event.tick),)
        case "v3", "open":
            return (_LogEntry(at, (v3.INITIALIZE,), (event.sqrt_price_x96, event.tick)),)
        case "v4", _:
            change = event.tick_lower, event.tick_upper, event.liquidity, 0
            return (_LogEntry(played.holder, (v4.MODIFY_LIQUIDITY, at, _NOBODY), change),)
    position = _NOBODY, abi.word(event.tick_lower), abi.word(event.tick_upper)
    if event.liquidity > 0:
        return (_LogEntry(at, (v3.MINT, *position), (0, event.liquidity, amount0, amount1)),)
    return (_LogEntry(at, (v3.BURN, *position), (-event.liquidity, -amount0, -amount1)),)


def _of_pair(at: Address, event: PoolEvent) -> tuple[_LogEntry, ...]:
    sync = _LogEntry(at, (v2.SYNC,), (event.reserve0, event.reserve1))
    paid = max(event.amount0, 0), max(event.amount1, 0)
    taken = max(-event.amount0, 0), max(-event.amount1, 0)
    if event.kind == "sync":
        return (sync,)
    if event.kind == "swap":
        return sync, _LogEntry(at, (v2.SWAP, _NOBODY, _NOBODY), paid + taken)
    if any(taken):
        return sync, _LogEntry(at, (v2.BURN, _NOBODY, _NOBODY), taken)
    return sync, _LogEntry(at, (v2.MINT, _NOBODY), paid)


def _initialized(played: PlayedPool, sqrt_price: int, tick: int) -> _LogEntry:
    pool = played.pool
    topics = v4.INITIALIZE, pool.id, abi.word(pool.token0), abi.word(pool.token1)
    return _LogEntry(
        played.holder, topics, (pool.fee, pool.tick_spacing, int(pool.hooks, 16), sqrt_price, tick)
    )


def _number(tag: str | None, head: int) -> int:
    if tag in (None, "latest", "pending", "safe", "finalized"):
        return head
    return 0 if tag == "earliest" else int(str(tag), 16)


def _choices(given: str | list[str] | None) -> set[str]:
    """The values that match. None at all means any."""
    return {one.lower() for one in ([given] if isinstance(given, str) else given or ())}


def _fits(topics: tuple[str, ...], wanted: Sequence[set[str]]) -> bool:
    return all(at < len(topics) and topics[at] in some for at, some in enumerate(wanted) if some)
