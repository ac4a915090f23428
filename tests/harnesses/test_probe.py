"""What the check before a window finds, from the real request and the server's replies."""

import asyncio
import json
import time

import pytest

from harnesses import ProviderLimits
from harnesses.kinds.model import runner
from referee.cli import play
from referee.core.errors import InputError
from referee.core.rules import Rules
from tests.support.providers import Fail, Say
from tests.support.turns import preflight, shipped, take

OPENAI, ROUTER, GOOGLE = "openai:gpt-4o-mini", "openrouter:qwen/qwen3-32b", "google:gemini-2.5-flash"
DAILY = {
    "code": 429,
    "status": "RESOURCE_EXHAUSTED",
    "message": "You exceeded your current quota.",
    "details": [
        {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]},
        {"retryDelay": "20s"},
    ],
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def refused(provider, home, tmp_path, monkeypatch):
    """Calls `referee run` in this process, and expects it to refuse a window of these bots."""
    monkeypatch.setattr(play, "wait_for", asyncio.run)  # Only the main thread can handle signals.

    async def run(message, *bots):
        (tmp_path / "window.yaml").write_text(json.dumps({"network": "sandbox", "bots": bots}))
        with pytest.raises(InputError, match=message):
            await asyncio.to_thread(play.run, tmp_path / "window.yaml", home=home)

    return run


@pytest.mark.parametrize(
    ("model", "settings", "sent"),
    [
        ("ollama:qwen3", {"thinking": True}, None),
        (ROUTER, {"top_k": 40}, '"top_k": 40'),
        (OPENAI, {"top_k": 40}, None),
        (ROUTER, {"extra_body": {"top_k": 40}}, '"top_k": 40'),
        (ROUTER, {"top_k": 40, "extra_body": {"top_k": 5}}, None),
        ("anthropic:claude-haiku-4-5", {"temperature": 0.2}, '"temperature": 0.2'),
        ("anthropic:claude-opus-4-7", {"temperature": 0.2}, None),
        (GOOGLE, {"top_k": 40, "max_tokens": 8192}, '"topK": 40'),
        # Neither Anthropic's Messages API nor OpenAI's Responses API has a seed.
        ("anthropic:claude-haiku-4-5", {"seed": 1}, None),
        (OPENAI, {"seed": 1, "api": "responses"}, None),
        (OPENAI, {"seed": 1}, '"seed": 1'),
        (OPENAI, {"max_tokens": 9000}, None),
        (ROUTER, {"api": "responses"}, None),
        ("openai:gpt-5", {"thinking": "xhigh"}, None),
        ("openai:gpt-5", {"thinking": "minimal"}, '"reasoning_effort": "minimal"'),
        # Half of the limit on output caps the budget, so `high` would be sent as `medium` is.
        ("anthropic:claude-haiku-4-5", {"thinking": "high"}, None),
        (OPENAI, {"extra_body": {"model": "gpt-4o"}}, None),
    ],
)
async def test_a_setting_is_sent_or_refused(turns, refused, provider, model, settings, sent):
    if sent:
        await preflight(turns, shipped("trader", model, **settings))
        assert sent in json.dumps(provider.probes[0].body)
    else:
        bot = {"harness": "trader", "model": model, "settings": settings}
        await refused(r"`settings\.\w+` (would not reach|replaces)", bot)
        assert provider.probes == []


async def test_claude_code_takes_no_settings(refused):
    bot = {"harness": "claude-code", "model": "anthropic:claude-sonnet-4-6", "settings": {"temperature": 0}}
    await refused("passes no `settings`", bot)


async def test_an_empty_system_prompt_is_refused(refused, tmp_path):
    (tmp_path / "harness.yaml").write_text("{name: a, kind: model, prompts: {system: system.md}}")
    (tmp_path / "system.md").write_text("\ufeff \r\n")
    await refused(r"system\.md: is empty", {"harness": ".", "model": OPENAI})


async def test_a_model_that_a_schema_would_not_constrain_is_refused(refused, provider):
    await refused("would not constrain", {"harness": "small", "model": "anthropic:claude-3-haiku-20240307"})
    assert provider.probes == []
    await refused("ignores the decision's schema", {"harness": "small", "model": "local:a"})


async def test_two_spellings_of_a_setting_are_one_setup(refused):
    spellings = [{"temperature": "0.2", "seed": None}, {"temperature": 0.2}]
    bots = [{"harness": "minimal", "model": OPENAI, "settings": one} for one in spellings]
    await refused("the same setup", *bots)


def counting(context=10**6, tools=True):
    """A server that counts a token for every four characters that fit in its context."""

    def reply(asked):
        read = [asked.body["messages"], asked.body.get("tools") if tools else None]
        return Say("OK", tokens=(min(context, len(json.dumps(read)) // 4), 1))

    return reply


@pytest.mark.parametrize(
    ("model", "probe", "message"),
    [
        (GOOGLE, Fail(429, DAILY), "no credit or quota left"),
        (ROUTER, Fail(404, {"message": "No endpoints found that support tool use."}), "such as `minimal`"),
        ("ollama:qwen3", counting(context=4096), "at about 4096 tokens.*OLLAMA_CONTEXT_LENGTH"),
        # https://github.com/ggml-org/llama.cpp/issues/22581
        ("local:a", counting(tools=False), "leaves the tools out"),
        # https://github.com/defilantech/LLMKube/issues/126
        ("local:a", Fail(500, {"message": "tools param requires --jinja flag"}), "takes no tools"),
        # https://github.com/ogx-ai/ogx/issues/1185
        (
            "local:a",
            Fail(400, {"message": "tool choice requires --enable-auto-tool-choice"}),
            "takes no tools",
        ),
    ],
)
async def test_a_server_that_cannot_take_a_turn_is_refused(refused, provider, model, probe, message):
    provider.probe = probe
    await refused(message, {"harness": "trader", "model": model})


async def test_a_sound_server_is_sent_the_windows_schema_and_checked_again_after_an_outage(turns, provider):
    provider.probe, setup, rules = counting(), shipped("trader", "local:a"), Rules(max_orders=3)
    await preflight(turns, setup, rules=rules)
    decide = provider.probes[0].body["tools"][-1]["function"]
    assert decide["parameters"]["properties"]["orders"]["maxItems"] == 3
    provider.probe, provider.script = Fail(429, DAILY), [Fail(429, DAILY)]
    await preflight(turns, setup, rules=rules)
    assert ((await take(turns, setup)).answer.error, len(provider.requests)) == ("quota", 1)
    with pytest.raises(InputError, match="quota"):
        await preflight(turns, setup, rules=rules)


async def test_a_cap_is_refused_where_an_unlisted_model_is_served(turns, provider):
    provider.probe = Say("OK", fields={"model": "acme-large"})
    with pytest.raises(InputError, match="it served acme-large"):
        await preflight(turns, shipped("minimal", OPENAI), capped=True)


async def test_many_setups_share_one_deadline_even_in_a_queue(turns, provider, monkeypatch):
    await preflight(turns, shipped("minimal", OPENAI))
    monkeypatch.setattr(runner, "_PROBE_S", 1)
    provider.probe, began = Say("OK", delay_s=60), time.monotonic()
    setups = [(shipped("minimal", OPENAI, seed=seed), 1) for seed in range(10)]
    await turns.preflight(
        setups, turns_each=1, wake_every_s=600, providers={"openai": ProviderLimits(concurrency=1)}
    )
    assert time.monotonic() - began < 8
