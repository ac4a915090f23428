"""Plays windows, and stores and verifies their results. Use the `referee` command, or `play` and `read`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import aliases
from referee.core.errors import InputError, RefereeError

if TYPE_CHECKING:
    from referee.api.library import Results, play, play_async, read

__all__ = ["InputError", "RefereeError", "Results", "__version__", "play", "play_async", "read"]

__version__ = "0.1.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The API is imported when first used, so that commands start quickly."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("referee.api.library"), name)


aliases.install(__name__)
