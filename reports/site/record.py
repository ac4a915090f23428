"""The pages for exams, registered tests, stats, method and data."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from canonical import Json
from prereg import RunOutcome, Window, verdict_text
from prereg.markets import market_kind
from prereg.records import records, void_reasons
from prereg.standings import ALPHA
from prereg.verdict import HypothesisResult, Verdict
from prereg.verdict_text import counted
from reports.boards import board_id
from reports.conduct import LONGEST_GAP
from reports.grouping import grouped
from reports.proved import proved_by_run, total
from reports.public import Public
from reports.seasons import RECORD as SEASON
from reports.site.charts import evidence_chart
from reports.site.rules import flat, setting_name
from reports.site.site import MISSING, File, Page, Site, constant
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


class _Alike(NamedTuple):
    """One window's runs that have the same outcome for the same reason."""

    outcome: str
    why: str
    bots: int
    randoms: int
    names: list[str]


def files(site: Site, public: Public) -> Iterator[File | Page]:
    tests = [verdict_text.to_json(verdict) for verdict in site.verdicts]
    yield Page("tests.html", "tests.html", lambda _: {"tests": tests[::-1]})
    for verdict, test in zip(site.verdicts, tests, strict=True):
        yield Page(f"tests/{slug(test['test'])}.html", "test.html", partial(_test, verdict, test))
        yield constant(f"tests/{slug(test['test'])}.json", json.dumps(test, indent=1))
    yield Page("exams.html", "exams.html", _exams)
    played = [key for key, window in site.summaries.windows.items() if window.purpose == "window"]
    outcomes = site.summaries.of("outcomes", list[_Alike], partial(map, _by_outcome), played)
    by_window = {site.summaries.windows[key]: own for key, own in outcomes.items()}
    yield Page("stats.html", "stats.html", partial(_stats, site, site.summaries.setups_tried, by_window))
    yield Page("method.html", "method.html", partial(_method, site))
    yield Page(MISSING, "missing.html", lambda _: {})
    yield Page("data.html", "data.html", lambda public: {"tables": public.tables.values()})


def _test(verdict: Verdict, test: Json, public: Public) -> Json:
    charts = {one["id"]: evidence_chart(one["e_path"], test["alpha"]) for one in test["hypotheses"]}
    sample = verdict.sample
    parts = (part for result in verdict.results for part in sample.claim(result.hypothesis, sample.counted))
    runs = {run_id for part in parts for run_id in part.sides[0].run_ids}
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
    parts = verdict.sample.claim(result.hypothesis, verdict.sample.counted)
    sides = ([s for part in parts for s in part.sides[n].every_fill] for n in range(len(result.sides)))
    return [fmean(scores) if scores else None for scores in sides]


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


def _by_outcome(runs: Sequence[RunOutcome]) -> list[_Alike]:
    found = []
    for (outcome, why), own in grouped(runs[::-1], lambda run: (_outcome(run), _why(run))).items():
        names = [run.name for run in own if run.role == "bot"]
        found.append(_Alike(outcome, why, len(names), len(own) - len(names), list(dict.fromkeys(names))))
    return found


def _stats(site: Site, tried: int, played: Mapping[Window, Sequence[_Alike]], public: Public) -> Json:
    networks = [
        {"window": windows[0], "counts": _counts(site, {window: played[window] for window in windows})}
        for _, windows in sorted(grouped(played, lambda window: window.market_key).items())
    ]
    newest_first = ((window, one) for window in list(played)[::-1] for one in played[window])
    by_outcome = grouped(newest_first, lambda pair: pair[1].outcome)
    setbacks = {title: by_outcome.get(outcome, []) for outcome, title in _SETBACKS.items()}
    return {"tried": tried, "networks": networks, "setbacks": setbacks, "most": MOST_ROWS}


def _outcome(run: RunOutcome) -> str:
    """Its status, except that a book which was valued too late is unvalued, as it is on the boards."""
    return "unvalued" if not run.void and no_score(run) == "unvalued" else run.status


def _counts(site: Site, played: Mapping[Window, Sequence[_Alike]]) -> list[int]:
    bots, randoms = Counter[str](), 0
    for one in (one for own in played.values() for one in own):
        bots[one.outcome] += one.bots
        randoms += one.randoms
    by_outcome = [bots["finished"], bots["scheduled"] + bots["running"], *(bots[one] for one in _SETBACKS)]
    entries = (entry for window in played if window.opened for entry in site.entries[window.window_id])
    tried = len({entry.setup_id for entry in entries if entry.role == "bot"})
    return [tried, len(played), bots.total(), *by_outcome, randoms]


def _why(run: RunOutcome) -> str:
    errors = f"; it lost {counted(run.error_turns, 'turn')} to its own errors" * bool(run.error_turns)
    unvalued = "The closing block's state was lost" if run.window.late else "The node gave no closing value"
    return {
        "void": run.void_reason or "",
        "disqualified": f"None of its orders filled{errors}",
        "not_sat": "Outages kept it from trading",
        "unvalued": unvalued,
    }.get(_outcome(run), run.window.reason or "No reason was given")


def _method(site: Site, public: Public) -> Json:
    last: dict[object, Json] = {}
    changes = []
    rules = {window.rules_sha256: window.rules for window in site.summaries.windows.values()}
    flat_rules = {sha256: flat(one) for sha256, one in rules.items()}
    for window in (one for one in site.summaries.windows.values() if one.purpose == "window"):
        now = flat_rules[window.rules_sha256]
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
