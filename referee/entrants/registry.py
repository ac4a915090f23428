"""Who the entrants are and which runs are theirs, computed from the store's rows."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import Harness, Manifest, Setup
from prereg.records import iso
from referee.core.errors import InputError
from referee.core.replies import Invitation, RetiredKey
from referee.core.text import clean
from referee.store import Store, queries
from referee.store.rows import Row, select
from referee.store.tables import ClosingRow, InvitationRow, RecordRow, RunRow, WindowRow

BOUND, RETIRED = "entrant_bound", "entrant_retired"
SHORT_KEY = 12


@dataclass
class BoundEntrant:
    """A bound key. It has one record for each harness that it declared; the last is in force."""

    key: str
    declarations: list[RecordRow] = field(default_factory=list)
    runs: list[RunRow] = field(default_factory=list)

    @property
    def declared(self) -> Json:
        return self.declarations[-1].body

    @property
    def label(self) -> str:
        """Its runs' name. No name that an entrant chooses can pass for another's."""
        return f"{self.declared['name']} (self-run {self.key[:SHORT_KEY]})"


class EntrantRegistry:
    def __init__(self) -> None:
        self.entrants: dict[str, BoundEntrant] = {}
        self.retired: dict[str, RecordRow] = {}
        self.by_setup: dict[str, BoundEntrant] = {}
        self.runs: dict[str, RunRow] = {}
        self.exams: dict[str, datetime] = {}
        """When each exam was scheduled, by its window."""
        self.ended: set[str] = set()

    def load(self, connection: DuckDBPyConnection) -> Self:
        self.apply(queries.records_of_kind(connection, BOUND, RETIRED))
        self.apply(queries.entrants_rows(connection))
        return self

    def apply(self, rows: Iterable[Row]) -> None:
        """Take in rows that are committed."""
        for row in rows:
            match row:
                case RecordRow() if row.kind == BOUND:
                    entrant = self.entrants.setdefault(row.subject, BoundEntrant(row.subject))
                    entrant.declarations.append(row)
                    self.by_setup[row.body["setup_id"]] = entrant
                case RecordRow() if row.kind == RETIRED:
                    self.retired.setdefault(row.subject, row)
                case WindowRow() if row.purpose == "exam":
                    self.exams[row.window_id] = row.scheduled_at
                case RunRow() if row.setup_id in self.by_setup:
                    self.by_setup[row.setup_id].runs.append(row)
                    self.runs[row.run_id] = row
                case ClosingRow():
                    self.ended.add(row.window_id)

    @property
    def invited(self) -> dict[str, str]:
        """The key that used each invitation, by the invitation's digest."""
        used = ((one.declarations[0].body["invitation_sha256"], key) for key, one in self.entrants.items())
        return {invitation: key for invitation, key in used if invitation}

    def describe(self, entrant: BoundEntrant) -> Json:
        retired = self.retired.get(entrant.key)
        return {
            "key": entrant.key,
            **{name: entrant.declared[name] for name in ("name", "model", "harness_sha256", "setup_id")},
            "bound_at": iso(entrant.declarations[0].time),
            "retired_at": iso(retired.time) if retired else None,
            "runs": [self.describe_run(run) for run in entrant.runs],
        }

    def describe_run(self, run: RunRow) -> Json:
        return {
            "run": run.run_id,
            "window": run.window_id,
            "purpose": "exam" if run.window_id in self.exams else "window",
            "ended": run.window_id in self.ended,
        }


def remote_setup(key: str, declared_sha256: str, manifest: Manifest, model: str | None) -> Setup:
    """An entrant's setup. Its hash covers the key, so two keys never share a setup, a pass or a board row."""
    identity = {"key": key, "declared_harness_sha256": declared_sha256}
    harness = Harness.from_files(manifest, {"entrant.json": json.dumps(identity).encode()})
    return Setup(harness=harness, model=model, settings=identity)


def declaration(setup: Setup, invitation_sha256: str | None) -> Json:
    """The body of a key's record."""
    return {
        "name": setup.harness.name,
        "model": setup.model,
        "harness_sha256": setup.settings["declared_harness_sha256"],
        "setup_id": setup.id,
        "invitation_sha256": invitation_sha256,
    }


def invitation_digest(code: str) -> str:
    return hashlib.sha256(code.strip().encode(errors="replace")).hexdigest()


async def invite(store: Store, note: str, lasts: timedelta) -> Invitation:
    """A code that binds one key. Only its digest is kept."""
    code, now = f"inv-{secrets.token_hex(16)}", datetime.now(UTC)
    row = InvitationRow(
        code_sha256=invitation_digest(code), note=clean(note), created_at=now, expires_at=now + lasts
    )
    await store.append(row)
    return {"invitation": code, "note": row.note, "expires_at": iso(row.expires_at)}


async def retire(store: Store, key: str, reason: str, by: str) -> RetiredKey:
    """End a key for good, by its first digits or all of them. Its runs stay as they are."""
    registry, key = await store.read(EntrantRegistry().load), key.strip().lower()
    found = [whole for whole in registry.entrants if whole.startswith(key)] if len(key) >= 6 else []
    if len(found) != 1:
        raise InputError(f"`{clean(key, 70)}` names no one key; copy it from `referee entrant list`")
    record = registry.retired.get(found[0]) or await store.record(
        RETIRED, found[0], {"reason": clean(reason, 500), "by": by}
    )
    reason, by = record.body["reason"], record.body["by"]
    return {"key": record.subject, "retired_at": iso(record.time), "reason": reason, "by": by}


def listing(connection: DuckDBPyConnection) -> Json:
    """What the operator sees: every entrant, and the invitations that can still be used."""
    registry, now = EntrantRegistry().load(connection), datetime.now(UTC)
    invitations, used = select(connection, InvitationRow), registry.invited
    notes = {used[one.code_sha256]: one.note for one in invitations if one.code_sha256 in used}
    return {
        "entrants": [
            registry.describe(one) | {"note": notes.get(key)} for key, one in registry.entrants.items()
        ],
        "invitations": [
            {"note": one.note, "expires_at": iso(one.expires_at)}
            for one in sorted(invitations, key=lambda one: one.created_at)
            if one.code_sha256 not in used and one.expires_at > now
        ],
    }
