"""The entrant's side of a remote referee: its key, signed requests, and the way through a window."""

from harnesses.entrant.client import EntrantClient, Reply
from harnesses.entrant.errors import EntrantError, RefusedError
from harnesses.entrant.keys import Key

__all__ = ["EntrantClient", "EntrantError", "Key", "RefusedError", "Reply"]
