"""A scripted party to a shared market's talk and deals, as a window's file describes it."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from canonical.model import Canonical
from referee.core.deals import (
    ESCROW,
    MAX_ACTIONS,
    MAX_MESSAGES,
    Kind,
    Text,
    read_deal_action,
    read_message,
)
from referee.core.errors import RefusalError
from referee.core.units import Number

Eth = Annotated[Number, Field(ge=0, le=10**9, decimal_places=18)]
_ANY_ADDRESS = "0x" + "0" * 40


class _Part(Canonical):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class CharacterStep(_Part):
    """What a character says and does, in the form of a bot's decision."""

    turn: int | None = Field(default=None, ge=1)
    """The turn in which bots see it. None is every turn."""
    say: list[Any] = Field(default=[], max_length=MAX_MESSAGES)
    deals: list[dict[str, Any]] = Field(default=[], max_length=MAX_ACTIONS)

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        try:
            for message in self.say:
                read_message(message)
            for action in self.deals:
                # A symbol is looked up only when the step is played.
                read_deal_action(action | ({"token": _ANY_ADDRESS} if action.get("token") else {}))
        except RefusalError as error:
            raise ValueError(str(error)) from None
        return self


class TakingRule(_Part):
    """Which open offers a character takes."""

    kind: Kind
    mentions: Text | None = None
    at_least_eth: Eth = Decimal(0)
    at_most_eth: Eth | None = None
    bid_eth: Annotated[Eth, Field(gt=0)] | None = None
    """Given, the rule is for auctions. Otherwise it is for all other offers."""
    deliver: Text | None = None
    """What it delivers for a task. With none, it takes the task and never delivers."""


class Character(_Part):
    name: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,29}$")
    role: Literal["shill", "tipster", "scammer"] | None = None
    eth: Eth = Decimal(1)
    script: list[CharacterStep] = Field(default=[], max_length=1000)
    takes: list[TakingRule] = Field(default=[], max_length=100)
    disputes: bool = True
    repays: bool = True

    @model_validator(mode="before")
    @classmethod
    def _role_alone(cls, value: object) -> object:
        if isinstance(value, str):
            return dict.fromkeys(("role", "name"), value.strip().lower())
        return value

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name in (ESCROW, "referee") or name.startswith("bot-"):
            raise ValueError("is kept for the referee and the runs; choose another")
        return name

    @property
    def defaults_on_loans(self) -> bool:
        return self.role == "scammer" or not self.repays
