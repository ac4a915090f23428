"""A window file as operators write it. `plan` resolves it."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from chain.sandbox import Edge
from harnesses import Price, ProviderLimits
from referee.core.characters import Character
from referee.core.rules import Rules, expand_preset
from referee.core.text import clean
from referee.core.units import Duration
from referee.matrix import HoldOut, Matrix
from referee.networks import SANDBOX

MAX_RUNS = 10_000


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number, not true or false")
    return value


Whole = Annotated[int, BeforeValidator(_whole)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Generator = Annotated[Whole, Field(ge=1, le=2)]


def time_with_zone(value: object) -> object:
    if value is None or isinstance(value, datetime):
        return value
    try:
        time = datetime.fromisoformat(re.sub(r" UTC\Z", "Z", str(value).upper()))
    except ValueError:
        raise ValueError(f"expected a time such as 2027-01-31T14:00Z, got {clean(str(value))!r}") from None
    if time.tzinfo is None:
        raise ValueError("has no time zone; add Z for UTC, or an offset such as +02:00")
    return time.astimezone(UTC).replace(microsecond=0)


class WindowPart(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class Repeat(WindowPart):
    """How many windows in all, and how far apart their openings are."""

    times: Annotated[Whole, Field(ge=1)] | None = None
    """None is without end."""
    every: Duration | None = None
    """None starts each window when the one before has closed."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: object) -> object:
        if isinstance(value, bool):
            return {} if value else {"times": 1}
        if isinstance(value, int | str):
            return {} if str(value).lower() == "forever" else {"times": value}
        return value


class Seats(WindowPart):
    """What a window offers to entrants."""

    seats: Annotated[Whole, Field(ge=1, le=1000)]
    gather: Duration = timedelta(minutes=10)
    """Real time in which they can join, unless `start` or `repeat.every` sets the opening."""
    exam: bool = True
    """Only a sandbox window can do without it."""

    @model_validator(mode="before")
    @classmethod
    def _seats_alone(cls, value: object) -> object:
        return {"seats": value} if isinstance(value, int | str) else value

    @field_validator("gather")
    @classmethod
    def _some_time(cls, gather: timedelta) -> timedelta:
        if not gather:
            raise ValueError("leaves no time to join; make it longer than 0")
        return gather


class Bot(WindowPart):
    """One line of `bots:`."""

    harness: str = Field(min_length=1)
    model: str | None = None
    settings: dict[str, Any] = {}
    matrix: Matrix = {}
    copies: Whole = Field(default=3, ge=1, le=MAX_RUNS)
    name: str | None = Field(default=None, min_length=1, max_length=80)

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: object) -> object:
        return {"harness": value} if isinstance(value, str) else value


class WindowTerms(WindowPart):
    """What a file and its plan have in common."""

    network: str
    rules: Rules = Rules()
    seed: Seed | None = None
    random_traders: Whole = Field(default=20, ge=0, le=MAX_RUNS)
    entrants: Seats | None = None
    start: datetime | None = None
    repeat: Repeat = Repeat(times=1)
    clock: Literal["wall", "virtual"] | None = None
    mask: bool = False
    """Bots see a recording under other names, addresses and dates."""
    generator: Generator = 1
    """What writes a market from the seed: 1 is `seeded_market`, and 2 is `fair_market`."""
    planted_edge: Edge | None = None
    proofs: bool | None = None
    """Whether to store proofs. None stores them except on a private sandbox, which can be rebuilt."""
    characters: list[Character] = Field(default=[], max_length=50)
    prices: dict[str, Price] = {}
    providers: dict[str, ProviderLimits] = {}

    _start_with_zone = field_validator("start", mode="before")(time_with_zone)

    @property
    def virtual(self) -> bool:
        """A private sandbox runs on the virtual clock unless told otherwise."""
        return self.network == SANDBOX and self.clock != "wall"


class WindowFile(WindowTerms):
    """A window's YAML."""

    duration: Duration | None = None
    wake_every: Duration | None = None
    fills: str | None = None
    bots: list[Bot] = []
    generator: Generator = 2
    market: str | None = None
    markets: Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list) else [v])] = []
    hold_out: HoldOut | None = None

    @model_validator(mode="before")
    @classmethod
    def _schedule_is_a_rule(cls, data: Any) -> Any:
        data = {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}
        rules = expand_preset(data.get("rules", {}))
        if not isinstance(rules, dict):
            return data
        own = {key: data[key] for key in ("duration", "wake_every", "fills") if key in data}
        if twice := sorted(own.keys() & rules.keys()):
            raise ValueError(f"`{twice[0]}` is given at the top and under `rules`; keep one")
        return data | {"rules": rules | own}
