"""Each board, and the seasons."""

import json
from collections.abc import Iterator
from functools import partial

from canonical import Json
from reports.boards import GROUPS, MOST_DOTS
from reports.conduct import LONGEST_GAP
from reports.public import Public
from reports.seasons import seasons
from reports.site import leaders
from reports.site.charts import Ruler, calibration_chart
from reports.site.row_pages import rows_of
from reports.site.rows import row_context
from reports.site.site import File, Page, Site, constant
from reports.spreadsheet import to_csv

_PERCENTS = {
    "adjusted_mean": "adjusted_mean",
    "mean_score": "mean",
    "every_fill": "every_fill",
    "after_compute": "after_compute",
    "best_score": "best",
    "noise_floor": "floor",
    "worst_drawdown": "drawdown",
    "costs_of_stake": "costs",
}
_COUNTS = ("runs", "void_runs", "unvalued_runs", "stopped_runs", "orders", "failed_orders", "repeated_orders")


def files(site: Site, public: Public) -> Iterator[File | Page]:
    shared = row_context(site)
    for board in site.boards:
        yield constant(f"boards/{board['id']}.json", json.dumps(board, separators=(",", ":")))
        yield constant(f"boards/{board['id']}.csv", _as_csv(board))
        yield Page(f"boards/{board['id']}.html", "board.html", partial(_board, site, shared, board))
    yield Page("seasons.html", "seasons.html", partial(_seasons, site, shared))


def _as_csv(board: Json) -> str:
    """One value in each column, and the unit in its name. What is unknown is an empty cell."""

    def percent(share: float | None) -> float | None:
        return None if share is None else float(f"{100 * share:.8g}")

    def line(group: str, row: Json) -> Json:
        low, high = row["intervals"]["mean"] or (None, None)
        tests = row.get("tests", {})
        return {
            "group": group,
            "place": row.get("place"),
            "name": row.get("name", "random traders"),
            "model": row.get("model"),
            "setup_id": row.get("setup_id"),
            "market_kind": board["market_kind"],
            "windows": row["mean_windows"],
            **{f"{column}_percent": percent(row.get(key)) for column, key in _PERCENTS.items()},
            "mean_score_low_percent": percent(low),
            "mean_score_high_percent": percent(high),
            "compute_usd_per_run": row["compute_usd"],
            **{key: row[key] for key in _COUNTS},
            **{
                f"p_{name}": (tests.get(name) or {}).get("adjusted_p")
                for name in ("before_compute", "after_compute", "beats_random", "picks_well")
            },
            "best_run": row["best_run"],
            "luck": row.get("words"),
        }

    lines = [line(group, row) for _, group, row in rows_of(board)]
    return to_csv(list(lines[0]) if lines else ["group"], lines)


def _board(site: Site, shared: Json, board: Json, public: Public) -> Json:
    """A board's page. Apart from its links to other boards, it uses only the board's JSON file."""
    return shared | {
        "board": board,
        "boards": leaders.by_evidence(site.boards),
        "ruler": Ruler(dot for _, _, row in rows_of(board) for dot in row["dots"]),
        "calibration_chart": calibration_chart,
        "most_dots": MOST_DOTS,
        "gap_minutes": LONGEST_GAP.seconds // 60,
    }


def _seasons(site: Site, shared: Json, public: Public) -> Json:
    by_id, tables = {board["id"]: board for board in site.boards}, []
    for whole in (board for board in leaders.by_evidence(site.boards) if board.get("seasons")):
        parts = [by_id[one] for one in whole["seasons"]]
        rows = [{row["setup_id"]: row for group in GROUPS for row in part[group]} for part in parts]
        tables.append({"board": whole, "parts": parts, "rows": rows})
    return shared | {"seasons": [season.to_json() for season in seasons(public.connection)], "tables": tables}
