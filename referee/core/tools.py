"""What a tool gives back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolReply:
    """A tool's answer, with the addresses that stood in fields of ours and so count as shown."""

    body: dict[str, Any]
    shown: frozenset[str] = frozenset()
