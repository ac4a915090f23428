"""One window whose bots do all that debugging has to show, and the same bots as programs."""

import sys
from pathlib import Path

from harnesses import Harness, Manifest, Setup
from referee import bot
from tests.support.windows import address, buy, market, play, script, sell

PRICES = market(
    {"at": 20, "do": "move_price", "pool": "PEPE", "change": "+30%"},
    {"at": 90, "do": "move_price", "pool": "PEPE", "change": "-60%"},
    tokens={"PEPE": {}, "TRAP": {"kind": "unsellable"}},
    share="10%",
)


def stop(token, **more):
    return {"action": "stop_loss", "token": token, "amount": "all", "price_eth": "80%"} | more


TRADES = script(
    t1=[buy(), stop("PEPE"), {"action": "open_position", "token": "PEPE", "eth": "0.004"}],
    t2=[sell("50%"), buy("9")],
)


def calls(token):
    return {
        "list_tokens": {"sort": "newest"},
        "token_detail": {"token": token},
        "candles": {"token": token},
        "recent_trades": {"token": token, "limit": 2},
        "quote": {"action": "sell", "token": token, "amount": "all"},
        "book": {},
        "history": {},
    }


async def trader(turn, tools):
    if turn["turn"] == 2:
        for name, arguments in calls(address(turn)).items():
            await tools.call(name, arguments)
    return TRADES(turn)


async def play_debugged(path):
    bots = {
        "trader": trader,
        "refused": script(t1=[buy("7"), sell()], t3=[buy("8")]),
        "trapped": script(t1=[buy(token="TRAP"), stop("TRAP")]),
        "garbled": lambda turn: "\x1b[2Jhello\nTurn 9: decided" if turn["turn"] > 1 else {"orders": []},
    }
    return await play(path, bots, PRICES)


def program(source, **manifest):
    """A setup that runs this body of `decide(turn, session)`, through a copy of the client."""
    text = f"from referee_bot import *\ndef decide(turn, session):\n{source}\nrun(decide)\n"
    files = {"bot.py": text.encode(), "referee_bot.py": Path(bot.__file__).read_bytes()}
    command = [sys.executable, "-S", "bot.py"]  # Without site-packages, as the client needs none.
    return Setup(
        harness=Harness.from_files(
            Manifest(name="edited", kind="command", command=command, **manifest), files
        )
    )
