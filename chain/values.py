"""The chain's plain values: addresses, blocks, pools and transactions."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

Address: TypeAlias = str
"""`0x` and 40 lower-case hex digits."""

ETH: Address = "0x" + "0" * 40
"""Native ETH, as Uniswap V4 names it."""

VenueName: TypeAlias = str
SandboxVenue: TypeAlias = Literal["v2", "v3", "v4", "pons"]
"""The venues whose contracts the sandbox has. Only they can be in a market script or a recording."""


def parse_address(text: str) -> Address:
    """Read an address in any letter case."""
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", text.strip()):
        raise ValueError(f"expected an address, 0x and 40 hex digits, got {text[:60]!r}")
    return text.strip().lower()


@dataclass(frozen=True, slots=True)
class Block:
    """A block's header. `time` is in Unix seconds."""

    number: int
    hash: str
    time: int
    base_fee_wei: int


@dataclass(frozen=True, slots=True)
class Header:
    """The fields of a block's header that only a simulation needs."""

    coinbase: Address
    state_root: str


@dataclass(frozen=True, slots=True)
class Pool:
    """A place where two assets trade: a Uniswap pool or a bonding curve."""

    id: str
    """The contract's address, or a V4 pool's 32-byte id."""
    venue: VenueName
    token0: Address
    """Sorted as Uniswap sorts them; on a curve, the quote asset."""
    token1: Address
    fee: int = 0
    """In millionths, as in the pool's key."""
    tick_spacing: int = 0
    hooks: Address = ETH
    created_block: int = 0

    def other(self, token: Address) -> Address:
        """The asset that `token` trades against here."""
        return self.token1 if token == self.token0 else self.token0


@dataclass(frozen=True, slots=True)
class Transaction:
    """What a wallet would sign."""

    to: Address
    data: str
    value_wei: int = 0


def time_text(unix_time: int) -> str:
    """Such as 2027-01-31T14:00:00Z."""
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%dT%H:%M:%SZ}"
