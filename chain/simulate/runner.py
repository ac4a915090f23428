"""Runs scripts at one block, alone or packed, and prices their gas."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeAlias, TypeVar

from chain import abi
from chain.gathering import gather_list
from chain.memo import Memo
from chain.network import Network
from chain.simulate.methods import SIMULATE, best_method, by_call, by_packed_call, by_simulation
from chain.simulate.script import Script, ScriptResult
from chain.values import ETH, Block, Transaction

_T = TypeVar("_T")
_GAS_OF_A_SCRIPT = 600_000
_Waiting: TypeAlias = tuple[Script, asyncio.Future[ScriptResult]]


class Runner:
    """Sends a wallet's simulated calls to the node."""

    def __init__(self, network: Network, block: Block, lasting: Memo) -> None:
        """`lasting` keeps contracts' code, so it should serve this block alone."""
        self._network, self._block, self._codes = network, block, lasting
        self._l1_fees = Memo()

    async def run(self, script: Script, *, packed: bool = False) -> ScriptResult:
        """A packed script runs by `eth_call` on any node, so its wallet is a contract."""
        if not packed and await best_method(self._network) == SIMULATE:
            return await by_simulation(self._network, script, self._block)
        return await by_call(self._network, script, self._block, self._codes)

    async def together(self, works: Sequence[Callable[["Runner"], Coroutine[Any, Any, _T]]]) -> list[_T]:
        """Do each piece of work with a runner of its own. Their first packed scripts share calls.

        The calls wait for every piece, so what they hold does not depend on which was ready first.
        """
        seats = [_Seat(self) for _ in works]
        tasks = [asyncio.create_task(work(seat)) for work, seat in zip(works, seats, strict=True)]
        try:
            for task, seat in zip(tasks, seats, strict=True):
                task.add_done_callback(seat.leave)
            waiting = [(script, seat.result) for seat in seats if (script := await seat.script)]
            size = self._network.profile.rpc.call_gas // _GAS_OF_A_SCRIPT
            await gather_list(*map(self._send, _packs(waiting, size)))
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _send(self, pack: list[_Waiting]) -> None:
        while pack:
            results = await by_packed_call(self._network, [script for script, _ in pack], self._block)
            for (_, answer), result in zip(pack, results, strict=False):
                answer.set_result(result)
            pack = pack[len(results) :]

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


class _Seat(Runner):
    """Runs one piece of a pack's work. Its first packed script waits for the pack."""

    def __init__(self, runner: Runner) -> None:
        self._network, self._block = runner._network, runner._block
        self._codes, self._l1_fees = runner._codes, runner._l1_fees
        loop = asyncio.get_running_loop()
        self.script: asyncio.Future[Script | None] = loop.create_future()
        self.result: asyncio.Future[ScriptResult] = loop.create_future()

    async def run(self, script: Script, *, packed: bool = False) -> ScriptResult:
        if not packed or self.script.done():
            return await super().run(script, packed=packed)
        self.script.set_result(script)
        return await self.result

    def leave(self, _: object) -> None:
        if not self.script.done():
            self.script.set_result(None)


def _packs(waiting: Sequence[_Waiting], size: int) -> list[list[_Waiting]]:
    """A call has one set of overrides, so it takes only scripts that agree on every word, pool and token."""
    packs: list[tuple[list[_Waiting], dict[object, object]]] = []
    for one in waiting:
        needs: dict[object, object] = {
            "wallet": one[0].wallet,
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
