"""Finds where a token keeps what it knows about an address, and an override that gives it a balance."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from chain import abi
from chain.gathering import gather_list
from chain.memo import Memo
from chain.reads import Read, Reading, balance_of
from chain.routes import RouteFinder
from chain.rpc import RpcError
from chain.simulate.probe import PROBE_ADDRESS
from chain.simulate.runner import Runner
from chain.simulate.script import SWAP_GAS, Script, StorageScan, sink_of
from chain.simulate.shared import Watched, WordKey
from chain.trades import Route
from chain.values import Address, Transaction
from chain.wallet import CarriedStorage, SharedWord, Slot

_OPENZEPPELIN_5 = 0x52C63247E1F47DB19D5CE0460030C497F067CA4CEBF71BA98EEADABE20BACE00
_SOLADY = "000000000000000087a211a2"
_MAX_LISTED_KEYS, _MAX_WATCHED_KEYS = 64, 256
_STRANGER = sink_of(PROBE_ADDRESS)
_LISTED_BUY_WEI = 10**13
_LOW_SLOTS = 64
"""A contract's plain variables lie in its first slots."""
NOT_OVERRIDDEN = "the wallet's own price impact is unknown: a token's balance could not be overridden"
_ReadBalance: TypeAlias = Callable[[Sequence[Slot]], Awaitable[int]]
"""The address's `balanceOf` under some overrides; 0 if it reverts."""

_WORD_BITS = 256
_TEST_WORDS = (2**70, 2**240, 2**_WORD_BITS - 1)
"""For a plain number; for shares of a reflecting supply; and for a field of any width at any offset.
The last also sets every flag, which can change how a token reads its balance, so the others go first."""
_PLAIN_WORD, _TOP_BIT = 2**127, 2**255
_ENOUGH = 2**110


class BalanceWord(NamedTuple):
    """Where a token keeps one holder's balance, and how that word is read."""

    slot: Slot
    real_balance: int
    balance: int
    """What the real word reads as, beside the wallet's overrides of the token's shared storage."""
    unit: int = 1
    """What one more token adds to the word."""

    def holding(self, amount: int) -> Slot:
        """The override that gives the holder this balance."""
        return self.slot._replace(word=(self.slot.word + (amount - self.balance) * self.unit) % 2**256)


