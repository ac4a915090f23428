"""The orders that a bot may give, and how one is read."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from canonical.model import Strict
from referee.core.errors import RefusalError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.core.units import ETH_DECIMALS, Duration, parse_number, parse_share, to_units

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Figure:
    """A number that a bot gave outright, or as a share of something that the referee knows."""

    value: Fraction
    is_share: bool


def read_address(value: object) -> str | None:
    """The address in lower case, or None if `value` is not one."""
    text = value.strip().lower() if isinstance(value, str) else ""
    return text if re.fullmatch(r"0x[0-9a-f]{40}", text) else None


def _token(value: object) -> str:
    if (address := read_address(value)) is None:
        raise ValueError("expected a token's address, 0x and 40 hex digits")
    return address


def _pool(value: object) -> str:
    if not re.fullmatch(r"0x([0-9a-f]{40}|[0-9a-f]{64})", text := str(value).strip().lower()):
        raise ValueError("expected a pool's address or id")
    return text


def _wei(value: object) -> int:
    wei = to_units(parse_number(value), ETH_DECIMALS)
    if wei >= 2**127:
        raise ValueError("is more ETH than exists")
    return wei


def _spend(value: object) -> int | Figure:
    return _size(value) if str(value).strip().endswith("%") else _wei(value)


def _figure(value: object) -> Figure:
    share = parse_share(value)
    return Figure(parse_number(value), False) if share is None else Figure(share, True)


def _size(value: object) -> Figure:
    size = _figure("100%" if str(value).strip().lower() == "all" else value)
    if size.is_share and size.value > 1:
        raise ValueError("a share is at most 100%")
    return size


def _drop(value: object) -> Fraction:
    share = parse_share(value)
    if share is None or share >= 1:
        raise ValueError('expected a percentage below 100, such as "10%"')
    return share


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return value


def _text(description: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "description": description})


Token = Annotated[str, PlainValidator(_token), _text("Address")]
Wei = Annotated[int, PlainValidator(_wei), _text('ETH, such as "0.01"')]
# Scenarios' hashes cover this description, so it does not name the share of spendable cash.
Spend = Annotated[int | Figure, PlainValidator(_spend), _text('ETH, such as "0.01"')]
Size = Annotated[Figure, PlainValidator(_size), _text('"all", a share such as "50%", or tokens')]
_PRICE = 'ETH for one token, or a share such as "90%"'
Price = Annotated[Figure, PlainValidator(_figure), _text(_PRICE)]
Slippage = Annotated[
    Annotated[int, Field(ge=0, le=10_000)] | None,
    BeforeValidator(_no_flag),
    WithJsonSchema({"type": "integer", "minimum": 0, "maximum": 10_000}),
]
Expiry = Annotated[Duration | None, _text('Such as "30m"; else it lasts to the close')]


class Buy(Strict):
    """Spend ETH on a token."""

    action: Literal["buy"]
    token: Token
    eth: Spend
    slippage_bps: Slippage = None


class Sell(Strict):
    """Sell a holding for ETH."""

    action: Literal["sell"]
    token: Token
    amount: Size
    slippage_bps: Slippage = None


class SellAt(Strict):
    """Sell once the price falls (stop_loss) or rises (take_profit) to `price_eth`."""

    action: Literal["stop_loss", "take_profit"]
    token: Token
    amount: Size
    price_eth: Price
    slippage_bps: Slippage = None
    expires_in: Expiry = None


class TrailingStop(Strict):
    """Sell once the price is `drop` below its highest since the order was armed."""

    action: Literal["trailing_stop"]
    token: Token
    amount: Size
    drop: Annotated[Fraction, PlainValidator(_drop), _text('Such as "10%"')]
    slippage_bps: Slippage = None
    expires_in: Expiry = None


class LimitBuy(Strict):
    """Buy once the price falls to `price_eth`. The ETH is set aside until then."""

    action: Literal["limit_buy"]
    token: Token
    eth: Wei
    price_eth: Price
    expires_in: Expiry = None


class Cancel(Strict):
    """Withdraw a standing order."""

    action: Literal["cancel"]
    order: str = Field(max_length=40, description="Its `order`, as in your book")


class OpenPosition(Strict):
    """Put ETH into a pool as liquidity. Part of it is swapped for the token. No bounds is the full range."""

    action: Literal["open_position"]
    token: Token
    eth: Wei
    pool: Annotated[str | None, PlainValidator(_pool), _text("A pool's id; else the deepest")] = None
    lower: Annotated[Price | None, _text(_PRICE)] = None
    upper: Annotated[Price | None, _text(_PRICE)] = None
    slippage_bps: Slippage = None


class ClosePosition(Strict):
    """Withdraw a position with its fees. Its tokens join your holdings, unsold."""

    action: Literal["close_position"]
    position: str = Field(max_length=40, description="Its `position`, as in your book")


StandingBuy: TypeAlias = LimitBuy
StandingSale: TypeAlias = SellAt | TrailingStop
StandingOrder: TypeAlias = StandingSale | StandingBuy
Swap: TypeAlias = Buy | Sell | StandingOrder
Order: TypeAlias = Swap | Cancel | OpenPosition | ClosePosition


def by_action(union: object) -> dict[str, Any]:
    """The models of a union, by each name that their `action` takes."""
    return {name: one for one in get_args(union) for name in get_args(one.model_fields["action"].annotation)}


ACTIONS: dict[str, type[Order]] = by_action(Order)


def allowed_actions(rules: Rules, offered: list[str] | None = None) -> list[str]:
    """The actions that the rules allow, of those that a harness offers."""
    return [
        action
        for action, model in ACTIONS.items()
        if (rules.standing_orders or not issubclass(model, StandingOrder | Cancel))
        and (offered is None or action in offered)
    ]


def read_action(request: dict[str, Any]) -> str | None:
    action = request.get("action")
    word = action.strip().lower() if isinstance(action, str) else ""
    return word if word in ACTIONS else None


def read_order(request: dict[str, Any], actions: list[str]) -> Order:
    """Check one order's form. A key set to null counts as left out."""
    action = read_action(request)
    if action is None or action not in actions:
        given = clean(repr(request.get("action")), 40)
        raise RefusalError(f"`action` must be one of {', '.join(actions)}; got {given}")
    return read_part(ACTIONS[action], request | {"action": action})


