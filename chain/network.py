"""One network, open for reading: its blocks, its fees and what its node can do."""

import asyncio
import copy
import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from time import monotonic
from typing import Any, Self

import tenacity

from chain import abi
from chain.errors import MarketOutageError
from chain.faults import Fault
from chain.memo import Memo
from chain.prices import eth_usd
from chain.profiles import Profile
from chain.reads import Reader
from chain.rpc import Rpc, RpcError
from chain.values import ETH, Address, Block, Header, Transaction
from chain.venues import venues_of

_NODE_INTERFACE = abi.address(0xC8)
_GAS_PRICE_ORACLE = "0x420000000000000000000000000000000000000f"
L1_FEE_CONTRACTS = (_NODE_INTERFACE, _GAS_PRICE_ORACLE)
_PROBES: dict[str, list[Any]] = {
    "eth_simulateV1": [{"blockStateCalls": [{"calls": [{"from": ETH, "to": ETH}]}]}, "latest"],
    "eth_createAccessList": [{"from": ETH, "to": ETH, "gas": hex(100_000)}, "latest"],
}
_PROBE_TRIES = 3
_HEADERS_KEPT = 2000
_ABSENT_FOR_S = 60
"""A method that was missing is asked for again after this long, since another backend may serve it."""


class Network:
    """A profile with its RPC client."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.rpc = Rpc(profile.rpc, profile.chain_id)
        self.venues = venues_of(profile)
        self._newest: Block | None = None
        self._served: set[str] = set()
        self._absent_until: dict[str, float] = {}
        self._headers = Memo(_HEADERS_KEPT)
        self.too_many_blocks = math.inf
        """The node has said that a simulation cannot look this many blocks ahead."""

    async def __aenter__(self) -> Self:
        await self.rpc.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.rpc.__aexit__(*error)

    async def ask(self, method: str, params: Any) -> Any:
        """Make a call that is expected to succeed. Any error answer is raised as an outage."""
        try:
            return await self.rpc.call(method, params)
        except RpcError as error:
            raise MarketOutageError(f"{method}: {error}") from None

    async def head(self, now: float | None = None) -> Block:
        """The latest block. It is an outage if it is older at `now` than the profile allows."""
        limit = self.profile.rpc.max_head_age_s
        block = await self._latest()
        if now is None or limit is None:
            return block
        if now - block.time > limit and self.rpc.prefer_another():
            block = await self._latest()
        if now - block.time > limit:
            raise MarketOutageError(
                f"stale head: block {block.number} is {now - block.time:.0f} s old; the limit is {limit} s"
            )
        return block

    async def block(self, number: int) -> Block:
        """The block that is at this height now."""
        return await self._header(hex(number))

    async def header(self, block: Block) -> Header:
        """The rest of a block's header. It is read again only if this client did not read the block."""

        async def read() -> Header:
            found: Header = self._headers.peek((await self.block(block.number)).hash)
            return found

        return await self._headers.get(block.hash, read)

    async def has_changed(self, number: int, block_hash: str) -> bool:
        """Whether a stored block has left the chain: another has its place, or the chain ends before it."""
        try:
            return (await self.block(number)).hash != block_hash
        except MarketOutageError:
            # The call was retried for `patience_s`, so a lagging backend has had time to catch up.
            if (await self._header("latest")).number < number:
                return True
            raise

    async def block_at(self, time: float, before: Block | None = None) -> Block:
        """The last block at or before a Unix time, up to `before` or the head; the first block if none is."""
        low = high = before or await self.head()
        step = math.ceil((high.time - time + 1) / self.profile.block_time_s)
        while low.time > time and low.number > 0:
            high, low = low, await self.block(max(0, low.number - step))
            step *= 2
        if low.time > time:
            return low
        while high.number - low.number > 1:
            # Try blocks near the linear estimate, and the midpoint in case block times were uneven.
            span = high.number - low.number
            guess = low.number + int(span * (math.floor(time) + 0.5 - low.time) / (high.time - low.time))
            reach = math.ceil(1 / self.profile.block_time_s)
            tries = {guess, guess + min(reach, span // 4 + 1), low.number + span // 2}
            for block in await asyncio.gather(
                *(self.block(n) for n in sorted(tries) if low.number < n < high.number)
            ):
                if block.time <= time:
                    low = block
                elif block.number < high.number:
                    high = block
        return low

    def reader(self, block: Block) -> Reader:
        """Packed view calls at a block."""
        return Reader(self.rpc, block)

    async def eth_usd(self, block: Block) -> Decimal:
        """Dollars for one ETH, in the deepest pool of ETH and the stable."""
        return await eth_usd(self.profile, self.reader(block))

    async def l1_fee_wei(self, transactions: Sequence[Transaction], block: Block) -> int:
        """What a rollup charges, on top of gas, for publishing these transactions."""
        if self.profile.l1_fee == "none":
            return 0
        return sum(await asyncio.gather(*(self._l1_fee_wei(one, block) for one in transactions)))

    async def supports(self, method: str) -> bool:
        """Whether the node serves `eth_simulateV1` or `eth_createAccessList`."""
        if method not in self._served and monotonic() >= self._absent_until.get(method, -math.inf):
            if await self._probe(method):
                self._served.add(method)
            else:
                self._absent_until[method] = monotonic() + _ABSENT_FOR_S
        return method in self._served

    def without(self, methods: Collection[str]) -> Self:
        """The same connection, as if its node lacked these methods."""
        other = copy.copy(self)
        other._served = self._served - {*methods}
        other._absent_until = self._absent_until | dict.fromkeys(methods, math.inf)
        return other

    async def _probe(self, method: str) -> bool:
        """Test a method. An unknown error means unsupported only if it repeats while other calls work."""

        async def pause_and_check_node(seconds: float) -> None:
            await asyncio.sleep(seconds)
            await self.ask("eth_call", [{"to": ETH, "data": "0x"}, "latest"])

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(RpcError),
            wait=tenacity.wait_incrementing(self.profile.rpc.backoff_s, self.profile.rpc.backoff_s),
            sleep=pause_and_check_node,
            stop=tenacity.stop_after_attempt(_PROBE_TRIES),
            retry_error_callback=lambda _: False,
        )
        return await retrying(self._probe_once, method)

    async def _probe_once(self, method: str) -> bool:
        try:
            await self.rpc.call(method, _PROBES[method])
        except RpcError as error:
            if error.fault(method) is Fault.NO_METHOD:
                return False
            # The test call's sender may have no ETH. A node that complains of that supports the method.
            if "insufficient funds" not in error.message.lower():
                raise
        return True

    async def _latest(self) -> Block:
        block = await self._header("latest")
        # Ignore an older head from a lagging backend, so that no fill goes back in time. A lower block with a
        # later time is accepted, because it means that the chain was reorganised.
        known = self._newest
        if known is None or block.number >= known.number or block.time > known.time or self.profile.sandbox:
            self._newest = known = block
        return known

    async def _header(self, tag: str) -> Block:
        header = await self.ask("eth_getBlockByNumber", [tag, False])
        try:
            number, time, fee = (int(header[key], 16) for key in ("number", "timestamp", "baseFeePerGas"))
            rest = Header(header.get("miner") or ETH, header.get("stateRoot") or header["hash"])
            self._headers.put(header["hash"], rest)
            return Block(number, header["hash"], time, fee)
        except (KeyError, TypeError, ValueError):
            raise MarketOutageError(f"the node's header of block {tag} is incomplete") from None

    async def _l1_fee_wei(self, transaction: Transaction, block: Block) -> int:
        data = abi.to_bytes(transaction.data)
        if self.profile.l1_fee == "arbitrum":
            # NodeInterface is virtual: it answers only as the target of the call itself.
            call = abi.calldata("gasEstimateL1Component(address,bool,bytes)", transaction.to, False, data)
            return await self._first_word(_NODE_INTERFACE, call, block) * block.base_fee_wei
        import rlp

        # The oracle takes the unsigned transaction and adds the signature's size itself.
        terms = self.profile.chain_id, 1, 0, block.base_fee_wei, 500_000
        unsigned = b"\x02" + rlp.encode(
            [*terms, abi.to_bytes(transaction.to), transaction.value_wei, data, []]
        )
        return await self._first_word(_GAS_PRICE_ORACLE, abi.calldata("getL1Fee(bytes)", unsigned), block)

    async def _first_word(self, to: Address, data: str, block: Block) -> int:
        answer = abi.words(await self.ask("eth_call", [{"to": to, "data": data}, hex(block.number)]))
        if not answer:
            raise MarketOutageError(f"{to} gave no L1 fee; check `l1_fee` in the profile")
        return answer[0]
