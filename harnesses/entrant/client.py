"""Sends signed requests to one referee, and to nowhere else."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import tenacity
from yarl import URL

from canonical import Json
from harnesses.entrant.errors import EntrantError, RefusedError
from harnesses.entrant.keys import Key
from harnesses.entrant.signatures import base_url, sign

MAX_REPLY_BYTES = 4_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15, sock_read=180)
_PASSING = (408, 429, 500, 502, 503, 504)
_BACKOFF = tenacity.wait_exponential(0.25, max=5)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: Any
    """JSON if the referee sent JSON, else text."""
    retry_after_s: int = 0


class EntrantClient:
    """An async context manager. Raises ValueError if `url` is not a valid URL."""

    def __init__(self, url: str, key: Key) -> None:
        self.url, self.key = base_url(url), key

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=self.url.startswith("https:"))
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._session.close()

    async def request(self, method: str, path: str, body: Json | str | None = None) -> Reply:
        """One attempt, whatever its status. `path` is under the referee's URL; text is sent as it is."""
        method, url = method.upper(), self._locate(path)
        text = json.dumps(body, ensure_ascii=False) if isinstance(body, dict) else body or ""
        data = text.encode(errors="replace")
        headers = sign(self.key, method, str(url), data) | {"Content-Type": "application/json"}
        try:
            async with self._session.request(
                method, url, data=data or None, headers=headers, allow_redirects=False
            ) as response:
                return await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise EntrantError(f"{self.url} does not answer: {str(error) or 'timed out'}") from None

    async def call(self, method: str, path: str, body: Json | None = None, *, patience_s: float = 0) -> Json:
        """The answer to a request that is safe to repeat. A passing failure is retried for `patience_s`."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(EntrantError)
            | tenacity.retry_if_result(lambda reply: reply.status in _PASSING),
            wait=_pause_s,
            stop=tenacity.stop_before_delay(patience_s),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        return self._answer(await retrying(self.request, method, path, body))

    def _locate(self, path: str) -> URL:
        # The path may come from a model that has read strangers' text.
        text = path if "://" in path.partition("?")[0] else f"{self.url}/{path.lstrip('/')}"
        with suppress(ValueError):
            url = URL(text).with_fragment(None)
            if f"{url}/".startswith(f"{self.url}/"):
                return url
        raise EntrantError(f"this key signs only for {self.url}; give a path such as /")

    def _answer(self, reply: Reply) -> Json:
        if not isinstance(reply.body, dict) or "next" not in reply.body:
            raise EntrantError(
                f"{self.url} answered {reply.status}, and not as a referee does; check the URL"
            )
        if reply.status != 200:
            raise RefusedError(reply.body)
        return reply.body


def _pause_s(state: tenacity.RetryCallState) -> float:
    asked_s = state.outcome.result().retry_after_s if state.outcome and not state.outcome.failed else 0
    return max(_BACKOFF(state), asked_s)


async def _read(response: aiohttp.ClientResponse) -> Reply:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise EntrantError(f"the referee's answer is longer than {MAX_REPLY_BYTES} bytes")
    body: Any = data.decode(errors="replace")
    if response.content_type.endswith("json"):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    wait = response.headers.get("Retry-After", "")
    return Reply(response.status, body, int(wait) if wait.isdecimal() else 0)
