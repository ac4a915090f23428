"""The pages for exams, registered tests, stats, rules, method and data."""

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
from prereg.verdict import HypothesisResult, Verdict, verdicts
from reports.conduct import LONGEST_GAP
from reports.dataset import split_tables
from reports.grouping import grouped
from reports.public import Public
from reports.seasons import RECORD as SEASON
from reports.site.charts import evidence_chart
from reports.site.site import File, Page, Site
from reports.site.words import slug

MOST_ROWS = 1000

_SETBACKS = {
    "Voided": ("void",),
    "Disqualified": ("disqualified",),
    "Lost": ("not_sat", "unvalued", "stopped", "skipped"),
}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    judged = verdicts(public.connection, site.runs)
    tests = [verdict_text.to_json(verdict) for verdict in judged]
    yield Page("tests.html", "tests.html", lambda _: {"tests": tests[::-1]})
    for verdict, test in zip(judged, tests, strict=True):
        yield Page(f"tests/{slug(test['test'])}.html", "test.html", partial(_test, verdict, test))
        yield File(f"tests/{slug(test['test'])}.json", partial(_as_json, test))
    yield Page("exams.html", "exams.html", _exams)
    yield Page("stats.html", "stats.html", partial(_stats, site))
    yield Page("rules.html", "rules.html", _rules)
    yield Page("method.html", "method.html", partial(_method, site))
    yield Page(
        "data.html",
        "data.html",
        lambda public: {"tables": public.tables.values(), "split": split_tables(public)},
    )


def _as_json(test: Json, public: Public) -> str:
    return json.dumps(test, indent=1)


def _test(verdict: Verdict, test: Json, public: Public) -> Json:
    charts = {one["id"]: evidence_chart(one["e_path"], test["alpha"]) for one in test["hypotheses"]}
    return {
        "test": test,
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
    setbacks = {
        title: list(
            grouped(
                (run for run in played[::-1] if run.status in statuses),
                lambda run: (run.window_id, run.name, _why(run)),
            ).items()
        )
        for title, statuses in _SETBACKS.items()
    }
    return {
        "tried": setups_tried(site.runs),
        "networks": networks,
        "setbacks": setbacks,
        "kinds": _SETBACKS,
        "most": MOST_ROWS,
    }


def _counts(runs: Sequence[RunOutcome]) -> list[int]:
    bots = Counter(run.status for run in runs if run.role == "bot")
    kinds = [("finished",), ("scheduled", "running"), *_SETBACKS.values()]
    by_kind = [sum(number for status, number in bots.items() if status in kind) for kind in kinds]
    windows = len({run.window_id for run in runs})
    return [setups_tried(runs), windows, bots.total(), *by_kind, len(runs) - bots.total()]


def _why(run: RunOutcome) -> str:
    errors = f"; it lost {verdict_text.counted(run.error_turns, 'turn')} to its own errors" * bool(
        run.error_turns
    )
    return {
        "void": run.void_reason or "",
        "disqualified": f"None of its orders filled{errors}",
        "not_sat": "Outages kept it from trading",
        "unvalued": "The node gave no closing value",
    }.get(run.status, f"The window was {run.status}: {run.window.reason or 'no reason was given'}")


def _rules(public: Public) -> Json:
    found = public.connection.execute(
        "SELECT rules_sha256, arg_max(rules, (scheduled_at, window_id)), "
        "arg_max(rules_text, (scheduled_at, window_id)), count(*) "
        "FROM windows GROUP BY 1 ORDER BY max(scheduled_at) DESC, 1"
    ).fetchall()
    return {
        "sets": [
            {
                "sha256": sha256,
                "settings": _flat(json.loads(rules)),
                "paragraphs": [line.partition(": ")[::2] for line in text.splitlines()],
                "windows": windows,
            }
            for sha256, rules, text, windows in found
        ]
    }


def _method(site: Site, public: Public) -> Json:
    last: dict[object, Json] = {}
    changes = []
    for window in (runs[0].window for runs in site.windows.values() if runs[0].window.purpose == "window"):
        now = _flat(window.rules)
        before = last.get(window.market_key, now)
        last[window.market_key] = now
        if differing := [key for key in before | now if before.get(key) != now.get(key)]:
            said = "; ".join(f"{key} from {before.get(key)} to {now.get(key)}" for key in differing)
            changes.append({"window": window, "text": said})
    return {
        "changes": changes[::-1],
        "voids": records(public.connection, ["void"])[::-1],
        "namings": records(public.connection, ["alias", SEASON])[::-1],
        "alpha": ALPHA,
        "gap_minutes": LONGEST_GAP.seconds // 60,
    }


def _flat(settings: Json, prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in settings.items():
        text = value if isinstance(value, str) else "none" if value is None else json.dumps(value)
        found |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: text}
    return found
