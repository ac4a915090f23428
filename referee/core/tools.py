"""What a tool gives back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolReply:
    """A tool's answer, with the addresses that count as shown: those outside its untrusted text."""

    body: dict[str, Any]
    shown: frozenset[str] = frozenset()
