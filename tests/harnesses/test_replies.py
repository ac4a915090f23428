"""Replies that real servers send, in one window of `referee run`: how each is read, billed and blamed."""

import asyncio
import json
import sys
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from referee.store import connect
from referee.store.rows import select
from referee.store.tables import FillRow, ModelCallRow, RunRow, ToolCallRow, TurnRow
from tests.support import claude_stand_in
from tests.support.commands import referee
from tests.support.providers import Fail, Say
from tests.support.windows import address, market

BUY = '{"orders": [{"action": "buy", "token": "TOKEN", "eth": "0.001"}]}'
HOLD = '{"orders": []}'
QUOTED_ORDERS = json.dumps({"orders": json.dumps(json.loads(BUY)["orders"])})
OPENAI, ROUTER = "openai:gpt-4o-mini", "openrouter:openai/gpt-4o-mini"
ANTHROPIC, GOOGLE, LOCAL = "anthropic:claude-haiku-4-5", "google:gemini-2.5-flash", "local:a"
COMMENTARY = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "phase": "commentary"}
COMMENTARY["content"] = [{"type": "output_text", "text": HOLD, "annotations": []}]
REPEATED = {"role": "assistant", "content": HOLD, "reasoning_content": HOLD}
ANY = object()


@dataclass
class Case:
    """`ends` is `fill`, `hold`, or the turn's status and error. Every reply is asked for, and no more."""

    replies: list[Any]
    ends: str
    model: str = LOCAL
    usd: Any = ANY
    unwrapped: Any = ANY
    says: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    sends: str = ""


def cli(ends, model="anthropic:claude-sonnet-4-6", usd=ANY, **result):
    return Case([result], ends, model, usd)


