"""What passes between the referee and a turn runner. All of it but the tools is JSON."""

from decimal import Decimal
from typing import Any, Literal, Protocol, TypeAlias

from pydantic import BaseModel, ConfigDict

from harnesses.manifest import Setup

Json: TypeAlias = dict[str, Any]

MAX_REPLY_BYTES = 1_000_000


class Grant(BaseModel):
    """One turn's permission and limits."""

    model_config = ConfigDict(frozen=True)

    run: str
    """The run's id. A runner keeps each run's files apart by it."""
    seed: int
    """The run's own seed, for bots that draw lots."""
    seconds: float
    """Real time left for this turn."""
    dollars: Decimal | None = None
    """What is left of the run's compute cap; None is no cap."""
    token: str = ""
    """Opens the tools at `tools_url`, for this turn alone."""
    tools_url: str = ""


class Tools(Protocol):
    """The referee's tools, bound to one turn."""

    async def call(self, name: str, arguments: Json) -> Json:
        """Answer one call. A bad call gets `{"error": ...}`, not an exception."""


class ModelCall(BaseModel):
    """One request to a model, as far as it is known."""

    model_config = ConfigDict(frozen=True)

    model_asked: str
    model_served: str | None = None
    provider: str | None = None
    response_id: str | None = None
    messages: list[Any] = []
    """What this call added to the conversation: the request's new parts, then the response."""
    input_tokens: int | None = None
    """Cached tokens included. None is unreported, which is never priced as 0."""
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    seconds: float | None = None
    error: str | None = None
    self_reported: bool = False
    cost_usd: Decimal | None = None
    """At the paid list price. None is unpriced."""
    price_source: str | None = None
    """The matched model and the price table's version, or `override`."""


class Answer(BaseModel):
    """What came of one turn. The referee, not the runner, reads the decision in `reply`."""

    model_config = ConfigDict(frozen=True)

    status: Literal["answered", "bot_error", "provider_outage"]
    reply: str = ""
    """The bot's raw answer, kept whatever the status."""
    error: str | None = None
    """The failure's name, such as `timeout`, `crashed`, `truncated` or `two_decisions`."""
    message: str | None = None
    """The failure in a sentence, which the bot is told."""
    log: str = ""
    """The end of what the bot wrote to stderr."""
    model_calls: list[ModelCall] = []


class TurnRunner(Protocol):
    """Takes a bot's turn, in this process or elsewhere."""

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        """Return within `grant.seconds`. A bot's or provider's failure is an Answer, not an exception."""
