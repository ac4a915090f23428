"""What a bot is: harnesses, their hashes, and the runners that take their turns."""

import aliases
from harnesses.errors import HarnessError
from harnesses.manifest import Harness, Limits, Manifest, Setup, shipped_harnesses
from harnesses.protocol import Answer, Grant, ModelCall, Price, Tools, TurnRunner
from harnesses.providers import ProviderLimits

__all__ = [
    "Answer",
    "Grant",
    "Harness",
    "HarnessError",
    "Limits",
    "Manifest",
    "ModelCall",
    "Price",
    "ProviderLimits",
    "Setup",
    "Tools",
    "TurnRunner",
    "shipped_harnesses",
]

aliases.install(__name__)
