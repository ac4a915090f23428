"""The checks that a request must pass: size, nesting, signature, nonce and rate."""

import asyncio
import hashlib
import ipaddress
import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from harnesses.entrant.signatures import SignatureError, StaleError, VerifiedSignature, verify
from referee.entrants.problems import ProblemError
from referee.entrants.registry import EntrantRegistry
from referee.entrants.terms import EntrantLimits
from referee.http import identify

_TIDY_AT = 4096
_STRINGS_AND_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


class Nonces:
    """The nonces of signatures that are still valid. They are kept in a file, to survive a restart."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen: dict[str, int] = {}
        if path and path.exists():
            found = re.findall(r"^(\w{32}) (\d+)$", path.read_text(errors="replace"), re.MULTILINE)
            self._seen = {name: int(good_until) for name, good_until in found}
        self._tidy()

    def spend(self, signed: VerifiedSignature) -> bool:
        """Whether the nonce was new."""
        name = hashlib.sha256(f"{signed.key} {signed.nonce}".encode()).hexdigest()[:32]
        if name in self._seen:
            return False
        self._seen[name] = signed.good_until
        if self._path:
            with self._path.open("a") as file:
                file.write(f"{name} {signed.good_until}\n")
        if len(self._seen) > self._most:
            self._tidy()
        return True

    def _tidy(self) -> None:
        now = int(time.time())
        self._seen = {name: until for name, until in self._seen.items() if until >= now}
        self._most = 2 * len(self._seen) + _TIDY_AT
        if self._path:
            draft = self._path.with_suffix(".new")
            draft.write_text("".join(f"{name} {until}\n" for name, until in self._seen.items()))
            draft.replace(self._path)


class RateLimiter:
    """A token bucket for each caller, kept as the time at which it is full again."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._step_s, self._burst = 1 / per_s, burst
        self._full_at: dict[str, float] = {}
        self._most = _TIDY_AT

    def charge(self, caller: str) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(caller, now), now) + self._step_s
        if (over_s := full_at - now - self._burst * self._step_s) > 1e-6:
            detail = f"The limit is {1 / self._step_s:g} requests a second, in bursts of {self._burst}."
            raise ProblemError("too-fast", detail, retry_after_s=math.ceil(over_s))
        self._full_at[caller] = full_at
        if len(self._full_at) > self._most:
            self._full_at = {one: when for one, when in self._full_at.items() if when > now}
            self._most = 2 * len(self._full_at) + _TIDY_AT


class Guard:
    """Checks requests. Only a key's own valid requests count toward its rate, so others cannot use it up."""

    def __init__(self, registry: EntrantRegistry, limits: EntrantLimits, nonces: Nonces) -> None:
        self._registry, self._limits, self._nonces = registry, limits, nonces
        self._rates = RateLimiter(limits.requests_per_s, limits.burst)
        self._in_flight: Counter[str] = Counter()

    def charge_address(self, request: web.Request) -> None:
        self._rates.charge(_address(request))

    async def open(self, request: web.Request, base_url: str) -> tuple[str, bytes]:
        """The key that signed this request, and its body."""
        try:
            body = await self._read(request)
            signed = _verify(request, base_url, body)
        except ProblemError:
            self.charge_address(request)
            raise
        if stranger := signed.key not in self._registry.entrants:
            self.charge_address(request)
        if not self._nonces.spend(signed):
            self.charge_address(request)
            raise ProblemError("replayed", "A signed request is good once.")
        if not stranger:
            identify(request, signed.key)
            self._rates.charge(signed.key)
        self._check_nesting(body)
        return signed.key, body

    @contextmanager
    def in_flight(self, key: str) -> Iterator[None]:
        if self._in_flight[key] >= (most := self._limits.in_flight):
            raise ProblemError(
                "too-fast", f"A key may have {most} requests waiting at once.", retry_after_s=1
            )
        self._in_flight[key] += 1
        try:
            yield
        finally:
            self._in_flight -= Counter([key])

    async def _read(self, request: web.Request) -> bytes:
        limits, body = self._limits, bytearray()
        too_large = ProblemError("too-large", f"A body may have {limits.body_bytes} bytes.")
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise ProblemError("encoded", "A body is plain JSON.")
        if (request.content_length or 0) > limits.body_bytes:
            raise too_large
        try:
            async with asyncio.timeout(limits.body_s):
                async for chunk in request.content.iter_any():
                    body += chunk
                    if len(body) > limits.body_bytes:
                        raise too_large
        except TimeoutError:
            raise ProblemError("slow-body", f"A body has {limits.body_s:g} s to arrive.") from None
        except (OSError, web.RequestPayloadError, HttpProcessingError):
            raise ProblemError("bad-request", "The body broke off.") from None
        return bytes(body)

    def _check_nesting(self, body: bytes) -> None:
        depth = 0
        for found in _STRINGS_AND_BRACKETS.findall(body):
            depth += (found in (b"[", b"{")) - (found in (b"]", b"}"))
            if depth > self._limits.nesting:
                raise ProblemError("too-deep", f"JSON may be nested {self._limits.nesting} levels deep.")


def _verify(request: web.Request, base_url: str, body: bytes) -> VerifiedSignature:
    if "Signature" not in request.headers and "Signature-Input" not in request.headers:
        raise ProblemError("unsigned", "This path needs the Signature-Input and Signature headers.")
    # The Host header is not used: a request that was signed for another referee would then verify.
    url = base_url + request.raw_path
    try:
        return verify(request.method, url, request.headers, body)
    except StaleError as error:
        raise ProblemError("stale-signature", f"{error}. The Unix time here is {int(time.time())}.") from None
    except SignatureError as error:
        raise ProblemError("bad-signature", f"{error}. The @target-uri here is {url}") from None


def _address(request: web.Request) -> str:
    """The caller's address. A proxy on this machine is trusted to give it. An IPv6 /64 is one caller."""
    try:
        address = ipaddress.ip_address(request.remote or "")
        if address.is_loopback and (forwarded := request.headers.getall("X-Forwarded-For", None)):
            address = ipaddress.ip_address(forwarded[-1].rpartition(",")[2].strip())
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or address.packed[:8].hex())
    return str(address)