READING = {
    **{
        f"a draft before a lone closing tag, {model}": Case(
            [Say(f"Perhaps {BUY}. No.</think>I hold.")], "bot_error not_json", model, says="I hold."
        )
        for model in (OPENAI, ROUTER, ANTHROPIC, GOOGLE, LOCAL, "ollama:qwen3")
    },
    "the same over Responses": Case(
        [Say(f"{BUY}</think>I hold.")], "bot_error not_json", OPENAI, settings={"api": "responses"}
    ),
    "then a hold": Case([Say(f"Perhaps {BUY}. No.</think>{HOLD}")], "hold", unwrapped=["reasoning"]),
    "then a call": Case([Say(f"Perhaps {BUY}. No.</think>", [("decide", HOLD)])], "hold"),
    "orders as a string": Case(
        [Say(calls=[("decide", QUOTED_ORDERS)])], "fill", ANTHROPIC, unwrapped=["orders_as_string"]
    ),
    "a call as text": Case(
        [Say(f'{{"name": "decide", "arguments": {BUY}}}')], "fill", unwrapped=["call_as_text"]
    ),
    "a sketch": Case([Say(f'As {{"orders": [...]}}:\n```json\n{BUY}\n```')], "fill", unwrapped=["prose"]),
    "a rejected draft": Case([Say(f"I considered {BUY} but I hold.")], "bot_error not_json"),
    "reasoning repeated as the answer": Case(
        [Say(fields={"choices": [{"index": 0, "finish_reason": "stop", "message": REPEATED}]})],
        "bot_error no_answer",
    ),
    "commentary": Case(
        [Say(HOLD, fields={"output": [COMMENTARY]})],
        "bot_error no_answer",
        OPENAI,
        settings={"api": "responses"},
    ),
    "a null argument": Case([Say(calls=[("history", {"limit": None})]), Say(HOLD)], "hold"),
    # https://github.com/QwenLM/qwen-code/issues/10791
    "thinking tags": Case([Say(f"<thinking>{BUY}</thinking>{HOLD}")], "hold"),
    # https://github.com/kekzl/imp/pull/509: the answer is written inside the tag, and the model stops.
    "a tag that never closes": Case([Say(f"<think>Perhaps {BUY}")], "bot_error no_answer"),
    # https://github.com/nbramia/LifeOS/pull/568
    "a tag in the notes": Case([Say(BUY[:-1] + ', "notes": "<think> is a name"}')], "fill", unwrapped=None),
}
BILLS = {
    "reasoning counted apart": Case(
        [Say(HOLD, tokens=(6000, 100), usage={"total_tokens": 11_100})], "hold", usd="0.057"
    ),
    "a plugin": Case(
        [Say(HOLD, usage={"cost": 0.0209})],
        "hold",
        ROUTER,
        "0.0209",
        settings={"extra_body": {"plugins": [{"id": "web"}]}},
    ),
    "a plugin with no cost": Case(
        [Say(HOLD)], "hold", ROUTER, None, settings={"extra_body": {"plugins": [{"id": "web"}]}}
    ),
    "another model": Case([Say(HOLD, fields={"model": "acme-large"})], "hold", OPENAI, None),
    "a dated name": Case([Say(HOLD, fields={"model": "gpt-4o-mini-2024-07-18"})], "hold", OPENAI, "0.00021"),
    "504 twice": Case([Fail(504)] * 2, "provider_outage unavailable", OPENAI, None),
    # https://openrouter.ai/docs/client-sdks/python/components/decisionsv1responseusage
    "one's own key": Case(
        [
            Say(
                HOLD,
                usage={"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
            )
        ],
        "hold",
        ROUTER,
        "0.021",
    ),
    # https://platform.claude.com/docs/en/api/service-tiers
    "inference in the US": Case([Say(HOLD, usage={"inference_geo": "us"})], "hold", ANTHROPIC, None),
    "xAI's cost": Case([Say(HOLD, usage={"cost_in_usd_ticks": 15 * 10**9})], "hold", usd="1.5"),
    "Perplexity's cost": Case([Say(HOLD, usage={"cost": {"total_cost": 0.5}})], "hold", usd="0.5"),
    "a priority tier": Case([Say(HOLD, usage={"service_tier": "priority"})], "hold", ANTHROPIC, None),
}
BLAME = {
    "past the limit": Case([Say(BUY, tokens=(1000, 20_000))], "bot_error output_limit", usd="0.201"),
    "a cut context": Case(
        [Say(calls=[("book", {})], tokens=(4096, 9)), Say(BUY, tokens=(4096, 9))],
        "bot_error context_limit",
        "ollama:qwen3",
        says="OLLAMA_CONTEXT_LENGTH",
    ),
    "500, a bad call": Case(
        [Fail(500, {"message": "error parsing tool call"})], "bot_error malformed_output", usd=None
    ),
    "400, a bad call": Case(
        [Fail(400, {"code": "tool_use_failed"})], "bot_error malformed_output", OPENAI, None
    ),
    **{
        f"broken off, {model}": Case([Say(BUY, finish="error")] * 2, "provider_outage unavailable", model)
        for model in (LOCAL, ROUTER)
    },
    **{
        f"empty, {model}": Case([Say(tokens=(1000, 0))] * 2, "provider_outage unavailable", model)
        for model in (OPENAI, ANTHROPIC, GOOGLE)
    },
    # https://github.com/ggml-org/llama.cpp/issues/22072
    "llama.cpp, a bad call": Case(
        [Fail(500, {"message": "Failed to parse tool call arguments as JSON"})], "bot_error malformed_output"
    ),
    # https://github.com/ggml-org/llama.cpp/issues/10920
    "blocked output": Case(
        [Fail(400, {"message": "Output blocked by content filtering policy"})],
        "bot_error refused",
        ANTHROPIC,
        None,
    ),
    "a flagged input": Case(
        [Fail(403, {"message": "Your input was flagged"})], "bot_error refused", ROUTER, "0"
    ),
    "500, no tools": Case([Fail(500, {"message": "Unsupported param: tools"})], "provider_outage no_tools"),
}
# The stand-in reports 300,000 fresh, 1,000 read, 1,000 written and 500 output tokens: $3, $0.30, $3.75, $15.
CLAUDE_CODE = {
    "JSON in prose": cli("hold", result=f'The sale gave {{"sellable": false}}. {HOLD}'),
    "a draft": cli("hold", result=f"<thinking>{BUY}</thinking>{HOLD}", total_cost_usd=2.5, usd="2.5"),
    "too long": cli("bot_error context_limit", is_error=True, result="Prompt is too long"),
    "a long context": cli("fill", "anthropic:claude-sonnet-4-6[1m]", "0.91155", result=BUY),
    "pending tools": cli("provider_outage unavailable", result=BUY, mcp="pending"),
}
SETTINGS = {
    f"{name} for {model}": Case([Say(HOLD)], "hold", model, settings={name: value}, sends=sends)
    for model, name, value, sends in [
        (ROUTER, "top_k", 40, '"top_k": 40'),
        (ANTHROPIC, "temperature", "0.2", '"temperature": 0.2'),
        (GOOGLE, "top_k", 40, '"topK": 40'),
        (OPENAI, "seed", 1, '"seed": 1'),
    ]
}
PROGRAMS = {
    name: Case([printed], "bot_error not_json", says=says)
    for name, printed, says in [
        ("a program's code fence", f"```json\n{HOLD}\n```", "in a code fence"),
        ("a program's debug print", f"loading model\n{HOLD}", "It reads `loading model"),
        ("a program's last print", f"{HOLD}\ndone", "`done` follows"),
        ("a program's Python dictionary", "{'orders': []}", "double quotes"),
    ]
}
CASES = READING | BILLS | BLAME | SETTINGS


def with_token(reply, token):
    if isinstance(reply, Fail):
        return reply
    calls = [
        (name, one.replace("TOKEN", token) if isinstance(one, str) else one) for name, one in reply.calls
    ]
    return replace(reply, text=reply.text.replace("TOKEN", token), calls=calls)


async def test_each_reply_is_read_billed_and_blamed_rightly(provider, tmp_path, monkeypatch):
    # Each case is a setup of its own, which the provider knows by its system prompt.
    left, bots = {name: list(case.replies) for name, case in CASES.items()}, []
    for number, (name, case) in enumerate(CASES.items()):
        (folder := tmp_path / f"case-{number}").mkdir()
        (folder / "system.md").write_text(f"Case: {name}.")
        manifest = {"name": folder.name, "kind": "model", "prompts": {"system": "system.md"}}
        (folder / "harness.yaml").write_text(json.dumps(manifest | {"tools": ["book", "history"]}))
        bots.append({"name": name, "harness": folder.name, "model": case.model, "settings": case.settings})

    def answer(asked):
        name = next(name for name in CASES if f"Case: {name}." in json.dumps(asked.body))
        assert CASES[name].sends in json.dumps(asked.body)
        return with_token(left[name].pop(0), address(asked.turn))

    for number, (name, case) in enumerate(PROGRAMS.items()):
        (folder := tmp_path / f"program-{number}").mkdir()
        command = [sys.executable, "-S", "-c", f"print({case.replies[0]!r})"]
        (folder / "harness.yaml").write_text(json.dumps({"name": "a", "kind": "command", "command": command}))
        bots.append({"name": name, "harness": folder.name})

    # The stand-in knows a case by its model, so each has another date in its name.
    results = {}
    for day, (name, case) in enumerate(CLAUDE_CODE.items(), 1):
        model = case.model if "[" in case.model else f"{case.model}-2026010{day}"
        results[model.removeprefix("anthropic:")] = case.replies[0]
        bots.append({"name": name, "harness": "claude-code", "model": model})
    (tmp_path / "results.json").write_text(json.dumps(results))
    claude_stand_in.install(tmp_path, monkeypatch)

    provider.policy = answer
    (tmp_path / "market.yaml").write_text(market().model_dump_json())
    window = {
        "network": "sandbox",
        "market": "market.yaml",
        "random_traders": 0,
        "rules": {"duration": "10m", "research_time": 0},
        "bots": [bot | {"copies": 1} for bot in bots],
        "prices": {LOCAL: {"input_usd_per_mtok": 1, "output_usd_per_mtok": 10}},
    }
    (tmp_path / "window.yaml").write_text(json.dumps(window))
    await asyncio.to_thread(referee, "run", "window.yaml", "--home", "home", cwd=tmp_path)

    found, wanted = {}, {}
    with connect(tmp_path / "home/referee.duckdb", read_only=True) as connection:
        for run in select(connection, RunRow):
            (turn,), calls, fills, tools = (
                select(connection, kind, run_id=run.run_id)
                for kind in (TurnRow, ModelCallRow, FillRow, ToolCallRow)
            )
            case, costs = (CASES | CLAUDE_CODE | PROGRAMS)[run.name], [call.cost_usd for call in calls]
            ends = f"{turn.status} {turn.error}" if turn.error else "hold"
            found[run.name] = (
                "fill" if fills else ends,
                ANY if case.usd is ANY else None if None in costs else sum(costs),
                ANY if case.unwrapped is ANY else calls[-1].unwrapped,
                case.says in (turn.message or ""),
                [call.reply for call in tools if "error" in call.reply],
            )
            usd = Decimal(case.usd) if isinstance(case.usd, str) else case.usd
            wanted[run.name] = (case.ends, usd, case.unwrapped, True, [])
    assert found == wanted
    assert (len(found), [name for name in left if left[name]]) == (len(bots), [])
    assert len(provider.requests) == sum(len(case.replies) for case in CASES.values())
