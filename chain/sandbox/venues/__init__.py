"""How scripted actors open, trade on and fund each kind of pool."""

from chain.sandbox.venues.base import Venue
from chain.sandbox.venues.curve import Curve
from chain.sandbox.venues.v2 import V2
from chain.sandbox.venues.v3 import V3
from chain.sandbox.venues.v4 import V4

__all__ = ["V2", "V3", "V4", "Curve", "Venue"]
