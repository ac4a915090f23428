"""Reads and writes durations and exact amounts."""

import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from referee.core.errors import InputError, as_input_error
from referee.core.text import clean

ETH_DECIMALS = 18

_SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]+)\s*"
_NUMBER = r"([0-9]{1,90}(\.[0-9]{0,260})?|\.[0-9]{1,260})([eE][-+]?[0-9]{1,2})?"
_LONGEST = timedelta(days=366)


def parse_duration(value: object) -> timedelta:
    """Read `1h`, `90 min` or `1h30m`. A bare number has no unit, so only 0 is taken."""
    if isinstance(value, timedelta):
        return value
    text = clean(str(value), 60).lower()
    if text == "0":
        return timedelta(0)
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"expected a duration with a unit, such as 30s, 10m or 1h, got {text!r}")
    seconds = sum(Fraction(number) * _SECONDS[unit] for number, unit in parts)
    if seconds.denominator != 1 or seconds > _LONGEST.total_seconds():
        raise ValueError(f"expected whole seconds and at most {_LONGEST.days} days, got {text!r}")
    return timedelta(seconds=int(seconds))


def option_duration(option: str, text: str) -> timedelta:
    """The duration that a command's option gives. Raises InputError unless it is longer than 0."""
    with as_input_error(ValueError, about=f"`{option}`"):
        duration = parse_duration(text)
    if not duration:
        raise InputError(f"`{option}` must be longer than 0")
    return duration


def format_duration(duration: timedelta) -> str:
    """The shortest exact form, such as `1h30m`."""
    left, text = int(duration.total_seconds()), ""
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_number(value: object) -> Fraction:
    """Read a positive decimal exactly. Anything that would need a guess is an error."""
    text = str(value).strip()
    if not re.fullmatch(_NUMBER, text) or not Fraction(text):
        raise ValueError(f"expected one positive decimal number, such as 0.01, got {clean(text, 40)!r}")
    return Fraction(text)


def parse_share(value: object) -> Fraction | None:
    """Read `50%` as a half; None if the value is no percentage."""
    text = str(value).strip()
    return parse_number(text[:-1]) / 100 if text.endswith("%") else None


def to_units(amount: Fraction, decimals: int) -> int:
    """An amount in base units, which it must fit exactly."""
    units: Fraction = amount * 10**decimals
    if units.denominator != 1:
        raise ValueError(f"the amount has more than the asset's {decimals} decimal places")
    return int(units)


def format_units(units: int, decimals: int = ETH_DECIMALS) -> str:
    """Base units as an exact decimal, with no exponent and no trailing zeros."""
    whole, rest = divmod(abs(units), 10**decimals)
    return f"{'-' if units < 0 else ''}{whole}.{rest:0{decimals}d}".rstrip("0").rstrip(".")


def _format_decimal(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


Duration = Annotated[
    timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")
]
# One spelling for each number, so that `100` and `100.0` hash alike.
Number = Annotated[Decimal, PlainSerializer(_format_decimal, when_used="json")]
