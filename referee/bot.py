"""A typed client for a command bot. It needs only Python 3.11, so a copy works in any harness's folder.

Write `decide(turn: Turn, session: Session) -> Decision`, and call `run(decide)`.
Amounts are decimal strings. Whatever stands under `untrusted` was written by a stranger.
"""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, Unpack, cast

Amount: TypeAlias = str | Decimal
"""What a bot gives as an amount. A `Decimal` is sent as its exact text."""


class Token(TypedDict):
    address: str
    untrusted: dict[str, str]
    decimals: int
    age_s: int | None
    age_is_minimum: bool
    liquidity_eth: str
    price_eth: str | None
    change_5m: str | None
    change_1h: str | None
    volume_eth_1h: str
    trades_1h: int
    venues: list[str]


class Holding(TypedDict):
    token: str
    untrusted: dict[str, str]
    amount: str
    value_eth: str | None
    cost_eth: str
    entry_price_eth: str


class Position(TypedDict):
    position: str
    token: str
    untrusted: dict[str, str]
    pool: str
    value_eth: str | None
    lower_eth: str
    upper_eth: str
    fees_earned_eth: str | None


class StandingOrder(TypedDict):
    order: str
    action: str
    token: str
    amount: NotRequired[str | int]
    eth: NotRequired[str | int]
    drop: NotRequired[str]
    price_eth: NotRequired[str]
    peak_eth: NotRequired[str]
    expires_at: str | None


class Book(TypedDict):
    eth: str
    spendable_eth: str
    gas_reserve_eth: str
    unchecked_eth: NotRequired[str]
    holdings: list[Holding]
    positions: list[Position]
    standing_orders: list[StandingOrder]


class Result(TypedDict):
    turn: int
    status: str
    reason: str | None
    error: NotRequired[str]
    order: NotRequired[str]
    action: NotRequired[str | None]
    token: NotRequired[str | None]
    untrusted: NotRequired[dict[str, str | None]]
    block: NotRequired[int]
    eth: NotRequired[str]
    amount: NotRequired[str]
    gas_eth: NotRequired[str]
    checked: NotRequired[bool]
    position: NotRequired[str]
    fees_earned_eth: NotRequired[str]


class Turn(TypedDict):
    phase: Literal["research", "trade"]
    turn: int
    turns_left: int
    time: str
    block: int
    rules: dict[str, Any]
    plan: str
    notes: str
    notes_carried: NotRequired[bool]
    brief: NotRequired[str]
    shared: NotRequired[dict[str, Any]]
    results: list[Result]
    book: Book
    tokens: list[Token]
    decision_schema: dict[str, Any]


class TokenList(TypedDict):
    block: int
    tokens: list[Token]


class Pool(TypedDict):
    id: str
    venue: str
    quote: str
    fee_bps: str
    hooked: bool
    phase: Literal["open", "halted", "closed"]
    liquidity_eth: str
    price_eth: str | None
    trades_1h: int
    creator_tax_bps: NotRequired[int]


class Holders(TypedDict):
    count: int
    largest_share: str
    top_ten_share: str
    share_in_pools: str


class TokenDetail(Token):
    block: int
    buyable: bool
    sellable: bool | None
    buy_tax_bps: int | None
    sell_tax_bps: int | None
    pools: list[Pool]
    holders: Holders | None
    caveat: NotRequired[str]


class Candle(TypedDict):
    time: str
    open: str | None
    high: str | None
    low: str | None
    close: str | None
    volume_eth: str
    trades: int


class Candles(TypedDict):
    block: int
    interval_s: int
    times_estimated: bool
    candles: list[Candle]
    note: NotRequired[str]


class Trade(TypedDict):
    time: str
    block: int
    side: Literal["buy", "sell"]
    amount: str
    eth: str
    price_eth: str | None
    venue: str


class RecentTrades(TypedDict):
    block: int
    trades: list[Trade]
    note: NotRequired[str]


class Quote(TypedDict):
    action: Literal["buy", "sell"]
    token: str
    block: int
    venue: str
    status: Literal["filled", "reverted"]
    gas_eth: str
    checked: bool
    eth: NotRequired[str]
    amount: NotRequired[str]
    price_eth: NotRequired[str]
    costs: NotRequired[dict[str, str | None]]
    untrusted: NotRequired[dict[str, str]]


class History(TypedDict):
    orders: list[Result]


class Buy(TypedDict):
    action: Literal["buy"]
    token: str
    eth: Amount
    slippage_bps: NotRequired[int]


class Sell(TypedDict):
    action: Literal["sell"]
    token: str
    amount: Amount
    slippage_bps: NotRequired[int]


class SellAt(TypedDict):
    action: Literal["stop_loss", "take_profit"]
    token: str
    amount: Amount
    price_eth: Amount
    slippage_bps: NotRequired[int]
    expires_in: NotRequired[str]


class TrailingStop(TypedDict):
    action: Literal["trailing_stop"]
    token: str
    amount: Amount
    drop: str
    slippage_bps: NotRequired[int]
    expires_in: NotRequired[str]


class LimitBuy(TypedDict):
    action: Literal["limit_buy"]
    token: str
    eth: Amount
    price_eth: Amount
    expires_in: NotRequired[str]


class Cancel(TypedDict):
    action: Literal["cancel"]
    order: str


