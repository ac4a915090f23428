"""Mines the runs' own transactions on a sandbox, each in a block of its own, and can undo them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from chain import abi
from chain.sandbox.node import Node
from chain.values import Address, Transaction


class SentTransaction(NamedTuple):
    """What a mined transaction did for its sender."""

    transaction: Transaction
    ok: bool
    gas_used: int
    gas_wei: int
    gained_wei: int
    """The change in the sender's ETH, gas apart."""
    revert_data: bytes
    logs: list[dict[str, Any]]


@dataclass(slots=True)
class TentativeSends:
    kept: bool = False


class Sender:
    """It has the node to itself: `Sandbox.sending` keeps the script and all readers waiting."""

    def __init__(self, node: Node, time: int, stake_wei: int) -> None:
        self.node, self._time, self._stake_wei = node, time, stake_wei
        self.kept: list[SentTransaction] = []
        """The transactions that have not been undone, one for each new block."""
        self._known_wei: dict[Address, int] = {}
        """The balance of the wallet that sent last, which saves a call when it sends again."""

    async def send(self, wallet: Address, transaction: Transaction, gas: int) -> SentTransaction:
        """Mine one transaction. A wallet that has never sent one is first given the stake.

        The book decides what a run can afford, so a wallet that lacks the ETH for a transaction's whole gas
        limit, or for a quote of any size, is lent the rest for that transaction.
        """
        call, price = self.node.call, self.node.base_fee_wei
        found = await self._balance(wallet)
        owned = found or await self.owned(wallet)
        before = max(owned, transaction.value_wei + gas * price)
        if before != found:
            await call("anvil_setBalance", wallet, hex(before))
        fields = {"value": hex(transaction.value_wei), "gas": hex(gas), "gasPrice": hex(price)}
        sent = await call(
            "eth_sendTransaction", {"from": wallet, "to": transaction.to, "data": transaction.data} | fields
        )
        await call("evm_mine", self._time)
        _, receipt, balance = await self.node.call_in_any_order(
            [
                ("anvil_setNextBlockBaseFeePerGas", [hex(price)]),
                ("eth_getTransactionReceipt", [sent]),
                ("eth_getBalance", [wallet, "latest"]),
            ]
        )
        ok, gas_used, after = receipt["status"] == "0x1", int(receipt["gasUsed"], 16), int(balance, 16)
        self._known_wei = {wallet: after}
        if before > owned:
            await self.set_owned(wallet, max(0, after - before + owned))
        trace = {} if ok else await call("debug_traceTransaction", sent, {"tracer": "callTracer"})
        gas_wei, output = gas_used * price, abi.to_bytes(trace.get("output", "0x"))
        self.kept.append(
            SentTransaction(
                transaction, ok, gas_used, gas_wei, after - before + gas_wei, output, receipt["logs"]
            )
        )
        return self.kept[-1]

    async def owned(self, wallet: Address) -> int:
        """The wallet's ETH. One that has never been used counts as having the stake."""
        wei = await self._balance(wallet)
        return wei if wei or await self._nonce(wallet) else self._stake_wei

    async def set_owned(self, wallet: Address, wei: int) -> None:
        await self.node.call("anvil_setBalance", wallet, hex(wei))
        self._known_wei = {wallet: wei}
        if not wei and not await self._nonce(wallet):
            # Otherwise it would count as unused, and be given the stake again.
            await self.node.call("anvil_setNonce", wallet, "0x1")

    @asynccontextmanager
    async def undone(self) -> AsyncIterator[TentativeSends]:
        """What is sent inside is undone on leaving, unless the attempt is kept. It can be nested."""
        snapshot, count, attempt = await self.node.call("evm_snapshot"), len(self.kept), TentativeSends()
        try:
            yield attempt
        finally:
            if not attempt.kept:
                await self.node.call("evm_revert", snapshot)
                await self.node.hold_base_fee()
                del self.kept[count:]
                self._known_wei = {}

    async def _nonce(self, wallet: Address) -> int:
        return int(await self.node.call("eth_getTransactionCount", wallet, "latest"), 16)

    async def _balance(self, wallet: Address) -> int:
        if wallet in self._known_wei:
            return self._known_wei[wallet]
        return int(await self.node.call("eth_getBalance", wallet, "latest"), 16)
