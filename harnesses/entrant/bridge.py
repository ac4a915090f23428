"""One tool that sends a signed request, and the stdio MCP server that offers it."""

import json
from typing import Any, Literal

from pydantic import Field, ValidationError

from canonical import Json
from harnesses.entrant.client import EntrantClient
from harnesses.entrant.errors import EntrantError
from harnesses.tools import Arguments

TOOL = "request"
DESCRIPTION = "Send one HTTP request to the referee, signed with your key. `GET /` explains the rest."


class Request(Arguments):
    method: Literal["GET", "POST"] = "GET"
    path: str = Field(default="/", max_length=2000, description="Such as /, with any query string")
    body: dict[str, Any] | str | None = Field(default=None, description="A POST's JSON object")


async def send(client: EntrantClient, request: Request) -> Json:
    """The reply's `status` and `body`, or an `error` if there was no reply."""
    try:
        reply = await client.request(request.method, request.path, request.body)
    except EntrantError as error:
        return {"error": str(error)}
    return {"status": reply.status, "body": reply.body}


async def serve_stdio(client: EntrantClient) -> None:
    """Answer one MCP client until it hangs up. The key stays in this process."""
    import mcp_types as types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        tool = types.Tool(name=TOOL, description=DESCRIPTION, input_schema=Request.model_json_schema())
        return types.ListToolsResult(tools=[tool])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await _answer(client, params.name, params.arguments or {})
        text = types.TextContent(type="text", text=json.dumps(reply, ensure_ascii=False))
        return types.CallToolResult(content=[text], is_error=reply.get("status") != 200)

    instructions = f"Trade paper money at the referee {client.url}. Begin with `{TOOL}`: GET /."
    server = Server("referee", instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


async def _answer(client: EntrantClient, name: str, arguments: Json) -> Json:
    if name != TOOL:
        return {"error": f"The one tool is `{TOOL}`."}
    try:
        request = Request.model_validate(arguments)
    except ValidationError as error:
        first = error.errors()[0]
        return {"error": f"`{first['loc'][0]}`: {first['msg']}"}
    return await send(client, request)
