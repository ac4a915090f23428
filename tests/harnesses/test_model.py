"""Model turns through the providers' wire formats, and each failure with its request count."""

import asyncio
import json
import socket
from decimal import Decimal

import pytest

from harnesses import Price, ProviderLimits
from harnesses.tools import BookArguments, Tool
from referee.core.errors import InputError
from referee.turns import ProviderDownError, Turns
from tests.support.providers import KEY, Fail, Say
from tests.support.turns import BUY, TOKEN, echo, make_turn, preflight, shipped, take

OPENAI, ANTHROPIC, GOOGLE = "openai:gpt-4o-mini", "anthropic:claude-haiku-4-5", "google:gemini-2.5-flash"
DECIDE = Say(calls=[("decide", BUY)])
LOOK = Say(calls=[("book", {})])
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")
both_formats = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])
all_formats = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC, GOOGLE])


@pytest.mark.parametrize(
    ("model", "settings", "first_cost"),
    [
        # 600 fresh, 400 cached and 100 output tokens at each provider's published prices.
        (OPENAI, {}, "0.00018"),
        (OPENAI, {"api": "responses"}, "0.00018"),
        (ANTHROPIC, {}, "0.00114"),
        (GOOGLE, {}, "0.000442"),
        ("openrouter:openai/gpt-4o-mini", {}, "0.00018"),
        ("ollama:qwen3", {}, None),
        ("local:smol", {"temperature": 0}, None),
    ],
)
async def test_a_turn_with_tools_is_recorded_and_priced(turns, provider, model, settings, first_cost):
    quote = f'{{"action": "buy", "token": "{TOKEN.upper()}", "eth": 0.123456789012345678}}'
    provider.script = [Say("Looking.", [("quote", quote), ("nope", {})], cached=400), DECIDE]
    setup = shipped("trader", model, **settings)
    await preflight(turns, setup)
    taken = await take(turns, setup)

    assert (taken.answer.status, json.loads(taken.answer.reply)) == ("answered", BUY)
    assert taken.tool_calls[0].reply == {
        "tool": "quote",
        "action": "buy",
        "token": TOKEN,
        "eth": "0.123456789012345678",
    }
    assert ([call.ok for call in taken.tool_calls], taken.shown) == ([True, False], {TOKEN})
    first, second = taken.answer.model_calls
    assert (first.provider, first.model_served) == tuple(model.split(":"))
    assert (first.response_id, first.input_tokens, first.output_tokens) == ("reply-1", 1000, 100)
    assert first.cost_usd == (first_cost and Decimal(first_cost))
    assert "The rules in prose." in json.dumps(first.messages)
    assert "The rules in prose." not in json.dumps(second.messages)
    assert "0.123456789012345678" in json.dumps(provider.requests[1].body)
    assert (len(provider.probes), len(provider.requests)) == (1, 2)
    assert provider.requests[0].key == ("none" if first_cost is None else KEY)


@all_formats
async def test_a_decision_reaches_the_referee_as_it_was_written(turns, provider, model):
    written = '{"orders": [{"action": "sell", "amount": "all", "amount": 1.999999999999999999}]}'
    provider.script = [Say(calls=[("decide", written)])]
    assert (await take(turns, shipped("trader", model))).answer.reply == written


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ('Sure {really}:\n```json\n{"orders": []}\n```\nDone.', '{"orders": []}'),
        ('<think>{"orders": [1]}</think>{"orders": []}', '{"orders": []}'),
        ('{"PEPE": {"side": "buy"}}', None),
        ('{"draft": {"orders": []}, oops', None),
        ('{"orders": []} No, rather {"orders": [{"action": ', None),
        ("", None),
    ],
)
async def test_minimal_offers_no_tools_and_its_decision_is_found_in_prose(turns, provider, text, reply):
    provider.script = [Say(text)]
    answer = (await take(turns, shipped("minimal", OPENAI))).answer
    assert (answer.status, answer.reply) == ("answered", reply or text)
    assert "tools" not in provider.requests[0].body
    assert provider.requests[0].turn["decision_schema"] == make_turn()["decision_schema"]


@all_formats
@pytest.mark.parametrize(
    ("script", "limits", "error"),
    [
        ([Say(calls=[("decide", BUY), ("decide", {"orders": []})])], {}, "two_decisions"),
        ([Say({"orders": []}, [("decide", BUY)])], {}, "two_decisions"),
        ([Say(f"{json.dumps(BUY)} or {json.dumps(BUY)}")], {}, "two_decisions"),
        ([Say(BUY, cut_off=True)], {}, "truncated"),
        ([Say(f"<think>Perhaps {json.dumps(BUY)} but", cut_off=True)], {}, "truncated"),
        ([LOOK, LOOK, LOOK], {"tool_calls": 2}, "tool_call_limit"),
        ([LOOK, DECIDE], {"tokens": 2199}, "token_limit"),
        ([DECIDE], {"dollars": "0.0002"}, "dollar_limit"),
    ],
)
async def test_a_bot_error_has_its_name_is_charged_and_is_not_retried(
    turns, provider, model, script, limits, error
):
    provider.script = list(script)
    answer = (await take(turns, shipped("trader", model, limits))).answer
    assert (answer.status, answer.error, len(provider.requests)) == ("bot_error", error, len(script))
    assert [call.cost_usd > 0 for call in answer.model_calls] == [True] * len(script)


