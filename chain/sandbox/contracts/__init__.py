"""Our own contracts: Vyper source with its bytecode beside it, so that running needs no compiler."""

from functools import cache
from pathlib import Path

__all__: list[str] = []

FOLDER = Path(__file__).parent


@cache
def bytecode(name: str) -> bytes:
    """The code that deploys a contract, without its arguments."""
    return bytes.fromhex((FOLDER / f"{name}.hex").read_text().strip().removeprefix("0x"))
