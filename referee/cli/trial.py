"""`trial`: deterministic scenarios, played, replayed and scored."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from canonical import Json
from referee.api.client import open_tables, untrusted_rows
from referee.cli.console import HomeOption, JsonOption, answer, note, table, wait_for
from referee.cli.record import DatasetOption
from referee.core.errors import InputError, RefereeError, as_input_error
from referee.core.replies import TrialStarted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from referee.api.operator import Operate
    from reports.trials.grading import Schedule

app = typer.Typer(
    help="Short, deterministic scenarios that show why a setup wins or loses.", no_args_is_help=True
)

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A trial's run, or its window.")]
ScheduleOption = Annotated[
    str | None, typer.Option(metavar="VERSION|FILE", help="The points to apply. Default: the newest shipped.")
]


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the shipped scenarios."""
    from referee.trials import load_scenario, shipped_scenarios

    found = [
        {"scenario": one.name}
        | {key: getattr(one, key) for key in ("version", "graded", "summary", "sha256")}
        for one in sorted(map(load_scenario, shipped_scenarios()), key=lambda one: not one.graded)
    ]
    rows = [
        [one["scenario"], one["version"], "yes" if one["graded"] else "no", one["summary"]] for one in found
    ]
    answer({"scenarios": found}, as_json, lambda _: table(("Scenario", "Version", "Graded", "Task"), rows))


@app.command()
def run(
    names: Annotated[list[str], typer.Argument(metavar="SCENARIO...", help="Names, YAML files, or `all`.")],
    harness: Annotated[str | None, typer.Option(help="A shipped harness's name, or a folder.")] = None,
    model: Annotated[str | None, typer.Option(help="Such as openrouter:qwen/qwen3-32b.")] = None,
    window: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Instead, each bot of this window file, with its prices and limits."
        ),
    ] = None,
    replicates: Annotated[int, typer.Option(min=1, max=100, help="Runs of each scenario.")] = 3,
    season: Annotated[str, typer.Option(help="Its name fixes the five variants.")] = "default",
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a setup sit scenarios. A low score is a result; only an outage or a stop exits 1."""
    if bool(harness) == bool(window) or (model and not harness):
        raise InputError("give `--harness H`, with `--model M` if it needs one; or `--window FILE`")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,39}", season):
        raise InputError("`--season` takes up to 40 lower-case letters, digits, dots and dashes")
    from referee.api.operator import operating
    from referee.cli import trial_results
    from referee.plan import plan_from, read_plan
    from referee.trials import load_scenario, shipped_scenarios
    from reports.trials.grading import grades

    wanted = dict.fromkeys(
        one for name in names for one in (shipped_scenarios() if name == "all" else [name])
    )
    scenarios = [load_scenario(name) for name in wanted]
    if window:
        plan = read_plan(window)
    else:
        given = {"network": "sandbox", "bots": [{"harness": harness, "model": model}]}
        plan = plan_from(given, "trial")
    if not plan.entries:
        raise InputError(f"{window}: has no `bots`")
    windows: set[str] = set()
    terms = {"plan": plan.model_dump(mode="json"), "season": season, "replicates": replicates}

    async def sit() -> None:
        async with operating(home) as operate:
            for (index, entry), scenario in product(enumerate(plan.entries), scenarios):
                own = terms | {"entry": index, "scenario": scenario.data}
                windows.update(await _sitting(operate, f"{entry.name}, {scenario.name}", own))

    wait_for(sit())
    with _reading(home, None, None) as (connection, schedule):
        runs = [
            one.to_json() for one in grades(connection, schedule) if one.facts.outcome.window_id in windows
        ]
    answer({"schedule": schedule.version, "runs": runs}, as_json, trial_results.print_sittings)
    if lost := [one for one in runs if one["status"] != "played"]:
        raise RefereeError(
            f"{len(lost)} of {len(runs)} runs were not played out, and have no score; "
            f"see `referee export {lost[0]['run']}`"
        )


@app.command()
def show(
    run: RunArgument,
    schedule: ScheduleOption = None,
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's score, verifier by verifier."""
    from referee.cli import trial_results
    from referee.trials.replay import find_trial
    from reports.trials.grading import grades

    with _reading(home, source, schedule) as (connection, points):
        found = grades(connection, points, window_id=find_trial(connection, run).window_id)
        chosen = next((one for one in found if one.facts.outcome.run_id == run), found[0])
        answer(chosen.to_json(), as_json, trial_results.print_run)


@app.command()
def replay(
    run: RunArgument, source: DatasetOption = None, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Play a trial again from its stored actions, with no bot or model, and compare every fact."""
    from referee.trials import replay as replaying

    with open_tables(home, source) as connection:
        stored = replaying.read_stored_trial(connection, run)
    with untrusted_rows(source):
        replayed = wait_for(replaying.replay(stored))
    window, differences = stored.window, replayed.differences
    result = {
        "window": window.window_id,
        "identical": not differences,
        "rows": replayed.compared,
        "differences": differences,
    }
    lines = differences[:10] or [f"The replay of {run} gave the same {replayed.compared} rows of facts."]
    answer(result, as_json, "; ".join(lines))
    if differences:
        played_by = f"{window.referee_version} {(window.referee_commit or '')[:12]}".strip()
        raise RefereeError(f"the replay differs from the record, which referee {played_by} made")


@app.command()
def board(
    season: Annotated[str | None, typer.Option(help="Default: the one played last.")] = None,
    schedule: ScheduleOption = None,
    runs: Annotated[
        bool, typer.Option("--runs", help="List every sitting's runs, old versions' too.")
    ] = False,
    source: DatasetOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank the setups, over the whole set and in each scenario."""
    from referee.cli import trial_results
    from reports.trials.board import trial_board

    with _reading(home, source, schedule) as (connection, points):
        found = trial_board(connection, points)
        if season:
            played = ", ".join(one["season"] for one in found["seasons"]) or "none"
            found["seasons"] = [one for one in found["seasons"] if one["season"] == season]
            if not found["seasons"]:
                raise InputError(f"no trial was played in season `{season}`; the seasons are: {played}")
        answer(found, as_json, partial(trial_results.print_board, with_runs=runs))


async def _sitting(operate: "Operate", label: str, terms: Json) -> set[str]:
    """The windows of a sitting that this command finished, with any that an earlier one began."""
    while True:
        begun: TrialStarted = await operate("trial", **terms)
        note(f"{label}: replicate {begun['replicate']} of {begun['replicates']}, variant {begun['variant']}.")
        while not (progress := await operate("wait", window=begun["window"], seconds=5))["ended"]:
            if progress["trouble"]:
                note(progress["trouble"])
        if progress["state"] == "stopped":
            raise RefereeError(f"window {begun['window']} was stopped, and its sitting with it")
        if begun["replicate"] == begun["replicates"] == terms["replicates"]:
            return set(begun["windows"])


@contextmanager
def _reading(
    home: Path | None, dataset: Path | None, schedule: str | None
) -> Iterator[tuple["DuckDBPyConnection", "Schedule"]]:
    from reports.trials.grading import ScheduleError, load_schedule

    with as_input_error(ScheduleError):
        points = load_schedule(schedule)
    with open_tables(home, dataset) as connection, as_input_error(ScheduleError):
        yield connection, points
