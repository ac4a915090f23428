"""What passes between the referee and a turn runner. Everything except `Tools` can be sent as JSON."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Protocol, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from canonical import Json
from canonical.model import Strict
from harnesses.manifest import Limits, Setup

Rate: TypeAlias = Annotated[Decimal, Field(ge=0, le=10**6, decimal_places=12)]

MAX_REPLY_BYTES = 1_000_000


class Price(Strict):
    """An operator's price for one model, in dollars a million tokens."""

    input_usd_per_mtok: Rate
    output_usd_per_mtok: Rate
    cache_read_usd_per_mtok: Rate | None = None
    """Left out, cached tokens cost as much as other input."""
    cache_write_usd_per_mtok: Rate | None = None


class Grant(BaseModel):
    """One turn's permission and limits."""

    model_config = ConfigDict(frozen=True)

    run: str
    """The run's id. A runner keeps each run's files apart by it."""
    seed: int
    """The run's own seed, for bots that make random choices."""
    seconds: float
    """Real time left for this turn."""
    dollars: Decimal | None = None
    """What is left of the run's compute cap; None is no cap."""
    limits: Limits = Limits()
    """The harness's limits, tightened by a trial's caps."""
    steps: int | None = None
    """The most model calls in this turn."""
    prices: dict[str, Price] = {}
    tools: list[Json] = []
    """The definitions of this turn's tools: the harness's, and any that a trial adds."""
    token: str = ""
    """The bearer token for the tools at `tools_url`. It is valid during this turn only."""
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
    """The cost at the paid list price. None means that it is unknown."""
    price_source: str | None = None
    """The matched model and the price table's version, `override`, `reported`, or why it is unpriced."""
    cache_write_1h_tokens: int | None = None
    """Those of the cache writes that last an hour, which cost more."""
    unwrapped: list[str] | None = None
    """What was undone to find the decision in this call's answer."""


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

    def as_bot_error(self, error: str, message: str) -> Self:
        return self.model_copy(update={"status": "bot_error", "error": error, "message": message})

    def as_outage(self, error: str, message: str) -> Self:
        return self.model_copy(update={"status": "provider_outage", "error": error, "message": message})


class TurnRunner(Protocol):
    """Takes a bot's turn, in this process or elsewhere."""

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        """Return within `grant.seconds`. A bot's or provider's failure is an Answer, not an exception."""
