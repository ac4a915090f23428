"""The `claude-code` harness against a stand-in. PATH holds nothing else, so no real CLI can be run."""

import json
from decimal import Decimal

import pytest

from referee.core.decisions import read_decision
from referee.core.errors import InputError
from tests.support import claude_stand_in
from tests.support.turns import TOKEN, make_turn, preflight, serve_turns, shipped, take

SETUP = shipped("claude-code", "anthropic:claude-sonnet-4-6")


@pytest.fixture
async def turns(provider, tmp_path, monkeypatch):
    claude_stand_in.install(tmp_path, monkeypatch)
    async with serve_turns(tmp_path / "work") as turns:
        yield turns


async def test_it_uses_our_tools_over_mcp_and_is_priced_at_the_list_price(turns):
    await preflight(turns, SETUP)
    taken = await take(turns, SETUP)
    assert taken.answer.status == "answered", taken.answer.log
    orders = read_decision(taken.answer.reply, "trade", 5).orders
    assert orders == [{"action": "buy", "token": TOKEN, "eth": "0.010"}]
    assert ([call.ok for call in taken.tool_calls], taken.shown) == ([True, False] * 2, {TOKEN})
    calls = taken.answer.model_calls
    assert [call.response_id for call in calls] == ["msg_1", "msg_2", None]
    # No one call passed 200,000 tokens, so none pays the long-context price: $3, $15, $0.30 and $3.75.
    assert sum(call.cost_usd for call in calls) == Decimal(300_000 * 3 + 500 * 15 + 300 + 3750) / 10**6


@pytest.mark.parametrize(
    ("result", "status", "error"),
    [
        (
            {"is_error": True, "api_error_status": 429, "result": "Limit reached"},
            "provider_outage",
            "unavailable",
        ),
        ({"is_error": True, "subtype": "error_max_turns"}, "bot_error", "step_limit"),
        ({"stop_reason": "max_tokens"}, "bot_error", "truncated"),
        ({"result": "I would rather not."}, "answered", None),
    ],
)
async def test_a_failed_turn_is_named_and_still_charged(turns, result, status, error):
    answer = (await take(turns, SETUP, make_turn(notes=json.dumps(result)))).answer
    assert (answer.status, answer.error) == (status, error)
    assert answer.model_calls and all(call.cost_usd for call in answer.model_calls)


async def test_a_missing_cli_or_model_is_found_before_the_window(turns, tmp_path):
    with pytest.raises(InputError, match="needs a model"):
        await preflight(turns, shipped("claude-code"))
    (tmp_path / "bin" / "claude").unlink()
    with pytest.raises(InputError, match="'claude' was not found"):
        await preflight(turns, SETUP)
