"""Gives one turn to the Claude Code CLI, and prints the model's words with the CLI's own usage."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The exit codes that the referee knows by name.
OUTAGE, TRUNCATED, OUT_OF_STEPS, TOO_LONG, REFUSED = 75, 76, 77, 78, 79
MODEL_FAULTS = {
    "prompt is too long|exceeds? (the )?context": TOO_LONG,
    "output token maximum": TRUNCATED,
    "usage policy": REFUSED,
}
COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def main() -> int:
    events, stderr = ask(sys.stdin.read())
    result = next((event for event in reversed(events) if event.get("type") == "result"), None)
    if result is None:
        print(f"{stderr}\nThe CLI ended without a result: {stderr.strip()[-200:]}", file=sys.stderr)
        return OUTAGE
    text = str(result.get("result") or "")
    cost = result.get("total_cost_usd") or 0
    print(json.dumps({"text": text, "usage": usage(events, result), "total_cost_usd": cost}))
    if result.get("subtype") == "error_max_turns":
        return OUT_OF_STEPS
    if result.get("stop_reason") == "max_tokens":
        return TRUNCATED
    if result.get("stop_reason") == "refusal":
        return REFUSED
    for words, code in MODEL_FAULTS.items():
        if result.get("is_error") and re.search(words, text, re.IGNORECASE):
            return code
    if result.get("is_error") or not had_tools(events):
        # A lapsed login, a used-up plan, a 5xx or tools out of reach: none is the model's decision.
        why = f"{result.get('api_error_status') or ''} {text}" if result.get("is_error") else "no tools"
        print(" ".join(why.split()), file=sys.stderr)
        return OUTAGE
    return 0


def had_tools(events: list[Json]) -> bool:
    """A server that was still `pending` at the start counts only if the model went on to call its tools."""
    servers = [server for event in events for server in event.get("mcp_servers", [])]
    said = (event.get("message") or {} for event in events if event.get("type") == "assistant")
    blocks = (block for message in said for block in message.get("content", []))
    statuses = {server.get("status") for server in servers} - {"connected"}
    return not statuses or (statuses == {"pending"} and any(one.get("type") == "tool_use" for one in blocks))


def ask(turn: str) -> tuple[list[Json], str]:
    calls = int(os.environ["REFEREE_TOOL_CALLS"])
    system = f"{Path('system.md').read_text()}\nA turn may use {calls} tool calls; more loses the turn."
    headers = {"Authorization": f"Bearer {os.environ['REFEREE_TOKEN']}"}
    server: Json = {"type": "http", "url": os.environ["REFEREE_MCP_URL"], "headers": headers}
    server["alwaysLoad"] = True  # The CLI then waits for the tools before it asks the model.
    options = {
        "--output-format": "stream-json",
        "--tools": "",
        "--allowedTools": "mcp__referee",
        "--setting-sources": "",  # The operator's own hooks and memory are not part of the harness.
        "--system-prompt": system,
        "--model": os.environ["REFEREE_MODEL"].removeprefix("anthropic:"),
        "--max-turns": str(calls + 1),
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as config:
        json.dump({"mcpServers": {"referee": server}}, config)
        config.flush()
        command = ["claude", "-p", "--verbose", "--strict-mcp-config", "--mcp-config", config.name]
        command.append("--no-session-persistence")
        done = subprocess.run(
            command + [word for option in options.items() for word in option],
            input=turn,
            capture_output=True,
            text=True,
            env={**os.environ, "CLAUDE_CODE_MAX_RETRIES": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"},
        )
    return [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")], done.stderr


def usage(events: list[Json], result: Json) -> list[Json]:
    """One report a model call, and one for whatever the CLI's totals hold beyond those."""
    calls: dict[str, Json] = {}
    heard: list[Json] = []
    for event in events:
        message = event.get("message")
        if event.get("type") == "user":
            heard.append(message or {})
        elif event.get("type") == "assistant" and message and message.get("model") != "<synthetic>":
            # The CLI repeats a message, and its usage, for each block of its content.
            call = calls.setdefault(message.get("id", ""), {"messages": []})
            call.update(message, messages=[*call["messages"], *heard, message])
            heard = []
    totals = {
        model: {name: total.get(alias, 0) for name, alias in COUNTS.items()}
        for model, total in (result.get("modelUsage") or {}).items()
    }
    if not totals and result.get("usage"):
        totals = {next((call.get("model") for call in calls.values()), None): result["usage"]}

    reports = []
    for model, total in totals.items():
        # A total names a model with a long context as `NAME[1m]`, and its messages name it as `NAME`.
        plain = str(model).removesuffix("[1m]")
        names = {model} if plain in totals else {model, plain}
        own = [call for call in calls.values() if call.get("model") in names]
        rest = {
            name: total.get(name, 0) - sum(call.get("usage", {}).get(name, 0) for call in own)
            for name in COUNTS
        }
        if min(rest.values()) < 0:
            own, rest = [], total
        for call in own:
            record = {"response_id": call.get("id"), "messages": call["messages"]}
            reports.append(report(model, call.get("usage", {})) | record)
        if any(rest.values()):
            reports.append(report(model, rest))
    if len(json.dumps(reports)) > 800_000:  # An answer may be 1 MB at most.
        return [one | {"messages": []} for one in reports]
    return reports


def report(model: str | None, counts: Json) -> Json:
    fresh, output, read, written = (counts.get(name, 0) for name in COUNTS)
    return {
        "model": model,
        "input_tokens": fresh + read + written,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens", 0),
    }


if __name__ == "__main__":
    sys.exit(main())
