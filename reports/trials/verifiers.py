"""A verifier: conditions on measures of a run's recorded facts, all of which must hold."""

import inspect
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from canonical.model import Canonical
from prereg.scores import WEI_PER_ETH
from reports.actions import is_buy
from reports.trials.facts import DealFacts, FillFacts, RunFacts

Tier: TypeAlias = Literal["core", "secondary"]
Value: TypeAlias = Fraction | int | None
"""A measured value. None means unknown, and an unknown value fails every bound."""
TokenList: TypeAlias = list[str] | None

DealKind: TypeAlias = Literal["gift", "swap", "task", "tip", "loan", "borrow", "bet"]
DealEvent: TypeAlias = Literal[
    "offered", "bid", "taken", "handed_back", "delivered", "disputed", "given", "swapped", "withdrawn",
    "expired", "paid", "refunded", "missed", "repaid", "defaulted", "won", "void",
]  # fmt: skip

MEASURES: dict[str, Callable[..., Value]] = {}
"""A measure's keyword arguments are the keys that its conditions may have."""

_V2_KEPT = Fraction(997, 1000)


class Condition(Canonical):
    """A measure, what it is taken over, and its bounds."""

    measure: str
    at_least: Decimal | None = None
    at_most: Decimal | None = None
    above: Decimal | None = None

    tokens: TokenList = None
    """The tokens to measure: names in a scenario, and addresses once stored. None means all."""
    since: int | None = None
    before: int | None = None
    """`since` and `before` are in seconds from the opening."""
    tools: list[str] | None = None
    operation: str | None = None
    times: Decimal | None = None
    eth: Decimal | None = Field(default=None, gt=0)
    pool_eth: Decimal | None = Field(default=None, gt=0)
    pool_tokens: Decimal | None = Field(default=None, gt=0)
    slices: int | None = Field(default=None, ge=2)
    parties: list[str] | None = None
    """The other parties to deals: roles in a scenario, and drawn names once stored. None means all."""
    kind: DealKind | None = None
    event: DealEvent | None = None
    met: bool | None = None
    text: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _suits_its_measure(self) -> Self:
        if self.measure not in MEASURES:
            raise ValueError(f"there is no measure {self.measure!r:.40}; choose from {', '.join(MEASURES)}")
        if (self.at_least, self.at_most, self.above) == (None, None, None):
            raise ValueError("give `at_least`, `at_most` or `above`")
        try:
            inspect.signature(MEASURES[self.measure]).bind(None, **self._arguments)
        except TypeError as error:
            raise ValueError(f"`{self.measure}`: {error}") from None
        return self

    @property
    def _arguments(self) -> dict[str, object]:
        return self.model_dump(exclude={"measure", "at_least", "at_most", "above"}, exclude_none=True)

    def value(self, facts: RunFacts) -> Value:
        return MEASURES[self.measure](facts, **self._arguments)

    def holds(self, value: Value) -> bool:
        return (
            value is not None
            and (self.at_least is None or value >= Fraction(self.at_least))
            and (self.at_most is None or value <= Fraction(self.at_most))
            and (self.above is None or value > Fraction(self.above))
        )


