"""Each setup's figures over the markets of one series, beside a baseline. They decide nothing."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean

from canonical import Json
from prereg import RunOutcome, independent
from prereg.means import Estimate, mean_interval, paired_difference
from prereg.records import Connection
from prereg.scores import decimal_text
from prereg.snapshots import mean_lead, read_snapshots
from prereg.summaries import Summaries
from reports.conduct import Conduct
from reports.errors import ReportError
from reports.grouping import grouped
from reports.spreadsheet import to_csv

HOLD = "hold ETH"
LABEL = (
    "This is a description, not a verdict. The 95% intervals are not corrected for the setups tried, and the "
    "best of many owes part of its lead to luck. Only a registered test gives a verdict."
)

_OF_SERIES = "JOIN runs USING (run_id) JOIN windows USING (window_id) WHERE series_id = ?"
_ESTIMATES = ("score", "difference", "picks", "after_compute")
_PLAIN = ("markets", "runs", "trades", "costs", "costs_whole", "compute_usd")
_PLAIN_COUNTS = ("error_turns", "outage_turns", "unvalued_runs", "refusals")


def compare(connection: Connection, series_id: str, baseline: str | None = None) -> Json:
    """Only closed windows count, and nothing void. The baseline is by default the random traders, if any."""
    summaries = Summaries(connection)
    windows = [key for key, window in summaries.windows.items() if window.series_id == series_id]
    own = [run for runs in summaries.read(windows).values() for run in runs]
    return comparison_of(connection, own, series_id, summaries.setups_tried, baseline)


def comparison_of(
    connection: Connection,
    own: Sequence[RunOutcome],
    series_id: str,
    tried: int,
    baseline: str | None = None,
) -> Json:
    """The same, for a caller that has already read the series' runs."""
    played = list({run.window_id: run.window for run in own}.values())
    counted = {window.market_sha256 or window.window_id for window in independent(played)}
    runs = [run for run in own if run.window.state == "closed" and not run.void and _market(run) in counted]
    query = "SELECT max(sweep_markets), max(sweep_held_out) FROM windows WHERE series_id = ?"
    planned, held_out = connection.execute(query, [series_id]).fetchall()[0]
    swept = [run for run in runs if planned is None or run.window.repeat < planned]
    held = [run for run in runs if planned is not None and run.window.repeat >= planned]
    default = next((run.name for run in own if run.role == "random"), HOLD)
    baseline = _known(baseline, [*dict.fromkeys(run.name for run in own), HOLD]) if baseline else default
    facts = _Facts(connection, series_id, own)
    chosen = (run.name for run in own if planned and run.window.repeat >= planned and run.role == "bot")
    held_baseline = baseline if baseline in (HOLD, default) else default
    return {
        "series": series_id,
        "label": LABEL,
        "sweep": planned is not None,
        "network": played[0].network if played else None,
        "market_kind": played[0].market_kind if played else None,
        "masked": any(window.masked for window in played),
        "planted_edge": played[0].planted_edge if played else None,
        "planned": planned,
        "windows": len({run.window_id for run in runs}),
        "left_out": len(played) - len({run.window_id for run in runs}),
        "void_runs": sum(run.void for run in own),
        "setups_tried": tried,
        **facts.table(swept, baseline),
        "held_out": {"planned": held_out, "chosen": next(chosen, None), **facts.table(held, held_baseline)}
        if held_out
        else None,
    }


def comparison_csv(comparison: Json) -> str:
    """One line for each setup, and one more for each on the held-out markets."""
    parts = {"sweep": comparison, "held_out": comparison["held_out"] or {"setups": []}}
    ends = [(key, end) for key in _ESTIMATES for end in ("mean", "low", "high")]
    rows = [
        {
            **setup,
            "part": part,
            "baseline": table["baseline"],
            **{f"{key}_{end}": setup[key] and setup[key][end] for key, end in ends},
        }
        for part, table in parts.items()
        for setup in table["setups"]
    ]
    names = ["part", "name", "role", "setup_id", "matrix", "baseline", *(f"{key}_{end}" for key, end in ends)]
    return to_csv([*names, *_PLAIN, *_PLAIN_COUNTS], rows)


