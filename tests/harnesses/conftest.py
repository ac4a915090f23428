"""Every test here has a provider on loopback in place of the developer's own."""

import pytest

from tests.support.providers import serve_provider
from tests.support.turns import serve_turns


@pytest.fixture
async def provider():
    async with serve_provider() as provider:
        yield provider


@pytest.fixture
async def turns(provider, tmp_path):
    async with serve_turns(tmp_path / "work") as turns:
        yield turns
