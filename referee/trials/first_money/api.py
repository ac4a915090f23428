"""The entrants' API around one run of a trial, with a key and a client that signs with it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from canonical import Json
from chain.errors import MarketOutageError
from harnesses import Answer, Grant, Setup
from harnesses.entrant import EntrantClient, Key, bridge
from harnesses.protocol import Tools
from harnesses.tools import Tool
from prereg.records import iso
from referee.entrants.api.routes import ROUTES
from referee.entrants.api.server import EntrantApi
from referee.entrants.lobby import Lobby
from referee.entrants.problems import ProblemError
from referee.entrants.registry import BOUND, RETIRED, BoundEntrant, declaration
from referee.entrants.terms import EntrantLimits
from referee.entrants.turns import EntrantTurns
from referee.store import Store
from referee.store.rows import select
from referee.store.tables import ClosingRow, RecordRow, RunRow, WindowRow

REQUEST = Tool(bridge.TOOL, bridge.DESCRIPTION, bridge.Request, max_calls=100)


class OneRunLobby(Lobby):
    """Leads any key to one existing run, and stores nothing."""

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
        (row,) = await self.read(lambda connection: select(connection, WindowRow, window_id=window_id))
        free = not any(one.runs for one in self.registry.entrants.values())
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
        record = RecordRow(number=0, time=now, kind=kind, subject=key, body=body, previous="", digest="")
        self.registry.apply([record])


class _TrialTurns(EntrantTurns):
    async def result(self, entrant: BoundEntrant, run: RunRow) -> Json:
        """The run's result. The bot sees it as ended after the last turn, though the window closes later."""
        return await super().result(entrant, run) | {"ended": self._ended(run)}


class TrialApi:
    """A turn runner on the window's side, and a signing client on the bot's."""

    def __init__(self, lobby: OneRunLobby, entrant_turns: EntrantTurns, client: EntrantClient) -> None:
        self._registry, self._entrant_turns, self._client = lobby.registry, entrant_turns, client
        self.key = client.key.id

    @property
    def bound(self) -> bool:
        return self.key in self._registry.entrants

    @property
    def joined(self) -> bool:
        return self.bound and bool(self._registry.entrants[self.key].runs)

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        """Any `usage` in a posted decision is dropped: the bot's bill is known from its own runner."""
        answer = await self._entrant_turns.runner.take(setup, turn, grant, tools)
        return answer.model_copy(update={"model_calls": []})

    async def request(self, asked: bridge.Request) -> Json:
        """The reply also names the operation that was reached, which verifiers go by."""
        reply = await bridge.send(self._client, asked)
        if reply.get("status", 0) >= 500:
            raise MarketOutageError("the entrants' API failed")  # An outage, not a bot error.
        path = "/" + re.split("[?#]", asked.path.removeprefix(self._client.url))[0].lstrip("/")
        for route in ROUTES:
            if route.method == asked.method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route.path), path):
                return reply | {"operation": route.handler.__name__}
        return reply

    def end(self, window_id: str) -> None:
        """Let the bot see that no turn is left."""
        closing = [ClosingRow(window_id=window_id, time=datetime.now(UTC), state="closed")]
        self._registry.apply(closing)
        self._entrant_turns.on_rows(closing)


@asynccontextmanager
async def open_trial_api(store: Store, run: RunRow) -> AsyncIterator[TrialApi]:
    """Serve the API for one trial, on loopback. The key is not added to the home's registry of entrants."""
    lobby = OneRunLobby(store, run)
    entrant_api = EntrantApi(lobby, turns=_TrialTurns(lobby))
    async with entrant_api.serving() as url, EntrantClient(url, Key()) as client:
        yield TrialApi(lobby, entrant_api.entrant_turns, client)
