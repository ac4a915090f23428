"""A run's turns: what it saw, called, said and got."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from canonical import Json
from reports.conduct import cost_parts
from reports.site.orders import TokenNames, book_parts, fill_text, order_text


def fills_of(own: Mapping[str, Sequence[Json]]) -> list[Json]:
    """A run's fills, each with the ETH and the tokens that it moved, and its costs by name."""
    return [fill | _moved(fill) | {"parts": cost_parts(fill["costs"])} for fill in own["fills"]]


def turns_of(own: Mapping[str, Sequence[Json]], fills: Sequence[Json], names: TokenNames) -> list[Json]:
    """Each turn, with its rows of the other tables under `rows`."""
    parts: dict[int, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for table in ("wakes", "model_calls", "tool_calls", "orders"):
        for row in own[table]:
            parts[row["turn"]][table].append(row)
    by_order = {fill["order_id"]: fill for fill in fills}
    for order in own["orders"]:
        fill = order["fill"] = by_order.get(order["order_id"])
        order["asked"] = order_text(order, names)
        order["got"] = fill_text(fill, names) if fill and fill["status"] == "filled" else None
    for wake in own["wakes"]:
        wake["book"] = book_parts(wake["seen"]["book"], names)
    for call in own["model_calls"]:
        call["parts"] = list(_transcript(call["messages"]))
    return [turn | {"rows": parts[turn["turn"]]} for turn in own["turns"]]


def _moved(fill: Json) -> Json:
    paid, got = fill["amount_in"], fill["amount_out"]
    if fill["action"] == "close_position":
        return {"wei": got, "tokens": int(fill["held_after"]) - int(fill["held_before"])}
    return {"wei": got, "tokens": paid} if fill["action"] == "sell" else {"wei": paid, "tokens": got}


def _transcript(messages: Any) -> Iterator[tuple[str, Any]]:
    """Each part of a model call's messages, with its kind. A shape that we do not know is shown whole."""
    for message in messages if isinstance(messages, list) else [messages]:
        parts = message.get("parts") if isinstance(message, dict) else None
        if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
            yield "message", message
            continue
        for part in parts:
            kind = f"{part.get('part_kind', 'part')} {part.get('tool_name', '')}".replace("-", " ")
            yield kind, part.get("content", part.get("args", part))
