"""Plays a window with mined fills again from its bots' stored answers, and compares every fact."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import Answer, Setup
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.networks import SANDBOX
from referee.plan import Plan
from referee.store import tables
from referee.store.rows import Row, first, select
from referee.turns import TurnResult, Turns
from referee.window.again import played_again
from referee.window.setups import distinct_rows, load_setup
from referee.window.shared.state import DEAL_TABLES

FACTS: tuple[type[Row], ...] = (tables.FillRow, tables.LedgerRow, tables.MarkRow, *DEAL_TABLES)
_MOST_DIFFERENCES = 20


@dataclass(frozen=True, slots=True)
class StoredWindow:
    window: tables.WindowRow
    runs: list[tables.RunRow]
    setups: list[Setup]
    turns: list[tables.TurnRow]
    facts: dict[type[Row], list[Row]]


def read_window(connection: DuckDBPyConnection, window_id: str) -> StoredWindow:
    """Raises InputError for a window that cannot be replayed."""
    (window,) = select(connection, tables.WindowRow, window_id=window_id)
    closing = first(connection, tables.ClosingRow, window_id=window_id)
    if window.rules.get("fills") != "mined":
        raise InputError(f"window {window_id} has paper fills; `referee verify` checks those")
    if closing is None or closing.state != "closed":
        raise InputError(f"window {window_id} has not been played to its close")
    runs = select(connection, tables.RunRow, window_id=window_id)
    setups = [load_setup(connection, setup_id) for setup_id in {run.setup_id for run in runs}]
    turns = select(connection, tables.TurnRow, window_id=window_id)
    return StoredWindow(window, runs, setups, turns, _facts(connection, window_id))


async def replay(stored: StoredWindow, recording_path: Callable[[str], Path]) -> Json:
    """How many rows of each table were compared, and the first that differ. No bot is asked."""
    window = stored.window
    plan = Plan.model_validate(
        {"network": SANDBOX, "entries": [], "rules": Rules.model_validate(window.rules)}
        | {"random_traders": len(stored.runs), "characters": window.characters or []}
    )
    # A turn that a crash cut off is stored beforehand, so that it is lost again.
    lost = [turn for turn in stored.turns if turn.seconds is None]
    rows = [*stored.runs, *distinct_rows(stored.setups), *lost]
    async with played_again(
        window, window, rows, plan, recording_path, lambda folder, _: _StoredAnswers(folder, stored.turns)
    ) as store:
        again = await store.read(_facts, window.window_id)
    differences = [
        _difference(before, after)
        for kind in FACTS
        for before, after in zip_longest(stored.facts[kind], again[kind])
        if before != after
    ]
    return {
        "window": window.window_id,
        "same": not differences,
        "compared": {kind.table: len(stored.facts[kind]) for kind in FACTS},
        "differences": differences[:_MOST_DIFFERENCES],
    }


class _StoredAnswers(Turns):
    def __init__(self, workdir: Path, turns: list[tables.TurnRow]) -> None:
        super().__init__(workdir, dotenvs=())
        self._turns = {(one.run_id, one.turn): one for one in turns}

    async def take(self, setup: Setup, turn: Json, **terms: Any) -> TurnResult:
        ended = self._turns[terms["run"], turn["turn"]]
        answer = Answer(status="answered", reply=ended.reply or "")
        if ended.status == "bot_error":
            answer = answer.as_bot_error(ended.error or "", ended.message or "")
        elif ended.status != "decided":
            answer = answer.as_outage(ended.error or "", ended.message or "")
        return TurnResult(answer, shown=frozenset(ended.shown or ()))


def _facts(connection: DuckDBPyConnection, window_id: str) -> dict[type[Row], list[Row]]:
    return {kind: select(connection, kind, window_id=window_id) for kind in FACTS}


def _key(row: Row) -> str:
    return " ".join([row.table, *(str(getattr(row, name)) for name in row.key)])


def _difference(stored: Row | None, again: Row | None) -> str:
    if stored is None or again is None:
        row = stored or again
        assert row is not None
        return f"{_key(row)} is only in the {'store' if stored else 'replay'}"
    name = next(name for name, value in vars(stored).items() if value != getattr(again, name))
    return f"{_key(stored)}: `{name}` is {getattr(stored, name)}, and the replay gives {getattr(again, name)}"
