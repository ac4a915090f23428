"""Holds the receipts that an entrant kept against the record."""

import json
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from referee.core.errors import InputError
from referee.core.text import clean
from referee.receipts import KEY_RECORD, KeptReceipt, facts
from referee.store import queries
from referee.store.rows import first
from referee.store.tables import ClosingRow, RunRow, TurnRow
from referee.verify.audit import Audit, SubjectCheck


def check_receipts(connection: DuckDBPyConnection, audit: Audit, receipts: Sequence[KeptReceipt]) -> None:
    for run_id in sorted({receipt.signed.run for receipt in receipts}):
        if audit.only_run not in (None, run_id):
            raise InputError(f"a receipt is of run {clean(run_id)}, and this export is of another run")
        run = first(connection, RunRow, run_id=run_id)
        if run and audit.source != "home" and not first(connection, ClosingRow, window_id=run.window_id):
            raise InputError(f"the turns of run {clean(run_id)} are not public until its window has ended")
    for receipt in receipts:
        subject = f"run {receipt.signed.run}, receipt of turn {receipt.signed.turn}"
        with audit.reading(subject):
            _check(connection, SubjectCheck(audit, subject), receipt)
    audit.receipts = len(receipts)


def _check(connection: DuckDBPyConnection, check: SubjectCheck, receipt: KeptReceipt) -> None:
    signed = receipt.signed
    if not signed.holds:
        check.fail("its signature does not hold, so it says nothing about the record")
        return
    if (run := first(connection, RunRow, run_id=signed.run)) is None:
        check.fail(f"the record has no such run; the receipt is signed by the key {signed.key}")
        return
    records = queries.records_of_kind(connection, KEY_RECORD, subject=run.window_id)
    if all(record.body["key"] != signed.key for record in records):
        check.fail(f"no record names its key {signed.key}: the receipt or the record log is forged")
    elif (turn := first(connection, TurnRow, run_id=signed.run, turn=signed.turn)) is None:
        check.fail("the referee signed for this turn, and the record does not have it")
    else:
        for name, value in facts(turn).items():
            check.expect(f"the record's `{name}`", value, getattr(signed, name), "the referee signed")
        if receipt.sent is not None:
            stored = json.loads(turn.reply or "null")
            check.expect("the record's reply", stored, receipt.sent, "the entrant says that it sent")
