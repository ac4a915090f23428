"""Finds the decision in a model's words, and keeps its exact text for the referee to judge."""

import json
import re
from typing import Any

_OBJECT_START = re.compile(r'\{\s*"')
_ARGUMENTS_START = re.compile(r'"(?:input|args)"\s*:\s*(?=\{)')
_DECODER = json.JSONDecoder()


def decisions_in(text: str) -> list[str]:
    """Each decision that stands in `text`, among prose or in a code fence, as it was written."""
    found: list[str] = []
    position = 0
    while start := _OBJECT_START.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            # The malformed JSON may be the real decision, and the valid JSON only a draft or a part of it.
            return found if len(found) > 1 else []
        if "orders" in value or "plan" in value:
            found.append(text[start.start() : position])
    return found


def same_decision(one: str, other: str) -> bool:
    try:
        return bool(json.loads(one) == json.loads(other))
    except (ValueError, RecursionError):
        return False


def arguments_as_sent(arguments: str | dict[str, Any] | None, body: str) -> str:
    """A tool call's arguments as they stood in the provider's reply, before any number became a float."""
    if not isinstance(arguments, dict):
        return arguments or "{}"
    for start in _ARGUMENTS_START.finditer(body):
        value, end = _DECODER.raw_decode(body, start.end())
        if value == arguments:
            return body[start.end() : end]
    return json.dumps(arguments)
