"""A stored turn, asked again. The truth is what the same calls and orders got when they were played."""

import json
from dataclasses import replace

import pytest

from chain.sandbox import Sandbox
from referee.api.client import reading
from referee.core.errors import InputError
from referee.store.ids import find_run
from referee.store.run_turns import show_run
from referee.turn_again import NOT_RECORDED, ask_again, read_turn
from tests.support.debugged import PRICES, program
from tests.support.proxy import Limits, Proxy

SAME = """
    token = turn["book"]["holdings"][0]["token"]
    print("thinking")
    session.list_tokens(sort="newest"), session.token_detail(token), session.candles(token)
    session.recent_trades(token, limit=2), session.quote("sell", token, amount="all")
    session.book(), session.history()
    sale = {"action": "sell", "token": token, "amount": "50%"}
    return {"orders": [sale, {"action": "buy", "token": token, "eth": Decimal(9)}]}
"""
OTHER = """
    token = turn["book"]["holdings"][0]["token"]
    session.candles(token, limit=30), session.history(limit=1)
    try:
        session.candles(token, limit=5)
    except ToolError as error:
        print(error, len(turn["decision_schema"]["properties"]["orders"]["items"]["anyOf"]))
    buys = [{"action": "buy", "token": one, "eth": "0.001"} for one in (token, "0x" + "1" * 40)]
    return {"orders": [*buys, {"action": "sell", "token": token, "amount": "all"}]}
"""


@pytest.fixture(scope="module")
def played(debugged):
    with reading(debugged.home) as connection:
        run = find_run(connection, "trader")
        with pytest.raises(InputError, match="no turn 0: it was asked turns 1 to 3"):
            read_turn(connection, run, 0)
        return read_turn(connection, run, 2), show_run(connection, run, 2)["by_turn"][0]


def assert_as_played(again, before):
    assert again["no_market"] is None
    assert again["turn"]["tool_calls"] == before["tool_calls"]
    assert again["turn"]["orders"] == before["orders"] and before["orders"][0]["status"] == "filled"


async def test_the_same_bot_gets_the_same_replies_and_fills_and_nothing_is_written(debugged, played):
    def files():
        return {path: path.stat().st_mtime_ns for path in debugged.home.path.rglob("*")}

    (stored, before), earlier = played, files()
    again = await ask_again(stored, program(SAME), debugged.home)
    assert_as_played(again, before)
    assert again["turn"]["log"] == "thinking\n"
    assert files() == earlier


async def test_a_live_turn_uses_past_blocks_while_the_node_has_them_and_then_the_record(
    debugged, played, tmp_path
):
    stored, before = played
    opens_at, file = int(stored.window.planned_at.timestamp()), tmp_path / "live.json"
    live = replace(stored, plan=stored.plan.model_copy(update={"network": str(file)}))
    async with Sandbox(PRICES, opens_at, lead_s=1) as node:
        await node.advance(opens_at + 180)
        async with Proxy(node.profile.rpc.urls[0]) as proxy:
            file.write_text(json.dumps(proxy.profile(node.profile).model_dump(mode="json")))
            assert_as_played(await ask_again(live, program(SAME), debugged.home), before)
            proxy.limits = Limits(state_s=10)
            again = await ask_again(live, program(OTHER, actions=["buy"]), debugged.home)

    assert "state" in again["no_market"]
    recorded = {call["name"]: call["reply"] for call in before["tool_calls"]}
    replies = [call["reply"] for call in again["turn"]["tool_calls"]]
    assert replies == [
        recorded["candles"],
        {"orders": recorded["history"]["orders"][-1:]},
        {"error": NOT_RECORDED},
    ]
    assert again["turn"]["log"] == f"candles: {NOT_RECORDED} 1\n"
    assert [order["status"] for order in again["turn"]["orders"]] == [None, "refused", "refused"]
