"""The referee's side: a turn runner that sends each turn to whichever worker is free."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import TimeoutError as TemporalTimeoutError
from temporalio.exceptions import TimeoutType
from temporalio.service import RPCError
from temporalio.worker import Worker

from canonical import Json
from harnesses import Answer, Grant, ModelCall, Price, ProviderLimits, Setup
from harnesses.protocol import Tools
from referee.core.errors import InputError
from referee.turns import ProviderDownError, Turns
from referee.workers.workflows import (
    GRACE_S,
    MAX_PACKED_BYTES,
    CheckTask,
    TaskWorkflow,
    TurnTask,
    connect,
    pack,
    unpack,
)

KINDS = ("command", "model")
CHECK_S = 120
_CANCEL_S = 5
_ROOM_FOR_A_TURN = 200_000


@dataclass(eq=False)
class WorkerRunner:
    client: Client
    queue: str
    own_queue: str
    limits: dict[str, ProviderLimits]
    tools_url: str | None

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        """The worker calls `tools` over HTTP, with the grant's token."""
        task = TurnTask(
            setup=setup,
            harness_sha256=setup.harness.sha256,
            providers=self.limits,
            turn=turn,
            grant=grant.model_copy(update={"tools_url": self.tools_url or grant.tools_url}),
        )
        answer = await self._send("take_turn", pack(task), grant.seconds)
        if answer.error == "worker_lost" and setup.model:  # Its bill is unknown, not zero.
            return answer.model_copy(update={"model_calls": [ModelCall(model_asked=setup.model)]})
        return answer

    async def check(self, setup: Setup, prices: Mapping[str, Price], capped: bool) -> None:
        task = CheckTask(
            setup=setup,
            harness_sha256=setup.harness.sha256,
            providers=self.limits,
            prices=dict(prices),
            capped=capped,
        )
        if len(packed := pack(task)) > MAX_PACKED_BYTES - _ROOM_FOR_A_TURN:
            raise InputError(f"{setup.harness.name}: is too large to send to a worker; keep it under 1.5 MB")
        answer = await self._send("check_setup", packed, CHECK_S)
        if answer.status != "answered":
            raise (ProviderDownError if answer.status == "provider_outage" else InputError)(answer.message)

    async def _send(self, activity: str, packed: bytes, seconds: float) -> Answer:
        limit, name = seconds + 2 * GRACE_S, f"{activity}-{secrets.token_hex(12)}"
        try:
            async with asyncio.timeout(limit):
                answer = await self.client.execute_workflow(
                    TaskWorkflow.run,
                    args=[activity, self.queue, seconds, packed],
                    id=name,
                    task_queue=self.own_queue,
                    execution_timeout=timedelta(seconds=limit),
                )
        except asyncio.CancelledError:
            # The worker learns of this at its next heartbeat, and ends the bot.
            with suppress(RPCError, TimeoutError):
                await asyncio.wait_for(self.client.get_workflow_handle(name).terminate(), _CANCEL_S)
            raise
        except (WorkflowFailureError, RPCError, TimeoutError) as error:
            cause = getattr(getattr(error, "cause", None), "cause", None)
            if isinstance(cause, TemporalTimeoutError) and cause.type is TimeoutType.SCHEDULE_TO_START:
                message = f"No worker was free on the queue `{self.queue}`; start a `referee worker`."
                return Answer(status="provider_outage", error="no_worker", message=message)
            message = f"The worker, or the way to it, was lost: {cause or error or 'no answer came'}"
            return Answer(status="provider_outage", error="worker_lost", message=message)
        return unpack(answer, Answer)


@asynccontextmanager
async def open_runner(
    address: str, queue: str, limits: dict[str, ProviderLimits], tools_url: str | None
) -> AsyncIterator[WorkerRunner]:
    """Connect to Temporal. Workers keep to the providers' `limits`, and reach the tools at `tools_url`."""
    client, own_queue = await connect(address), f"{queue}-referee-{secrets.token_hex(6)}"
    async with Worker(client, task_queue=own_queue, workflows=[TaskWorkflow]):
        yield WorkerRunner(client, queue, own_queue, limits, tools_url)


@asynccontextmanager
async def dispatch_to_workers(
    turns: Turns, address: str, queue: str, tools_url: str | None
) -> AsyncIterator[None]:
    """Send the `command` and `model` turns of a `Turns` that exists already to workers."""
    async with open_runner(address, queue, turns.limits, tools_url) as runner:
        for kind in KINDS:
            turns.runners[kind], turns.checks_elsewhere[kind] = runner, runner.check
        yield
