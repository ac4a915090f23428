"""One request to one provider, through pydantic-ai, with its record and the kind of its failure."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias, cast

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from harnesses.pricing import priced
from harnesses.protocol import ModelCall, Price
from harnesses.providers import ModelEndpoint

Failure: TypeAlias = Literal[
    "unavailable",
    "unreachable",
    "provider_timeout",
    "rate_limited",
    "quota",
    "wrong_key",
    "unknown_model",
    "rejected",
    "context_limit",
]

# The SDKs parse tool arguments into floats and drop repeated keys, so the reply's own text is kept too.
_bodies: ContextVar[list[str]] = ContextVar("bodies")


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request and what came back: a response, or a failure."""

    call: ModelCall
    response: ModelResponse | None = None
    body: str = ""
    failure: Failure | None = None
    detail: str = ""
    retry_after_s: float | None = None


class ModelClient:
    """One model at one endpoint. Slow to build, since that imports the provider's SDK."""

    def __init__(self, endpoint: ModelEndpoint, api: str | None) -> None:
        self.endpoint = endpoint
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(3600, connect=10),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [_keep_body]},
        )
        self._model = _connect(endpoint, api, self._http)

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
        bodies: list[str] = []
        _bodies.set(bodies)
        try:
            async with asyncio.timeout(seconds):
                response = await model_request(
                    self._model,
                    messages,
                    model_settings=cast(ModelSettings, {**settings, "timeout": max(seconds, 10) + 5}),
                    model_request_parameters=parameters,
                    instrument=False,
                )
        # An SDK can raise anything on a body of the wrong shape.
        except Exception as error:
            failure = _classify(error)
            detail = str(error) or f"no answer within {seconds:.0f} s"
            call = ModelCall(
                model_asked=self.endpoint.model,
                provider=self.endpoint.provider.name,
                messages=_as_json(unrecorded),
                seconds=time.monotonic() - began,
                error=f"{failure}: {detail}"[:2000],
            )
            if _unbilled(error, "".join(bodies)):
                free = {"input_tokens": 0, "output_tokens": 0, "cost_usd": Decimal(0)}
                call = call.model_copy(update=free | {"price_source": "not billed"})
            return Exchange(call, failure=failure, detail=detail, retry_after_s=_retry_after(error))

        usage = response.usage
        measured = usage.input_tokens > 0 and not usage.unmeasured_requests
        call = ModelCall(
            model_asked=self.endpoint.model,
            model_served=response.model_name,
            provider=self.endpoint.provider.name,
            response_id=response.provider_response_id,
            messages=_as_json([*unrecorded, response]),
            input_tokens=usage.input_tokens if measured else None,
            output_tokens=usage.output_tokens if measured else None,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            seconds=time.monotonic() - began,
        )
        call = priced(call, prices, hour_cache_tokens=usage.cache_write_1h_tokens)
        # Gemini also says "error" when the model garbles a tool call, which is the model's doing.
        if response.finish_reason == "error" and "MALFORMED" not in str(response.provider_details):
            detail = "it broke off its answer with an error"
            call = call.model_copy(update={"error": f"unavailable: {detail}"})
            return Exchange(call, failure="unavailable", detail=detail)
        return Exchange(call, response, "".join(bodies[-1:]))

    async def close(self) -> None:
        await self._http.aclose()


async def _keep_body(response: httpx2.Response) -> None:
    await response.aread()
    _bodies.get([]).append(response.text)


def _as_json(messages: Sequence[ModelMessage]) -> list[Any]:
    return cast(
        list[Any], ModelMessagesTypeAdapter.dump_python(list(messages), mode="json", exclude_none=True)
    )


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

        return OpenRouterModel(name, provider=OpenRouterProvider(**access))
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


def _classify(error: Exception) -> Failure:
    if isinstance(error, TimeoutError | errors.ModelTimeoutError | errors.ModelRequestTimeout):
        return "provider_timeout"
    if isinstance(error, errors.ModelContextWindowExceededError) or "exceed_context_size" in str(error):
        return "context_limit"
    if isinstance(error, errors.ModelQuotaExceededError):
        return "quota" if _retry_after(error) is None else "rate_limited"
    kinds: list[tuple[type[Exception], Failure]] = [
        (errors.ModelRateLimitError, "rate_limited"),
        (errors.ModelAuthenticationError, "wrong_key"),
        (errors.ModelNotFoundError, "unknown_model"),
        (errors.ModelRequestRejectedError, "rejected"),
        (errors.UserError, "rejected"),
        (errors.ModelConnectionError, "unreachable"),
    ]
    refused = isinstance(error, errors.ModelHTTPError) and error.status_code < 500
    otherwise: Failure = "rejected" if refused else "unavailable"
    return next((failure for kind, failure in kinds if isinstance(error, kind)), otherwise)


def _unbilled(error: Exception, body: str) -> bool:
    """Whether a failure was certainly free. A request with no clear answer may have been billed."""
    if isinstance(error, errors.ModelConnectionError) and error.phase in ("connect", "pool"):
        return True
    refused = isinstance(error, errors.ModelHTTPError | errors.UserError) or '"error"' in body
    return refused and '"usage' not in body


def _retry_after(error: Exception) -> float | None:
    if not isinstance(error, errors.ModelAPIError):
        return None
    in_body = re.search(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s", str(error.body))  # Gemini sends no header.
    return float(in_body[1]) if error.retry_after is None and in_body else error.retry_after
