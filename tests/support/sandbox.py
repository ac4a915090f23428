"""Pools of any kind and real wallets, on the `sandbox` fixture's chain."""

import itertools
from dataclasses import dataclass

from chain import abi
from chain.sandbox import TOKEN_KINDS, PoolSpec, TokenSpec
from chain.sandbox.actions import Launch
from chain.values import ETH, Pool, Transaction

__all__ = ["OPENS_AT", "TOKEN_KINDS", "Launched", "RealWallet", "launch", "read"]

OPENS_AT = 1_800_000_000

_wallets = itertools.count(1)


@dataclass(frozen=True)
class Launched:
    name: str
    """The pool's name in actions, and the token's unless `token=` chose an earlier one."""
    token: str
    pool: Pool


async def launch(sandbox, venue="v2", *, token=None, token_first=None, **keys):
    """Launch a pool. `keys` are fields of TokenSpec, PoolSpec and Launch, in any mixture.

    `token` is the name of an earlier token, for a second pool: its owner has 20% left to give as `tokens`.
    `quote` may be such a name too. `token_first` chooses how the new token sorts against its quote asset.
    """
    pool_keys = {key: keys.pop(key) for key in PoolSpec.model_fields.keys() & keys}
    launch_keys = {key: keys.pop(key) for key in Launch.model_fields.keys() & keys}
    spec = TokenSpec(**keys)
    quote = sandbox.tokens.get(pool_keys.get("quote"), sandbox.tokens["WETH"])
    for number in itertools.count(len(sandbox.tokens) + len(sandbox.pools)):
        name = f"T{number}"
        if name in sandbox.tokens or name in sandbox.pools:
            continue
        if token:
            launch_keys.setdefault("tokens", "10%")
            break
        sandbox.declare({name: spec}, {})
        if token_first in (None, sandbox.tokens[name] < quote):
            break
    sandbox.declare({}, {name: PoolSpec(token=token or name, venue=venue, **pool_keys)})
    await sandbox.play(Launch(pool=name, **launch_keys))
    return Launched(name, sandbox.tokens[token or name], sandbox.pools[name])


async def read(sandbox, to, signature, *arguments, block="latest"):
    """The words that a view returns."""
    request = {"to": to, "data": abi.calldata(signature, *arguments)}
    return abi.words(await sandbox.call("eth_call", request, block if block == "latest" else hex(block)))


class RealWallet:
    """A funded wallet whose transactions are really mined. Its address also works as an action's `by`."""

    def __init__(self, sandbox, address=None):
        self.sandbox = sandbox
        self.address = address or abi.address(abi.keccak(f"wallet {next(_wallets)}".encode()))

    async def send(self, *transactions, after=1):
        """Mine them in order, `after` seconds past the head, and return their receipts."""
        return await self.sandbox.send(self.address, transactions, after)

    async def call(self, to, signature, *arguments, wei=0, after=1):
        """Mine one call of a function, and return its receipt."""
        [receipt] = await self.send(Transaction(to, abi.calldata(signature, *arguments), wei), after=after)
        return receipt

    async def balance(self, asset=ETH):
        if asset != ETH:
            return (await read(self.sandbox, asset, "balanceOf(address)", self.address))[0]
        await self.sandbox.fund(self.address)
        return int(await self.sandbox.call("eth_getBalance", self.address, "latest"), 16)
