"""A loopback server that speaks the OpenAI, Anthropic and Gemini wire formats, from a script."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from harnesses.providers import PROVIDERS

KEY = "sk-test-5f2c9d0e7b1a48c3a6d4"
_VARIABLE_PREFIXES = ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI", "OPENROUTER", "OLLAMA", "LOCAL_", "CLAUDE")


@dataclass
class Say:
    """A model's answer. A call's arguments may be text, which goes on the wire as it is."""

    text: str | dict[str, Any] = ""
    calls: Sequence[tuple[str, str | dict[str, Any]]] = ()
    cut_off: bool = False
    tokens: tuple[int, int] | None = (1000, 100)
    """Input, cached tokens included, and output."""
    cached: int = 0
    delay_s: float = 0
    usage: dict[str, Any] = field(default_factory=dict)
    """Fields added to the reply's usage."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Fields that replace the reply's own."""
    finish: str | None = None
    """A chat completion's finish reason, in place of the usual one."""


@dataclass
class Fail:
    status: int
    error: dict[str, Any] | str = field(default_factory=lambda: {"message": "failed"})
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Asked:
    """A request, as the provider got it."""

    body: dict[str, Any]
    key: str
    model: str
    at: float

    @property
    def turn(self) -> dict[str, Any] | None:
        """The turn in the conversation; the probe before a window has none."""
        lines = (line for text in _strings(self.body) for line in text.split("\n"))
        return next((json.loads(line) for line in lines if line.startswith("{") and '"phase":' in line), None)

    @property
    def tool_replies(self) -> list[dict[str, Any]]:
        """Over the OpenAI chat and Anthropic formats."""
        found = []
        for message in self.body["messages"]:
            parts = message["content"] if isinstance(message.get("content"), list) else []
            for part in [message, *parts]:
                if part.get("role") == "tool" or part.get("type") == "tool_result":
                    found.append(json.loads(next(t for t in _strings(part["content"]) if t[:1] == "{")))
        return found


class Provider:
    """Answers a turn from `script`, in order, and then from `policy`."""

    def __init__(self) -> None:
        self.script: list[Say | Fail] = []
        self.policy: Callable[[Asked], Say | Fail] = lambda asked: Fail(500, {"message": "script is over"})
        self.probe: Say | Fail | Callable[[Asked], Say | Fail] = Say("OK")
        self.requests: list[Asked] = []
        self.probes: list[Asked] = []
        self.most_at_once = 0
        self._at_once = 0

    async def handle(self, request: web.Request) -> web.Response:
        body, headers = await request.json(), request.headers
        key = (
            headers.get("x-api-key") or headers.get("x-goog-api-key") or headers["Authorization"].split()[-1]
        )
        model = body.get("model") or request.path.rpartition("/")[2].partition(":")[0]
        asked = Asked(body, key, model, asyncio.get_running_loop().time())
        (self.requests if asked.turn else self.probes).append(asked)
        if key not in (KEY, "none"):
            reply: Say | Fail = Fail(401, {"message": f"Incorrect API key provided: {key}"})
        elif "no-such" in model:
            reply = Fail(404, {"message": f"The model {model} does not exist"})
        elif not asked.turn:
            reply = self.probe(asked) if callable(self.probe) else self.probe
        else:
            reply = self.script.pop(0) if self.script else self.policy(asked)
        if isinstance(reply, Fail):
            if isinstance(reply.error, str):
                return web.Response(status=reply.status, text=reply.error, content_type="text/html")
            return web.json_response({"error": reply.error}, status=reply.status, headers=reply.headers)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            await asyncio.sleep(reply.delay_s)
        finally:
            self._at_once -= 1
        wire = next(wire for ending, wire in _WIRES.items() if request.path.endswith(ending))
        sent = wire(reply, model, f"reply-{len(self.requests)}") | reply.fields
        if reply.usage:
            sent["usage" if "usage" in sent else "usageMetadata"] |= reply.usage
        text = json.dumps(sent)
        for index, (_, arguments) in enumerate(reply.calls):
            text = text.replace(f'"<arguments {index}>"', _text(arguments))
        return web.Response(text=text, content_type="application/json")


