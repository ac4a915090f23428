"""How the pages of runs and windows write amounts of wei as dollars, and lengths of time."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from markupsafe import Markup

from canonical import Json
from prereg.stored_windows import Window
from reports.site.words import MINUS, cell

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def usd(wei: int, window: Window) -> str:
    """To the cent, at the window's opening price. Only an exact 0 is written as $0."""
    size = abs(_dollars(wei, window))
    text = "$0" if not wei else "<$0.01" if size < 0.005 else f"${size:,.2f}"
    return MINUS * (wei < 0) + text


def usd_cell(wei: int | None, window: Window, signed: bool = False) -> Markup:
    if wei is None:
        return cell(None, "unvalued")
    kind = "" if not signed or not wei else "up" if wei > 0 else "down"
    return cell(_dollars(wei, window), "+" * (kind == "up") + usd(wei, window), kind)


def totals(rows: Sequence[Json], *keys: str) -> Json:
    """Each key's sum, or None if one of its values is unknown."""
    columns = {key: [row[key] for row in rows] for key in keys}
    return {key: None if None in values else sum(values) for key, values in columns.items()}


def seconds(duration: str) -> int:
    """Of a length of time as the rules store it, such as `1h30m`."""
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)([dhms])", duration))


def length_of_time(length: timedelta) -> str:
    left, parts = max(round(length.total_seconds()), 0), []
    for unit, size in _SECONDS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] * bool(count)
    return " ".join(parts) or "none"


def _dollars(wei: int, window: Window) -> float:
    assert window.eth_usd is not None, "only an opened window has amounts"
    return float(wei * window.eth_usd / 10**18)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (usd, usd_cell, totals, seconds, length_of_time)
}
