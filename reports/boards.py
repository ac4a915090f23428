"""The boards: setups in order of mean return, for each market, rules and season."""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any

from canonical import Json
from prereg import RunOutcome, Window, independent
from prereg.claims import true_score, window_score
from prereg.diagnostics import rank_stability
from prereg.markets import market_label
from prereg.means import Estimate, mean_interval
from prereg.records import iso
from prereg.snapshots import read_snapshots
from prereg.standings import SetupStanding, setups_tried, standings
from reports.conduct import Conduct, conduct_of_runs, summarise
from reports.grouping import grouped
from reports.picks import picks_and_forecasts
from reports.places import Places, places
from reports.proved import Proved, proved_by_run, total
from reports.public import Public
from reports.seasons import Season, seasons

GROUPS = ("verified", "self_run")
"""Setups that the operator ran, and those that entrants ran. They are never ranked against each other."""
RANDOM = "random"
"""Stands for the random traders where a board's rows are named by their setups' ids."""
MOST_DOTS = 41
"""A row carries at most this many scores, so that a board's size does not grow with its runs."""
NO_VERDICT = "No verdict: the season was named after it began."
_LINES = {
    "mean": attrgetter("score"),
    "every_fill": attrgetter("every_fill_score"),
    "after_compute": attrgetter("after_compute_score"),
}


@dataclass(frozen=True, slots=True)
class _Rank:
    """A setup's rank in one window. Ties share the mean of their ranks."""

    rank: Fraction
    field: int


@dataclass(frozen=True, slots=True)
class BoardRuns:
    """A board's figures, with the runs that they were computed from."""

    figures: Json
    runs: Mapping[str, Sequence[RunOutcome]]
    """All of each row's runs, by its setup's id or `RANDOM`."""
    counted: Mapping[str, set[str]]
    """The windows that each row's figures are over."""
    conduct: Mapping[str, Conduct]
    proved: Mapping[str, Proved]


def boards(public: Public, runs: Sequence[RunOutcome]) -> list[Json]:
    """Every board: live networks first, then by latest opening. An all-time board precedes its seasons'."""
    return [board.figures for board in boards_with_runs(public, runs)]


def boards_with_runs(public: Public, runs: Sequence[RunOutcome]) -> list[BoardRuns]:
    played = grouped(
        (run for run in runs if run.window.purpose == "window" and run.window.opened),
        lambda run: (*run.window.market_key, run.window.rules_sha256),
    )
    maker, named, found = _Boards(public, runs), seasons(public.connection), []
    for key in sorted(played, key=lambda key: (key[0], -(played[key][-1].window.record or 0))):
        own = played[key]
        parts = [(season, held) for season in named if (held := [r for r in own if season.holds(r.window)])]
        by_season = [maker.board(held, season) for season, held in parts]
        stability = [
            {"first": first.name, "second": second.name, **rank_stability(earlier, later).to_json()}
            for (first, earlier), (second, later) in pairwise(parts)
            if first.last_day < second.first_day
        ]
        whole = maker.board(own, None)
        whole.figures.update(seasons=[one.figures["id"] for one in by_season], stability=_rounded(stability))
        found += [whole, *by_season]
    return found


def self_run_setups(public: Public) -> set[str]:
    return {row["setup_id"] for row in public.rows("setups", "self_run")}


def board_id(window: Window, season: Season | None = None) -> str:
    named: list[object] = [window.network, window.sandbox, window.rules_sha256, season and season.name]
    if window.generator != 1:
        named += [window.generator, window.planted_edge]
    if window.recording and window.market_kind == "recorded":
        named.append(window.recording.chain_id)
    kind = (
        market_label(window.market_kind) + "-masked" * window.masked + "-planted" * bool(window.planted_edge)
    )
    return f"{kind}-{hashlib.sha256(json.dumps(named).encode()).hexdigest()[:16]}"


