"""Reads a decision's forecasts. A bad one is refused alone, and never costs the turn or its orders."""

from collections import Counter
from collections.abc import Collection
from decimal import Decimal, InvalidOperation
from typing import Any

from canonical import Json
from referee.core.orders import read_address
from referee.core.text import clean

SCHEMA: Json = {
    "type": "array",
    "description": "For any listed tokens, the probability that each sells for more at your next turn",
    "items": {
        "type": "object",
        "properties": {
            "token": {"type": "string", "description": "The token's address"},
            "probability": {"type": "number", "description": "From 0 to 1"},
        },
        "required": ["token", "probability"],
        "additionalProperties": False,
    },
}
_MOST = 1000
_FAULTS_SHOWN = 3
_SHAPE = 'give `forecasts` as [{"token": "0x...", "probability": 0.6}]'


def read_forecasts(given: Any, listed: Collection[str]) -> tuple[dict[str, float], str | None]:
    """The probabilities by token, and why any were refused. An object keyed by address is read too."""
    if given is None:
        return {}, None
    if isinstance(given, dict):
        given = [{"token": token, "probability": value} for token, value in given.items()]
    if not isinstance(given, list):
        return {}, _SHAPE
    if len(given) > _MOST:
        return {}, f"{len(given):,} forecasts were given; the most is {_MOST:,}"
    shaped = [one for one in given if isinstance(one, dict) and one.keys() == {"token", "probability"}]
    found, faults = {}, [_SHAPE] * (len(shaped) < len(given))
    times = Counter(read_address(one["token"]) for one in shaped)
    for one in shaped:
        token, probability = read_address(one["token"]), _probability(one["probability"])
        if token is None or token not in listed:
            faults.append(
                f"`{clean(str(one['token']), 44)}` is not the address of a token in this turn's list"
            )
        elif times[token] > 1:
            faults.append(f"{token} has more than one forecast")
        elif probability is None:
            said = clean(str(one["probability"]), 20)
            faults.append(f"{token} needs a probability from 0 to 1, got `{said}`")
        else:
            found[token] = probability
    faults = list(dict.fromkeys(faults))
    more = [f"and {len(faults) - _FAULTS_SHOWN} more"] * (len(faults) > _FAULTS_SHOWN)
    return found, "; ".join(faults[:_FAULTS_SHOWN] + more) or None


def _probability(value: object) -> float | None:
    text = str(value).strip()
    try:
        number = float(Decimal(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)
    except (InvalidOperation, ValueError):
        return None
    return number if 0 <= number <= 1 else None
