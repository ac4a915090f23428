"""Packs many view calls into one `eth_call`, with no Multicall contract: the packer is set by an override."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from chain import abi
from chain.errors import MarketOutageError
from chain.rpc import Rpc, RpcError
from chain.values import ETH, Address, Block

_READS_IN_PACK = 1000
_PACKER_ADDRESS = abi.address(abi.topic("onchain-referee packer"))

# In: [to:20][gas:4][size:2][data] for each read. Out: [ok:1][size:2][data]. It stops early rather than give
# a read less than its gas, so a contract that burns gas costs its neighbours nothing. Stack: out, in.
_PACKER = "0x" + "".join(
    (
        "60006000",  # out = in = 0
        "5b36811015608157",  # 0x04: if in >= calldatasize, finish
        "80358060401c63ffffffff16",  # head = calldata[in]; gas = head's second field
        "808060051c0162030d40015a10607e57",  # if gasleft < gas + gas / 32 + 200,000, finish
        "8160301c61ffff16",  # size = head's third field
        "8084601a018660030137",  # copy the read's data to out + 3
        "6000600082876003018660601c86fa",  # ok = staticcall(gas, to, data)
        "9301601a01915050",  # in += 26 + size
        "903d610200811161020082180218",  # length = min(returndatasize, 512)
        "8160f81b8160e81b178452",  # write ok and length at out
        "806000856003013e",  # copy the reply after them
        "905082016003019150600456",  # out += 3 + length; again
        "5b5050",  # 0x7e: drop gas and head
        "5b506000f3",  # 0x81: return memory[:out]
    )
)


_LOADER = "0x600035546000524760205260406000f3"
"""Set over a contract's code, it answers a key with that word of storage and the contract's ETH balance."""


class Read(NamedTuple):
    """One view call, and the gas that it may burn."""

    to: Address
    data: str
    gas: int = 200_000


class Reading(NamedTuple):
    """The first word that a view returns in a simulation. With no `data`, the ETH balance of `to`."""

    to: Address
    data: str = ""


@lru_cache(maxsize=4096)
def balance_of(asset: Address, owner: Address) -> Reading:
    """A reading of ETH or of a token."""
    return Reading(owner) if asset == ETH else Reading(asset, "0x70a08231" + owner[2:].zfill(64))


class Reader:
    """Reads at one block. What concurrent tasks ask together goes in one pack."""

    def __init__(self, rpc: Rpc, block: Block, *, loads: bool = False) -> None:
        """With `loads`, the contracts that are read run the loader in place of their own code."""
        self._loads = loads
        self._loader = self if loads else Reader(rpc, block, loads=True)
        self._rpc = rpc
        self._block = block
        self._waiting: list[tuple[tuple[Read, ...], asyncio.Future[list[bytes | None]]]] = []
        self._sending: set[asyncio.Task[None]] = set()

    async def raw(self, *reads: Read) -> list[bytes | None]:
        """Each reply, cut to 512 bytes; None where the call failed."""
        if not reads:
            return []
        if not self._waiting:
            task = asyncio.create_task(self._send())
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((reads, answer))
        replies: list[bytes | None] = await answer
        return replies

    async def words(self, *reads: Read) -> list[list[int]]:
        """Each reply's words; none where the call failed."""
        return [abi.words(reply or b"") for reply in await self.raw(*reads)]

    async def storage(self, *keys: tuple[Address, int]) -> list[int]:
        """The word at each contract and key."""
        return [word for word, _ in await self._loaded(keys)]

    async def ether(self, contract: Address) -> int:
        """A contract's ETH balance."""
        return (await self._loaded([(contract, 0)]))[0][1]

    async def _loaded(self, keys: Sequence[tuple[Address, int]]) -> list[list[int]]:
        found = await self._loader.words(*(Read(contract, f"0x{key:064x}", 10_000) for contract, key in keys))
        if any(len(words) != 2 for words in found):
            raise MarketOutageError("the node ignores code overrides in eth_call")
        return found

    async def _send(self) -> None:
        seen = 0
        while seen < len(self._waiting):
            seen = len(self._waiting)
            for _ in range(3):
                await asyncio.sleep(0)
        waiting, self._waiting = self._waiting, []
        reads = list(dict.fromkeys(read for some, answer in waiting if not answer.done() for read in some))
        packs = (reads[start : start + _READS_IN_PACK] for start in range(0, len(reads), _READS_IN_PACK))
        try:
            packed = await asyncio.gather(*map(self._pack, packs))
        except Exception as error:
            for _reads, answer in waiting:
                if not answer.done():
                    answer.set_exception(error)
            return
        replies = dict(zip(reads, (reply for pack in packed for reply in pack), strict=True))
        for some, answer in waiting:
            if not answer.done():
                answer.set_result([replies[read] for read in some])

    async def _pack(self, reads: list[Read]) -> list[bytes | None]:
        replies: list[bytes | None] = []
        while left := reads[len(replies) :]:
            data = "".join(f"{to[2:]}{gas:08x}{len(data) // 2 - 1:04x}{data[2:]}" for to, data, gas in left)
            call = {"to": _PACKER_ADDRESS, "data": "0x" + data, "gas": hex(self._rpc.settings.call_gas)}
            override = {_PACKER_ADDRESS: {"code": _PACKER}}
            override |= {read.to: {"code": _LOADER} for read in left if self._loads}
            try:
                raw = abi.to_bytes(
                    await self._rpc.call("eth_call", [call, hex(self._block.number), override])
                )
            except RpcError as error:
                raise MarketOutageError(f"eth_call with a code override: {error}") from None
            if not raw:
                raise MarketOutageError(
                    "the node ignores code overrides in eth_call, or allows it too little gas"
                )
            start = 0
            while start < len(raw):
                end = start + 3 + int.from_bytes(raw[start + 1 : start + 3])
                replies.append(raw[start + 3 : end] if raw[start] else None)
                start = end
        return replies
