"""Schedules a registered test's windows, one at a time, continuing from its stored rows."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NoReturn

import structlog

from chain.errors import ChainError
from prereg import registry
from prereg.records import iso
from prereg.registration import window_seed
from prereg.sample import Sample
from referee.clock import WallClock
from referee.core.errors import InputError, RefereeError
from referee.core.rules import Rules
from referee.daemon import ADMISSION_LEAD, RETRY_S, Referee
from referee.registered.file import Draft
from referee.registered.lookup import KnownTest
from referee.registered.registrar import end, holding, look_up
from referee.store.rows import Row
from referee.store.tables import RecordRow

log = structlog.get_logger()

# Records are public, and the errors behind these three can name local paths and servers.
UNREADABLE = "the registration, or a file that it names, no longer reads as one"
NOT_ADMITTED = "the checks before a window failed"
NO_RECORDING = "the recording that is due next is not at hand"
_WAKING_RECORDS = ("window_closed", "void", registry.DEVIATION, registry.ABANDONED)


@dataclass(frozen=True, slots=True)
class SchedulerStep:
    """What a test is doing."""

    state: Literal["playing", "waiting", "paused", "ended"]
    window: str | None = None
    opens_at: datetime | None = None
    until: datetime | None = None
    """When a waiting test's next window is to be scheduled."""
    reasons: Sequence[str] = ()


async def advance(referee: Referee, sha256: str) -> SchedulerStep:
    """Do whatever is due: schedule a window, pause, or end. This both starts and resumes a test."""
    async with holding(referee, sha256) as known:
        verdict, test = known.verdict, known.verdict.test
        for window in verdict.sample.unfinished:
            return SchedulerStep("playing", window.window_id)
        if test.ending:
            return SchedulerStep("ended")
        now, registration = datetime.now(UTC), test.current
        rules = Rules.model_validate(registration.rules)
        opens_at = None if registration.virtual else next_opening(verdict.sample, rules, now)
        if reason := _why_end(known, opens_at or now):
            await end(referee, known, registry.ENDED, reason)
            return SchedulerStep("ended")
        try:
            draft = await asyncio.to_thread(known.draft)
        except InputError as error:
            return await _pause(referee, known, [UNREADABLE], str(error).splitlines())
        if reasons := known.differences(draft) or [f"compromised: {fault}" for fault in verdict.faults]:
            return await _pause(referee, known, reasons)
        if opens_at and now < (until := opens_at - rules.research_time - ADMISSION_LEAD):
            if test.paused != [NOT_ADMITTED]:
                await _resume(referee, known)
            return SchedulerStep("waiting", opens_at=opens_at, until=until)
        return await _schedule(referee, known, draft, opens_at)


