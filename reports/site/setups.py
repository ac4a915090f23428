"""Each setup with its runs, and each harness with its prompts, tools and limits."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial

from canonical import Json
from prereg import RunOutcome
from prereg.markets import MARKET_KINDS
from reports.grouping import grouped
from reports.public import Public
from reports.site.site import File, Page, Site
from reports.site.words import slug

MOST_RUNS = 600


def files(site: Site, public: Public) -> Iterator[File | Page]:
    runs = grouped(site.runs, lambda run: run.setup_id)
    harnesses = {row["harness_sha256"]: row for row in public.rows("harnesses")}
    setups: list[Json] = [
        row | {"runs": runs[row["setup_id"]], "harness": harnesses[row["harness_sha256"]]}
        for row in public.rows("setups")
        if row["setup_id"] in runs
    ]
    setups.sort(key=lambda setup: setup["runs"][-1].name)
    yield Page("setups.html", "setups.html", lambda _: {"setups": setups})
    for setup in setups:
        yield Page(
            f"setups/{slug(setup['setup_id'])}.html", "setup.html", partial(_setup, setup, setup["runs"])
        )
    for sha256, harness in harnesses.items():
        yield Page(f"harnesses/{slug(sha256)}.html", "harness.html", partial(_harness, harness))


def _setup(setup: Json, runs: Sequence[RunOutcome], public: Public) -> Json:
    # Runs on different kinds of market never share a table.
    by_kind = grouped(runs[::-1][:MOST_RUNS], lambda run: run.window.market_kind)
    markets = [(kind, by_kind[kind]) for kind in MARKET_KINDS if kind in by_kind]
    return {"setup": setup, "last": runs[-1], "markets": markets, "most": MOST_RUNS}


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
