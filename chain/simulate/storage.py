"""Finds where a token keeps what it knows about an address."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache, partial

from chain import abi
from chain.memo import Memo
from chain.reads import balance_of
from chain.routes import RouteFinder
from chain.rpc import RpcError
from chain.simulate.overrides import Key, find_balance_override
from chain.simulate.probe import PROBE_ADDRESS
from chain.simulate.runner import Runner
from chain.simulate.script import SWAP_GAS, Script, StorageScan, sink_of
from chain.trades import Route
from chain.values import Address, Transaction
from chain.wallet import CarriedStorage, Slot

_OPENZEPPELIN_5 = 0x52C63247E1F47DB19D5CE0460030C497F067CA4CEBF71BA98EEADABE20BACE00
_SOLADY = "000000000000000087a211a2"
_MAX_LISTED_KEYS = 64
_LISTED_BUY_WEI = 10**13
_RETRY_AFTER_S = 300


class _NoOverrideError(Exception):
    """Keeps a failed search out of a Memo."""


class Storage:
    """Tokens' layouts, learnt at one block and kept in `lasting`."""

    def __init__(self, finder: RouteFinder, runner: Runner, lasting: Memo) -> None:
        self._finder, self._runner, self._lasting = finder, runner, lasting

    async def scans(
        self, wallet: Address, token: Address, holding: CarriedStorage, buying: Route
    ) -> tuple[StorageScan, ...]:
        """Where to look for the wallet after a trade. Access lists add what the scanner would not try."""

        async def unusual() -> set[Key]:
            listed = await self._listed(wallet, token, buying)
            return listed - {(token, key) for key in _usual_keys(wallet)} if listed else listed

        async def any_unusual() -> bool:
            return bool(await self._lasting.get(("keys", token, wallet), unusual))

        keys = {(token, key) for key in _named_keys(wallet)} | {slot[:2] for slot in holding.slots}
        if await self._lasting.get(("unusual", token), any_unusual):
            keys |= await self._lasting.get(("keys", token, wallet), unusual)
        contracts = sorted({contract for contract, _ in keys})
        return tuple(
            StorageScan(one, tuple(sorted(key for at, key in keys if at == one))) for one in contracts
        )

    async def balance_override(self, token: Address) -> tuple[Slot, ...]:
        """An override that gives the probe plenty of a token. Empty if its balance cannot be found."""

        async def found() -> tuple[Slot, ...]:
            # A token may be broken only temporarily, so a failed search is cached for a short time.
            period = self._finder.block.time // _RETRY_AFTER_S
            if slots := await self._lasting.get(
                ("override", token, period), lambda: self._balance_override(token)
            ):
                return slots
            raise _NoOverrideError

        try:
            return await self._lasting.get(("override", token), found)
        except _NoOverrideError:
            return ()

    async def reads_back(self, token: Address, slots: tuple[Slot, ...], amount: int) -> bool:
        """Whether these overrides give the probe at least `amount` of a token at this block."""
        read = partial(self._probe_balance, token, slots)
        return await self._finder.memo.get(("read back", token, slots), read) >= amount

    async def _balance_override(self, token: Address) -> tuple[Slot, ...]:
        listed = await self._listed(PROBE_ADDRESS, token, Route())
        keys = sorted(listed) or [(token, key) for key in _usual_keys(PROBE_ADDRESS)]
        slot = await find_balance_override(keys, partial(self._probe_balance, token))
        return (slot,) if slot else ()

    async def _probe_balance(self, token: Address, slots: Sequence[Slot]) -> int:
        reading = balance_of(token, PROBE_ADDRESS)
        script = Script(sink_of(PROBE_ADDRESS), tuple(slots), readings=(reading,))
        return (await self._runner.run(script)).before[reading]

    async def _listed(self, wallet: Address, token: Address, buying: Route) -> set[Key]:
        """The keys that a buy and a `balanceOf` touch for this wallet but not for another address."""
        if not await self._finder.network.supports("eth_createAccessList"):
            return set()
        ours, theirs = (self._touching(owner, token, buying) for owner in (wallet, sink_of(wallet)))
        lists = await asyncio.gather(*map(self._access_list, [*ours, *theirs]))
        passing = {hop.asset_in for hop in buying.hops}
        keys = {
            key
            for mine, others in zip(lists[: len(ours)], lists[len(ours) :], strict=True)
            if mine and others
            for key in mine - others
            if key[0] not in passing
        }
        return set(sorted(keys)[:_MAX_LISTED_KEYS])

    def _touching(self, owner: Address, token: Address, buying: Route) -> list[Transaction]:
        calls, hops = [Transaction(*balance_of(token, owner))], buying.hops
        if len({self._finder.venue(pool).router(pool) for pool in buying.pools}) == 1:
            calls.append(self._finder.venue(hops[0].pool).swap(hops, owner, _LISTED_BUY_WEI, 0))
        return calls

    async def _access_list(self, sent: Transaction) -> set[Key]:
        # Not every node takes overrides here, so the sender is an address that really holds ETH.
        call = {"from": self._finder.profile.weth, "to": sent.to, "data": sent.data}
        call |= {"value": hex(sent.value_wei), "gas": hex(SWAP_GAS)}
        try:
            reply = await self._finder.network.rpc.call(
                "eth_createAccessList", [call, hex(self._finder.block.number)]
            )
        except RpcError:
            # An access list only adds keys to the scan. The test sale detects what the scan misses.
            return set()
        entries = () if reply.get("error") else reply.get("accessList") or ()
        return {(one["address"].lower(), int(key, 16)) for one in entries for key in one["storageKeys"]}


def carried(holding: CarriedStorage, found: Sequence[Slot]) -> tuple[Slot, ...]:
    """The slots after a trade. One that was emptied stays, as a zero."""
    words = {slot[:2]: 0 for slot in holding.slots} | {slot[:2]: slot.word for slot in found}
    return tuple(Slot(*key, word) for key, word in sorted(words.items()))


@lru_cache(maxsize=4096)
def _named_keys(owner: Address) -> tuple[int, ...]:
    """The balance in Solady's layout and in OpenZeppelin's namespaced one."""
    return int(abi.keccak(owner + _SOLADY), 16), _hash(int(owner, 16), _OPENZEPPELIN_5)


def _usual_keys(owner: Address) -> list[int]:
    """What the scanner tries by itself, and the named keys."""
    number = int(owner, 16)
    solidity = [_hash(number, mapping) for mapping in range(256)]
    structs = [key + field for key in solidity[:64] for field in (1, 2)]
    return [*solidity, *structs, *(_hash(mapping, number) for mapping in range(64)), *_named_keys(owner)]


def _hash(first: int, second: int) -> int:
    return int(abi.keccak(first.to_bytes(32) + second.to_bytes(32)), 16)
