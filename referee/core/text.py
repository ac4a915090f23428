"""Makes untrusted text safe to show."""

import difflib
import unicodedata
from collections.abc import Iterable

from referee.core.errors import InputError


def clean(text: str, limit: int = 200) -> str:
    """One line with no control, format or surrogate characters, cut to `limit`."""
    kept = "".join(
        " " if char.isspace() else char
        for char in text[: limit * 8]
        if char.isspace() or unicodedata.category(char)[0] != "C"
    )
    line = " ".join(kept.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def given_reason(text: str) -> str:
    """An operator's reason, for the record."""
    if reason := clean(text, 1000):
        return reason
    raise InputError("the reason is empty; give one with `--reason`")


def counted(number: int, noun: str) -> str:
    """Such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def suggestion(given: str, known: Iterable[str], otherwise: str) -> str:
    """What to tell someone who gave an unknown name: the nearest known one, if any is near."""
    near = difflib.get_close_matches(given, known, n=1)
    return f"did you mean `{near[0]}`?" if near else otherwise
