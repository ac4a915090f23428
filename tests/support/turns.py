"""Takes single turns with no window around them: a made-up turn, and tools that echo."""

import sys
import textwrap
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harnesses import Harness, Manifest, Setup
from referee.core.decisions import decision_schema
from referee.core.tools import ToolReply
from referee.turns import TurnResult, Turns, load_harness
from referee.turns.api import open_turns

TOKEN = "0x" + "ab" * 20
BUY = {"orders": [{"action": "buy", "token": TOKEN, "eth": "0.01"}], "reason": "why"}


def make_turn(**changes: Any) -> dict[str, Any]:
    phase = changes.get("phase", "trade")
    return {
        "phase": phase,
        "turn": 1,
        "turns_left": 5,
        "rules": {"text": "The rules in prose.", "max_orders": 5},
        "plan": "",
        "notes": "",
        "results": [],
        "book": {"eth": "0.04", "spendable_eth": "0.039", "holdings": []},
        "tokens": [
            {"address": TOKEN, "untrusted": {"symbol": "AB"}, "liquidity_eth": "3", "change_5m": "0.1"}
        ],
        "decision_schema": decision_schema(phase, ["buy", "sell"], 5),
    } | changes


async def echo(name: str, arguments: BaseModel) -> ToolReply:
    return ToolReply(
        {"tool": name, **arguments.model_dump(mode="json", exclude_unset=True)}, frozenset({TOKEN})
    )


async def take(turns: Turns, setup: Setup, turn: dict[str, Any] | None = None, **changes: Any) -> TurnResult:
    usual = {"run": "run-1", "seed": 7, "seconds": 120, "dollars": None, "prices": {}, "answer_tool": echo}
    return await turns.take(setup, turn or make_turn(), **usual | changes)


async def preflight(turns: Turns, setup: Setup, copies: int = 1, **changes: Any) -> None:
    await turns.preflight(
        [(setup, copies)], **{"turns_each": 6, "wake_every_s": 600, "providers": {}} | changes
    )


def shipped(
    name: str, model: str | None = None, limits: dict[str, Any] | None = None, **settings: Any
) -> Setup:
    harness = load_harness(name, Path())
    if limits:
        manifest = Manifest.model_validate(harness.manifest.to_json() | {"limits": limits})
        harness = Harness.from_files(manifest, harness.files)
    return Setup(harness=harness, model=model, settings=settings)


def python_bot(source: str, model: str | None = None, **manifest: Any) -> Setup:
    fields = {"name": "bot", "kind": "command", "command": [sys.executable, "-S", "bot.py"]} | manifest
    files = {"bot.py": ("import json, os, sys, time\n" + textwrap.dedent(source)).encode()}
    return Setup(harness=Harness.from_files(Manifest.model_validate(fields), files), model=model)


def serve_turns(workdir: Path):
    """A `Turns` that reads no `.env`, with its tools on loopback."""
    return open_turns(workdir, dotenvs=())
