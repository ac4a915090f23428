"""The home's writer: schedules windows, plays them, and resumes them after a stop or a crash."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import structlog
import tenacity

from chain.errors import ChainError
from referee import doctor, exam, recordings, sweeps
from referee.clock import WallClock
from referee.core.errors import InputError, RefereeError
from referee.home import Home
from referee.market_access import MarketAccess, open_market_access
from referee.networks import SANDBOX, load_profile
from referee.plan import Plan
from referee.players import Players, fits_a_child, jobs_for
from referee.store import Store, queries
from referee.store.tables import ClosingRow, OpeningRow, WindowRow
from referee.turns import Turns
from referee.window import WindowContext, next_opening, opens_when_ready, play, schedule, seal
from referee.window.mined import SentFills
from referee.window.script import sandbox_access
from referee.window.seats import gather, with_time_to_gather
from referee.window.setups import outdated_harnesses

log = structlog.get_logger()

AdmissionCheck = Callable[["Referee", Plan], Awaitable[None]]
"""Raises RefereeError if a plan's window must not open."""

ADMISSION_LEAD = timedelta(minutes=6)
"""A window is checked this long before its research turn: time for a cold cache, or an exam."""
RETRY_S = (2, 300)
"""The first and the longest pause before a daemon retries a window that failed."""
_EXPLAINED = (RefereeError, ChainError, OSError)


