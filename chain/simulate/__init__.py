"""A wallet, calls and a block go in; an outcome and the next wallet come out."""

from chain.simulate.replay import Replayed, replay
from chain.simulate.simulator import Simulator

__all__ = ["Replayed", "Simulator", "replay"]
