"""Plays a trial's variant in this process, with function bots and shipped harnesses side by side."""

from pathlib import Path

from harnesses import Harness, Manifest, Setup
from referee.plan import PlanEntry
from referee.trials import DEFAULT_TRIAL_SEASON, load_scenario
from referee.trials.sitting import trial_plan
from referee.turns import load_harness
from reports.trials.grading import grades
from tests.support.windows import Functions, referee_with


def function_entry(name):
    harness = Harness.from_files(Manifest(name=name, kind="command", command=["true"]), {})
    return PlanEntry(name=name, setup=Setup(harness=harness))


async def play_trial(path, scenario, bots, *, variant=1, season=DEFAULT_TRIAL_SEASON, **shipped):
    """Returns the grades by bot name, and the turns that each function saw. `shipped` gives copies."""
    entries = [function_entry(name) for name in bots] + [
        PlanEntry(name=name, setup=Setup(harness=load_harness(name, Path())), copies=copies)
        for name, copies in shipped.items()
    ]
    runner = Functions(bots)
    async with referee_with(path, runner) as referee:
        row = await referee.start(trial_plan(load_scenario(scenario).variant(season, variant), entries))
        await referee.wait(row.window_id)
        found = await referee.store.read(lambda connection: grades(connection, window_id=row.window_id))
    by_name = {
        entry.name: [one for one in found if one.facts.outcome.name == entry.name] for entry in entries
    }
    return by_name, runner.seen


def passed(grade):
    return {one.verifier.name for one in grade.judged if one.passed}


def missed(grade):
    return {one.verifier.name: one.to_json()["when"] for one in grade.judged if not one.passed}
