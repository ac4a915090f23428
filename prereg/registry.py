"""Reads each registered test, and all that has happened to it, from the record log."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from prereg.records import Connection, Record, iso, records
from prereg.registration import MATERIAL, Registration, RegistrationChange, changes, document_sha256

FREEZE, DEVIATION, CORRECTION, PAUSED, RESUMED, ENDED, ABANDONED = KINDS = (
    "freeze",
    "deviation",
    "correction",
    "test_paused",
    "test_resumed",
    "test_ended",
    "test_abandoned",
)
_CORRECTABLE = re.compile(
    r"profile_sha256|random_setup_id|setups\..+\.(harness_sha256|(file|prompt)_hashes\..+)"
)


@dataclass(frozen=True, slots=True)
class Deviation:
    """A dated change to a test: its authors' own, or a correction to the referee."""

    record: Record
    registration: Registration
    """The registration that applies from this record on."""
    changes: list[RegistrationChange]

    @property
    def parts(self) -> list[str]:
        """The material parts touched: those that differ in the documents, and any that the author names."""
        touched = {self.record.body.get("affects")} | {
            change.part
            for change in self.changes
            if not (
                self.record.kind == CORRECTION and (_CORRECTABLE.fullmatch(change.key) or _respelt(change))
            )
        }
        return [part for part in MATERIAL if part in touched]

    def to_json(self) -> dict[str, Any]:
        return {
            "time": iso(self.record.time),
            **{key: self.record.body[key] for key in ("author", "reason", "windows_seen")},
            "changes": [str(change) for change in self.changes],
            "affects": self.parts,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class RegisteredTest:
    freeze: Record
    frozen: Registration
    amendments: list[Deviation]
    """Its deviations and corrections, in order."""
    pauses: list[Record]
    paused: list[str]
    """Why no window opens now; empty if it is not paused."""
    ending: Record | None
    """The record that ended or abandoned it, and revealed the secret behind its seeds."""

    @property
    def sha256(self) -> str:
        return self.freeze.subject

    @property
    def intact(self) -> bool:
        return document_sha256(self.freeze.body["registration"]) == self.sha256

    @property
    def corrections(self) -> list[Deviation]:
        """The corrections to the referee. One that changes more than hashes is treated as a deviation."""
        return [one for one in self.amendments if one.record.kind == CORRECTION and not one.parts]

    @property
    def deviations(self) -> list[Deviation]:
        return [one for one in self.amendments if one.record.kind == DEVIATION or one.parts]

    @property
    def corrections_known(self) -> set[str]:
        """The names of the corrections that were in force at its freeze, or that it has a record of."""
        bodies = [self.freeze.body, *(one.record.body for one in self.amendments)]
        return {name for body in bodies for name in body.get("corrections", ())}

    @property
    def versions(self) -> list[Registration]:
        return [self.frozen, *(one.registration for one in self.amendments)]

    @property
    def current(self) -> Registration:
        return self.versions[-1]

    @property
    def abandoned(self) -> bool:
        return self.ending is not None and self.ending.kind == ABANDONED

    def in_force(self, record: int) -> Registration:
        """The version of the registration that applied when that record was made."""
        return self.versions[sum(one.record.number < record for one in self.amendments)]


def registered_tests(connection: Connection) -> list[RegisteredTest]:
    """Every test ever frozen, oldest first."""
    histories: dict[str, list[Record]] = defaultdict(list)
    for record in records(connection, KINDS):
        histories[record.subject].append(record)
    return [_test(history) for history in histories.values() if history[0].kind == FREEZE]


def _respelt(change: RegistrationChange) -> bool:
    """Whether a model's setting has kept its value and changed only its spelling, as "0.2" to 0.2."""
    if not re.fullmatch(r"setups\..+\.settings\.\w+", change.key):
        return False
    if change.after is None:
        return bool(change.before == {})
    kind: type = float if isinstance(change.before, str) and "." in change.before else type(change.after)
    try:
        return bool(TypeAdapter(kind).validate_python(change.before) == change.after)
    except ValueError:
        return False


def _test(history: list[Record]) -> RegisteredTest:
    frozen = current = Registration.model_validate(history[0].body["registration"])
    amendments = []
    for record in (one for one in history if one.kind in (DEVIATION, CORRECTION)):
        document = record.body["registration"]
        amended = current if document is None else Registration.model_validate(document)
        amendments.append(Deviation(record, amended, changes(current, amended)))
        current = amended
    ending = next((one for one in history if one.kind in (ENDED, ABANDONED)), None)
    switches = [one for one in history if one.kind in (PAUSED, RESUMED)]
    paused = ending is None and switches and switches[-1].kind == PAUSED
    return RegisteredTest(
        freeze=history[0],
        frozen=frozen,
        amendments=amendments,
        pauses=[one for one in switches if one.kind == PAUSED],
        paused=switches[-1].body["reasons"] if paused else [],
        ending=ending,
    )
