"""Plays a trial again from its variant and the bot's stored actions, and compares every fact."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from canonical import Json
from chain.sandbox import MarketScript
from harnesses import Answer, Grant, ModelCall, Setup
from harnesses.protocol import Tools
from referee.core.characters import Character
from referee.core.decisions import read_decision
from referee.core.errors import BotError, InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.core.trial import TrialTerms
from referee.networks import SANDBOX
from referee.plan import Plan, PlanEntry
from referee.store import ids, tables
from referee.store.rows import Row, select
from referee.trials.stand_in import StandIn
from referee.window.again import played_again
from referee.window.setups import distinct_rows, load_setup
from referee.window.shared.state import DEAL_TABLES
from reports.trials.facts import read_facts

_COMPARED: tuple[type[Row], ...] = (
    tables.OpeningRow,
    tables.ViewRow,
    tables.WakeRow,
    tables.TurnRow,
    tables.ToolCallRow,
    tables.OrderRow,
    tables.OrderEventRow,
    tables.FillRow,
    tables.LedgerRow,
    tables.MarkRow,
    tables.ClosingRow,
    *DEAL_TABLES,
)
_REAL_TIME = "seconds"

Rows = dict[type[Row], list[Any]]


@dataclass(frozen=True, slots=True)
class StoredTrial:
    """A trial as the public tables have it."""

    window: tables.WindowRow
    trial: tables.TrialRow
    runs: list[tables.RunRow]
    setups: list[Setup]
    model_calls: list[tables.ModelCallRow]
    facts: Rows


@dataclass(frozen=True, slots=True)
class ReplayedTrial:
    compared: int
    """How many stored rows."""
    differences: list[str]


def find_trial(connection: DuckDBPyConnection, run_or_window: str) -> tables.TrialRow:
    """`last` is the latest trial."""
    found = []
    with suppress(InputError):
        is_last = run_or_window == ids.LAST
        window_id = (
            ids.latest_window(connection, "trial") if is_last else ids.find_window(connection, run_or_window)
        )
        found = select(connection, tables.TrialRow, window_id=window_id)
    if not found:
        raise InputError(f"there is no trial `{clean(run_or_window)}`; see `referee trial board --runs`")
    return found[0]


def read_stored_trial(connection: DuckDBPyConnection, run_or_window: str) -> StoredTrial:
    trial = find_trial(connection, run_or_window)
    window_id = trial.window_id
    for facts in read_facts(connection, window_id):
        if (status := replace(facts, outcome=replace(facts.outcome, void_reason=None)).status) != "played":
            raise InputError(f"{facts.outcome.run_id} cannot be replayed: its status is `{status}`")
    (window,) = select(connection, tables.WindowRow, window_id=window_id)
    runs = select(connection, tables.RunRow, window_id=window_id)
    return StoredTrial(
        window,
        trial,
        runs,
        [load_setup(connection, setup_id) for setup_id in sorted({run.setup_id for run in runs})],
        select(connection, tables.ModelCallRow, window_id=window_id),
        _facts(connection, window_id),
    )


async def replay(stored: StoredTrial) -> ReplayedTrial:
    """On a new sandbox and a store in memory. No bot runs and no model is asked."""
    window, rows = stored.window, [stored.trial, *stored.runs, *distinct_rows(stored.setups)]
    async with played_again(
        window, window, rows, _plan(stored), _no_recording, lambda path, _: StandIn(path, _Replayer(stored))
    ) as store:
        again = await store.read(_facts, window.window_id)
    return ReplayedTrial(sum(map(len, stored.facts.values())), list(_differences(stored.facts, again)))


def _no_recording(sha256: str) -> Path:
    raise InputError("this trial's window names a recording, which no trial is played on; verify it")


class _Replayer:
    """A turn runner that makes the stored tool calls and gives the stored answer."""

    def __init__(self, stored: StoredTrial) -> None:
        self._stored = stored

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        def its(rows: list[Any]) -> list[Any]:
            return [row for row in rows if (row.run_id, row.turn) == (grant.run, turn["turn"])]

        for call in its(self._stored.facts[tables.ToolCallRow]):
            await tools.call(call.name, call.arguments)
        (ended,) = its(self._stored.facts[tables.TurnRow])
        calls = [
            ModelCall(**{name: getattr(row, name) for name in ModelCall.model_fields})
            for row in its(self._stored.model_calls)
        ]
        answer = Answer(status="answered", reply=ended.reply or "", log=ended.log or "", model_calls=calls)
        if ended.status == "decided" or _reading_error(ended, turn) == (ended.error, ended.message):
            return answer
        return answer.as_bot_error(ended.error, ended.message)


def _reading_error(ended: tables.TurnRow, turn: Json) -> tuple[str, str] | None:
    """The referee finds such an error again by itself. Any other was the runner's to report."""
    try:
        read_decision(ended.reply or "", turn["phase"], turn["rules"]["max_orders"], deals="shared" in turn)
    except BotError as error:
        return error.name, str(error)
    return None


def _plan(stored: StoredTrial) -> Plan:
    window, terms = stored.window, asdict(stored.trial)
    del terms["window_id"]
    return Plan(
        purpose="trial",
        network=SANDBOX,
        entries=[PlanEntry(name=setup.id, setup=setup) for setup in stored.setups],
        random_traders=0,
        rules=Rules.model_validate(window.rules),
        market=MarketScript.model_validate(window.market),
        characters=[Character.model_validate(one) for one in window.characters or ()],
        trial=TrialTerms(**terms),
    )


def _facts(connection: DuckDBPyConnection, window_id: str) -> Rows:
    found: Rows = {kind: select(connection, kind, window_id=window_id) for kind in _COMPARED}
    # Turn 0 is a bot's own talk with the entrants' API. What came of that is in the turns that follow.
    for kind in (tables.WakeRow, tables.TurnRow, tables.ToolCallRow):
        found[kind] = [row for row in found[kind] if row.turn]
    found[tables.ViewRow] = [view for view in found[tables.ViewRow] if view.body["turn"]]
    # A call that got an error changed nothing, and which of several at once got it was a race.
    answered = [call for call in found[tables.ToolCallRow] if "error" not in call.reply]
    found[tables.ToolCallRow] = [replace(call, number=number) for number, call in enumerate(answered, 1)]
    return found


def _differences(stored: Rows, again: Rows) -> Iterator[str]:
    for kind, rows in stored.items():
        if len(rows) != len(again[kind]):
            yield f"{kind.table}: {len(rows)} rows were stored, and the replay made {len(again[kind])}"
            continue
        for old, new in zip(rows, again[kind], strict=True):
            names = [column.name for column in kind.columns if column.name != _REAL_TIME]
            if changed := [name for name in names if getattr(old, name) != getattr(new, name)]:
                key = " ".join(str(getattr(old, name)) for name in kind.key)
                yield f"{kind.table} {key}: differs in {', '.join(changed)}"
