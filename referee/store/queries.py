"""The named queries: the reads of the store that `select` with keyword filters cannot express."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from canonical import Json
from referee.core.replies import SeriesProgress
from referee.core.rules import Rules
from referee.store.rows import OF_WINDOW, Row, select
from referee.store.tables import (
    TABLES,
    ClosingRow,
    HarnessRow,
    RecordRow,
    RunRow,
    SetupRow,
    StampRow,
    TurnRow,
    WindowRow,
)

_UNFINISHED = "window_id NOT IN (SELECT window_id FROM closings)"


def unfinished_windows(connection: DuckDBPyConnection, /, **filters: object) -> list[WindowRow]:
    return select(connection, WindowRow, _UNFINISHED, (), **filters)


def windows_to_resume(connection: DuckDBPyConnection, series_id: str | None) -> list[WindowRow]:
    """The unfinished windows, and the latest window of each series that repeats. None means every series."""
    where = f"""($1 IS NULL OR series_id = $1) AND ({_UNFINISHED} OR (series_id, repeat) IN (
        SELECT (series_id, max(repeat)) FROM windows JOIN plans USING (series_id)
        WHERE (plan ->> '$.repeat.times') IS DISTINCT FROM '1' GROUP BY series_id))"""
    return select(connection, WindowRow, where, [series_id])


def interrupted_windows(connection: DuckDBPyConnection) -> list[WindowRow]:
    """The unfinished windows, and the latest of each sweep that was cut off between two windows."""
    where = f"""{_UNFINISHED} OR window_id IN (
        SELECT arg_max(window_id, repeat) FROM windows LEFT JOIN closings USING (window_id) GROUP BY series_id
        HAVING count(*) < max(sweep_markets) AND NOT bool_or(state = 'stopped'))"""
    return select(connection, WindowRow, where)


def series_counts(connection: DuckDBPyConnection, series_id: str) -> tuple[int, int, int]:
    """How many of a series' windows are scheduled, how many are unfinished, and how many were stopped."""
    query = """SELECT count(*), count(*) - count(state), count(*) FILTER (state = 'stopped')
        FROM windows LEFT JOIN closings USING (window_id) WHERE series_id = ?"""
    return connection.execute(query, [series_id]).fetchall()[0]


def series_progress(connection: DuckDBPyConnection, series_id: str) -> SeriesProgress:
    latest = latest_window(connection, series_id)
    query = """SELECT window_id, state, closings.reason FROM windows LEFT JOIN closings USING (window_id)
        WHERE series_id = ? ORDER BY repeat"""
    rows = connection.execute(query, [series_id]).fetchall()
    query = """SELECT max(turn) FROM wakes JOIN runs USING (run_id) WHERE window_id IN ? GROUP BY window_id"""
    unfinished = [window_id for window_id, state, _ in rows if not state]
    turns = connection.execute(query, [unfinished]).fetchall() if unfinished else []
    planned = latest.sweep_markets or len(rows)
    return {
        "series": series_id,
        "windows": [window_id for window_id, _, _ in rows],
        "planned": planned + (latest.sweep_held_out or 0) * (len(rows) > planned),
        "played": len(rows) - len(unfinished),
        "under_way": sum(turn for (turn,) in turns) / (Rules.model_validate(latest.rules).turns + 1),
        "cut_short": [
            f"window {one} was {state}: {why}" for one, state, why in rows if state not in (None, "closed")
        ],
    }


def latest_window(connection: DuckDBPyConnection, series_id: str) -> WindowRow:
    where = "series_id = $1 AND repeat = (SELECT max(repeat) FROM windows WHERE series_id = $1)"
    return select(connection, WindowRow, where, [series_id])[0]


