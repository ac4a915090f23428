"""Calldata and return data as 0x-hex, by signature. eth-abi is imported only for what is not plain words."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from eth_hash.auto import keccak as _keccak

from chain.values import Address


def keccak(data: bytes | str) -> str:
    """The hash of bytes or of 0x-hex."""
    return "0x" + _keccak(to_bytes(data)).hex()


def to_bytes(data: bytes | str) -> bytes:
    """Bytes from 0x-hex; bytes pass through."""
    return data if isinstance(data, bytes) else bytes.fromhex(data.removeprefix("0x"))


@cache
def topic(signature: str) -> str:
    """An event's first topic, from a signature such as `Transfer(address,address,uint256)`."""
    return keccak(signature.encode())


TRANSFER = topic("Transfer(address,address,uint256)")
"""The first topic of a token's or an NFT's transfer."""


def selector(signature: str) -> str:
    """A function's first four bytes."""
    return topic(signature)[:10]


def calldata(signature: str, *arguments: Any) -> str:
    """A call, as in `calldata("balanceOf(address)", owner)`."""
    return selector(signature) + encode(_split(signature[signature.index("(") + 1 : -1]), arguments).hex()


def encode(types: Sequence[str], values: Sequence[Any]) -> bytes:
    """ABI-encode values. A `bytes32` outside a tuple or array may be 0x-hex."""
    plain = [_plain_word(kind, value) for kind, value in zip(types, values, strict=True)]
    if all(plain):
        return b"".join(plain)
    import eth_abi.abi

    given = [
        to_bytes(v) if kind.startswith("bytes") and "[" not in kind else v
        for kind, v in zip(types, values, strict=True)
    ]
    return eth_abi.abi.encode(types, given)


def decode(types: Sequence[str], data: bytes | str) -> tuple[Any, ...]:
    """ABI-decode, with addresses in lower case. Raises ValueError where the data does not fit the types."""
    import eth_abi.abi
    import eth_abi.exceptions

    try:
        return eth_abi.abi.decode(types, to_bytes(data))
    except (eth_abi.exceptions.DecodingError, OverflowError) as error:
        raise ValueError(f"the data is not ({','.join(types)}): {type(error).__name__}") from None


def word(value: int | str) -> str:
    """A number or an address as 32 bytes: a topic, a storage key or a stored value."""
    return "0x" + ((int(value, 16) if isinstance(value, str) else value) % 2**256).to_bytes(32).hex()


def words(data: bytes | str) -> list[int]:
    """The data's whole 32-byte words, unsigned."""
    raw = to_bytes(data)
    return [int.from_bytes(raw[start : start + 32]) for start in range(0, len(raw) - 31, 32)]


def signed(value: int) -> int:
    """A word read as two's complement."""
    return value - 2**256 if value >> 255 else value


def address(value: int | str) -> Address:
    """The address in a word or a topic."""
    return "0x" + word(value)[-40:]


def mapping_slot(key: int | str, mapping: int) -> int:
    """Where Solidity keeps a key's value, for the mapping that is declared at the slot `mapping`."""
    number = int(key, 16) if isinstance(key, str) else key % 2**256
    return int.from_bytes(_keccak(number.to_bytes(32) + mapping.to_bytes(32)))


@cache
def _split(types: str) -> tuple[str, ...]:
    parts, depth = [""], 0
    for char in types:
        depth += (char == "(") - (char == ")")
        if char == "," and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return tuple(parts) if types else ()


@cache
def _bounds(kind: str) -> range:
    match = re.fullmatch(r"(u?)int(\d+)", kind)
    if not match:
        return range(0)
    bits = int(match[2])
    return range(2**bits) if match[1] else range(-(2 ** (bits - 1)), 2 ** (bits - 1))


def _plain_word(kind: str, value: Any) -> bytes:
    """Encode the commonest types, many times faster than eth-abi. Empty for other types and bad values."""
    if type(value) is int and value in _bounds(kind):
        return value.to_bytes(32, signed=value < 0)
    if isinstance(value, str) and (kind, len(value)) in (("address", 42), ("bytes32", 66)):
        return to_bytes(value).rjust(32, b"\0")
    return b""
