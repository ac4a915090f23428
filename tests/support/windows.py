"""Plays real windows in this process, with bots that are Python functions."""

import inspect
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

from chain.sandbox import MarketScript
from harnesses import Answer, Harness, Manifest, Setup
from referee.core.rules import Rules
from referee.home import Home
from referee.plan import Plan, PlanEntry
from referee.store import connect
from referee.store.overview import show_window
from referee.store.rows import select
from referee.store.tables import OrderEventRow
from referee.wiring import open_referee


def market(*actions, tokens=None, venue="v2", depth="2", share="80%", **pools):
    """Each token (PEPE unless given) has a pool of its own name, launched and traded before the opening."""
    tokens = tokens or {"PEPE": {}}
    history = [
        action
        for name in tokens
        for action in (
            {"at": -600, "do": "launch", "pool": name, "depth": depth, "tokens": share},
            {"at": -500, "do": "buy", "pool": name, "spend": "0.01", "by": "alice"},
        )
    ]
    return MarketScript.model_validate(
        {
            "block_every": 30,
            "blocks_from": 0,
            "tokens": tokens,
            "pools": {name: {"token": name, "venue": venue} | pools.get(name, {}) for name in tokens},
            "actions": [*history, *actions],
        }
    )


def address(turn, symbol="PEPE"):
    (found,) = [token["address"] for token in turn["tokens"] if token["untrusted"]["symbol"] == symbol]
    return found


def script(**turns):
    """A bot from its orders by turn: `script(t1=[{"action": "buy", "token": "PEPE", ...}])`."""
    known = {}

    def bot(turn):
        known.update({token["untrusted"]["symbol"]: token["address"] for token in turn["tokens"]})
        orders = turns.get(f"t{turn['turn']}", [])
        return {
            "orders": [
                one | ({"token": known[one["token"]]} if one.get("token") in known else {}) for one in orders
            ]
        }

    return bot


def buy(eth="0.01", token="PEPE", **more):
    return {"action": "buy", "token": token, "eth": eth} | more


def sell(amount="all", token="PEPE", **more):
    return {"action": "sell", "token": token, "amount": amount} | more


class Functions:
    """A turn runner whose bots are functions of the turn (and of the tools, if they take two arguments)."""

    def __init__(self, bots):
        self.bots = bots
        self.seen = {name: [] for name in bots}

    async def take(self, setup, turn, grant, tools):
        bot = self.bots[setup.harness.name]
        self.seen[setup.harness.name].append(turn)
        said = bot(*(turn, tools)[: len(inspect.signature(bot).parameters)])
        said = await said if inspect.isawaitable(said) else said
        return Answer(status="answered", reply=said if isinstance(said, str) else json.dumps(said))


def plan_for(bots, script=None, *, turns=3, rules=None, **more):
    """One-minute turns with no research, unless `rules` says otherwise."""
    entries = [
        PlanEntry(
            name=name,
            setup=Setup(
                harness=Harness.from_files(Manifest(name=name, kind="command", command=["true"]), {})
            ),
        )
        for name in bots
    ]
    rules = Rules.model_validate(
        {"duration": f"{turns}m", "wake_every": "1m", "research_time": 0} | (rules or {})
    )
    terms = {"network": "sandbox", "seed": 7, "random_traders": 0, "market": script, "proofs": False}
    return Plan(**terms | more, rules=rules, entries=entries)


@asynccontextmanager
async def referee_with(path, runner):
    async with open_referee(Home(path)) as referee:
        referee.turns.runners["command"] = runner
        yield referee


async def play(path, bots, script=None, **more):
    """Play a window to its end in the home at `path`."""
    runner = Functions(bots)
    async with referee_with(path, runner) as referee:
        row = await referee.start(plan_for(bots, script or market(), **more))
        await referee.wait(row.window_id)
    return Played(Home(path), row.window_id, runner.seen)


@dataclass
class Played:
    home: Home
    window_id: str
    seen: dict

    @property
    def result(self):
        with connect(self.home.store, read_only=True) as connection:
            return show_window(connection, self.window_id)

    def run(self, name):
        return next(run for run in self.result["runs"] if run["name"] == name)

    def rows(self, kind, name=None):
        """A table's rows, or those of the run with this name."""
        where, values = ("run_id = ?", [self.run(name)["run"]]) if name else ("true", [])
        with connect(self.home.store, read_only=True) as connection:
            return select(connection, kind, where, values)

    def events(self, name):
        """By order, such as `t1-2`: its events in order."""
        found = {}
        for row in self.rows(OrderEventRow, name):
            found.setdefault("-".join(row.order_id.split("-")[-2:]), []).append(row)
        return found

    def statuses(self, name):
        return {order: events[-1].event for order, events in self.events(name).items()}
