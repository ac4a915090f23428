"""One JSON-RPC endpoint: sends it a batch, and tells an answer from a failure of the whole request."""

import math
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from chain.faults import Fault, RpcError
from chain.profiles import origin

if TYPE_CHECKING:
    import aiohttp

SHUN_S = 30
"""The longest that an endpoint is passed over."""


class NoAnswerError(Exception):
    """A whole request failed."""

    def __init__(self, problem: str, *, wait_s: float = 0, smaller: bool = False) -> None:
        super().__init__(problem)
        self.wait_s = wait_s
        self.smaller = smaller


@dataclass(eq=False, slots=True)
class Endpoint:
    """One URL, and how it has been behaving."""

    url: str = field(repr=False)
    batch_limit: int
    checked: bool = False
    successes: int = 0
    failures: int = 0
    failing_since: float = math.inf
    problem: str = ""
    ready_at: float = 0
    shunned_until: float = 0

    async def post(self, session: "aiohttp.ClientSession", texts: list[str]) -> dict[int, dict[str, Any]]:
        """The replies by the position of their call."""
        import aiohttp

        body = ",".join(f'{{"jsonrpc":"2.0","id":{key},{text}}}' for key, text in enumerate(texts))
        try:
            data = (f"[{body}]" if len(texts) > 1 else body).encode()
            async with session.post(self.url, data=data, allow_redirects=False) as response:
                raw = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Only the type: aiohttp's messages hold the URL.
            slow = isinstance(error, TimeoutError)
            raise NoAnswerError(f"gave no answer ({type(error).__name__})", smaller=slow) from None
        if response.status == 429:
            told = response.headers.get("Retry-After", "")
            raise NoAnswerError(
                "answered HTTP 429", wait_s=min(int(told), SHUN_S) if told.isdecimal() else 0, smaller=True
            )
        try:
            parsed = from_json(raw)
        except ValueError:
            parsed = None
        if isinstance(parsed, list) and response.status == 200:
            return {one["id"]: one for one in parsed if isinstance(one, dict) and type(one.get("id")) is int}
        if isinstance(parsed, dict) and "error" in parsed and len(texts) > 1:
            raise NoAnswerError(f"refused a batch: {self.error(parsed).message[:200]}", smaller=True)
        if isinstance(parsed, dict) and len(texts) == 1:
            refusal = "error" in parsed and self.error(parsed).fault("") is not Fault.ANSWER
            if response.status in (200, 400) or refusal:
                return {0: parsed}
        raise NoAnswerError(
            f"answered HTTP {response.status} without a result", smaller=response.status in (403, 413)
        )

    def error(self, reply: dict[str, Any]) -> RpcError:
        """The error in a reply, without the key of the URL."""
        error = reply["error"] if isinstance(reply["error"], dict) else {"message": reply["error"]}
        code = error.get("code")
        return RpcError(
            code if isinstance(code, int) else 0, self._scrub(str(error.get("message"))), error.get("data")
        )

    def _scrub(self, text: str) -> str:
        """Some providers echo the key in their errors."""
        for part in re.split(r"[/?&=:@]", self.url):
            if len(part) >= 6 and part not in origin(self.url):
                text = text.replace(part, "…")
        return text
