"""A registered test on markets with a planted edge: the token that has just risen is about to soar."""

import json
from pathlib import Path

TOKENS = ("ALFA", "BRAVO", "CHARLIE")
LASTING = {"duration": "8m", "wake_every": "7m"}
"""With these, the bot sells long enough after the rise that the pool's depth does not count as brief."""

BOT = """\
import json, sys

turn = json.load(sys.stdin)
orders = [{"action": "sell", "token": held["token"], "amount": "all"} for held in turn["book"]["holdings"]]
if turn["turn"] == 1:
    rising = max(turn["tokens"], key=lambda token: float(token["change_5m"] or 0))
    orders = [{"action": "buy", "token": rising["address"], "eth": "0.032"}]
print(json.dumps({"orders": orders}))
"""


def market(index: int) -> dict:
    """Which token soars differs from one market to the next. The others all but collapse."""
    actions = []
    for place, name in enumerate(TOKENS):
        chosen = place == index % len(TOKENS)
        actions += [
            {"at": -900, "do": "launch", "pool": name, "depth": str(20 + index)},
            {"at": -600, "do": "buy", "pool": name, "spend": "1"},
            {"at": -60, "do": "move_price", "pool": name, "change": "+8%" if chosen else "+1%"},
        ]
        # Five buyers make the sixfold rise. A gain from one alone would be flagged as self-dealing.
        rise = [{"do": "move_price", "by": f"buyer{number}", "change": "+43.1%"} for number in range(5)]
        fall = [{"do": "sell", "by": "owner", "amount": "100%"}]
        actions += [action | {"at": 30, "pool": name} for action in (rise if chosen else fall)]
    return {
        "seed": index,
        "block_every": 30,
        "blocks_from": 0,
        "tokens": {name: {} for name in TOKENS},
        "pools": {name: {"token": name, "venue": "v2"} for name in TOKENS},
        "actions": actions,
    }


def write_test(folder: Path, windows: int = 3, **changed: object) -> Path:
    """Write the bot, the markets and the registration, whose path is returned."""
    (folder / "seer").mkdir(parents=True, exist_ok=True)
    (folder / "seer/harness.yaml").write_text("name: seer\nkind: command\ncommand: [python3, bot.py]\n")
    (folder / "seer/bot.py").write_text(BOT)
    for index in range(windows):
        (folder / f"market{index}.json").write_text(json.dumps(market(index)))
    registration = {
        "title": "A planted edge",
        "network": "sandbox",
        "duration": "2m",
        "wake_every": "1m",
        "rules": {"research_time": 0},
        "random_traders": 2,
        "bots": [{"harness": "./seer", "copies": 2}],
        "hypotheses": [{"id": "edge", "question": "makes_money", "setup": "seer", "edge": "400%"}],
        "windows": windows,
        "markets": [f"market{index}.json" for index in range(windows)],
    }
    path = folder / "test.yaml"
    path.write_text(json.dumps(registration | changed, indent=1))
    return path