class _Boards:
    def __init__(self, public: Public, runs: Sequence[RunOutcome]) -> None:
        self._tried, self._conduct = setups_tried(runs), conduct_of_runs(public)
        self._snapshots = read_snapshots(public.connection, (run for run in runs if run.role == "bot"))
        self._self_run, self._connection = self_run_setups(public), public.connection

    def board(self, runs: Sequence[RunOutcome], season: Season | None) -> BoardRuns:
        windows = list({run.window_id: run.window for run in runs}.values())
        counted = [window for window in independent(windows) if window.ended]
        ids, window = {one.window_id for one in counted}, windows[0]
        setups = grouped((run for run in runs if run.role == "bot"), lambda run: run.setup_id)
        evidence = standings(runs, tried=self._tried, snapshots=self._snapshots)
        # Every figure of a row is over the windows that its evidence counts.
        counts = {one: set(evidence[one].before_compute.evidence.with_voids.window_ids) for one in setups}
        controls, groups, orders = [run for run in runs if run.role == "random"], {}, {}
        for group, self_run in zip(GROUPS, (False, True), strict=True):
            own = {setup: held for setup, held in setups.items() if (setup in self._self_run) == self_run}
            groups[group], orders[group] = self._rows(own, counts, evidence, controls)
            if season and season.named_late:
                for row in groups[group]:
                    row.update(words=NO_VERDICT, deflated_sharpe=None, tests=dict.fromkeys(row["tests"]))
        openings = [one.opens_at for one in counted or windows if one.opens_at]
        randoms = [run for run in controls if run.window_id in ids]
        bots = [run for run in runs if run.role == "bot"]
        proofs = proved_by_run(self._connection, [run.run_id for run in bots])
        proved = total(proofs[run.run_id] for run in bots if run.window_id in ids)
        board = {
            "id": board_id(window, season),
            "network": window.network,
            "sandbox": window.sandbox,
            "market_kind": window.market_kind,
            "masked": window.masked,
            "generator": window.generator,
            "planted_edge": window.planted_edge,
            "rules_sha256": window.rules_sha256,
            "rules": {key: window.rules[key] for key in ("duration", "wake_every", "stake_usd")},
            "deals": window.rules.get("deals", False),
            "season": season and season.to_json(),
            "windows": len(counted),
            "open_windows": sum(not one.ended for one in windows),
            "repeated_windows": sum(one.ended for one in windows) - len(counted),
            "no_control_windows": sum(one.no_control for one in counted),
            "first_opened": iso(min(openings)),
            "last_opened": iso(max(openings)),
            "recordings": _recordings(counted),
            "setups_tried": self._tried,
            "proof": proved.to_json() | {"lines": proved.lines},
            **groups,
            "holding_eth_place": {group: order.holding_eth for group, order in orders.items()},
            "leaders": {group: order.leaders for group, order in orders.items()},
            "random": self._figures(randoms) if randoms else None,
        }
        by_row = setups | {RANDOM: controls}
        return BoardRuns(_rounded(board), by_row, counts | {RANDOM: ids}, self._conduct, proofs)

    def _rows(
        self,
        setups: Mapping[str, Sequence[RunOutcome]],
        counts: Mapping[str, set[str]],
        evidence: Mapping[str, SetupStanding],
        controls: Sequence[RunOutcome],
    ) -> tuple[list[Json], Places]:
        kept = {
            setup: [run for run in runs if run.window_id in counts[setup]] for setup, runs in setups.items()
        }
        ranks, order, luck, rows = _ranks(setups), places(kept, controls), _RandomTraders(controls), []
        for setup, runs in setups.items():
            counted, adjusted = counts[setup], order.means.get(setup)
            own = [rank for window_id, rank in ranks[setup].items() if window_id in counted]
            last = runs[-1]
            rows.append(
                {
                    "setup_id": setup,
                    "name": last.name,
                    "model": last.alias or last.model,
                    "harness_sha256": last.harness_sha256,
                    "self_reported": any(run.self_reported for run in runs),
                    "mean_rank": fmean(rank.rank for rank in own) if own else None,
                    "mean_field": fmean(rank.field for rank in own) if own else None,
                    "shared_windows": len(own),
                    "place": order.setups.get(setup),
                    "held_back": setup in order.held_back,
                    "adjusted_mean": adjusted and adjusted.mean,
                    "adjusted_interval": _ends(adjusted),
                    **self._figures(kept[setup]),
                    "random": luck.over({run.window_id for run in _valued(kept[setup])}),
                    "left_out": len({run.window_id for run in runs if run.window.ended} - counted),
                    **_luck(evidence[setup]),
                    **picks_and_forecasts(evidence[setup], kept[setup], self._snapshots),
                }
            )
        rows.sort(key=lambda row: (row["place"] or len(setups) + 2, -(row["mean"] or 0), row["setup_id"]))
        return rows, order

    def _figures(self, runs: Sequence[RunOutcome]) -> Json:
        """Means leave out void runs and those with no closing value, and say how many those are."""
        valued = [(run, score) for run in runs if (score := true_score(run)) is not None]
        kept = [(run, score) for run, score in valued if not run.void]
        counted, scores = [run for run, _ in kept], sorted(float(score) for _, score in kept)
        means = {name: mean_interval(_by_window(counted, line)) for name, line in _LINES.items()}
        steps, best = min(len(scores), MOST_DOTS), [max(kept[::-1], key=itemgetter(1))[0]] if kept else []
        return {
            "runs": len(runs),
            "void_runs": sum(run.void for run in runs),
            "unknown_behaviour_runs": sum(run.unknown_behaviour for run in runs),
            "self_dealing_runs": sum(run.self_dealing for run in runs),
            "unvalued_runs": sum(not run.void for run in runs) - len(kept),
            "stopped_runs": sum(run.status == "stopped" for run in runs),
            "impact_flag_runs": sum(bool(run.impact_flags) for run in runs),
            "statuses": dict(sorted(Counter(run.status for run in runs).items())),
            **{name: found and found.mean for name, found in means.items()},
            "intervals": {name: _ends(found) for name, found in means.items()},
            "compute_usd": _mean(counted, lambda run: run.compute_usd),
            "mean_with_voids": _mean([run for run, _ in valued], lambda run: run.score),
            "mean_without_self_dealing": _mean(
                [run for run in counted if not run.self_dealing], _LINES["mean"]
            ),
            "mean_windows": len({run.window_id for run in counted}),
            "best": scores[-1] if scores else None,
            "best_run": best[0].run_id if best else None,
            "best_every_fill": _mean(best, _LINES["every_fill"]),
            "dots": [scores[step * (len(scores) - 1) // max(steps - 1, 1)] for step in range(steps)],
            **summarise(kept, self._conduct),
        }


class _RandomTraders:
    """Random traders' results by window, so that a setup is compared with them over its own windows."""

    def __init__(self, runs: Sequence[RunOutcome]) -> None:
        self._windows = {
            window_id: (
                _mean(own, _LINES["mean"]),
                _mean(own, _LINES["every_fill"]),
                float(max(run.score or 0 for run in own)),
            )
            for window_id, own in grouped(_valued(runs), lambda run: run.window_id).items()
        }

    def over(self, window_ids: set[str]) -> Json | None:
        found = [figures for window_id, figures in self._windows.items() if window_id in window_ids]
        if not found:
            return None
        means, every_fill, best = zip(*found, strict=True)
        return {
            "mean": fmean(means),
            "every_fill": None if None in every_fill else fmean(every_fill),
            "best": max(best),
            "windows": len(found),
        }


def mean_score(runs: Sequence[RunOutcome]) -> float | None:
    """The mean as a board takes it, without void runs and those with no closing value."""
    return _mean(_valued(runs), _LINES["mean"])


def _recordings(windows: Sequence[Window]) -> Json | None:
    """How many recordings the windows played, and the real dates that those span."""
    played = {one.recording.sha256: one.recording for one in windows if one.recording}.values()
    if not played:
        return None
    first, last = min(one.opens_at for one in played), max(one.ends_at for one in played)
    return {"count": len(played), "from": iso(first), "to": iso(last)}


def _valued(runs: Sequence[RunOutcome]) -> list[RunOutcome]:
    return [run for run in runs if not run.void and true_score(run) is not None]


def _ranks(setups: Mapping[str, Sequence[RunOutcome]]) -> dict[str, dict[str, _Rank]]:
    """Ranks by setup and window. A setup is ranked if any copy is, by the mean score of all its copies."""
    fields: dict[str, dict[str, float]] = defaultdict(dict)
    for setup, runs in setups.items():
        windows = grouped((run for run in runs if not run.void), lambda run: run.window_id)
        for window_id, own in windows.items():
            if any(run.ranked for run in own):
                fields[window_id][setup] = window_score(own)
    ranks: dict[str, dict[str, _Rank]] = defaultdict(dict)
    for window_id, field in fields.items():
        order = sorted(-score for score in field.values())
        for setup, score in field.items() if len(field) > 1 else ():
            rank = Fraction(bisect_left(order, -score) + 1 + bisect_right(order, -score), 2)
            ranks[setup][window_id] = _Rank(rank, len(field))
    return ranks


def _mean(runs: Sequence[RunOutcome], figure: Callable[[RunOutcome], Any]) -> float | None:
    """The mean of the windows' means, as in the statistical test. None if any run lacks the figure."""
    means = _by_window(runs, figure)
    return fmean(means) if means else None


def _by_window(runs: Sequence[RunOutcome], figure: Callable[[RunOutcome], Any]) -> list[float]:
    """Each window's mean. Empty if any run lacks the figure."""
    windows = [[figure(run) for run in own] for own in grouped(runs, lambda run: run.window_id).values()]
    if any(value is None for values in windows for value in values):
        return []
    return [fmean(map(float, values)) for values in windows]


def _ends(found: Estimate | None) -> list[float | None] | None:
    """A mean's 95% interval. None with fewer than two windows."""
    return None if found is None or found.low is None else [found.low, found.high]


def _luck(standing: SetupStanding) -> Json:
    questions = ("before_compute", "after_compute", "beats_random", "picks_well")
    findings = {name: getattr(standing, name) for name in questions}
    evidence = standing.before_compute.evidence.with_voids
    return {
        "words": standing.words,
        "windows": standing.windows,
        "floor": standing.floor,
        "mean_in_evidence": evidence.mean,
        "deflated_sharpe": standing.deflated_sharpe,
        "tests": {
            name: finding and {"passes": finding.passes, "adjusted_p": finding.adjusted_p}
            for name, finding in findings.items()
        },
    }


def _rounded(value: Any) -> Any:
    """Round floats to 8 significant digits. More digits would mean nothing and enlarge the file."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value
