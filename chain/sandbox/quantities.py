"""How a market script writes times, amounts and percentages."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_NUMBER = r"\d{1,30}(?:\.\d{1,36})?"
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_YEAR_S = 365 * 86_400


class ScriptPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def _seconds(value: object) -> int:
    match = re.fullmatch(rf"([-+]?{_NUMBER}) *([a-z]*)", str(value).strip().lower())
    if match and match[2] in _SECONDS:
        seconds = Fraction(match[1]) * _SECONDS[match[2]]
        if seconds.denominator == 1 and abs(seconds) <= _YEAR_S:
            return int(seconds)
    raise ValueError(f"expected whole seconds within a year, such as 90, -10m, 1.5h or 2d, got {value!r:.40}")


def _change(value: object) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(rf"[-+]?{_NUMBER}%", text) or share(text) <= -1:
        raise ValueError(f"expected a change above -100%, such as +20% or -35%, got {value!r:.40}")
    return text


def _share(value: object) -> str:
    text = str(value).replace(" ", "").lower().replace("all", "100%")
    if not re.fullmatch(rf"{_NUMBER}%", text) or not 0 < share(text) <= 1:
        raise ValueError(f"expected `all` or a share such as 50%, got {value!r:.40}")
    return text


def _portion(value: object) -> str:
    text = f"{Decimal(str(value)):f}" if isinstance(value, float | Decimal) else str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return text
    try:
        return _share(text)
    except ValueError:
        raise ValueError(f"expected `all`, a share such as 50%, or tokens, got {value!r:.40}") from None


Seconds = Annotated[int, BeforeValidator(_seconds)]
Amount = Annotated[Decimal, Field(gt=0, le=10**18, max_digits=54)]
"""In whole ETH or whole tokens."""
Bps = Annotated[int, Field(ge=0, le=10_000)]
Change = Annotated[str, BeforeValidator(_change)]
Share = Annotated[str, BeforeValidator(_share)]
Portion = Annotated[str, BeforeValidator(_portion)]
"""A share of some whole, or a number of tokens."""


def share(percentage: str) -> Fraction:
    """`50%` as a half."""
    return Fraction(percentage.removesuffix("%")) / 100


def base_units(amount: Decimal | str, decimals: int) -> int:
    """Whole tokens as base units. Digits that the token cannot hold are dropped."""
    return int(Fraction(amount) * 10**decimals)


def portion_of(portion: str, whole: int, decimals: int) -> int:
    """A portion in base units."""
    return int(whole * share(portion)) if portion.endswith("%") else base_units(portion, decimals)
