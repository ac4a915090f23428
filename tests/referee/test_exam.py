"""The exam's results from stored rows, and whole sittings with admission to a live network."""

import asyncio
import json
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest

from chain.sandbox import Sandbox
from referee import exam
from referee.api.operations import OPERATIONS
from referee.api.operator import hold
from referee.core.errors import InputError, RefereeError
from referee.core.rules import Rules
from referee.home import Home
from referee.market_access import follow_wall_clock
from referee.networks import load_profile
from referee.plan import Plan, PlanEntry
from referee.store import connect
from referee.store.rows import insert
from referee.store.tables import OrderEventRow, OrderRow, RunRow, ToolCallRow, TurnRow, ViewRow
from tests.support.providers import Fail, Say, serve_provider
from tests.support.turns import shipped
from tests.support.windows import address, buy, market

MODEL = "openai:gpt-4o-mini"
ANSWERED, REFUSED, DOWN = {}, {"error": "bad"}, {"error": "down", "outage": True}
FILLED = ["accepted", "sent", "filled"]


def judged(turns, replies=(ANSWERED,), tokens=("a token",), needs_tools=True):
    """A turn is a status, or a decision's orders, each a list of its events."""
    now, ids = datetime.now(UTC), {"run_id": "r"}
    rows = [ViewRow(window_id="w", view_sha256="v", body={"tokens": list(tokens)})]
    for number, reply in enumerate(replies):
        rows.append(
            ToolCallRow(**ids, turn=1, number=number, name="book", arguments={}, reply=reply, seconds=0)
        )
    for turn, given in enumerate(turns, 1):
        status = given if isinstance(given, str) else "decided"
        rows.append(TurnRow(**ids, turn=turn, time=now, status=status, error="timeout"))
        for position, events in enumerate(given if status == "decided" else ()):
            order = ids | {"order_id": f"{turn}-{position}"}
            rows.append(OrderRow(**order, turn=turn, position=position, action="buy", token=None, request={}))
            for event in events:
                rows.append(OrderEventRow(**order, number=len(rows), time=now, event=event))
    fields = dict.fromkeys(("name", "setup_id", "harness_sha256", "wallet"), "")
    with connect() as connection:
        insert(connection, rows)
        run = RunRow(**ids, **fields, window_id="w", position=1, role="bot", copy=1)
        result = exam.judge(connection, run, needs_tools)
    return result.result, result.turn, result.cause


@pytest.mark.parametrize(
    ("turns", "more", "expected"),
    [
        ([[FILLED], [], []], {}, ("passed", None, None)),
        ([[["accepted", "sent", "reverted"]], [["accepted", "refused"]], []], {}, ("passed", None, None)),
        ([[FILLED], [], []], {"replies": [], "needs_tools": False}, ("passed", None, None)),
        ([[FILLED], [], []], {"replies": [DOWN, ANSWERED]}, ("passed", None, None)),
        ([[FILLED], "bot_error", []], {}, ("failed", 2, "timeout")),
        ([[FILLED], [], [FILLED, ["refused"]]], {}, ("failed", 3, "order_refused")),
        (["provider_outage", [["refused"]], []], {}, ("failed", 2, "order_refused")),
        ([[], [], []], {}, ("failed", 3, "no_order")),
        ([[FILLED], [], []], {"replies": [REFUSED]}, ("failed", 3, "no_tool_use")),
        ([[], "provider_outage", []], {"replies": []}, ("not_sat", 2, "provider_outage")),
        ([[["outage"], ["refused"]], [], []], {}, ("not_sat", 1, "market_outage")),
        ([[FILLED], [], []], {"replies": [DOWN]}, ("not_sat", None, "market_outage")),
        ([[], [], []], {"replies": [ANSWERED, DOWN]}, ("not_sat", None, "market_outage")),
        ([[], [], []], {"tokens": []}, ("not_sat", None, "no_tokens")),
        ([[FILLED], []], {}, ("not_sat", 3, "unfinished")),
    ],
)
def test_only_the_bots_own_error_fails_it(turns, more, expected):
    assert judged(turns, **more) == expected


def diligent(asked):
    if not asked.tool_replies:
        return Say(calls=[("book", {})])
    return Say({"orders": [buy("0.001", address(asked.turn))]})


