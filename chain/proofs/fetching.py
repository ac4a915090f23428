"""Fetches one block's Merkle proofs and code from a node, by `eth_getProof` and `eth_getCode` alone."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, MutableMapping

from eth_hash.auto import keccak

from chain import abi
from chain.errors import ProofError
from chain.gathering import gather_list
from chain.network import Network
from chain.proofs.header import EncodedHeader
from chain.proofs.state import NO_CODE, ProvedState, StateKey, Touched

_KEYS_IN_CALL = 256


class StateFetcher:
    """Every proof at a block shares one, so that each key is asked for once."""

    def __init__(
        self,
        network: Network,
        header: EncodedHeader,
        code: MutableMapping[bytes, bytes],
        turn: Callable[[], Awaitable[None]],
    ) -> None:
        """`turn` is awaited before each request."""
        self.state = ProvedState(header, (), code)
        self._network, self._code, self._turn = network, code, turn
        self._block = hex(header.block.number)
        self._wanted: set[StateKey] = set()
        self._fetched: set[StateKey] = set()
        self._lock = asyncio.Lock()

    async def fetch(self, keys: Iterable[StateKey]) -> None:
        """Keys that are wanted while a request is under way go together in the next one."""
        self._wanted |= (own := set(keys))
        async with self._lock:
            if own <= self._fetched:
                return
            await self._turn()
            wanted, self._wanted = (self._wanted | own) - self._fetched, set()
            by_address: dict[bytes, list[int]] = defaultdict(list)
            for address, key in wanted:
                by_address[address] += [] if key is None else [key]
            await gather_list(
                *(
                    self._prove(address, words[start : start + _KEYS_IN_CALL])
                    for address, words in by_address.items()
                    for start in range(0, len(words) or 1, _KEYS_IN_CALL)
                )
            )
            await gather_list(*map(self._fetch_code, by_address))
            self._fetched |= wanted

    async def _prove(self, address: bytes, words: list[int]) -> None:
        keys = [f"0x{word:064x}" for word in words]
        reply = await self._network.ask("eth_getProof", ["0x" + address.hex(), keys, self._block])
        nodes = {*reply["accountProof"], *(node for one in reply["storageProof"] for node in one["proof"])}
        self.state.add(map(abi.to_bytes, nodes))

    async def _fetch_code(self, address: bytes) -> None:
        code_hash = self.state.account(address, touched := Touched()).code_hash
        if touched.missing:
            raise ProofError("the node's proofs do not lead to the header's state root")
        if code_hash != NO_CODE and code_hash not in self._code:
            code = abi.to_bytes(await self._network.ask("eth_getCode", ["0x" + address.hex(), self._block]))
            self._code[keccak(code)] = code
