"""The codes in `order_events.cause`, which say why an order ended without a fill."""

from typing import Literal, TypeAlias

Cause: TypeAlias = Literal[
    "broke_rule",
    "no_route",
    "market_outage",
    "referee_fault",
    "window_closed",
    "timed_out",
    "bot_cancelled",
    "holding_gone",
]

CLOSED_IN_FORMAT_1 = "the window had closed"
_FORMAT_1: list[tuple[str, str | tuple[str, ...], Cause]] = [
    ("refused", ("no route trades ", "there is not that much ETH"), "no_route"),
    ("refused", "", "broke_rule"),
    ("outage", CLOSED_IN_FORMAT_1, "window_closed"),
    ("outage", "the referee failed: ", "referee_fault"),
    ("outage", "", "market_outage"),
    ("expired", "its time ran out", "timed_out"),
    ("expired", "", "window_closed"),
    ("cancelled", "the holding is gone", "holding_gone"),
    ("cancelled", "", "bot_cancelled"),
]
"""An event, the start of its reason as format 1 worded it, and its cause. The first match applies."""


def order_cause(event: str | None, reason: str | None, stored: Cause | None) -> Cause | None:
    """The cause of a stored order event. Format 1 stored no code, so its events get one from their reason."""
    found = (cause for name, start, cause in _FORMAT_1 if name == event and (reason or "").startswith(start))
    return stored or next(found, None)
