"""Opens a home, a dataset or an export, and puts it through every check that it allows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice, zip_longest
from pathlib import Path

import duckdb
from cryptography.x509 import Certificate
from duckdb import DuckDBPyConnection

from canonical import Json
from referee.core.errors import InputError
from referee.home import Home
from referee.receipts import KeptReceipt
from referee.store import connect, queries
from referee.store.copying import RESTORED
from referee.store.damage import naming_damage
from referee.store.published import blank_store, load_dataset, load_export, published, read_document
from referee.store.rows import first, select
from referee.store.schema import forbid_other_files
from referee.store.tables import RecordRow, WindowRow
from referee.verify.audit import Audit, Passed
from referee.verify.books import check_books
from referee.verify.orders import check_orders
from referee.verify.receipts import check_receipts
from referee.verify.seals import WindowCheck, check_nothing_missing, check_record_log, check_setups
from referee.verify.stamps import StampCheck
from reports import dataset, export
from reports.proved import proved_by_run
from reports.public import Public

HomeReader = Callable[[Home], AbstractContextManager[DuckDBPyConnection]]
"""Gives a view of a home's store, whether or not a referee is running there."""

_MOST_DIFFERENCES = 20
_ABSENT = "absent"


@contextmanager
def verify(
    path: Path,
    reading: HomeReader,
    *,
    head: str | None = None,
    since: Passed | None = None,
    progress: Callable[[int, int], object] = lambda *_: None,
    roots: Sequence[Certificate] | None = None,
    receipts: Sequence[KeptReceipt] = (),
) -> Iterator[tuple[Audit, DuckDBPyConnection]]:
    """Check what is at `path`, and keep its rows open for a check against a node.

    `head` is a record's digest that was saved earlier. What cannot be read at all raises InputError.
    `since` is an earlier check: the windows that were sealed by then are left out, unless a stamp came later.
    `roots` are the timestamp authorities to trust. `receipts` are held against the turns.
    """
    head = saved_digest(head)
    with _opened(path, reading) as (audit, connection):
        forbid_other_files(connection)
        with audit.reading("the store"):
            _check_rows(connection, audit, head, since, progress, roots)
        check_receipts(connection, audit, receipts)
        if audit.only_run and audit.unsealed:
            audit.fail(f"run {audit.only_run}", "its window was open, so nothing seals it; export it again")
        yield audit, connection


def saved_digest(head: str | None) -> str | None:
    """A head as it was pasted, in the form in which it is stored."""
    head = head and head.strip().lower().removeprefix("0x")
    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head):
        raise InputError("`--head` takes a record's whole digest, 64 hex digits")
    return head


def _check_rows(
    connection: DuckDBPyConnection,
    audit: Audit,
    head: str | None,
    since: Passed | None,
    progress: Callable[[int, int], object],
    roots: Sequence[Certificate] | None = None,
) -> None:
    stamped = audit.stamp_counts = queries.stamp_counts(connection)
    passed = first(connection, RecordRow, digest=since.head) if since else None
    # After a restore, the rows are another copy than the one that passed.
    restores = queries.records_of_kind(connection, RESTORED) if passed else []
    if since and passed and all(restore.number <= passed.number for restore in restores):
        again = [subject for subject, _ in stamped.items() ^ since.stamp_counts.items()]
        windows, audit.checked_before, start = queries.windows_after(connection, passed.number, again)
    else:
        windows, start = select(connection, WindowRow), None
    records = check_record_log(connection, audit, head, start if audit.checked_before else None)
    check_nothing_missing(connection, audit, records)
    check_setups(connection, audit)
    stamps = StampCheck(connection, audit, roots)
    stamps.check_freezes()
    for done, row in enumerate(windows):
        progress(done, len(windows))
        with audit.reading(f"window {row.window_id}"):
            window = WindowCheck(connection, audit, records, row)
            if not window.withheld:
                check_books(connection, audit, window)
                check_orders(connection, audit, window)
                _check_proofs(connection, audit, window)
            window.check()
            if row.window_id in stamped:
                stamps.check_window(window)


