"""The messages and deal actions that a bot or a character may give, and how one is read."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from canonical import Json
from canonical.model import Strict
from referee.core.errors import RefusalError
from referee.core.orders import Price, Token, Wei, by_action, read_part
from referee.core.text import clean
from referee.core.units import parse_number

MAX_MESSAGES, MAX_ACTIONS, MAX_OPEN_OFFERS, MAX_TEXT_LENGTH = 3, 5, 10, 500
ESCROW = "escrow"
"""Stands for the referee in a payment."""

Kind: TypeAlias = Literal["gift", "swap", "task", "tip", "loan", "borrow", "bet"]


def party_of(position: int) -> str:
    """The name by which others know a run. An entrant chooses its run's own name, so that is not used."""
    return f"bot-{position}"


def _one_line(text: str) -> str:
    if line := clean(text, MAX_TEXT_LENGTH):
        return line
    raise ValueError("is empty")


Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(_one_line)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=40)]
Turns = Annotated[int, Field(ge=1, le=10_000)]
Tokens = Annotated[
    Fraction, PlainValidator(parse_number), WithJsonSchema({"type": "string", "description": "Whole tokens"})
]

_PRICE_TERMS = {"token", "above_eth", "below_eth"}
_FIELDS: dict[Kind, tuple[set[str], set[str]]] = {
    "gift": ({"to"}, set()),
    "swap": ({"token", "amount"}, set()),
    "task": (set(), {*_PRICE_TERMS, "holds", "answer", "auction"}),
    "tip": ({"secret"}, _PRICE_TERMS),
    "loan": ({"repay_eth"}, set()),
    "borrow": ({"repay_eth"}, set()),
    "bet": ({"against_eth", "token"}, _PRICE_TERMS),
}
"""By kind, the fields that an offer needs, and those that it may have beyond the common ones."""
_COMMON = {"action", "kind", "eth", "to", "text", "due_in", "open_for"}


class _Part(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Message(_Part):
    """A message to everyone, or a whisper `to` one party."""

    text: Text
    to: Name | None = None


class Ambition(_Part):
    ambition: Text


class MakeOffer(_Part):
    """Offer a deal. The rules say which fields each kind takes."""

    action: Literal["offer"]
    kind: Kind
    eth: Wei
    to: Name | None = None
    text: Text | None = None
    due_in: Turns | None = None
    open_for: Turns | None = None
    auction: bool = False
    secret: Text | None = None
    repay_eth: Wei | None = None
    against_eth: Wei | None = None
    token: Token | None = None
    amount: Tokens | None = None
    above_eth: Price | None = None
    below_eth: Price | None = None
    holds: Tokens | None = None
    answer: Text | None = None

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        given, (needed, optional) = {name for name, value in self if value}, _FIELDS[self.kind]
        if missing := needed - given:
            raise ValueError(f"a {self.kind} needs `{min(missing)}`")
        if stray := given - needed - optional - _COMMON:
            raise ValueError(f"a {self.kind} takes no `{min(stray)}`")
        about_token = given & {"amount", "above_eth", "below_eth", "holds"}
        if len(about_token) + bool(self.answer) > 1:
            raise ValueError("give only one of `above_eth`, `below_eth`, `holds` and `answer`")
        if bool(about_token) != bool(self.token):
            raise ValueError("`token` goes with `above_eth`, `below_eth` or `holds`; give both or neither")
        return self


class Respond(_Part):
    """Take another's offer, withdraw your own, or dispute a delivery to you."""

    action: Literal["take", "withdraw", "dispute"]
    offer: Name


class Bid(_Part):
    """Name your price for a task that is auctioned."""

    action: Literal["bid"]
    offer: Name
    eth: Wei


class Deliver(_Part):
    """Deliver a task. One that is still open is taken first."""

    action: Literal["deliver"]
    offer: Name
    text: Text


class HandBack(_Part):
    """Give up a task that you took, or pass it on `to` one party."""

    action: Literal["hand_back"]
    offer: Name
    to: Name | None = None


DealAction: TypeAlias = MakeOffer | Respond | Bid | Deliver | HandBack
_ACTIONS: dict[str, type[DealAction]] = by_action(DealAction)


def read_message(given: Any) -> Message:
    return read_part(Message, {"text": given} if isinstance(given, str) else given)


def read_deal_action(given: Any) -> DealAction:
    action = str(given.get("action")).strip().lower() if isinstance(given, dict) else ""
    if action not in _ACTIONS:
        raise RefusalError(f"expected an object whose `action` is one of {', '.join(_ACTIONS)}")
    return read_part(_ACTIONS[action], given | {"action": action})


def decision_fields() -> Json:
    """JSON Schemas of the fields that the rule `deals` adds to a decision."""
    actions = {"anyOf": [_plain_schema(model) for model in get_args(DealAction)]}
    return {
        "say": {"type": "array", "maxItems": MAX_MESSAGES, "items": _plain_schema(Message)},
        "deals": {"type": "array", "maxItems": MAX_ACTIONS, "items": actions},
        "ambition": {"type": "string", "description": "What you aim for, if you like. Nothing grades it"},
    }


def _plain_schema(model: type[BaseModel]) -> Json:
    """In the form that every provider takes: no titles, defaults, constants or unions with null."""
    schema, fields = model.model_json_schema(), {}
    for name, field in schema["properties"].items():
        field = field.get("anyOf", [field])[0]
        fields[name] = {key: field[key] for key in ("type", "description", "enum") if key in field}
        fields[name] |= {"enum": [field["const"]]} if "const" in field else {}
    del schema["title"]
    return schema | {"properties": fields}
