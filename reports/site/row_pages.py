"""The page behind each row of a board: its newest runs, and the means of their windows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from markupsafe import Markup

from canonical import Json
from prereg import RunOutcome, Window
from reports.board_windows import RowWindow
from reports.boards import GROUPS, RANDOM, BoardRows
from reports.conduct import conduct_of_windows
from reports.grouping import grouped
from reports.proved import proved_by_run
from reports.public import Public
from reports.site.rows import row_context
from reports.site.setups import MOST_RUNS
from reports.site.site import Page, Site, templates
from reports.site.words import no_score, row_page


class _Lines(NamedTuple):
    """One row's runs in one window, as lines of the page's tables. They are kept, and not made again."""

    why_no_mean: str | None
    runs: list[tuple[str, str, tuple[str, ...]]]
    """Each run's line among the runs, its line of conduct if it has a score, and its flags."""


def files(site: Site, public: Public) -> Iterator[Page]:
    rows = [
        (board, row_id, row, _newest(board.rows[row_id]))
        for board in site.board_rows
        for row_id, _, row in rows_of(board.figures)
    ]
    shown = dict.fromkeys(window.window_id for *_, newest in rows for window in newest)
    lines = site.summaries.of("rows", dict[str, _Lines], partial(_lines, public), shown)
    shared = row_context(site)
    for board, row_id, row, newest in rows:
        own = {window: lines[window.window_id][row_id] for window in newest}
        context = partial(_row, shared, board, row_id, row, own)
        yield Page(row_page(board.figures["id"], row_id), "row.html", context)


def rows_of(board: Json) -> list[tuple[str, str, Json]]:
    """Each row with its id and its group."""
    setups = [(row["setup_id"], group, row) for group in GROUPS for row in board[group]]
    return setups + [(RANDOM, RANDOM, board["random"])] * bool(board["random"])


def _newest(played: Mapping[Window, RowWindow]) -> list[Window]:
    found, runs = [], 0
    for window in reversed(list(played)):
        if runs >= MOST_RUNS:
            break
        found.append(window)
        runs += played[window].counts.runs
    return found


def _lines(public: Public, windows: Sequence[Sequence[RunOutcome]]) -> Iterator[dict[str, _Lines]]:
    conduct = conduct_of_windows(public, [runs[0].window_id for runs in windows])
    proved = proved_by_run(public.connection, [run.run_id for runs in windows for run in runs])
    macros: Any = templates().get_template("row_lines.html").module

    def lines(run: RunOutcome) -> tuple[str, str, tuple[str, ...]]:
        counts = run.role == "bot" and not run.void and not no_score(run)
        traded = macros.conduct_line(run, conduct[run.run_id], proved[run.run_id]) if counts else ""
        return macros.run_line(run), traded, run.flags

    for runs in windows:
        rows = grouped(runs, lambda run: run.setup_id if run.role == "bot" else RANDOM)
        yield {
            row_id: _Lines(next((no_score(r) for r in own if not r.void), "void"), list(map(lines, own)))
            for row_id, own in rows.items()
        }


def _row(
    shared: Json, board: BoardRows, row_id: str, row: Json, shown: Mapping[Window, _Lines], public: Public
) -> Json:
    played, randoms, counted = board.rows[row_id], board.rows[RANDOM], board.counted[row_id]
    runs = [(window, *run) for window, lines in shown.items() for run in lines.runs][:MOST_RUNS]
    return shared | {
        "board": board.figures,
        "row": row,
        "is_random": row_id == RANDOM,
        "windows": [
            {
                "window": window,
                "mean": played[window].means.get("mean"),
                "unknown": lines.why_no_mean,
                "random_mean": randoms[window].means.get("mean") if window in randoms else None,
            }
            for window, lines in shown.items()
        ],
        "runs": [{"flags": flags} for *_, flags in runs],
        "run_lines": Markup("".join(line for _, line, _, _ in runs)),
        "conduct_lines": Markup("".join(line for window, _, line, _ in runs if window.window_id in counted)),
        "all_runs": sum(one.counts.runs for one in played.values()),
        "counted": counted,
    }
