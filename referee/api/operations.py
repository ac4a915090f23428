"""What an operator can have the home's writer do. Each takes and returns JSON."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from canonical import Json
from harnesses import HarnessError
from harnesses.kinds.confinement import Confinement
from referee.api.seasons import season
from referee.api.setups import alias, exam
from referee.api.sweeps import choose, wait_bot_error, wait_series
from referee.core.errors import InputError, as_input_error
from referee.core.replies import Voided, WindowProgress
from referee.core.text import given_reason
from referee.daemon import Referee
from referee.entrants.operations import invite, retire
from referee.plan import Plan
from referee.registered.registrar import abandon_test, deviate_test, freeze_test, look_up
from referee.registered.scheduler import advance_test
from referee.store import queries
from referee.store.ids import find_window, find_window_or_run
from referee.store.overview import QUERIES, progress
from referee.store.tables import PlanRow, RunRow, WindowRow
from referee.trials.operations import trial


async def query(referee: Referee, name: str, arguments: Json) -> Json:
    found = await referee.store.read_for("operator", partial(QUERIES[name], **arguments))
    return {"answer": found, "troubles": referee.troubles}


async def snapshot(referee: Referee) -> Json:
    """A whole copy of the store for one reader, who deletes it. Other processes read the file itself."""
    path = referee.home.scratch / "snapshots" / f"{secrets.token_hex(8)}.duckdb"
    path.parent.mkdir(parents=True, exist_ok=True)
    await referee.store.snapshot(path)
    return {"path": str(path)}


async def isolates(referee: Referee) -> bool:
    referee.turns.environment.reload()
    return isolation_is_on(referee.turns.environment)


def isolation_is_on(variables: Mapping[str, str]) -> bool:
    with as_input_error(HarnessError):
        return Confinement.read(variables).isolate


async def start(referee: Referee, plan: Json, play: bool = True, jobs: int | None = 1) -> WindowProgress:
    row = await referee.start(Plan.from_json(plan), play=play, jobs=jobs)
    return await referee.store.read(progress, row.window_id)


async def run(referee: Referee, plan: Json, jobs: int | None = 1) -> WindowProgress:
    """Start a plan. If an equal plan was interrupted, that one is resumed instead."""
    wanted, unfinished = Plan.from_json(plan), await referee.store.read(queries.interrupted_windows)
    for row in sorted(unfinished, key=lambda row: row.scheduled_at):
        (stored,) = await referee.store.select(PlanRow, series_id=row.series_id)
        # A plan of format 1 names no generator, and the file that it came from resolves to the latest.
        earlier = Plan.from_json({"generator": wanted.generator} | stored.plan)
        if earlier == wanted and not referee.is_playing_series(row.series_id):
            await referee.resume(row.series_id, jobs=jobs)
            return await wait(referee, row.window_id, 0) | {"resumed": True}
    return await start(referee, plan, jobs=jobs)


async def wait(referee: Referee, window: str, seconds: float) -> WindowProgress:
    """The window's progress, as soon as it ends or after `seconds`."""
    ended = await referee.wait(window, seconds) is not None
    found = await referee.store.read(progress, window)
    return found | {"ended": ended, "trouble": referee.troubles.get(window)}


async def stop(referee: Referee, window: str, reason: str) -> Json:
    return {
        "stopped": await referee.stop(await referee.store.read(find_window, window), given_reason(reason))
    }


async def void(referee: Referee, subject: str, reason: str) -> Voided:
    """Record that a window or a run does not count. Its rows stay."""
    subject = await referee.store.read(find_window_or_run, subject)
    run = await referee.store.first(RunRow, run_id=subject)
    (window,) = await referee.store.select(WindowRow, window_id=run.window_id if run else subject)
    target = "run" if run else "window"
    if await referee.store.read(queries.records_of_kind, "void", subject=subject):
        raise InputError(f"{target} {subject} is void already")
    reason = given_reason(reason)
    record = await referee.store.record("void", subject, {"target": target, "reason": reason})
    test = window.registration
    faults = (await look_up(referee, test)).verdict.faults if test else []
    warning = f"Test {test[:12]} is compromised: {'; '.join(faults)}." if test and faults else None
    return Voided(
        void=subject,
        target=target,
        reason=reason,
        record=record.number,
        digest=record.digest,
        warning=warning,
    )


OPERATIONS: dict[str, Callable[..., Awaitable[object]]] = {
    operation.__name__: operation
    for operation in (
        *(query, snapshot, start, run, wait, stop, void, exam, alias, season, trial),
        *(freeze_test, advance_test, deviate_test, abandon_test),
        *(isolates, invite, retire, choose, wait_series, wait_bot_error),
    )
}
