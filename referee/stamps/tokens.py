"""What a stamp says, and whether an authority's response signs it."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import rfc8785
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from pyasn1.codec.der import decoder, encoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import univ
from rfc3161_client import TimeStampResponse, VerificationError, VerifierBuilder, decode_timestamp_response

from canonical import Json
from referee.core.errors import InputError
from referee.store.tables import StampRow, TurnRow

MOST_ROOTS_BYTES = 2**20
_TO_CERTIFICATES = (1, 1, 0, 3)
"""In a response: its token, that token's content, the signed data in it, and then its certificates."""


class StampError(ValueError):
    """The response is not the authority's signature of this message."""


def turn_digest(turn: TurnRow) -> str:
    """The store replaces a lone surrogate, and so does this."""
    return hashlib.sha256(f"{turn.status}\n{turn.reply or ''}".encode(errors="replace")).hexdigest()


def message(stamp: StampRow) -> bytes:
    """The bytes whose hash the authority signs."""
    names = ("subject", "number", "kind", "record", "head", "turns", "salt")
    return rfc8785.dumps({name: getattr(stamp, name) for name in names})


def read_roots(path: Path, setting: str) -> list[x509.Certificate]:
    """The certificates in a PEM file, or the one in a DER file."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MOST_ROOTS_BYTES + 1)
        if len(data) > MOST_ROOTS_BYTES:
            raise InputError(f"{setting}: {path} is larger than {MOST_ROOTS_BYTES >> 20} MB")
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise InputError(f"{setting}: {path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{setting}: {path} holds no certificate in PEM or DER") from None


def signed_time(response: bytes, stamped: bytes, roots: Sequence[x509.Certificate]) -> datetime:
    """When an authority under one of these roots signed the bytes `stamped`. Raises StampError."""
    try:
        found: TimeStampResponse = decode_timestamp_response(_sort_certificates(response))
    except (ValueError, OverflowError, PyAsn1Error):
        raise StampError("the response is not an RFC 3161 timestamp") from None
    try:
        VerifierBuilder(roots=list(roots)).build().verify_message(found, stamped)
    except (VerificationError, ValueError) as error:
        raise StampError(str(error)) from None
    return found.tst_info.gen_time.replace(tzinfo=UTC)


def _sort_certificates(element: bytes, path: Sequence[int] = _TO_CERTIFICATES) -> bytes:
    """OpenSSL lists a chain from its signer up, and the library reads only DER's order. Neither is signed."""
    # Each element is read as a SEQUENCE, and is given its own tag again.
    sequence, rest = decoder.decode(b"\x30" + element[1:], univ.SequenceOf(componentType=univ.Any()))
    parts = [bytes(part) for part in sequence]
    if not path:
        parts.sort()
    elif path[0] < len(parts):  # A refusal has no token.
        parts[path[0]] = _sort_certificates(parts[path[0]], path[1:])
    sequence.clear().extend(parts)
    return element[:1] + bytes(encoder.encode(sequence))[1:] + bytes(rest)


def to_token(response: bytes, roots: Sequence[x509.Certificate]) -> Json:
    encoded = (base64.b64encode(root.public_bytes(serialization.Encoding.DER)).decode() for root in roots)
    return {"response": base64.b64encode(response).decode(), "roots": list(encoded)}


def from_token(token: Json) -> tuple[bytes, list[x509.Certificate]]:
    roots = [x509.load_der_x509_certificate(base64.b64decode(root)) for root in token["roots"]]
    return base64.b64decode(token["response"]), roots


def describe(root: x509.Certificate) -> str:
    return f"{root.subject.rfc4514_string()} (SHA-256 {root.fingerprint(hashes.SHA256()).hex()})"
