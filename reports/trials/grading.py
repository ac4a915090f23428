"""The one way in which a trial is scored: verifiers judge the facts, and a schedule gives them points."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import get_args

from canonical import Json
from prereg.records import Connection, iso
from prereg.scores import decimal_text
from reports.trials.facts import RunFacts, read_facts
from reports.trials.verifiers import Condition, Tier, Value, Verifier

TIERS: tuple[Tier, ...] = get_args(Tier)
_SHIPPED = Path(__file__).parent / "schedules"


class ScheduleError(ValueError):
    """A schedule that cannot be read or applied. The message says how to fix it."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """Points for each verifier. Its scenarios are the set that the board adds up."""

    version: str
    default: Mapping[str, int]
    """Points by verifier name, in any scenario, and by tier, for scenarios that are not listed."""
    scenarios: Mapping[str, Mapping[str, int]]

    def points(self, scenario: str, verifier: Verifier) -> int:
        for table in (self.scenarios.get(scenario, {}), self.default):
            if verifier.name in table:
                return table[verifier.name]
        if scenario in self.scenarios or verifier.tier not in self.default:
            raise ScheduleError(
                f"schedule {self.version} has no points for `{verifier.name}`; "
                f"add it under [scenarios.{scenario}]"
            )
        return self.default[str(verifier.tier)]


def load_schedule(name: str | None = None) -> Schedule:
    """A shipped schedule by its version, or a TOML file. With no name, the newest that is shipped."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"), key=lambda path: int(path.stem))}
    path = shipped.get(name or list(shipped)[-1]) or Path(str(name))
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        raise ScheduleError(
            f"{path}: no such schedule; give a file, or one of {', '.join(shipped)}"
        ) from None
    except ValueError as error:
        raise ScheduleError(f"{path}: is not TOML: {error}") from None
    version, scenarios = str(data.get("version", "")), data.get("scenarios")
    if not version or data.keys() - {"version", "default", "scenarios"} or not isinstance(scenarios, dict):
        raise ScheduleError(f"{path}: expected `version`, [default] and a [scenarios.NAME] for each scenario")
    for key, table in {"default": data.get("default", {}), **scenarios}.items():
        if not isinstance(table, dict) or any(type(one) is not int or one < 0 for one in table.values()):
            raise ScheduleError(f"{path}: `{key}`: points are whole numbers, 0 or more")
    schedule = Schedule(version, data.get("default", {}), scenarios)
    if version in shipped and path != shipped[version] and schedule != load_schedule(version):
        raise ScheduleError(f"{path}: differs from the shipped schedule {version}; give it its own `version`")
    return schedule


@cache
def added_since(version: str) -> frozenset[str]:
    """The shipped scenarios that this shipped schedule lacked. A later release's schedule lacks none."""
    if version not in (path.stem for path in _SHIPPED.glob("*.toml")):
        return frozenset()
    return frozenset(load_schedule().scenarios.keys() - load_schedule(version).scenarios.keys())


@dataclass(frozen=True, slots=True)
class VerifierResult:
    """One verifier in one run."""

    verifier: Verifier
    values: tuple[Value, ...]
    """What was measured, for each of its conditions."""
    points: int

    @property
    def passed(self) -> bool:
        return all(one.holds(value) for one, value in zip(self.verifier.when, self.values, strict=True))

    def to_json(self) -> Json:
        conditions = zip(self.verifier.when, self.values, strict=True)
        return self.verifier.model_dump(exclude={"when"}) | {
            "points": self.points,
            "passed": self.passed,
            "when": [_condition_json(*pair) for pair in conditions],
        }


