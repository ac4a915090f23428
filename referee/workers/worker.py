"""The worker's side: checks the harness's hash, takes the turn with its own keys, and keeps no book."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from datetime import timedelta
from urllib.parse import quote

import aiohttp
import structlog
from temporalio import activity
from temporalio.worker import Worker

from canonical import Json
from harnesses import Answer, Grant, Harness, HarnessError
from harnesses.environment import scrub
from referee.core.errors import InputError
from referee.turns import ProviderDownError, Turns
from referee.workers.workflows import (
    HEARTBEAT_S,
    MAX_PACKED_BYTES,
    CheckTask,
    TurnTask,
    connect,
    pack,
    unpack,
)

log = structlog.get_logger()

_REACH_S = 10


async def work(
    turns: Turns,
    address: str,
    queue: str,
    *,
    slots: int,
    allowed: Collection[str],
    ready: Callable[[], object],
) -> None:
    """Take turns until cancelled. If `allowed` names any harness hashes, only those are run."""
    client = await connect(address)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        errands = _Activities(turns, http, allowed)
        async with Worker(
            client,
            task_queue=queue,
            activities=[errands.take_turn, errands.check_setup],
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_S),
        ):
            ready()
            await asyncio.Event().wait()


class _Activities:
    def __init__(self, turns: Turns, http: aiohttp.ClientSession, allowed: Collection[str]) -> None:
        self._turns, self._http, self._allowed = turns, http, allowed

    @activity.defn
    async def take_turn(self, packed: bytes) -> bytes:
        task = unpack(packed, TurnTask)
        return await self._answer(task, lambda: self._take(task))

    @activity.defn
    async def check_setup(self, packed: bytes) -> bytes:
        task = unpack(packed, CheckTask)
        return await self._answer(task, lambda: self._check(task))

    async def _answer(self, task: TurnTask | CheckTask, do: Callable[[], Awaitable[Answer]]) -> bytes:
        if problem := self._refusal_reason(task):
            return pack(Answer(status="provider_outage", error="harness_refused", message=problem))
        self._turns.set_limits(task.providers)
        running = asyncio.ensure_future(do())
        try:
            while not running.done():
                activity.heartbeat()
                await asyncio.wait([running], timeout=HEARTBEAT_S)
        finally:
            running.cancel()
        # The referee does not know this worker's keys, so they are taken out here.
        keys = self._turns.environment.secrets(task.setup.harness.manifest.env)
        answer = Answer.model_validate(scrub(running.result().model_dump(mode="json"), keys))
        if len(packed := pack(answer)) > MAX_PACKED_BYTES:
            cut = ["[the transcript was too large to send from the worker]"]
            calls = [call.model_copy(update={"messages": cut}) for call in answer.model_calls]
            return pack(answer.model_copy(update={"model_calls": calls}))
        return packed

    def _refusal_reason(self, task: TurnTask | CheckTask) -> str | None:
        given = task.setup.harness
        try:
            own = Harness.from_files(given.manifest, given.files).sha256
        except HarnessError as error:
            return f"The worker cannot use the harness: {error}"
        if own != task.harness_sha256:
            return (
                f"The worker hashes the harness as {own[:12]}, not {task.harness_sha256[:12]}; "
                "give it the referee's version."
            )
        if self._allowed and own not in self._allowed:
            return f"The worker does not allow the harness {own}."
        return None

    async def _take(self, task: TurnTask) -> Answer:
        info, setup = activity.info(), task.setup
        waited_s = (info.started_time - info.scheduled_time).total_seconds()
        grant = task.grant.model_copy(update={"seconds": task.grant.seconds - waited_s})
        tools = _HttpTools(self._http, grant)
        # This also avoids paying for a turn that has already ended, as after the referee's restart.
        if not await tools.reachable():
            message = "The worker cannot open the referee's tools; check `--tools-url`."
            return Answer(status="provider_outage", error="tools_unreachable", message=message)
        log.info("taking a turn", run=grant.run, turn=task.turn.get("turn"))
        try:
            answer = await self._turns.runners[setup.harness.kind].take(setup, task.turn, grant, tools)
        finally:
            self._turns.release(grant.run)  # The next turn may run on another worker.
        if answer.status == "bot_error" and tools.failed:
            return answer.as_outage("tools_unreachable", "The worker lost its way to the referee's tools.")
        return answer

    async def _check(self, task: CheckTask) -> Answer:
        try:
            await self._turns.check_setup(task.setup, task.prices, task.capped)
        except ProviderDownError as error:
            return Answer(status="provider_outage", error="down", message=f"on a worker: {error}")
        except InputError as error:
            return Answer(status="bot_error", message=f"on a worker: {error}")
        return Answer(status="answered")


class _HttpTools:
    def __init__(self, http: aiohttp.ClientSession, grant: Grant) -> None:
        self._http, self._url = http, grant.tools_url
        self._headers = {"Authorization": f"Bearer {grant.token}"}
        self.failed = False

    async def reachable(self) -> bool:
        try:
            async with asyncio.timeout(_REACH_S), self._http.get(self._url, headers=self._headers) as reply:
                return reply.status == 200
        except (aiohttp.ClientError, TimeoutError):
            return False

    async def call(self, name: str, arguments: Json) -> Json:
        url = f"{self._url}/{quote(name, safe='')}"
        try:
            async with self._http.post(url, json=arguments, headers=self._headers) as reply:
                if reply.status in (404, 405, 413):
                    return {"error": "There is no such tool, or its arguments are too long."}
                reply.raise_for_status()
                body: Json = await reply.json()
                return body
        except (aiohttp.ClientError, TimeoutError):
            self.failed = True
            return {"error": "The referee is out of reach: an outage, not your error.", "outage": True}
