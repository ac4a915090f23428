"""Replays a recording on the sandbox."""

from chain.sandbox.playing.pace import Pace, kept_blocks_of, pace_of
from chain.sandbox.playing.player import Player

__all__ = ["Pace", "Player", "kept_blocks_of", "pace_of"]
