"""Narrows a turn's decision schema to what the run can do, in the form that constrained decoding takes."""

from collections.abc import Iterable
from decimal import Decimal

from canonical import Json
from harnesses.choices import StructuredOutput, View, held_tokens
from harnesses.manifest import Manifest

_SPEND = 'ETH, such as "0.01", or a share of `spendable_eth`, such as "25%"'


def decision_schema_for(manifest: Manifest, turn: Json, found: Iterable[str] = ()) -> Json | None:
    """The schema that a model is sent. `found` are the addresses that its tools have listed in this turn."""
    schema: Json | None = turn.get("decision_schema")
    choice = manifest.structured_output
    if schema is None or choice is None:
        return schema
    length = {"maxLength": choice.text_length} if choice.text_length else {}
    fields = {name: field | length for name, field in schema["properties"].items()}
    if orders := schema["properties"].get("orders"):
        listed = [token["address"] for token in (manifest.view or View()).listed(turn)]
        addresses = list(dict.fromkeys([*listed, *held_tokens(turn), *found]))
        options = [
            option
            for given in orders["items"].get("anyOf", ())
            if (option := _order(given, choice, turn, addresses))
        ]
        most = min(choice.orders or orders["maxItems"], orders["maxItems"]) if options else 0
        items = {"anyOf": options} if options else _closed({}, ())
        fields["orders"] = orders | {"maxItems": most, "items": items}
    for name in fields.keys() & {"say", "deals"}:
        items = schema["properties"][name]["items"]
        closed = [one | _closed(one["properties"], one["required"]) for one in items.get("anyOf", [items])]
        fields[name] = schema["properties"][name] | {"items": {"anyOf": closed}}
    return _closed(fields, [*schema["required"], "reason"])


def _order(given: Json, choice: StructuredOutput, turn: Json, addresses: list[str]) -> Json | None:
    """One kind of order, or None if the run could give no order of that kind."""
    fields = {
        name: field
        for name, field in given["properties"].items()
        if choice.optional_fields or name in given["required"]
    }
    action, book = fields["action"]["enum"][0], turn.get("book", {})
    allowed = {
        # A standing sale may follow the buy of its token in the same decision.
        "token": held_tokens(turn) if action == "sell" else addresses,
        "amount": choice.sale_sizes,
        "eth": choice.buy_sizes if action == "buy" else None,
        "order": [one["order"] for one in book.get("standing_orders", ())],
        "position": [one["position"] for one in book.get("positions", ())],
    }
    if action == "buy":
        fields["eth"] = fields["eth"] | {"description": _SPEND}
    # With no cash, a buy is possible only after a sale in the same decision.
    if "eth" in fields and not Decimal(book.get("spendable_eth", 1)) and choice.orders == 1:
        return None
    for name, values in allowed.items():
        if name in fields and values is not None:
            if not values:
                return None
            fields[name] = fields[name] | {"enum": values}
    return given | _closed(fields, given["required"])


def _closed(fields: Json, required: Iterable[str]) -> Json:
    """OpenAI's strict mode requires every field, so an optional one may be null, which counts as left out."""
    needed = set(required)
    return {
        "type": "object",
        "properties": {
            name: field if name in needed else {"anyOf": [field, {"type": "null"}]}
            for name, field in fields.items()
        },
        "required": list(fields),
        "additionalProperties": False,
    }