def earlier_notes(
    connection: DuckDBPyConnection, window: WindowRow, run: RunRow
) -> Iterator[tuple[WindowRow, str]]:
    """The last notes of this run's copy in each window up to this one of its series or test, latest first."""
    query = """SELECT window_id, arg_max(notes, turn) FROM turns JOIN runs USING (run_id)
        JOIN windows USING (window_id)
        WHERE (series_id = ? OR registration = ?) AND purpose = 'window'
            AND scheduled_at <= (SELECT scheduled_at FROM windows WHERE window_id = ?)
            AND name = ? AND role = 'bot' AND "copy" = ? AND notes IS NOT NULL
        GROUP BY window_id, scheduled_at ORDER BY scheduled_at DESC"""
    values = [window.series_id, window.registration, window.window_id, run.name, run.copy]
    for window_id, notes in connection.execute(query, values).fetchall():
        yield select(connection, WindowRow, window_id=window_id)[0], notes


def windows_for_entrants(connection: DuckDBPyConnection, /, **filters: object) -> list[WindowRow]:
    """The unfinished windows whose plans have seats for entrants."""
    with_seats = "series_id IN (SELECT series_id FROM plans WHERE (plan ->> '$.entrants.seats') IS NOT NULL)"
    return select(connection, WindowRow, f"{_UNFINISHED} AND {with_seats}", (), **filters)


def ended_exams(connection: DuckDBPyConnection) -> list[WindowRow]:
    return select(connection, WindowRow, f"NOT {_UNFINISHED}", purpose="exam")


def entrants_rows(connection: DuckDBPyConnection) -> list[Row]:
    """The windows that entrants are or were in, then the entrants' runs, then those windows' closings."""
    theirs = "setup_id IN (SELECT setup_id FROM setups WHERE self_run)"
    played = f"window_id IN (SELECT window_id FROM runs WHERE {theirs})"
    parts = (WindowRow, played), (RunRow, theirs), (ClosingRow, played)
    return [row for kind, where in parts for row in select(connection, kind, where)]


def played_setups(connection: DuckDBPyConnection) -> list[SetupRow]:
    """The setups whose harness has played a window to its end."""
    where = "harness_sha256 IN (SELECT harness_sha256 FROM runs SEMI JOIN closings USING (window_id))"
    return select(connection, SetupRow, where)


def records_of_kind(connection: DuckDBPyConnection, /, *kinds: str, **filters: object) -> list[RecordRow]:
    return select(connection, RecordRow, "kind IN ?", [kinds], **filters)


def record_head(connection: DuckDBPyConnection) -> tuple[int, str | None]:
    """The number of records, and the digest of the last one."""
    return connection.execute("SELECT count(*), arg_max(digest, number) FROM records").fetchall()[0]


def records_from(connection: DuckDBPyConnection, number: int) -> list[RecordRow]:
    return select(connection, RecordRow, "number >= ?", [number])


def windows_after(
    connection: DuckDBPyConnection, record: int, again: list[str]
) -> tuple[list[WindowRow], int, int]:
    """The windows in `again` or not sealed by that record, how many others, and the first record needed."""
    sealed = """SELECT subject FROM records WHERE kind = 'window_closed' AND number <= $1
        AND subject NOT IN (SELECT unnest($2::VARCHAR[]))"""
    query = f"""SELECT (SELECT count(*) FROM ({sealed})), least($1, min(number)) FROM records
        WHERE kind = 'window_scheduled' AND subject NOT IN ({sealed})"""
    count, needed = connection.execute(query, [record, again]).fetchall()[0]
    return select(connection, WindowRow, f"window_id NOT IN ({sealed})", [record, again]), count, needed


def view_digests(connection: DuckDBPyConnection, window_id: str) -> set[str]:
    found = connection.execute("SELECT view_sha256 FROM views WHERE window_id = ?", [window_id])
    return {digest for (digest,) in found.fetchall()}


def window_setups(connection: DuckDBPyConnection, window_id: str) -> list[SetupRow]:
    used = "SELECT setup_id FROM runs WHERE window_id = ?"
    return select(connection, SetupRow, f"setup_id IN ({used})", [window_id])


