"""One request to one provider, through pydantic-ai, with its record and the kind of its failure."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any, cast

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings

from harnesses.kinds.model.bill import as_object, billed
from harnesses.kinds.model.failures import Failure as Failure
from harnesses.kinds.model.failures import classify, failure_in, retry_after, unbilled
from harnesses.protocol import ModelCall, Price
from harnesses.providers import ModelEndpoint
from harnesses.reading import parsed_json

# The SDKs parse tool arguments into floats and drop repeated keys, so the reply's own text is kept too.
_bodies: ContextVar[list[str]] = ContextVar("bodies")
_previews: ContextVar[list[str] | None] = ContextVar("previews", default=None)


class _NotSentError(Exception):
    """Stops a request that was built only to be looked at."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request and what came back: a response, or a failure."""

    call: ModelCall
    response: ModelResponse | None = None
    body: str = ""
    failure: Failure | None = None
    detail: str = ""
    retry_after_s: float | None = None
    text: str = ""
    """The answer's words as the server sent them, with any tags around its reasoning."""


class ModelClient:
    """One model at one endpoint. Slow to build, since that imports the provider's SDK."""

    def __init__(self, endpoint: ModelEndpoint, api: str | None) -> None:
        self.endpoint = endpoint
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(3600, connect=10),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [_hold_back], "response": [_keep_body]},
        )
        self._model = _connect(endpoint, api, self._http)

    @property
    def api(self) -> str | None:
        """Which of OpenAI's two APIs its requests use, if either."""
        bases = {base.__name__ for base in type(self._model).__mro__}
        return (
            "responses" if "OpenAIResponsesModel" in bases else "chat" if "OpenAIChatModel" in bases else None
        )

    async def request(
        self,
        messages: Sequence[ModelMessage],
        *,
        new: int,
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
        seconds: float,
        prices: Mapping[str, Price],
    ) -> Exchange:
        """Send `messages`, of which the last `new` are not yet on record. Never retries."""
        began, unrecorded = time.monotonic(), messages[len(messages) - new :]
        new_call = partial(ModelCall, model_asked=self.endpoint.model, provider=self.endpoint.provider.name)
        bodies: list[str] = []
        _bodies.set(bodies)
        try:
            async with asyncio.timeout(seconds):
                response = await model_request(
                    self._model,
                    messages,
                    model_settings=cast(
                        ModelSettings, {**self._routed(settings), "timeout": max(seconds, 10) + 5}
                    ),
                    model_request_parameters=parameters,
                    instrument=False,
                )
        # An SDK can raise anything on a body of the wrong shape.
        except Exception as error:
            failure = classify(error, "".join(bodies))
            detail = str(error) or f"no answer within {seconds:.0f} s"
            call = new_call(
                messages=_as_json(unrecorded),
                seconds=time.monotonic() - began,
                error=f"{failure}: {detail}"[:2000],
            )
            if unbilled(error, "".join(bodies)):
                free = {"input_tokens": 0, "output_tokens": 0, "cost_usd": Decimal(0)}
                call = call.model_copy(update=free | {"price_source": "not billed"})
            return Exchange(call, failure=failure, detail=detail, retry_after_s=retry_after(error))

        usage = response.usage
        measured = usage.input_tokens > 0 and not usage.unmeasured_requests
        call = new_call(
            model_served=response.model_name,
            response_id=response.provider_response_id,
            messages=_as_json([*unrecorded, response]),
            input_tokens=usage.input_tokens if measured else None,
            output_tokens=usage.output_tokens if measured else None,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens or None,
            seconds=time.monotonic() - began,
        )
        body = "".join(bodies[-1:])
        reply = as_object(parsed_json(body))
        extra_body = settings.get("extra_body") if self.endpoint.provider.hosted else None
        call = billed(call, reply, extra_body or {}, prices)
        if failed := failure_in(response, body):
            call = call.model_copy(update={"error": ": ".join(failed)})
            return Exchange(call, failure=failed[0], detail=failed[1])
        return Exchange(call, response, body, text=_text_as_sent(response, reply))

    async def preview(
        self,
        messages: Sequence[ModelMessage],
        *,
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
    ) -> str | None:
        """The body that `request` would send, or None if it cannot build one. Nothing is sent."""
        bodies: list[str] = []
        previewing = _previews.set(bodies)
        try:
            await self.request(
                messages, new=0, settings=settings, parameters=parameters, seconds=60, prices={}
            )
        finally:
            _previews.reset(previewing)
        return bodies[0] if bodies else None

    def _routed(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """The settings, in the form in which pydantic-ai passes them on to this provider."""
        provider = self.endpoint.provider.name
        if provider == "anthropic" and settings.keys() & {"temperature", "top_p", "top_k"}:
            # Later versions of the API take no sampling settings.
            return {**settings, "extra_headers": {"anthropic-version": "2023-06-01"}}
        if provider in ("openrouter", "local") and "top_k" in settings:
            return {**settings, "extra_body": {"top_k": settings["top_k"], **settings.get("extra_body", {})}}
        return settings

    async def close(self) -> None:
        await self._http.aclose()


async def _hold_back(request: httpx2.Request) -> None:
    if (previews := _previews.get()) is not None:
        previews.append((await request.aread()).decode())
        raise _NotSentError


async def _keep_body(response: httpx2.Response) -> None:
    await response.aread()
    _bodies.get([]).append(response.text)


def _text_as_sent(response: ModelResponse, reply: Mapping[str, Any]) -> str:
    """pydantic-ai drops a `<think>` that never closes, which would turn the reasoning into the answer."""
    match reply:
        case {"choices": [{"message": {"content": str(content)}}, *_]}:
            return content
    # The Responses API marks what the model says on the way to its answer as commentary.
    final = [part for part in response.parts if (part.provider_details or {}).get("phase") != "commentary"]
    return replace(response, parts=final).text or ""


def _as_json(messages: Sequence[ModelMessage]) -> list[Any]:
    return list(ModelMessagesTypeAdapter.dump_python(list(messages), mode="json", exclude_none=True))


def _connect(endpoint: ModelEndpoint, api: str | None, http: httpx2.AsyncClient) -> Model:
    name, provider = endpoint.name, endpoint.provider
    # Given no key, an SDK would take one from the environment and send it to whatever server this is.
    access: dict[str, Any] = {
        "base_url": endpoint.url,
        "api_key": endpoint.key or "none",
        "http_client": http,
    }
    if provider.name == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(**access))
    if provider.name == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**access))
    if provider.name == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        # OpenRouter takes a schema for any model, and the check before a window finds one that ignores it.
        profile = ModelProfile(supports_json_schema_output=True)
        return OpenRouterModel(name, provider=OpenRouterProvider(**access), profile=profile)
    if provider.name == "ollama":
        from pydantic_ai.models.ollama import OllamaModel
        from pydantic_ai.providers.ollama import OllamaProvider

        return OllamaModel(name, provider=OllamaProvider(**access))

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    at_openai = provider.name == "openai" and endpoint.url == provider.default_url
    if api == "responses" or (api is None and at_openai):
        return OpenAIResponsesModel(name, provider=OpenAIProvider(**access))
    return OpenAIChatModel(name, provider=OpenAIProvider(**access))
