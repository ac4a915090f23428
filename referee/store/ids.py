"""Finds the window or the run that an operator means, from any id that a command prints."""

import re
from typing import TYPE_CHECKING

from referee.core.errors import InputError
from referee.core.text import clean

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LAST = "last"

_RUN = re.compile(r"(?:(?P<window>.+)-)?r(?P<position>\d{1,9})(?:-.+)?")
"""A run's id, with or without its window. The id of an order or a mark begins with its run's."""
_LATEST = """
SELECT arg_max(window_id, scheduled_at) FROM windows WHERE ($1 IS NULL OR purpose = $1)
AND (repeat = 0 OR window_id IN (SELECT window_id FROM openings UNION ALL SELECT window_id FROM closings))
"""
_MOST_LISTED = 10


def latest_window(connection: "DuckDBPyConnection", purpose: str | None = None) -> str:
    """The window that was scheduled last. A repeat counts only once it has opened."""
    if (window_id := connection.execute(_LATEST, [purpose]).fetchall()[0][0]) is None:
        raise InputError(f"there is no {purpose or 'window'} here yet; `referee run` plays a window")
    return str(window_id)


def find_window(connection: "DuckDBPyConnection", given: str) -> str:
    """The window that has this id, that is `last`, or that holds this run."""
    if window_id := _window(connection, given) or _run(connection, given, "window_id"):
        return window_id
    raise InputError(f"there is no window {clean(given)!r}; see `referee window list`")


def find_window_or_run(connection: "DuckDBPyConnection", given: str) -> str:
    if found := _window(connection, given) or _run(connection, given):
        return found
    raise InputError(f"there is no window or run {clean(given)!r}; see `referee window list`")


def find_run(connection: "DuckDBPyConnection", given: str, *, or_first: bool = False) -> str:
    """The run with this id. `r3` and a setup's name are looked for in the latest window.

    A window or a name stands for its only bot, or with `or_first` for the first of several.
    """
    if run_id := _run(connection, given):
        return run_id
    query = "SELECT run_id FROM runs WHERE window_id = ? AND {} ORDER BY position"
    if window_id := _window(connection, given):
        found = connection.execute(query.format("role = 'bot'"), [window_id]).fetchall()
    else:
        latest = connection.execute(_LATEST, [None]).fetchall()[0][0]
        found = connection.execute(query.format("name = ?"), [latest, given.strip()]).fetchall()
    if not found:
        raise InputError(f"there is no run {clean(given)!r}; `referee window show WINDOW` lists a window's")
    if found[1:] and not or_first:
        listed = ", ".join(run_id for (run_id,) in found[:_MOST_LISTED])
        raise InputError(f"{clean(given)!r} has {len(found)} runs; give one, such as {listed}")
    return str(found[0][0])


def _window(connection: "DuckDBPyConnection", given: str) -> str | None:
    if (text := given.strip().lower()) == LAST:
        return latest_window(connection)
    found = connection.execute("SELECT window_id FROM windows WHERE window_id IN (?, ?)", [given, text])
    return next((window_id for (window_id,) in found.fetchall()), None)


def _run(connection: "DuckDBPyConnection", given: str, column: str = "run_id") -> str | None:
    found = connection.execute(f"SELECT {column} FROM runs WHERE run_id = ?", [given]).fetchall()
    if not found and (match := _RUN.fullmatch(given.strip().lower())):
        values = [_window(connection, match["window"] or LAST), int(match["position"])]
        query = f"SELECT {column} FROM runs WHERE window_id = ? AND position = ?"
        found = connection.execute(query, values).fetchall()
    return str(found[0][0]) if found else None
