"""Version 1 of the sandbox is the chain that format 1's release built, and stays in use where it began."""

import pytest

from chain.sandbox import Sandbox, SandboxError, contracts, seeded_market
from referee.store.tables import WindowRow
from referee.window import schedule
from referee.wiring import open_referee
from tests.support.sandbox import OPENS_AT
from tests.support.windows import market, plan_for

RELEASED_HEAD = "0x0def4d39a72dcf30158f5f611eda00f6b75151e0d9f43e89f09700a8cdfb7588"


async def test_version_1_has_the_released_block_hashes():
    async with Sandbox(seeded_market(3, 120), OPENS_AT, version=1) as sandbox:
        await sandbox.advance(OPENS_AT + 120)
        assert (await sandbox.head()).hash == RELEASED_HEAD


def test_a_later_version_is_refused():
    with pytest.raises(SandboxError, match="got 99; upgrade"):
        Sandbox(market(), OPENS_AT, version=99)


async def test_a_series_or_a_registered_test_stays_on_its_version(released):
    plan = plan_for(["bot"], market())
    async with open_referee(released.home) as referee:
        store = referee.store
        old = (await store.select(WindowRow, "registration IS NOT NULL"))[0]
        rows = [
            await schedule(store, plan, after=old),
            await schedule(store, plan.model_copy(update={"registration": old.registration})),
            await schedule(store, plan),
        ]
    assert [row.sandbox_version for row in (old, *rows)] == [None, 1, 1, contracts.VERSION]
