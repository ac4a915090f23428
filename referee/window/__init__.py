"""Plays a window: the turn loop, order executors, marks and standing orders."""

from referee.window.closing import seal
from referee.window.context import WindowContext
from referee.window.loop import play
from referee.window.scheduling import next_opening, opens_when_ready, schedule

__all__ = ["WindowContext", "next_opening", "opens_when_ready", "play", "schedule", "seal"]
