"""A sitting: the replicates of one scenario that a setup plays in a row, and the variant that each gets."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from referee.core.errors import InputError
from referee.daemon import Referee
from referee.networks import SANDBOX
from referee.plan import Plan, PlanEntry
from referee.store.tables import TrialRow
from referee.trials.scenario import VARIANTS, Scenario, Variant
from reports.trials.facts import RunFacts, read_facts
from reports.trials.grading import load_schedule

_choosing = asyncio.Lock()


def trial_plan(variant: Variant, entries: Sequence[PlanEntry], **terms: object) -> Plan:
    """The plan of a variant's window. With paper fills each run does as it would alone."""
    plan = {
        "purpose": "trial",
        "network": SANDBOX,
        "entries": entries,
        "random_traders": 0,
        "rules": variant.rules,
        "seed": variant.seed,
        "start": variant.opens_at,
        "market": variant.market,
        "characters": variant.characters,
        "trial": variant.trial,
    }
    return Plan.model_validate(plan | terms)


async def sit_next(
    referee: Referee, scenario: Scenario, season: str, replicates: int, entry: PlanEntry, **terms: object
) -> TrialRow:
    """Begin the setup's next replicate. An interrupted sitting or window is resumed first."""
    async with _choosing:
        known = await referee.store.read(read_facts)
        _check_unchanged(scenario, known)
        wanted = entry.setup.id, scenario.name, scenario.version, season
        own = [
            one
            for one in known
            if (one.outcome.setup_id, one.trial.scenario, one.trial.version, one.trial.season) == wanted
        ]
        if unfinished := [one.outcome.window_id for one in own if not one.outcome.window.ended]:
            window_id = unfinished[0]
            await referee.resume(window_id)
        else:
            place = _place(own, replicates, max((one.trial.sitting for one in known), default=0))
            variant = scenario.variant(season, least_played(own))
            plan = trial_plan(
                variant,
                [PlanEntry(name=entry.name, setup=entry.setup)],
                trial=variant.trial.model_copy(update=place | {"schedule": load_schedule().version}),
                **terms,
            )
            window_id = (await referee.start(plan)).window_id
    return (await referee.store.select(TrialRow, window_id=window_id))[0]


def least_played(own: Sequence[RunFacts]) -> int:
    """The least played variant, lowest first. Stopped and void runs count as played; outages do not."""
    played = Counter(one.trial.variant for one in own if one.status != "outage")
    return min(VARIANTS, key=lambda number: played[number])


def _place(own: Sequence[RunFacts], replicates: int, last_sitting: int) -> dict[str, int]:
    last = own[-1].trial if own and own[-1].outcome.window.state != "stopped" else None
    if last and last.replicate < last.replicates == replicates:
        return {"sitting": last.sitting, "replicate": last.replicate + 1, "replicates": replicates}
    return {"sitting": last_sitting + 1, "replicate": 1, "replicates": replicates}


def _check_unchanged(scenario: Scenario, known: Sequence[RunFacts]) -> None:
    named = [one.trial for one in known if one.trial.scenario == scenario.name]
    if any(one.version == scenario.version and one.scenario_sha256 != scenario.sha256 for one in named):
        raise InputError(
            f"`{scenario.name}` has changed since its version {scenario.version} was played here; "
            f"set its `version` to {max(one.version for one in named) + 1}"
        )
