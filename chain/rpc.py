"""A JSON-RPC client that batches, paces, retries and falls back. No URL's key gets into an error."""

import asyncio
import contextlib
import math
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic_core import to_json

from chain.endpoint import AVOID_S, NoAnswerError, OtherChainError, RpcEndpoint, TooWideError
from chain.errors import MarketOutageError, StateLostError
from chain.faults import Fault, RpcError
from chain.priority import Priority, Urgency, current_urgency, priority
from chain.profiles import RpcSettings, origin

if TYPE_CHECKING:
    import aiohttp

__all__ = ["Priority", "Rpc", "RpcError", "priority"]

_IN_FLIGHT = 4
_IN_FLIGHT_FOR_FILLS = 2
_TRIGGERS_SHARE = 1 / 3
_BATCH_BYTES = 1_000_000
_LOGS_IN_BATCH = 8
_GATHER_STEPS, _GATHER_CALLS = 12, 16
"""Callers that woke together reach the client some steps of the event loop apart. It waits this many steps
for them to share a request, unless it has this many calls already."""
_GROW_AFTER = 8
_MIN_TRIES = 4
_CHAIN_ID = '"method":"eth_chainId","params":[]'
_NEVER_NULL = ("eth_getBlockBy", "eth_getLogs", "eth_getCode", "eth_call", "eth_simulate", "eth_create")
_READS = ("eth_get", "eth_call", "eth_simulate", "eth_createAccessList", "eth_blockNumber")


class _Lane(NamedTuple):
    """Calls that may share a batch. Log queries are kept apart, because they would slow the others."""

    urgency: Urgency
    endpoints: tuple[RpcEndpoint, ...]
    logs: bool


@dataclass(eq=False, slots=True)
class _Call:
    method: str
    text: str
    lane: _Lane
    waiters: list[asyncio.Future[Any]]
    asked_at: float
    needs_block: int
    can_narrow: bool
    """It asks for the logs of more than one block."""
    batch_limit: int
    failing_since: float = math.inf
    failures: int = 0

    def settle(self, result: Any = None, error: Exception | None = None) -> None:
        for waiter in self.waiters:
            if waiter.done():
                continue
            if error:
                waiter.set_exception(error)
            else:
                waiter.set_result(result)


