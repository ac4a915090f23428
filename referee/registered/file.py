"""A registration's YAML, and the draft that it resolves to."""

import hashlib
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from harnesses import Setup
from prereg.registration import METHOD, Registration
from prereg.study import Study
from referee import files
from referee.core.errors import InputError, as_input_error
from referee.core.units import Duration, format_duration
from referee.networks import SANDBOX, load_profile
from referee.plan import RANDOM_TRADER, Plan, PlanEntry, resolve
from referee.registered.markets import ScheduleFile, due_recording, listed_terms, scheduled_terms
from referee.turns import load_harness
from referee.window_file import WindowFile, time_with_zone

_NOT_FOR_TESTS = {
    "seed": "a test's seeds are drawn at the freeze, so that nobody can rehearse them; remove it",
    "entrants": "a test's setups are frozen with it, so it has no open seats; remove it",
    "hold_out": "a test plays all its markets with every setup; remove it",
    "repeat": "a test has `windows` and `every` instead",
    "market": "one market counts once as evidence; list one for each window under `markets`",
}
_SHORTEST_GAP, _LONGEST_GAP = timedelta(seconds=10), timedelta(minutes=10)


class RegistrationFile(WindowFile, Study):
    """A window file, with a study and a schedule."""

    every: Duration | None = None
    end: datetime | None = None
    recordings: ScheduleFile | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_a_tests_keys(cls, data: Any) -> Any:
        for key, mend in _NOT_FOR_TESTS.items():
            if data.get(key) is not None:
                raise ValueError(f"`{key}`: {mend}")
        return data

    _end_with_zone = field_validator("end", mode="before")(time_with_zone)

    @model_validator(mode="after")
    def _one_window_at_a_time(self) -> Self:
        if self.every is not None and self.every <= self.busy:
            raise ValueError(
                f"`every`: a window and its research turn take {format_duration(self.busy)}; make it longer"
            )
        return self

    @property
    def busy(self) -> timedelta:
        return self.rules.duration + self.rules.research_time

    @property
    def every_s(self) -> int:
        """By default there is a gap in which to close one window and check the next."""
        gap = min(_LONGEST_GAP, max(_SHORTEST_GAP, self.rules.duration / 6))
        return int((self.every or self.busy + gap).total_seconds())


@dataclass(frozen=True, slots=True)
class Draft:
    """What a file says now, with all that it names read in."""

    registration: Registration
    plan: Plan
    places: list[Path]
    """Where the recordings of its schedule are to be put."""

    def plan_of(self, test: str, seed: int, opened: int) -> Plan:
        """The window that follows `opened` others. Raises InputError if its recording is yet to be made."""
        markets = self.plan.markets[opened : opened + 1]
        if schedule := self.registration.recordings:
            markets = [due_recording(schedule, self.plan, self.places, opened)]
        own = {"registration": test, "seed": seed, "markets": markets, "mask": self.registration.masked}
        return files.validate(dict(self.plan) | own | {"start": None, "repeat": 1}, Plan, "the next window")


def read_draft(path: Path, seed_commitment: str = "", frozen: Registration | None = None) -> Draft:
    """The file of a `frozen` test keeps the versions that it was frozen with. A new one gets the latest."""
    file = files.load(path, RegistrationFile)
    if file.recordings and not file.markets:
        raise InputError(
            f"{path}: `recordings` needs `markets`, the folder in which they will be put; add it"
        )
    if file.recordings and file.planted_edge:
        raise InputError(f"{path}: `planted_edge` is for a sandbox market that the seed makes; remove it")
    if frozen and "generator" not in file.model_fields_set:
        file = file.model_copy(update={"generator": frozen.generator})
    # The recordings of a schedule do not exist yet, so they are no part of the plan.
    unread = {"markets": [], "mask": False} if file.recordings else {}
    plan = resolve(file.model_copy(update=unread), path.parent, str(path))
    if plan.rules.fills == "mined":
        raise InputError(f"{path}: a registered test has paper fills; remove `fills`")
    with as_input_error(InputError, about=path):
        if file.recordings:
            markets = scheduled_terms(file.recordings, plan, path.parent, masked=file.mask)
        else:
            markets = listed_terms(plan)
    terms = plan.model_dump(mode="json", include={"rules", "random_traders"})
    document = {
        **file.model_dump(mode="json", include=set(Study.model_fields)),
        **terms,
        **_network(plan),
        "virtual": plan.virtual,
        **markets,
        "generator": plan.generator if plan.seeded and not file.recordings else 1,
        "planted_edge": plan.planted_edge and plan.planted_edge.text,
        "rules_sha256": plan.rules.sha256,
        "prices": {
            model: {key: f"{rate.normalize():f}" for key, rate in price if rate is not None}
            for model, price in plan.prices.items()
        },
        "setups": {entry.name: _entry(entry) for entry in plan.entries},
        "random_setup_id": Setup(harness=load_harness(RANDOM_TRADER, Path())).id,
        "start": file.start,
        "end": file.end,
        "every_s": file.every_s,
        "seed_commitment": seed_commitment,
        "method": frozen.method if frozen else METHOD,
    }
    places = [path.parent / os.path.expanduser(name) for name in file.markets]
    return Draft(files.validate(document, Registration, str(path)), plan, places)


def date_problem(registration: Registration) -> str | None:
    """Why a test frozen now could not keep to its dates."""
    now, start, end = datetime.now(UTC), registration.start, registration.end
    if start and start < now and not registration.virtual:
        return f"`start` is in the past ({start:%Y-%m-%d %H:%M} UTC); move it or remove it"
    span = timedelta(seconds=0 if registration.virtual else (registration.windows - 1) * registration.every_s)
    if end and end - (now if registration.virtual else start or now) < span:
        return f"`end` comes before the last of {registration.windows} windows; move it, or lower `windows`"
    return None


def _network(plan: Plan) -> dict[str, Any]:
    if plan.network == SANDBOX:
        return {"network": SANDBOX, "chain_id": None, "sandbox": True, "profile_sha256": None}
    profile = load_profile(plan.network)
    # RPC settings are left out, so that a node can be replaced or tuned in the middle of a test.
    market = json.dumps(
        {key: value for key, value in profile.public().items() if key != "rpc"}, sort_keys=True
    )
    return {
        "network": profile.name,
        "chain_id": profile.chain_id,
        "sandbox": profile.sandbox,
        "profile_sha256": hashlib.sha256(market.encode()).hexdigest(),
    }


def _entry(entry: PlanEntry) -> dict[str, Any]:
    setup, harness = entry.setup, entry.setup.harness
    return {
        "setup_id": setup.id,
        "harness": harness.name,
        "harness_sha256": harness.sha256,
        "prompt_hashes": harness.prompt_hashes,
        "file_hashes": {path: hashlib.sha256(content).hexdigest() for path, content in harness.files.items()},
        "model": setup.model,
        "settings": setup.settings,
        "copies": entry.copies,
    }