@asynccontextmanager
async def serve_provider() -> AsyncIterator[Provider]:
    """While it lasts, every provider's variables lead here, in this process and its children."""
    provider, app = Provider(), web.Application(client_max_size=10**8)
    app.router.add_post("/{path:.*}", provider.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        with pytest.MonkeyPatch.context() as patch:
            isolate(patch, f"http://127.0.0.1:{server.port}")
            yield provider


def isolate(patch: pytest.MonkeyPatch, url: str) -> None:
    """Clear the developer's own keys and proxies, and point every provider at `url`."""
    for name in list(os.environ):
        if name.startswith(_VARIABLE_PREFIXES) or name.upper().endswith("_PROXY"):
            patch.delenv(name)
    for provider in PROVIDERS.values():
        patch.setenv(provider.url_variable, url + ("/v1" if provider.default_url.endswith("/v1") else ""))
        if provider.hosted:
            patch.setenv(provider.key_variables[0], KEY)


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _text(value: str | dict[str, Any]) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _chat(say: Say, model: str, id: str) -> dict[str, Any]:
    calls = [
        {"id": f"{id}-{index}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for index, (name, arguments) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": _text(say.text) or None, "tool_calls": calls or None}
    finish = "length" if say.cut_off else "tool_calls" if calls else "stop"
    usage = say.tokens and {
        "prompt_tokens": say.tokens[0],
        "completion_tokens": say.tokens[1],
        "total_tokens": sum(say.tokens),
        "prompt_tokens_details": {"cached_tokens": say.cached},
    }
    choices = [{"index": 0, "message": message, "finish_reason": say.finish or finish}]
    head = {"id": id, "object": "chat.completion", "created": 1, "model": model, "provider": "Loopback"}
    return head | {"choices": choices, "usage": usage}


def _responses(say: Say, model: str, id: str) -> dict[str, Any]:
    content = [{"type": "output_text", "text": _text(say.text), "annotations": []}]
    said = {
        "type": "message",
        "id": f"m-{id}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }
    calls = [
        {"type": "function_call", "call_id": f"{id}-{index}", "name": name, "arguments": _text(arguments)}
        for index, (name, arguments) in enumerate(say.calls)
    ]
    return {
        "id": id,
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if say.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "output": ([said] if say.text else []) + calls,
        "usage": say.tokens
        and {
            "input_tokens": say.tokens[0],
            "output_tokens": say.tokens[1],
            "total_tokens": sum(say.tokens),
            "input_tokens_details": {"cached_tokens": say.cached},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _anthropic(say: Say, model: str, id: str) -> dict[str, Any]:
    calls = [
        {"type": "tool_use", "id": f"{id}-{index}", "name": name, "input": f"<arguments {index}>"}
        for index, (name, _) in enumerate(say.calls)
    ]
    tokens = say.tokens or (0, 0)
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": ([{"type": "text", "text": _text(say.text)}] if say.text else []) + calls,
        "stop_reason": "max_tokens" if say.cut_off else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": tokens[0] - say.cached,
            "cache_read_input_tokens": say.cached,
            "output_tokens": tokens[1],
        },
    }


def _gemini(say: Say, model: str, id: str) -> dict[str, Any]:
    calls = [
        {"functionCall": {"name": name, "args": f"<arguments {index}>"}}
        for index, (name, _) in enumerate(say.calls)
    ]
    content = {"role": "model", "parts": ([{"text": _text(say.text)}] if say.text else []) + calls}
    return {
        "responseId": id,
        "modelVersion": model,
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if say.cut_off else "STOP"}],
        "usageMetadata": say.tokens
        and {
            "promptTokenCount": say.tokens[0],
            "candidatesTokenCount": say.tokens[1],
            "cachedContentTokenCount": say.cached,
        },
    }


_WIRES = {"/chat/completions": _chat, "/responses": _responses, "/messages": _anthropic, "Content": _gemini}
