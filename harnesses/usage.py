"""Reads the usage that a bot reports for itself, and holds a turn's usage to its limits."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from harnesses.pricing import REPORTED, UNPRICED, at_least, priced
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
    cost_usd: Decimal = Field(default=Decimal(0), ge=0, le=10**6)
    """What the provider charged. It counts only if it is above the list price."""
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
        cache_write_1h_tokens=report.cache_write_1h_tokens or None,
        **report.model_dump(exclude={"model", "cache_write_1h_tokens", "cost_usd"}),
    )
    return at_least(priced(call, prices), report.cost_usd)


def as_report(call: ModelCall) -> dict[str, Any]:
    """A call's counts, as an entrant reports them. Without counts, the referee leaves the call unpriced."""
    source = call.price_source or ""
    if source.startswith(UNPRICED):
        return {"model": call.model_served}
    fields = set(UsageReport.model_fields) - {"messages"} - (set() if source == REPORTED else {"cost_usd"})
    return call.model_dump(mode="json", include=fields, exclude_none=True) | {"model": call.model_served}
