"""One aggregator's HTTP service: its rate limit, its key, and what counts as an outage."""

import json
import os
from collections.abc import Mapping
from typing import Any

from aiolimiter import AsyncLimiter

from chain.errors import MarketOutageError
from chain.profiles import Aggregator
from chain.values import Address, Transaction, parse_address

NATIVE = "0xEeeeeEeeeEeEeeEeEeEeeEEEeeeeEeeeeeeeEEeE"
"""ETH, as aggregators name it."""

SLIPPAGE_BPS = 2000
"""The largest slippage that aggregators allow. The order's own minimum is checked in the simulation."""

_TIMEOUT_S = 8
_MAX_REPLY_BYTES = 1_000_000
_MAX_CALLDATA_BYTES = 50_000


class Service:
    """No error from here holds a URL, a key or the service's own text."""

    def __init__(self, settings: Aggregator) -> None:
        self.settings = settings
        self._pace = AsyncLimiter(1, 1 / settings.requests_per_s)

    @property
    def key(self) -> str:
        """Read at each use, so that it is never kept. Empty if there is none."""
        return os.environ.get(self.settings.key_env or "", "").strip()

    def outage(self, problem: str) -> MarketOutageError:
        """The error for a service that gave no usable answer."""
        return MarketOutageError(f"{self.settings.name} {problem}")

    async def ask(
        self,
        path: str,
        headers: Mapping[str, str],
        *,
        query: Mapping[str, str] | None = None,
        body: Any = None,
    ) -> tuple[int, dict[str, Any]]:
        """The status and the JSON object of an answer. A `body` makes it a POST."""
        import aiohttp

        await self._pace.acquire()
        try:
            async with aiohttp.request(
                "GET" if body is None else "POST",
                self.settings.url.rstrip("/") + path,
                params=query,
                json=body,
                headers={"User-Agent": "onchain-referee", **headers},
                timeout=aiohttp.ClientTimeout(total=_TIMEOUT_S),
                # A redirect would carry the key to another host.
                allow_redirects=False,
            ) as response:
                raw = bytearray()
                async for chunk in response.content.iter_any():
                    raw += chunk
                    if len(raw) > _MAX_REPLY_BYTES:
                        raise self.outage("sent too long an answer")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self.outage(f"did not answer ({type(error).__name__})") from None
        if response.status == 429 or response.status >= 500:
            raise self.outage(f"is overloaded (HTTP {response.status})")
        try:
            parsed = json.loads(raw)
        except (ValueError, RecursionError):
            parsed = None
        if response.status not in (200, 400, 404, 422) or not isinstance(parsed, dict):
            raise self.outage(f"answered HTTP {response.status} without a result")
        return response.status, parsed


def amount(value: object) -> int:
    """A whole number of units, as a decimal string. Raises ValueError for anything else."""
    text = str(value)
    if not (text.isascii() and text.isdigit() and len(text) <= 78 and int(text) < 2**256):
        raise ValueError("not an amount")
    return int(text)


def transaction(to: object, data: object, value: object) -> Transaction:
    """Raises ValueError where a field is malformed."""
    raw = bytes.fromhex(str(data).removeprefix("0x"))
    if not 4 <= len(raw) <= _MAX_CALLDATA_BYTES:
        raise ValueError("not calldata")
    return Transaction(address(to), "0x" + raw.hex(), amount(value))


def address(value: object) -> Address:
    """Raises ValueError for anything but an address."""
    return parse_address(str(value))
