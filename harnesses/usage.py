"""Reads the usage that a bot reports for itself, and holds a turn's usage to its limits."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from harnesses.pricing import priced
from harnesses.protocol import Grant, ModelCall, Price

MAX_REPORTS = 500

_Count = Annotated[int, Field(ge=0, le=10**10)]


class UsageReport(BaseModel):
    """One model call, or a sum of them, in a decision's `usage`."""

    # A provider's own usage block counts tokens another way; read as ours, it would be underpriced.
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(default=None, max_length=200)
    input_tokens: _Count | None = None
    """Cached tokens included."""
    output_tokens: _Count | None = None
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    cache_write_1h_tokens: _Count = 0
    """Those of the cache writes that last an hour."""
    response_id: str | None = Field(default=None, max_length=200)
    seconds: float | None = Field(default=None, ge=0, le=10**6)
    messages: list[Any] = []


class BrokenLimit(NamedTuple):
    error: str
    message: str


def reported_calls(reply: str, model: str | None, prices: Mapping[str, Price]) -> list[ModelCall]:
    """The calls in a reply's `usage`. A bot with a model that reports nothing is unpriced, not free."""
    try:
        decision = json.JSONDecoder(parse_float=str, parse_constant=str).raw_decode(reply.lstrip())[0]
    except (ValueError, RecursionError):
        decision = None
    usage = decision.get("usage") if isinstance(decision, dict) else None
    if usage is None or usage == []:
        return [ModelCall(model_asked=model, self_reported=True)] if model else []
    try:
        reports = [UsageReport.model_validate(one) for one in (usage if isinstance(usage, list) else [usage])]
    except ValueError:
        reports = []
    if not 0 < len(reports) <= MAX_REPORTS:
        return [ModelCall(model_asked=model or "unknown", self_reported=True, error="unreadable_usage")]
    return [_priced_call(report, model, prices) for report in reports]


def broken_limit(calls: Sequence[ModelCall], grant: Grant) -> BrokenLimit | None:
    """The first limit that these calls, all of one turn, have gone past."""
    limits = grant.limits
    tokens = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
    cost = sum((call.cost_usd or 0 for call in calls), Decimal(0))
    if grant.dollars is not None and cost > grant.dollars:
        return BrokenLimit("dollar_cap", f"The turn cost ${cost:f}; the run had ${grant.dollars:f} left.")
    if limits.dollars is not None and cost > limits.dollars:
        return BrokenLimit("dollar_limit", f"The turn cost ${cost:f}; its limit is ${limits.dollars:f}.")
    if limits.tokens is not None and tokens > limits.tokens:
        return BrokenLimit("token_limit", f"The turn used {tokens} tokens; its limit is {limits.tokens}.")
    return None


def _priced_call(report: UsageReport, model: str | None, prices: Mapping[str, Price]) -> ModelCall:
    asked = model or report.model or "unknown"
    call = ModelCall(
        model_asked=asked,
        model_served=report.model,
        provider=asked.partition(":")[0] if ":" in asked else None,
        self_reported=True,
        **report.model_dump(exclude={"model", "cache_write_1h_tokens"}),
    )
    return priced(call, prices, hour_cache_tokens=report.cache_write_1h_tokens)