def next_opening(sample: Sample, rules: Rules, now: datetime) -> datetime:
    """The next opening. Openings are evenly spaced, so that missed ones can be counted."""
    registration = sample.test.current
    every = timedelta(seconds=registration.every_s)
    soonest = now.replace(microsecond=0) + rules.research_time + timedelta(seconds=2)
    after_last = sample.scheduled[-1].planned_at + every if sample.scheduled else None
    due = max(filter(None, (registration.start, after_last)), default=None)
    if due is None:
        return soonest + min(ADMISSION_LEAD, every - rules.duration - rules.research_time)
    return due + every * max(0, -((due - soonest) // every))


async def advance_test(referee: Referee, test: str) -> dict[str, Any]:
    """`advance` for a command. It also resumes a window that was interrupted."""
    sha256 = (await look_up(referee, test)).sha256
    step = await advance(referee, sha256)
    if step.window and not referee.keeps_going and not referee.is_playing(step.window):
        await referee.resume(step.window)
    verdict = (await look_up(referee, sha256)).verdict
    return {
        "test": sha256,
        "state": step.state,
        "window": step.window,
        "opens_at": iso(step.opens_at),
        "until": iso(step.until),
        "reasons": list(step.reasons),
        "ended_windows": len(verdict.sample.counted),
        "windows": verdict.test.current.windows,
        "turns": Rules.model_validate(verdict.test.current.rules).turns,
    }


async def schedule_tests(referee: Referee) -> NoReturn:
    """The daemon's task that runs every unfinished test to its end, including those frozen later."""
    started: set[str] = set()
    frozen = _event_on_records(referee, [registry.FREEZE])
    while True:
        frozen.clear()
        for test in await referee.store.read(registry.registered_tests):
            if test.ending is None and test.sha256 not in started:
                started.add(test.sha256)
                referee.spawn(_run_test(referee, test.sha256))
        await frozen.wait()


async def _run_test(referee: Referee, sha256: str) -> None:
    news, pause, name = _event_on_records(referee, _WAKING_RECORDS), RETRY_S[0], f"test {sha256[:12]}"
    while True:
        news.clear()
        try:
            step = await advance(referee, sha256)
        except Exception as error:
            log.exception("a registered test could not go on", test=sha256[:12])
            step = SchedulerStep("paused", reasons=[str(error)])
        referee.troubles.pop(name, None)
        until = step.until
        if step.state == "ended":
            return
        if step.state == "paused":
            referee.troubles[name] = f"Test {sha256[:12]} is paused: {'; '.join(step.reasons)}"
            until = datetime.now(UTC) + timedelta(seconds=pause)
        elif step.state == "waiting":
            referee.troubles[name] = f"Test {sha256[:12]} opens its next window at {iso(step.opens_at)}."
        pause = min(2 * pause, RETRY_S[1]) if step.state == "paused" else RETRY_S[0]
        await _wait(news, until)


def _event_on_records(referee: Referee, kinds: Sequence[str]) -> asyncio.Event:
    """An event that each new record of these kinds sets."""
    event = asyncio.Event()

    def set_event(rows: Sequence[Row]) -> None:
        if any(isinstance(row, RecordRow) and row.kind in kinds for row in rows):
            event.set()

    referee.store.listeners.append(set_event)
    return event


async def _wait(news: asyncio.Event, until: datetime | None) -> None:
    async def alarm(time: datetime) -> None:
        await WallClock().sleep_until(time)
        news.set()

    async with asyncio.TaskGroup() as tasks:
        timer = tasks.create_task(alarm(until)) if until else None
        await news.wait()
        if timer:
            timer.cancel()


def _why_end(known: KnownTest, opens_at: datetime) -> str | None:
    verdict, registration = known.verdict, known.verdict.test.current
    if len(verdict.sample.opened) >= registration.windows:
        return "its last window closed"
    if verdict.over and not verdict.faults:
        return "every primary hypothesis passed"
    return "its end date came" if registration.end and opens_at > registration.end else None


async def _schedule(
    referee: Referee, known: KnownTest, draft: Draft, opens_at: datetime | None
) -> SchedulerStep:
    sample = known.verdict.sample
    seed = window_seed(known.private.secret, len(sample.scheduled))
    try:
        plan = await asyncio.to_thread(draft.plan_of, known.sha256, seed, len(sample.opened))
    except InputError as error:
        return await _pause(referee, known, [NO_RECORDING], str(error).splitlines())
    try:
        row = await referee.start(plan, opens_at)
    except (RefereeError, ChainError) as error:
        return await _pause(referee, known, [NOT_ADMITTED], str(error).splitlines())
    await _resume(referee, known)
    return SchedulerStep("playing", row.window_id, opens_at)


async def _pause(
    referee: Referee, known: KnownTest, reasons: list[str], details: Sequence[str] = ()
) -> SchedulerStep:
    if reasons != known.verdict.test.paused:
        await referee.store.record(registry.PAUSED, known.sha256, {"reasons": reasons})
    return SchedulerStep("paused", reasons=[*reasons, *details])


async def _resume(referee: Referee, known: KnownTest) -> None:
    if known.verdict.test.paused:
        await referee.store.record(registry.RESUMED, known.sha256, {})
