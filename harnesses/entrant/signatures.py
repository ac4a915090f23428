"""Signs and verifies requests by RFC 9421. The entrant and the referee both use this module."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import http_sf
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from http_message_signatures import (
    HTTPMessageSignaturesException,
    HTTPMessageSigner,
    HTTPMessageVerifier,
    HTTPSignatureKeyResolver,
    InvalidSignature,
    MappingKeyResolver,
    algorithms,
)
from http_message_signatures.digests import ContentDigest
from http_message_signatures.structures import get_header_fields
from yarl import URL

from harnesses.entrant.keys import Key

COMPONENTS = ("@method", "@target-uri")
"""The parts of a request that every signature covers. A request with a body adds `content-digest`."""
LIFE_S = 60
SKEW_S = 10
NONCE_LENGTHS = range(8, 129)
_KEY_ID = re.compile("[0-9a-f]{64}")


class SignatureError(ValueError):
    """The signature does not prove who sent this very request."""


class StaleError(SignatureError):
    """The signature is too old, or dated ahead."""


@dataclass(frozen=True, slots=True)
class VerifiedSignature:
    """A valid signature. The caller must check that its nonce has not been used before."""

    key: str
    nonce: str
    good_until: int
    """Unix time, after which it is stale."""


@dataclass
class _Message:
    method: str
    url: str
    headers: Mapping[str, str]


def base_url(text: str) -> str:
    """A referee's URL in the normalised form that is signed. Raises ValueError if it is invalid."""
    try:
        url = URL(text.strip())
        good = url.scheme in ("http", "https") and url.host and not (url.user or url.query or url.fragment)
    except ValueError:
        good = False
    if not good or re.search(r"\s", urlsplit(str(url)).netloc):
        raise ValueError(f"expected a URL such as https://referee.example.org, got {text[:100]!r}")
    return str(url).rstrip("/")


def sign(key: Key, method: str, url: str, body: bytes = b"") -> dict[str, str]:
    """The headers that sign one request."""
    headers: dict[str, str] = {}
    now = datetime.now(UTC)
    keys = MappingKeyResolver(public_keys={}, private_keys={key.id: key.private})
    HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=keys).sign(
        _Message(method, url, headers),
        key_id=key.id,
        label="sig",
        created=now,
        expires=now + timedelta(seconds=LIFE_S),
        nonce=secrets.token_hex(16),
        covered_component_ids=COMPONENTS,
        body=body or None,
    )
    return headers


def verify(method: str, url: str, headers: Mapping[str, str], body: bytes) -> VerifiedSignature:
    """`url` is the one that the sender must have signed. Raises SignatureError."""
    verifier = _Verifier(signature_algorithm=algorithms.ED25519, key_resolver=_KeyIsItsId())
    try:
        (found,) = verifier.verify(
            _Message(method, url, headers),
            max_age=timedelta(seconds=LIFE_S),
            require_components=COMPONENTS,
            body=body,
        )
    except HTTPMessageSignaturesException as error:
        raise SignatureError(str(error) or "It was not made by that key over this request") from None
    if len(found.nonce or "") not in NONCE_LENGTHS:
        raise SignatureError(f"It needs a `nonce` of {NONCE_LENGTHS[0]} to {NONCE_LENGTHS[-1]} characters")
    good_until = int(found.parameters["created"]) + LIFE_S + SKEW_S
    return VerifiedSignature(str(found.parameters["keyid"]), str(found.nonce), good_until)


class _KeyIsItsId(HTTPSignatureKeyResolver):
    def resolve_public_key(self, key_id: str) -> Ed25519PublicKey:
        if not _KEY_ID.fullmatch(key_id):
            raise InvalidSignature("`keyid` must be the public key's 32 bytes in lower-case hex")
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(key_id))


class _KnownDigests(ContentDigest):
    """RFC 9530 lets a sender add digests by other algorithms. They are ignored, and prove nothing."""

    @classmethod
    def verify(cls, value: str | bytes, body: bytes, *, key: str | None = None) -> None:
        with suppress(ValueError):  # The library explains a malformed field.
            members = http_sf.parse(value.encode() if isinstance(value, str) else value, tltype="dictionary")
            if isinstance(members, dict) and members.keys() - cls._hashers.keys() and key is None:
                known = {name: one for name, one in members.items() if name in cls._hashers}
                value = http_sf.ser(known) if known else value
        super().verify(value, body, key=key)


class _Verifier(HTTPMessageVerifier):
    max_clock_skew = timedelta(seconds=SKEW_S)
    content_digest_class = _KnownDigests

    def _get_sig_inputs_and_signatures(self, message: Any, **_: Any) -> Iterator[Any]:
        """A proxy may add a signature of its own. The sender's is the first with a `keyid` of our form."""
        inputs = self._parse_dict_header("Signature-Input", get_header_fields(message.headers))  # type: ignore[no-untyped-call]
        ours = (label for label, one in inputs.items() if _KEY_ID.fullmatch(str(one.params.get("keyid"))))
        yield from super()._get_sig_inputs_and_signatures(message, expect_label=next(ours, None))  # type: ignore[no-untyped-call]

    def validate_created_and_expires(self, sig_input: Any, max_age: timedelta | None = None) -> None:
        try:
            super().validate_created_and_expires(sig_input, max_age)  # type: ignore[no-untyped-call]
        except InvalidSignature as error:
            raise (StaleError if "created" in sig_input.params else SignatureError)(str(error)) from None
