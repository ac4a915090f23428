"""Endpoints, and the limiter's counts on a clock that the test moves."""

import pytest

from harnesses import HarnessError, ProviderLimits
from harnesses.kinds.model.limiter import LimitReachedError, ProviderLimiter
from harnesses.providers import find_endpoint


async def calls_let_through(limiter):
    for count in range(100):
        try:
            async with limiter.slot("model", within_s=0.1):
                pass
        except LimitReachedError:
            return count
    raise AssertionError("the limiter never refused")


async def test_no_minute_or_day_holds_more_than_its_limit_even_across_a_restart(tmp_path):
    now = 1_800_000_000
    counts = []
    for step_s in (0, 59, 1, 60, 86_400 - 121, 1):
        now += step_s
        limiter = ProviderLimiter(tmp_path / "calls", lambda now=now: now)
        limiter.limits = ProviderLimits(calls_per_minute=3, calls_per_day=7)
        counts.append(await calls_let_through(limiter))
    assert counts == [3, 0, 3, 1, 0, 3]


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({}, "OPENAI_API_KEY is not set"),
        ({"OPENAI_API_KEY": "“sk-1”"}, "paste it again"),
        ({"OPENAI_BASE_URL": "localhost:8080"}, "must be an address"),
        ({"OPENAI_BASE_URL": "http://localhost:port"}, "must be an address"),
    ],
)
def test_a_bad_variable_is_named(environment, message):
    with pytest.raises(HarnessError, match=message):
        find_endpoint("openai:gpt-4o", environment)


def test_an_endpoint_shows_no_secret():
    environment = {"OPENAI_API_KEY": "hidden\n", "OPENAI_BASE_URL": "http://me:hidden@127.0.0.1:1/v1/"}
    endpoint = find_endpoint("openai:a:b", environment)
    assert (endpoint.name, endpoint.key, endpoint.host) == ("a:b", "hidden", "127.0.0.1:1")
    assert "hidden" not in repr(endpoint)
