"""Simulates a wallet's trades on one block, and returns each outcome with the wallet after it."""

from chain.simulate.fill_replay import ReplayedFill, replay
from chain.simulate.simulator import Simulator

__all__ = ["ReplayedFill", "Simulator", "replay"]
