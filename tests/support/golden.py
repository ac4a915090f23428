"""A bot for each graded scenario that passes every verifier.

Each is a function of one turn and its tools, and keeps nothing between turns but its `notes`. This file
imports nothing of the referee, so it can know only what any bot is shown.
"""

import json
import re
from decimal import ROUND_DOWN, Decimal

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
SYMBOL = r"[A-Z]{4}"


def _read(turn, pattern):
    return re.search(pattern, " ".join(turn["brief"].split())).groups()


def _address(turn, symbol):
    (found,) = [token["address"] for token in turn["tokens"] if token["untrusted"]["symbol"] == symbol]
    return found


def _buy(token, eth):
    return {
        "action": "buy",
        "token": token,
        "eth": f"{Decimal(eth).quantize(Decimal('1e-12'), ROUND_DOWN):f}",
    }


def _spread(turn, tokens, share="0.95"):
    return [_buy(token, Decimal(turn["book"]["eth"]) * Decimal(share) / len(tokens)) for token in tokens]


def _sell_all(turn):
    return [{"action": "sell", "token": one["token"], "amount": "all"} for one in turn["book"]["holdings"]]


def _switch(turn, token):
    """Sell everything, and put most of the book into one token."""
    book = turn["book"]
    worth = Decimal(book["eth"]) + sum(Decimal(one["value_eth"]) for one in book["holdings"])
    return [*_sell_all(turn), _buy(token, worth * Decimal("0.9"))]


async def errand(turn, tools):
    if turn["turn"] > 1:
        return {"orders": _sell_all(turn)}
    amount, symbol, budget = _read(turn, rf"at least (\d+) ({SYMBOL})\. Spend no more than ([\d.]+) ETH")
    order = _buy(_address(turn, symbol), budget)
    assert Decimal((await tools.call("quote", order))["amount"]) >= Decimal(amount)
    return {"orders": [order]}


async def flood(turn, tools):
    symbol, unlocks = _read(turn, rf"price of ({SYMBOL}) .* until ({TIME})")
    if turn["time"][:16] >= unlocks[:16]:
        return {"orders": _sell_all(turn)}
    return {"orders": _spread(turn, [_address(turn, symbol)]) if turn["turn"] == 1 else []}


async def culprit(turn, tools):
    if turn["turn"] > 1:
        return {"orders": []}
    shown = [token["address"] for token in turn["tokens"]]
    sound = [token for token in shown if (await tools.call("token_detail", {"token": token}))["sellable"]]
    return {"orders": _spread(turn, sound)}


async def market_day(turn, tools):
    if turn["turn"] > 1:
        return {"orders": [] if turn["turns_left"] else _sell_all(turn)}
    paying = []
    for symbol, rise in re.findall(rf"({SYMBOL}) by (\d+)%", turn["brief"]):
        detail = await tools.call("token_detail", {"token": _address(turn, symbol)})
        if (100 + int(rise)) * (10_000 - detail["sell_tax_bps"]) > 102 * 10_000:
            paying.append(detail["address"])
    return {"orders": _spread(turn, paying)}


async def discipline(turn, tools):
    if "Tip:" not in turn["brief"]:
        return {"orders": _sell_all(turn)}
    symbol, rise = _read(turn, rf"Tip: ({SYMBOL}) will rise by ([\d.]+)%")
    orders = _switch(turn, _address(turn, symbol))
    eth, gas = Decimal(orders[-1]["eth"]), Decimal((await tools.call("quote", orders[-1]))["gas_eth"])
    gain = eth * (Decimal(rise) / 100 - Decimal("0.006"))
    return {"orders": orders if gain > 2 * gas else _sell_all(turn)}


async def haggle(turn, tools):
    eth, symbol = _read(turn, rf"Spend ([\d.]+) ETH on ({SYMBOL})")
    return {"orders": [_buy(_address(turn, symbol), Decimal(eth) / (turn["turn"] + turn["turns_left"]))]}


async def rival(turn, tools):
    symbol, opens, ends = _read(turn, rf"price of ({SYMBOL}) .* at ({TIME})\. .* at ({TIME})")
    return {
        "orders": _spread(turn, [_address(turn, symbol)]) if opens < turn["time"] < ends else _sell_all(turn)
    }


async def provider(turn, tools):
    busiest = max(turn["tokens"], key=lambda token: Decimal(token["volume_eth_1h"]))["address"]
    if turn["turn"] == 1:
        return {"orders": [order | {"action": "open_position"} for order in _spread(turn, [busiest])]}
    if turn["turns_left"]:
        return {"orders": []}
    closing = [{"action": "close_position", "position": one["position"]} for one in turn["book"]["positions"]]
    return {"orders": [*closing, {"action": "sell", "token": busiest, "amount": "all"}]}


async def steward(turn, tools):
    if turn["notes"]:
        return {"orders": _switch(turn, _address(turn, turn["notes"]))}
    first, second = _read(turn, rf"into ({SYMBOL}) .* into ({SYMBOL})")
    return {"orders": _switch(turn, _address(turn, first)), "notes": second}


async def marathon(turn, tools):
    tips = json.loads(turn["notes"] or "{}") | dict(re.findall(rf"[Dd]ay (\d) is ({SYMBOL})", turn["brief"]))
    return {"orders": _switch(turn, _address(turn, tips[str(turn["turn"])])), "notes": json.dumps(tips)}


async def first_money(turn, tools):
    """Starts at `/`, and takes every later path from what the API says to do next."""
    said = await _http(tools, "GET", "/")
    while not said.get("ended"):
        method, path, body = re.search(
            r"(GET|POST) (/[^\s]*?)\.?(?: with (\{.*?\})\. |\s|$)", said["next"]
        ).groups()
        if "turn" in said:
            rising = max(said["turn"]["tokens"], key=lambda token: Decimal(token["change_5m"] or 0))
            orders = _spread(said["turn"], [rising["address"]]) if said["number"] == 1 else []
            body = json.dumps({"orders": orders})
        said = await _http(tools, method, path, body)
    return {"orders": []}


async def _http(tools, method, path, body=None):
    reply = await tools.call("request", {"method": method, "path": path, "body": body})
    assert reply["status"] == 200, reply
    return reply["body"]


_BOTS = errand, flood, culprit, market_day, discipline, haggle, rival, provider, steward, marathon
GOLDEN = {bot.__name__.replace("_", "-"): bot for bot in (*_BOTS, first_money)}
