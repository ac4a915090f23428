"""Our own contracts: Vyper source with its bytecode beside it, so that running needs no compiler."""

from functools import cache
from pathlib import Path

__all__: list[str] = []

FOLDER = Path(__file__).parent
VERSION = 2
"""The newest set of contracts. In 1 the stable is a Token.vy; in 2 it has the real USDG's storage layout."""


@cache
def bytecode(name: str) -> bytes:
    """The code that deploys a contract, without its arguments."""
    return bytes.fromhex((FOLDER / f"{name}.hex").read_text().strip().removeprefix("0x"))
