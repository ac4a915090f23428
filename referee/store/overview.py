"""The operator's queries: the windows, one window's result, and why nothing trades.

It imports neither DuckDB nor the tables, so that `referee status` starts quickly.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from canonical import Json
from prereg import Window, outcomes, windows
from prereg.records import iso
from referee.core.errors import InputError, as_input_error
from referee.core.replies import HomeStatus, WindowProgress, WindowResult, WindowSummary
from referee.store.ids import find_window
from reports.proved import proved_by_run, total

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


_PROGRESS = """
WITH mine AS (SELECT run_id FROM runs WHERE window_id = $1)
SELECT (SELECT count(*) FROM mine),
       (SELECT max(turn) FROM wakes SEMI JOIN mine USING (run_id)),
       (SELECT count(*) FROM wakes SEMI JOIN mine USING (run_id) ANTI JOIN turns USING (run_id, turn)),
       (SELECT count(*) FROM fills SEMI JOIN mine USING (run_id) WHERE status = 'filled')
"""
_IN_ORDER = """
SELECT window_id FROM windows {0} JOIN closings USING (window_id)
LEFT JOIN records ON subject = window_id AND kind = 'window_scheduled' ORDER BY number {1}, scheduled_at {1}
"""
_LAST_MARKS = """
SELECT run_id, arg_max_null(value_wei, turn), arg_max_null(every_fill_wei, turn)
FROM marks JOIN runs USING (run_id) WHERE window_id = ? GROUP BY 1
"""
_LAST_TURN = """
WITH mine AS (SELECT run_id, name FROM runs WHERE window_id = $1),
     last AS (SELECT * FROM turns JOIN mine USING (run_id)
              QUALIFY turn = max(turn) OVER (PARTITION BY run_id)),
     ends AS (SELECT run_id, order_id, arg_max(event, number) AS event, arg_max_null(reason, number) AS reason
              FROM order_events SEMI JOIN mine USING (run_id) GROUP BY ALL)
SELECT name, replace(status, '_', ' '), min(message) FROM last WHERE status != 'decided' GROUP BY ALL
UNION ALL
SELECT name, 'order ' || event, min(ends.reason)
FROM last JOIN orders USING (run_id, turn) JOIN ends USING (order_id)
WHERE event IN ('refused', 'outage', 'reverted') GROUP BY ALL
UNION ALL
SELECT name, 'no orders', 'it chose to hold' FROM last LEFT JOIN orders USING (run_id, turn)
WHERE turn > 0 GROUP BY name HAVING count(order_id) = 0 AND bool_and(status = 'decided')
ORDER BY ALL
"""
_SETBACKS = """
WITH ends AS (
    SELECT run_id, order_id, arg_max(event, number) AS event,
           arg_max_null(reason, number) AS reason, bool_or(event = 'triggered') AS fired,
           arg_max_null(detail ->> 'cannot_sell', number) FILTER (event = 'armed') IS NOT NULL AS stuck
    FROM order_events WHERE run_id IN (SELECT run_id FROM runs WHERE window_id = ?) GROUP BY ALL
)
SELECT run_id, count(*) FILTER (event = 'refused'),
       arg_min(reason, (turn, position)) FILTER (event = 'refused'),
       count(*) FILTER (action NOT LIKE '%buy' AND (stuck OR (fired AND event IN ('reverted', 'refused'))))
