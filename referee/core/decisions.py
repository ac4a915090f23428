"""Reads a bot's raw answer as one decision, exactly and without guessing."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from referee.core import forecasts
from referee.core.deals import decision_fields
from referee.core.errors import BotError
from referee.core.orders import explain, order_schema
from referee.core.text import clean

Phase: TypeAlias = Literal["research", "trade"]

MAX_TEXT = 8000
"""A plan, reason or notes is cut to this many characters."""
MAX_DEPTH = 16
_SHOWN = 80


@dataclass(frozen=True, slots=True)
class Decision:
    """A well-formed answer. Its orders are still unjudged."""

    orders: list[dict[str, Any]]
    plan: str | None
    reason: str | None
    notes: str | None
    forecasts: Any = None
    """As given. `read_forecasts` judges them."""
    say: Any = None
    deals: Any = None
    ambition: Any = None
    """These three are as given too. The turn's round of deals judges them."""


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str | None = None
    notes: str | None = None
    usage: Any = None


class _Trade(_Answer):
    orders: list[Any]
    plan: str | None = None
    forecasts: Any = None


class _TradeAndDeal(_Trade):
    say: Any = None
    deals: Any = None
    ambition: Any = None


class _Research(_Answer):
    plan: str
    orders: list[Any] = []


def read_decision(reply: str, phase: Phase, max_orders: int, *, deals: bool = False) -> Decision:
    """Raises BotError, by name, for anything but one decision of the right shape."""
    value = _one_value(reply)
    model = _Research if phase == "research" else _TradeAndDeal if deals else _Trade
    if not isinstance(value, dict):
        field = "plan" if phase == "research" else "orders"
        raise BotError("format", f"the answer must be a JSON object with `{field}`")
    try:
        answer = model.model_validate(value)
    except ValidationError as error:
        raise BotError("format", explain(error, model)) from None
    if phase == "research" and answer.orders:
        raise BotError("format", "the research turn takes a `plan` and no orders")
    if len(answer.orders) > max_orders:
        raise BotError("too_many_orders", f"{len(answer.orders)} orders were given; the most is {max_orders}")
    return Decision(
        orders=[order if isinstance(order, dict) else {"given": order} for order in answer.orders],
        plan=_cut(answer.plan) if phase == "research" else None,
        reason=_cut(answer.reason),
        notes=_cut(answer.notes),
        forecasts=value.get("forecasts"),
        say=value.get("say"),
        deals=value.get("deals"),
        ambition=value.get("ambition"),
    )


def decision_schema(
    phase: Phase, actions: list[str], max_orders: int, *, ask_forecasts: bool = False, deals: bool = False
) -> dict[str, Any]:
    """JSON Schema of the answer."""
    fields: dict[str, Any] = {"plan": {"type": "string", "description": "How you will trade"}}
    if phase == "trade":
        fields = {
            "orders": {"type": "array", "maxItems": max_orders, "items": order_schema(actions)},
            "reason": {"type": "string", "description": "Why"},
            "notes": {"type": "string", "description": "Kept for your next turn"},
        } | ({"forecasts": forecasts.SCHEMA} if ask_forecasts else {})
        fields |= decision_fields() if deals else {}
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields)[:1],
        "additionalProperties": False,
    }


def _cut(text: str | None) -> str | None:
    return text and text[:MAX_TEXT].encode(errors="replace").decode()


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise BotError("duplicate_key", f"`{clean(key, 40)}` is given twice in one object")
        found[key] = value
    return found


# Numbers are kept as text, so that no amount is rounded by a float.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_pairs,
    parse_float=str,
    parse_constant=str,
    parse_int=lambda digits: int(digits) if len(digits) < 16 else digits,
)


def _not_json(text: str, error: json.JSONDecodeError) -> str:
    """Shows the text where it goes wrong, and names the likely cause."""
    shown = clean(text[max(0, error.pos - _SHOWN // 2) :][: 2 * _SHOWN], _SHOWN)
    if text.startswith("```"):
        cause = "it is in a code fence; give the JSON alone"
    elif not text.startswith("{") and '{"' in "".join(text.split()):
        cause = "other text comes before the JSON; give the JSON alone, and print any logs to stderr"
    else:
        cause = str(error) if error.pos else "it holds no JSON object"
    return f"the answer is not JSON: {cause}. It reads `{shown}`"


def _one_value(reply: str) -> Any:
    text = reply.lstrip("\ufeff").strip()
    if not text:
        raise BotError("no_answer", "the answer was empty")
    too_deep = BotError("format", f"the answer is nested more than {MAX_DEPTH} levels deep")
    try:
        value, end = _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        raise BotError("not_json", _not_json(text, error)) from None
    except RecursionError:
        raise too_deep from None
    if rest := text[end:].lstrip():
        name = "two_decisions" if rest.startswith("{") else "not_json"
        shown = clean(rest, _SHOWN)
        raise BotError(
            name, f"the answer must be one JSON object and nothing after it, but `{shown}` follows"
        )
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        level = [item for items in inner for item in items]
    if level:
        raise too_deep
    return value