def window_harnesses(connection: DuckDBPyConnection, window_id: str) -> list[HarnessRow]:
    used = "SELECT setups.harness_sha256 FROM setups JOIN runs USING (setup_id) WHERE window_id = ?"
    return select(connection, HarnessRow, f"harness_sha256 IN ({used})", [window_id])


def listed_tokens(connection: DuckDBPyConnection, window_id: str, turn: int) -> list[Json]:
    """The tokens that a turn first listed. Empty if no run was woken for it."""
    query = f"""SELECT body -> 'tokens' FROM views WHERE window_id = $1 AND view_sha256 = (
        SELECT arg_min(view_sha256, block) FROM wakes WHERE turn = $2 AND {OF_WINDOW.replace("?", "$1")})"""
    found = connection.execute(query, [window_id, turn]).fetchall()
    return list(json.loads(found[0][0])) if found else []


def unflagged_fills(connection: DuckDBPyConnection, window_id: str) -> list[tuple[str, int, str]]:
    """The order, block number and block hash of each of a window's fills that no incident names."""
    query = f"""SELECT order_id, block, block_hash FROM fills ANTI JOIN incidents USING (order_id)
        WHERE {OF_WINDOW} ORDER BY order_id"""
    return connection.execute(query, [window_id]).fetchall()


class FillSummary(NamedTuple):
    """A fill that went through, without its request and wallet, which take most of a fill's memory."""

    order_id: str
    run_id: str
    block: int
    action: str
    token: str
    amount_in: int
    amount_out: int
    gas_wei: int
    flags: list[str]
    route: Json
    position: Json | None


def fill_summaries(connection: DuckDBPyConnection, window_id: str) -> list[FillSummary]:
    """Each run's are in the order in which they were made."""
    query = f"""SELECT order_id, run_id, block, action, token, amount_in, amount_out, gas_wei, flags, route,
        position FROM fills WHERE {OF_WINDOW} AND status = 'filled' ORDER BY number"""
    found = connection.execute(query, [window_id]).fetchall()
    routes = {route: json.loads(route) for route in {row[-2] for row in found}}
    return [
        FillSummary(
            *(order_id, run_id, block, action, token),
            *(int(paid), int(got), int(gas_wei)),
            flags,
            routes[route],
            position and json.loads(position),
        )
        for order_id, run_id, block, action, token, paid, got, gas_wei, flags, route, position in found
    ]


def seat_counts(connection: DuckDBPyConnection, window_id: str) -> tuple[int, int, int, bool]:
    """A window's runs, how many of them are entrants', the last position, and whether it has begun."""
    query = """SELECT count(*), count(*) FILTER (self_run), coalesce(max(position), 0),
        $1 IN (SELECT window_id FROM closings UNION ALL SELECT window_id FROM openings
               UNION ALL SELECT window_id FROM views)
        FROM runs JOIN setups USING (setup_id) WHERE window_id = $1"""
    return connection.execute(query, [window_id]).fetchall()[0]


def last_seen(connection: DuckDBPyConnection, window_id: str) -> datetime | None:
    """The latest time that a window stored, on its own clock. None if it never began."""
    query = """WITH mine AS (SELECT run_id FROM runs WHERE window_id = $1)
        SELECT max(time) FROM (
            SELECT opens_at AS time FROM openings WHERE window_id = $1
            UNION ALL SELECT time FROM wakes SEMI JOIN mine USING (run_id)
            UNION ALL SELECT time FROM turns SEMI JOIN mine USING (run_id)
            UNION ALL SELECT time FROM order_events SEMI JOIN mine USING (run_id)
            UNION ALL SELECT time FROM messages WHERE window_id = $1
            UNION ALL SELECT time FROM deal_events WHERE window_id = $1
            UNION ALL SELECT time FROM marks SEMI JOIN mine USING (run_id))"""
    time: datetime | None = connection.execute(query, [window_id]).fetchall()[0][0]
    return time and time.replace(tzinfo=UTC)


def window_ids(connection: DuckDBPyConnection) -> set[str]:
    return {window_id for (window_id,) in connection.execute("SELECT window_id FROM windows").fetchall()}


