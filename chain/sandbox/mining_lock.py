"""Keeps readers away from the node while it mines.

Asked about its head block while it mines the next, anvil answers from the next block's state. On a wall
clock that would now and then put a wrong price into a fill.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

from chain.sandbox.errors import SandboxError

_PATIENCE_S = 30
_CHUNK = 2**18


class MiningLock:
    """Relays bytes without reading them. A request lasts from its first byte to its answer's first."""

    def __init__(self) -> None:
        self._open = asyncio.Event()
        self._open.set()
        self._quiet = asyncio.Event()
        self._quiet.set()
        self._asking: set[asyncio.StreamWriter] = set()
        self._relays: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Hold new requests back, and wait for the answers to those under way."""
        self._open.clear()
        try:
            if self._asking:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._quiet.wait(), _PATIENCE_S)
                # A stalled client is disconnected, so that it cannot get a wrong answer.
                for client in list(self._asking):
                    client.transport.abort()
                    self._answered(client)
            yield
        finally:
            self._open.set()
        # Lets those who waited in, before the next block of a long advance takes the lock again.
        await asyncio.sleep(0)

    @asynccontextmanager
    async def serving(self, node_url: str, port: int) -> AsyncIterator[str]:
        """Relay a loopback port to the node, and yield its URL."""

        def accept(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
            relay = asyncio.create_task(self._relay(requests, client, urlsplit(node_url).port))
            self._relays.add(relay)
            relay.add_done_callback(self._relays.discard)

        try:
            server = await asyncio.start_server(accept, "127.0.0.1", port, limit=_CHUNK)
        except OSError as error:
            raise cannot_listen(port, error) from None
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

    async def _relay(
        self, requests: asyncio.StreamReader, client: asyncio.StreamWriter, node_port: int | None
    ) -> None:
        with suppress(OSError), closing(client), ExitStack() as stack:
            stack.callback(self._answered, client)
            answers, node = await asyncio.open_connection("127.0.0.1", node_port, limit=_CHUNK)
            stack.callback(node.close)
            answering = asyncio.create_task(self._pass_answers(answers, client))
            stack.callback(answering.cancel)
            await self._pass_requests(requests, client, node)

    async def _pass_requests(
        self, requests: asyncio.StreamReader, client: asyncio.StreamWriter, node: asyncio.StreamWriter
    ) -> None:
        while chunk := await requests.read(_CHUNK):
            while client not in self._asking and not self._open.is_set():
                await self._open.wait()
            self._asking.add(client)
            self._quiet.clear()
            await _pass(chunk, node)

    async def _pass_answers(self, answers: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await answers.read(_CHUNK):
                self._answered(client)
                await _pass(chunk, client)
        client.close()

    def _answered(self, client: asyncio.StreamWriter) -> None:
        self._asking.discard(client)
        if not self._asking:
            self._quiet.set()


def cannot_listen(port: int, error: OSError) -> SandboxError:
    why = os.strerror(error.errno or 0)
    return SandboxError(f"the sandbox cannot listen on port {port}: {why}; choose another")


async def _pass(chunk: bytes, to: asyncio.StreamWriter) -> None:
    if to.is_closing():  # uvloop would raise RuntimeError.
        raise ConnectionResetError
    to.write(chunk)
    await to.drain()
