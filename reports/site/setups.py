"""Each setup with its runs, and each harness with its prompts, tools and limits."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial

from canonical import Json
from prereg import RunOutcome
from reports.boards import GROUPS, RANDOM
from reports.grouping import grouped
from reports.public import Public
from reports.site import leaders
from reports.site.rows import row_context
from reports.site.site import File, Page, Site
from reports.site.words import slug

MOST_RUNS = 600
NEWEST_RUNS = 10
"""A setup's page shows this many runs of each board, and links to the page that has the rest."""


def files(site: Site, public: Public) -> Iterator[File | Page]:
    # A bot may use the random traders' harness, and then has their setup's id. Its runs are not theirs.
    runs = grouped(site.runs, lambda run: (run.setup_id, run.role))
    harnesses = {row["harness_sha256"]: row for row in public.rows("harnesses")}
    setups: list[Json] = [
        row | {"role": role, "runs": own, "names": _names(own), "harness": harnesses[row["harness_sha256"]]}
        for row in public.rows("setups")
        for role in ("bot", "random")
        if (own := runs.get((row["setup_id"], role)))
    ]
    setups.sort(key=lambda setup: setup["names"][0])
    yield Page("setups.html", "setups.html", lambda _: {"setups": setups})
    shared = row_context(site)
    for setup in setups:
        context, name = partial(_setup, site, shared, setup), slug(setup["setup_id"])
        if setup["role"] == "random":
            yield Page(f"setups/random-{name}.html", "setup.html", context)
        if setup["role"] == "bot" or (setup["setup_id"], "bot") not in runs:
            yield Page(f"setups/{name}.html", "setup.html", context)
    for sha256, harness in harnesses.items():
        yield Page(f"harnesses/{slug(sha256)}.html", "harness.html", partial(_harness, harness))


def _names(runs: Sequence[RunOutcome]) -> list[str]:
    """Its names, newest first. Those of exams and trials count only if it has played nothing else."""
    played = [run for run in runs if run.window.purpose == "window"] or runs
    return list(dict.fromkeys(run.name for run in reversed(played)))


def _setup(site: Site, shared: Json, setup: Json, public: Public) -> Json:
    row_id = setup["setup_id"] if setup["role"] == "bot" else RANDOM
    by_id = {one.figures["id"]: one for one in site.board_runs if not one.figures["season"]}
    boards = []
    for board in leaders.by_evidence([one.figures for one in by_id.values()]):
        rows = {row["setup_id"]: row for group in GROUPS for row in board[group]} | {RANDOM: board["random"]}
        runs = [run for run in by_id[board["id"]].runs.get(row_id, ()) if run.setup_id == setup["setup_id"]]
        if runs:
            newest = runs[::-1][:NEWEST_RUNS]
            boards.append({"board": board, "row": rows[row_id], "runs": newest, "all_runs": len(runs)})
    others = [run for run in setup["runs"][::-1] if run.window.purpose != "window" or not run.window.opened]
    return shared | {
        "setup": setup,
        "row_id": row_id,
        "boards": boards,
        "others": others,
        "most": MOST_RUNS,
    }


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
