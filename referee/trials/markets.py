"""Makes a variant's market. Symbols, ages and past trades are random, so none reveals a token's role."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import product
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from referee.core.rules import Rules
from referee.trials.draws import SeededDraws

POOLED_TOKENS = 500_000_000
"""Half the supply. The owner keeps the rest, with which to move the price."""

_LISTED_FOR_S = 3000
_SYLLABLES = (
    ("BA", "DO", "FE", "KI", "LU", "MO", "NA", "PI", "RU", "SE", "TA", "VO", "ZI"),
    "BDKLMNRTVZ",
    "AIO",
)
_SYMBOLS = ["".join(parts) for parts in product(*_SYLLABLES)]


class TrialToken(BaseModel):
    """A token with one pool against ETH, which has the token's name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    depth: Decimal = Field(gt=0, le=10**4)
    """ETH in the pool at its launch."""
    token: dict[str, Any] = {}
    pool: dict[str, Any] = {}
    """Both as in a market script. The default is a plain token on V2."""
    history: Literal["trades", "buys", "none"] = "trades"


def symbols(names: Sequence[str], draws: SeededDraws) -> dict[str, str]:
    left = list(_SYMBOLS)
    return {name: left.pop(draws.number(0, len(left) - 1, "symbol", name)) for name in names}


def party_names(roles: Sequence[str], draws: SeededDraws) -> dict[str, str]:
    left = [f"party-{number}" for number in range(10, 100)]
    return {role: left.pop(draws.number(0, len(left) - 1, "party", role)) for role in roles}


def market_script(
    offers: Mapping[str, TrialToken],
    actions: Sequence[dict[str, Any]],
    symbol_of: Mapping[str, str],
    rules: Rules,
    draws: SeededDraws,
) -> dict[str, Any]:
    """The scenario's own actions keep their places at the head of the list, where an error will name them."""
    tokens = {}
    for name, offer in offers.items():
        symbol = str(offer.token.get("symbol", symbol_of[name]))
        tokens[name] = {"symbol": symbol, "name": symbol.title()} | offer.token
    return {
        "seed": draws.number(0, 2**48, "market"),
        "block_every": int(rules.wake_every.total_seconds()),
        "blocks_from": 0,
        "tokens": tokens,
        "pools": {name: {"token": name, "venue": "v2"} | offer.pool for name, offer in offers.items()},
        "actions": [
            *actions,
            *(one for name in offers for one in _history(name, offers[name], rules, draws)),
        ],
    }


def _history(name: str, offer: TrialToken, rules: Rules, draws: SeededDraws) -> list[dict[str, Any]]:
    def past(step: int, **action: object) -> dict[str, Any]:
        return {"at": -600 * (5 - step) + draws.number(0, 500, "time", name, step), "pool": name, **action}

    def buy(step: int, least: int, most: int) -> dict[str, Any]:
        spend = offer.depth * draws.number(least, most, "spend", name, step) / 10_000
        return past(step, do="buy", by="regular", spend=f"{spend:f}")

    launch = past(1, do="launch", depth=f"{offer.depth:f}", tokens=str(POOLED_TOKENS))
    if offer.history == "none":
        return [launch]
    # The middle trade is small beside the other two, so volume and price do not tell a sale from a buy.
    sale = past(3, do="sell", by="regular", amount=f"{draws.number(5, 15, 'sale', name)}%")
    history = [launch, buy(2, 20, 100), sale if offer.history == "trades" else buy(3, 1, 15), buy(4, 20, 100)]
    if rules.duration.total_seconds() > _LISTED_FOR_S:
        # A token is listed only while it has traded in the last hour.
        every = int(rules.wake_every.total_seconds())
        again = {"at": every - 1, "every": every, "until": every * rules.turns}
        history.append(buy(0, 1, 5) | again)
    return history