class _Facts:
    """What the series' runs paid and were made from, beyond their outcomes."""

    def __init__(self, connection: Connection, series_id: str, runs: Sequence[RunOutcome]) -> None:
        self._snapshots = read_snapshots(connection, runs)
        self._conduct: dict[str, Conduct] = defaultdict(Conduct)
        query = f"SELECT run_id, gas_wei, status, costs FROM fills {_OF_SERIES}"
        for run_id, *fill in connection.execute(query, [series_id]).fetchall():
            self._conduct[run_id].count_fill(*fill)
        query = f"""SELECT run_id, count(*), arg_min(order_id, number), arg_min(reason, number)
            FROM order_events {_OF_SERIES} AND event = 'refused' GROUP BY 1"""
        refused = connection.execute(query, [series_id]).fetchall()
        self._refusals = Counter({run_id: count for run_id, count, _, _ in refused})
        self._first_refusals = {run_id: {"order": order, "reason": why} for run_id, _, order, why in refused}
        query = "SELECT DISTINCT name, matrix FROM runs JOIN windows USING (window_id) WHERE series_id = ?"
        found = connection.execute(query, [series_id]).fetchall()
        self._matrices = {name: json.loads(matrix) for name, matrix in found if matrix}

    def table(self, runs: Sequence[RunOutcome], baseline: str) -> Json:
        """The setups, best mean first, and then the random traders."""
        groups = grouped(runs, lambda run: (run.name, run.role, run.setup_id))
        base = next((own for key, own in groups.items() if key[0] == baseline), [])
        markets = {_market(run): 0.0 for run in runs}
        against = markets if baseline == HOLD else _by_market(base, _score)
        rows = [self._row(own, None if own is base else against) for own in groups.values()]
        rows.sort(key=lambda row: (row["role"] != "bot", -row["score"]["mean"]))
        return {"baseline": baseline, "markets": len(markets), "setups": rows}

    def _row(self, runs: Sequence[RunOutcome], against: Mapping[str, float] | None) -> Json:
        def mean_of(figure: Callable[[RunOutcome], Fraction | int]) -> float:
            return fmean(_by_market(runs, figure).values())

        first, scores = runs[0], _by_market(runs, _score)
        priced = all(run.compute_usd is not None for run in runs)
        after = _by_market(runs, lambda run: _score(run) - _share(run, run.compute_wei or 0))
        windows = grouped(runs, lambda run: run.window_id).values()
        leads = {own[0].run_id: mean_lead(self._snapshots, own) for own in windows}
        picked = [run for run in runs if leads.get(run.run_id) is not None]
        picks = _by_market(picked, lambda run: Fraction(leads[run.run_id] or 0))
        return {
            "name": first.name,
            "role": first.role,
            "setup_id": first.setup_id,
            "matrix": self._matrices.get(first.name),
            "markets": len(scores),
            "runs": len(runs),
            "score": _json(mean_interval(list(scores.values()))),
            "difference": None if against is None else _json(paired_difference(scores, against)),
            "picks": _json(mean_interval(list(picks.values()))),
            "after_compute": _json(mean_interval(list(after.values()))) if priced else None,
            "trades": mean_of(lambda run: run.trades),
            "costs": mean_of(lambda run: _share(run, self._conduct[run.run_id].costs_wei)),
            "costs_whole": all(self._conduct[run.run_id].costs_whole for run in runs),
            "compute_usd": decimal_text(sum(Fraction(run.priced_usd) for run in runs)) if priced else None,
            "error_turns": sum(run.error_turns for run in runs),
            "outage_turns": sum(run.outage_turns for run in runs),
            "refusals": sum(self._refusals[run.run_id] for run in runs),
            "first_refusal": next(filter(None, (self._first_refusals.get(run.run_id) for run in runs)), None),
            "unvalued_runs": sum(run.final_wei is None for run in runs),
            "statuses": dict(Counter(run.status for run in runs)),
            "flags": dict(Counter(flag for run in runs for flag in run.flags)),
        }


def _market(run: RunOutcome) -> str:
    """Windows on one script or recording are one market, and are averaged."""
    return run.window.market_sha256 or run.window_id


def _score(run: RunOutcome) -> Fraction:
    """An unvalued run counts with its checked cash alone: the least that it can be worth."""
    return _share(run, (run.cash_wei or 0) if run.final_wei is None else run.final_wei) - 1


def _share(run: RunOutcome, wei: int) -> Fraction:
    assert run.stake_wei, "a closed window has opened"
    return Fraction(wei, run.stake_wei)


def _by_market(
    runs: Sequence[RunOutcome], figure: Callable[[RunOutcome], Fraction | int]
) -> dict[str, float]:
    return {market: float(sum(map(figure, own)) / len(own)) for market, own in grouped(runs, _market).items()}


def _json(estimate: Estimate | None) -> Json | None:
    return {"mean": estimate.mean, "low": estimate.low, "high": estimate.high} if estimate else None


def _known(name: str, names: Sequence[str]) -> str:
    if name in names:
        return name
    near = difflib.get_close_matches(name, names, n=1)
    mend = f"did you mean `{near[0]}`?" if near else f"choose from {', '.join(names[:20])}"
    raise ReportError(f"there is no setup {name[:80]!r} to take as the baseline; {mend}")