@all_formats
@pytest.mark.parametrize(
    ("script", "status", "error"),
    [
        ([Fail(500), DECIDE], "answered", None),
        ([Fail(503), Fail(502, "<html>Bad gateway</html>")], "provider_outage", "unavailable"),
        ([Fail(429, headers={"Retry-After": "0"})] * 2 + [DECIDE], "answered", None),
        ([Fail(429, headers={"Retry-After": "3600"})], "provider_outage", "rate_limited"),
        ([Fail(401, {"message": f"{KEY} was revoked"})], "provider_outage", "wrong_key"),
    ],
)
async def test_a_providers_failure_is_never_the_bots(turns, provider, model, script, status, error):
    provider.script = list(script)
    answer = (await take(turns, shipped("trader", model))).answer
    assert (answer.status, answer.error, len(provider.requests)) == (status, error, len(script))
    assert [call.cost_usd == 0 for call in answer.model_calls] == [isinstance(one, Fail) for one in script]
    assert KEY not in answer.model_dump_json()


@pytest.mark.parametrize(
    ("script", "status", "error"),
    [
        ([Fail(200)] * 2, "provider_outage", "unavailable"),
        ([Fail(200, "<html>Log in to the wifi</html>")] * 2, "provider_outage", "unavailable"),
        ([Fail(429, {"message": "pay", "code": "insufficient_quota"})], "provider_outage", "quota"),
        ([Fail(429, {"details": [{"retryDelay": "900s"}]})], "provider_outage", "rate_limited"),
        ([Fail(400, {"message": "long", "code": "context_length_exceeded"})], "bot_error", "context_limit"),
        ([Say("x" * 1_000_001)], "bot_error", "too_large"),
        ([Say('{"orders": [], "notes": "\ud83d"}')], "answered", None),
        ([Say(calls=[("book", '{"\\ud83d": 1}'), ("book", "{oops")]), DECIDE], "answered", None),
    ],
)
async def test_odd_replies(turns, provider, script, status, error):
    provider.script = list(script)
    answer = (await take(turns, shipped("trader", OPENAI))).answer
    assert (answer.status, answer.error, len(provider.requests)) == (status, error, len(script))
    assert answer.model_dump_json()


@both_formats
async def test_a_429_waits_as_told(turns, provider, model):
    provider.script = [Fail(429, headers={"Retry-After": "1"}), DECIDE]
    assert (await take(turns, shipped("trader", model))).answer.status == "answered"
    assert provider.requests[1].at - provider.requests[0].at >= 1


@both_formats
async def test_a_time_out_is_retried_once_and_its_bill_is_unknown(turns, provider, model):
    provider.script = [Say(delay_s=60)] * 3
    setup = shipped("trader", model, timeout=1)
    await preflight(turns, setup)
    answer = (await take(turns, setup)).answer
    assert (answer.status, answer.error, len(provider.requests)) == ("provider_outage", "provider_timeout", 2)
    assert [call.cost_usd for call in answer.model_calls] == [None, None]


async def test_a_model_that_dawdles_past_the_deadline_has_itself_to_blame(turns, provider):
    provider.policy = lambda asked: Say(calls=[("book", {})], delay_s=0.7)
    setup = shipped("trader", OPENAI)
    await preflight(turns, setup)
    taken = await take(turns, setup, seconds=3)
    assert (taken.answer.status, taken.answer.error, taken.market_outage) == ("bot_error", "timeout", False)


async def test_tools_that_hang_make_the_time_out_a_market_outage(turns, provider):
    async def hang(name, arguments):
        await asyncio.sleep(60)

    provider.script = [LOOK]
    setup = shipped("trader", OPENAI)
    await preflight(turns, setup)
    assert (await take(turns, setup, seconds=2, answer_tool=hang)).market_outage


@both_formats
async def test_missing_usage_is_unpriced(turns, provider, model):
    provider.script = [Say(BUY, tokens=None)]
    (call,) = (await take(turns, shipped("minimal", model))).answer.model_calls
    assert (call.input_tokens, call.cost_usd) == (None, None)


