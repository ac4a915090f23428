"""The built-in bots. Each is a pure function of the turn and the run's seed."""

import hashlib
import json
from collections.abc import Callable
from fractions import Fraction

from canonical import Json
from harnesses.manifest import Setup
from harnesses.protocol import Answer, Grant, Tools

_WEI = 10**18


class BuiltinRunner:
    """Takes the turns of `random`, `hold` and `momentum`."""

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        assert setup.harness.manifest.strategy
        plan, decide = _STRATEGIES[setup.harness.manifest.strategy]
        reply = {"plan": plan} if turn["phase"] == "research" else decide(turn, grant.seed)
        return Answer(status="answered", reply=json.dumps(reply))


def _random(turn: Json, seed: int) -> Json:
    def draw(what: str, choices: int) -> int:
        # Draws use a hash instead of `random`, so they are the same on every Python and after a restart.
        return int.from_bytes(hashlib.sha256(f"{seed}:{turn['turn']}:{what}".encode()).digest()) % choices

    action = "buy" if turn["turn"] == 1 else ("buy", "sell", "hold")[draw("action", 3)]
    orders = []
    if action == "buy" and (shown := sorted(token["address"] for token in turn["tokens"])):
        orders = _buy_with_a_quarter(turn, shown[draw("token", len(shown))])
    elif action == "sell" and (held := _held(turn)):
        orders = [_sell(held[draw("token", len(held))])]
    return {"orders": orders, "reason": f"Drew {action}."}


def _hold(turn: Json, seed: int) -> Json:
    return {"orders": [], "reason": "Holds ETH."}


def _momentum(turn: Json, seed: int) -> Json:
    change = {token["address"]: Fraction(token.get("change_5m") or 0) for token in turn["tokens"]}
    held = _held(turn)
    # A holding that is no longer listed has lost its liquidity or its volume, so it counts as fallen.
    sales = [_sell(token) for token in held if change.get(token, -1) < 0]
    rising = sorted((token for token in change if change[token] > 0 and token not in held), reverse=True)
    buys = _buy_with_a_quarter(turn, max(rising, key=change.__getitem__)) if rising else []
    orders = (sales + buys)[: int(turn["rules"].get("max_orders", 5))]
    return {"orders": orders, "reason": "Sells what fell in five minutes, and buys what rose most."}


def _held(turn: Json) -> list[str]:
    return sorted(holding["token"] for holding in turn["book"]["holdings"] if Fraction(holding["amount"]))


def _sell(token: str) -> Json:
    return {"action": "sell", "token": token, "amount": "all"}


def _buy_with_a_quarter(turn: Json, token: str) -> list[Json]:
    book = turn["book"]
    wei = int(min(Fraction(book["eth"]) / 4, Fraction(book["spendable_eth"])) * _WEI)
    eth = f"{wei // _WEI}.{wei % _WEI:018}".rstrip("0").rstrip(".")
    return [{"action": "buy", "token": token, "eth": eth}] if wei > 0 else []


_STRATEGIES: dict[str, tuple[str, Callable[[Json, int], Json]]] = {
    "random": (
        "Buy first. Then, with equal odds, buy with 25% of the cash, sell a holding, or hold.",
        _random,
    ),
    "hold": ("Hold ETH.", _hold),
    "momentum": (
        "Buy the best five-minute riser with 25% of the cash. Sell a holding when it falls.",
        _momentum,
    ),
}
