"""Sends transactions from any address and mines them into blocks at chosen times."""

from dataclasses import dataclass
from typing import Any

from chain import abi
from chain.sandbox.errors import RevertedStepError, SandboxError
from chain.sandbox.node import BLOCK_GAS, Node
from chain.values import Address

FUNDS_WEI = 10**9 * 10**18
"""What a wallet is given before its first transaction."""

_GAS = 8_000_000  # enough to create a V3 pool


@dataclass(frozen=True, slots=True)
class MinedReceipt:
    hash: str
    block: int
    ok: bool
    gas_used: int
    gas_wei: int
    logs: list[dict[str, Any]]


class Miner:
    """Queues transactions for the next block. A read mines them first, so a second may have several."""

    def __init__(self, node: Node, time: int) -> None:
        self.time = time
        """The timestamp of the blocks being mined."""
        self.height = 0
        self.step: str | None = None
        """What is being played, to name in an error. While it is None, reverts are allowed."""
        self._node = node
        self._nonces: dict[Address, int] = {}
        self._waiting: list[tuple[str, str | None]] = []

    @property
    def next_block(self) -> int:
        """The block that the last transaction sent will be in, while it waits."""
        return self.height + 1

    async def fund(self, wallet: Address) -> None:
        """Give a wallet its ETH, once."""
        if wallet not in self._nonces:
            await self._node.call("anvil_setBalance", wallet, hex(FUNDS_WEI))
            self._nonces[wallet] = 0

    async def send(
        self, sender: Address, to: Address | None, data: str, value_wei: int = 0, *, gas: int = _GAS
    ) -> str:
        """Queue a transaction, and return its hash."""
        if (len(self._waiting) + 1) * _GAS > BLOCK_GAS:
            await self.mine()
        await self.fund(sender)
        fields = {
            "nonce": self._nonces[sender],
            "value": value_wei,
            "gas": gas,
            "gasPrice": self._node.base_fee_wei,
        }
        transaction = {"from": sender, "to": to, "data": data} | {key: hex(fields[key]) for key in fields}
        sent: str = await self._node.call("eth_sendTransaction", transaction)
        self._nonces[sender] += 1
        self._waiting.append((sent, self.step))
        return sent

    async def call(self, sender: Address, to: Address, signature: str, *arguments: Any, wei: int = 0) -> str:
        """Queue a call of a contract's function."""
        return await self.send(sender, to, abi.calldata(signature, *arguments), wei)

    async def create(self, sender: Address, code: bytes) -> None:
        """Queue a deployment."""
        await self.send(sender, None, f"0x{code.hex()}")

    async def read(self, to: Address, signature: str, *arguments: Any) -> list[int]:
        """The words that a view returns, after everything sent so far."""
        await self.settle()
        request = {"to": to, "data": abi.calldata(signature, *arguments)}
        return abi.words(await self._node.call("eth_call", request, "latest"))

    async def receipt(self, sent: str) -> MinedReceipt:
        await self.settle()
        raw = await self._node.call("eth_getTransactionReceipt", sent)
        if raw is None:
            raise SandboxError(f"the sandbox's node did not mine {sent}")
        gas = int(raw["gasUsed"], 16)
        cost = gas * int(raw["effectiveGasPrice"], 16)
        return MinedReceipt(sent, int(raw["blockNumber"], 16), raw["status"] == "0x1", gas, cost, raw["logs"])

    async def mine(self) -> None:
        """Mine one block, empty if nothing waits."""
        await self._node.mine(self.time)
        self.height += 1
        mined, self._waiting = self._waiting, []
        for sent, step in mined:
            if step and not (await self.receipt(sent)).ok:
                raise RevertedStepError(
                    f"{step} reverted{await self._reason(sent)}; mend it, or give it `may_revert: true`"
                )

    async def end_second(self, height_before: int) -> None:
        """Mine what waits, and leave no second that was due a block without one."""
        if self._waiting or self.height == height_before:
            await self.mine()

    async def settle(self) -> None:
        """Mine what waits, if anything does."""
        if self._waiting:
            await self.mine()

    async def _reason(self, sent: str) -> str:
        trace = await self._node.call("debug_traceTransaction", sent, {"tracer": "callTracer"})
        reason = trace.get("revertReason") or trace.get("output", "")[:10].removeprefix("0x")
        return f" ({reason})" if reason else ""


def created_address(sender: Address, nonce: int) -> Address:
    """Where one of a sender's first 128 transactions creates its contract."""
    return abi.address(abi.keccak(b"\xd6\x94" + abi.to_bytes(sender) + bytes([nonce or 0x80])))
