"""Stands in for the Claude Code CLI: takes its flags, speaks MCP by the official client, prints its events.

The turn's `notes` may hold JSON, which replaces fields of the result and skips the tools. Its key `mcp`
is the status of the referee's server. A `results.json` in HOME gives the same by model.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
from pathlib import Path


def install(folder, monkeypatch):
    """Make this the only `claude` on PATH, and `folder` the HOME."""
    import pytest

    from chain.sandbox.packages import cache_folder

    # The runner adds our own Python's folder to PATH, so that must hold no CLI either.
    if shutil.which("claude", path=str(Path(sys.executable).parent)):
        pytest.skip("a real claude lies beside this Python")
    stand_in = folder / "bin" / "claude"
    stand_in.parent.mkdir()
    stand_in.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{__file__}" "$@"\n')
    stand_in.chmod(0o700)
    monkeypatch.setenv("REFEREE_CACHE", str(cache_folder()))  # It would move with HOME.
    monkeypatch.setenv("PATH", str(stand_in.parent))
    monkeypatch.setenv("HOME", str(folder))


async def look(server, token):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with httpx2.AsyncClient(headers=server["headers"], timeout=60) as http:
        for mode in ("legacy", "auto"):
            async with Client(streamable_http_client(server["url"], http_client=http), mode=mode) as client:
                names = [tool.name for tool in (await client.list_tools()).tools]
                good = await client.call_tool("token_detail", {"token": token})
                bad = await client.call_tool("token_detail", {"token": "PEPE"})
                assert (len(names), good.is_error, bad.is_error) == (7, False, True)
    return good.content[0].text


def main():
    parser = argparse.ArgumentParser()
    for flag in ("-p", "--verbose", "--strict-mcp-config", "--no-session-persistence"):
        parser.add_argument(flag, action="store_true", required=True)
    for flag in ("output-format", "tools", "allowedTools", "setting-sources", "system-prompt", "model"):
        parser.add_argument(f"--{flag}", required=True)
    parser.add_argument("--max-turns", type=int, required=True)
    parser.add_argument("--mcp-config", type=argparse.FileType(), required=True)
    flags, turn = parser.parse_args(), json.load(sys.stdin)
    assert (flags.tools, flags.allowedTools, flags.output_format) == ("", "mcp__referee", "stream-json")
    assert "ANTHROPIC_API_KEY" not in os.environ
    assert os.environ["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] == "1"

    token, changes = turn["tokens"][0]["address"], json.loads(turn["notes"] or "{}")
    if (results := Path.home() / "results.json").exists():
        changes = json.loads(results.read_text().replace("TOKEN", token))[flags.model]
    seen = "" if changes else asyncio.run(look(json.load(flags.mcp_config)["mcpServers"]["referee"], token))
    text = f'I buy.\n```json\n{{"orders": [{{"action": "buy", "token": "{token}", "eth": 0.010}}]}}\n```'

    def said(id, block, **usage):
        message = {
            "id": id,
            "model": flags.model.removesuffix("[1m]"),
            "role": "assistant",
            "content": [block],
            "usage": usage,
        }
        return {"type": "assistant", "message": message}

    first = {"input_tokens": 150_000, "cache_creation_input_tokens": 1000, "output_tokens": 1}
    totals = {
        "inputTokens": 300_000,
        "outputTokens": 500,
        "cacheReadInputTokens": 1000,
        "cacheCreationInputTokens": 1000,
    }
    status = changes.pop("mcp", "connected")
    looked = {"type": "tool_use", "name": "mcp__referee__token_detail", "input": {}}
    for event in [
        {"type": "system", "subtype": "init", "mcp_servers": [{"name": "referee", "status": status}]},
        said("msg_1", {"type": "text", "text": "Looking."}, **first),
        said("msg_1", looked if status == "connected" else {"type": "text", "text": "No tools."}, **first),
        {"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "content": seen}]}},
        said("msg_2", {"type": "text", "text": text}, input_tokens=150_000, cache_read_input_tokens=1000),
        {"type": "result", "is_error": False, "result": text, "modelUsage": {flags.model: totals}} | changes,
    ]:
        print(json.dumps(event))


if __name__ == "__main__":
    main()
