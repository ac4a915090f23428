"""Two runs turn by turn. `compare.js` aligns them, from one script for each run and a list of all runs.

They are scripts because a page that is opened from a folder cannot fetch JSON.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from canonical import Json
from prereg import RunOutcome
from reports.grouping import grouped
from reports.public import Public
from reports.site.curves import Mark
from reports.site.site import File, Page, Site
from reports.site.words import kind_suffix, plain, score, slug

_LONGEST_REASON = 300


def files(site: Site, public: Public) -> Iterator[File | Page]:
    yield File("runs.js", partial(_choices, site))
    yield Page("compare.html", "compare.html", lambda _: {})


def aligned(turns: Sequence[Json], marks: Sequence[Mark]) -> list[Json]:
    """What the comparison shows of each trading turn. Of an open window it has only the scores."""
    scores = {mark.turn: score(mark.scores[0]) for mark in marks if not mark.closing}
    told = {turn["turn"]: _turn(turn) for turn in turns if turn["turn"]}
    return [{"turn": n, "score": scores.get(n), **told.get(n, {})} for n in sorted({*scores, *told})]


def _turn(turn: Json) -> Json:
    reason = turn["message"] or turn["reason"] or ""
    return {
        "failure": None if turn["status"] == "decided" else plain(turn["status"]),
        "reason": reason[:_LONGEST_REASON] + "…" * (len(reason) > _LONGEST_REASON),
        "orders": [
            {"asked": one["asked"], "status": one["status"] or "lost", "got": one["got"] or one["reason"]}
            for one in turn["rows"]["orders"]
        ],
    }


def _choices(site: Site, public: Public) -> str:
    """Each run's id, label, setup's name, market and partner, newest first."""
    query = "SELECT window_id, concat_ws(' ', scenario, version, season, variant) FROM trials"
    variants = dict(public.connection.execute(query).fetchall())
    # The trials of one variant met the same market, each in a window of its own.
    markets = grouped(site.newest_first, lambda run: variants.get(run.window_id, run.window_id))
    setups = grouped(site.newest_first, lambda run: run.setup_id)
    rows = {}
    for number, runs in enumerate(markets.values()):
        best_first = sorted(runs, key=lambda run: (run.role != "bot", not run.ranked, -(run.score or 0)))
        for run in runs:
            partner = _partner(run, best_first, setups[run.setup_id])
            label = f"{run.name} {run.copy}{kind_suffix(run.window.market_kind)}"
            rows[run.run_id] = [slug(run.run_id), label, run.name, number, partner and slug(partner.run_id)]
    listed = [rows[run.run_id] for run in site.newest_first]
    return f"window.RUNS = {json.dumps(listed, separators=(',', ':'))};\n"


def _partner(run: RunOutcome, market: Sequence[RunOutcome], setup: Sequence[RunOutcome]) -> RunOutcome | None:
    """The best bot of another setup on its market; else the best other run there; else its setup's newest.

    A run that is void, has no score or never traded comes after those that are ranked.
    """
    rival = (one for one in market if one.role == "bot" and one.setup_id != run.setup_id)
    return next((one for runs in (rival, market, setup) for one in runs if one is not run), None)
