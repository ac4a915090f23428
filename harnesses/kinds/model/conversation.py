"""One turn of a model: asks, answers its tool calls, and stops at a decision, a limit or an outage."""

import asyncio
import time
from collections.abc import Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from canonical import Json
from harnesses.kinds.model.client import Exchange, ModelClient
from harnesses.kinds.model.failures import RAISE_CONTEXT, SMALLEST_CONTEXT
from harnesses.kinds.model.limiter import LimitReachedError, ProviderLimiter
from harnesses.kinds.model.prompt import compact, write_prompt
from harnesses.kinds.model.settings import ModelSettings
from harnesses.kinds.model.structured import decision_schema_for
from harnesses.manifest import Setup
from harnesses.protocol import MAX_REPLY_BYTES, Answer, Grant, ModelCall, Tools
from harnesses.reading import DECIDE as DECIDE
from harnesses.reading import arguments_as_sent, read_answer
from harnesses.tools import read_arguments
from harnesses.usage import broken_limit

_RETRY_PAUSE_S = 0.5
_RETRIED_ONCE = ("unavailable", "unreachable", "provider_timeout")
_LOST_SHARE = 0.2
"""A turn that runs out of time is an outage if queues and failed calls took more than this share of it."""


class _EndError(Exception):
    """Ends the turn with an answer that is not a decision."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Conversation:
    """Used once. The loop is ours, not an agent framework's, so that no retry or repair goes unrecorded."""

    def __init__(
        self, client: ModelClient, limiter: ProviderLimiter, setup: Setup, grant: Grant, deadline: float
    ) -> None:
        self._client, self._limiter, self._setup, self._grant = client, limiter, setup, grant
        self._deadline = deadline
        self._settings = ModelSettings.model_validate(setup.settings)
        self._request_settings = self._settings.for_request(grant.limits.output_tokens)
        self._messages: list[ModelMessage] = []
        self._recorded = 0
        self._calls: list[ModelCall] = []
        self._used_s = 0.0
        self._reply = ""
        self._found: list[str] = []

    async def run(self, turn: Json, tools: Tools) -> Answer:
        try:
            answer = Answer(status="answered", reply=await self._decide(turn, tools))
        except _EndError as end:
            answer = end.answer
        return answer.model_copy(update={"model_calls": self._calls})

    async def _decide(self, turn: Json, tools: Tools) -> str:
        manifest, prompt = self._setup.harness.manifest, write_prompt(self._setup.harness, turn, self._grant)
        self._messages.append(ModelRequest([SystemPromptPart(prompt.system), UserPromptPart(prompt.user)]))
        steps = tool_calls = 0
        while True:
            if steps == self._grant.steps:
                raise self._bot_error("step_limit", f"It had not decided after {steps} model calls.")
            schema = decision_schema_for(manifest, turn, self._found)
            parameters = offered(self._grant.tools, schema, structured=bool(manifest.structured_output))
            response, body, text = await self._ask(parameters)
            steps += 1
            if (decision := self._read(response, body, text)) is not None:
                return decision
            tool_calls += len(response.tool_calls)
            if tool_calls > (most := self._grant.limits.tool_calls):
                raise self._bot_error("tool_call_limit", f"It called tools more than {most} times.")
            returns = [await self._call_tool(call, body, tools) for call in response.tool_calls]
            self._messages.append(ModelRequest(parts=returns))

    def _read(self, response: ModelResponse, body: str, text: str) -> str | None:
        """The decision's text, or None if the model only called tools."""
        decided = [
            arguments_as_sent(call.args, body) for call in response.tool_calls if call.tool_name == DECIDE
        ]
        self._reply = "\n".join(filter(None, [text, *decided]))
        if len(self._reply.encode(errors="replace")) > MAX_REPLY_BYTES:
            self._reply = self._reply[:10_000]
            raise self._bot_error("too_large", "The answer was longer than 1 MB.")
        if response.finish_reason == "length":
            raise self._bot_error("truncated", "The answer was cut off at the limit on output tokens.")
        if response.finish_reason == "content_filter":
            raise self._bot_error("refused", "The model, or its provider's filter, refused to answer.")
        if (written := response.usage.output_tokens) > (most := self._request_settings["max_tokens"]):
            raise self._bot_error("output_limit", f"The answer had {written} tokens; its limit is {most}.")
        if kept := self._cut_context():
            raise self._bot_error(
                "context_limit", f"The server cut the context at {kept} tokens. {RAISE_CONTEXT}"
            )
        if broken := broken_limit(self._calls, self._grant):
            raise self._bot_error(*broken)
        if response.tool_calls and not decided:
            return None
        # Some servers repeat the reasoning as the answer.
        repeats_reasoning = text.strip() == (response.thinking or "").strip()
        reading = read_answer("" if repeats_reasoning else text, decided)
        self._calls[-1] = self._calls[-1].model_copy(update={"unwrapped": reading.unwrapped or None})
        if (count := len(reading.decisions)) > 1:
            raise self._bot_error("two_decisions", f"The answer held {count} decisions; give one.")
        return reading.reply

    def _cut_context(self) -> int | None:
        """The count of input tokens at which the server stopped, although the conversation has grown."""
        counts = [call.input_tokens or 0 for call in self._calls if not call.error]
        if len(counts) < 2 or min(counts[-2:]) < SMALLEST_CONTEXT:
            return None
        # A hosted provider's count may fall when it hands the next request to another of its servers.
        fell = counts[-1] < counts[-2] and not self._client.endpoint.provider.hosted
        return counts[-1] if fell or counts[-1] == counts[-2] else None

    async def _call_tool(self, call: ToolCallPart, body: str, tools: Tools) -> ToolReturnPart:
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._left_s()):
                reply = await tools.call(call.tool_name, read_arguments(arguments_as_sent(call.args, body)))
        except TimeoutError:
            self._used_s += time.monotonic() - began
            raise self._out_of_time() from None
        self._used_s += time.monotonic() - began
        if call.tool_name == "list_tokens":
            self._found += [token["address"] for token in reply.get("tokens", ())]
        return ToolReturnPart(call.tool_name, compact(reply), tool_call_id=call.tool_call_id)

    async def _ask(self, parameters: ModelRequestParameters) -> tuple[ModelResponse, str, str]:
        """One answer, after one retry of a failure and as many waits on a 429 as the deadline allows."""
        failures = throttles = 0
        while True:
            exchange = await self._request(parameters)
            if exchange.response:
                self._messages.append(exchange.response)
                self._recorded = len(self._messages)
                self._used_s += exchange.call.seconds or 0
                return exchange.response, exchange.body, exchange.text
            assert exchange.failure
            if exchange.failure == "context_limit":
                raise self._bot_error("context_limit", "The conversation outgrew the model's context window.")
            if exchange.failure == "malformed_output":
                raise self._bot_error("malformed_output", f"The server could not parse it: {exchange.detail}")
            if exchange.failure == "refused":
                raise self._bot_error("refused", f"The provider's filter refused it: {exchange.detail}")
            if exchange.failure == "provider_timeout" and self._left_s() <= 0:
                self._used_s += 0 if failures else exchange.call.seconds or 0
                raise self._out_of_time()
            if exchange.failure == "rate_limited":
                # The minimum wait grows, so that "retry after 0" cannot cause a flood of requests.
                told = 2.0 ** (throttles + 1) if exchange.retry_after_s is None else exchange.retry_after_s
                self._limiter.pause(self._client.endpoint.model, max(told, 0.05 * 2**throttles))
                throttles += 1
            elif exchange.failure in _RETRIED_ONCE and not failures:
                failures += 1
                await asyncio.sleep(min(_RETRY_PAUSE_S, self._left_s() / 10))
            else:
                raise self._outage(exchange.failure, exchange.detail)

    async def _request(self, parameters: ModelRequestParameters) -> Exchange:
        if self._left_s() <= 0:
            raise self._out_of_time()
        try:
            async with (
                asyncio.timeout(self._left_s()) as queueing,
                self._limiter.slot(self._client.endpoint.model, self._left_s()),
            ):
                queueing.reschedule(None)
                exchange = await self._client.request(
                    self._messages,
                    new=len(self._messages) - self._recorded,
                    settings=self._request_settings,
                    parameters=parameters,
                    seconds=min(self._settings.timeout or self._grant.seconds / 2, self._left_s()),
                    prices=self._grant.prices,
                )
        except LimitReachedError as error:
            raise self._outage("rate_limited", str(error)) from None
        except TimeoutError:
            raise self._outage("rate_limited", "the turn ended in the queue; raise `concurrency`") from None
        self._calls.append(exchange.call)
        self._recorded = len(self._messages)
        return exchange

    def _left_s(self) -> float:
        return self._deadline - time.monotonic()

    def _out_of_time(self) -> _EndError:
        seconds = self._grant.seconds
        answered = any(call.error is None for call in self._calls)
        if answered and self._used_s >= seconds * (1 - _LOST_SHARE):
            return self._bot_error("timeout", f"It had not decided after {seconds:.0f} s.")
        return self._outage("provider_timeout", f"waits and failures used up the turn's {seconds:.0f} s")

    def _bot_error(self, error: str, message: str) -> _EndError:
        return _EndError(Answer(status="bot_error", reply=self._reply, error=error, message=message))

    def _outage(self, error: str, detail: str) -> _EndError:
        message = f"No answer from {self._client.endpoint.provider.name}: {detail}"
        return _EndError(Answer(status="provider_outage", reply=self._reply, error=error, message=message))


def offered(
    tools: Sequence[Json], decision_schema: Json | None, *, structured: bool = False
) -> ModelRequestParameters:
    """The tool definitions for the provider. With none, the request is plain text, which any model takes.

    A `structured` decision is constrained to its schema: as the whole answer, or as the call to `decide`.
    """
    if structured and decision_schema and not tools:
        answer = OutputObjectDefinition(decision_schema, name="decision", strict=True)
        return ModelRequestParameters(output_mode="native", output_object=answer)
    deciding = {
        "name": DECIDE,
        "description": "Give this turn's one decision. It ends the turn.",
        "parameters": decision_schema or {"type": "object", "properties": {}},
    }
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["parameters"],
                strict=structured and tool is deciding,
            )
            for tool in ([*tools, deciding] if tools else [])
        ]
    )
