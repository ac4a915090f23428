"""Finds a storage override that gives an address a large balance, wherever in its word a token keeps it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from chain.values import Address
from chain.wallet import Slot

WordKey: TypeAlias = tuple[Address, int]
"""A contract, and a position in its storage."""
ReadBalance: TypeAlias = Callable[[Sequence[Slot]], Awaitable[int]]
"""The address's `balanceOf` under some overrides; 0 if it reverts."""

_WORD_BITS = 256
_TEST_WORDS = (2**70, 2**240, 2**_WORD_BITS - 1)
"""For a plain number; for shares of a reflecting supply; and for a field of any width at any offset.
The last also sets every flag, which can change how a token reads its balance, so the others go first."""
_PLAIN_WORD, _TOP_BIT = 2**127, 2**255
_ENOUGH = 2**110


async def find_balance_override(keys: Sequence[WordKey], read: ReadBalance) -> Slot | None:
    """An override of one of `keys` that was seen to raise the balance. None if there is none."""
    for word in _TEST_WORDS:
        if (key := await _key_in_use(keys, word, read)) and (slot := await _large_balance(key, read)):
            return slot
    return None


async def _key_in_use(keys: Sequence[WordKey], word: int, read: ReadBalance) -> WordKey | None:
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


async def _large_balance(key: WordKey, read: ReadBalance) -> Slot | None:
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
