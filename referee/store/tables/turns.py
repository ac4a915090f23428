"""The tables of turns: what a bot saw, what it called and what it answered."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from canonical import Json
from referee.store.rows import EXACT, Row
from referee.store.tables.columns import RunId, Time, TurnNumber, WindowId


class ViewRow(Row, table="views", key="window_id view_sha256"):
    """The part of a turn that many runs saw alike: rules, tokens and the decision's schema."""

    window_id: WindowId
    view_sha256: Annotated[str, "Digest of `body`."]
    body: Annotated[Json, "Merged with `wakes.seen`, it is the turn as the bot got it."]


class WakeRow(Row, table="wakes", key="run_id turn"):
    """A turn put to a bot, stored before the bot is asked."""

    run_id: RunId
    turn: TurnNumber
    time: Time
    block: Annotated[int, "The block that the turn shows."]
    view_sha256: Annotated[str, "The shared part of the turn."]
    seen: Annotated[Json, "The run's own part: book, plan, notes and results."]
    gas_reserve_wei: Annotated[int | None, EXACT, "Set aside for each swap's gas. Null in format 1."] = None


class TurnRow(Row, table="turns", key="run_id turn"):
    """How a turn ended. Every due turn gets one, asked or not."""

    run_id: RunId
    turn: TurnNumber
    time: Time
    status: Annotated[
        Literal["decided", "bot_error", "provider_outage", "market_outage", "referee_outage"],
        "decided, bot_error, provider_outage, market_outage, or referee_outage (missed or cut off).",
    ]
    error: Annotated[str | None, "The failure's name."] = None
    message: Annotated[str | None, "The failure in a sentence."] = None
    reply: Annotated[str | None, "The bot's raw answer. Untrusted."] = None
    log: Annotated[str | None, "The end of the bot's stderr. Untrusted."] = None
    plan: Annotated[str | None, "The research turn's plan. Untrusted."] = None
    reason: Annotated[str | None, "The bot's reason. Untrusted."] = None
    notes: Annotated[str | None, "The bot's new notes. Untrusted."] = None
    shown: Annotated[list[str] | None, "Addresses that this turn showed the run for the first time."] = None
    seconds: Annotated[float | None, "Real time that the bot took."] = None
    forecasts: Annotated[Json | None, "By token, the bot's probability that it rises by the next turn."] = (
        None
    )
    forecasts_refused: Annotated[str | None, "Why some of its forecasts were refused."] = None


class ModelCallRow(Row, table="model_calls", key="run_id turn number"):
    """Each request to a model."""

    run_id: RunId
    turn: TurnNumber
    number: Annotated[int, "Its place in the turn, from 1."]
    model_asked: Annotated[str, "The model asked for."]
    model_served: Annotated[str | None, "The model that the response names."]
    provider: Annotated[str | None, "Who served it."]
    response_id: Annotated[str | None, "The provider's id for the response."]
    messages: Annotated[list[Any], "What the call added to the conversation. Untrusted."]
    input_tokens: Annotated[int | None, "Cached tokens included; null if unreported."]
    output_tokens: Annotated[int | None, "Null if unreported."]
    cache_read_tokens: Annotated[int, "Input tokens read from a cache."]
    cache_write_tokens: Annotated[int, "Input tokens written to a cache."]
    seconds: Annotated[float | None, "Latency."]
    error: Annotated[str | None, "Why the call failed."]
    self_reported: Annotated[bool, "The bot reported it; the referee did not see it."]
    cost_usd: Annotated[Decimal | None, "At the paid list price. Null is unpriced, not free."]
    price_source: Annotated[
        str | None, "The matched model and price table, `override`, `reported`, or why it is unpriced."
    ]
    cache_write_1h_tokens: Annotated[int | None, "Those of the cache writes that last an hour, if any."] = (
        None
    )
    unwrapped: Annotated[
        list[str] | None, "What was undone to find the decision in the answer, if anything."
    ] = None


class ToolCallRow(Row, table="tool_calls", key="run_id turn number"):
    """Each call to a tool, with its reply."""

    run_id: RunId
    turn: TurnNumber
    number: Annotated[int, "Its place in the turn, from 1."]
    name: Annotated[str, "The tool asked for. Untrusted."]
    arguments: Annotated[Json, "As given. Untrusted."]
    reply: Annotated[Json, "As answered."]
    seconds: Annotated[float, "Real time taken."]
