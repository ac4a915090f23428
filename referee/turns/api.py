"""A turn's tools over HTTP and MCP. Each request needs that turn's bearer token."""

import asyncio
import importlib
import json
import re
from collections.abc import AsyncIterator, MutableMapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from socket import socket
from typing import Any

from aiohttp import web

from harnesses.tools import read_arguments
from referee.http import LOOPBACK, http_url, identify, listen, reserve
from referee.turns.session import ToolSession
from referee.turns.turns import Turns

PREFIX = "/tools"
MAX_BODY_BYTES = 64_000
_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


def serve(
    turns: Turns, host: str, port: int | socket, *, public: bool = False
) -> AbstractAsyncContextManager[str]:
    """Serve the tools with no other route beside them."""
    app = web.Application()
    app.add_routes(routes(turns))
    return listen(app, host, port, public=public)


@asynccontextmanager
async def open_turns(
    workdir: Path, dotenvs: Sequence[Path], home: Path | None = None
) -> AsyncIterator[Turns]:
    """Take turns without a referee, with the tools served on loopback."""
    with reserve(0) as port:
        turns = Turns(workdir, dotenvs=dotenvs, tools_url=http_url(*port.getsockname()) + PREFIX, home=home)
        try:
            async with serve(turns, LOOPBACK, port):
                yield turns
        finally:
            await turns.close()


def routes(turns: Turns) -> list[web.RouteDef]:
    def opened(request: web.Request) -> ToolSession:
        # MCP requires this check, so that a web page cannot reach the tools through its reader's browser.
        if not all(map(_LOCAL_ORIGIN.fullmatch, request.headers.getall("Origin", ()))):
            error = "The tools do not answer web pages of other sites. Send no `Origin` header."
            raise web.HTTPForbidden(text=json.dumps({"error": error}), content_type="application/json")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (session := turns.session(token.strip())):
            error = "Send `Authorization: Bearer $REFEREE_TOKEN`. A token lasts for its one turn."
            raise web.HTTPUnauthorized(
                text=json.dumps({"error": error}),
                content_type="application/json",
                headers={"WWW-Authenticate": "Bearer"},
            )
        identify(request, token.strip())
        return session

    async def list_tools(request: web.Request) -> web.Response:
        return web.json_response({"tools": [tool.definition for tool in opened(request).tools.values()]})

    async def call_tool(request: web.Request) -> web.Response:
        session = opened(request)
        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        arguments = read_arguments(body.decode("utf-8-sig", errors="replace"))
        return web.json_response(await session.call(request.match_info["name"], arguments))

    async def mcp(request: web.Request) -> web.Response:
        session = opened(request)
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        return await _answer_mcp(session, request, await request.clone(client_max_size=MAX_BODY_BYTES).read())

    return [
        web.get(PREFIX, list_tools),
        web.route("*", f"{PREFIX}/mcp", mcp),
        web.post(PREFIX + "/{name}", call_tool),
    ]


async def _answer_mcp(session: ToolSession, request: web.Request, body: bytes) -> web.Response:
    """The SDK speaks only ASGI. In its stateless JSON mode, one request is one call of the application."""
    await asyncio.to_thread(importlib.import_module, "mcp.server.streamable_http_manager")
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[MutableMapping[str, Any]] = []

    async def send(message: MutableMapping[str, Any]) -> None:
        sent.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
    application = StreamableHTTPSessionManager(_mcp_server(session), json_response=True, stateless=True)
    async with application.run():
        await application.handle_request(scope, incoming.get, send)
    start, *parts = sent
    return web.Response(
        status=start["status"],
        headers=[(name.decode(), value.decode()) for name, value in start["headers"]],
        body=b"".join(part.get("body", b"") for part in parts),
    )


def _mcp_server(session: ToolSession) -> Any:
    import mcp_types as types
    from mcp.server.lowlevel import Server

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        definitions = [tool.definition for tool in session.tools.values()]
        return types.ListToolsResult(
            tools=[
                types.Tool(name=one["name"], description=one["description"], input_schema=one["parameters"])
                for one in definitions
            ]
        )

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await session.call(params.name, read_arguments(json.dumps(params.arguments or {})))
        text = types.TextContent(type="text", text=json.dumps(reply, ensure_ascii=False))
        return types.CallToolResult(content=[text], is_error="error" in reply)

    return Server("referee", on_list_tools=list_tools, on_call_tool=call_tool)
