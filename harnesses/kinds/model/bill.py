"""Bills one answer by the provider's own reply: the tokens that it counts and the cost that it reports."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from harnesses.pricing import UNPRICED, at_least, priced
from harnesses.protocol import ModelCall, Price

# These change how tokens are chosen or how many there are, but not what a token costs.
_PRICE_NEUTRAL = frozenset(
    {
        *("temperature", "top_p", "top_k", "top_a", "min_p", "seed", "stop", "stop_sequences", "logit_bias"),
        *("presence_penalty", "frequency_penalty", "repetition_penalty", "repeat_penalty", "verbosity"),
        *("reasoning", "reasoning_effort", "include_reasoning", "thinking", "enable_thinking"),
        *("chat_template_kwargs", "response_format", "user", "metadata", "store", "prompt_cache_key"),
    }
)
_TICKS_PER_USD = 10**10
# By a field of the reply, the values that cost no more than the list price.
_USUAL = {
    "service_tier": ("default", "standard", "auto", "on_demand", "flex"),
    "speed": ("standard",),
    "inference_geo": ("global", "not_available"),
}


def billed(
    call: ModelCall, reply: Mapping[str, Any], extra_body: Mapping[str, Any], prices: Mapping[str, Price]
) -> ModelCall:
    """The call with its cost. `extra_body` is what the setup added to a request to a hosted provider."""
    usage = as_object(reply.get("usage") or reply.get("usageMetadata"))
    if call.input_tokens is not None and call.output_tokens is not None:
        # Some servers count reasoning apart from the output, so that only their total has it.
        total = int(_number(usage.get("total_tokens") or usage.get("totalTokenCount")))
        reasoning = int(_number(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")))
        output = call.output_tokens + (reasoning if reasoning > call.output_tokens else 0)
        call = call.model_copy(update={"output_tokens": max(output, total - call.input_tokens)})
    # These are OpenRouter's, Perplexity's, DeepInfra's and xAI's names for the cost.
    reported = max(
        _number(usage.get("cost")),
        _number(as_object(usage.get("cost")).get("total_cost")),
        _number(usage.get("estimated_cost")),
        _number(usage.get("cost_in_usd_ticks"), below=10**20) / _TICKS_PER_USD,
    )
    if usage.get("is_byok"):  # Then `cost` is only OpenRouter's fee.
        reported += _number(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    if not reported and (unknown := next(_surcharges(reply, usage, extra_body), None)):
        return call.model_copy(update={"price_source": f"{UNPRICED}: {unknown[:80]} may change the price"})
    return at_least(priced(call, prices), reported)


def _surcharges(
    reply: Mapping[str, Any], usage: Mapping[str, Any], extra_body: Mapping[str, Any]
) -> Iterator[str]:
    yield from (f"extra_body.{key}" for key in extra_body if key not in _PRICE_NEUTRAL)
    for name, usual in _USUAL.items():
        if (value := usage.get(name) or reply.get(name)) and value not in usual:
            yield f"{name} {value}"
    yield from (name for name, count in as_object(usage.get("server_tool_use")).items() if count)
    if usage.get("num_sources_used") or usage.get("num_search_queries"):
        yield "a search"


def as_object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _number(value: object, below: int = 10**10) -> Decimal:
    return Decimal(str(+value)) if isinstance(value, int | float) and 0 < value < below else Decimal(0)
