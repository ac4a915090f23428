"""Costs against the providers' published prices, in dollars a million tokens."""

import json
from decimal import Decimal

import pytest

from harnesses import ModelCall, Price
from harnesses.pricing import at_least, priced
from harnesses.usage import as_report, reported_calls


def cost(model, prices=None, hour=0, **fields):
    call = ModelCall(**{"model_asked": model, "input_tokens": 10_000, "output_tokens": 1000} | fields)
    return priced(call, prices or {}, hour_cache_tokens=hour).cost_usd


def test_list_prices():
    assert cost("openai:gpt-4o-mini") == (10_000 * Decimal("0.15") + 1000 * Decimal("0.60")) / 10**6
    cached = {"cache_read_tokens": 6000, "cache_write_tokens": 3000}
    assert cost("anthropic:claude-haiku-4-5", **cached) == Decimal(1000 + 600 + 3750 + 5000) / 10**6
    assert (
        cost("anthropic:claude-haiku-4-5", hour=3000, **cached) == Decimal(1000 + 600 + 6000 + 5000) / 10**6
    )


def test_the_model_served_is_the_one_priced():
    assert cost("openai:gpt-4o-mini", model_served="gpt-4o-2024-08-06") == Decimal("0.035")


def test_a_free_tier_costs_what_its_paid_twin_does():
    assert cost("openrouter:qwen/qwen3-32b:free") == cost("openrouter:qwen/qwen3-32b") > 0


def test_no_free_model_in_the_table_comes_out_at_zero():
    from genai_prices.data import providers

    free = [m.id for p in providers if p.id == "openrouter" for m in p.models if m.id.endswith(":free")]
    assert len(free) > 50
    assert 0 not in {cost(f"openrouter:{name}") for name in free}


@pytest.mark.parametrize(
    "model", ["openai:unheard-of", "local:gpt-4o", "ollama:qwen3", "anthropic:claude-3-opus-next", "sonnet"]
)
def test_an_unknown_model_is_unpriced_even_if_its_name_is_close(model):
    assert cost(model) is None


def test_unreported_or_impossible_usage_is_unpriced():
    assert cost("openai:gpt-4o", output_tokens=None) is None
    assert cost("openai:gpt-4o", cache_read_tokens=10_001) is None


def test_an_override_wins_and_cached_tokens_cost_full_price_unless_it_says_otherwise():
    price = Price(input_usd_per_mtok="0.1", output_usd_per_mtok=2)
    assert cost("openai:gpt-4o", {"openai:gpt-4o": price}, cache_read_tokens=5000) == Decimal("0.003")
    price = Price(input_usd_per_mtok="0.1", output_usd_per_mtok=2, cache_read_usd_per_mtok=0)
    assert cost("local:a", {"local:a": price}, cache_read_tokens=5000) == Decimal("0.0025")


def test_an_operators_price_bills_an_hour_long_cache_write_at_twice_the_input():
    price = Price(input_usd_per_mtok=4, output_usd_per_mtok=20, cache_write_usd_per_mtok=5)
    counts = {"input_tokens": 3000, "output_tokens": 0, "cache_write_tokens": 3000}
    call = ModelCall(model_asked="anthropic:new", cache_write_1h_tokens=2000, **counts)
    assert priced(call, {"anthropic:new": price}).cost_usd == Decimal("0.021")


def test_an_entrants_report_keeps_hour_long_writes_a_reported_cost_and_an_unknown_surcharge():
    model, counts = "anthropic:claude-haiku-4-5", {"input_tokens": 3000, "output_tokens": 0}
    call = priced(
        ModelCall(model_asked=model, cache_write_tokens=3000, cache_write_1h_tokens=3000, **counts), {}
    )
    unknown = ModelCall(model_asked=model, price_source="unpriced: speed fast", **counts)
    usage = [as_report(one) for one in (call, at_least(call, Decimal("0.5")), unknown)]
    costs = [one.cost_usd for one in reported_calls(json.dumps({"usage": usage}), model, {})]
    assert costs == [Decimal("0.006"), Decimal("0.5"), None]
