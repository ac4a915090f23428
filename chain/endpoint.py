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

AVOID_S = 30
"""The longest time for which a failing endpoint is not used."""


class NoAnswerError(Exception):
    """A whole request failed."""

    def __init__(self, problem: str, *, wait_s: float = 0, smaller: bool = False) -> None:
        super().__init__(problem)
        self.wait_s = wait_s
        self.smaller = smaller


class OtherChainError(NoAnswerError):
    """The endpoint serves another chain than the profile's."""


class TooWideError(NoAnswerError):
    """A whole request was refused, because a log query in it covers too many blocks."""

    def __init__(self, error: RpcError) -> None:
        super().__init__(f"refused a log query: {error.message[:200]}")
        self.error = error


@dataclass(eq=False, slots=True)
class RpcEndpoint:
    """One URL, and how it has been behaving."""

    url: str = field(repr=False)
    batch_limit: int
    checked: bool = False
    successes: int = 0
    failures: int = 0
    failing_since: float = math.inf
    problem: str = ""
    ready_at: float = 0
    avoided_until: float = 0

    async def post(self, session: "aiohttp.ClientSession", texts: list[str]) -> dict[int, dict[str, Any]]:
        """The replies by the position of their call."""
        import aiohttp

        body = ",".join(f'{{"jsonrpc":"2.0","id":{key},{text}}}' for key, text in enumerate(texts))
        try:
            data = (f"[{body}]" if len(texts) > 1 else body).encode()
            async with session.post(self.url, data=data, allow_redirects=False) as response:
                raw = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Report only the error's type, because aiohttp's messages contain the URL.
            slow = isinstance(error, TimeoutError)
            raise NoAnswerError(f"gave no answer ({type(error).__name__})", smaller=slow) from None
        try:
            parsed = from_json(raw)
        except ValueError:
            parsed = None
        return self._replies(response.status, response.headers.get("Retry-After", ""), parsed, len(texts))

    def _replies(self, status: int, retry_after: str, parsed: Any, calls: int) -> dict[int, dict[str, Any]]:
        replies = [one for one in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(one, dict)]
        errors = [self.error(one) for one in replies if one.get("error") is not None]
        said = f": {errors[0].message[:200]}" if errors else ""
        if status == 429:
            wait_s = min(int(retry_after), AVOID_S) if retry_after.isdecimal() else 0
            raise NoAnswerError(f"answered HTTP 429{said}", wait_s=wait_s, smaller=True)
        # One error in answer to several calls is about the whole request, whichever id it bears.
        refused = calls > 1 and len(replies) == len(errors) == 1
        if refused and errors[0].too_wide:
            raise TooWideError(errors[0])
        if refused:
            raise NoAnswerError(f"refused a batch{said}", smaller=True)
        # Under another status, only an error that we know is taken for the node's own answer.
        answered = status in (200, 400) or any(
            error.too_wide or error.fault("") is not Fault.ANSWER for error in errors
        )
        if answered and isinstance(parsed, list):
            return {one["id"]: one for one in replies if type(one.get("id")) is int}
        if answered and replies and calls == 1:
            return {0: parsed}
        raise NoAnswerError(f"answered HTTP {status} without a result{said}", smaller=status in (403, 413))

    def confirm(self, reply: dict[str, Any] | None, chain_id: int | None) -> None:
        """Raises unless a reply to `eth_chainId` names this chain."""
        if reply and reply.get("error") is not None:
            raise NoAnswerError(f"gave no chain id: {self.error(reply).message[:200]}", smaller=True)
        result = (reply or {}).get("result")
        if not isinstance(result, str) or not re.fullmatch(r"0x[0-9a-fA-F]+", result):
            raise NoAnswerError("gave no chain id")
        self.checked = int(result, 16) == chain_id
        if not self.checked:
            raise OtherChainError(f"is chain {int(result, 16)}, not {chain_id}")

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
