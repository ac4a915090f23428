"""A loopback JSON-RPC proxy that gives a sandbox the limits and faults of a strict public node.

    async with Proxy(sandbox.url, Limits.measured(rate=100)) as proxy:
        profile = proxy.profile(sandbox.profile)

`proxy.limits` may be changed at any time. `proxy.faults` is a queue of answers for the next requests.
"""

import asyncio
import json
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from fractions import Fraction

import aiohttp
from aiohttp import web

from chain import abi

NODE_INTERFACE = abi.address(0xC8)
GAS_PRICE_ORACLE = "0x420000000000000000000000000000000000000f"
HTML = "<!DOCTYPE html><title>Attention Required! | Cloudflare</title>"
_BLOCK_PARAMETER = {
    "eth_call": 1,
    "eth_simulateV1": 1,
    "eth_createAccessList": 1,
    "eth_estimateGas": 1,
    "eth_getCode": 1,
    "eth_getBalance": 1,
    "eth_getTransactionCount": 1,
    "eth_getStorageAt": 2,
    "eth_getProof": 2,
}


@dataclass
class Limits:
    """None, 0 and empty mean that a limit is off."""

    rate: float | None = None
    """A second, with room for a burst of `burst`."""
    burst: float = 3
    counts_calls: bool = False
    """Each call of a batch counts against the rate."""
    throttle_as: tuple[str, ...] = ("429", "json_429", "403")
    """The faults that a throttled request gets, in turn."""
    throttle_every: int = 0
    """Every nth request is throttled whatever the rate, as on a shared address."""
    batch: int | None = None
    log_spans: tuple[int, int, int] | None = None
    """With no address; with several values in a position; with one value in each."""
    log_results: int | None = None
    zero_log_times: bool = False
    state_s: int | None = None
    lag_blocks: int = 0
    lag_every: int = 1
    """Every nth request goes to a backend that is `lag_blocks` behind."""
    lag_spares_head: bool = False
    """The lagging backend never answers for the latest block."""
    head: int | None = None
    """The head stands still at this block."""
    changed_hashes: set[int] = field(default_factory=set)
    missing: tuple[str, ...] = ()
    gas_for_l1: int | None = None
    """Arbitrum's NodeInterface answers with this for each byte of calldata, plus 100 bytes."""
    op_wei_per_byte: int | None = None
    simulates_l1_gas: bool = False
    """As on Nitro, `eth_simulateV1` takes that L1 gas out of each call's limit and counts it in `gasUsed`."""
    gas_refund: Fraction = Fraction(0)
    """The share of its gas that a simulated sender gets back, unseen in `gasUsed`."""
    traces_transfers: bool = True
    reverse_batches: bool = False
    delay_s: float = 0

    @classmethod
    def measured(cls, **changes):
        """Robinhood Chain's public node, as reported."""
        reported = {
            "rate": 3,
            "batch": 100,
            "log_spans": (30_000, 100_000, 10_000_000),
            "log_results": 10_000,
            "zero_log_times": True,
            "state_s": 540,
            "missing": ("eth_createAccessList", "debug_traceCall"),
            "gas_for_l1": 0,
            "reverse_batches": True,
        }
        return cls(**reported | changes)


class RefusedError(Exception):
    def __init__(self, code, message):
        self.error = {"code": code, "message": message}