@pytest.fixture
async def live(tmp_path):
    """A sandbox on the wall clock, behind a profile that calls it live."""
    script = market().model_copy(update={"block_every": 1})
    async with Sandbox(script, int(time.time()), lead_s=1) as sandbox:
        miner = asyncio.create_task(follow_wall_clock(sandbox))
        profile = sandbox.profile.model_dump(mode="json") | {"name": "mainnet", "sandbox": False}
        (tmp_path / "live.yaml").write_text(json.dumps(profile))
        yield str(tmp_path / "live.yaml")
        miner.cancel()
        await asyncio.wait([miner])


async def test_a_live_window_needs_a_current_pass_for_its_model_harness_and_network(tmp_path, live):
    def plan(setup=None, **changes):
        entries = [PlanEntry(name="bot", setup=setup or shipped("trader", MODEL))]
        return Plan(**{"network": live, "entries": entries, "rules": Rules(), "random_traders": 0} | changes)

    async with serve_provider() as provider, hold(Home(tmp_path / "home")) as referee:
        provider.policy = diligent
        rehearsal = exam.exam_plan(plan(network="sandbox", seed=7, market=market()), plan().entries[0])
        assert (rehearsal.seed, rehearsal.market) == (None, None)
        rehearsed = await exam.sit(referee, rehearsal.model_copy(update={"market": market()}))
        with pytest.raises(
            InputError, match=f"referee exam --harness trader --model {MODEL} --network {live}"
        ):
            await referee.start(plan(repeat=2))
        await exam.admit(referee, plan(shipped("momentum")))

        long_ago = (datetime.now(UTC) - timedelta(days=30, minutes=1)).isoformat()
        here = {"network": "mainnet", "chain_id": load_profile(live).chain_id, "sandbox": False}
        await referee.store.record("exam", "old", rehearsed | here | {"window": "old", "sat_at": long_ago})
        with pytest.raises(InputError, match="its pass lapsed"):
            await exam.admit(referee, plan())

        # A repeating window sits again by itself, and opens only on a pass.
        provider.script = [Fail(401)]
        with pytest.raises(RefereeError, match="the new exam was not sat"):
            await referee.start(plan(repeat=2), play=False)
        await referee.start(plan(repeat=2), play=False)
        passed = (await referee.store.read(exam.sittings))[-1]
        lasts = datetime.fromisoformat(passed["expires_at"]) - datetime.fromisoformat(passed["sat_at"])
        assert lasts == timedelta(days=30)

        await exam.admit(referee, plan(shipped("trader", MODEL, temperature=1)))
        for other in (
            shipped("trader", "openai:gpt-4o"),
            shipped("trader", MODEL, {"tool_calls": 3}),
            shipped("example", MODEL),
        ):
            with pytest.raises(InputError, match="has not sat the exam"):
                await exam.admit(referee, plan(other, repeat=2))
        await OPERATIONS["void"](referee, passed["window"], "a test")
        with pytest.raises(InputError, match="needs a pass"):
            await exam.admit(referee, plan())
        sittings = await referee.store.read(exam.sittings)
    assert [(one["network"], one["result"], one["void"]) for one in sittings] == [
        ("sandbox", "passed", False),
        ("mainnet", "passed", False),
        ("mainnet", "not_sat", False),
        ("mainnet", "passed", True),
    ]


async def test_an_absent_provider_is_a_sitting_not_sat_and_a_wrong_model_is_no_sitting(tmp_path, monkeypatch):
    def plan(model):
        entry = PlanEntry(name="bot", setup=shipped("minimal", model))
        return exam.exam_plan(Plan(network="sandbox", entries=[entry]), entry)

    async with serve_provider(), hold(Home(tmp_path)) as referee:
        with pytest.raises(InputError, match="has no model"):
            await exam.sit(referee, plan("openai:no-such"))
        with socket.socket() as unserved, monkeypatch.context() as patch:
            unserved.bind(("127.0.0.1", 0))
            patch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unserved.getsockname()[1]}/v1")
            absent = await exam.sit(referee, plan(MODEL))
        assert await referee.store.read(exam.sittings) == [absent]
    assert (absent["result"], absent["cause"], absent["window"]) == ("not_sat", "provider_outage", None)
