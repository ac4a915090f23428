"""One turn's use of the tools: checks each call, keeps to the limits, and records it."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import structlog
from pydantic import ValidationError

from canonical import Json
from chain.errors import MarketOutageError, NoRouteError
from harnesses.environment import scrub
from harnesses.tools import MAX_ARGUMENT_BYTES, MAX_TOOL_REPLY_BYTES, NOT_AN_OBJECT, Tool
from referee.core.errors import RefusalError
from referee.core.text import clean
from referee.core.tools import ToolReply

AnswerTool: TypeAlias = Callable[[str, Any], Awaitable[ToolReply]]
"""Takes a tool's name and its checked argument model."""

log = structlog.get_logger()


@dataclass(frozen=True)
class ToolCall:
    """One call and the reply that the bot got."""

    name: str
    arguments: Json
    reply: Json
    seconds: float

    @property
    def ok(self) -> bool:
        return "error" not in self.reply


class ToolSession:
    """The `Tools` of one turn."""

    def __init__(self, tools: Sequence[Tool], max_calls: int, answer_tool: AnswerTool) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.calls: list[ToolCall] = []
        self.shown: set[str] = set()
        self.over_limit = False
        self.market_outage = False
        self.waited_s = 0.0
        """How long at least one call was waiting for us."""
        self._max_calls = max_calls
        self._answer_tool = answer_tool
        self._counts: Counter[str] = Counter()
        self._pending: set[asyncio.Task[Json]] = set()
        self._counted_until = 0.0
        self._closed = False

    async def call(self, name: str, arguments: Json) -> Json:
        if self._closed:
            return {"error": "This turn is over."}
        if self._counts.total() >= self._max_calls:
            reply = {"error": f"This turn allows {self._max_calls} tool calls. The turn is lost."}
            if not self.over_limit:
                self.calls.append(ToolCall(clean(name, 60), {}, reply, 0.0))
            self.over_limit = True
            return reply
        self._counts[name] += 1
        arguments = scrub(arguments, ())
        # A task of its own, so that the turn's end can stop a call that came over HTTP.
        task = asyncio.create_task(self._recorded(name, arguments, self._counts[name]))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        await asyncio.wait([task])
        return {"error": "This turn is over."} if task.cancelled() else task.result()

    async def close(self) -> None:
        """End the turn: calls still waiting are dropped, and later ones refused."""
        self._closed = True
        for task in self._pending:
            task.cancel()
        if self._pending:
            await asyncio.wait(self._pending)

    async def _recorded(self, name: str, arguments: Json, count: int) -> Json:
        began = time.monotonic()
        reply = ToolReply({"error": "The turn ended before the reply."})
        try:
            if len(json.dumps(arguments, default=str)) > MAX_ARGUMENT_BYTES:
                arguments, reply = {}, _error(f"The arguments are longer than {MAX_ARGUMENT_BYTES} bytes.")
            else:
                reply = await self._answer(name, arguments, count)
            self.shown |= reply.shown
            return reply.body
        finally:
            ended = time.monotonic()
            self.waited_s += ended - max(began, self._counted_until)
            self._counted_until = ended
            self.calls.append(ToolCall(clean(name, 60), arguments, reply.body, ended - began))

    async def _answer(self, name: str, arguments: Json, count: int) -> ToolReply:
        if not (tool := self.tools.get(name)):
            return _error(f"There is no tool {name[:60]!r}. You have: {', '.join(self.tools) or 'none'}.")
        if count > tool.max_calls:
            return _error(f"{name} answers {tool.max_calls} calls a turn, and they are used.")
        if NOT_AN_OBJECT in arguments:
            return _error("The arguments must be one JSON object.")
        try:
            # Many models send null for an argument that they mean to leave out.
            given = {key: value for key, value in arguments.items() if value is not None}
            checked = tool.arguments.model_validate(given)
        except ValidationError as error:
            return _error(_explain(error))
        try:
            reply = await self._answer_tool(name, checked)
        except (RefusalError, NoRouteError) as error:
            return _error(str(error))
        except Exception as error:
            # A fault in the referee is recorded as an outage, as when the node is down.
            if not isinstance(error, MarketOutageError):
                log.exception("a tool failed", tool=name)
            self.market_outage = True
            return ToolReply(
                {"error": "The market is out of reach: an outage, not your error.", "outage": True}
            )
        if len(json.dumps(reply.body, ensure_ascii=False).encode()) > MAX_TOOL_REPLY_BYTES:
            return _error(f"The reply would be longer than {MAX_TOOL_REPLY_BYTES} bytes. Ask for less.")
        return reply


def _error(message: str) -> ToolReply:
    return ToolReply({"error": clean(message, 500)})


def _explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, one['loc'])) or 'arguments'}: {one['msg'].removeprefix('Value error, ')}"
        for one in error.errors(include_url=False)[:5]
    )
