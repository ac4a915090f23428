"""Finds pools that were made before the scanned blocks, without reading all of history."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chain import abi
from chain.logs import LogFilter, fetch
from chain.network import Network
from chain.reads import Reader
from chain.values import Address, Pool, VenueName
from chain.venues import Venue

_CHEAP_QUERIES = 4
_VALUES_IN_QUERY = 500
_SEARCHES_AT_ONCE = 20
_MAX_SPANS = 20


class Named(NamedTuple):
    """Pools that were named, and ids that are not ours. An id in neither is left for next time."""

    pools: list[Pool]
    foreign: list[str]


async def name_pools(
    network: Network, reader: Reader, ids: Sequence[tuple[str, VenueName]], before: int
) -> Named:
    """Name pools, the most wanted first, that are known only by their events and made before a block."""
    identities = await asyncio.gather(*(network.venues[venue].identify(reader, one) for one, venue in ids))
    pools = [identity for identity in identities if isinstance(identity, Pool)]
    foreign = [one for (one, _), identity in zip(ids, identities, strict=True) if identity == "foreign"]
    for venue in network.venues.values():
        unknown = [
            one
            for (one, name), identity in zip(ids, identities, strict=True)
            if (name, identity) == (venue.name, "unknown")
        ]
        if _is_short(network, venue, before):
            found = await _search_together(network, venue, venue.launches_of, unknown, before)
        else:
            unknown = unknown[:_SEARCHES_AT_ONCE]
            each = await asyncio.gather(
                *(_search_back(network, venue, venue.launches_of([one]), before, one=True) for one in unknown)
            )
            found = [pool for some in each for pool in some]
        pools += found
        foreign += set(unknown) - {pool.id for pool in found}
    return Named(pools, foreign)


async def find_pools(network: Network, reader: Reader, tokens: Sequence[Address], before: int) -> list[Pool]:
    """The tokens' pools that cost little to find: the usual keys against the quote assets, and curves.

    On a short chain, V4 pools with any key.
    """
    profile, venues = network.profile, network.venues
    each = await asyncio.gather(
        *(venue.find(reader, token, profile.quotes) for token in tokens for venue in venues.values())
    )
    pools = [pool for some in each for pool in some]
    if "v4" in venues and _is_short(network, venues["v4"], before):
        for side in (0, 1):
            pools += await _search_together(
                network, venues["v4"], _by_currency(venues["v4"], side), tokens, before
            )
    return pools


async def search_pools(network: Network, token: Address, before: int) -> list[Pool]:
    """A token's V4 pools with any key, from the launch logs of all history. It takes many queries."""
    venue = network.venues.get("v4")
    if venue is None or _is_short(network, venue, before):
        return []
    each = await asyncio.gather(
        *(
            _search_back(network, venue, _by_currency(venue, side)([token]), before, one=False)
            for side in (0, 1)
        )
    )
    return each[0] + each[1]


def _by_currency(v4: Venue, side: int) -> Callable[[Sequence[str]], LogFilter]:
    before = (v4.launches.topics[0], *[()] * (1 + side))
    return lambda tokens: LogFilter(v4.launches.address, (*before, tuple(map(abi.word, tokens))))


def _is_short(network: Network, venue: Venue, before: int) -> bool:
    return before - venue.first_block <= _CHEAP_QUERIES * network.profile.rpc.log_span


async def _search_together(
    network: Network,
    venue: Venue,
    filter_of: Callable[[Sequence[str]], LogFilter | None],
    values: Sequence[str],
    before: int,
) -> list[Pool]:
    filters = (
        filter_of(values[at : at + _VALUES_IN_QUERY]) for at in range(0, len(values), _VALUES_IN_QUERY)
    )
    each = await asyncio.gather(
        *(
            fetch(network.rpc, wanted, venue.first_block, before - 1, recent=False)
            for wanted in filters
            if wanted
        )
    )
    return [venue.launch(log) for logs in each for log in logs]


async def _search_back(
    network: Network, venue: Venue, wanted: LogFilter | None, before: int, *, one: bool
) -> list[Pool]:
    """Newest first, since a pool that still trades is likelier young; with `one`, stop at the first find."""
    pools: list[Pool] = []
    if wanted is None:
        return pools
    span = wanted.span(network.profile.rpc)
    for last in range(before - 1, venue.first_block - 1, -span)[:_MAX_SPANS]:
        logs = await fetch(network.rpc, wanted, max(venue.first_block, last - span + 1), last, recent=False)
        pools += map(venue.launch, logs)
        if one and pools:
            break
    return pools
