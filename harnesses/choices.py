"""What a `model` harness may choose beyond its prompts: its view of a turn, and structured output."""

import re
from decimal import Decimal
from typing import Any, Literal, TypeAlias, get_args

from pydantic import Field, ValidationInfo, field_validator

from canonical import Json
from canonical.model import Strict

TokenField: TypeAlias = Literal[
    "symbol",
    "name",
    "decimals",
    "age_s",
    "age_is_minimum",
    "liquidity_eth",
    "price_eth",
    "change_5m",
    "change_1h",
    "volume_eth_1h",
    "trades_1h",
    "venues",
]
RuleName: TypeAlias = Literal[
    "aim",
    "schedule",
    "research",
    "orders",
    "tokens",
    "cash",
    "fills",
    "impact",
    "standing_orders",
    "positions",
    "value",
    "unchecked",
    "compute",
    "talk",
    "deals",
    "no_trade",
]


class _Choice(Strict):
    @field_validator("*", mode="before")
    @classmethod
    def _one_spelling(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, bool) and info.field_name != "optional_fields":
            raise ValueError("does not take true or false")
        if isinstance(value, list):
            return [one.strip().lower() if isinstance(one, str) else one for one in value]
        return value.strip().lower() if isinstance(value, str) else value


class View(_Choice):
    """The part of a turn that a model is shown. A key that is left out hides nothing."""

    format: Literal["json", "table"] = "json"
    tokens: int | None = Field(default=None, ge=0, le=200)
    """How many of the listed tokens, from the first. A listed token that the run holds is shown as well."""
    fields: list[TokenField] | None = None
    """Each token's fields, beside its address."""
    digits: int | None = Field(default=None, ge=1, le=8)
    """Significant digits of the figures with a decimal point, rounded towards zero."""
    rules: list[RuleName] | None = None
    """The paragraphs of the rules."""

    @field_validator("fields", "rules")
    @classmethod
    def _as_set(cls, names: list[Any] | None) -> list[Any] | None:
        order = (*get_args(TokenField), *get_args(RuleName))
        return names and sorted(set(names), key=order.index)

    def listed(self, turn: Json) -> list[Json]:
        """The turn's tokens that this view shows."""
        held, tokens = held_tokens(turn), turn.get("tokens", [])
        count = len(tokens) if self.tokens is None else self.tokens
        return [token for place, token in enumerate(tokens) if place < count or token["address"] in held]


class StructuredOutput(_Choice):
    """How the decision's schema is narrowed before it goes to the provider's constrained decoding."""

    orders: int | None = Field(default=None, ge=1, le=100)
    """The most orders in a decision, if fewer than the rules allow."""
    buy_sizes: list[str] | None = Field(default=None, min_length=1, max_length=20)
    """The only shares of spendable cash that a `buy` may spend."""
    sale_sizes: list[str] | None = Field(default=None, min_length=1, max_length=20)
    """The only shares of a holding that a sale may sell."""
    text_length: int | None = Field(default=None, ge=1, le=8000)
    """The most characters in a plan, a reason or notes."""
    optional_fields: bool = True
    """Whether orders have their optional fields, such as `slippage_bps`."""

    @field_validator("buy_sizes", "sale_sizes")
    @classmethod
    def _shares(cls, sizes: list[str] | None) -> list[str] | None:
        percents = set()
        for size in sizes or ():
            found = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) ?%", "100%" if size == "all" else size)
            if not found or not 0 < Decimal(found[1]) <= 100:
                raise ValueError(f"expected shares above 0% and up to 100%, such as 25%, got {size[:40]!r}")
            percents.add(Decimal(found[1]))
        return sizes and [f"{percent.normalize():f}%" for percent in sorted(percents)]


def held_tokens(turn: Json) -> list[str]:
    return [holding["token"] for holding in turn.get("book", {}).get("holdings", ())]
