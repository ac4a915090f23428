"""One played home for the tests of the public record: a window that closed, and one that was left open."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from referee.api.client import reading
from referee.home import Home
from referee.store.published import published
from referee.store.tables import RunRow
from referee.verify import verify
from tests.support.windows import Functions, buy, market, plan_for, referee_with, sell

HOSTILE = "<img src=x onerror=a()>"
FORMULA = "=1+1"
SECRET_SEED = 8_642_097_531_246_801_357
SECRET_PLAN = "the plan that nobody may read yet"

_played = []


@dataclass(frozen=True)
class PlayedHome:
    path: Path
    closed: str
    open: str
    runs: dict
    """The ids of each name's first run. `waiter` is in the open window."""

    @contextmanager
    def public(self):
        with reading(Home(self.path)) as connection, published(connection) as public:
            yield public


def audit_of(path, **options):
    with verify(path, reading, **options) as (audit, _):
        return audit


def failures_of(path, **options):
    return [f"{one.subject}: {one.message}" for one in audit_of(path, **options).failures]


def _trader(turn):
    if turn["phase"] == "research":
        return {"plan": f"</pre><script>alert(2)</script> {HOSTILE}"}
    tokens = {token["untrusted"]["symbol"]: token["address"] for token in turn["tokens"]}
    hostile, formula = tokens[HOSTILE], tokens[FORMULA]
    orders = {
        1: [buy("0.004", hostile), buy("0.004", hostile), buy("0.003", formula), buy("9", formula)],
        2: [sell("50%", hostile), {"action": f"<b>{HOSTILE}"}],
    }
    return {"orders": orders.get(turn["turn"], []), "reason": f"{FORMULA} {HOSTILE}", "notes": "\u202enotes"}


def _provider(turn):
    if turn["phase"] == "research":
        return {"plan": "earn fees"}
    (token,) = (one["address"] for one in turn["tokens"] if one["untrusted"]["symbol"] == FORMULA)
    opening = {"action": "open_position", "token": token, "eth": "0.005"}
    orders = {1: [opening, opening], 3: [{"action": "close_position", "position": "t1-1"}]}
    return {"orders": orders.get(turn["turn"], [])}


def _idle(turn):
    return {"plan": "wait"} if turn["phase"] == "research" else {"orders": []}


async def _play(path):
    waiting = asyncio.Event()

    async def waiter(turn):
        if turn["phase"] == "research":
            return {"plan": SECRET_PLAN}
        if turn["turn"] > 1:
            waiting.set()
            await asyncio.Event().wait()
        return {"orders": [buy("0.01", turn["tokens"][0]["address"])]}

    tokens = {
        "A": {"symbol": HOSTILE, "name": "<script>alert(3)</script>", "kind": "taxed"},
        "B": {"symbol": FORMULA},
    }
    script = market(
        {"at": 90, "do": "move_price", "pool": "B", "change": "+20%"}, tokens=tokens, B={"venue": "v3"}
    )
    bots = {"trader": _trader, "idle": _idle, "provider": _provider, "waiter": waiter}
    terms = {"script": script, "rules": {"research_time": "1m"}}
    async with referee_with(path, Functions(bots)) as referee:
        closed = await referee.start(plan_for(["trader", "idle", "provider"], random_traders=2, **terms))
        await referee.wait(closed.window_id)
        left_open = await referee.start(plan_for(["waiter"], seed=SECRET_SEED, **terms))
        await waiting.wait()
        runs = {run.name: run.run_id for run in await referee.store.select(RunRow, '"copy" = 1')}
    return PlayedHome(path, closed.window_id, left_open.window_id, runs)


@pytest.fixture(scope="session")
async def played(tmp_path_factory):
    """Played once in a process, whichever modules import this fixture. Tests must not change it."""
    if not _played:
        _played.append(await _play(tmp_path_factory.mktemp("played")))
    return _played[0]
