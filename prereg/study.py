"""What a researcher writes down before a test, beside the description of its windows."""

import re
import unicodedata
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

from canonical.model import Canonical


def _share(value: object) -> Decimal:
    text = f"{Decimal(repr(value)):f}" if isinstance(value, float) else str(value).strip()
    found = re.fullmatch(r"\+?([0-9]{1,9}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})\s*(%?)", text)
    if not found:
        raise ValueError(f"expected a share such as 5% or 0.05, got {text[:40]!r}")
    number = Decimal(found[1])
    if not found[2] and number >= 1:
        raise ValueError(f"{text} could be {number:f}% or {100 * number:f}%; write it with a % sign")
    return number / 100 if found[2] else number


def _word(value: object) -> object:
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


def _line(value: object) -> object:
    """Normalises white space, and keeps control characters from reaching a reader's terminal."""
    if not isinstance(value, str):
        return value
    return "".join(letter for letter in " ".join(value.split()) if letter.isprintable())


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return value


def percent(share: Decimal) -> str:
    """The canonical text of a share. Parsing it gives the same value back."""
    return f"{(100 * share).normalize():f}%"


Share = Annotated[Decimal, BeforeValidator(_share), PlainSerializer(percent, when_used="json")]
Name = Annotated[str, Field(min_length=1, max_length=2000), BeforeValidator(_line)]
Line = Annotated[Name, AfterValidator(lambda text: unicodedata.normalize("NFC", text))]
Lines = Annotated[list[Line], Field(max_length=50), BeforeValidator(_listed)]
Count = Annotated[int, BeforeValidator(_no_flag)]
Question = Annotated[
    Literal["makes_money", "beats_random", "beats_setup", "picks_well"], BeforeValidator(_word)
]


class _Written(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Hypothesis(_Written, Canonical):
    """One claim. Each is one-sided: that the setup does better."""

    id: Line
    question: Question
    setup: Name
    """The name of one of the test's bots."""
    against: Name | None = None
    edge: Share = Decimal("0.1")
    """The smallest return per window worth finding. It is used to size the test, not for the verdict."""
    exploratory: bool = False

    @field_validator("edge")
    @classmethod
    def _findable(cls, edge: Decimal) -> Decimal:
        if not Decimal("0.001") <= edge <= 100:
            raise ValueError(f"expected from 0.1% to 10000%, got {percent(edge)}")
        return edge

    @model_validator(mode="after")
    def _sides(self) -> Self:
        if self.question == "beats_setup" and self.against in (None, self.setup):
            raise ValueError("`beats_setup` needs another bot's name under `against`")
        if self.question != "beats_setup" and self.against is not None:
            raise ValueError(f"`against` means nothing to `{self.question}`; remove it, or ask `beats_setup`")
        return self

    @property
    def compares(self) -> bool:
        """Whether the claim is against other runs."""
        return self.question in ("beats_random", "beats_setup")


class Study(_Written):
    """The hypotheses, the sample, the analysis and the exclusions."""

    title: Line
    authors: Lines = []
    data_seen: Line = "Not stated."
    """What the authors already know: earlier windows, and attempts on other referees."""
    hypotheses: list[Hypothesis] = Field(min_length=1, max_length=50)
    windows: Count = Field(ge=1, le=10_000)
    """The most windows that will open."""
    stop: Annotated[Literal["when_supported", "at_last_window"], BeforeValidator(_word)] = "when_supported"
    alpha: Share = Decimal("0.05")
    retries: bool = False
    """Keep part of alpha for registering the same claims again."""
    void_reasons: Lines = ["referee fault", "node fault"]
    max_missing: Share = Decimal("0.1")
    """The share of a claim's runs that may be lost, unquoted or unpriced."""
    max_skipped: Count = Field(default=10, ge=0, le=10_000)

    @field_validator("alpha")
    @classmethod
    def _level(cls, alpha: Decimal) -> Decimal:
        if not 0 < alpha <= Decimal("0.1"):
            raise ValueError(f"expected more than 0 and at most 10%, got {percent(alpha)}")
        return alpha

    @field_validator("max_missing")
    @classmethod
    def _most(cls, share: Decimal) -> Decimal:
        if share > Decimal("0.25"):
            raise ValueError(f"expected at most 25%, got {percent(share)}")
        return share

    @field_validator("hypotheses")
    @classmethod
    def _distinct(cls, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        for place, one in enumerate(hypotheses):
            for other in hypotheses[:place]:
                if one.id == other.id:
                    raise ValueError(f"two have the id `{one.id}`; rename one")
                if (one.question, one.setup, one.against) == (other.question, other.setup, other.against):
                    raise ValueError(f"`{other.id}` and `{one.id}` make the same claim; keep one")
        if all(one.exploratory for one in hypotheses):
            raise ValueError("all are exploratory; at least one must be a claim to confirm")
        return hypotheses

    @property
    def primary(self) -> list[Hypothesis]:
        return [one for one in self.hypotheses if not one.exploratory]

    def allows_void(self, reason: str) -> bool:
        """A void's reason must begin with a registered one."""
        said = " ".join(unicodedata.normalize("NFC", reason).casefold().split())
        return any(said.startswith(allowed.casefold()) for allowed in self.void_reasons)
