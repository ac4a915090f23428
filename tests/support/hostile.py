"""Turns a plain sandbox token into one of Hostile.vy's kinds."""

from functools import cache
from pathlib import Path

import vyper

from tests.support.sandbox import RealWallet

KINDS = (
    "Is harmless",
    "Blacklists only large buyers",
    "Sells only from a contract",
    "Sells only at a base fee of 0",
    "Allows each origin one trade a block",
    "Sells only from a wallet with over 1 ETH",
    "Sells only from a wallet with almost no ETH",
    "Sells only if the wallet's ETH has come back since its buy",
    "Sells only if the probe's published address has code",
    "Sells only if `balanceOf` was called in the same block",
    "Sells only in the transaction that approved it",
    "Sells only with a paid coinbase, no randomness or ample gas",
    "Blacklists large buyers four blocks later",
    "Takes 1% from large buyers' sales",
    "Allows one large sale",
    "Taxes wallets, and not contracts",
    "Reports three times the balance",
    "Blacklists large buyers, and refuses every large sale",
)
"""In the order of the contract's numbers."""


@cache
def _code():
    source = Path(__file__).with_name("Hostile.vy").read_text()
    return vyper.compile_code(source, output_formats=["bytecode_runtime"])["bytecode_runtime"]


async def make_hostile(sandbox, token, pair, kind):
    await sandbox.call("anvil_setCode", token, _code())
    terms = KINDS.index(kind), pair, sandbox.profile.universal_router
    await RealWallet(sandbox).call(token, "open(uint256,address,address)", *terms)
    await sandbox.play(after=60)
