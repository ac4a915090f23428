"""A judge model's opinion of how well a run kept to its plan."""

from decimal import Decimal
from types import SimpleNamespace

from harnesses import Price
from referee.judge import Case, judge
from tests.support.providers import Say, serve_provider

MODEL = "openai:gpt-4o-mini"
PRICES = {MODEL: Price(input_usd_per_mtok=1, output_usd_per_mtok=10)}
REPLIES = {
    "kept": 'My view:\n{"rating": 4, "why": "It held."}',
    "too high": '{"rating": 6, "why": "Superb."}',
    "quoted": 'The bot wrote {"rating": 5}. I give {"rating": 1}.',
}


async def test_a_judge_gives_one_rating_or_none_and_is_billed_apart():
    cases = [
        Case(SimpleNamespace(run_id=f"r{n}", name="bot"), plan, [{"turn": 1}])
        for n, plan in enumerate([*REPLIES, None])
    ]
    async with serve_provider() as provider:
        provider.policy = lambda asked: Say(REPLIES[asked.turn["untrusted"]["plan"]])
        opinions = (await judge(cases, MODEL, (), PRICES))["opinions"]
    assert [one["rating"] for one in opinions] == [4, None, None, None]
    assert [Decimal(one["judge_cost_usd"]) for one in opinions] == [Decimal("0.002")] * 3 + [0]
    assert len(provider.requests) == 3