class Proxy:
    """`upstream` is a loopback URL, or an async function from (method, params) to a reply's members."""

    def __init__(self, upstream, limits=None):
        self.limits = limits or Limits()
        self.faults = deque()
        """429, json_429, 403, html, 500, drop, lose_id, garbage, or an HTTP status and a JSON-RPC error."""
        self.down = None
        """A fault for every request."""
        self.requests = self.throttled = 0
        self.methods = Counter()
        self.seen = deque(maxlen=10_000)
        """The (method, params) of the latest calls that were served."""
        self.upstream = upstream
        self._allowance, self._filled_at = self.limits.burst, time.monotonic()

    async def __aenter__(self):
        app = web.Application(client_max_size=5 * 2**20)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._session = aiohttp.ClientSession()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def profile(self, profile, **rpc):
        """`profile`, pointed at this proxy, at its rate and with its L1 fee."""
        limits = self.limits
        l1_fee = "arbitrum" if limits.gas_for_l1 is not None else "op" if limits.op_wei_per_byte else "none"
        settings = {
            "urls": [self.url],
            "requests_per_s": limits.rate,
            "backoff_s": 0.75 / (limits.rate or 100),
        }
        return profile.with_rpc(**settings | rpc).model_copy(update={"l1_fee": l1_fee})

    async def _serve(self, request):
        body = await request.json()
        calls = body if isinstance(body, list) else [body]
        limits = self.limits
        self.requests += 1
        number = self.requests
        fault = self.down or (self.faults.popleft() if self.faults else None)
        if "python" in request.headers.get("User-Agent", "python").lower():
            fault = "403"
        if not fault and not self._within_rate(len(calls) if limits.counts_calls else 1):
            fault = limits.throttle_as[self.throttled % len(limits.throttle_as)]
            self.throttled += 1
        if fault and fault != "lose_id":
            return _fault(fault, request, body)
        if limits.batch and len(calls) > limits.batch:
            return web.json_response(
                {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "batch too large"}}
            )
        await asyncio.sleep(limits.delay_s)
        head = await self._header("latest")
        height = int(head["number"], 16) if limits.head is None else limits.head
        behind = height - limits.lag_blocks * (number % limits.lag_every == 0)
        replies = await asyncio.gather(*(self._answer(call, head, height, max(0, behind)) for call in calls))
        replies = replies[::-1] if limits.reverse_batches else replies
        if fault == "lose_id":
            return web.json_response(replies[1:])
        return web.json_response(replies if isinstance(body, list) else replies[0])

    def _within_rate(self, cost):
        limits, now = self.limits, time.monotonic()
        if limits.throttle_every and self.requests % limits.throttle_every == 0:
            return False
        if not limits.rate:
            return True
        self._allowance = min(limits.burst, self._allowance + (now - self._filled_at) * limits.rate)
        self._filled_at = now
        if self._allowance < cost:
            return False
        self._allowance -= cost
        return True

    async def _answer(self, call, head, height, behind):
        method, params = call["method"], list(call.get("params", []))
        self.methods[method] += 1
        self.seen.append((method, params))
        try:
            if method in self.limits.missing:
                raise RefusedError(-32601, f"the method {method} does not exist/is not available")
            if method == "eth_getLogs":
                reply = await self._logs(params[0], behind)
            elif method == "eth_getBlockByNumber":
                reply = {"result": await self._block(params[0], height, behind)}
            elif method in _BLOCK_PARAMETER:
                reply = await self._state(method, params, head, behind)
            else:
                reply = await self._forward(method, params)
        except RefusedError as refusal:
            reply = {"error": refusal.error}
        return reply | {"jsonrpc": "2.0", "id": call["id"]}

    async def _block(self, tag, height, behind):
        if tag == "latest":
            number = height if self.limits.lag_spares_head else behind
        elif (number := int(tag, 16)) > behind:
            return None
        header = await self._header(hex(number))
        return (
            header | {"hash": abi.keccak(header["hash"])} if number in self.limits.changed_hashes else header
        )

    async def _state(self, method, params, head, behind):
        limits, at = self.limits, _BLOCK_PARAMETER[method]
        tag = params[at] if len(params) > at else "latest"
        if isinstance(tag, str) and tag.startswith("0x"):
            if int(tag, 16) > behind:
                raise RefusedError(
                    -32000,
                    "header not found" if self.requests % 2 else f"unsupported block number {int(tag, 16)}",
                )
            if limits.state_s is not None and tag != head["number"]:
                header = await self._header(tag)
                if int(head["timestamp"], 16) - int(header["timestamp"], 16) > limits.state_s:
                    raise RefusedError(-32000, f"historical state {header['hash'][2:]} is not available")
        to = params[0].get("to") if method == "eth_call" else None
        if to == NODE_INTERFACE and limits.gas_for_l1 is not None:
            assert params[0]["data"].startswith("0x77d488a2")
            *_, data = abi.decode(["address", "bool", "bytes"], params[0]["data"][10:])
            answer = [limits.gas_for_l1 * (len(data) + 100), int(head["baseFeePerGas"], 16), 0]
            return {"result": "0x" + abi.encode(["uint256"] * 3, answer).hex()}
        if to == GAS_PRICE_ORACLE and limits.op_wei_per_byte:
            assert params[0]["data"].startswith("0x49948e0e")
            (data,) = abi.decode(["bytes"], params[0]["data"][10:])
            return {"result": abi.word(limits.op_wei_per_byte * (len(data) + 68))}
        if method == "eth_simulateV1" and (
            limits.simulates_l1_gas or limits.gas_refund or not limits.traces_transfers
        ):
            return await self._simulate_as_nitro(*params)
        return await self._forward(method, params)

    async def _simulate_as_nitro(self, request, tag):
        """The sandbox takes gas at the base fee. A lower base fee stands in for a refund."""
        limits, request = self.limits, json.loads(json.dumps(request))
        request["traceTransfers"] = limits.traces_transfers and request.get("traceTransfers", False)
        added = []
        for block in request["blockStateCalls"]:
            for call in block["calls"]:
                size = len(call.get("data", "0x")) // 2 - 1
                added.append(limits.simulates_l1_gas and limits.gas_for_l1 * (size + 100))
                if "gas" in call:
                    call["gas"] = hex(int(call["gas"], 16) - added[-1])
                    call["gasPrice"] = hex(int(int(call["gasPrice"], 16) * (1 - limits.gas_refund)))
                    block["blockOverrides"]["baseFeePerGas"] = call["gasPrice"]
        reply = await self._forward("eth_simulateV1", [request, tag])
        answers = (answer for block in reply.get("result", ()) for answer in block["calls"])
        for answer, l1_gas in zip(answers, added, strict=False):
            answer["gasUsed"] = hex(int(answer["gasUsed"], 16) + l1_gas)
        return reply

    async def _logs(self, query, behind):
        limits = self.limits
        first, last = int(query["fromBlock"], 16), int(query["toBlock"], 16)
        if limits.log_spans:
            several = any(
                isinstance(one, list) and len(one) > 1
                for one in (query.get("address"), *query.get("topics", ()))
            )
            kind = 0 if not query.get("address") else 1 if several else 2
            if last - first + 1 > limits.log_spans[kind]:
                advice = (", or add an address filter", ", or send one value per position", "")[kind]
                raise RefusedError(
                    -32602,
                    f"query spans {last - first + 1} blocks ({first} to {last}), but only "
                    f"{limits.log_spans[kind]} are allowed for this request; narrow the block range{advice}",
                )
        # A backend that is behind leaves out what it lacks, and does not say so.
        if first > behind:
            return {"result": []}
        reply = await self._forward("eth_getLogs", [query | {"toBlock": hex(min(last, behind))}])
        if limits.log_results and len(reply.get("result", ())) > limits.log_results:
            raise RefusedError(-32000, f"logs matched by query exceeds limit of {limits.log_results}")
        if limits.zero_log_times and "result" in reply:
            reply["result"] = [log | {"blockTimestamp": "0x0"} for log in reply["result"]]
        return reply

    async def _header(self, tag):
        return (await self._forward("eth_getBlockByNumber", [tag, False]))["result"]

    async def _forward(self, method, params):
        if callable(self.upstream):
            return await self.upstream(method, params)
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        async with self._session.post(self.upstream, json=call) as response:
            return json.loads(await response.read())


def _fault(fault, request, body):
    if isinstance(fault, tuple):
        return web.json_response({"jsonrpc": "2.0", "id": None, "error": fault[1]}, status=fault[0])
    if fault == "json_429":
        error = {"jsonrpc": "2.0", "error": {"code": 429, "message": "Too Many Requests"}}
        return web.json_response(
            [error | {"id": call["id"]} for call in body]
            if isinstance(body, list)
            else error | {"id": body["id"]}
        )
    if fault == "drop":
        request.transport.abort()
    if fault in ("403", "html"):
        return web.Response(status=403 if fault == "403" else 200, text=HTML, content_type="text/html")
    if fault in ("garbage", "drop"):
        return web.Response(body=b'{"jsonrpc": "2.0", "resu\xff')
    return web.Response(status=int(fault), text="Too Many Requests" if fault == "429" else "Bad Gateway")
