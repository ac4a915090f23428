"""Encodes calls to the probe: our own contract, set by an override, that makes calls and reports them."""

import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from chain import abi
from chain.values import Address

PROBE_ADDRESS: Address = "0x" + b"referee conductor".ljust(20).hex()
"""Where the probe lives. It takes the readings, and makes a wallet's earlier trades again."""

WHOLE_REPLY = 2**24 - 1
_BALANCE, _FALLBACK = 1, 2
_HEAD = struct.Struct(">BIBH")


class CallReport(NamedTuple):
    ok: bool
    gas_used: int
    data: bytes


@cache
def code(name: str) -> str:
    """The bytecode of `probe`, `scanner` or `transfer`. It is shipped, so that running needs no compiler."""
    return Path(__file__).with_name(f"{name}.hex").read_text().strip()


@cache
def code_hash() -> str:
    """Names the probe in stored requests."""
    return abi.keccak(code("probe"))


def call(to: Address, data: str, gas: int, keep: int, value_wei: int = 0, *, fallback: bool = False) -> str:
    """One call of a program. It reports `keep` bytes of the reply."""
    size = len(data) // 2 - 1
    return f"{_FALLBACK * fallback:02x}{to[2:]}{gas:08x}{keep:06x}{size:08x}{value_wei:032x}{data[2:]}"


def eth_balance(owner: Address) -> str:
    """A reading of ETH, in the place of a call."""
    return f"{_BALANCE:02x}{owner[2:]}".ljust(96, "0")


def program(calls: Iterable[str], *, undo: bool = False) -> str:
    """The probe's calldata."""
    return ("0x01" if undo else "0x00") + "".join(calls)


def reports(data: bytes) -> list[CallReport]:
    """The probe's answer. It is short of the program if the gas ran out."""
    found, start = [], 0
    while start + 8 <= len(data):
        ok, gas_used, size_high, size_low = _HEAD.unpack_from(data, start)
        end = start + 8 + (size_high << 16) + size_low
        found.append(CallReport(ok == 1, gas_used, data[start + 8 : end]))
        start = end
    return found
