"""What an entrant does before it plays: binds its key, finds a window, sits the exam and joins."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import structlog
from duckdb import DuckDBPyConnection

from canonical import Json
from chain.errors import ChainError
from harnesses import Setup
from prereg.markets import market_kind
from prereg.records import iso
from referee import exam
from referee.core.errors import RefereeError
from referee.core.replies import ExamSitting
from referee.entrants.problems import ProblemError
from referee.entrants.registry import (
    BOUND,
    BoundEntrant,
    EntrantRegistry,
    declaration,
    invitation_digest,
    retire,
)
from referee.entrants.terms import Admission, EntrantLimits
from referee.plan import Plan, PlanEntry
from referee.store import Store, queries
from referee.store.records import append_records
from referee.store.rows import Row, insert, select
from referee.store.tables import InvitationRow, PlanRow, RunRow, WindowRow
from referee.window.seats import Seating, take_seat
from referee.window.setups import load_setup, setup_rows

_Result = TypeVar("_Result")

DAY = timedelta(days=1)
RENEWABLE = timedelta(days=3)
"""A pass can be renewed this long before it lapses."""
EXAM_PAUSE_S = 300
"""The pause after an exam failed to start. Each attempt calls the node, and no quota limits that."""

log = structlog.get_logger()


class Lobby:
    """`start` schedules and plays a window, for exams."""

    def __init__(
        self,
        store: Store,
        admission: Admission,
        limits: EntrantLimits,
        start: Callable[[Plan], Awaitable[WindowRow]] | None = None,
    ) -> None:
        self.store, self.admission, self.limits, self._start = store, admission, limits, start
        self.registry = EntrantRegistry()
        self._plans: dict[str, Plan] = {}
        self._one_at_a_time = asyncio.Lock()
        self._no_exams_until = 0.0

    async def load(self) -> None:
        await self.read(self.registry.load)

    async def read(self, reader: Callable[[DuckDBPyConnection], _Result]) -> _Result:
        return await self.store.read_for("entrants", reader)

    async def bind(self, key: str, setup: Setup, invitation: str | None) -> None:
        """Bind a new key, or declare a known key's next harness. The same declaration changes nothing."""
        async with self._one_at_a_time:
            known = self.registry.entrants.get(key)
            if known and known.declared["setup_id"] == setup.id:
                return
            if known:
                self._check_change(known, setup)
            body = declaration(setup, None if known else await self._admit(invitation))

            def write(connection: DuckDBPyConnection) -> list[Row]:
                insert(connection, setup_rows(setup), if_absent=True)
                return [*append_records(connection, [(BOUND, key, body)])]

            await self.store.transact(write)

    async def retire(self, entrant: BoundEntrant, reason: str) -> None:
        async with self._one_at_a_time:
            if entrant.key not in self.registry.retired:
                await retire(self.store, entrant.key, reason, "entrant")

    async def windows(self) -> list[Json]:
        """The unfinished windows that take entrants, ordered by when they stop offering seats."""

        def describe(connection: DuckDBPyConnection) -> list[Json]:
            return [self._describe(connection, row) for row in queries.windows_for_entrants(connection)]

        return sorted(await self.read(describe), key=lambda window: window["join_by"])

    async def window(self, window_id: str) -> Json:
        row, _ = await self._find(window_id)
        found = await self.read(lambda connection: self._describe(connection, row))
        return found | {"rules": row.rules, "rules_text": row.rules_text}

    async def sittings(self, entrant: BoundEntrant) -> list[ExamSitting]:
        """The key's exams that have ended, oldest first."""
        own = {run.run_id for run in self._exam_runs([entrant]) if run.window_id in self.registry.ended}
        if not own:
            return []
        known = await self.read(exam.sittings)
        if own - {one["run"] for one in known}:
            await exam.record_results(self.store)
            known = await self.read(exam.sittings)
        return [one for one in known if one["run"] in own]

    async def sit(self, entrant: BoundEntrant, window_id: str) -> Json:
        """Begin the exam for a window's network, unless one is being sat or a pass is held."""
        row, plan = await self._find(window_id)
        async with self._one_at_a_time:
            for run in self._exam_runs([entrant]):
                if run.window_id not in self.registry.ended:
                    return {"result": "sitting", "run": run.run_id}
            entry = await self._entry(entrant)
            if held := await self._pass(entrant, entry, row, RENEWABLE):
                return dict(held)
            self._check_exam_quotas(entrant)
            assert self._start is not None
            try:
                await self._start(exam.exam_plan(plan, entry))
            except (RefereeError, ChainError) as error:
                log.warning("an entrant's exam could not begin", cause=str(error))
                self._no_exams_until = time.monotonic() + EXAM_PAUSE_S
                raise self._exams_paused() from None
            return {"result": "sitting", "run": entrant.runs[-1].run_id}

    async def join(self, entrant: BoundEntrant, window_id: str) -> RunRow:
        """One seat for a key. Asking again gives the same run."""
        async with self._one_at_a_time:
            for run in entrant.runs:
                if run.window_id == window_id and window_id not in self.registry.exams:
                    return run
            row, plan = await self._find(window_id)
            entry = await self._entry(entrant)
            offer = await self.read(lambda connection: self._describe(connection, row))
            if offer["joinable"] and offer["needs_exam"] and not await self._pass(entrant, entry, row):
                detail = f"This harness and key hold no pass on {exam.network_of(row)['network']}."
                raise ProblemError("exam-needed", detail, window=window_id)
            if seat := offer["joinable"] and await take_seat(self.store, row, plan, entry):
                return seat
            why = "takes no more entrants" if offer["seats_left"] else "is full"
            raise ProblemError("no-seat", f"Window {window_id} {why}.")

    def _check_change(self, entrant: BoundEntrant, setup: Setup) -> None:
        if (model := entrant.declared["model"]) != setup.model:
            raise ProblemError("other-model", f"This key was bound with {model or 'no model'}, for life.")
        for run in entrant.runs:
            if run.window_id not in self.registry.ended:
                raise ProblemError(
                    "still-playing", f"The harness cannot change until {run.run_id} has ended."
                )
        times = (record.time for record in entrant.declarations)
        _check_daily(times, self.limits.declarations_per_day, "A key may declare {} harnesses a day.")

    async def _admit(self, invitation: str | None) -> str | None:
        """The digest of the invitation that lets a new key in, if one is used."""
        if invitation is None and self.admission == "open":
            firsts = (entrant.declarations[0] for entrant in self.registry.entrants.values())
            times = (first.time for first in firsts if not first.body["invitation_sha256"])
            _check_daily(times, self.limits.keys_per_day, "This referee binds {} new keys a day.")
            return None
        if invitation is None:
            raise ProblemError("invitation-needed", "This referee binds only invited keys.")
        code = invitation_digest(invitation)
        found = await self.read(lambda connection: select(connection, InvitationRow, code_sha256=code))
        if not found or code in self.registry.invited or found[0].expires_at < datetime.now(UTC):
            raise ProblemError("invitation-needed", "That invitation is unknown, used or expired.")
        return code

    def _exam_runs(self, entrants: Iterable[BoundEntrant]) -> list[RunRow]:
        return [run for entrant in entrants for run in entrant.runs if run.window_id in self.registry.exams]

    def _check_exam_quotas(self, entrant: BoundEntrant) -> None:
        limits, began = self.limits, self.registry.exams
        own, everyone = self._exam_runs([entrant]), self._exam_runs(self.registry.entrants.values())
        for runs, most, rule in (
            (own, limits.exams_per_key_per_day, "A key may sit {} exams a day."),
            (everyone, limits.exams_per_day, "This referee holds {} entrants' exams a day."),
        ):
            _check_daily((began[run.window_id] for run in runs), most, rule)
        if sum(run.window_id not in self.registry.ended for run in everyone) >= limits.exams_at_once:
            raise ProblemError("quota", "Other entrants are sitting the exam.", retry_after_s=10)
        if time.monotonic() < self._no_exams_until:
            raise self._exams_paused()

    def _exams_paused(self) -> ProblemError:
        wait_s = math.ceil(self._no_exams_until - time.monotonic())
        return ProblemError("unavailable", "No exam can begin just now.", retry_after_s=wait_s)

    async def _pass(
        self, entrant: BoundEntrant, entry: PlanEntry, row: WindowRow, lasting: timedelta = timedelta(0)
    ) -> ExamSitting | None:
        wanted = {**exam.network_of(row), "harness_sha256": entry.setup.harness.sha256}
        until = iso(datetime.now(UTC) + lasting)
        valid = (one for one in await self.sittings(entrant) if (one["expires_at"] or "") > until)
        return next((one for one in valid if wanted.items() <= one.items()), None)

    async def _entry(self, entrant: BoundEntrant) -> PlanEntry:
        setup = await self.read(lambda connection: load_setup(connection, entrant.declared["setup_id"]))
        return PlanEntry(name=entrant.label, setup=setup)

    async def _find(self, window_id: str) -> tuple[WindowRow, Plan]:
        def find(connection: DuckDBPyConnection) -> tuple[WindowRow, Plan]:
            for row in queries.windows_for_entrants(connection, window_id=window_id):
                return row, self._plan(connection, row)
            raise ProblemError("unknown-window", "That window has ended, or was never open to entrants.")

        return await self.read(find)

    def _plan(self, connection: DuckDBPyConnection, row: WindowRow) -> Plan:
        if row.series_id not in self._plans:
            (stored,) = select(connection, PlanRow, series_id=row.series_id)
            self._plans[row.series_id] = Plan.from_json(stored.plan)
        return self._plans[row.series_id]

    def _describe(self, connection: DuckDBPyConnection, row: WindowRow) -> Json:
        plan = self._plan(connection, row)
        assert plan.entrants is not None
        seating = Seating(connection, row, plan)
        return {
            "window": row.window_id,
            "network": row.network,
            "sandbox": row.sandbox,
            "market_kind": market_kind(row.market_kind, sandbox=row.sandbox),
            "clock": row.clock,
            "joinable": bool(seating.offered and seating.left),
            "seats": seating.seats,
            "seats_left": seating.left,
            "join_by": iso(seating.until),
            "opens_at": None if plan.virtual else iso(row.planned_at),
            "needs_exam": plan.entrants.exam or not row.sandbox,
            "rules_sha256": row.rules_sha256,
        }


def _check_daily(times: Iterable[datetime], most: int, rule: str) -> None:
    now = datetime.now(UTC)
    recent = [when for when in times if when > now - DAY]
    if len(recent) >= most:
        wait_s = math.ceil((min(recent, default=now) + DAY - now).total_seconds())
        raise ProblemError("quota", rule.format(most), retry_after_s=wait_s)
