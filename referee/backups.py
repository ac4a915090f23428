"""Backs a home up, and restores one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from canonical import Json
from referee.core.errors import InputError, RefereeError
from referee.home import Home
from referee.store import connect, queries
from referee.store.copying import RESTORED, Progress, make_copy, update_copy
from referee.store.damage import (
    CommitNote,
    DamageError,
    commit_note_path,
    is_damage,
    log_path,
    naming_damage,
    notice_path,
    read_every_block,
)
from referee.store.records import append_records
from referee.store.rows import first
from referee.store.tables import RecordRow


def back_up(source: DuckDBPyConnection, home: Home, target: Home, progress: Progress, *, full: bool) -> Json:
    """Make `target` a copy of the home that `source` reads. An earlier backup there gets only what is new."""
    if target.store.exists() and (
        commit_note_path(target.store).exists() or target.store.samefile(home.store)
    ):
        raise InputError(f"{target.store}: is there already, and is in use as a home; choose another folder")
    with target.writing(), _naming_failures(target):
        # Each recording is kept before its window is scheduled, so all that `source` names are there.
        _copy_recordings(home, target)
        windows = None
        if target.store.exists():
            try:
                windows = update_copy(source, target.store, progress)
            except (DamageError, duckdb.Error) as error:
                # Either file may be the damaged one. A whole copy replaces the backup only if it succeeds.
                if not (isinstance(error, DamageError) or is_damage(error)):
                    raise
        if full or windows is None:
            with _draft(target) as draft:
                windows = make_copy(source, draft, progress)
                log_path(target.store).unlink(missing_ok=True)
                draft.replace(target.store)
    records, head = queries.record_head(source)
    return {"path": str(target.store), "records": records, "head": head, "windows_copied": windows}


def restore(home: Home, backup: Home | None, saved_head: str | None) -> Json:
    """Replace the home's store by a backup's, or with no backup by what is left of its own.

    The files that are replaced are kept in a folder of the home.
    """
    source = backup or home
    if not source.store.is_file():
        raise InputError(f"{source.path}: has no store to restore")
    if backup and home.store.exists() and backup.store.samefile(home.store):
        raise InputError(f"{backup.path}: is the home itself; give a backup, or no folder")
    with home.writing(), _naming_failures(home), _draft(home) as draft:
        _copy_sound_store(source, draft, own=backup is None)
        with connect(draft) as connection:
            found = _what_is_missing(connection, CommitNote.read(home.store), saved_head)
            found["open_windows"] = [row.window_id for row in queries.unfinished_windows(connection)]
            about = {key: found[key] for key in ("records", "missing_records", "lost_head")}
            append_records(connection, [(RESTORED, "store", about | {"from_backup": backup is not None})])
        if backup:
            _copy_recordings(backup, home)
        aside = _set_aside(home)
        draft.replace(home.store)
        for note in (commit_note_path(home.store), notice_path(home.store)):
            note.unlink(missing_ok=True)
    return {"home": str(home.path), **found, "replaced": aside and str(aside)}


def _copy_sound_store(source: Home, draft: Path, *, own: bool) -> None:
    """A home's own write-ahead log is left out if it cannot be applied."""
    try:
        with source.reading() if not own and source.lock.exists() else nullcontext():
            for path in (log_path, Path):
                if path(source.store).exists():
                    shutil.copyfile(path(source.store), path(draft))
        try:
            connect(draft).close()
        except DamageError:
            if not own:
                raise
            log_path(draft).unlink(missing_ok=True)
        with connect(draft) as connection, naming_damage(draft):
            read_every_block(connection, draft)
    except DamageError as error:
        way = "give a backup" if own else "give another backup"
        raise RefereeError(f"{source.store}: {error.what}. Nothing was changed; {way}") from None


def _what_is_missing(connection: DuckDBPyConnection, note: CommitNote, saved_head: str | None) -> Json:
    """`missing_records` is None if nothing tells how far the home's record log had come."""
    records, head = queries.record_head(connection)

    def holds(digest: str) -> bool:
        return first(connection, RecordRow, digest=digest) is not None

    lost_head = note.head if note.head and not holds(note.head) else None
    if lost_head and note.records <= records:
        raise InputError(
            f"this is no backup of this home: its record {note.records} is another. Nothing was changed; "
            "restore it into a new `--home`"
        )
    return {
        "records": records,
        "head": head,
        "missing_records": max(note.records - records, 0) if note.commits else None,
        "lost_head": lost_head,
        "holds_saved_head": holds(saved_head) if saved_head else None,
    }


def _set_aside(home: Home) -> Path | None:
    """The store is linked and not moved, so that the home is never without one."""
    if not home.store.exists():
        log_path(home.store).unlink(missing_ok=True)
        return None
    folder = home.path / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    folder.mkdir()
    os.link(home.store, folder / home.store.name)
    if (log := log_path(home.store)).exists():
        log.rename(folder / log.name)
    return folder


def _copy_recordings(source: Home, target: Home) -> None:
    for recording in source.recordings.glob("*.gz"):
        if not (copy := target.recordings / recording.name).exists():
            target.recordings.mkdir(exist_ok=True)
            Path(shutil.copyfile(recording, copy.with_suffix(".part"))).replace(copy)


@contextmanager
def _draft(home: Home) -> Iterator[Path]:
    """A place for a store that is not whole yet. A draft that a crash left there is removed."""
    folder = home.path / "draft"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder / home.store.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _naming_failures(home: Home) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if is_damage(error):
            raise
        raise RefereeError(f"{home.path}: the store could not be copied there: {error}") from None