class Referee:
    """`referee.wiring.open_referee` builds one.

    With `keeps_going`, a failed window is retried; without it, the failure is reported. `surround` is entered
    while a window is played, and may give another context to play. `urls` has this process's listeners.
    """

    def __init__(
        self,
        home: Home,
        store: Store,
        turns: Turns,
        *,
        keeps_going: bool,
        surround: Callable[[WindowContext], AbstractAsyncContextManager[object]] = nullcontext,
        urls: Mapping[str, str] | None = None,
    ) -> None:
        self.home, self.store, self.turns, self.keeps_going = home, store, turns, keeps_going
        self.surround, self.urls = surround, urls or {}
        self.admission_checks: list[AdmissionCheck] = [exam.admit, doctor.admit]
        self.contexts: dict[str, WindowContext] = {}
        """The windows in play, by id."""
        self.troubles: dict[str, str] = {}
        """Why a window is not being played, by id."""
        self._playing: dict[str, asyncio.Task[None]] = {}
        self._series_of: dict[str, str] = {}
        """The series of each window in `_playing`."""
        self._jobs: dict[str, tuple[int, asyncio.Semaphore]] = {}
        """How many windows of a sweep are played at once, by its series."""
        self._players = Players(home.path, store)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._accesses: dict[str, MarketAccess] = {}
        self._opened = AsyncExitStack()
        self._one_at_a_time = asyncio.Lock()

    async def start(
        self, plan: Plan, planned_at: datetime | None = None, *, play: bool = True, jobs: int | None = 1
    ) -> WindowRow:
        """Check a plan and schedule its first window. Nothing is stored if the check fails.

        A sweep plays `jobs` windows at once; None is as many as suit this machine.
        """
        jobs = jobs_for(plan, jobs)
        now, opens_at = datetime.now(UTC), planned_at or plan.start
        if opens_at and opens_at < now and not plan.virtual:
            raise InputError(f"`start` is in the past ({opens_at:%Y-%m-%d %H:%M} UTC); move it or remove it")
        if opens_at and with_time_to_gather(plan, opens_at, now) != opens_at:
            raise InputError("`start` leaves entrants no time to join before the research turn; move it")
        await self._admit(plan)
        for recording in plan.recordings:
            await asyncio.to_thread(recordings.keep, self.home.recording(recording.sha256), recording)
        row = await schedule(self.store, plan, opens_at)
        if play:
            self._set_jobs(row, plan, jobs)
            self._play(row, plan, admitted=True)
            if jobs > 1:
                await self._repeat(row, plan)
        return row

    async def resume(self, series_id: str | None = None, *, jobs: int | None = 1) -> None:
        """Resume every series, or one, from its stored rows."""
        for row in await self.store.read(queries.windows_to_resume, series_id):
            plan = await self._plan_of(row)
            self._set_jobs(row, plan, jobs_for(plan, jobs))
            if await self._closing_of(row.window_id):
                await self._repeat(row, plan)
            else:
                self._play(row, plan)

    async def wait(self, window_id: str, seconds: float | None = None) -> ClosingRow | None:
        """How the window ended, or None if it has not within `seconds`. Raises if playing it failed."""
        if task := self._playing.get(window_id):
            await asyncio.wait([task], timeout=seconds)
            if not task.done():
                return None
        closing = await self._closing_of(window_id)
        if closing is None and window_id not in self._playing:
            raise RefereeError(self.troubles.get(window_id, f"window {window_id} is not being played"))
        return closing

    async def wait_series(self, series_id: str, seconds: float) -> bool:
        """Whether none of the series' windows is in play, as soon as one of them ends or after `seconds`."""
        if tasks := [self._playing[one] for one, series in self._series_of.items() if series == series_id]:
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        async with self._one_at_a_time:  # `stop` cancels the windows, and only then plays them to their end.
            return not self.is_playing_series(series_id)

    def is_playing(self, window_id: str) -> bool:
        return window_id in self._playing

    def is_playing_series(self, series_id: str) -> bool:
        return series_id in self._series_of.values()

    async def idle(self) -> None:
        """Wait until no window is in play."""
        while self._playing:
            await asyncio.wait(self._playing.values())

    async def stop(self, window_id: str, reason: str) -> list[str]:
        """End a window early, and the rest of its series with it. Returns the windows that it ended."""
        found = await self.store.first(WindowRow, window_id=window_id)
        if not found:
            raise InputError(f"there is no window {window_id!r}; see `referee window list`")
        series_id, plan = found.series_id, await self._plan_of(found)
        async with self._one_at_a_time:
            rows = await self.store.read(queries.unfinished_windows, series_id=series_id)
            if tasks := [task for row in rows if (task := self._playing.get(row.window_id))]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            await self.store.settle()
            # A window may have just opened or closed: its successor must be stopped too.
            latest = await self.store.read(queries.latest_window, series_id)
            while await self._schedule_after(latest, plan):
                pass
            rows = await self.store.read(queries.unfinished_windows, series_id=series_id)
            if not rows:
                raise InputError(f"window {window_id} has ended already")
            for row in rows:
                self._play(row, plan, stop_reason=reason)
        for row in rows:
            await self.wait(row.window_id)
        return [row.window_id for row in rows]

    async def access(self, network: str) -> MarketAccess:
        """A network that windows share, on the wall clock, with one rate limit and one cache."""
        profile = load_profile(network, self.home.dotenvs)
        key = profile.model_dump_json()
        if key not in self._accesses:
            cache = None if profile.sandbox else self.home.cache / f"{profile.name}-{profile.chain_id}.duckdb"
            opened = await self._opened.enter_async_context(open_market_access(profile, WallClock(), cache))
            self._accesses.setdefault(key, opened)
        return self._accesses[key]

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something for as long as this referee does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        """Stop playing, and leave open windows open. The next start resumes them."""
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await self._players.close()
        await self._opened.aclose()

    async def play_for_writer(self, row: WindowRow, plan: Plan, seen: datetime | None) -> str | None:
        """Play a window in a child process of the writer. Returns why it failed, if it did."""
        self.turns.environment.reload()
        try:
            await self._play_here(row, plan, seen, None, on_opening=lambda: None)
        except Exception as error:
            cause = _root(error)
            if not isinstance(cause, _EXPLAINED):
                log.exception("a window failed", window=row.window_id)
            return str(cause) or type(cause).__name__
        return None

    def _set_jobs(self, row: WindowRow, plan: Plan, jobs: int) -> None:
        if plan.is_sweep and plan.virtual and not self.is_playing_series(row.series_id):
            self._jobs[row.series_id] = jobs, asyncio.Semaphore(jobs)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())

    async def _admit(self, plan: Plan) -> None:
        if plan.network != SANDBOX:
            load_profile(plan.network, self.home.dotenvs)
        if plan.entrants and "remote" not in self.turns.runners:
            raise InputError(
                "`entrants`: this referee is closed to them; run `referee serve --entrants invited`"
            )
        await self.turns.preflight(
            [(entry.setup, entry.copies) for entry in plan.entries],
            turns_each=plan.rules.turns,
            wake_every_s=plan.rules.wake_every.total_seconds(),
            turn_s=plan.turn_s,
            rules=plan.rules,
            providers=plan.providers,
            prices=plan.prices,
            capped=plan.rules.compute_cap_usd is not None,
        )
        for check in self.admission_checks:
            await check(self, plan)

    def _play(
        self, row: WindowRow, plan: Plan, *, admitted: bool = False, stop_reason: str | None = None
    ) -> None:
        if row.window_id not in self._playing:
            retrying = tenacity.AsyncRetrying(
                retry=tenacity.retry_if_result(lambda played: self.keeps_going and not played),
                wait=tenacity.wait_exponential(RETRY_S[0], max=RETRY_S[1]),
            )
            task = self.spawn(retrying(self._play_or_report, row, plan, admitted, stop_reason))
            self._playing[row.window_id], self._series_of[row.window_id] = task, row.series_id
            task.add_done_callback(
                lambda _: (self._playing.pop(row.window_id), self._series_of.pop(row.window_id))
            )

    async def _play_or_report(
        self, row: WindowRow, plan: Plan, admitted: bool, stop_reason: str | None
    ) -> bool:
        """Play a window to its end. On a failure, put its cause in `troubles` and return False."""
        try:
            if not await self._closing_of(row.window_id):
                await self._attempt(row, plan, admitted, stop_reason)
            if plan.purpose == "exam":
                await exam.record_results(self.store)
            if not stop_reason:
                await self._repeat(row, plan)
        except Exception as error:
            cause = _root(error)
            self.troubles[row.window_id] = f"window {row.window_id} failed: {cause}"
            known = isinstance(cause, _EXPLAINED)
            log.error("a window failed", window=row.window_id, cause=str(cause), exc_info=not known)
            return False
        self.troubles.pop(row.window_id, None)
        return True

    async def _attempt(self, row: WindowRow, plan: Plan, admitted: bool, stop_reason: str | None) -> None:
        await self.store.settle()
        seen = await self.store.read(queries.last_seen, row.window_id)
        if await self._opening_of(row.window_id):
            if not stop_reason:
                await self._repeat(row, plan)
        elif reason := stop_reason or await self._await_start(row, plan, admitted):
            state: Literal["stopped", "skipped"] = "stopped" if stop_reason else "skipped"
            time = (seen or row.planned_at) if plan.virtual else datetime.now(UTC)
            await seal(self.store, ClosingRow(window_id=row.window_id, time=time, state=state, reason=reason))
            return
        self.turns.set_limits(plan.providers)
        jobs, places = self._jobs.get(row.series_id, (1, nullcontext()))
        async with places:
            if jobs > 1 and not stop_reason and fits_a_child(plan, self.turns):
                self.troubles.pop(row.window_id, None)
                await self._players.play(row, plan, seen)
            else:
                await self._play_here(
                    row, plan, seen, stop_reason, lambda: stop_reason or self.spawn(self._repeat(row, plan))
                )

    async def _play_here(
        self,
        row: WindowRow,
        plan: Plan,
        seen: datetime | None,
        stop_reason: str | None,
        on_opening: Callable[[], object],
    ) -> None:
        async with self._access_for(row, plan, seen) as access:
            context = await WindowContext(
                row, plan, access, self.store, self.turns, on_opening=on_opening
            ).load()
            self.troubles.pop(row.window_id, None)
            async with self.surround(context) as given:
                context = given if isinstance(given, WindowContext) else context
                self.contexts[row.window_id] = context
                try:
                    await access.clock.spawn(play(context, last_seen=seen, stop_reason=stop_reason))
                finally:
                    del self.contexts[row.window_id]
        for run in context.runs:
            self.turns.release(run.id)

    async def _await_start(self, row: WindowRow, plan: Plan, admitted: bool) -> str | None:
        """Wait for the research turn's time. Returns why the window must be skipped, if it must."""
        if names := await self.store.read(outdated_harnesses, row.window_id):
            return f"it was scheduled before an upgrade changed how {', '.join(names)} plays, and so its hash"
        clock = WallClock()
        if not (plan.virtual or opens_when_ready(row)):
            begins = row.planned_at - plan.rules.research_time
            if clock.now() < begins - ADMISSION_LEAD:
                await clock.sleep_until(begins - ADMISSION_LEAD)
                admitted = False
        else:
            begins = clock.now()
        try:
            if not admitted:
                await self._admit(plan)
        except RefereeError as error:
            if plan.virtual and plan.repeat.times != 1:  # Each later window would be skipped at once too.
                raise RefereeError(f"its series is paused until this is mended: {error}") from None
            return str(error)
        await clock.sleep_until(begins)
        return await gather(self.store, row, plan)

    @asynccontextmanager
    async def _access_for(
        self, row: WindowRow, plan: Plan, seen: datetime | None
    ) -> AsyncIterator[MarketAccess]:
        if plan.network != SANDBOX:
            yield await self.access(plan.network)
            return
        virtual_now = (seen or row.planned_at - plan.rules.research_time) if plan.virtual else None
        sent = await self.store.read(SentFills, row.window_id) if plan.rules.fills == "mined" else None
        async with sandbox_access(row, self.home.recording, virtual_now, sent) as access:
            yield access

    async def _repeat(self, row: WindowRow, plan: Plan) -> None:
        async with self._one_at_a_time:
            while following := await self._schedule_after(row, plan):
                self._play(following, plan)

    async def _schedule_after(self, row: WindowRow, plan: Plan) -> WindowRow | None:
        """Schedule the next window of a series, if it is due and not there yet."""
        if plan.is_sweep and plan.virtual:
            scheduled, unfinished, stopped = await self.store.read(queries.series_counts, row.series_id)
            jobs = self._jobs[row.series_id][0] if row.series_id in self._jobs else 1
            planned = (plan.windows or 0) + plan.held_out * bool(plan.chosen)
            if stopped or unfinished >= jobs or scheduled >= planned:
                return None
            last = await self.store.read(queries.latest_window, row.series_id)
            gap = plan.repeat.every or plan.rules.duration + plan.rules.research_time
            return await schedule(self.store, plan, last.planned_at + gap, after=last)
        opening, closing = await self._opening_of(row.window_id), await self._closing_of(row.window_id)
        opens_at = next_opening(plan, row, opening, closing, datetime.now(UTC))
        if not opens_at or (await self.store.read(queries.latest_window, row.series_id)).repeat > row.repeat:
            return None
        return await schedule(self.store, plan, opens_at, after=row)

    async def _plan_of(self, row: WindowRow) -> Plan:
        return (await self.store.read(sweeps.stored_plan, row.series_id)).up_to_date()

    async def _opening_of(self, window_id: str) -> OpeningRow | None:
        return await self.store.first(OpeningRow, window_id=window_id)

    async def _closing_of(self, window_id: str) -> ClosingRow | None:
        return await self.store.first(ClosingRow, window_id=window_id)


def _root(error: BaseException) -> BaseException:
    return _root(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
