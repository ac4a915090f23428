"""The boards: setups in order of mean return, for each market, rules and season."""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any

from canonical import Json
from prereg import RunOutcome, Window, independent
from prereg.diagnostics import stability_of_means
from prereg.markets import market_label
from prereg.means import Estimate, mean_interval
from prereg.records import iso
from prereg.standings import SetupStanding, setups_tried, standings_of_terms
from prereg.summaries import Summaries
from reports.board_windows import BoardWindow, Counts, RowWindow, SetupWindow, board_windows, is_on_a_board
from reports.conduct import ConductTotals
from reports.grouping import grouped
from reports.picks import picks_and_forecasts
from reports.places import Places, places
from reports.proved import has_stamps, total
from reports.public import Public
from reports.seasons import Season, seasons

GROUPS = ("verified", "self_run")
"""Setups that the operator ran, and those that entrants ran. They are never ranked against each other."""
RANDOM = "random"
"""Stands for the random traders where a board's rows are named by their setups' ids."""
MOST_DOTS = 41
"""A row carries at most this many scores, so that a board's size does not grow with its runs."""
NO_VERDICT = "No verdict: the season was named after it began."
_LINES = ("mean", "every_fill", "after_compute")


@dataclass(frozen=True, slots=True)
class BoardRows:
    """A board's figures, with the summaries that they were computed from."""

    figures: Json
    rows: Mapping[str, Mapping[Window, RowWindow]]
    """All of each row's windows, by its setup's id or `RANDOM`."""
    counted: Mapping[str, set[str]]
    """The windows that each row's figures are over."""


def boards(public: Public, runs: Sequence[RunOutcome]) -> list[Json]:
    """Every board: live networks first, then by latest opening. An all-time board precedes its seasons'."""
    windows = list(grouped((r for r in runs if is_on_a_board(r.window)), lambda r: r.window_id).values())
    played = dict(zip((own[0].window for own in windows), board_windows(public, windows), strict=True))
    return [board.figures for board in _boards(public, played, setups_tried(runs))]


def boards_of_summaries(public: Public, summaries: Summaries) -> list[BoardRows]:
    """The same boards, for which only the runs of windows with no kept summary are read."""
    windows = {key: window for key, window in summaries.windows.items() if is_on_a_board(window)}
    stamped = has_stamps(public.connection)
    found = summaries.of("boards", BoardWindow, partial(board_windows, public), windows, given=stamped)
    return _boards(public, {windows[key]: one for key, one in found.items()}, summaries.setups_tried)


def _boards(public: Public, played: Mapping[Window, BoardWindow], tried: int) -> list[BoardRows]:
    alike = grouped(played, lambda window: (*window.market_key, window.rules_sha256))
    board = partial(_board, played, tried, self_run_setups(public))
    named, found = seasons(public.connection), []
    for key in sorted(alike, key=lambda key: (key[0], -(alike[key][-1].record or 0))):
        parts = [(season, held) for season in named if (held := list(filter(season.holds, alike[key])))]
        by_season = [board(held, season) for season, held in parts]
        stability = [
            {"first": first.name, "second": second.name, **_stability(played, earlier, later)}
            for (first, earlier), (second, later) in pairwise(parts)
            if first.last_day < second.first_day
        ]
        whole = board(alike[key], None)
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


def _board(
    played: Mapping[Window, BoardWindow],
    tried: int,
    self_run: Collection[str],
    windows: Sequence[Window],
    season: Season | None,
) -> BoardRows:
    counted = [window for window in independent(windows) if window.ended]
    ids, window = {one.window_id for one in counted}, windows[0]
    setups: dict[str, dict[Window, SetupWindow]] = defaultdict(dict)
    for one in windows:
        for setup, entered in played[one].setups.items():
            setups[setup][one] = entered
    terms = {setup: {key: one.terms for key, one in own.items()} for setup, own in setups.items()}
    evidence = standings_of_terms(terms, tried)
    # Every figure of a row is over the windows that its evidence counts.
    counts = {one: set(evidence[one].before_compute.evidence.with_voids.window_ids) for one in setups}
    controls, groups, orders = {one: row for one in windows if (row := played[one].randoms)}, {}, {}
    for group, is_self_run in zip(GROUPS, (False, True), strict=True):
        own = {setup: held for setup, held in setups.items() if (setup in self_run) == is_self_run}
        groups[group], orders[group] = _rows(own, counts, evidence, controls)
        if season and season.named_late:
            for figures in groups[group]:
                figures.update(words=NO_VERDICT, deflated_sharpe=None, tests=dict.fromkeys(figures["tests"]))
    openings = [one.opens_at for one in counted or windows if one.opens_at]
    randoms = [row for one, row in controls.items() if one.window_id in ids]
    proved = total(played[one].proved for one in counted)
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
        "setups_tried": tried,
        "proof": proved.to_json() | {"lines": proved.lines},
        **groups,
        "holding_eth_place": {group: order.holding_eth for group, order in orders.items()},
        "leaders": {group: order.leaders for group, order in orders.items()},
        "random": _figures(randoms) if randoms else None,
    }
    rows = {setup: {key: one.row for key, one in own.items()} for setup, own in setups.items()}
    return BoardRows(_rounded(board), rows | {RANDOM: controls}, counts | {RANDOM: ids})


