"""Answers `eth_getLogs` from the recording, so readers see every recorded swap and none of the player's."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web
from pydantic_core import from_json, to_json

from chain.faults import RpcError
from chain.sandbox.mining_lock import cannot_listen
from chain.sandbox.venues.played import PlayedPool
from chain.sandbox.venues.played_logs import SWAP_TOPICS, LogEntry, event_logs, launch_log
from chain.venues import PoolEvent

MOST_EVENTS = 10_000
"""In an answer that covers more than one block."""
_Logs = Callable[[Mapping[str, Any]], list[dict[str, Any]]]
_JSON = "application/json"
_MOST_REQUEST_BYTES = 2**28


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
            raise RpcError(-32005, f"query returned more than {MOST_EVENTS} results")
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


@asynccontextmanager
async def serving(node_url: str, logs: _Logs, port: int) -> AsyncIterator[str]:
    """Yield the URL of a loopback endpoint that answers for logs itself, and passes on the rest."""

    async def from_node(body: bytes) -> bytes:
        async with session.post(node_url, data=body, headers={"Content-Type": _JSON}) as response:
            return await response.read()

    async def answer(request: web.Request) -> web.Response:
        body = await request.read()
        try:
            asked = from_json(body) if b"eth_getLogs" in body else None
        except ValueError:
            asked = None
        if _wants_logs(asked):
            reply = to_json(_reply(asked, logs))
        elif isinstance(asked, list):
            others = [one for one in asked if not _wants_logs(one)]
            replies = from_json(await from_node(to_json(others))) if others else []
            # On a thread, so that the event loop can have the node mine the next block meanwhile.
            replies += [await asyncio.to_thread(_reply, one, logs) for one in asked if _wants_logs(one)]
            reply = to_json(replies)
        else:
            reply = await from_node(body)
        return web.Response(body=reply, content_type=_JSON)

    application = web.Application(client_max_size=_MOST_REQUEST_BYTES)
    application.router.add_post("/", answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
    async with session, AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise cannot_listen(port, error) from None
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"


def _wants_logs(asked: object) -> bool:
    return isinstance(asked, dict) and asked.get("method") == "eth_getLogs"


def _reply(asked: Any, logs: _Logs) -> dict[str, Any]:
    reply = {"jsonrpc": "2.0", "id": asked.get("id")}
    try:
        return reply | {"result": logs(asked["params"][0])}
    except RpcError as refusal:
        error = {"code": refusal.code, "message": refusal.message}
    except (AttributeError, LookupError, TypeError, ValueError):
        error = {"code": -32602, "message": "expected a filter with block numbers, addresses and topics"}
    return reply | {"error": error}
