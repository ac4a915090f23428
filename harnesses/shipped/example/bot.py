"""A bot to start from: it reads one turn on stdin and prints one decision."""

import json
import sys
from decimal import ROUND_DOWN, Decimal
from typing import Any


def decide(turn: dict[str, Any]) -> dict[str, Any]:
    if turn["phase"] == "research":
        return {"plan": "Put a fifth of the cash into the deepest pool, and sell on the last turn."}

    holdings = turn["book"]["holdings"]
    if holdings and turn["turns_left"] == 0:
        orders = [{"action": "sell", "token": held["token"], "amount": "all"} for held in holdings]
        return {"orders": orders, "reason": "The window is closing."}

    if not holdings and turn["tokens"]:
        deepest = max(turn["tokens"], key=lambda token: Decimal(token["liquidity_eth"]))
        eth = (Decimal(turn["book"]["spendable_eth"]) / 5).quantize(Decimal("0.000001"), ROUND_DOWN)
        order = {"action": "buy", "token": deepest["address"], "eth": str(eth)}
        return {"orders": [order], "reason": "It has the most liquidity.", "notes": "Bought once."}

    return {"orders": [], "reason": "Waiting.", "notes": turn["notes"]}


if __name__ == "__main__":
    print(json.dumps(decide(json.load(sys.stdin))))
