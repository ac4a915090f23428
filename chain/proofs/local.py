"""A network of one block, whose calls run on the local EVM. The referee's simulator cannot tell."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from eth_hash.auto import keccak

from chain.errors import ProofError
from chain.faults import RpcError
from chain.network import L1_FEE_CONTRACTS, Network
from chain.profiles import Profile
from chain.proofs import calls
from chain.proofs.inputs import Inputs
from chain.proofs.state import ProvedState, StateKey, Touched
from chain.rpc import Rpc
from chain.simulate.methods import CALL, SIMULATE

_EVM_THREAD = ThreadPoolExecutor(1, "evm")
"""More threads would not be faster, and would take more of the interpreter from the event loop."""
_MOST_ROUNDS = 64


class Upstream(NamedTuple):
    """Where a proof that is being made gets what it lacks."""

    network: Network
    fetch: Callable[[set[StateKey]], Awaitable[None]]
    """Adds the proofs of these keys to the state."""
    turn: Callable[[], Awaitable[None]]
    """Waits until work on proofs delays nothing."""
    asks_l1_gas: bool = False


class LocalNetwork(Network):
    """With no `upstream` it makes no request, and state that is not proved raises ProofError."""

    def __init__(
        self, profile: Profile, state: ProvedState, inputs: Inputs, upstream: Upstream | None = None
    ) -> None:
        super().__init__(profile.with_rpc(urls=["http://unused.invalid"]))
        self.rpc = rpc = _LocalRpc(profile, state, inputs, upstream)
        self.touched = rpc.touched
        self._inputs, self._upstream = inputs, upstream

    async def supports(self, method: str) -> bool:
        question = f"the node has {method}"
        if self._upstream and question not in self._inputs.hashes:
            self._inputs.put(question, [await self._upstream.network.supports(method)])
        return bool(self._inputs.stored(question)[0])


class _LocalRpc(Rpc):
    def __init__(
        self, profile: Profile, state: ProvedState, inputs: Inputs, upstream: Upstream | None
    ) -> None:
        self.settings, self._profile, self._state = profile.rpc, profile, state
        self._inputs, self._upstream, self.touched = inputs, upstream, Touched()

    async def call(self, method: str, params: Any = (), *, needs_block: int = 0, brief: bool = False) -> Any:
        header = self._state.header
        if method == "eth_getBlockByNumber" and params[0] == hex(header.block.number):
            return header.to_json()
        if method == "eth_getCode":
            address = bytes.fromhex(params[0][2:])
            return await self._proved(lambda: self._code(address))
        question = f"{method} {keccak(json.dumps(params, sort_keys=True).encode()).hex()}"
        if method == SIMULATE:
            return await self._simulate(f"L1 gas of {question}", params)
        if method == CALL and params[0]["to"] not in L1_FEE_CONTRACTS:
            return await self._run(method, params)
        # What is left is an L1 fee, which a node computes outside the EVM, or an access list.
        if self._upstream and question not in self._inputs.hashes:
            await self._upstream.turn()
            try:
                reply = {"result": await self._upstream.network.rpc.call(method, params)}
            except RpcError as error:
                reply = {"error": error.message}
            self._inputs.put(question, [reply])
        reply = self._inputs.stored(question)[0]
        if "error" in reply:
            raise RpcError(0, reply["error"])
        return reply["result"]

    async def _simulate(self, question: str, params: Any) -> Any:
        if question not in self._inputs.hashes:
            ours = await self._run(SIMULATE, params)
            if not (self._upstream and self._upstream.asks_l1_gas):
                return ours
            theirs = await self._upstream.network.ask(SIMULATE, params)
            added = [max(0, more - less) for more, less in zip(_gas(theirs), _gas(ours), strict=True)]
            self._inputs.put(question, [added])
        l1_gas = self._inputs.stored(question)[0]
        if min(l1_gas) < 0 or self._profile.l1_fee != "arbitrum":
            raise ProofError("the proof has L1 gas that the network cannot charge")
        return await self._run(SIMULATE, params, l1_gas)

    def _code(self, address: bytes) -> tuple[str, Touched]:
        return "0x" + self._state.code_of(address, touched := Touched()).hex(), touched

    async def _run(self, method: str, params: Any, l1_gas: Sequence[int] = ()) -> Any:
        return await self._proved(lambda: calls.answer(self._state, self._profile, method, params, l1_gas))

    async def _proved(self, run: Callable[[], tuple[Any, Touched]]) -> Any:
        """Run with missing state read as empty, fetch all that was missing, and repeat until none is."""
        for _ in range(_MOST_ROUNDS):
            if self._upstream:
                await self._upstream.turn()
            result, touched = await asyncio.get_running_loop().run_in_executor(_EVM_THREAD, run)
            if not touched.missing:
                self.touched.add(touched)
                if isinstance(result, RpcError):
                    raise result
                return result
            if not self._upstream:
                break
            await self._upstream.fetch(touched.missing)
        address, key = min(touched.missing, key=lambda one: (one[1] is not None, one[0], one[1]))
        what = "the account or the code" if key is None else f"word {key:#x}"
        raise ProofError(f"the proof does not tie {what} of 0x{address.hex()} to the header's state root")


def _gas(blocks: Any) -> list[int]:
    return [int(call["gasUsed"], 16) for block in blocks for call in block["calls"]]
