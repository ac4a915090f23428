"""What an operator can have the home's writer do. Each takes and returns JSON."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial

from canonical import Json
from harnesses import HarnessError
from harnesses.kinds.confinement import Confinement
from prereg.records import iso
from referee.core import replies
from referee.core.errors import InputError, RefereeError, as_input_error
from referee.core.text import clean, given_reason, suggestion
from referee.core.units import option_duration
from referee.daemon import Referee
from referee.entrants import registry
from referee.exam import exam_plan, sit
from referee.plan import Plan
from referee.registered.registrar import abandon_test, deviate_test, freeze_test, look_up
from referee.registered.scheduler import advance_test
from referee.store import queries
from referee.store.ids import find_window, find_window_or_run
from referee.store.overview import QUERIES, find_series, progress
from referee.store.rows import Row
from referee.store.run_turns import first_bot_error
from referee.store.tables import PlanRow, RunRow, SetupRow, TurnRow, WindowRow
from referee.sweeps import record_choice
from referee.trials.operations import trial
from reports.seasons import RECORD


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


async def start(
    referee: Referee, plan: Json, play: bool = True, jobs: int | None = 1
) -> replies.WindowProgress:
    row = await referee.start(Plan.from_json(plan), play=play, jobs=jobs)
    return await referee.store.read(progress, row.window_id)


async def run(referee: Referee, plan: Json, jobs: int | None = 1) -> replies.WindowProgress:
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


async def wait(referee: Referee, window: str, seconds: float) -> replies.WindowProgress:
    """The window's progress, as soon as it ends or after `seconds`."""
    ended = await referee.wait(window, seconds) is not None
    found = await referee.store.read(progress, window)
    return found | {"ended": ended, "trouble": referee.troubles.get(window)}


async def stop(referee: Referee, window: str, reason: str) -> Json:
    window = await referee.store.read(find_window, window)
    return {"stopped": await referee.stop(window, given_reason(reason))}


async def void(referee: Referee, subject: str, reason: str) -> replies.Voided:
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
    return replies.Voided(
        void=subject,
        target=target,
        reason=reason,
        record=record.number,
        digest=record.digest,
        warning=warning,
    )


async def choose(
    referee: Referee, series: str | None, name: str, jobs: int | None = None
) -> replies.SeriesProgress:
    """Record the choice of a setup, and begin or resume the held-out markets with it."""
    series = await referee.store.read(find_series, series)
    await referee.store.transact(partial(record_choice, series, name))
    await referee.resume(series, jobs=jobs)
    return await wait_series(referee, series, 0)


async def wait_series(referee: Referee, series: str, seconds: float) -> replies.SeriesProgress:
    """The series' progress, as soon as none of its windows is being played or after `seconds`."""
    ended = await referee.wait_series(series, seconds)
    found: replies.SeriesProgress = await referee.store.read(queries.series_progress, series)
    trouble = next((referee.troubles[one] for one in found["windows"] if one in referee.troubles), None)
    if trouble and not referee.keeps_going:
        raise RefereeError(trouble)
    return found | {"ended": ended, "trouble": trouble}


async def wait_bot_error(referee: Referee, series: str, seconds: float) -> Json:
    """Under `run`, the series' first turn that a bot lost. It waits up to `seconds` for one to be stored."""
    stored = asyncio.Event()

    def listen(rows: Sequence[Row]) -> None:
        if any(isinstance(row, TurnRow) and row.status == "bot_error" for row in rows):
            stored.set()

    referee.store.listeners.append(listen)
    try:
        if (found := await referee.store.read(first_bot_error, series)) is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(stored.wait(), seconds)
                found = await referee.store.read(first_bot_error, series)
    finally:
        referee.store.listeners.remove(listen)
    return {"run": found}


async def exam(referee: Referee, plan: Json, entry: int) -> replies.ExamSitting:
    """Have one of a plan's entries sit the exam on the plan's network. Answers when it is over."""
    whole = Plan.from_json(plan)
    return await sit(referee, exam_plan(whole, whole.entries[entry]))


async def alias(referee: Referee, model: str, name: str) -> replies.ModelAlias:
    """Record the name under which boards show a model. No row changes."""
    known = sorted({row.model for row in await referee.store.select(SetupRow) if row.model})
    if model not in known:
        mend = suggestion(model, known, "name it as its window file did")
        raise InputError(f"no setup has the model `{clean(model)}`; {mend}")
    if not (name := clean(name, 120)):
        raise InputError("the new name is empty")
    record = await referee.store.record("alias", model, {"name": name})
    return {"model": model, "name": name, "time": iso(record.time), "record": record.number}


async def season(referee: Referee, name: str, first_day: str, last_day: str) -> replies.NamedSeason:
    """Record a named range of days. Naming it again moves its dates, and both records stay."""
    first, last = _day(first_day), _day(last_day)
    if not (name := clean(name, 60)):
        raise InputError("the season's name is empty")
    if last < first:
        raise InputError(f"the last day, {last}, is before the first, {first}; swap them")
    record = await referee.store.record(RECORD, name, {"first_day": str(first), "last_day": str(last)})
    return {"name": name, "first_day": str(first), "last_day": str(last), "record": record.number}


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"expected a day such as 2027-01-31, got {clean(text, 40)!r}") from None


async def invite(referee: Referee, note: str, lasts: str) -> replies.Invitation:
    return await registry.invite(referee.store, note, option_duration("--lasts", lasts))


async def retire(referee: Referee, key: str, reason: str) -> replies.RetiredKey:
    return await registry.retire(referee.store, key, given_reason(reason), "operator")


OPERATIONS: dict[str, Callable[..., Awaitable[object]]] = {
    operation.__name__: operation
    for operation in (
        *(query, snapshot, start, run, wait, stop, void, exam, alias, season, trial),
        *(freeze_test, advance_test, deviate_test, abandon_test),
        *(isolates, invite, retire, choose, wait_series, wait_bot_error),
    )
}