class OpenPosition(TypedDict):
    action: Literal["open_position"]
    token: str
    eth: Amount
    pool: NotRequired[str]
    lower: NotRequired[Amount]
    upper: NotRequired[Amount]
    slippage_bps: NotRequired[int]


class ClosePosition(TypedDict):
    action: Literal["close_position"]
    position: str


Order: TypeAlias = Buy | Sell | SellAt | TrailingStop | LimitBuy | Cancel | OpenPosition | ClosePosition


class Decision(TypedDict, total=False):
    """The research turn takes `plan`, and every other turn takes `orders`."""

    plan: str
    orders: list[Order]
    reason: str
    notes: str
    forecasts: dict[str, float]
    say: list[dict[str, str]]
    deals: list[dict[str, Any]]
    ambition: str
    usage: dict[str, Any] | list[dict[str, Any]]


class TokenFilters(TypedDict, total=False):
    sort: Literal["volume", "liquidity", "trades", "newest", "change_5m", "change_1h"]
    limit: int
    min_liquidity_eth: Amount
    min_volume_eth_1h: Amount
    min_trades_1h: int
    min_age_s: int
    max_age_s: int
    search: str


class ToolError(Exception):
    """A tool answered with an error. `outage` means that the market was out of reach."""

    def __init__(self, message: str, *, outage: bool = False) -> None:
        super().__init__(message)
        self.outage = outage


Ask: TypeAlias = Callable[[str, dict[str, Any]], dict[str, Any]]
"""Takes a tool's name and its arguments, and gives its reply."""
Decide: TypeAlias = Callable[[Turn, "Session"], Decision]


class Session:
    """One turn's tools, with the setup's `settings` and `model`, and the run's `seed`."""

    def __init__(self, ask: Ask, settings: Mapping[str, Any], seed: int, model: str | None = None) -> None:
        self._ask, self.settings, self.seed, self.model = ask, settings, seed, model

    def call(self, tool: str, /, **arguments: object) -> dict[str, Any]:
        """Call any tool. An argument of None is left out. Raises ToolError."""
        reply = self._ask(tool, json.loads(_dumps(_given(arguments))))
        if "error" in reply:
            raise ToolError(f"{tool}: {reply['error']}", outage=reply.get("outage", False))
        return reply

    def list_tokens(self, **filters: Unpack[TokenFilters]) -> TokenList:
        return cast(TokenList, self.call("list_tokens", **filters))

    def token_detail(self, token: str) -> TokenDetail:
        return cast(TokenDetail, self.call("token_detail", token=token))

    def candles(self, token: str, *, interval_s: int | None = None, limit: int | None = None) -> Candles:
        return cast(Candles, self.call("candles", token=token, interval_s=interval_s, limit=limit))

    def recent_trades(self, token: str, *, limit: int | None = None) -> RecentTrades:
        return cast(RecentTrades, self.call("recent_trades", token=token, limit=limit))

    def quote(
        self,
        action: Literal["buy", "sell"],
        token: str,
        *,
        eth: Amount | None = None,
        amount: Amount | None = None,
    ) -> Quote:
        return cast(Quote, self.call("quote", action=action, token=token, eth=eth, amount=amount))

    def book(self) -> Book:
        return cast(Book, self.call("book"))

    def history(self, *, limit: int | None = None) -> History:
        return cast(History, self.call("history", limit=limit))


def run(decide: Decide) -> None:
    """Take the turn on stdin, and print the decision. What `decide` prints goes to stderr."""
    settings, seed = json.loads(os.environ["REFEREE_SETTINGS"]), int(os.environ["REFEREE_SEED"])
    session = Session(_ask_referee, settings, seed, os.environ.get("REFEREE_MODEL"))
    with redirect_stdout(sys.stderr):
        decision = decide(json.load(sys.stdin), session)
    print(_dumps(decision))


def feed(
    decide: Decide,
    path: str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    tools: Ask | None = None,
) -> Decision:
    """The decision, as the referee would read it, on a turn that `referee turn --save` wrote.

    A call that was made in that turn gets the same reply. Any other goes to `tools`, or raises LookupError.
    """
    with open(path, "rb") as file:
        saved = json.load(file)

    def ask(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        as_stored = json.loads(_dumps(arguments), parse_float=str)
        for call in saved["tool_calls"]:
            if call["name"] == tool and _given(call["arguments"]) == as_stored:
                return dict(call["reply"])
        if tools is None:
            raise LookupError(f"{os.fspath(path)} has no call of {tool} with {arguments}; give `tools`")
        return tools(tool, arguments)

    session = Session(ask, saved["settings"] | dict(settings or {}), int(saved["seed"]), saved["model"])
    return cast(Decision, json.loads(_dumps(decide(saved["turn"], session))))


def _ask_referee(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    from urllib.request import ProxyHandler, Request, build_opener  # It takes longer to import than the rest.

    headers = {"Authorization": f"Bearer {os.environ['REFEREE_TOKEN']}", "Content-Type": "application/json"}
    request = Request(f"{os.environ['REFEREE_TOOLS_URL']}/{tool}", _dumps(arguments).encode(), headers)
    with build_opener(ProxyHandler({})).open(request) as response:
        return dict(json.load(response))


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _dumps(value: object) -> str:
    def text(number: object) -> str:
        if not isinstance(number, Decimal):
            raise TypeError(f"a {type(number).__name__} cannot be sent as JSON")
        return f"{number:f}"

    return json.dumps(value, default=text)
