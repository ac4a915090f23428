"""Digests of canonical JSON, and the seeds and addresses derived from a window's seed."""

import hashlib
from typing import Any

import rfc8785


def digest(value: Any) -> str:
    """SHA-256 of the RFC 8785 form. Large integers must be given as strings."""
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def derive_seed(seed: int, *labels: object) -> int:
    """A 63-bit seed for one purpose. `seed` cannot be derived from it."""
    return int(digest([str(part) for part in (seed, *labels)])[:16], 16) >> 1


def derive_address(seed: int, position: int) -> str:
    """A run's wallet. It has no zero byte, so that calldata costs every run the same gas."""
    raw = bytes.fromhex(digest([str(seed), "wallet", str(position)]))[:20]
    return "0x" + bytes(byte or 1 for byte in raw).hex()
