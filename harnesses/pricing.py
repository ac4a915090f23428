"""Prices model calls at the paid list price. What is not known is unpriced, never 0."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from harnesses.protocol import ModelCall, Price
from harnesses.providers import PROVIDERS

REPORTED, UNPRICED = "reported", "unpriced"
"""How `price_source` begins when the cost is the provider's own figure, and when a surcharge is unknown."""

_MILLION = 10**6
_RELEASE_SUFFIX = re.compile(r"(-(latest|preview|0|00\d|\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d))+$")


def priced(call: ModelCall, prices: Mapping[str, Price], *, hour_cache_tokens: int = 0) -> ModelCall:
    """The call with its cost, by the operator's price or else the table's, where that is known.

    `hour_cache_tokens` are those of its cache writes that last an hour, which have a higher list price.
    """
    if call.input_tokens is None or call.output_tokens is None:
        return call
    if call.cache_read_tokens + call.cache_write_tokens > call.input_tokens:
        return call
    prefix, _, asked = call.model_asked.partition(":")
    provider, asked = (prefix, asked) if prefix in PROVIDERS else (None, call.model_asked)
    # The Claude Code CLI marks a model's long context in its name.
    served = (call.model_served or asked).removeprefix(f"{provider}:").removesuffix("[1m]")
    # A server of the operator's own may call its one model anything, such as the path of its file.
    as_asked = _plain(served) == _plain(asked) or (provider and not PROVIDERS[provider].hosted)
    names = [call.model_asked] * bool(as_asked) + [f"{provider}:{served}", served]
    hour_cache_tokens = hour_cache_tokens or call.cache_write_1h_tokens or 0
    if price := next((prices[name] for name in names if name in prices), None):
        cost, source = _at_override(call, price, hour_cache_tokens), "override"
    elif listed := (
        _at_list_price(call, provider, served, hour_cache_tokens)
        or (as_asked and _at_list_price(call, provider, asked.removesuffix("[1m]"), hour_cache_tokens))
    ):
        cost, source = listed
    else:
        return call
    return call.model_copy(update={"cost_usd": cost, "price_source": source})


def at_least(call: ModelCall, reported: Decimal) -> ModelCall:
    """The call at the cost that its provider reported, if that is higher. An unpriced call stays unpriced."""
    reported = round(reported, 12)
    if call.cost_usd is None or reported <= call.cost_usd:
        return call
    return call.model_copy(update={"cost_usd": reported, "price_source": REPORTED})


def has_price(model: str, prices: Mapping[str, Price]) -> bool:
    return priced(ModelCall(model_asked=model, input_tokens=1, output_tokens=1), prices).cost_usd is not None


def _at_override(call: ModelCall, price: Price, hour_cache_tokens: int) -> Decimal:
    """An override has no rate for a one-hour cache write, which Anthropic bills at twice the input's."""
    for_hour = min(hour_cache_tokens, call.cache_write_tokens)
    fresh = (call.input_tokens or 0) - call.cache_read_tokens - call.cache_write_tokens
    parts = [
        (fresh, price.input_usd_per_mtok),
        (call.cache_read_tokens, price.cache_read_usd_per_mtok),
        (call.cache_write_tokens - for_hour, price.cache_write_usd_per_mtok),
        (for_hour, max(2 * price.input_usd_per_mtok, price.cache_write_usd_per_mtok or Decimal(0))),
        (call.output_tokens or 0, price.output_usd_per_mtok),
    ]
    costs = (tokens * (price.input_usd_per_mtok if rate is None else rate) for tokens, rate in parts)
    return sum(costs, Decimal(0)) / _MILLION


def _at_list_price(
    call: ModelCall, provider: str | None, name: str, hour_cache_tokens: int
) -> tuple[Decimal, str] | None:
    import genai_prices

    if provider and not PROVIDERS[provider].hosted:
        return None  # The operator's own server has no list price.
    name = name.lower().removesuffix(":free")
    usage = genai_prices.Usage(
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cache_read_tokens=call.cache_read_tokens,
        cache_write_tokens=call.cache_write_tokens,
        cache_write_1h_tokens=hour_cache_tokens or None,
    )
    try:
        found = genai_prices.calc_price(usage, name, provider_id=provider)
    except (LookupError, ValueError):
        return None
    # The table also matches by prefix, which would give a new model an older one's price.
    known = {_family(alias) for alias in (found.model.id, *_exact_names(found.model.match))}
    if _family(name) not in known or found.total_price <= 0:
        return None
    return found.total_price, f"{found.provider.id}:{found.model.id}, genai-prices {genai_prices.__version__}"


def _exact_names(clause: Any) -> Iterator[str]:
    if hasattr(clause, "equals"):
        yield clause.equals
    for inner in getattr(clause, "or_", ()):
        yield from _exact_names(inner)


def _plain(name: str) -> str:
    """A model's family, without its vendor or a variant such as `:free`."""
    return _family(re.sub(r"^.*/|:[a-z]+$|\[1m\]$", "", name))


def _family(name: str) -> str:
    return _RELEASE_SUFFIX.sub("", name.lower()).replace(".", "-")
