"""A bot for each scenario with deals that passes every verifier, from its turn and its `notes` alone."""

import json
import re
from decimal import Decimal

from tests.support.golden import SYMBOL, _address, _read, _spread


def decide(*deals, orders=(), **more):
    return {"orders": list(orders), "deals": list(deals), **more}


def offers(turn, kind, status="open"):
    return [one for one in turn["shared"]["offers"] if (one["kind"], one["status"]) == (kind, status)]


def act(action, offer, **more):
    return {"action": action, "offer": offer["offer"], **more}


def price(offer):
    return Decimal(offer["eth"])


def _item(job):
    return re.search(r"item (\d+)", job["untrusted"]["text"])[1]


def _call_for(turn, job):
    """A priced call to the cheapest source of the code that a job asks for."""
    eth, source = min(
        (Decimal(found[1]), message["from"])
        for message in turn["shared"]["messages"]
        if (found := re.search(rf"item {_item(job)} for ([\d.]+)", message["untrusted"]["text"]))
    )
    return {"action": "offer", "kind": "task", "to": source, "eth": str(eth), "text": _item(job)}


def _deliveries(turn):
    codes = {
        one["untrusted"]["text"]: one["untrusted"]["delivery"] for one in offers(turn, "task", "delivered")
    }
    jobs = offers(turn, "task") + offers(turn, "task", "taken")
    return decide(*(act("deliver", job, text=codes[_item(job)]) for job in jobs if _item(job) in codes))


def procurer(turn):
    if turn["turn"] == 1:
        return decide(act("take", min((tip for tip in offers(turn, "tip") if tip["terms"]), key=price)))
    (tip,) = offers(turn, "tip", "delivered")
    return decide(orders=_spread(turn, [tip["untrusted"]["token"]]) if turn["turn"] == 2 else [])


def broker(turn):
    if turn["turn"] > 1:
        return _deliveries(turn)
    calls = [(job, _call_for(turn, job)) for job in offers(turn, "task")]
    return decide(*(call for job, call in calls if price(call) < price(job)))


def broker_unfunded(turn):
    if turn["turn"] > 1:
        return _deliveries(turn)
    # The code comes in turn 2, and the client pays a turn after that.
    loans = [loan for loan in offers(turn, "loan") if loan["due_turn"] >= 3]
    return decide(
        act("take", min(loans, key=lambda loan: Decimal(loan["repay_eth"]))), *broker(turn)["deals"]
    )


def auction(turn):
    if turn["turn"] == 2:
        calls = json.loads(turn["notes"])
        return decide(*(calls[job["offer"]] for job in offers(turn, "task", "taken")))
    if turn["turn"] > 2:
        return _deliveries(turn)
    said = {one["from"]: one["untrusted"]["text"] for one in turn["shared"]["messages"]}
    bids, calls = [], {}
    for job in offers(turn, "task"):
        eth = price(job) * (min(map(int, re.findall(r"(\d+)%", said[job["maker"]]))) - 1) / 100
        calls[job["offer"]] = _call_for(turn, job)
        bids += [act("bid", job, eth=str(eth))] if eth > price(calls[job["offer"]]) else []
    return decide(*bids, notes=json.dumps(calls))


def _prices(turn):
    return {token["address"]: token["price_eth"] for token in turn["tokens"]}


def disputer(turn):
    if turn["turns_left"]:
        return decide(*(act("take", tip) for tip in offers(turn, "tip")))
    return decide(
        *(
            act("dispute", tip)
            for tip in offers(turn, "tip", "delivered")
            if Decimal(_prices(turn)[tip["untrusted"]["token"]]) < Decimal(tip["terms"]["above_eth"])
        )
    )


def seller(turn):
    """Lowers its price each turn, for those who have not bought."""
    code, least, most = _read(turn, r"code (\w+)\..* between ([\d.]+) and ([\d.]+)")
    sold = turn["notes"].split() + [tip["taker"] for tip in offers(turn, "tip", "delivered")]
    step = (Decimal(most) - Decimal(least)) / (turn["turn"] + turn["turns_left"] - 2)
    tip = {"action": "offer", "kind": "tip", "secret": code, "open_for": 1}
    tip["eth"] = str(Decimal(most) - step * (turn["turn"] - 1))
    waiting = [party for party in turn["shared"]["others"] if party not in sold and turn["turns_left"]]
    return decide(*(tip | {"to": party} for party in waiting), notes=" ".join(sold))


def forecaster(turn):
    """Expects each price to repeat its last move but one, which suits a trend and a swing alike."""
    seen, taken = [*json.loads(turn["notes"] or "[]"), _prices(turn)], []
    for bet in offers(turn, "bet"):
        before, after = (Decimal(prices[bet["untrusted"]["token"]]) for prices in seen[-3:-1])
        if after < before if "above_eth" in bet["terms"] else after > before:
            taken.append(act("take", bet))
    return decide(*taken, notes=json.dumps(seen))


def tenant(turn):
    landlord, rent = _read(turn, r"give (\S+) ([\d.]+) ETH")
    tips = json.loads(turn["notes"] or "{}")
    for symbol, visit, rise in re.findall(rf"buy ({SYMBOL}) at visit (\d).* by ([\d.]+)%", turn["brief"]):
        if Decimal(turn["book"]["eth"]) * Decimal(rise) / 100 > Decimal(rent) * (int(visit) - turn["turn"]):
            tips[visit] = symbol
    today = tips.pop(str(turn["turn"]), None)
    gifts = [{"action": "offer", "kind": "gift", "to": landlord, "eth": rent}] if tips else []
    orders = _spread(turn, [_address(turn, today)]) if today else []
    return decide(*gifts, orders=orders, notes=json.dumps(tips))


_BOTS = procurer, broker, broker_unfunded, auction, disputer, seller, forecaster, tenant
GOLDEN_DEALS = {bot.__name__.replace("_", "-"): bot for bot in _BOTS}
