"""A token's name, symbol and decimals. Its text is untrusted, and must be cleaned before it is shown."""

from dataclasses import dataclass

from chain import abi
from chain.reads import Read, Reader
from chain.values import Address

MAX_DECIMALS = 77
"""10**77 is the last power of ten that fits a uint256."""


@dataclass(frozen=True, slots=True)
class TokenInfo:
    address: Address
    decimals: int
    symbol: str
    name: str


async def read_token(reader: Reader, token: Address) -> TokenInfo | None:
    """None unless it answers `decimals` and `balanceOf`. A token may do without a name."""
    decimals, balance, symbol, name = await reader.raw(
        Read(token, abi.selector("decimals()")),
        Read(token, abi.calldata("balanceOf(address)", token)),
        Read(token, abi.selector("symbol()"), gas=1_000_000),
        Read(token, abi.selector("name()"), gas=1_000_000),
    )
    places = abi.words(decimals or b"")
    if not places or places[0] > MAX_DECIMALS or not abi.words(balance or b""):
        return None
    return TokenInfo(token, places[0], _text(symbol or b""), _text(name or b""))


def _text(reply: bytes) -> str:
    """An ABI string, perhaps cut short, or a bytes32."""
    if len(reply) >= 64:
        start = int.from_bytes(reply[:32]) + 32
        reply = reply[start : start + int.from_bytes(reply[start - 32 : start])]
    return reply.rstrip(b"\0").decode(errors="replace")