def orphans(connection: DuckDBPyConnection) -> Iterator[tuple[str, str, str]]:
    """Each run or window that a public table names and the store lacks: the table, which it is, its id."""
    for kind in (kind for kind in TABLES if kind.public):
        for key in (column.name for column in kind.columns if column.name in ("run_id", "window_id")):
            owner = key.removesuffix("_id")
            query = f"""SELECT DISTINCT {key} FROM {kind.table} ANTI JOIN {owner}s AS known USING ({key})
                WHERE {key} IS NOT NULL ORDER BY 1"""
            yield from ((kind.table, owner, missing) for (missing,) in connection.execute(query).fetchall())


def views_and_macros(connection: DuckDBPyConnection) -> list[str]:
    query = """SELECT view_name FROM duckdb_views() WHERE NOT internal
        UNION ALL SELECT function_name FROM duckdb_functions() WHERE database_name = current_database()"""
    return [name for (name,) in connection.execute(query).fetchall()]


def proof_part_hashes(connection: DuckDBPyConnection, window_id: str) -> set[str]:
    found = connection.execute("SELECT keccak FROM proof_parts WHERE window_id = ?", [window_id])
    return {keccak for (keccak,) in found.fetchall()}


def proof_subjects(connection: DuckDBPyConnection, window_id: str) -> set[tuple[str, str]]:
    """The run and the subject of each of a window's proofs, made or missing."""
    return set(
        connection.execute(f"SELECT run_id, subject FROM proofs WHERE {OF_WINDOW}", [window_id]).fetchall()
    )


def unstamped(connection: DuckDBPyConnection, closed_since: datetime) -> list[Row]:
    """What has no stamp: freezes, recent closes, and the turns of those windows and of open ones."""
    where = """(kind = 'freeze' OR kind = 'window_closed' AND time >= ?)
        AND number NOT IN (SELECT record FROM stamps)"""
    records = select(connection, RecordRow, where, [closed_since.astimezone(UTC).replace(tzinfo=None)])
    subjects = [row.subject for row in records] + [row.window_id for row in unfinished_windows(connection)]
    where = """run_id IN (SELECT run_id FROM runs WHERE window_id IN $1) AND (run_id, turn::VARCHAR) NOT IN (
        SELECT (one[1], one[2]) FROM (
            SELECT unnest(from_json(turns, '[["VARCHAR"]]')) AS one FROM stamps WHERE subject IN $1))"""
    return [*records, *(select(connection, TurnRow, where, [subjects]) if subjects else ())]


def next_stamp(connection: DuckDBPyConnection, subject: str) -> tuple[RecordRow, int]:
    """The record that a stamp of this window or test names, and that stamp's number."""
    kinds = ("freeze", "window_scheduled", "window_opened", "window_closed")
    count = connection.execute("SELECT count(*) FROM stamps WHERE subject = ?", [subject]).fetchall()[0][0]
    return records_of_kind(connection, *kinds, subject=subject)[-1], count + 1


def stamp_counts(connection: DuckDBPyConnection) -> dict[str, int]:
    return dict(connection.execute("SELECT subject, count(*) FROM stamps GROUP BY 1").fetchall())


def stamps_of_no_window(connection: DuckDBPyConnection) -> list[StampRow]:
    return select(connection, StampRow, "subject NOT IN (SELECT window_id FROM windows)")


def first_opening(connection: DuckDBPyConnection, test: str) -> datetime | None:
    """When a test's first window on the wall clock opened, or the time of a landing block before that."""
    query = """SELECT min(least(opens_at, make_timestamp((detail->'landing'->>'time')::BIGINT * 1000000)))
        FROM openings JOIN windows USING (window_id) LEFT JOIN runs USING (window_id)
        LEFT JOIN (SELECT run_id, detail FROM order_events WHERE event = 'sent') USING (run_id)
        WHERE registration = ? AND clock = 'wall' """
    time: datetime | None = connection.execute(query, [test]).fetchall()[0][0]
    return time and time.replace(tzinfo=UTC)
