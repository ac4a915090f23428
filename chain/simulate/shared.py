"""Carries what a wallet's trades changed in storage that a token shares between all its holders."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from chain.routes import RouteFinder
from chain.values import Address, Block
from chain.wallet import SharedWord, Slot, Wallet

MOVES_ANOTHER_POOL = "the token trades in a pool that is not on the route, and that impact is not carried"
WordKey: TypeAlias = tuple[Address, int]
"""A contract, and a position in its storage."""
_CLOCK_SLACK = 2
"""A simulation runs this many seconds and blocks after its block at most."""


class SharedState(NamedTuple):
    """A token's shared words at one block, as they would be with the wallet's trades."""

    slots: tuple[Slot, ...] = ()
    """Other people's changes and the wallet's, added together."""
    overwritten: tuple[Slot, ...] | None = None
    """The same if other people's changes replaced the wallet's. None where they changed none of its words."""


class Watched(NamedTuple):
    """The words to compare before and after a trade."""

    keys: frozenset[WordKey] = frozenset()
    other_pools: frozenset[WordKey] = frozenset()
    """Those among them that are the token's balances in pools off the route."""


async def shared_state(finder: RouteFinder, wallet: Wallet, token: Address) -> SharedState:
    """Storage does not show whether a word counts or is overwritten, so a trade is simulated both ways."""
    if not (words := wallet.shared.get(token)):
        return SharedState()
    real = await finder.words([word[:2] for word in words])
    added, untouched = [], []
    for word in words:
        now = real[word[:2]]
        if word.is_clock or now == word.real:
            untouched.append(Slot(*word[:2], max(now, word.own) if word.is_clock else word.own))
        else:
            added.append(Slot(*word[:2], max(0, now + word.own - word.real) % 2**256))
    return SharedState((*untouched, *added), tuple(untouched) if added else None)


def shared_after(
    before: Sequence[SharedWord],
    state: SharedState,
    watched: Watched,
    reals: Mapping[WordKey, int],
    used: Sequence[Slot],
    found: Sequence[Slot],
    block: Block,
) -> tuple[tuple[SharedWord, ...], str | None]:
    """The words to carry after a trade that began from the overrides `used`, and a doubt if one is missed."""
    given, after, carried = ({slot[:2]: slot.word for slot in one} for one in (used, found, state.slots))
    words, doubt, clocks = [], None, {word[:2] for word in before if word.is_clock}
    for key, real in sorted(reals.items()):
        was, now = given.get(key, real), after.get(key, 0)
        if key in watched.other_pools:
            doubt = MOVES_ANOTHER_POOL if now != was else doubt
        elif (now != was and _is_clock(now, block)) or (now == was != real and key in clocks):
            words.append(SharedWord(*key, real, now, True))
        elif (own := max(0, carried.get(key, real) + now - was) % 2**256) != real:
            words.append(SharedWord(*key, real, own))
    return tuple(words), doubt


def _is_clock(word: int, block: Block) -> bool:
    return 0 <= word - block.time <= _CLOCK_SLACK or 0 <= word - block.number <= _CLOCK_SLACK
