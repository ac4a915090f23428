"""Two runs turn by turn. `compare.js` aligns them, from one script for each run and a list of all runs.

They are scripts because a page that is opened from a folder cannot fetch JSON.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter

from canonical import Json
from prereg import RunOutcome
from reports.grouping import grouped
from reports.public import Public
from reports.site.curves import Mark
from reports.site.site import File, Page, Site, constant
from reports.site.words import kind_suffix, plain, score, slug

_LONGEST_REASON = 300


def files(site: Site, public: Public) -> Iterator[File | Page]:
    yield constant("runs.js", _choices(site, public))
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
    variants, summaries = dict(public.connection.execute(query).fetchall()), site.summaries
    texts = summaries.of("choices", str, partial(map, lambda runs: _lines(runs, runs, ())))
    newest_first = list(site.entries.items())[::-1]
    # The partner of a trial, or of a run that played alone, is in another window.
    apart = [key for key, own in newest_first if key in variants or sum(one.runs for one in own) == 1]
    setups = grouped(((one.setup_id, key) for key, own in newest_first for one in own), itemgetter(0))
    markets = grouped(
        summaries.runs_of(apart).values(), lambda runs: variants.get(runs[0].window_id, runs[0].window_id)
    )
    for windows in markets.values():
        market, others = [run for runs in windows for run in runs], []
        if len(market) == 1:
            newest = summaries.runs_of([key for _, key in setups[market[0].setup_id][:3]]).values()
            others = [run for runs in newest for run in runs if run.setup_id == market[0].setup_id]
        texts |= {runs[0].window_id: _lines(runs, market, others) for runs in windows}
    return f"window.RUNS = [{','.join(reversed(texts.values()))}];\n"


def _lines(runs: Sequence[RunOutcome], market: Sequence[RunOutcome], setup: Sequence[RunOutcome]) -> str:
    """The entries of one window's runs. A market is named by the first of its runs."""
    best_first = sorted(market, key=lambda run: (run.role != "bot", not run.ranked, -(run.score or 0)))
    rows = []
    for run in runs:
        partner = _partner(run, best_first, setup)
        label = f"{run.name} {run.copy}{kind_suffix(run.window.market_kind)}"
        rows.append(
            [slug(run.run_id), label, run.name, slug(market[0].run_id), partner and slug(partner.run_id)]
        )
    return json.dumps(rows, separators=(",", ":"))[1:-1]


def _partner(run: RunOutcome, market: Sequence[RunOutcome], setup: Sequence[RunOutcome]) -> RunOutcome | None:
    """The best bot of another setup on its market; else the best other run there; else its setup's newest.

    A run that is void, has no score or never traded comes after those that are ranked.
    """
    rival = (one for one in market if one.role == "bot" and one.setup_id != run.setup_id)
    return next((one for runs in (rival, market, setup) for one in runs if one is not run), None)
