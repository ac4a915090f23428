"""Finds pools that were made before the scanned blocks, without reading all of history."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from chain.logs import LogFilter, fetch
from chain.network import Network
from chain.reads import Reader
from chain.values import Address, Pool, VenueName
from chain.venues import Venue
from chain.venues.values import Identity

_SEARCHES_AT_ONCE = 20
_MAX_SPANS = 20


class IdentifiedPools(NamedTuple):
    """Pools that were identified, and ids of other exchanges' pools. Other ids are tried again later."""

    pools: list[Pool]
    foreign: list[str]


async def name_pools(
    network: Network, reader: Reader, ids: Sequence[tuple[str, VenueName]], before: int
) -> IdentifiedPools:
    """Identify pools that are known only by their events and predate a block, in the order given."""
    # A fork logs the same events as the venue that it copies, so each venue with those events is asked.
    asked = [
        (one, venue)
        for one, name in ids
        for venue in network.venues.values()
        if venue.shapes.keys() & network.venues[name].shapes.keys()
    ]
    identities = await asyncio.gather(*(venue.identify(reader, one) for one, venue in asked))
    answers = list(zip(asked, identities, strict=True))
    named: dict[str, Identity] = {one: "foreign" for one, _ in ids}
    named |= {one: identity for (one, _), identity in answers if identity == "unknown"}
    named |= {one: identity for (one, _), identity in answers if isinstance(identity, Pool)}
    unknown = [(one, venue) for (one, venue), identity in answers if identity == named[one] == "unknown"]
    del unknown[_SEARCHES_AT_ONCE:]
    searched = await asyncio.gather(
        *(_search(network, venue, venue.launch_of(one), before, just_one=True) for one, venue in unknown)
    )
    named |= {one: "foreign" for one, _ in unknown}
    named |= {pools[0].id: pools[0] for pools in searched if pools}
    return IdentifiedPools(
        [identity for identity in named.values() if isinstance(identity, Pool)],
        [one for one, identity in named.items() if identity == "foreign"],
    )


async def find_pools(network: Network, reader: Reader, token: Address) -> list[Pool]:
    """A token's pools that can be found without logs: its curve, and usual pools against quote assets."""
    each = await asyncio.gather(
        *(venue.find(reader, token, network.profile.quotes) for venue in network.venues.values())
    )
    return [pool for some in each for pool in some]


async def search_pools(network: Network, token: Address, before: int) -> list[Pool]:
    """A token's pools that `find_pools` can miss, from all the launch logs. It takes many queries."""
    searches = [(venue, wanted) for venue in network.venues.values() for wanted in venue.launches_of(token)]
    each = await asyncio.gather(*(_search(network, *search, before, just_one=False) for search in searches))
    return [pool for some in each for pool in some]


async def _search(
    network: Network, venue: Venue, wanted: LogFilter | None, before: int, *, just_one: bool
) -> list[Pool]:
    """Search launch logs from the newest, because a pool that still trades is more likely to be young."""
    if wanted is None:
        return []
    span, pools = wanted.span(network.profile.rpc), list[Pool]()
    ends = range(before - 1, venue.first_block - 1, -span)[:_MAX_SPANS]
    for some in (ends[:1], ends[1:]) if just_one else (ends,):
        each = await asyncio.gather(
            *(
                fetch(network.rpc, wanted, max(venue.first_block, end - span + 1), end, recent=False)
                for end in some
            )
        )
        if pools := [venue.launch(log) for logs in each for log in logs]:
            break
    return pools