class Rpc:
    """A JSON-RPC client. Concurrent calls are sent in batches, the most urgent first."""

    def __init__(self, settings: RpcSettings, chain_id: int | None = None) -> None:
        """With a `chain_id`, an endpoint must answer with that id before it is used, and in every batch."""
        self.requests = 0
        self.calls = 0
        self.settings = settings
        self._chain_id = chain_id
        self._endpoints = tuple(
            RpcEndpoint(url, settings.batch_size, chain_id is None) for url in settings.endpoints()
        )
        self._lanes: dict[_Lane, dict[object, _Call]] = {}
        self._checking: set[RpcEndpoint] = set()
        self._sending: set[asyncio.Task[None]] = set()
        self._open: set[asyncio.Future[Any]] = set()
        self._next_trigger_at = 0.0
        self._wake = asyncio.Event()
        self._dispatcher: asyncio.Task[None] | None = None
        self._session: aiohttp.ClientSession

    async def __aenter__(self) -> Self:
        import aiohttp

        self._session = aiohttp.ClientSession(
            # Cloudflare refuses Python's default agents.
            headers={"User-Agent": "onchain-referee", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=self.settings.timeout_s),
        )
        self._dispatcher = asyncio.create_task(self._dispatch())
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [task for task in (self._dispatcher, *self._sending) if task]
        self._dispatcher = None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for waiter in self._open:
            if not waiter.done():
                waiter.set_exception(MarketOutageError("the RPC client was closed"))
        await self._session.close()

    async def call(self, method: str, params: Any = (), *, needs_block: int = 0, brief: bool = False) -> Any:
        """The call's result. An error answer raises RpcError; no answer raises MarketOutageError.

        Equal reads that are still waiting are sent once and share their result, so do not change it.
        A backend that lacks blocks leaves their logs out without a word. With `needs_block`, the same request
        asks for that block, and the result counts only if it is there. `brief` logs span few blocks.
        """
        if self._dispatcher is None:
            raise MarketOutageError("the RPC client is not open")
        waiter = asyncio.get_running_loop().create_future()
        urgency = current_urgency()
        # Short log queries share the fills' batches: fills need them, and a separate request would be slower.
        rides_along = brief and urgency.level is Priority.FILL
        lane = _Lane(urgency, self._endpoints, method == "eth_getLogs" and not rides_along)
        can_narrow = method == "eth_getLogs" and params[0].get("fromBlock") != params[0].get("toBlock")
        text, limit = _text(method, params), self.settings.batch_size
        self._queue(_Call(method, text, lane, [waiter], monotonic(), needs_block, can_narrow, limit))
        self._open.add(waiter)
        try:
            return await waiter
        finally:
            self._open.discard(waiter)

    def prefer_another(self) -> bool:
        """Pass over the endpoint in use for a while, because it is behind. False if it is the only one."""
        self._choose(self._endpoints).avoided_until = monotonic() + AVOID_S
        return len(self._endpoints) > 1

    def _queue(self, call: _Call) -> None:
        key = call.text if call.method.startswith(_READS) else call
        queued = self._lanes.setdefault(call.lane, {}).setdefault(key, call)
        if queued is not call:
            queued.waiters += call.waiters
            queued.failing_since = min(queued.failing_since, call.failing_since)
            queued.failures = max(queued.failures, call.failures)
        self._wake.set()

    async def _dispatch(self) -> None:
        while True:
            for _ in range(_GATHER_STEPS):
                await asyncio.sleep(0)
                if not 0 < sum(map(len, self._lanes.values())) < _GATHER_CALLS:
                    break
            self._wake.clear()
            wait_s = self._send_what_is_ready()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._wake.wait()

    def _send_what_is_ready(self) -> float | None:
        """Returns the seconds until more could go, or None if that takes a new call or a reply."""
        waits = []
        for lane in sorted(self._lanes, key=lambda lane: lane.urgency.level):
            room = _IN_FLIGHT + _IN_FLIGHT_FOR_FILLS * (lane.urgency.level is Priority.FILL)
            while lane in self._lanes and len(self._sending) < room:
                endpoint, now = self._choose(lane.endpoints), monotonic()
                if endpoint in self._checking:
                    break
                trigger = lane.urgency.level is Priority.TRIGGER
                ready_at = max(endpoint.ready_at, self._next_trigger_at if trigger else 0)
                if ready_at > now:
                    waits.append(ready_at - now)
                    break
                if not endpoint.checked:
                    self._checking.add(endpoint)
                    work = self._check(endpoint)
                elif batch := self._take(lane, endpoint):
                    work = self._send(endpoint, batch, self._confirms_chain(endpoint))
                else:
                    continue
                gap_s = 1 / (self.settings.requests_per_s or math.inf)
                endpoint.ready_at = now + gap_s
                if trigger:
                    self._next_trigger_at = now + gap_s / _TRIGGERS_SHARE
                task = asyncio.create_task(work)
                self._sending.add(task)
                task.add_done_callback(self._sent)
        return min(waits, default=None)

    def _sent(self, task: asyncio.Task[None]) -> None:
        self._sending.discard(task)
        self._wake.set()

    def _choose(self, endpoints: tuple[RpcEndpoint, ...]) -> RpcEndpoint:
        now = monotonic()

        def rank(one: RpcEndpoint) -> tuple[float, float]:
            resting = one.ready_at if one.failures and one.ready_at > now else 0
            return resting, max(one.avoided_until, now)

        return min(endpoints, key=rank)

    def _take(self, lane: _Lane, endpoint: RpcEndpoint) -> list[_Call]:
        waiting = self._lanes.pop(lane)
        # The request may also ask for the chain's id, and for the block that its log queries need.
        added = self._confirms_chain(endpoint) + any(call.needs_block for call in waiting.values())
        limit = max(
            1, min(endpoint.batch_limit - added, _LOGS_IN_BATCH if lane.logs else endpoint.batch_limit)
        )
        batch, size = list[_Call](), 0
        while waiting and size < _BATCH_BYTES:
            key, call = next(iter(waiting.items()))
            limit = min(limit, call.batch_limit)
            if len(batch) >= limit:
                break
            del waiting[key]
            if not all(waiter.done() for waiter in call.waiters):
                batch.append(call)
                size += len(call.text)
        if waiting:
            # Move the lane to the back, so that lanes of one priority take turns.
            self._lanes[lane] = waiting
        return batch

    def _confirms_chain(self, endpoint: RpcEndpoint) -> bool:
        """Whether its batches have room for `eth_chainId`. A URL can pass to another node at any time."""
        return self._chain_id is not None and endpoint.batch_limit > 2

    async def _check(self, endpoint: RpcEndpoint) -> None:
        try:
            endpoint.confirm((await self._post(endpoint, [_CHAIN_ID])).get(0), self._chain_id)
            endpoint.failures, endpoint.failing_since = 0, math.inf
        except NoAnswerError as failure:
            if isinstance(failure, OtherChainError):
                # Retrying cannot help here.
                endpoint.failing_since = -math.inf
                failure.wait_s = AVOID_S * (len(self._endpoints) > 1)
            self._back_off(endpoint, failure)
        finally:
            self._checking.discard(endpoint)

    async def _send(self, endpoint: RpcEndpoint, batch: list[_Call], confirm: bool) -> None:
        unserved = batch
        try:
            replies = await self._replies(endpoint, batch, confirm)
            pairs = zip(batch, replies, strict=True)
            unserved = [call for call, reply in pairs if not self._read(endpoint, call, reply, len(batch))]
            if len(unserved) < len(batch):
                endpoint.failures, endpoint.failing_since = 0, math.inf
            if unserved:
                raise NoAnswerError("is throttling", smaller=True)
        except TooWideError as refusal:
            for call in batch:
                if call.can_narrow:
                    call.settle(error=refusal.error)
                else:
                    self._retry(call, f"{origin(endpoint.url)} {refusal}")
            return
        except NoAnswerError as failure:
            # The node may cap batches, or count each call in one against its rate. One refusal may be chance,
            # and it takes several to show that one call and `eth_chainId` are too many.
            failures = max(endpoint.failures, *(call.failures for call in batch))
            if failure.smaller and failures >= (1 if len(batch) > 1 else 2) and len(batch) + confirm > 1:
                half = (len(batch) + confirm) // 2
                endpoint.batch_limit, endpoint.successes = min(endpoint.batch_limit, half), 0
            for call in unserved:
                self._retry(call, f"{origin(endpoint.url)} {failure}", pause=False)
            self._back_off(endpoint, failure)
            return
        endpoint.successes += 1
        if endpoint.successes % _GROW_AFTER == 0:
            endpoint.batch_limit = min(endpoint.batch_limit * 2, self.settings.batch_size)

    async def _replies(
        self, endpoint: RpcEndpoint, batch: list[_Call], confirm: bool
    ) -> list[dict[str, Any] | None]:
        needed = max(call.needs_block for call in batch) if self.settings.batch_size > 1 else 0
        added = [_CHAIN_ID] * confirm + [_text("eth_getBlockByNumber", [hex(needed), False])] * bool(needed)
        replies = await self._post(endpoint, [*added, *(call.text for call in batch)])
        if confirm:
            endpoint.confirm(replies.get(0), self._chain_id)
        header = replies.get(len(added) - 1, {})
        return [
            header if needed and call.needs_block and not header.get("result") else replies.get(key)
            for key, call in enumerate(batch, len(added))
        ]

    async def _post(self, endpoint: RpcEndpoint, texts: list[str]) -> dict[int, dict[str, Any]]:
        self.requests += 1
        self.calls += len(texts)
        return await endpoint.post(self._session, texts)

    def _read(
        self, endpoint: RpcEndpoint, call: _Call, reply: dict[str, Any] | None, batch_size: int
    ) -> bool:
        """Give a call its result, or queue it for a retry. False if it was throttled."""
        if reply is None or (reply.get("error") is None and reply.get("result") is None):
            # Null answers some methods, but for these it means that the backend is behind.
            if reply is not None and "result" in reply and not call.method.startswith(_NEVER_NULL):
                call.settle(None)
            else:
                self._retry(call, f"{origin(endpoint.url)} gave no result for {call.method}")
            return True
        if reply.get("error") is None:
            call.settle(reply["result"])
            return True
        error = endpoint.error(reply)
        fault = error.fault(call.method)
        others = tuple(one for one in call.lane.endpoints if one is not endpoint)
        if fault is Fault.PASSING:
            endpoint.avoided_until = max(endpoint.avoided_until, monotonic() + 4 * self.settings.backoff_s)
            self._retry(call, str(error))
        elif fault is Fault.TOO_LARGE and batch_size > 1:
            call.batch_limit = batch_size // 2
            self._queue(call)
        elif fault in (Fault.STATE_LOST, Fault.NO_METHOD) and others:
            call.lane = call.lane._replace(endpoints=others)
            self._queue(call)
        elif fault is not Fault.THROTTLED:
            call.settle(error=StateLostError(str(error)) if fault is Fault.STATE_LOST else error)
        return fault is not Fault.THROTTLED

    def _retry(self, call: _Call, problem: str, *, pause: bool = True) -> None:
        now = monotonic()
        call.failing_since = min(call.failing_since, now)
        call.failures += 1
        # A call may have waited in a full queue, so it must also have been tried enough times.
        if now - call.failing_since >= self.settings.patience_s and call.failures >= _MIN_TRIES:
            call.settle(error=MarketOutageError(problem))
        elif pause:
            asyncio.get_running_loop().call_later(self._backoff_s(call.failures), self._queue, call)
        else:
            self._queue(call)

    def _back_off(self, endpoint: RpcEndpoint, failure: NoAnswerError) -> None:
        """Leave an endpoint alone for a while, and give up on calls that no endpoint has served for long."""
        now = monotonic()
        endpoint.failures += 1
        endpoint.failing_since = min(endpoint.failing_since, now)
        endpoint.problem = f"{origin(endpoint.url)} {failure}"
        endpoint.ready_at = max(
            endpoint.ready_at, now + max(failure.wait_s, self._backoff_s(endpoint.failures))
        )
        for lane, waiting in list(self._lanes.items()):
            since = max(one.failing_since for one in lane.endpoints)
            for key, call in list(waiting.items()):
                if since == -math.inf or now - max(since, call.asked_at) >= self.settings.patience_s:
                    call.settle(error=MarketOutageError("; ".join(one.problem for one in lane.endpoints)))
                if all(waiter.done() for waiter in call.waiters):
                    del waiting[key]
            if not waiting:
                del self._lanes[lane]

    def _backoff_s(self, failures: int) -> float:
        return self.settings.backoff_s * (1 << min(failures - 1, 5))


def _text(method: str, params: Any) -> str:
    return f'"method":"{method}","params":{to_json(params).decode()}'
