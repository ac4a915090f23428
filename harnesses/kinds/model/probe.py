"""The check of one setup before a window: its settings reach the request, and its server can take a turn."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from canonical import Json
from harnesses.errors import HarnessError
from harnesses.kinds.model.client import Exchange, ModelClient
from harnesses.kinds.model.conversation import offered
from harnesses.kinds.model.failures import RAISE_CONTEXT, SMALLEST_CONTEXT
from harnesses.kinds.model.limiter import ProviderLimiter
from harnesses.kinds.model.settings import NOT_SENT, ModelSettings
from harnesses.kinds.model.structured import decision_schema_for
from harnesses.manifest import Setup
from harnesses.protocol import Price
from harnesses.reading import read_answer

_LOCAL_OUTPUT_TOKENS = 16
# Filler stands in for the turn, at one token a word. These are low estimates, so that no server that could
# play is refused. With tools, a conversation also holds their replies.
_FILLER_WORDS, _FILLER_WORDS_WITH_TOOLS, _MORE_WORDS = 500, 2500, 50
_NO_TOOLS = "turn them on at the server, or use a harness without tools, such as `minimal`"
_NO_STRUCTURE = "use a harness without `structured_output`, or another model or server"
_LEVELS: tuple[bool | str, ...] = (False, "minimal", "low", "medium", "high", "xhigh")
_ADDRESS = "0x" + "0" * 40


class Probe:
    """Each check raises HarnessError for what would spoil a window."""

    def __init__(
        self,
        client: ModelClient,
        limiter: ProviderLimiter,
        setup: Setup,
        schema: Json | None,
        prices: Mapping[str, Price],
        seconds: float,
    ) -> None:
        self._client, self._limiter, self._harness = client, limiter, setup.harness
        self._settings = ModelSettings.model_validate(setup.settings)
        self._prices, self._seconds = prices, seconds
        manifest, endpoint = setup.harness.manifest, client.endpoint
        turn = {"decision_schema": schema, "book": {"holdings": [{"token": _ADDRESS}]}}
        self._schema = decision_schema_for(manifest, turn)
        self._structured = bool(manifest.structured_output and schema)
        self._self_hosted = not endpoint.provider.hosted or endpoint.url != endpoint.provider.default_url
        words = _FILLER_WORDS_WITH_TOOLS if setup.harness.tools else _FILLER_WORDS
        self._words = words if self._self_hosted else 0

    async def check_settings(self) -> None:
        """Build the real request with and without each setting, and send neither."""
        given = self._settings.model_dump(exclude_none=True)
        whole, model = await self._body(given), self._client.endpoint.model
        if self._structured and (free := await self._body(given, free=True)) and whole in (None, free):
            raise HarnessError(f"the decision's schema would not constrain {model}; {_NO_STRUCTURE}")
        if whole is None:
            return  # The request cannot be built, and `ask` says why.
        if given.get("extra_body"):
            plain = await self._body(given | {"extra_body": None}) or {}
            if replaced := [key for key, value in plain.items() if not _holds(whole.get(key), value)]:
                raise HarnessError(f"`settings.extra_body` replaces the request's `{replaced[0]}`; remove it")
        for name, value in given.items():
            if name not in NOT_SENT and await self._body(given | {name: _another(name, value)}) == whole:
                raise HarnessError(
                    f"`settings.{name}` would not reach {model}: the request is the same without it. "
                    "Remove it, or give the provider's own field under `extra_body`"
                )
        if given.get("api") not in (None, self._client.api):
            raise HarnessError(f"`settings.api` would not reach {model}: it has no such API here. Remove it")
        if (level := given.get("thinking")) in _LEVELS and (sent := await self._level(given, whole)) != level:
            raise HarnessError(
                f"`settings.thinking` would not reach {model} as written: the request is that of "
                f"`{str(sent).lower()}`. Write that, or raise `limits.output_tokens` if it caps the thinking"
            )

    async def _level(self, settings: Mapping[str, Any], whole: Json) -> bool | str:
        """Of the levels of thinking that give this request, the one that it names, or else the lowest."""
        alike = [level for level in _LEVELS if await self._body({**settings, "thinking": level}) == whole]
        sent = json.dumps({key: value for key, value in whole.items() if not isinstance(value, list)}).lower()
        return next((level for level in alike if f'"{level}"' in sent), alike[0])

    async def ask(self) -> Exchange:
        """Send a request with the real prompt and schemas. A temporary failure is returned."""
        exchange = await self._request(self._words)
        if exchange.failure == "unreachable":
            exchange = await self._request(self._words)
        endpoint, provider = self._client.endpoint, self._client.endpoint.provider
        mends = {
            "wrong_key": f"{provider.name} refused the key; mend {provider.key_variables[0]}",
            "unknown_model": f"{endpoint.host} has no model {endpoint.name!r}; mend `model`",
            "no_tools": f"{endpoint.host} takes no tools for {endpoint.name!r}; {_NO_TOOLS}",
            "quota": f"the account at {provider.name} has no credit or quota left",
            "rejected": f"{provider.name} refused a small request; check the key, `model` and `settings`",
            "refused": f"{provider.name}'s filter refused the system prompt; reword it",
            "context_limit": f"the model's context cannot hold one turn. {RAISE_CONTEXT}",
        }
        if exchange.failure in mends:
            raise HarnessError(f"{mends[exchange.failure]} ({exchange.detail})")
        if self._structured and not self._harness.tools and _is_free_text(exchange):
            raise HarnessError(f"{endpoint.host} ignores the decision's schema; {_NO_STRUCTURE}")
        return exchange

    async def check_counts(self, tokens: int) -> None:
        """Find, by its counts of input tokens, a server that silently cuts the prompt or drops the tools."""
        if not self._self_hosted or tokens < SMALLEST_CONTEXT:
            return
        host = self._client.endpoint.host
        longer = (await self._request(self._words + _MORE_WORDS)).call.input_tokens
        if longer is not None and longer <= tokens:
            raise HarnessError(f"{host} cuts the context at about {tokens} tokens. {RAISE_CONTEXT}")
        if not self._harness.tools:
            return
        if (await self._request(self._words, tools=False)).call.input_tokens == tokens:
            raise HarnessError(f"the chat template at {host} leaves the tools out; {_NO_TOOLS}")

    async def _request(self, words: int, *, tools: bool = True) -> Exchange:
        endpoint, harness = self._client.endpoint, self._harness
        # A small local model may never stop. A hosted one stops by itself, and may refuse so low a limit.
        most = harness.manifest.limits.output_tokens if endpoint.provider.hosted else _LOCAL_OUTPUT_TOKENS
        async with self._limiter.slot(endpoint.model, self._seconds):
            return await self._client.request(
                [self._opening(words)],
                new=0,
                settings=self._settings.for_request(most),
                parameters=self._offered() if tools else offered([], None),
                seconds=self._seconds,
                prices=self._prices,
            )

    def _offered(self, free: bool = False) -> ModelRequestParameters:
        return offered(self._harness.tools, self._schema, structured=self._structured and not free)

    async def _body(self, settings: Mapping[str, Any], *, free: bool = False) -> Json | None:
        own = ModelSettings.model_validate(settings).for_request(self._harness.manifest.limits.output_tokens)
        sent = await self._client.preview([self._opening(0)], settings=own, parameters=self._offered(free))
        return json.loads(sent) if sent else None

    def _opening(self, words: int) -> ModelRequest:
        text = f"{'and ' * words}This is a test of the connection. Reply with: OK"
        return ModelRequest(parts=[SystemPromptPart(self._harness.prompts["system"]), UserPromptPart(text)])


def _is_free_text(exchange: Exchange) -> bool:
    """Whether a finished answer holds no JSON object. One that is cut off may be reasoning alone."""
    finished = exchange.response is not None and exchange.response.finish_reason == "stop"
    return finished and "{" not in read_answer(exchange.text).text


def _another(name: str, value: Any) -> Any:
    """What a setting is compared with: its absence, or another value where absence would show nothing."""
    if name in ("max_tokens", "top_k"):
        return value - 1 or 2
    if name in ("temperature", "top_p"):
        return value * 0.99 or 0.01
    return not value if name in ("cache", "parallel_tool_calls") else None


def _holds(whole: object, part: object) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_holds(whole.get(key), value) for key, value in part.items())
    return whole == part
