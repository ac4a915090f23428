"""Takes `model` turns, and holds what all runs share: connections and the providers' limiters."""

import asyncio
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from canonical import Json
from harnesses.errors import HarnessError
from harnesses.kinds.model.limiter import LimitReachedError, ProviderLimiter
from harnesses.manifest import Setup
from harnesses.pricing import has_price
from harnesses.protocol import Answer, Grant, ModelCall, Price, Tools
from harnesses.providers import ModelEndpoint, find_endpoint

if TYPE_CHECKING:
    from harnesses.kinds.model.client import ModelClient

_PROBE_S = 60
"""The deadline for all of one setup's check, with its waits in the queue."""
_PROBE_LASTS_S = 6 * 3600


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
        self._probed_at: dict[ModelEndpoint, dict[str, float]] = {}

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
        answer = await Conversation(client, limiter, setup, grant, deadline).run(turn, tools)
        if answer.status == "provider_outage" or answer.error == "context_limit":
            self._probed_at.pop(client.endpoint, None)  # So the next window finds a used-up quota.
        return answer

    async def probe(
        self,
        setup: Setup,
        *,
        needs_usage: bool,
        schema: Json | None = None,
        prices: Mapping[str, Price] | None = None,
    ) -> str | None:
        """Try the key, model, settings, tools and decision `schema`. Returns any temporary failure."""
        client = await self._client(setup)
        from harnesses.kinds.model.probe import Probe

        endpoint, provider = client.endpoint, client.endpoint.provider
        passed, key = self._probed_at.setdefault(endpoint, {}), json.dumps([setup.id, schema, needs_usage])
        if key in passed and time.monotonic() - passed[key] < _PROBE_LASTS_S:
            return None
        probe = Probe(client, self.limiter(provider.name), setup, schema, prices or {}, _PROBE_S)
        await probe.check_settings()
        try:
            async with asyncio.timeout(_PROBE_S):
                exchange = await probe.ask()
                if exchange.failure == "unreachable":
                    mend = f"start the server, or mend {provider.url_variable}"
                    raise UnreachableError(f"nothing answers at {endpoint.host}; {mend}")
                if exchange.failure:
                    return exchange.detail
                if needs_usage:
                    _check_priced(exchange.call, endpoint)
                await probe.check_counts(exchange.call.input_tokens or 0)
        except LimitReachedError as error:
            return str(error)
        except TimeoutError:
            return f"no answer within {_PROBE_S} s"
        passed[key] = time.monotonic()
        return None

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _client(self, setup: Setup) -> "ModelClient":
        key = find_endpoint(setup.model or "", self._environment), setup.settings.get("api")
        if key not in self._clients:
            async with self._connecting:
                if key not in self._clients:
                    # The imports take seconds, during which other runs' orders must still land.
                    self._clients[key] = await asyncio.to_thread(_connect, *key)
        return self._clients[key]


def _check_priced(call: ModelCall, endpoint: ModelEndpoint) -> None:
    if call.input_tokens is None:
        raise HarnessError(f"{endpoint.host} reports no usage, so a dollar limit cannot be kept; remove it")
    if call.cost_usd is None:
        why = call.price_source or f"it served {call.model_served}, which `prices` does not name"
        raise HarnessError(f"its calls have no known price ({why}), so a dollar limit cannot be kept")


def _connect(endpoint: ModelEndpoint, api: str | None) -> "ModelClient":
    from pydantic_ai.exceptions import UserError

    from harnesses.kinds.model.client import ModelClient

    has_price(endpoint.model, {})  # Loads the price table while off the event loop.
    try:
        return ModelClient(endpoint, api)
    except UserError as error:
        raise HarnessError(str(error)) from None