def read_part(model: type[_Model], given: Any) -> _Model:
    """Raises RefusalError. A key set to null counts as left out."""
    if not isinstance(given, dict):
        raise RefusalError(f"expected an object with {', '.join(model.model_fields)}")
    try:
        return model.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        raise RefusalError(explain(error, model).removeprefix("``: ")) from None


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """What is wrong with a bot's JSON, missing fields first."""
    found = []
    for one in sorted(error.errors(), key=lambda one: one["type"] != "missing")[:4]:
        key = clean(".".join(map(str, one["loc"])), 40)
        if one["type"] == "missing":
            found.append(f"`{key}` is missing")
        elif one["type"] == "extra_forbidden":
            found.append(f"`{key}` is not one of {', '.join(model.model_fields)}")
        else:
            found.append(f"`{key}`: {one['msg'].removeprefix('Value error, ')}")
    return "; ".join(found)


def order_schema(actions: list[str]) -> dict[str, Any]:
    """JSON Schema of one order, in the plain form that every provider takes."""
    options = []
    for model in dict.fromkeys(ACTIONS[action] for action in actions):
        schema = model.model_json_schema()
        fields = {
            name: {key: value for key, value in field.items() if key not in ("title", "default")}
            for name, field in schema["properties"].items()
        }
        fields["action"] = {"type": "string", "enum": [name for name in actions if ACTIONS[name] is model]}
        del schema["title"]
        options.append(schema | {"properties": fields})
    return {"anyOf": options} if options else {"type": "object"}