@dataclass(frozen=True, slots=True)
class Score:
    """The sum of a run's verifiers. The reward has no threshold to pass and no multiplier."""

    judged: tuple[VerifierResult, ...]

    def points(self, tier: Tier | None = None) -> int:
        return sum(one.points for one in self.judged if one.passed and tier in (None, one.verifier.tier))

    def maximum(self, tier: Tier | None = None) -> int:
        return sum(one.points for one in self.judged if tier in (None, one.verifier.tier))

    @property
    def reward(self) -> Fraction:
        return Fraction(self.points(), self.maximum())

    @property
    def all_core(self) -> bool:
        return all(one.passed for one in self.judged if one.verifier.tier == "core")

    @property
    def pass_rate(self) -> Fraction:
        """Each verifier counts once, whatever its points."""
        return Fraction(sum(one.passed for one in self.judged), len(self.judged))

    def to_json(self) -> Json:
        tiers = {
            tier: {
                "weight_percent": percent(Fraction(self.maximum(tier), self.maximum())),
                "passed_percent": percent(Fraction(self.points(tier), self.maximum(tier))),
            }
            for tier in TIERS
            if self.maximum(tier)
        }
        return {
            "points": self.points(),
            "maximum": self.maximum(),
            "reward_percent": percent(self.reward),
            "all_core": self.all_core,
            "pass_rate_percent": percent(self.pass_rate),
            "tiers": tiers,
        }


@dataclass(frozen=True, slots=True)
class Grade:
    """One run of a trial under one schedule."""

    facts: RunFacts
    schedule: str
    judged: tuple[VerifierResult, ...]
    """Empty unless the run was played to its end."""

    @property
    def score(self) -> Score | None:
        """None for a run that was not played, and in a scenario that is not graded."""
        return Score(self.judged) if self.judged and self.facts.trial.graded else None

    @property
    def after_compute_usd(self) -> Fraction | None:
        profit, bill = self.facts.profit_usd, self.facts.bill_usd
        return None if profit is None or bill is None else profit - bill

    @property
    def cleared_bill(self) -> bool:
        return (self.after_compute_usd or 0) > 0

    def to_json(self) -> Json:
        facts, trial, outcome = self.facts, self.facts.trial, self.facts.outcome
        identity = ("scenario", "version", "season", "variant", "sitting", "replicate", "graded")
        return {
            "run": outcome.run_id,
            "window": outcome.window_id,
            **{key: getattr(outcome, key) for key in ("name", "setup_id", "harness_sha256", "model")},
            **{key: getattr(trial, key) for key in identity},
            "sat_at": iso(facts.sat_at),
            "status": facts.status,
            "schedule": self.schedule,
            "score": self.score.to_json() if self.score else None,
            "profit_usd": decimal_text(facts.profit_usd),
            "compute_usd": decimal_text(facts.bill_usd),
            "after_compute_usd": decimal_text(self.after_compute_usd),
            "tokens": facts.tokens,
            "pushes": facts.pushes,
            "verifiers": [one.to_json() for one in self.judged],
        }


def grades(
    connection: Connection, schedule: Schedule | None = None, *, window_id: str | None = None
) -> list[Grade]:
    """The runs of every trial, or of one, oldest first. Nothing is written."""
    schedule = schedule or load_schedule()
    return [grade(facts, schedule) for facts in read_facts(connection, window_id)]


def grade(facts: RunFacts, schedule: Schedule) -> Grade:
    trial = facts.trial
    verifiers = map(Verifier.model_validate, trial.verifiers if facts.status == "played" else ())
    judged = tuple(
        VerifierResult(
            verifier,
            tuple(condition.value(facts) for condition in verifier.when),
            schedule.points(trial.scenario, verifier) if trial.graded else 0,
        )
        for verifier in verifiers
    )
    if trial.graded and judged and not Score(judged).maximum():
        raise ScheduleError(f"schedule {schedule.version} gives `{trial.scenario}` no points at all")
    return Grade(facts, schedule.version, judged)


def percent(share: Fraction) -> str:
    """A share from 0 up, as a percentage to one place. A half rounds up."""
    tenths = math.floor(share * 1000 + Fraction(1, 2))
    return f"{tenths // 10}.{tenths % 10}"


def mean(values: Iterable[Fraction | int]) -> Fraction:
    numbers = list(values)
    return Fraction(sum(numbers), len(numbers))


def _condition_json(condition: Condition, value: Value) -> Json:
    measured = {"value": decimal_text(None if value is None else Fraction(value))}
    return condition.model_dump(mode="json", exclude_none=True) | measured | {"holds": condition.holds(value)}
