"""Each setup with its runs, and each harness with its prompts, tools and limits."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from canonical import Json
from prereg import Window
from reports.board_windows import is_on_a_board
from reports.boards import GROUPS, RANDOM
from reports.public import Public
from reports.site import leaders
from reports.site.rows import row_context
from reports.site.site import Entry, File, Page, Site
from reports.site.words import slug

MOST_RUNS = 600
NEWEST_RUNS = 10
"""A setup's page shows this many runs of each board, and links to the page that has the rest."""


def files(site: Site, public: Public) -> Iterator[File | Page]:
    entered: dict[tuple[str, str], dict[Window, Entry]] = defaultdict(dict)
    for window_id, entries in reversed(site.entries.items()):
        for entry in entries:
            entered[entry.setup_id, entry.role][site.summaries.windows[window_id]] = entry
    harnesses = {row["harness_sha256"]: row for row in public.rows("harnesses")}
    setups: list[Json] = [
        row | {"role": role, "harness": harnesses[row["harness_sha256"]], **_played(site, own)}
        for row in public.rows("setups")
        for role in ("bot", "random")
        if (own := entered.get((row["setup_id"], role)))
    ]
    lists = [one for setup in setups for one in (setup["others"], *setup["boards"].values())]
    site.summaries.runs_of({window_id for one in lists for window_id in one["windows"]})
    setups.sort(key=lambda setup: setup["names"][0])
    yield Page("setups.html", "setups.html", lambda _: {"setups": setups})
    shared = row_context(site)
    for setup in setups:
        context, name = partial(_setup, site, shared, setup), slug(setup["setup_id"])
        if setup["role"] == "random":
            yield Page(f"setups/random-{name}.html", "setup.html", context)
        if setup["role"] == "bot" or (setup["setup_id"], "bot") not in entered:
            yield Page(f"setups/{name}.html", "setup.html", context)
    for sha256, harness in harnesses.items():
        yield Page(f"harnesses/{slug(sha256)}.html", "harness.html", partial(_harness, harness))


def _played(site: Site, entered: Mapping[Window, Entry]) -> Json:
    """From its windows, newest first. Names of exams and trials count only if it has played nothing else."""
    played = [entry for window, entry in entered.items() if window.purpose == "window"] or entered.values()
    last, boards = next(iter(entered.values())), {}
    for board in (one for one in site.board_rows if not one.figures["season"]):
        windows = board.rows.get(last.setup_id if last.role == "bot" else RANDOM, ())
        if own := {window: entry for window, entry in entered.items() if window in windows}:
            boards[board.figures["id"]] = _newest(own, NEWEST_RUNS)
    return {
        "last": last,
        "runs": sum(entry.runs for entry in entered.values()),
        "names": list(dict.fromkeys(name for entry in played for name in entry.names)),
        "boards": boards,
        "others": _newest({w: entry for w, entry in entered.items() if not is_on_a_board(w)}, MOST_RUNS),
    }


def _newest(entered: Mapping[Window, Entry], most: int) -> Json:
    """The windows that hold that many of the newest runs, and how many runs there are in all."""
    windows, runs = [], 0
    for window, entry in entered.items():
        windows += [window.window_id] * (runs < most)
        runs += entry.runs
    return {"windows": windows, "most": most, "all_runs": runs}


def _setup(site: Site, shared: Json, setup: Json, public: Public) -> Json:
    def with_runs(newest: Json) -> Json:
        runs = (run for own in site.summaries.runs_of(newest["windows"]).values() for run in reversed(own))
        own = [run for run in runs if (run.setup_id, run.role) == (setup["setup_id"], setup["role"])]
        return newest | {"runs": own[: newest["most"]]}

    row_id, boards = setup["setup_id"] if setup["role"] == "bot" else RANDOM, []
    for board in leaders.by_evidence([one for one in site.boards if one["id"] in setup["boards"]]):
        rows = {row["setup_id"]: row for group in GROUPS for row in board[group]} | {RANDOM: board["random"]}
        boards.append({"board": board, "row": rows[row_id], **with_runs(setup["boards"][board["id"]])})
    return shared | {"setup": setup, "row_id": row_id, "boards": boards, "others": with_runs(setup["others"])}


def _harness(harness: Json, public: Public) -> Json:
    rows = public.rows("harness_files", "harness_sha256 = ?", harness["harness_sha256"])
    roles = {path: role for role, path in (harness["manifest"].get("prompts") or {}).items()}
    shown = []
    for row in rows:
        content = base64.b64decode(row["content_base64"])
        text = None if b"\0" in content else content.decode(errors="replace")
        shown.append(
            {"path": row["path"], "bytes": len(content), "text": text, "role": roles.get(row["path"])}
        )
    return {"harness": harness, "files": sorted(shown, key=lambda file: file["role"] is None)}
