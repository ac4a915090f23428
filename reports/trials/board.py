"""The trial board: each setup's latest sitting of each scenario, and the whole set added up."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from canonical import Json
from prereg.records import Connection, iso
from prereg.scores import decimal_text
from reports.grouping import grouped
from reports.trials.grading import Grade, Schedule, Score, added_since, grades, load_schedule, mean, percent


@dataclass(frozen=True, slots=True)
class _RankKey:
    """The values by which setups are ranked. The last two are None where unknown."""

    reward: Fraction
    profit_usd: Fraction
    after_compute_usd: Fraction | None
    tokens: Fraction | None

    @property
    def order(self) -> tuple[object, ...]:
        return -self.reward, -self.profit_usd, self.tokens is None, self.tokens or 0

    def to_json(self) -> Json:
        return {
            "reward_percent": percent(self.reward),
            "profit_usd": decimal_text(self.profit_usd),
            "after_compute_usd": decimal_text(self.after_compute_usd),
            "tokens": None if self.tokens is None else round(self.tokens),
        }


class _SetupRuns:
    """One setup's runs of one version of a scenario."""

    def __init__(self, runs: Sequence[Grade]) -> None:
        self.runs = runs
        self.sittings = dict(sorted(grouped(runs, lambda run: run.facts.trial.sitting).items()))
        played = [run for run in runs if run.facts.status == "played"]
        self.latest = max((run.facts.trial.sitting for run in played), default=None)
        self.counted = [run for run in played if run.facts.trial.sitting == self.latest]
        self.scores = [run.score for run in self.counted if run.score]
        self.outages = sum(run.facts.status == "outage" for run in runs)

    @cached_property
    def standing(self) -> _RankKey | None:
        if not self.scores:
            return None
        return _RankKey(
            mean(score.reward for score in self.scores),
            mean(run.facts.profit_usd or 0 for run in self.counted),
            _known(mean, (run.after_compute_usd for run in self.counted)),
            _known(mean, (run.facts.tokens for run in self.counted)),
        )

    def to_json(self) -> Json:
        passes = Counter(one.verifier.name for run in self.counted for one in run.judged if one.passed)
        return {
            **_setup(self.runs),
            **(self.standing.to_json() | _spread(self.scores) if self.standing else {"reward_percent": None}),
            "runs": len(self.counted),
            "cleared_bill": sum(run.cleared_bill for run in self.counted),
            "pushes": sum(run.facts.pushes for run in self.counted),
            "outages": self.outages,
            "passes": dict(passes),
            "sittings": [_sitting(runs, number == self.latest) for number, runs in self.sittings.items()],
        }


def trial_board(connection: Connection, schedule: Schedule | None = None) -> Json:
    """A board for each trial season, the one played last first."""
    schedule = schedule or load_schedule()
    return board_of(grades(connection, schedule), schedule)


def board_of(runs: Sequence[Grade], schedule: Schedule) -> Json:
    """`runs` are oldest first, as `grades` gives them."""
    seasons = grouped(runs, lambda run: run.facts.trial.season)
    newest_first = dict.fromkeys(run.facts.trial.season for run in reversed(runs))
    return {
        "schedule": schedule.version,
        "set": list(schedule.scenarios),
        "seasons": [{"season": name, **_season(seasons[name], schedule)} for name in newest_first],
    }


def _season(runs: Sequence[Grade], schedule: Schedule) -> Json:
    versions = grouped(runs, lambda run: (run.facts.trial.scenario, run.facts.trial.version))
    # A newer version of a scenario replaces the older one only once it has a result.
    newest = dict(sorted(versions, key=lambda key: (any(run.judged for run in versions[key]), key)))
    current: dict[str, dict[str, _SetupRuns]] = {}
    tables: dict[str, list[Json]] = {"scenarios": [], "archive": []}
    place = {name: index for index, name in enumerate(schedule.scenarios)}
    for name, version in sorted(versions, key=lambda key: (place.get(key[0], len(place)), key[0], -key[1])):
        own = versions[name, version]
        by_setup = grouped(own, lambda run: run.facts.outcome.setup_id)
        entries = {setup: _SetupRuns(its) for setup, its in by_setup.items()}
        if version == newest[name]:
            current[name] = entries
        tables["scenarios" if version == newest[name] else "archive"].append(_scenario(own, entries.values()))
    in_set = {name: current.get(name, {}) for name in schedule.scenarios}
    setups = dict.fromkeys(setup for entries in in_set.values() for setup in entries)
    rows = [_overall({name: entries.get(setup) for name, entries in in_set.items()}) for setup in setups]
    return {"overall": _ranked(rows), **tables}


