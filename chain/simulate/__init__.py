"""A wallet, calls and a block go in; an outcome and the next wallet come out."""

from chain.simulate.fill_replay import ReplayedFill, replay
from chain.simulate.simulator import Simulator

__all__ = ["ReplayedFill", "Simulator", "replay"]
