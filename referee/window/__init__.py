"""Plays a window: the turn loop, order executors, marks and standing orders."""

from referee.window.closing import seal
from referee.window.loop import play
from referee.window.schedule import next_opening, opens_when_ready, schedule
from referee.window.stage import Stage

__all__ = ["Stage", "next_opening", "opens_when_ready", "play", "schedule", "seal"]
