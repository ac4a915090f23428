"""The one sandbox that tests share, and a guard against reaching a live node."""

import os
import sys

import pytest
import structlog

# The default draws every frame with its locals, which takes longer than most tests.
structlog.configure(
    processors=[
        structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    ]
)

# Shipped profiles take their URLs from these, so a test that uses one meets a closed loopback port.
os.environ["REFEREE_ROBINHOOD_RPC"] = os.environ["REFEREE_BASE_RPC"] = "http://127.0.0.1:9"

# A bot's `python3` is then this one, and not a version manager's slow script.
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]

RECURSION_LIMIT = sys.getrecursionlimit()

SLOWEST = (
    "tests/referee/cli/test_commands.py",
    "tests/faults/",
    "tests/referee/workers/",
    "tests/referee/trials/",
    "tests/referee/registered/",
    "tests/referee/",
    "tests/reports/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Slow files start first, so that no core is idle while the last of them ends."""
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in SLOWEST])


def pytest_collection_finish():
    # Some tests import eth-account, which lifts the limit past what the C stack can bear.
    sys.setrecursionlimit(RECURSION_LIMIT)


@pytest.fixture(scope="session")
async def shared_sandbox():
    from chain.sandbox import MarketScript, Sandbox
    from tests.support.sandbox import OPENS_AT

    # Blocks come only from what a test does; `sandbox.play(after=60)` mines an empty one.
    script = MarketScript(block_every="365d", blocks_from=0)
    async with Sandbox(script, OPENS_AT, lead_s=0, port=None) as sandbox:
        yield sandbox


@pytest.fixture
async def sandbox(shared_sandbox):
    """A chain with only the ETH/stable pool, put back after the test."""
    async with shared_sandbox.undone():
        yield shared_sandbox
