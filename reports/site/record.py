"""The pages for exams, registered tests, stats, method and data."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from canonical import Json
from prereg import RunOutcome, verdict_text
from prereg.claims import true_score
from prereg.markets import market_kind
from prereg.records import records, void_reasons
from prereg.standings import ALPHA, setups_tried
from prereg.verdict import HypothesisResult, Verdict
from reports.boards import board_id
from reports.conduct import LONGEST_GAP
from reports.grouping import grouped
from reports.proved import proved_by_run, total
from reports.public import Public
from reports.seasons import RECORD as SEASON
from reports.site.charts import evidence_chart
from reports.site.rules import flat, setting_name
from reports.site.site import MISSING, File, Page, Site
from reports.site.words import no_score, slug

MOST_ROWS = 1000

_SETBACKS = {
    "void": "Void",
    "disqualified": "Disqualified",
    "stopped": "Stopped",
    "unvalued": "Unvalued",
    "not_sat": "Kept idle by outages",
    "skipped": "Skipped",
}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    tests = [verdict_text.to_json(verdict) for verdict in site.verdicts]
    yield Page("tests.html", "tests.html", lambda _: {"tests": tests[::-1]})
    for verdict, test in zip(site.verdicts, tests, strict=True):
        yield Page(f"tests/{slug(test['test'])}.html", "test.html", partial(_test, verdict, test))
        yield File(f"tests/{slug(test['test'])}.json", partial(_as_json, test))
    yield Page("exams.html", "exams.html", _exams)
    yield Page("stats.html", "stats.html", partial(_stats, site))
    yield Page("method.html", "method.html", partial(_method, site))
    yield Page(MISSING, "missing.html", lambda _: {})
    yield Page("data.html", "data.html", lambda public: {"tables": public.tables.values()})


def _as_json(test: Json, public: Public) -> str:
    return json.dumps(test, indent=1)


def _test(verdict: Verdict, test: Json, public: Public) -> Json:
    charts = {one["id"]: evidence_chart(one["e_path"], test["alpha"]) for one in test["hypotheses"]}
    sample = verdict.sample
    runs = {
        run.run_id
        for result in verdict.results
        for window in sample.counted
        for run in sample.side(window, result.hypothesis.setup)
    }
    return {
        "test": test,
        "windows": sample.counted,
        "boards": list(dict.fromkeys(map(board_id, sample.counted))),
        "proof": total(proved_by_run(public.connection, runs).values()).lines,
        "charts": charts,
        "every_fill": {result.hypothesis.id: _every_fill(verdict, result) for result in verdict.results},
        "registration": json.dumps(test["registration"], indent=2),
    }


def _every_fill(verdict: Verdict, result: HypothesisResult) -> list[float | None]:
    """The score with every fill counted, for each side of a claim, over the same runs as its mean score."""
    sample, counted = verdict.sample, set(result.evidence.with_voids.window_ids)
    means = []
    for name in (result.hypothesis.setup, result.hypothesis.against):
        runs = (
            run
            for window in sample.counted
            if window.window_id in counted
            for run in sample.side(window, name)
        )
        scores = [
            score
            for run in runs
            if true_score(run) is not None and (score := run.every_fill_score) is not None
        ]
        means.append(fmean(scores) if scores else None)
    return means


def _exams(public: Public) -> Json:
    void = void_reasons(public.connection, "window") | void_reasons(public.connection, "run")
    sittings = [record.body for record in records(public.connection, ["exam"])]
    return {
        "sittings": [
            one
            | {
                "void": one["window"] in void or one["run"] in void,
                "market_kind": market_kind(None, sandbox=one["sandbox"]),
                "masked": False,
                "generator": 1,
                "planted_edge": None,
            }
            for one in sittings[::-1]
        ]
    }


def _stats(site: Site, public: Public) -> Json:
    played = [run for run in site.runs if run.window.purpose == "window"]
    networks = [
        {"window": runs[0].window, "counts": _counts(runs)}
        for _, runs in sorted(grouped(played, lambda run: run.window.market_key).items())
    ]
    by_outcome = grouped(played[::-1], _outcome)
    setbacks = {
        title: list(grouped(by_outcome.get(outcome, ()), lambda run: (run.window_id, _why(run))).items())
        for outcome, title in _SETBACKS.items()
    }
    return {"tried": setups_tried(site.runs), "networks": networks, "setbacks": setbacks, "most": MOST_ROWS}


def _outcome(run: RunOutcome) -> str:
    """Its status, except that a book which was valued too late is unvalued, as it is on the boards."""
    return "unvalued" if not run.void and no_score(run) == "unvalued" else run.status


def _counts(runs: Sequence[RunOutcome]) -> list[int]:
    bots = Counter(_outcome(run) for run in runs if run.role == "bot")
    by_outcome = [bots["finished"], bots["scheduled"] + bots["running"], *(bots[one] for one in _SETBACKS)]
    windows = len({run.window_id for run in runs})
    return [setups_tried(runs), windows, bots.total(), *by_outcome, len(runs) - bots.total()]


def _why(run: RunOutcome) -> str:
    errors = f"; it lost {verdict_text.counted(run.error_turns, 'turn')} to its own errors" * bool(
        run.error_turns
    )
    return {
        "void": run.void_reason or "",
        "disqualified": f"None of its orders filled{errors}",
        "not_sat": "Outages kept it from trading",
        "unvalued": "The closing block's state was lost"
        if run.window.late
        else "The node gave no closing value",
    }.get(_outcome(run), run.window.reason or "No reason was given")


def _method(site: Site, public: Public) -> Json:
    last: dict[object, Json] = {}
    changes = []
    for window in (runs[0].window for runs in site.windows.values() if runs[0].window.purpose == "window"):
        now = flat(window.rules)
        before = last.get(window.market_key, now)
        last[window.market_key] = now
        if differing := [key for key in before | now if before.get(key) != now.get(key)]:
            said = "; ".join(
                f"{setting_name(key)} from {before.get(key)} to {now.get(key)}" for key in differing
            )
            changes.append({"window": window, "text": said})
    return {
        "changes": changes[::-1],
        "voids": records(public.connection, ["void"])[::-1],
        "namings": records(public.connection, ["alias", SEASON])[::-1],
        "alpha": ALPHA,
        "gap_minutes": LONGEST_GAP.seconds // 60,
    }