FROM ends JOIN orders USING (run_id, order_id) GROUP BY 1
"""


def list_windows(connection: "DuckDBPyConnection") -> dict[str, list[WindowSummary]]:
    return {"windows": [_summary(window) for window in windows(connection)]}


def show_window(connection: "DuckDBPyConnection", window: str) -> WindowResult:
    window = find_window(connection, window)
    found = _find(connection, window)
    incidents = connection.execute(
        "SELECT time, kind, message FROM incidents WHERE window_id = ? ORDER BY number", [window]
    ).fetchall()
    runs = [outcome.to_json() for outcome in outcomes(connection, window_id=window)]
    setbacks = {run: values for run, *values in connection.execute(_SETBACKS, [window]).fetchall()}
    names = ("refusals", "first_refusal", "unsold_stops")
    runs = [run | dict(zip(names, setbacks.get(run["run"], (0, None, 0)), strict=True)) for run in runs]
    if not found.ended:
        lines = ("marked_wei", "marked_every_fill_wei")
        marks = {run: values for run, *values in connection.execute(_LAST_MARKS, [window]).fetchall()}
        runs = [run | dict(zip(lines, marks.get(run["run"], (None, None)), strict=True)) for run in runs]
    bots = [run["run"] for run in runs if run["role"] == "bot"]
    return {
        **_summary(found),
        "runs": runs,
        "proof": total(proved_by_run(connection, bots).values()).lines if found.ended else [],
        "notes": _notes(connection, window),
        "incidents": [
            {"time": iso(time.replace(tzinfo=UTC)), "kind": kind, "message": message}
            for time, kind, message in incidents
        ],
    }


def progress(connection: "DuckDBPyConnection", window: str) -> WindowProgress:
    found = _find(connection, window)
    runs, turn, thinking, fills = connection.execute(_PROGRESS, [window]).fetchall()[0]
    following = connection.execute(
        "SELECT window_id FROM windows WHERE series_id = ? AND repeat = ?",
        [found.series_id, found.repeat + 1],
    ).fetchall()
    return {
        **_summary(found),  # type: ignore[typeddict-item]  # mypy asks for the optional keys too.
        "run_count": runs,
        "turn": turn,
        "thinking": thinking,
        "fills": fills,
        "next_window": following[0][0] if following else None,
    }


def status(connection: "DuckDBPyConnection") -> HomeStatus:
    unfinished = [
        progress(connection, window_id) | {"notes": _notes(connection, window_id)}
        for (window_id,) in connection.execute(_IN_ORDER.format("ANTI", "")).fetchall()
    ]
    ((ended,),) = connection.execute("SELECT count(*) FROM closings").fetchall()
    last = connection.execute(_IN_ORDER.format("SEMI", "DESC") + " LIMIT 1").fetchall()
    return {
        "windows": unfinished,
        "ended": ended,
        "last": _summary(_find(connection, *last[0])) if last else None,
    }


def find_series(connection: "DuckDBPyConnection", window: str | None) -> str:
    """The series of a window. With None or `last`, that of the latest window that is no exam or trial."""
    if window not in (None, "last"):
        return _find(connection, find_window(connection, str(window))).series_id
    query = "SELECT arg_max(series_id, scheduled_at) FROM windows WHERE purpose = 'window'"
    if (series := connection.execute(query).fetchall()[0][0]) is None:
        raise InputError("this home has no window yet; play some with `referee run`")
    return str(series)


def comparison(connection: "DuckDBPyConnection", series: str | None, baseline: str | None = None) -> Json:
    from reports import ReportError
    from reports.comparison import compare

    with as_input_error(ReportError):
        return compare(connection, find_series(connection, series), baseline)


def read_only_query(connection: "DuckDBPyConnection", query: str) -> tuple[list[Any], list[Any]]:
    """The columns and rows of the operator's own SQL, which can neither write nor reach another file."""
    from prereg.views import create_views

    create_views(connection)
    connection.execute("SET enable_external_access = false; BEGIN TRANSACTION READ ONLY")
    cursor = connection.execute(query)
    return (cursor.description or [], cursor.fetchall()) if cursor else ([], [])


def explain(found: HomeStatus, running: bool, troubles: dict[str, str]) -> HomeStatus:
    """Add to a status, in words, why nothing trades or what is trading."""
    reasons, now = list(troubles.values()), iso(datetime.now(UTC))
    if not running:
        reasons.append("No referee is running in this home. Start one with `referee serve`.")
    if not found["windows"]:
        reasons.append("No window is open or scheduled. Start one with `referee window start FILE`.")
        if found["last"] and found["last"]["reason"]:
            last = found["last"]
            reasons.append(f"The last window, {last['window']}, was {last['state']}: {last['reason']}")
    for window in found["windows"]:
        name = f"Window {window['window']}"
        if not running:
            reasons.append(f"{name} is unfinished, and is taken up when a referee starts.")
        elif window["state"] == "scheduled" and window["turn"] == 0:
            reasons.append(f"{name} is in its research turn; {window['thinking']} bots are still thinking.")
        elif window["state"] == "scheduled" and window["planned_at"] > now:
            reasons.append(f"{name} opens at {window['planned_at']}.")
        elif window["state"] == "scheduled":
            reasons.append(f"{name} is loading the market and about to open.")
        reasons += [f"{name}, last turn: {note}" for note in window["notes"]]
    return found | {"running": running, "reasons": reasons}


def _notes(connection: "DuckDBPyConnection", window_id: str) -> list[str]:
    """What kept a setup from trading in its latest turn."""
    rows = connection.execute(_LAST_TURN, [window_id]).fetchall()
    return [f"{name}: {what}: {why}" for name, what, why in rows]


def _find(connection: "DuckDBPyConnection", window_id: str) -> Window:
    for window in windows(connection, window_id=window_id):
        return window
    raise InputError(f"there is no window {window_id!r}; see `referee window list`")


def _summary(window: Window) -> WindowSummary:
    flags = {"late": window.late, "no_control": window.no_control, "void": window.void_reason is not None}
    return {
        "window": window.window_id,
        "series": window.series_id,
        "repeat": window.repeat,
        "purpose": window.purpose,
        "network": window.network,
        "sandbox": window.sandbox,
        "market_kind": window.market_kind,
        "masked": window.masked,
        "generator": window.generator,
        "planted_edge": window.planted_edge,
        "recording": window.recording.sha256 if window.recording and window.ended else None,
        "state": window.state,
        "reason": window.void_reason or window.reason,
        "flags": [flag for flag, raised in flags.items() if raised],
        "planned_at": iso(window.planned_at),
        "opens_at": iso(window.opens_at),
        "closes_at": iso(window.closes_at),
        "duration": window.rules["duration"],
        "wake_every": window.rules["wake_every"],
        "rules_sha256": window.rules_sha256,
        "stake_wei": None if window.stake_wei is None else str(window.stake_wei),
        "seed": str(window.seed) if window.ended else None,
    }


QUERIES: dict[str, Callable[..., object]] = {
    "windows": list_windows,
    "window": show_window,
    "progress": progress,
    "status": status,
    "comparison": comparison,
}