async def test_the_dollar_cap_stops_the_turn_and_then_the_run(turns, provider):
    provider.policy = lambda asked: LOOK
    setup, prices = (
        shipped("trader", "local:a"),
        {"local:a": Price(input_usd_per_mtok=10, output_usd_per_mtok=0)},
    )
    answer = (await take(turns, setup, dollars=Decimal("0.025"), prices=prices)).answer
    assert (answer.error, sum(call.cost_usd for call in answer.model_calls)) == (
        "dollar_cap",
        Decimal("0.03"),
    )
    assert (await take(turns, setup, dollars=Decimal("-0.005"), prices=prices)).answer.error == "dollar_cap"
    assert len(provider.requests) == 3


async def test_a_grant_can_add_tools_and_cap_steps_and_tokens(turns, provider):
    provider.policy = lambda asked: Say(calls=[("wave", {})])
    trial = {"extra_tools": [Tool("wave", "Waves.", BookArguments, max_calls=9)], "answer_tool": echo}
    taken = await take(turns, shipped("minimal", OPENAI), steps=2, **trial)
    assert (taken.answer.error, [call.ok for call in taken.tool_calls]) == ("step_limit", [True, True])
    assert (await take(turns, shipped("minimal", OPENAI), tokens=1000, **trial)).answer.error == "token_limit"


async def test_runs_share_a_providers_limits(turns, provider):
    provider.policy = lambda asked: Say(BUY, delay_s=0.3)
    turns.set_limits({"openai": ProviderLimits(concurrency=2, calls_per_day=5)})
    taken = await asyncio.gather(*(take(turns, shipped("minimal", OPENAI), run=str(n)) for n in range(7)))
    assert sorted(one.answer.error or "" for one in taken) == [""] * 5 + ["rate_limited"] * 2
    assert (len(provider.requests), provider.most_at_once) == (5, 2)


@pytest.mark.parametrize(
    ("setup", "changes", "message"),
    [
        (shipped("trader"), {}, "needs a model"),
        (shipped("hold", OPENAI), {}, "has no model"),
        (shipped("trader", "gpt-4o"), {}, "PROVIDER:NAME"),
        (shipped("trader", OPENAI, temprature=1), {}, "did you mean `temperature`"),
        (shipped("trader", OPENAI, extra_body={"key": KEY}), {}, "holds one of your keys"),
        (shipped("trader", "local:a"), {"capped": True}, "no known price"),
        (shipped("trader", OPENAI), {"providers": {"opena": ProviderLimits()}}, "there is no `opena`"),
        (shipped("trader", OPENAI), {"providers": {"openai": ProviderLimits(calls_per_day=35)}}, "36 calls"),
        (
            shipped("trader", OPENAI),
            {"providers": {"openai": ProviderLimits(calls_per_minute=5)}, "wake_every_s": 60},
            "6 calls in 60 s",
        ),
    ],
)
async def test_what_would_spoil_a_window_is_found_without_a_request(turns, provider, setup, changes, message):
    with pytest.raises(InputError, match=message):
        await preflight(turns, setup, copies=3, **changes)
    assert provider.probes == []


@all_formats
async def test_a_wrong_key_or_model_is_found_by_one_request(turns, provider, model, monkeypatch):
    prefix = model.partition(":")[0]
    with pytest.raises(InputError, match="has no model 'no-such'"):
        await preflight(turns, shipped("trader", f"{prefix}:no-such"))
    monkeypatch.setenv(f"{prefix.upper()}_API_KEY", "sk-wrong-0123456789")
    with pytest.raises(InputError, match=f"mend {prefix.upper()}_API_KEY") as raised:
        await preflight(turns, shipped("trader", model))
    assert "sk-wrong" not in str(raised.value)
    assert len(provider.probes) == 2


async def test_a_busy_provider_does_not_stop_a_window_but_an_absent_one_does(turns, provider, monkeypatch):
    provider.probe = Fail(503)
    await preflight(turns, shipped("trader", OPENAI))
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unserved.getsockname()[1]}/v1")
        with pytest.raises(ProviderDownError, match="mend OPENAI_BASE_URL"):
            await preflight(turns, shipped("trader", OPENAI))
        answer = (await take(turns, shipped("trader", OPENAI))).answer
    assert (answer.error, [call.cost_usd for call in answer.model_calls]) == ("unreachable", [0, 0])


async def test_a_key_comes_from_a_dotenv_saved_on_windows(provider, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    (tmp_path / ".env").write_bytes(f'\ufeffexport OPENAI_API_KEY="{KEY}"\r\n'.encode())
    turns = Turns(tmp_path, dotenvs=[tmp_path / ".env"])
    await preflight(turns, shipped("minimal", OPENAI))
    await turns.close()
    assert provider.probes[0].key == KEY


async def test_a_cap_is_refused_where_no_usage_is_reported(turns, provider):
    provider.probe = Say("OK", tokens=None)
    await preflight(turns, shipped("minimal", OPENAI))
    with pytest.raises(InputError, match="reports no usage"):
        await preflight(turns, shipped("minimal", OPENAI), capped=True)
