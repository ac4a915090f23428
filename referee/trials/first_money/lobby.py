"""A lobby that leads any key to one existing run and stores nothing, so that a trial can offer the API."""

from datetime import UTC, datetime

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import Setup
from prereg.records import iso
from referee.entrants.lobby import Lobby
from referee.entrants.problems import ProblemError
from referee.entrants.registry import BOUND, RETIRED, BoundEntrant, declaration
from referee.entrants.terms import EntrantLimits
from referee.store import Store
from referee.store.rows import select
from referee.store.tables import RecordRow, RunRow, WindowRow


class OneRunLobby(Lobby):
    def __init__(self, store: Store, run: RunRow, limits: EntrantLimits | None = None) -> None:
        super().__init__(store, "open", limits or EntrantLimits())
        self._run = run

    async def load(self) -> None:
        """The home's own entrants are not known here."""

    async def bind(self, key: str, setup: Setup, invitation: str | None) -> None:
        if known := self.registry.entrants.get(key):
            if known.declared["setup_id"] == setup.id:
                return
            self._check_change(known, setup)
        self._note(BOUND, key, declaration(setup, None))

    async def retire(self, entrant: BoundEntrant, reason: str) -> None:
        self._note(RETIRED, entrant.key, {"reason": reason, "by": "entrant"})

    async def windows(self) -> list[Json]:
        return [await self.window(self._run.window_id)]

    async def window(self, window_id: str) -> Json:
        if window_id != self._run.window_id:
            raise ProblemError("unknown-window", "There is no such window.")

        def read(connection: DuckDBPyConnection) -> WindowRow:
            return select(connection, WindowRow, window_id=window_id)[0]

        row, free = await self.read(read), not any(one.runs for one in self.registry.entrants.values())
        return {
            **{name: getattr(row, name) for name in ("network", "sandbox", "clock", "rules_sha256")},
            "market_kind": "invented",
            "window": window_id,
            "joinable": free,
            "seats": 1,
            "seats_left": int(free),
            "join_by": iso(row.planned_at),
            "opens_at": None,
            "needs_exam": False,
            "rules": row.rules,
            "rules_text": row.rules_text,
        }

    async def sit(self, entrant: BoundEntrant, window_id: str) -> Json:
        await self.window(window_id)
        raise ProblemError("no-exam", "This window holds no exam.", window=window_id)

    async def join(self, entrant: BoundEntrant, window_id: str) -> RunRow:
        if (await self.window(window_id))["joinable"] and not entrant.runs:
            entrant.runs.append(self._run)
        if not entrant.runs:
            raise ProblemError("no-seat", f"Window {window_id} is full.")
        return self._run

    def _note(self, kind: str, key: str, body: Json) -> None:
        now = datetime.now(UTC)
        self.registry.apply(
            [RecordRow(number=0, time=now, kind=kind, subject=key, body=body, previous="", digest="")]
        )
