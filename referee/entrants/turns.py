"""Where entrants fetch their turns, call the tools and hand in their answers."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses.kinds.remote import OpenTurn, RemoteRunner
from harnesses.usage import reported_calls
from prereg import outcomes
from referee.core.decisions import read_decision
from referee.core.errors import BotError
from referee.core.rules import Rules
from referee.entrants.lobby import Lobby
from referee.entrants.problems import ProblemError
from referee.entrants.registry import RETIRED, BoundEntrant
from referee.receipts import ReceiptSigner
from referee.store.rows import Row, first, select
from referee.store.tables import (
    ClosingRow,
    FillRow,
    OrderEventRow,
    OrderRow,
    RecordRow,
    RunRow,
    TurnRow,
    WakeRow,
)
from referee.window.run import Run
from referee.window.setups import load_setup
from referee.window.views import show_orders

STORING_S = 30
ORDERS_SHOWN = 50


class EntrantTurns:
    """Its methods take a run that `own_run` has found to be the caller's."""

    def __init__(self, lobby: Lobby, signer: ReceiptSigner | None = None) -> None:
        self.runner = RemoteRunner(self._opened)
        self._lobby, self._registry, self._signer = lobby, lobby.registry, signer
        self._changed = asyncio.Event()
        self._answered: dict[str, int] = {}
        """By run: the turn whose answer is on its way to the store."""
        self._walked_out: set[str] = set()
        """Exams that have failed through a missed turn. They no longer count as exams in play."""

    def on_rows(self, rows: Sequence[Row]) -> None:
        """A store listener. It comes after the registry's."""
        for row in rows:
            match row:
                case TurnRow():
                    self._answered.pop(row.run_id, None)
                    run = self._registry.runs.get(row.run_id)
                    if row.error == "timeout" and run and run.window_id in self._registry.exams:
                        self._walked_out.add(row.run_id)
                case RecordRow() if row.kind == RETIRED and row.subject in self._registry.entrants:
                    for run in self._registry.entrants[row.subject].runs:
                        if held := self.runner.open_turn(run.run_id):
                            self._opened(held)
        if any(isinstance(row, TurnRow | ClosingRow) for row in rows):
            self._notify()

    def own_run(self, entrant: BoundEntrant, run_id: str) -> RunRow:
        for run in entrant.runs:
            if run.run_id == run_id:
                return run
        raise ProblemError("unknown-run", "A key reaches only its own runs, and that is not one of them.")

    async def next_turn(self, run: RunRow, wait_s: float) -> Json:
        """Wait for the open turn. The run's seed is not sent, since it could reveal the window's seed."""
        await self._until(lambda: self.runner.open_turn(run.run_id) or self._ended(run), wait_s)
        if not (held := self.runner.open_turn(run.run_id)):
            return {"status": "ended" if self._ended(run) else "waiting", "run": run.run_id}
        grant = held.grant
        return {
            "status": "open",
            "run": run.run_id,
            "number": held.number,
            "seconds_left": round(held.seconds_left, 3),
            "dollars_left": None if grant.dollars is None else f"{grant.dollars:f}",
            "tool_calls": grant.limits.tool_calls,
            "tools": grant.tools,
            "turn": held.turn,
        }

    async def call_tool(self, run: RunRow, number: int, name: str, arguments: Json) -> Json:
        if held := self._open(run, number):
            return await held.tools.call(name, arguments)
        await self._stored(run, number)
        raise ProblemError("late", f"Turn {number} is over.", run=run.run_id)

    async def decide(self, run: RunRow, number: int, reply: str) -> Json:
        """Hand in a decision. The receipt is read from the store, so asking again gives the same."""
        if held := self._open(run, number):
            _check_decision(held, reply)
            self._answered[run.run_id] = number
            held.decide(reply)
        return await self._receipt(run, number, reply)

    async def give_up(self, run: RunRow, number: int, message: str, reply: str) -> Json:
        """End a turn with no decision, so that nobody waits for it."""
        if held := self._open(run, number):
            self._answered[run.run_id] = number
            held.fail("gave_up", message, reply)
        return await self._receipt(run, number, reply)

    async def result(self, entrant: BoundEntrant, run: RunRow) -> Json:
        def read(connection: DuckDBPyConnection) -> Json:
            (outcome,) = outcomes(connection, run_id=run.run_id)
            shown = _orders(connection, run, Rules.model_validate(outcome.window.rules))
            return outcome.to_json() | {"ended": outcome.window.ended, "orders": shown}

        found = await self._lobby.read(read)
        sittings = await self._lobby.sittings(entrant) if found["purpose"] == "exam" else []
        return found | {"exam": next((one for one in sittings if one["run"] == run.run_id), None)}

    def _opened(self, held: OpenTurn) -> None:
        owner = self._registry.by_setup.get(held.setup.id)
        if owner and owner.key in self._registry.retired:
            held.fail("retired", "The entrant's key is retired.")
        elif held.grant.run in self._walked_out:
            held.fail("timeout", "An earlier turn of this exam went unanswered, so the bot was not asked.")
        self._notify()

    def _ended(self, run: RunRow) -> bool:
        return run.window_id in self._registry.ended

    def _open(self, run: RunRow, number: int) -> OpenTurn | None:
        held = self.runner.open_turn(run.run_id)
        return held if held and held.number == number else None

    async def _receipt(self, run: RunRow, number: int, reply: str) -> Json:
        row = await self._stored(run, number)
        if not row.reply:
            raise ProblemError("late", f"Turn {number} is over. {row.message}", run=run.run_id)
        if not _same(row.reply, reply):
            raise ProblemError("already-answered", f"Turn {number} took a different answer.", run=run.run_id)
        signed = {"signed": await self._signer.sign(run.window_id, row)} if self._signer else {}
        return {"run": run.run_id, "number": number, "status": row.status, "message": row.message} | signed

    async def _stored(self, run: RunRow, number: int) -> TurnRow:
        """How a turn that is not open ended. Raises if it has not."""
        if not await self._until(lambda: self._answered.get(run.run_id) != number, STORING_S):
            raise ProblemError("unavailable", "The answer is not stored yet.", retry_after_s=1)

        def read(connection: DuckDBPyConnection) -> TurnRow:
            if row := first(connection, TurnRow, run_id=run.run_id, turn=number):
                return row
            if first(connection, WakeRow, run_id=run.run_id, turn=number) or self._ended(run):
                raise ProblemError("late", f"Turn {number} is over.", run=run.run_id)
            raise ProblemError("not-open", f"Turn {number} is not open.", run=run.run_id)

        return await self._lobby.read(read)

    async def _until(self, condition: Callable[[], object], seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        return bool(condition())

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _check_decision(held: OpenTurn, reply: str) -> None:
    try:
        read_decision(
            reply, held.turn["phase"], held.turn["rules"]["max_orders"], deals="shared" in held.turn
        )
    except BotError as error:
        raise ProblemError("bad-decision", f"{error}.") from None
    if any(call.error for call in reported_calls(reply, held.setup.model, held.grant.prices)):
        raise ProblemError("bad-decision", "`usage` is not a list of reports as /openapi.json gives them.")


def _same(stored: str, reply: str) -> bool:
    """The same JSON, however it is spaced and ordered."""
    try:
        return bool(json.loads(stored, parse_float=str) == json.loads(reply, parse_float=str))
    except ValueError:
        return stored == reply


def _orders(connection: DuckDBPyConnection, row: RunRow, rules: Rules) -> list[Json]:
    """The latest orders, as a turn's `results` show them."""
    run = Run(row, load_setup(connection, row.setup_id), 0, rules)
    for kind in (TurnRow, OrderRow, OrderEventRow, FillRow):
        run.apply(select(connection, kind, run_id=row.run_id))
    return show_orders(list(run.order_states.values())[-ORDERS_SHOWN:])