def _check_proofs(connection: DuckDBPyConnection, audit: Audit, window: WindowCheck) -> None:
    audit.grades |= proved_by_run(connection, [run.run_id for run in window.checked_runs])
    if queries.proof_subjects(connection, window.row.window_id):
        # The EVM is slow to import.
        from referee.verify.proofs import check_proofs

        check_proofs(connection, audit, window)


@contextmanager
def _opened(path: Path, reading: HomeReader) -> Iterator[tuple[Audit, DuckDBPyConnection]]:
    home = Home(path.absolute())
    if home.store.is_file() or (path.is_file() and path.suffix == ".duckdb"):
        with (
            reading(home) if path.is_dir() else _store_file(path) as connection,
            naming_damage(home.store if path.is_dir() else path),
        ):
            # A view or a macro in an untrusted file could replace one of our tables or functions.
            for name in queries.views_and_macros(connection):
                raise InputError(f"{path}: defines the view or macro {name!r}, which no referee makes")
            yield Audit("home", str(path)), connection
    elif (path / dataset.MANIFEST).is_file():
        with blank_store() as connection:
            audit = Audit("dataset", str(path))
            for problem in load_dataset(connection, path):
                audit.fail("the dataset", problem)
            yield audit, connection
    elif path.is_file() or (path / export.DOCUMENT).is_file():
        with blank_store() as connection:
            yield _open_export(connection, path), connection
    elif path.exists():
        files = f"{home.store.name}, {dataset.MANIFEST} or {export.DOCUMENT}"
        raise InputError(f"{path}: holds no {files}; give a home, a dataset or a run's export")
    else:
        raise InputError(f"{path}: there is no such file or folder")


def _store_file(path: Path) -> DuckDBPyConnection:
    try:
        return connect(path, read_only=True)
    except (duckdb.Error, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not a referee's store: {error}") from None


def _open_export(connection: DuckDBPyConnection, path: Path) -> Audit:
    """Load an export's rows, export them again, and compare: that checks every derived figure."""
    file = path / export.DOCUMENT if path.is_dir() else path
    document = read_document(file, export.FORMAT, export.VERSION)
    run_id = document.get("run")
    if not isinstance(run_id, str) or not run_id:
        raise InputError(f"{file}: `run` is missing or is not text")
    load_export(connection, document, str(file))
    audit, subject = Audit("export", str(path), only_run=run_id), f"run {run_id}"
    with audit.reading(subject), published(connection) as public:
        again = export.run_export(public, run_id)
        if document["version"] == 1:
            again = export.as_format_1(public, again)
        for where, found, expected in islice(_differences("", document, again), _MOST_DIFFERENCES):
            audit.fail(subject, f"`{where.lstrip('.')}` is {_brief(found)}; its rows give {_brief(expected)}")
        if path.is_dir():
            _compare_sheets(audit, subject, path, public, again)
    return audit


def _compare_sheets(audit: Audit, subject: str, folder: Path, public: Public, document: Json) -> None:
    for table in ("run", *export.run_tables(public)):
        if (folder / (name := f"{table}.csv")).is_file():
            with (folder / name).open(encoding="utf-8", errors="replace") as file:
                header = file.readline(10_000)
                # A sheet of an earlier version lacks the columns that were added since.
                only = header.strip().split(",") if document["version"] < export.VERSION else None
                text = export.export_csv(public, document, table, only)
                found = header + file.read(len(text) + 1000)
            lines = enumerate(zip_longest(found.split("\n"), text.split("\n")), 1)
            for number, _ in islice((line for line in lines if line[1][0] != line[1][1]), 1):
                audit.fail(subject, f"line {number} of {name} is not what {export.DOCUMENT} gives")


def _differences(where: str, found: object, expected: object) -> Iterator[tuple[str, object, object]]:
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in expected | found:
            # An export made before a table or a nullable column was added lacks it.
            if key in found or expected[key] not in (None, []):
                yield from _differences(f"{where}.{key}", found.get(key, _ABSENT), expected.get(key, _ABSENT))
    elif isinstance(found, list) and isinstance(expected, list):
        for index, pair in enumerate(zip_longest(found, expected, fillvalue=_ABSENT)):
            yield from _differences(f"{where}[{index}]", *pair)
    elif found != expected or isinstance(found, bool) != isinstance(expected, bool) or found is _ABSENT:
        yield where, found, expected


def _brief(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "null" if value is None else str(value)[:120]
