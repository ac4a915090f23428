"""The client that an entrant uses to play on a remote referee: its key, signed requests and session."""

from harnesses.entrant.client import EntrantClient, Reply
from harnesses.entrant.errors import EntrantError, RefusedError
from harnesses.entrant.keys import Key

__all__ = ["EntrantClient", "EntrantError", "Key", "RefusedError", "Reply"]
