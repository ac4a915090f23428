"""The endpoint of a sandbox that plays a recording: it answers for logs itself, and passes on the rest."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiohttp import web
from pydantic_core import from_json, to_json

from chain.sandbox.errors import SandboxError
from chain.sandbox.playing.logs import MOST_EVENTS, TooManyLogsError

_Logs = Callable[[Mapping[str, Any]], list[dict[str, Any]]]
_JSON = "application/json"
_MOST_REQUEST_BYTES = 2**28


@asynccontextmanager
async def serving(node_url: str, logs: _Logs, port: int) -> AsyncIterator[str]:
    """Listen on a loopback port, and yield its URL."""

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
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                why = os.strerror(error.errno or 0)
                raise SandboxError(
                    f"the sandbox cannot listen on port {port}: {why}; choose another"
                ) from None
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


def _wants_logs(asked: object) -> bool:
    return isinstance(asked, dict) and asked.get("method") == "eth_getLogs"


def _reply(asked: Any, logs: _Logs) -> dict[str, Any]:
    reply = {"jsonrpc": "2.0", "id": asked.get("id")}
    try:
        return reply | {"result": logs(asked["params"][0])}
    except TooManyLogsError:
        error = {"code": -32005, "message": f"query returned more than {MOST_EVENTS} results"}
    except (AttributeError, LookupError, TypeError, ValueError):
        error = {"code": -32602, "message": "expected a filter with block numbers, addresses and topics"}
    return reply | {"error": error}
