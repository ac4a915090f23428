"""Pools' depth, and the dollar price of ETH."""

import asyncio
from decimal import Context, Decimal
from typing import NamedTuple

from chain.errors import ChainError
from chain.profiles import Profile
from chain.reads import Reader
from chain.values import ETH, Address, Pool
from chain.venues import PoolState, Venue, venues_of


class NoEthPriceError(ChainError):
    """No pool prices ETH in the profile's stable."""


class Depth(NamedTuple):
    """A pool's state with its real reserve of one asset."""

    pool: Pool
    state: PoolState
    reserve: int


async def depth(venue: Venue, reader: Reader, pool: Pool, asset: Address) -> Depth | None:
    """None if the pool does not exist at the reader's block. A curve that is not open pays nothing."""
    state = await venue.state(reader, pool)
    if state is None:
        return None
    return Depth(pool, state, await venue.reserve(reader, pool, state, asset) if state.phase == "open" else 0)


async def eth_usd(profile: Profile, reader: Reader) -> Decimal:
    """Dollars for one ETH, in the priced pool that holds the most ETH against the stable."""
    venues = venues_of(profile)
    found = await asyncio.gather(
        *(venue.find(reader, profile.stable, (ETH, profile.weth)) for venue in venues.values())
    )
    pools = [pool for some in found for pool in some]
    depths = await asyncio.gather(
        *(depth(venues[pool.venue], reader, pool, pool.other(profile.stable)) for pool in pools)
    )
    for one in sorted(filter(None, depths), key=lambda one: (-one.reserve, one.pool.id)):
        if one.reserve and (price := one.state.price):
            units = price if one.pool.token1 == profile.stable else 1 / price
            return Context(prec=18).divide(
                units.numerator * 10**18, units.denominator * 10**profile.stable_decimals
            )
    raise NoEthPriceError(
        f"no pool holds ETH against {profile.stable}; check `weth` and `stable` in the profile"
    )