def _scenario(runs: Sequence[Grade], entries: Iterable[_SetupRuns]) -> Json:
    trial = runs[-1].facts.trial
    return {
        **{
            key: getattr(trial, key)
            for key in ("scenario", "version", "scenario_sha256", "summary", "graded")
        },
        "verifiers": [{key: one.get(key) for key in ("name", "says", "tier")} for one in trial.verifiers],
        "rows": _ranked([(entry.standing, entry.to_json()) for entry in entries]),
    }


def _overall(entries: dict[str, _SetupRuns | None]) -> tuple[_RankKey | None, Json]:
    """A skipped scenario counts 0. One that met only outages is left out, and the setup is then unranked."""
    present = [entry for entry in entries.values() if entry]
    scored = {name: entry for name, entry in entries.items() if entry and entry.scores}
    lost = [name for name, entry in entries.items() if entry and entry.outages and name not in scored]
    standings = {name: standing for name, entry in scored.items() if (standing := entry.standing)}
    count = len(entries) - len(lost)

    def over_the_set(share: Callable[[Score], Fraction | int]) -> Fraction:
        return Fraction(sum(mean(map(share, entry.scores)) for entry in scored.values()), count or 1)

    whole = _RankKey(
        over_the_set(lambda score: score.reward),
        Fraction(sum(one.profit_usd for one in standings.values())),
        _known(sum, (one.after_compute_usd for one in standings.values())),
        _known(sum, (one.tokens for one in standings.values())),
    )
    figures = whole.to_json() | {
        "all_core_percent": percent(over_the_set(lambda score: score.all_core)),
        "pass_rate_percent": percent(over_the_set(lambda score: score.pass_rate)),
    }
    runs = [run for entry in present for run in entry.runs]
    skipped = [name for name in entries if name not in scored and name not in lost]
    new = added_since(max(runs, key=lambda run: run.facts.trial.sitting).facts.trial.schedule)
    added = [name for name in skipped if name in new]
    earlier = whole.reward * count / (count - len(added)) if scored and added else None
    row = {
        **_setup(runs),
        **(figures if scored else dict.fromkeys(figures)),
        "scenarios": {name: percent(standing.reward) for name, standing in standings.items()},
        "skipped": skipped,
        "added_since": added,
        "reward_without_added_percent": None if earlier is None else percent(earlier),
        "lost_to_outages": lost,
        "runs": sum(len(entry.counted) for entry in present),
        "cleared_bill": sum(run.cleared_bill for entry in present for run in entry.counted),
        "outages": sum(entry.outages for entry in present),
    }
    return whole if scored and not lost else None, row


def _ranked(rows: Sequence[tuple[_RankKey | None, Json]]) -> list[Json]:
    """Rank the setups. Those with equal keys share a rank."""
    ranked = [(standing.order, row) for standing, row in rows if standing]
    ranked.sort(key=lambda pair: (pair[0], pair[1]["name"], pair[1]["setup_id"]))
    orders = [order for order, _ in ranked]
    unranked = [{"rank": None, **row} for standing, row in rows if not standing]
    return [{"rank": orders.index(order) + 1, **row} for order, row in ranked] + unranked


def _spread(scores: Sequence[Score]) -> Json:
    rewards = [score.reward for score in scores]
    return {
        "half_range_percent": percent((max(rewards) - min(rewards)) / 2) if rewards[1:] else None,
        "all_core_percent": percent(mean(score.all_core for score in scores)),
        "pass_rate_percent": percent(mean(score.pass_rate for score in scores)),
    }


def _sitting(runs: Sequence[Grade], counts: bool) -> Json:
    rewards = [run.score.reward for run in runs if run.score]
    return {
        "sitting": runs[0].facts.trial.sitting,
        "sat_at": iso(runs[0].facts.sat_at),
        "counts": counts,
        "replicates": runs[0].facts.trial.replicates,
        "reward_percent": percent(mean(rewards)) if rewards else None,
        "runs": [
            {
                "run": run.facts.outcome.run_id,
                "variant": run.facts.trial.variant,
                "status": run.facts.status,
                "reward_percent": percent(run.score.reward) if run.score else None,
            }
            for run in runs
        ],
    }


def _setup(runs: Sequence[Grade]) -> Json:
    outcome = max(runs, key=lambda run: run.facts.trial.sitting).facts.outcome
    return {
        "name": outcome.name,
        "setup_id": outcome.setup_id,
        "harness_sha256": outcome.harness_sha256,
        "model": outcome.alias or outcome.model,
        "self_reported": any(run.facts.outcome.self_reported for run in runs),
    }


def _known(fold: Callable[[Any], Fraction | int], values: Iterable[Fraction | int | None]) -> Fraction | None:
    numbers = list(values)
    return None if None in numbers else Fraction(fold(numbers))
