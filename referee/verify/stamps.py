"""Checks each timestamp against its authority and the rows, and finds how late each decision was stamped."""

from collections.abc import Sequence
from datetime import UTC, datetime

from cryptography.x509 import Certificate
from duckdb import DuckDBPyConnection

from prereg.records import iso
from referee.stamps import tokens
from referee.store import queries
from referee.store.rows import first, select
from referee.store.tables import OrderEventRow, OrderRow, RecordRow, StampRow, TurnRow
from referee.verify.audit import Audit, Stamped
from referee.verify.seals import WindowCheck

_RECORDS = {
    "freeze": ("freeze",),
    "turns": ("window_scheduled", "window_opened"),
    "close": ("window_closed",),
}


class StampCheck:
    """Without `roots`, a stamp is checked against the roots that the operator stored with it."""

    def __init__(
        self, connection: DuckDBPyConnection, audit: Audit, roots: Sequence[Certificate] | None
    ) -> None:
        self._connection, self._audit, self._roots = connection, audit, roots
        audit.authority_given = roots is not None

    def check_freezes(self) -> None:
        """Also fails the stamps whose window is not here."""
        for stamp in queries.stamps_of_no_window(self._connection):
            if stamp.kind != "freeze":
                self._audit.fail(_name(stamp), "it is no freeze, and its window is missing")
            elif self._holds(stamp):
                opens_at = queries.first_opening(self._connection, stamp.subject)
                self._audit.stamps.append(Stamped("freeze", stamp.subject, None, *_when(stamp, opens_at)))

    def check_window(self, window: WindowCheck) -> None:
        audit, window_id, live = self._audit, window.row.window_id, window.row.clock == "wall"
        stamps = select(self._connection, StampRow, subject=window_id)
        turns = {
            (row.run_id, row.turn): row for row in select(self._connection, TurnRow, window_id=window_id)
        }
        earliest: dict[tuple[str, int], StampRow] = {}
        closes = []
        for stamp in sorted(filter(self._holds, stamps), key=lambda stamp: stamp.time):
            closes += [stamp] * (stamp.kind == "close")
            for run_id, number, digest in stamp.turns:
                if audit.only_run not in (None, run_id):
                    continue
                subject, turn = f"run {run_id}", turns.get((run_id, number))
                if turn is None:
                    audit.fail(subject, f"turn {number} is missing; {_name(stamp)} has it")
                elif tokens.turn_digest(turn) != digest:
                    audit.fail(subject, f"turn {number} is not the one that {_name(stamp)} has")
                else:
                    earliest.setdefault((run_id, number), stamp)
        for key, (landed, proved) in self._landings(window_id).items():
            if stamped := earliest.get(key):
                when = _when(stamped, landed if live else None)
                audit.stamps.append(Stamped("decision", *key, *when, proved))
            else:
                audit.stamps.append(Stamped("decision", *key, None, None, proved))
        if closes and window.closing:
            ended = window.closing.time if live else None
            audit.stamps.append(Stamped("close", window_id, None, *_when(closes[0], ended)))

    def _holds(self, stamp: StampRow) -> bool:
        audit, name, failures = self._audit, _name(stamp), len(self._audit.failures)
        with audit.reading(name):
            response, stored = tokens.from_token(stamp.token)
            try:
                time = tokens.signed_time(response, tokens.message(stamp), self._roots or stored)
            except tokens.StampError as error:
                whose = "the authority that you gave" if self._roots else "its authority"
                audit.fail(name, f"{whose} did not sign it: {error}")
                return False
            audit.expect(name, "`time`", iso(stamp.time), iso(time), "the authority signed")
            audit.authorities.update(map(tokens.describe, () if self._roots else stored))
            self._check_record(stamp)
        return len(audit.failures) == failures

    def _check_record(self, stamp: StampRow) -> None:
        audit, name = self._audit, _name(stamp)
        record = first(self._connection, RecordRow, number=stamp.record)
        if record is None:
            # An export's records begin after the freeze. The stamp's subject is the registration's hash.
            if not (audit.only_run and stamp.kind == "freeze"):
                audit.fail(name, f"it stamps record {stamp.record}, which is missing")
        elif record.subject != stamp.subject or record.kind not in _RECORDS[stamp.kind]:
            audit.fail(name, f"it stamps record {stamp.record}, which is {record.kind} {record.subject}")
        else:
            audit.expect(name, f"record {record.number}'s digest", record.digest, stamp.head, "it stamps")

    def _landings(self, window_id: str) -> dict[tuple[str, int], tuple[datetime, bool]]:
        """For each decision that had an order sent: its first landing, and whether all have proofs."""
        orders = {row.order_id: row for row in select(self._connection, OrderRow, window_id=window_id)}
        found: dict[tuple[str, int], tuple[datetime, bool]] = {}
        for event in select(self._connection, OrderEventRow, window_id=window_id, event="sent"):
            order, time = orders[event.order_id], (event.detail or {})["landing"]["time"]
            landed, key = datetime.fromtimestamp(time, UTC), (order.run_id, order.turn)
            earlier, proved = found.get(key, (landed, True))
            found[key] = min(landed, earlier), proved and (order.run_id, order.order_id) in self._audit.proved
        return dict(sorted(found.items()))


def _name(stamp: StampRow) -> str:
    return f"stamp {stamp.number} of {stamp.subject}"


def _when(stamp: StampRow, since: datetime | None) -> tuple[str, float | None]:
    return iso(stamp.time), round((stamp.time - since).total_seconds(), 3) if since else None
