"""What the referee asks of a worker, and the workflow that carries it there at most once."""

import zlib
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict
from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig

from harnesses import Grant, Price, ProviderLimits, Setup
from referee.core.errors import RefereeError

HEARTBEAT_S = 2
LOST_AFTER_S = 10
"""A worker that is silent for this long is lost."""
GRACE_S = 15
"""Past a turn's deadline: time to end the bot and send its record back."""
MAX_PACKED_BYTES = 1_900_000
"""Temporal takes 2 MB in a message."""

_Model = TypeVar("_Model", bound=BaseModel)


class _Task(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    setup: Setup
    harness_sha256: str
    providers: dict[str, ProviderLimits]


class TurnTask(_Task):
    turn: dict[str, Any]
    grant: Grant


class CheckTask(_Task):
    """Before a window opens: has the worker the programs and the keys for this setup?"""

    prices: dict[str, Price]
    capped: bool


def pack(model: BaseModel) -> bytes:
    return zlib.compress(model.model_dump_json().encode())


def unpack(packed: bytes, kind: type[_Model]) -> _Model:
    return kind.model_validate_json(zlib.decompress(packed))


@workflow.defn(name="errand", sandboxed=False)
class TaskWorkflow:
    """Runs in the referee's own process, so that a lost worker holds up nothing but its own activity."""

    @workflow.run
    async def run(self, activity: str, queue: str, seconds: float, packed: bytes) -> bytes:
        answer: bytes = await workflow.execute_activity(
            activity,
            packed,
            task_queue=queue,
            result_type=bytes,
            # A bot that would be left less than half its time is not asked at all.
            schedule_to_start_timeout=timedelta(seconds=seconds / 2),
            schedule_to_close_timeout=timedelta(seconds=seconds + GRACE_S),
            heartbeat_timeout=timedelta(seconds=LOST_AFTER_S),
            # A second attempt would give the bot a second look at the market.
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return answer


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own `TEMPORAL_*` variables."""
    settings = ClientConfig.load_client_connect_config()
    settings["target_host"] = address
    try:
        return await Client.connect(**settings)
    except (RuntimeError, ValueError) as error:
        raise RefereeError(f"no Temporal server answers at {address}: {error}") from None