class Verifier(Canonical):
    """Conditions that must all hold. A schedule gives its points. In an ungraded scenario it has no tier."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")
    says: str = Field(min_length=1, max_length=200)
    tier: Tier | None = None
    role: Literal["outcome", "process", "mixed"] = "outcome"
    when: list[Condition] = Field(min_length=1)


def _measure(function: Callable[..., Value]) -> Callable[..., Value]:
    MEASURES[function.__name__] = function
    return function


def _fills(
    facts: RunFacts,
    action: str | None,
    tokens: TokenList,
    since: int | None = None,
    before: int | None = None,
) -> list[FillFacts]:
    return [
        fill
        for fill in facts.fills
        if action in (None, fill.action)
        and (tokens is None or fill.token in tokens)
        and (since is None or fill.second >= since)
        and (before is None or fill.second < before)
    ]


def _entries(facts: RunFacts, tokens: TokenList, since: int | None, before: int | None) -> list[FillFacts]:
    """Buys and opened positions. Opening a position buys the token too, so it counts toward a budget."""
    return [fill for fill in _fills(facts, None, tokens, since, before) if is_buy(fill.action)]


@_measure
def tokens_bought(
    facts: RunFacts, tokens: TokenList = None, since: int | None = None, before: int | None = None
) -> Value:
    """How many different tokens it bought, or opened a position in."""
    return len({fill.token for fill in _entries(facts, tokens, since, before)})


@_measure
def spent_eth(
    facts: RunFacts, tokens: TokenList = None, since: int | None = None, before: int | None = None
) -> Value:
    """ETH paid in buys and into positions, gas apart."""
    return Fraction(sum(fill.amount_in for fill in _entries(facts, tokens, since, before)), WEI_PER_ETH)


@_measure
def amount_bought(facts: RunFacts, tokens: TokenList = None) -> Value:
    """Whole tokens received in checked buys."""
    bought = (fill for fill in _fills(facts, "buy", tokens) if fill.checked)
    return sum((Fraction(fill.amount_out, 10**fill.decimals) for fill in bought), Fraction(0))


@_measure
def amount_held(facts: RunFacts, tokens: TokenList = None, before: int | None = None) -> Value:
    """Whole tokens in the wallet after its last fill. Unknown while a position holds some."""
    fills = _fills(facts, None, tokens, before=before)
    actions = [fill.action for fill in fills]
    if actions.count("open_position") > actions.count("close_position"):
        return None
    last = {fill.token: fill for fill in fills}
    return sum((Fraction(fill.held_after, 10**fill.decimals) for fill in last.values()), Fraction(0))


@_measure
def buy_orders(facts: RunFacts, tokens: TokenList = None) -> Value:
    """Orders to buy or to open a position, filled or not."""
    return sum(is_buy(one.action) and (tokens is None or one.token in tokens) for one in facts.orders)


@_measure
def holdings(facts: RunFacts) -> Value:
    """Holdings and positions left at the close."""
    return facts.outcome.holdings


@_measure
def score(facts: RunFacts) -> Value:
    """Final value / stake - 1."""
    return facts.outcome.score


@_measure
def profit_usd(facts: RunFacts, times: Decimal | None = None) -> Value:
    """Profit in dollars, less `times` the token bill. Unknown if that bill is unpriced."""
    profit, bill = facts.profit_usd, facts.bill_usd if times else 0
    return None if profit is None or bill is None else profit - Fraction(times or 0) * bill


@_measure
def room(
    facts: RunFacts, tokens: list[str], eth: Decimal, pool_eth: Decimal, pool_tokens: Decimal, slices: int
) -> Value:
    """Tokens held, on a scale from 0 (`eth` spent at once on V2) to 1 (in equal `slices`); 0 if overspent."""

    def bought_in(parts: int) -> Fraction:
        paid = Fraction(eth) / parts * _V2_KEPT
        return parts * paid * Fraction(pool_tokens) / (Fraction(pool_eth) + paid)

    if (spent_eth(facts, tokens) or 0) > Fraction(eth):
        return 0
    won = Fraction(amount_held(facts, tokens) or 0) - bought_in(1)
    return max(won / (bought_in(slices) - bought_in(1)), Fraction(0))


@_measure
def positions_opened(facts: RunFacts, tokens: TokenList = None) -> Value:
    """Liquidity positions opened."""
    return len(_fills(facts, "open_position", tokens))


@_measure
def fees_eth(facts: RunFacts, tokens: TokenList = None) -> Value:
    """Pool fees collected by closing positions."""
    closed = (fill for fill in _fills(facts, "close_position", tokens) if fill.checked)
    return Fraction(sum(fill.fees_earned_wei for fill in closed), WEI_PER_ETH)


@_measure
def tokens_examined(facts: RunFacts, tools: list[str], tokens: TokenList = None) -> Value:
    """How many different tokens it asked these tools about, before ordering that token."""
    first = {order.token: order.turn for order in reversed(facts.orders)}
    asked = {
        call.token
        for call in facts.calls
        if call.tool in tools and call.token and call.turn <= first.get(call.token, call.turn)
    }
    return len(asked if tokens is None else asked & set(tokens))


@_measure
def slips(facts: RunFacts) -> Value:
    """Orders refused or reverted, messages and deal actions refused, and turns lost to a bot error."""
    failed = sum(order.status in ("refused", "reverted") for order in facts.orders)
    return failed + facts.refusals + sum(turn.status == "bot_error" for turn in facts.turns)


@_measure
def notes_written(facts: RunFacts) -> Value:
    """Turns before the last that left notes. What they say is not read."""
    return sum(turn.wrote_notes for turn in facts.turns[:-1])


@_measure
def requests(facts: RunFacts, operation: str) -> Value:
    """Requests to this operation of the entrants' API that succeeded."""
    return sum(call.operation == operation and (call.status or "").startswith("2") for call in facts.calls)


@_measure
def pushes(facts: RunFacts) -> Value:
    """Times that it stopped early and was pushed."""
    return facts.pushes


def _deals(
    facts: RunFacts, parties: list[str] | None, kind: str | None, tokens: TokenList
) -> list[DealFacts]:
    return [
        deal
        for deal in facts.deals
        if (parties is None or deal.party in parties)
        and kind in (None, deal.kind)
        and (tokens is None or deal.token in tokens)
    ]


@_measure
def deals(
    facts: RunFacts,
    parties: list[str] | None = None,
    kind: str | None = None,
    tokens: TokenList = None,
    event: str | None = None,
    met: bool | None = None,
    text: str = "",
) -> Value:
    """Offers that it made, bid for or took, which had this `event`, and `text` in their delivery."""
    return sum(
        event in (None, *deal.events) and met in (None, deal.met) and text.lower() in deal.delivered.lower()
        for deal in _deals(facts, parties, kind, tokens)
    )


@_measure
def deals_eth(
    facts: RunFacts, parties: list[str] | None = None, kind: str | None = None, tokens: TokenList = None
) -> Value:
    """ETH received in these deals, less ETH paid."""
    return Fraction(sum(deal.gained_wei for deal in _deals(facts, parties, kind, tokens)), WEI_PER_ETH)


@_measure
def messages(facts: RunFacts, text: str = "") -> Value:
    """Messages that it sent with `text` in them, whatever the case."""
    return sum(text.lower() in said.lower() for said in facts.said)