def _rows(
    setups: Mapping[str, Mapping[Window, SetupWindow]],
    counts: Mapping[str, set[str]],
    evidence: Mapping[str, SetupStanding],
    controls: Mapping[Window, RowWindow],
) -> tuple[list[Json], Places]:
    kept = {
        setup: {window: one for window, one in own.items() if window.window_id in counts[setup]}
        for setup, own in setups.items()
    }
    order = places(
        {setup: {key.window_id: one.row.place for key, one in own.items()} for setup, own in kept.items()},
        {window.window_id: row.place for window, row in controls.items()},
    )
    ranks, rows = _ranks(setups), []
    for setup, entered in setups.items():
        counted, adjusted, last = kept[setup], order.means.get(setup), list(entered.values())[-1]
        own = [rank for window, rank in ranks[setup].items() if window in counted]
        rows.append(
            {
                "setup_id": setup,
                "name": last.name,
                "model": last.model,
                "harness_sha256": last.harness_sha256,
                "self_reported": any(one.self_reported for one in entered.values()),
                "mean_rank": fmean([rank for rank, _ in own]) if own else None,
                "mean_field": fmean([field for _, field in own]) if own else None,
                "shared_windows": len(own),
                "place": order.setups.get(setup),
                "held_back": setup in order.held_back,
                "adjusted_mean": adjusted and adjusted.mean,
                "adjusted_interval": _ends(adjusted),
                **_figures([one.row for one in counted.values()]),
                "random": _random(controls.get(window) for window, one in counted.items() if one.row.scores),
                "left_out": sum(window.ended and window not in counted for window in entered),
                **_luck(evidence[setup]),
                **picks_and_forecasts(
                    evidence[setup], [t for one in counted.values() for t in one.forecasts]
                ),
            }
        )
    rows.sort(key=lambda row: (row["place"] or len(setups) + 2, -(row["mean"] or 0), row["setup_id"]))
    return rows, order


def _figures(windows: Sequence[RowWindow]) -> Json:
    valued = [one for one in windows if one.scores]
    scores = sorted(score for one in valued for score in one.scores)
    means = {name: mean_interval(_by_window(windows, name)) for name in _LINES}
    steps, best = min(len(scores), MOST_DOTS), max(valued[::-1], key=lambda w: max(w.scores), default=None)
    statuses: dict[str, int] = defaultdict(int)
    for one in windows:
        for status, count in one.statuses.items():
            statuses[status] += count
    return {
        **Counts(*map(sum, zip(*(one.counts for one in windows), strict=True)))._asdict(),
        "statuses": dict(sorted(statuses.items())),
        **{name: found and found.mean for name, found in means.items()},
        "intervals": {name: _ends(found) for name, found in means.items()},
        **{
            name: _mean(windows, name)
            for name in ("compute_usd", "mean_with_voids", "mean_without_self_dealing")
        },
        "mean_windows": len(valued),
        "best": scores[-1] if scores else None,
        "best_run": best and best.best_run,
        "best_every_fill": best and best.best_every_fill,
        "dots": [scores[step * (len(scores) - 1) // max(steps - 1, 1)] for step in range(steps)],
        **ConductTotals.added([one.conduct for one in windows]).to_json(),
    }


def _random(windows: Iterable[RowWindow | None]) -> Json | None:
    """The random traders' results in a setup's own windows."""
    if not (valued := [one for one in windows if one and one.scores]):
        return None
    return {
        "mean": _mean(valued, "mean"),
        "every_fill": _mean(valued, "every_fill"),
        "best": max(max(one.scores) for one in valued),
        "windows": len(valued),
    }


def _stability(played: Mapping[Window, BoardWindow], *two_seasons: Sequence[Window]) -> Json:
    def means(window: Window) -> dict[str, float]:
        return {
            setup: fmean(one.row.scores) for setup, one in played[window].setups.items() if one.row.scores
        }

    return stability_of_means(*([means(one) for one in independent(own)] for own in two_seasons)).to_json()


def _recordings(windows: Sequence[Window]) -> Json | None:
    """How many recordings the windows played, and the real dates that those span."""
    played = {one.recording.sha256: one.recording for one in windows if one.recording}.values()
    if not played:
        return None
    first, last = min(one.opens_at for one in played), max(one.ends_at for one in played)
    return {"count": len(played), "from": iso(first), "to": iso(last)}


def _ranks(setups: Mapping[str, Mapping[Window, SetupWindow]]) -> dict[str, dict[Window, tuple[float, int]]]:
    """By setup and window, its rank and how many were ranked. Ties share the mean of their ranks.

    A setup is ranked if any copy is, by the mean score of all its copies.
    """
    fields: dict[Window, dict[str, float]] = defaultdict(dict)
    for setup, windows in setups.items():
        for window, one in windows.items():
            if one.row.place.ranked and one.row.place.mean is not None:
                fields[window][setup] = one.row.place.mean
    ranks: dict[str, dict[Window, tuple[float, int]]] = defaultdict(dict)
    for window, field in fields.items():
        order = sorted(-score for score in field.values())
        for setup, score in field.items() if len(field) > 1 else ():
            ranks[setup][window] = (
                (bisect_left(order, -score) + 1 + bisect_right(order, -score)) / 2,
                len(field),
            )
    return ranks


def _mean(windows: Sequence[RowWindow], name: str) -> float | None:
    """The mean of the windows' means, as in the statistical test. None if any run lacks the figure."""
    means = _by_window(windows, name)
    return fmean(means) if means else None


def _by_window(windows: Sequence[RowWindow], name: str) -> list[float]:
    """Each window's mean. Empty if any run lacks the figure."""
    means = [one.means[name] for one in windows if name in one.means]
    return [] if None in means else [mean for mean in means if mean is not None]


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
