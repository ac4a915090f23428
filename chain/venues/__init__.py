"""The kinds of pool that we read, one module each, behind one protocol."""

from chain.profiles import Profile
from chain.values import VenueName
from chain.venues.pons import PonsCurves
from chain.venues.v2 import UniswapV2
from chain.venues.v3 import UniswapV3
from chain.venues.v4 import UniswapV4
from chain.venues.venue import PoolEvent, PoolState, Venue

__all__ = ["PoolEvent", "PoolState", "Venue", "venues_of"]


def venues_of(profile: Profile) -> dict[VenueName, Venue]:
    """The venues that a network has."""
    venues: list[Venue | None] = [
        UniswapV2(profile.v2) if profile.v2 else None,
        UniswapV3(profile.v3) if profile.v3 else None,
        UniswapV4(profile.v4) if profile.v4 else None,
        PonsCurves(profile.pons) if profile.pons else None,
    ]
    return {venue.name: venue for venue in venues if venue}
