"""Takes bots' turns: loads harnesses, grants tools, and holds every kind to the same limits."""

from referee.turns.loading import load_harness
from referee.turns.preflight import ProviderDownError
from referee.turns.session import AnswerTool, ToolCall
from referee.turns.turns import TurnResult, Turns

__all__ = ["AnswerTool", "ProviderDownError", "ToolCall", "TurnResult", "Turns", "load_harness"]
