"""Runs scripts at one block, alone or packed, and prices their gas."""

import asyncio
import hashlib
from collections.abc import Coroutine, Sequence
from typing import Any, TypeAlias

from chain import abi
from chain.memo import Memo
from chain.network import Network
from chain.simulate.methods import SIMULATE, best_method, by_call, by_packed_call, by_simulation
from chain.simulate.script import Script, ScriptResult
from chain.values import ETH, Block, Transaction

_GAS_OF_A_SCRIPT = 600_000
_Waiting: TypeAlias = tuple[Script, asyncio.Future[ScriptResult]]


class Runner:
    """Sends a wallet's simulated calls to the node."""

    def __init__(self, network: Network, block: Block, lasting: Memo) -> None:
        self._network, self._block, self._lasting = network, block, lasting
        self._l1_fees = Memo()
        self._waiting: list[_Waiting] = []
        self._watching: set[asyncio.Task[None]] = set()
        self._sending: set[asyncio.Task[None]] = set()

    async def run(self, script: Script, *, packed: bool = False) -> ScriptResult:
        """A packed script shares one `eth_call` with those sent beside it; the wallet is not its origin."""
        if packed:
            return await self._pack(script)
        if await best_method(self._network) == SIMULATE:
            return await by_simulation(self._network, script, self._block)
        return await by_call(self._network, script, self._block, self._lasting)

    async def l1_fees_wei(self, transactions: Sequence[Transaction], *, exact: bool = True) -> list[int]:
        """The L1 data fee of each. Otherwise a ceiling, which transactions of about one size share."""
        if self._network.profile.l1_fee == "none":
            return [0] * len(transactions)

        async def fee(transaction: Transaction) -> int:
            return await self._l1_fees.get(
                transaction, lambda: self._network.l1_fee_wei([transaction], self._block)
            )

        return await asyncio.gather(*(fee(one if exact else self._no_smaller(one)) for one in transactions))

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

    def _pack(self, script: Script) -> asyncio.Future[ScriptResult]:
        if not self._waiting:
            _start(self._send_when_quiet(self._waiting), self._watching)
        self._waiting.append((script, answer := asyncio.get_running_loop().create_future()))
        return answer

    async def _send_when_quiet(self, pack: list[_Waiting]) -> None:
        """Send a partly filled pack only once those in flight return, since more scripts may follow."""
        seen = 0
        while pack is self._waiting:
            if self._sending:
                await asyncio.wait(self._sending)
            elif seen == len(pack):
                self._send_waiting()
            seen = len(pack)
            for _ in range(5):
                await asyncio.sleep(0)

    def _send_waiting(self) -> None:
        size = self._network.profile.rpc.call_gas // _GAS_OF_A_SCRIPT
        for pack in _packs(self._waiting, size):
            _start(self._send(pack), self._sending)
        self._waiting = []

    async def _send(self, pack: list[_Waiting]) -> None:
        try:
            while pack := [one for one in pack if not one[1].done()]:
                results = await by_packed_call(self._network, [script for script, _ in pack], self._block)
                for (_, answer), result in zip(pack, results, strict=False):
                    if not answer.done():
                        answer.set_result(result)
        except Exception as error:
            for _, answer in pack:
                if not answer.done():
                    answer.set_exception(error)


def _packs(waiting: Sequence[_Waiting], size: int) -> list[list[_Waiting]]:
    """A call has one set of overrides, so it takes only scripts that agree on every word, pool and token."""
    packs: list[tuple[list[_Waiting], dict[object, object]]] = []
    for one in waiting:
        needs: dict[object, object] = {
            **dict(one[0].claims),
            **{slot[:2]: slot.word for slot in one[0].slots},
        }
        for pack, agreed in packs:
            if len(pack) < size and all(agreed.get(key, need) == need for key, need in needs.items()):
                pack.append(one)
                agreed.update(needs)
                break
        else:
            packs.append(([one], needs))
    return [pack for pack, _ in packs]


def _start(work: Coroutine[Any, Any, None], tasks: set[asyncio.Task[None]]) -> None:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
