"""Brings a copy of a store up to date. Rows never change, so the copy needs only the rows that it lacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from prereg.stored_windows import one_of
from referee.core.errors import InputError
from referee.store.rows import Row
from referee.store.schema import ROW_GROUP, connect, literal
from referee.store.tables import TABLES

Progress = Callable[[int, int], object]
"""Is told how many windows are done, and how many there are to do."""

RESTORED = "restored"
"""The kind of record that a restore adds, so that the public record shows where history may be missing."""
MOST_IN_PLACE = 100
"""The most windows in one transaction, whose keys must all fit in memory."""
_WINDOWS_A_STATEMENT = 5


def update_copy(source: DuckDBPyConnection, path: Path, progress: Progress) -> int | None:
    """Add to an earlier copy, in one transaction. Returns how many windows, or None if it must be made again.

    That is so if they are too many, or after a restore: the copy may hold rows of an open window that the
    store has lost, and has since written differently.
    """
    with _attached(source, path):
        query = """SELECT count(*) FROM (FROM backup.records ORDER BY number DESC LIMIT 1)
            ANTI JOIN records USING (number, digest)"""
        if source.execute(query).fetchall()[0][0]:
            raise _not_a_copy(path, "records")
        query = "SELECT 1 FROM records WHERE kind = ? AND number > (SELECT count(*) FROM backup.records)"
        restored = source.execute(query, [RESTORED]).fetchall()
        if restored or len(windows := _windows_to_copy(source)) > MOST_IN_PLACE:
            return None
        with _transaction(source):
            _copy_windows(source, windows, lambda done: progress(done, len(windows)))
            _copy_the_rest(source, path)
    return len(windows)


def make_copy(source: DuckDBPyConnection, path: Path, progress: Progress) -> int:
    """Copy all of a store to a new file, which is whole only once this returns. Returns how many windows."""
    with _attached(source, path):
        windows = _windows_to_copy(source)
        for start in range(0, len(windows), _WINDOWS_A_STATEMENT):
            with _transaction(source):
                batch = windows[start : start + _WINDOWS_A_STATEMENT]
                _copy_windows(source, batch, lambda _: None)
            progress(start + len(batch), len(windows))
        _copy_the_rest(source, path)
    return len(windows)


@contextmanager
def _attached(source: DuckDBPyConnection, path: Path) -> Iterator[None]:
    connect(path).close()  # This creates its tables, or brings them to this format.
    source.execute(f"ATTACH {literal(path)} AS backup (TYPE duckdb, READ_WRITE, ROW_GROUP_SIZE {ROW_GROUP})")
    try:
        yield
        source.execute("CHECKPOINT backup")
    finally:
        source.execute("DETACH backup")


@contextmanager
def _transaction(source: DuckDBPyConnection) -> Iterator[None]:
    source.begin()
    try:
        yield
    except BaseException:
        source.rollback()
        raise
    source.commit()


def _windows_to_copy(source: DuckDBPyConnection) -> list[str]:
    query = (
        "SELECT window_id FROM windows ANTI JOIN backup.closings USING (window_id) ORDER BY scheduled_at, 1"
    )
    return [window_id for (window_id,) in source.execute(query).fetchall()]


def _copy_windows(source: DuckDBPyConnection, windows: Sequence[str], done: Callable[[int], object]) -> None:
    for start in range(0, len(windows), _WINDOWS_A_STATEMENT):
        batch = windows[start : start + _WINDOWS_A_STATEMENT]
        runs = source.execute("SELECT run_id FROM runs WHERE window_id IN ?", [batch]).fetchall()
        owners = {"window_id": batch, "run_id": [run_id for (run_id,) in runs]}
        for kind in TABLES:
            owner = next((name for name in owners if any(c.name == name for c in kind.columns)), None)
            if owner and (ids := owners[owner]):
                _copy_missing(source, kind, owner, ids)
        done(start + len(batch))


def _copy_the_rest(source: DuckDBPyConnection, path: Path) -> None:
    """Copy the rows that belong to no window. Every table must then be as long as its source."""
    for kind in TABLES:
        lacking = f"SELECT (SELECT count(*) FROM {kind.table}) - (SELECT count(*) FROM backup.{kind.table})"
        if (rows := source.execute(lacking).fetchall()[0][0]) and rows != _copy_missing(source, kind):
            raise _not_a_copy(path, kind.table)


def _copy_missing(
    source: DuckDBPyConnection, kind: type[Row], owner: str = "", ids: Sequence[str] | None = None
) -> int:
    where, parameters = one_of(owner, ids)
    key = ", ".join(f'"{name}"' for name in kind.key)
    query = f"""INSERT INTO backup.{kind.table} BY NAME SELECT * FROM (FROM {kind.table} WHERE {where})
        ANTI JOIN (SELECT {key} FROM backup.{kind.table} WHERE {where}) USING ({key})"""
    return int(source.execute(query, parameters).fetchall()[0][0])


def _not_a_copy(path: Path, table: str) -> InputError:
    return InputError(f"{path}: is there already, with `{table}` that this home lacks; choose another folder")
