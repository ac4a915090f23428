"""Orders, fills and books in words. Every result is plain text, and may hold strangers' symbols."""

from collections import Counter
from collections.abc import Mapping

from canonical import Json
from reports.actions import is_buy
from reports.site.words import cut, plain, rough, units

_LONGEST = 400
_MOVES = {"stop_loss": "falls to", "take_profit": "rises to", "limit_buy": "falls to"}
_EXTRAS = {
    "slippage_bps": "slippage of at most {} bp",
    "expires_in": "expiring in {}",
    "lower": "lower price {}",
    "upper": "upper price {}",
    "pool": "pool {}",
}


class TokenNames:
    """Symbols by address. A symbol that two tokens share is followed by the start of each address."""

    def __init__(self, symbols: Mapping[str, str]) -> None:
        self._symbols, self._uses = symbols, Counter(symbols.values())

    def __getitem__(self, address: object) -> str:
        address = str(address).strip().lower()
        symbol = self._symbols.get(address)
        if not symbol:
            return f"token {address[:10]}…"
        return symbol if self._uses[symbol] == 1 else f"{symbol} ({address[:8]})"


def order_text(order: Json, names: TokenNames) -> str:
    """What a bot asked for, with its own figures. An order that is not well formed is shown as given."""
    request = order["request"]
    try:
        text = _asked(order["action"], request, names)
    except (KeyError, TypeError):
        return f"An order that is not well formed: {_short(cut(request))}"
    extras = [words.format(request[key]) for key, words in _EXTRAS.items() if request.get(key) is not None]
    return _short(", ".join([text, *extras]))


def fill_text(fill: Json, names: TokenNames) -> str:
    token, paid, got = names[fill["token"]], fill["amount_in"], fill["amount_out"]
    tokens = f"{units(fill['tokens'], fill['decimals'])} {token}"
    if fill["action"] == "buy":
        return f"paid {units(paid)} ETH for {tokens}"
    if fill["action"] == "sell":
        return f"sold {tokens} for {units(got)} ETH"
    if fill["action"] == "open_position":
        return f"put {units(paid)} ETH into a pool of {token}"
    earned = units(fill["costs"].get("fees_earned_wei"))
    return f"took {units(got)} ETH and {tokens} out of a pool, of which fees earned were {earned} ETH"


def book_parts(book: Json, names: TokenNames) -> list[str]:
    """The cash, holdings, positions and standing orders that a bot was shown."""
    parts = [f"{rough(book['eth'])} ETH"]
    parts += [f"{rough(one['amount'])} {names[one['token']]}" for one in book["holdings"]]
    for one in book.get("positions", ()):
        worth = f" worth {rough(one['value_eth'])} ETH" if one["value_eth"] else ""
        parts.append(f"position {one['position']} in a pool of {names[one['token']]}{worth}")
    standing = book.get("standing_orders", ())
    return parts + [f"a {plain(one['action'])} on {names[one['token']]}" for one in standing]


def _asked(action: str | None, request: Json, names: TokenNames) -> str:
    if action is None:
        raise KeyError("action")
    if action == "cancel":
        return f"Cancel order {request['order']}"
    if action == "close_position":
        return f"Close position {request['position']}"
    token = names[request["token"]]
    if is_buy(action):
        spend = _amount(request["eth"], "ETH", "of its spendable ETH")
        if action == "open_position":
            return f"Put {spend} into a pool of {token}"
        return f"Buy {token} with {spend}{_condition(action, request, 'the price now')}"
    amount = str(request["amount"]).strip().lower()
    size = f"all its {token}" if amount == "all" else _amount(amount, token, f"of its {token}")
    return f"Sell {size}{_condition(action, request, 'its entry price')}"


def _condition(action: str, request: Json, reference: str) -> str:
    """When a standing order fires. A price that is a share is a share of `reference`."""
    if action in ("buy", "sell"):
        return ""
    if action == "trailing_stop":
        return f" if it falls {request['drop']} from its peak"
    return f" if it {_MOVES.get(action, 'reaches')} {_amount(request['price_eth'], 'ETH', f'of {reference}')}"


def _amount(value: object, unit: str, whole: str) -> str:
    text = str(value).strip()
    return f"{text} {whole}" if text.endswith("%") else f"{rough(text)} {unit}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
