"""When a window was last in play, going by what it stored."""

from datetime import UTC, datetime

from duckdb import DuckDBPyConnection

_LAST_SEEN = """
WITH mine AS (SELECT run_id FROM runs WHERE window_id = $1)
SELECT max(time) FROM (
    SELECT opens_at AS time FROM openings WHERE window_id = $1
    UNION ALL SELECT time FROM wakes SEMI JOIN mine USING (run_id)
    UNION ALL SELECT time FROM turns SEMI JOIN mine USING (run_id)
    UNION ALL SELECT time FROM order_events SEMI JOIN mine USING (run_id)
    UNION ALL SELECT time FROM marks SEMI JOIN mine USING (run_id)
)
"""


def last_seen(connection: DuckDBPyConnection, window_id: str) -> datetime | None:
    """On the window's own clock; None if it never began."""
    time: datetime | None = connection.execute(_LAST_SEEN, [window_id]).fetchall()[0][0]
    return time and time.replace(tzinfo=UTC)
