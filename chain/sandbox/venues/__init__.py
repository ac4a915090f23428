"""How scripted actors open, trade on and fund each kind of pool."""

from chain.sandbox.venues.base import ScriptedPool
from chain.sandbox.venues.curve import ScriptedCurve
from chain.sandbox.venues.v2 import ScriptedV2
from chain.sandbox.venues.v3 import ScriptedV3
from chain.sandbox.venues.v4 import ScriptedV4

__all__ = ["ScriptedCurve", "ScriptedPool", "ScriptedV2", "ScriptedV3", "ScriptedV4"]

SCRIPTED: dict[str, type[ScriptedPool]] = {
    "v2": ScriptedV2,
    "v3": ScriptedV3,
    "v4": ScriptedV4,
    "pons": ScriptedCurve,
}
