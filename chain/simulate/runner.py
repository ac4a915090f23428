"""Runs scripts at one block, alone or packed, and prices their gas."""

import asyncio
import hashlib
from collections.abc import Sequence

from chain import abi
from chain.gathering import gather_list
from chain.memo import Memo, Memoized
from chain.network import Network
from chain.simulate.methods import SIMULATE, best_method, by_call, by_packed_call, by_simulation
from chain.simulate.script import Script, ScriptResult
from chain.values import ETH, Block, Transaction

_GAS_OF_A_SCRIPT = 600_000


class Runner:
    """Sends a wallet's simulated calls to the node."""

    def __init__(self, network: Network, block: Block, lasting: Memo) -> None:
        """`lasting` keeps contracts' code, so it should serve this block alone."""
        self._network, self._block, self._codes = network, block, lasting
        self._l1_fee_wei = Memoized[Transaction, int](lambda one: network.l1_fee_wei([one], block), 50_000)

    async def run(self, script: Script, *, packed: bool = False) -> ScriptResult:
        """A packed script runs by `eth_call` on any node, so its wallet is a contract."""
        if not packed and await best_method(self._network) == SIMULATE:
            return await by_simulation(self._network, script, self._block)
        return await by_call(self._network, script, self._block, self._codes)

    async def run_packed(self, scripts: Sequence[Script]) -> list[ScriptResult]:
        """One wallet's scripts, in as few `eth_call`s as their overrides and the node's gas allow."""
        results: dict[int, ScriptResult] = {}

        async def send(pack: list[int]) -> None:
            while pack:
                found = await by_packed_call(self._network, [scripts[at] for at in pack], self._block)
                results.update(zip(pack, found, strict=False))
                pack = pack[len(found) :]

        size = self._network.profile.rpc.call_gas // _GAS_OF_A_SCRIPT
        await gather_list(*map(send, _packs(scripts, size)))
        return [results[at] for at in range(len(scripts))]

    async def l1_fees_wei(self, transactions: Sequence[Transaction], *, exact: bool = True) -> list[int]:
        """The L1 data fee of each. Otherwise a ceiling, which transactions of about one size share."""
        if self._network.profile.l1_fee == "none":
            return [0] * len(transactions)
        priced = transactions if exact else map(self._no_smaller, transactions)
        return await asyncio.gather(*map(self._l1_fee_wei, priced))

    async def l1_ceiling_wei(self) -> int:
        """More than the L1 data fee of any swap of ours with its two approvals."""
        swap, approval = (Transaction(ETH, "0x" + "ff" * size) for size in (800, 100))
        return sum(await self.l1_fees_wei([swap, approval, approval], exact=False))

    def _no_smaller(self, transaction: Transaction) -> Transaction:
        """Random bytes that compress to more than the transaction does, for an upper bound on its L1 fee."""
        data = abi.to_bytes(transaction.data)
        size = (len(data) - data.count(0) + len(data) // 6) // 128 * 128 + 128
        noise = "0x" + hashlib.shake_128().hexdigest(size)
        return Transaction(self._network.profile.universal_router, noise, 10**18)


def _packs(scripts: Sequence[Script], size: int) -> list[list[int]]:
    """A call has one set of overrides, so it takes only scripts that agree on every word, pool and token."""
    packs: list[tuple[list[int], dict[object, object]]] = []
    for at, script in enumerate(scripts):
        needs: dict[object, object] = {slot[:2]: slot.word for slot in script.slots}
        needs.update(script.claims, wallet=script.wallet)
        for pack, agreed in packs:
            if len(pack) < size and all(agreed[key] == needs[key] for key in needs.keys() & agreed.keys()):
                pack.append(at)
                agreed.update(needs)
                break
        else:
            packs.append(([at], needs))
    return [pack for pack, _ in packs]