class Storage:
    """Tokens' layouts at one block. `lasting` keeps earlier blocks' findings, which are tested before use."""

    def __init__(self, finder: RouteFinder, runner: Runner, lasting: Memo) -> None:
        self._finder, self._runner, self._lasting = finder, runner, lasting

    async def scans(
        self,
        wallet: Address,
        token: Address,
        holding: CarriedStorage,
        buying: Route,
        watched: Iterable[WordKey] = (),
    ) -> tuple[StorageScan, ...]:
        """Where to look for the wallet after a trade. Access lists add what the scanner would not try."""
        keys = (
            {(token, key) for key in _named_keys(wallet)}
            | {slot[:2] for slot in holding.slots}
            | set(watched)
        )
        keys |= await self.unusual_keys(wallet, token, buying)
        contracts = sorted({contract for contract, _ in keys})
        return tuple(
            StorageScan(one, tuple(sorted(key for at, key in keys if at == one))) for one in contracts
        )

    async def unusual_keys(self, wallet: Address, token: Address, buying: Route) -> set[WordKey]:
        """The wallet's keys that the scanner would not try. It has none if a stranger has none."""

        async def of(owner: Address) -> set[WordKey]:
            async def find() -> set[WordKey]:
                return await self._listed(owner, token, buying) - {(token, key) for key in _usual_keys(owner)}

            return await self._finder.memo.get(("keys", token, owner, buying.hops), find)

        return await of(_STRANGER) and await of(wallet)

    async def watched(self, token: Address, buying: Route, carried: Sequence[SharedWord]) -> Watched:
        """The words that a trade may change and that are neither the wallet's nor its pools'."""
        keys, other_pools = await self._finder.memo.get(
            ("watched", token, buying.hops), lambda: self._shared_keys(token, buying)
        )
        return Watched(frozenset({*keys, *(word[:2] for word in carried)}), frozenset(other_pools))

    async def balance_override(self, token: Address, holder: Address = PROBE_ADDRESS) -> tuple[Slot, ...]:
        """An override that gives the holder a large balance. Empty if its balance cannot be found."""

        key, read = ("override", token, holder), partial(self.read_simulated, balance_of(token, holder))

        async def find() -> tuple[Slot, ...]:
            if known := self._lasting.peek(key):
                raised, emptied = await asyncio.gather(read([known]), read([known._replace(word=0)]))
                if raised > emptied:
                    return (known,)
            listed = await self._listed(holder, token, Route())
            keys = sorted(listed) or [(token, usual) for usual in _usual_keys(holder)]
            if slot := await _find_balance_override(keys, read):
                self._lasting.put(key, slot)
            return (slot,) if slot else ()

        return await self._finder.memo.get(key, find)

    async def balance_word(
        self, token: Address, holder: Address, shared: tuple[Slot, ...]
    ) -> BalanceWord | None:
        """How to give the holder an exact balance at this block. None if no way was found."""
        get = self._finder.memo.get
        word = await get(("balance word", token, holder), lambda: self._balance_word(token, holder))
        if word is None or word.slot.word == word.real_balance > 0:
            return word
        return await get(
            ("unit", token, holder, shared), lambda: self._with_unit(token, holder, shared, word)
        )

    async def ether_of(self, contract: Address) -> int:
        return await self._finder.memo.get(("ether", contract), lambda: self._finder.reader.ether(contract))

    async def read_simulated(self, reading: Reading, slots: Sequence[Slot] = ()) -> int:
        """A view's first word, at the time at which trades are simulated."""
        script = Script(_STRANGER, tuple(slots), readings=(reading,))
        return (await self._runner.run(script)).before[reading]

    async def _balance_word(self, token: Address, holder: Address) -> BalanceWord | None:
        async def at(slot: Slot) -> BalanceWord | None:
            words, balance = await asyncio.gather(
                self._finder.words([slot[:2]]), self._finder.read(Read(*balance_of(token, holder)))
            )
            return (
                BalanceWord(slot._replace(word=words[slot[:2]]), balance[0], balance[0]) if balance else None
            )

        # A word that equals the balance needs no other test.
        known = self._lasting.peek(("override", token, holder))
        if known and (word := await at(known)) and word.slot.word == word.real_balance > 0:
            return word
        found = await self.balance_override(token, holder)
        return await at(found[0]) if found else None

    async def _with_unit(
        self, token: Address, holder: Address, shared: tuple[Slot, ...], word: BalanceWord
    ) -> BalanceWord | None:
        """The word may hold the balance beside other fields, or as shares of the supply."""

        async def read(slot: Slot) -> int:
            others = (one for one in shared if one[:2] != slot[:2])
            return await self.read_simulated(balance_of(token, holder), [*others, slot])

        async def works(candidate: BalanceWord) -> bool:
            wanted = candidate.balance + candidate.balance // 16 + 100
            return abs(await read(candidate.holding(wanted)) - wanted) <= 2

        word = word._replace(balance=await read(word.slot))
        for units in (
            [1, word.slot.word // max(1, word.balance) or 1],
            [1 << bit for bit in range(8, 200, 8)],
        ):
            candidates = [word._replace(unit=unit) for unit in dict.fromkeys(units)]
            for candidate, ok in zip(candidates, await gather_list(*map(works, candidates)), strict=True):
                if ok:
                    return candidate
        return None

    async def _shared_keys(self, token: Address, buying: Route) -> tuple[set[WordKey], set[WordKey]]:
        finder, profile, listed = self._finder, self._finder.profile, set[WordKey]()
        routers = {finder.venue(pool).router(pool) for pool in buying.pools}
        if len(routers) == 1 and await finder.network.supports("eth_createAccessList"):
            trip = finder.venue(buying.pools[0]).round_trip(buying.hops, _STRANGER, _LISTED_BUY_WEI)
            listed = await self._access_list(trip, even_if_reverted=True)
        on_route = {finder.venue(pool).custodian(pool) for pool in buying.pools}
        off_route = {finder.venue(pool).custodian(pool) for pool in await finder.pools(token)} - on_route
        off_route &= {contract for contract, _ in listed}
        passing = {profile.weth, profile.permit2, *routers, *(hop.asset_in for hop in buying.hops)}
        skipped = on_route | off_route | passing
        elsewhere = {slot[:2] for holder in off_route for slot in await self.balance_override(token, holder)}
        unchanged = {key for owner in (*on_route, *routers, _STRANGER) for key in _usual_keys(owner)}
        keys = sorted(key for key in listed if key[0] not in skipped and key[1] not in unchanged)
        # Where there is no access list, a token's plain variables and its own balance are still seen.
        usual = {
            (token, key) for key in (*range(_LOW_SLOTS), *(() if listed else _usual_keys(token)[:_LOW_SLOTS]))
        }
        return usual | elsewhere | set(keys[:_MAX_WATCHED_KEYS]), elsewhere

    async def _listed(self, wallet: Address, token: Address, buying: Route) -> set[WordKey]:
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

    async def _access_list(self, sent: Transaction, *, even_if_reverted: bool = False) -> set[WordKey]:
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
        entries = () if reply.get("error") and not even_if_reverted else reply.get("accessList") or ()
        return {(one["address"].lower(), int(key, 16)) for one in entries for key in one["storageKeys"]}


async def _find_balance_override(keys: Sequence[WordKey], read: _ReadBalance) -> Slot | None:
    """An override of one of `keys` that was seen to raise the balance. None if there is none."""
    for word in _TEST_WORDS:
        if (key := await _key_in_use(keys, word, read)) and (slot := await _large_balance(key, read)):
            return slot
    return None


async def _key_in_use(keys: Sequence[WordKey], word: int, read: _ReadBalance) -> WordKey | None:
    """Each bit of the key's index is found by overriding only the keys whose index has that bit."""
    slots = [Slot(*key, word) for key in keys]
    if not (balance := await read(slots)):
        return None
    bits = [1 << bit for bit in range((len(keys) - 1).bit_length())]
    balances = await asyncio.gather(
        *(read([slot for index, slot in enumerate(slots) if index & bit]) for bit in bits)
    )
    index = sum(bit for bit, found in zip(bits, balances, strict=True) if found == balance)
    return keys[index] if index < len(keys) else None


async def _large_balance(key: WordKey, read: _ReadBalance) -> Slot | None:
    async def balance(word: int) -> int:
        return await read([Slot(*key, word)])

    words = [0, _PLAIN_WORD, _TOP_BIT]
    balances = dict(zip(words, await asyncio.gather(*map(balance, words)), strict=True))
    if balances[_PLAIN_WORD] < _ENOUGH and not balances[_TOP_BIT]:
        # A quarter of what the field can hold leaves room for what the address receives.
        word = 2 ** await _end_of_field(balance) // 4
        balances[word] = await balance(word)
    # Among equals the first is taken, so 0 means that no word raised the balance.
    best = max(balances, key=lambda word: min(balances[word], _ENOUGH))
    return Slot(*key, best) if best else None


async def _end_of_field(balance: Callable[[int], Awaitable[int]]) -> int:
    """The fewest low bits of the word that hold the whole balance, by binary search."""
    low, high = 0, _WORD_BITS
    most = await balance(2**high - 1)
    while low < high:
        middle = (low + high) // 2
        if await balance(2**middle - 1) == most:
            high = middle
        else:
            low = middle + 1
    return high


def carried(holding: CarriedStorage, found: Sequence[Slot]) -> tuple[Slot, ...]:
    """The slots after a trade. One that was emptied stays, as a zero."""
    words = {slot[:2]: 0 for slot in holding.slots} | {slot[:2]: slot.word for slot in found}
    return tuple(Slot(*key, word) for key, word in sorted(words.items()))


@lru_cache(maxsize=4096)
def _named_keys(owner: Address) -> tuple[int, ...]:
    """The balance in Solady's layout and in OpenZeppelin's namespaced one."""
    return int(abi.keccak(owner + _SOLADY), 16), abi.mapping_slot(owner, _OPENZEPPELIN_5)


@lru_cache(maxsize=256)
def _usual_keys(owner: Address) -> list[int]:
    """What the scanner tries by itself, and the named keys."""
    solidity = [abi.mapping_slot(owner, mapping) for mapping in range(256)]
    structs = [key + field for key in solidity[:64] for field in (1, 2)]
    vyper = [abi.mapping_slot(mapping, int(owner, 16)) for mapping in range(64)]
    return [*solidity, *structs, *vyper, *_named_keys(owner)]
