"""Makes strangers' text safe to show."""

import unicodedata


def clean(text: str, limit: int = 200) -> str:
    """One line with no control, format or surrogate characters, cut to `limit`."""
    kept = "".join(
        " " if char.isspace() else char
        for char in text[: limit * 8]
        if char.isspace() or unicodedata.category(char)[0] != "C"
    )
    line = " ".join(kept.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
