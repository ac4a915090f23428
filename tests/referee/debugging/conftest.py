import pytest

from tests.support.debugged import play_debugged


@pytest.fixture(scope="session")
async def debugged(tmp_path_factory):
    return await play_debugged(tmp_path_factory.mktemp("debugged"))
