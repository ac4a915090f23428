"""The front page, each board, and the seasons."""

import json
from collections.abc import Iterator
from functools import partial

from canonical import Json
from reports.boards import GROUPS, MOST_DOTS
from reports.conduct import LONGEST_GAP
from reports.public import Public
from reports.seasons import seasons
from reports.site.charts import Ruler, calibration_chart
from reports.site.site import INDEX, File, Page, Site


def files(site: Site, public: Public) -> Iterator[File | Page]:
    for board in site.boards:
        data = json.dumps(board, separators=(",", ":"))
        yield File(f"boards/{board['id']}.json", partial(_text, data))
        yield Page(f"boards/{board['id']}.html", "board.html", partial(_board, site, data))
    if site.boards:
        # The front page prefers a board that has results to one that has none yet.
        front = min(site.boards, key=lambda board: not board["windows"])
        yield Page(INDEX, "board.html", partial(_board, site, json.dumps(front)))
    else:
        yield Page(INDEX, "empty.html", lambda _: {})
    yield Page("seasons.html", "seasons.html", partial(_seasons, site))


def _text(data: str, public: Public) -> str:
    return data


def _board(site: Site, data: str, public: Public) -> Json:
    """A board's page. Apart from its links to other boards, it uses only the board's JSON file."""
    board = json.loads(data)
    rows = [row for group in GROUPS for row in board[group]] + [board["random"]] * bool(board["random"])
    return {
        "board": board,
        "boards": site.boards,
        "ruler": Ruler(dot for row in rows for dot in row["dots"]),
        "is_adjusted": _is_adjusted,
        "calibration_chart": calibration_chart,
        "most_dots": MOST_DOTS,
        "gap_minutes": LONGEST_GAP.seconds // 60,
    }


def _is_adjusted(rows: list[Json]) -> bool:
    """Whether any place rests on another figure than the plain mean."""
    return any(abs((row["adjusted_mean"] or 0) - (row["mean"] or 0)) > 1e-6 for row in rows)


def _seasons(site: Site, public: Public) -> Json:
    by_id, tables = {board["id"]: board for board in site.boards}, []
    for whole in (board for board in site.boards if board.get("seasons")):
        parts = [by_id[one] for one in whole["seasons"]]
        rows = [{row["setup_id"]: row for group in GROUPS for row in part[group]} for part in parts]
        tables.append({"board": whole, "parts": parts, "rows": rows})
    return {"seasons": [season.to_json() for season in seasons(public.connection)], "tables": tables}
