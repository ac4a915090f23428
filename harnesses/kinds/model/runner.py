"""Takes `model` turns, and holds what all runs share: connections and the providers' limiters."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from canonical import Json
from harnesses.errors import HarnessError
from harnesses.kinds.model.limiter import LimitReachedError, ProviderLimiter
from harnesses.kinds.model.settings import ModelSettings
from harnesses.manifest import Setup
from harnesses.pricing import has_price
from harnesses.protocol import Answer, Grant, Tools
from harnesses.providers import ModelEndpoint, find_endpoint

if TYPE_CHECKING:
    from harnesses.kinds.model.client import Exchange, ModelClient

_PROBE_S = 60
_PROBE_LASTS_S = 6 * 3600
_LOCAL_PROBE_TOKENS = 16


class UnreachableError(Exception):
    """Nothing answers at a provider's address."""


class ModelRunner:
    """Keys stay in this process: they go to their provider and nowhere else."""

    def __init__(self, workdir: Path, environment: Mapping[str, str]) -> None:
        self._workdir = workdir
        self._environment = environment
        self._limiters: dict[str, ProviderLimiter] = {}
        self._clients: dict[tuple[ModelEndpoint, str | None], ModelClient] = {}
        self._connecting = asyncio.Lock()
        self._probed_at: dict[tuple[ModelEndpoint, str], float] = {}

    def limiter(self, provider: str) -> ProviderLimiter:
        if provider not in self._limiters:
            self._limiters[provider] = ProviderLimiter(self._workdir / f"{provider}.calls")
        return self._limiters[provider]

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        deadline = time.monotonic() + grant.seconds
        try:
            client = await self._client(setup)
        except HarnessError as error:
            return Answer(status="provider_outage", error="wrong_key", message=str(error))
        from harnesses.kinds.model.conversation import Conversation

        limiter = self.limiter(client.endpoint.provider.name)
        return await Conversation(client, limiter, setup, grant, deadline).run(turn, tools)

    async def probe(self, setup: Setup, *, needs_usage: bool) -> str | None:
        """Try the key, model, settings and tools in one small request. Returns any temporary failure."""
        client = await self._client(setup)
        endpoint, provider = client.endpoint, client.endpoint.provider
        if time.monotonic() - self._probed_at.get((endpoint, setup.id), -_PROBE_LASTS_S) < _PROBE_LASTS_S:
            return None
        try:
            exchange = await self._test_request(client, setup)
            if exchange.failure == "unreachable":
                exchange = await self._test_request(client, setup)
        except LimitReachedError as error:
            return str(error)
        if exchange.failure == "unreachable":
            raise UnreachableError(
                f"nothing answers at {endpoint.host}; start the server, or mend {provider.url_variable}"
            )
        mends = {
            "wrong_key": f"{provider.name} refused the key; mend {provider.key_variables[0]}",
            "unknown_model": f"{endpoint.host} has no model {endpoint.name!r}; mend `model`",
            "quota": f"the account at {provider.name} has no credit or quota left",
            "rejected": f"{provider.name} refused a small request; check the key, `model` and `settings`",
            "context_limit": "the model's context window cannot hold even the tools' definitions",
        }
        if exchange.failure in mends:
            raise HarnessError(f"{mends[exchange.failure]} ({exchange.detail})")
        if exchange.failure:
            return exchange.detail
        if exchange.call.input_tokens is not None:
            self._probed_at[endpoint, setup.id] = time.monotonic()
        elif needs_usage:
            raise HarnessError(
                f"{endpoint.host} reports no usage, so a dollar limit cannot be kept; remove it"
            )
        return None

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _test_request(self, client: "ModelClient", setup: Setup) -> "Exchange":
        from pydantic_ai.messages import ModelRequest

        from harnesses.kinds.model.conversation import offered

        endpoint = client.endpoint
        # A small local model may never stop. A hosted one stops by itself, and may refuse so low a limit.
        most = (
            setup.harness.manifest.limits.output_tokens if endpoint.provider.hosted else _LOCAL_PROBE_TOKENS
        )
        async with self.limiter(endpoint.provider.name).slot(endpoint.model, _PROBE_S):
            return await client.request(
                [ModelRequest.user_text_prompt("This is a test of the connection. Reply with: OK")],
                new=0,
                settings=ModelSettings.model_validate(setup.settings).for_request(most),
                parameters=offered(setup.harness.tools, None),
                seconds=_PROBE_S,
                prices={},
            )

    async def _client(self, setup: Setup) -> "ModelClient":
        key = find_endpoint(setup.model or "", self._environment), setup.settings.get("api")
        if key not in self._clients:
            async with self._connecting:
                if key not in self._clients:
                    # The imports take seconds, during which other runs' orders must still land.
                    self._clients[key] = await asyncio.to_thread(_connect, *key)
        return self._clients[key]


def _connect(endpoint: ModelEndpoint, api: str | None) -> "ModelClient":
    from pydantic_ai.exceptions import UserError

    from harnesses.kinds.model.client import ModelClient

    has_price(endpoint.model, {})  # Loads the price table while off the event loop.
    try:
        return ModelClient(endpoint, api)
    except UserError as error:
        raise HarnessError(str(error)) from None
