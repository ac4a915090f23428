"""The calm play that troubled ones are compared with."""

import pytest

from tests.faults import twin
from tests.faults.forms import LONG
from tests.support.windows import Functions, referee_with


def pytest_itemcollected(item):
    if LONG:
        item.add_marker(pytest.mark.timeout(0))


@pytest.fixture(scope="session")
async def calm(tmp_path_factory):
    path = tmp_path_factory.mktemp("calm")
    async with referee_with(path, Functions(twin.bots())) as referee:
        await referee.wait((await referee.start(twin.plan())).window_id)
    record = twin.record_of(path)
    ends = {events[-1] for story in record.stories for events in story.orders.values()}
    assert (ends, record.incidents) == ({"filled", "reverted", "refused"}, {})
    return record
