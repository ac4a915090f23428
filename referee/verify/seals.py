"""Checks the record log, and that the rows are the ones that its records sealed."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from fractions import Fraction
from typing import TypeAlias

from duckdb import DuckDBPyConnection

from referee.core.hashing import derive_address, digest
from referee.core.rules import Rules
from referee.core.units import parse_number
from referee.networks import SANDBOX
from referee.store import queries
from referee.store.records import (
    DIGEST_VERSION,
    DIGEST_VERSIONS,
    GENESIS,
    record_digest,
    run_digests,
    window_digest,
)
from referee.store.rows import first, select
from referee.store.tables import (
    ClosingRow,
    HarnessRow,
    OpeningRow,
    RecordRow,
    RunRow,
    SetupRow,
    ViewRow,
    WindowRow,
)
from referee.verify.audit import Audit, SubjectCheck
from referee.window.setups import load_setup

Records: TypeAlias = Mapping[tuple[str, str], RecordRow]
"""The records that a window or a run has once each, by kind and subject."""

_ONCE = ("window_scheduled", "window_opened", "window_closed", "run_closed")


def check_record_log(
    connection: DuckDBPyConnection, audit: Audit, saved_head: str | None, start: int | None = None
) -> Records:
    """With `start`, the records before that one are taken as checked."""
    records = queries.records_from(connection, start) if start else select(connection, RecordRow)
    number, previous = 0, GENESIS
    # An export begins at its window's records.
    if (audit.only_run or start) and records and records[0].number > 1:
        number, previous = records[0].number - 1, records[0].previous
    once: dict[tuple[str, str], RecordRow] = {}
    for record in records:
        subject = f"record {record.number} ({record.kind} {record.subject})"
        if record.number != number + 1:
            audit.fail(subject, f"it follows record {number}: what lay between them is missing")
        else:
            audit.expect(subject, "`previous`", record.previous, previous, "the record before has the digest")
        with audit.reading(subject):
            audit.expect(subject, "`digest`", record.digest, record_digest(record), "its fields give")
        if record.kind in _ONCE and once.setdefault((record.kind, record.subject), record) is not record:
            audit.fail(subject, f"it repeats record {once[record.kind, record.subject].number}")
        number, previous = record.number, record.digest
    audit.checked["records"], audit.head = len(records), records[-1].digest if records else None
    if saved_head:
        _anchor(audit, records, saved_head)
    return once


def _anchor(audit: Audit, records: Sequence[RecordRow], saved_head: str) -> None:
    audit.anchor = next((record.number for record in records if record.digest == saved_head), None)
    if audit.anchor is None:
        cause = "the record log was cut short or rewritten, or this copy is older than that head"
        if audit.only_run:
            cause += ", or that head is older than the run's window"
        audit.fail("the chain", f"none of its {len(records)} records has the digest {saved_head}: {cause}")


def check_nothing_missing(connection: DuckDBPyConnection, audit: Audit, records: Records) -> None:
    """Each window that the record log names is here, and no row is of a run or a window that is not."""
    windows = queries.window_ids(connection)
    for (kind, window_id), record in records.items():
        if kind == "window_scheduled" and window_id not in windows and not audit.only_run:
            with audit.reading(f"window {window_id}"):
                runs = ", ".join(record.body["runs"])
                audit.fail(f"window {window_id}", f"is missing; record {record.number} scheduled it: {runs}")
    for table, owner, missing in () if audit.checked_before else queries.orphans(connection):
        audit.fail(f"{owner} {missing}", f"has rows in `{table}` and none in `{owner}s`")


def check_setups(connection: DuckDBPyConnection, audit: Audit) -> None:
    """Each harness and setup has the hash that names it."""
    harnesses = {row.harness_sha256: row for row in select(connection, HarnessRow)}
    # A harness's files are public only once it has played a window to its end.
    for row in select(connection, SetupRow) if audit.source == "home" else queries.played_setups(connection):
        subject = f"setup {row.setup_id}"
        with audit.reading(subject):
            stored, setup = harnesses[row.harness_sha256], load_setup(connection, row.setup_id)
            subject, harness = f"harness {stored.name} ({row.harness_sha256})", setup.harness
            if audit.expect(subject, "its hash", row.harness_sha256, harness.sha256, "its contents give"):
                audit.expect(subject, "its setup's id", row.setup_id, setup.id, "model and settings give")
            audit.expect(subject, "`prompt_hashes`", stored.prompt_hashes, harness.prompt_hashes, "they are")


def marked_at(opening: OpeningRow | None, closing: ClosingRow | None) -> datetime | None:
    """The time whose last block the closing marks are on. A stopped or late window has none."""
    on_time = closing and closing.state == "closed" and not closing.late
    return opening.closes_at if opening and on_time else None


class WindowCheck(SubjectCheck):
    """One window's rows against its records."""

    def __init__(
        self, connection: DuckDBPyConnection, audit: Audit, records: Records, row: WindowRow
    ) -> None:
        super().__init__(audit, f"window {row.window_id}")
        self._connection, self._records, self.row = connection, records, row
        self.opening = first(connection, OpeningRow, window_id=row.window_id)
        self.closing = first(connection, ClosingRow, window_id=row.window_id)
        self.runs = select(connection, RunRow, window_id=row.window_id)
        self.checked_runs = [run for run in self.runs if audit.only_run in (None, run.run_id)]
        self.withheld = self.closing is None and audit.source != "home"

    def check(self) -> None:
        for step in (self._schedule, self._market, self._seed, self._opening, self._views, self._seals):
            with self.audit.reading(self.subject):
                step()

    def _record(self, kind: str, table: str, stored: bool) -> RecordRow | None:
        """The record of this kind, if both it and its row are there. One without the other fails."""
        record = self._records.get((kind, self.row.window_id))
        if record and not stored:
            self.fail(f"its row in `{table}` is missing; see record {record.number}")
        elif stored and not record:
            self.fail(f"it has a row in `{table}` and no {kind} record")
        return record if stored else None

    def _agree(self, record: RecordRow, found: Mapping[str, object]) -> None:
        for key, value in found.items():
            self.expect(f"`{key}`", value, record.body[key], f"record {record.number} has")

    def _schedule(self) -> None:
        row, audit = self.row, self.audit
        self.expect("`rules_sha256`", row.rules_sha256, digest(row.rules), "its rules give")
        if not (record := self._record("window_scheduled", "windows", True)):
            return
        terms = {key: getattr(row, key) for key in ("network", "purpose", "registration", "rules_sha256")}
        self._agree(record, terms | {"planned_at": row.planned_at.isoformat()})
        found, listed = {run.run_id: run.setup_id for run in self.runs}, record.body["runs"] | self._joined()
        for run_id in sorted(found.keys() | listed.keys()):
            subject, source = f"run {run_id}", f"record {record.number}"
            if run_id not in found:
                audit.fail(subject, f"is missing; {source} scheduled it in window {row.window_id}")
            elif run_id not in listed:
                audit.fail(subject, f"is not among the runs that {source} scheduled")
            else:
                audit.expect(subject, "`setup_id`", found[run_id], listed[run_id], f"{source} has")

    def _market(self) -> None:
        """A sandbox must not pass for a live chain, nor a live chain hide its delays on the virtual clock."""
        row = self.row
        if row.profile is None:
            network = row.network if row.recording else SANDBOX
            expected, whose = {"sandbox": True, "network": network}, "a private sandbox has"
        else:
            expected, whose = {"clock": "wall", "fills": "paper"}, "a window with a profile has"
            expected |= {
                "sandbox": row.profile.get("sandbox", False),
                "network": row.profile.get("name", row.network),
            }
        found = vars(row) | {"fills": row.rules.get("fills", "paper")}
        for key, value in expected.items():
            self.expect(f"`{key}`", found[key], value, whose)
        claims_real = row.market_kind == "live" or (row.market_kind == "recorded" and not row.recording)
        if row.sandbox and claims_real:
            self.fail(f"`market_kind` is {row.market_kind}, and its market is invented")

    def _joined(self) -> dict[str, str]:
        """The setups of the runs that entrants added, which they can do only before the opening."""
        opened, runs = self._records.get(("window_opened", self.row.window_id)), dict[str, str]()
        for record in queries.records_of_kind(self._connection, "run_joined", subject=self.row.window_id):
            if opened and record.number > opened.number:
                self.fail(f"record {record.number} adds a run after the opening")
            runs |= record.body["runs"]
        return runs

    def _seed(self) -> None:
        if self.withheld:
            return
        row = self.row
        if record := self._records.get(("window_scheduled", row.window_id)):
            self._agree(record, {"seed_sha256": digest([row.window_id, str(row.seed)])})
        for run in self.runs:
            wallet = derive_address(row.seed, run.position)
            if not self.audit.expect(f"run {run.run_id}", "`wallet`", run.wallet, wallet, "the seed gives"):
                return

    def _opening(self) -> None:
        opening, record = self.opening, self._record("window_opened", "openings", self.opening is not None)
        if opening is None:
            return
        stake = int(parse_number(self.row.rules["stake_usd"]) / Fraction(opening.eth_usd) * 10**18)
        self.expect("`stake_wei`", opening.stake_wei, stake, "rules and price give")
        closes_at = opening.opens_at + Rules.model_validate(self.row.rules).duration
        self.expect("`closes_at`", opening.closes_at, closes_at, "its duration gives")
        if record:
            block = {"block": opening.block, "block_hash": opening.block_hash}
            self._agree(record, block | {"stake_wei": str(opening.stake_wei)})

    def _views(self) -> None:
        for view in select(self._connection, ViewRow, window_id=self.row.window_id):
            self.expect("a view's digest", view.view_sha256, digest(view.body), "its body gives")

    def _seals(self) -> None:
        window_id, audit = self.row.window_id, self.audit
        record = self._record("window_closed", "closings", self.closing is not None)
        if self.closing is None:
            audit.unsealed.append(window_id)
            return
        audit.checked["windows"] += 1
        version = record.body["version"] if record else DIGEST_VERSION
        if version not in DIGEST_VERSIONS:
            self.fail(f"its seal has digest version {version!r:.20}, which this referee lacks")
            return
        if record:
            self._agree(record, {"state": self.closing.state})
            self._sealed(self.subject, record, window_digest(self._connection, window_id, version))
            if audit.anchor is not None and record.number > audit.anchor:
                audit.unanchored.append(window_id)
        for run_id, found in run_digests(self._connection, window_id, version).items():
            if audit.only_run not in (None, run_id):
                continue
            seal = self._records.get(("run_closed", run_id))
            if seal is None or (record and seal.number > record.number):
                audit.fail(f"run {run_id}", "no run_closed record sealed it before its window was")
            else:
                self._sealed(f"run {run_id}", seal, found)

    def _sealed(self, subject: str, record: RecordRow, found: str) -> None:
        what = "a row was changed, added or removed after the close: the rows' digest"
        self.audit.expect(subject, what, found, record.body["digest"], f"record {record.number} sealed")
