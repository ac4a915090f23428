"""An anvil process on loopback that cannot outlive us, and the calls that drive it."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from chain.sandbox import packages
from chain.sandbox.errors import RefusedCallError, SandboxError
from chain.sandbox.mining_lock import MiningLock

CHAIN_ID = 31337
BASE_FEE_WEI = 20_000_000
BLOCK_GAS = 50_000_000
"""Also caps an `eth_call`, at geth's default."""

# The shell waits for the end of its stdin, a pipe that only we hold. When we exit, it kills anvil.
_WATCHDOG = '"$@" & exec >&- 2>&-; read -r _; kill -9 $!; wait'
_START_TIMEOUT_S = 120
_BLOCKS_WITH_LOGS = 4
_LONGEST_MESSAGE = 2**20
_ANSWER_TIMEOUT_S = 300


class Node:
    """Calls go out one by one and are never repeated: anvil runs a batch's calls in any order.

    They go over a WebSocket, at a third of the CPU time of HTTP. It limits size, so long ones go by HTTP.
    """

    def __init__(self, url: str, session: aiohttp.ClientSession) -> None:
        self.url = url
        self.mining_lock = MiningLock()
        self.base_fee_wei = BASE_FEE_WEI
        self._session = session
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._asking, self._ids = asyncio.Lock(), itertools.count()

    async def call(self, method: str, *params: Any) -> Any:
        """One JSON-RPC call's result."""
        reply = await self._post(
            {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        )
        return _result(method, reply)

    async def mine(self, time: int) -> None:
        """Mine one block at a Unix time."""
        async with self.mining_lock.hold():
            await self.call("evm_mine", time)
            await self.hold_base_fee()

    async def hold_base_fee(self) -> None:
        """Left alone, the fee would fall by an eighth with each near-empty block."""
        await self.call("anvil_setNextBlockBaseFeePerGas", hex(self.base_fee_wei))

    async def call_in_any_order(self, calls: list[tuple[str, list[Any]]]) -> list[Any]:
        """Make many calls in one request. The results are in the order of the calls."""
        batch = [
            {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
            for method, params in calls
        ]
        replies = sorted(await self._post(batch), key=lambda reply: reply["id"])
        return [_result(method, reply) for (method, _), reply in zip(calls, replies, strict=True)]

    async def _post(self, body: Any) -> Any:
        text = to_json(body).decode()
        try:
            if len(text) > _LONGEST_MESSAGE:
                async with self._session.post(self.url, json=body) as response:
                    return from_json(await response.read())
            async with self._asking:
                self._socket = self._socket or await self._session.ws_connect(self.url, max_msg_size=0)
                await self._socket.send_str(text)
                # The answer to a call whose caller was cancelled may come first.
                while True:
                    reply = await self._socket.receive_json(loads=from_json, timeout=_ANSWER_TIMEOUT_S)
                    if _first_id(reply) in (None, _first_id(body)):
                        return reply
        except (aiohttp.ClientError, aiohttp.WSMessageTypeError, OSError) as error:
            raise SandboxError(f"the sandbox's node stopped answering: {error!r}") from None


@asynccontextmanager
async def start_node(*, genesis_time: int, kept_blocks: int, keeps_logs: bool = True) -> AsyncIterator[Node]:
    """An empty chain that mines only when told to, on a free port.

    Without `keeps_logs` it forgets the transactions, traces and logs of all but its newest blocks.
    """
    options = {
        "host": "127.0.0.1",
        "port": 0,
        "accounts": 0,
        "chain-id": CHAIN_ID,
        "hardfork": "cancun",
        "timestamp": genesis_time,
        "base-fee": BASE_FEE_WEI,
        "gas-limit": BLOCK_GAS,
        "order": "fifo",
        "prune-history": kept_blocks,  # also stops it from spilling old states to disk
    }
    if not keeps_logs:
        options["transaction-block-keeper"] = _BLOCKS_WITH_LOGS
    switches = ["no-mining", "auto-impersonate", "no-priority-fee", "no-cors", "no-create2"]
    switches += ["disable-code-size-limit", "no-request-size-limit"]
    spawning = asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG, "sh", await asyncio.to_thread(packages.anvil)),
        *(f"--{name}={value}" for name, value in options.items()),
        *(f"--{name}" for name in switches),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env={"NO_COLOR": "1"},
        start_new_session=True,  # Ctrl-C is for us: the chain stays up while a window stops
    )
    # Cancelled while it spawns, asyncio would kill the shell alone, and then wait for anvil without end.
    spawned, draining = asyncio.create_task(spawning), None
    try:
        process = await asyncio.shield(spawned)
        assert process.stdout
        url = await _listening_url(process.stdout)
        draining = asyncio.create_task(_drain(process.stdout))
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
            node = Node(url, session)
            await node.call("anvil_setLoggingEnabled", False)
            yield node
    finally:
        process = await spawned
        assert process.stdin
        process.stdin.close()
        await process.wait()
        if draining:
            await draining


async def _listening_url(output: asyncio.StreamReader) -> str:
    said = []
    try:
        async with asyncio.timeout(_START_TIMEOUT_S):
            async for raw in output:
                line = raw.decode(errors="replace").strip()
                if line.startswith("Listening on "):
                    return f"http://{line.split()[-1]}"
                said.append(line)
    except TimeoutError:
        said.append(f"no answer in {_START_TIMEOUT_S} s")
    raise SandboxError(f"the sandbox's node did not start: {' '.join(said[-8:]).strip()}")


async def _drain(output: asyncio.StreamReader) -> None:
    while await output.read(2**16):
        pass


def _first_id(message: Any) -> int | None:
    """Of a call, a batch or the answer to one."""
    return min((one["id"] for one in (message if isinstance(message, list) else [message])), default=None)


def _result(method: str, reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise RefusedCallError(f"the sandbox's node refused {method}: {reply['error'].get('message')}")
    return reply["result"]
