"""The notes that a harness with `memory` carries from one window to the next."""

from datetime import datetime

from duckdb import DuckDBPyConnection

from referee.store import queries
from referee.store.tables import RunRow, WindowRow
from referee.window.context import WindowContext
from referee.window.run import Run


async def carried_notes(context: WindowContext, run: Run) -> str:
    """The same copy's notes from an earlier window, until the run writes its own.

    They are read at each wake, because a research turn may come before the previous window has closed.
    """
    length = run.setup.harness.manifest.memory
    if not length or run.notes:
        return ""
    return (await context.store.read(_latest_notes, context.row, run.row))[:length]


def _latest_notes(connection: DuckDBPyConnection, window: WindowRow, run: RunRow) -> str:
    earlier = list(queries.earlier_notes(connection, window, run))
    if any(_is_same_market(written_in, window) for written_in, _ in earlier):
        return ""
    return next((notes for written_in, notes in earlier if not _may_tell_the_future(written_in, window)), "")


def _is_same_market(written_in: WindowRow, window: WindowRow) -> bool:
    """Notes from this window mean that the run has emptied them.

    Notes from this script hold its prices, and so may all the notes that were written after them.
    """
    same_script = window.market is not None and written_in.market == window.market
    return written_in.window_id == window.window_id or (same_script and window.recording is None)


def _may_tell_the_future(written_in: WindowRow, window: WindowRow) -> bool:
    """Recordings are played in any order, so one takes notes only from a recording of an earlier time."""
    if window.recording is None:
        return False
    if written_in.recording is None:
        return True
    ended = datetime.fromisoformat(written_in.recording["ends_at"])
    return ended > datetime.fromisoformat(window.recording["opens_at"])
