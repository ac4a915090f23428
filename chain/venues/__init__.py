"""Everything that differs by venue. Each venue is one module here, with one subclass of `Venue`."""

import importlib
import pkgutil
from functools import lru_cache

from pydantic import ValidationError

from chain.errors import ChainError
from chain.profiles import Profile
from chain.values import Pool, VenueName
from chain.venues.values import PoolEvent, PoolState
from chain.venues.venue import VENUE_TYPES, Venue

__all__ = ["PoolEvent", "PoolState", "Venue", "venues_of"]

# A venue registers itself when its module is imported, so there is no list of venues to extend.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def venue_type(pool: Pool) -> type[Venue]:
    """The class of a pool's venue, for what does not depend on a network's contracts."""
    return VENUE_TYPES[pool.venue]


@lru_cache(maxsize=64)
def venues_of(profile: Profile) -> dict[VenueName, Venue]:
    venues = {}
    for name, entry in profile.venue_entries().items():
        if name not in VENUE_TYPES:
            raise ChainError(f"`venues`: no module in chain/venues/ defines a venue named `{name}`")
        try:
            venues[name] = VENUE_TYPES[name](profile, VENUE_TYPES[name].settings_model.model_validate(entry))
        except ValidationError as error:
            first = error.errors()[0]
            raise ChainError(f"`venues`: {name}: {first['loc'][0]!r:.40}: {first['msg']}") from None
    return venues
