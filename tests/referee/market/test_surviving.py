"""The share of liquidity that survived, on really mined removals."""

import pytest

from tests.support.markets import buy, market_on, sell
from tests.support.sandbox import launch


def remove(x, share, by="owner"):
    return {"do": "remove_liquidity", "pool": x.name, "share": share, "by": by}


def add(x, depth, **keys):
    return {"do": "add_liquidity", "pool": x.name, "depth": depth, **keys}


async def surviving(sandbox, x, *actions, after=1):
    since = (await sandbox.head()).number
    for action in actions:
        await sandbox.play(action)
    await sandbox.play(after=after)
    async with market_on(sandbox.profile) as market:
        return float(await market.surviving(x.pool, since, await sandbox.head()))


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_removals_multiply_and_nothing_else_counts(sandbox, venue):
    x = await launch(sandbox, venue, tokens="10%")
    await sandbox.play(remove(x, "10%"))
    assert await surviving(sandbox, x, buy(x, "0.5"), sell(x, "50%"), add(x, "1")) == 1
    assert await surviving(sandbox, x, remove(x, "50%"), buy(x, "0.1"), remove(x, "50%")) == pytest.approx(
        0.25
    )
    assert await surviving(sandbox, x, remove(x, "99.9%"), add(x, "5")) == pytest.approx(0.001, rel=1e-3)


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_liquidity_that_came_and_went_is_no_loss(sandbox, venue):
    x = await launch(sandbox, venue, tokens="10%")
    assert await surviving(sandbox, x, add(x, "1"), remove(x, "50%")) == pytest.approx(1)


@pytest.mark.parametrize("venue", ["v3", "v4"])
async def test_an_untouched_launch_position_counts_though_it_is_out_of_range(sandbox, venue):
    x = await launch(sandbox, venue, one_sided=True)
    assert await surviving(sandbox, x, remove(x, "50%")) == pytest.approx(0.5)
    assert await surviving(sandbox, x, remove(x, "100%")) == 0


async def test_a_small_idle_range_does_not_count(sandbox):
    x = await launch(sandbox, "v3")
    await sandbox.play(add(x, "0.1", range=("-50%", "-40%"), by="other"))
    assert await surviving(sandbox, x, remove(x, "100%", by="other")) == 1


async def test_reserves_that_shrink_by_themselves_are_a_removal(sandbox):
    x = await launch(sandbox, kind="rebasing")
    assert await surviving(sandbox, x, {"do": "rebase", "token": x.name, "change": "-75%"}) == pytest.approx(
        0.5
    )


@pytest.mark.parametrize("venue", ["v2", "v4"])
async def test_a_removal_from_before_the_cache_is_read_from_the_node(sandbox, venue):
    x = await launch(sandbox, venue)
    await sandbox.play(buy(x, "0.1"))
    assert await surviving(sandbox, x, remove(x, "75%"), buy(x, "0.1"), after=7200) == pytest.approx(0.25)
