"""The cache follows the chain: from cold, after a restart, behind a bad node, and for old pools."""

import asyncio
import sys
from dataclasses import replace

import pytest

from chain.errors import MarketOutageError
from referee.core.rules import TokenFilters
from tests.support.markets import buy, market_on, offered, sell
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import launch

DAY = 86_400
VENUES = ("v2", "v3", "v4", "pons")


async def pool_ids(market, launched):
    return [pool.id for pool in await market.pools_of(launched.token, await market.network.head())]


def as_if_long(profile):
    """Spans so narrow that the sandbox's history is too long to read whole."""
    return profile.with_rpc(log_span_no_address=2, log_span=3, log_span_one_value=5)


async def trading(sandbox):
    launched = [await launch(sandbox, venue) for venue in VENUES]
    for _ in range(2):
        await sandbox.play(*(buy(x, "0.2") for x in launched), *(sell(x, "10%") for x in launched), after=200)
    return launched


async def test_an_answer_depends_on_its_block_and_not_on_the_cache(sandbox):
    launched = await trading(sandbox)
    then = await sandbox.head()
    async with market_on(sandbox.profile) as market:
        expected = await offered(market, block=then)
        pools = [await market.pools_of(x.token, then) for x in launched]
    assert [[replace(pool, created_block=0) for pool in some] for some in pools] == [
        [replace(x.pool, created_block=0)] for x in launched
    ]

    await launch(sandbox, "v3", token=launched[0].name)
    await sandbox.play(*(buy(x, "1") for x in launched), after=3500)
    await sandbox.play(after=1000)
    async with market_on(sandbox.profile) as ahead:
        assert await offered(ahead) != expected
        assert await offered(ahead, block=then) == expected
        assert [await ahead.pools_of(x.token, then) for x in launched] == pools


async def test_a_strict_and_lagging_node_gives_the_same_answers(sandbox):
    launched = await trading(sandbox)
    head = await sandbox.head()
    limits = Limits.measured(
        rate=None, log_spans=(5, 7, 9), log_results=3, batch=4, throttle_every=9, lag_blocks=2, lag_every=4
    )
    async with (
        market_on(sandbox.profile) as straight,
        Proxy(sandbox.url, limits) as proxy,
        market_on(proxy.profile(sandbox.profile)) as strict,
    ):
        assert await offered(strict, block=head) == await offered(straight, block=head)
        for x in launched:
            events = await straight.swaps(x.pool, 0, head)
            assert await strict.swaps(x.pool, 0, head) == [event._replace(time=0) for event in events]
            assert sum(event.kind == "swap" for event in events) == 4


async def test_logs_from_a_backend_that_is_behind_are_never_taken_as_whole(sandbox):
    async with Proxy(sandbox.url) as proxy, market_on(proxy.profile(sandbox.profile, patience_s=0)) as market:
        await market.sync(await sandbox.head())
        x = await launch(sandbox)
        proxy.limits.lag_blocks = 1
        with pytest.raises(MarketOutageError):
            await market.sync(await sandbox.head())
        proxy.limits.lag_blocks = 0
        assert await pool_ids(market, x) == [x.pool.id]


async def test_a_pool_that_a_lagging_backend_left_out_is_found_later_without_batches(sandbox):
    async with Proxy(sandbox.url) as proxy, market_on(proxy.profile(sandbox.profile, batch_size=1)) as market:
        await sandbox.play()
        await market.sync(await sandbox.head())
        x = await launch(sandbox)
        proxy.limits.lag_blocks = 1
        await market.sync(await sandbox.head())
        proxy.limits.lag_blocks = 0
        await sandbox.play()
        assert await pool_ids(market, x) == [x.pool.id]


@pytest.mark.parametrize("block_time_s", [0.2, 10_000])
async def test_times_come_from_the_chain_whatever_the_profile_guesses(sandbox, block_time_s):
    old = await launch(sandbox, "v4")
    await sandbox.play(after=10)
    await sandbox.play(buy(old, "0.2"), after=2 * DAY)
    async with Proxy(sandbox.url) as proxy:
        profile = as_if_long(proxy.profile(sandbox.profile, batch_size=1))
        async with market_on(profile.model_copy(update={"block_time_s": block_time_s})) as market:
            for _ in range(4):
                await sandbox.play(after=700)
            await market.sync(await sandbox.head())
            proxy.seen.clear()
            # Its swap 47 minutes ago is within the hour that was read.
            assert old.token in await offered(market, TokenFilters(min_trades=1))
            assert "eth_getLogs" not in dict(proxy.seen)

            # Logs that a lagging backend left out are read again.
            new = await launch(sandbox)
            proxy.limits.lag_blocks = 1
            await market.sync(await sandbox.head())
            proxy.limits.lag_blocks = 0
            await sandbox.play()
            assert await pool_ids(market, new) == [new.pool.id]


async def test_a_live_chain_that_drops_blocks_and_goes_on_is_followed(sandbox):
    x = await launch(sandbox)
    async with market_on(sandbox.profile.model_copy(update={"sandbox": False})) as market:
        await market.sync(await sandbox.head())
        async with sandbox.undone():
            await launch(sandbox, "v3")
            for _ in range(4):
                await sandbox.play(buy(x, "0.5"))
            assert len(await offered(market)) == 2
        await sandbox.play(buy(x, "0.01"), after=60)
        assert await market.network.head() == await sandbox.head()
        rows = await offered(market)
        assert [(token, row["volume_eth_1h"]) for token, row in rows.items()] == [(x.token, "0.01")]


@pytest.mark.parametrize("chain", ["short", "long", "long, without a position manager"])
async def test_old_pools_are_found_when_traded_or_asked_for(sandbox, chain):
    traded = [await launch(sandbox, venue) for venue in VENUES] + [
        await launch(sandbox, "v4", hook="dynamic_fee")
    ]
    dormant = [await launch(sandbox, venue) for venue in VENUES] + [
        await launch(sandbox, "v4", hook="dynamic_fee")
    ]
    await sandbox.play(after=10)
    await sandbox.play(*(buy(x, "0.2") for x in traded), after=2 * DAY)
    profile = sandbox.profile if chain == "short" else as_if_long(sandbox.profile)
    if "without" in chain:
        profile = profile.model_copy(update={"v4": profile.v4.model_copy(update={"position_manager": None})})
    async with market_on(profile) as market:
        rows = await offered(market, TokenFilters())
        assert rows.keys() == {x.token for x in traded}
        assert {(row["age_s"], row["age_is_minimum"]) for row in rows.values()} == {(DAY, True)}
        assert not await offered(market, TokenFilters(max_age="30d"))
        for x in traded + dormant:
            assert await pool_ids(market, x) == [x.pool.id]
        assert len(await market.swaps(dormant[0].pool, 0, await sandbox.head())) == 1


async def test_an_old_deep_pool_with_an_unusual_key_is_found_beside_a_young_traded_one(sandbox):
    deep = await launch(sandbox, "v4", hook="dynamic_fee", depth="50")
    await sandbox.play(after=10)
    await sandbox.play(after=2 * DAY)
    young, curve = await launch(sandbox, token=deep.name, depth="0.1"), await launch(sandbox, "pons")
    await sandbox.play(buy(young, "0.01"))
    async with Proxy(sandbox.url) as proxy, market_on(as_if_long(proxy.profile(sandbox.profile))) as market:
        assert set(await pool_ids(market, deep)) == {deep.pool.id, young.pool.id}
        proxy.seen.clear()
        assert await pool_ids(market, curve) == [curve.pool.id]
        assert "eth_getLogs" not in dict(proxy.seen)


async def test_an_old_token_with_a_new_pool_is_not_the_newest(sandbox):
    old = await launch(sandbox)
    await sandbox.play(after=10)
    await sandbox.play(after=2 * DAY)
    new = await launch(sandbox)
    pool = await launch(sandbox, "v3", token=old.name)
    await sandbox.play(buy(new, "0.01"), buy(pool, "0.01"))
    async with market_on(as_if_long(sandbox.profile)) as market:
        newest = await market.with_listing(
            await sandbox.head(), lambda listing: listing.passing(TokenFilters(), 1, "newest")
        )
    assert newest == [new.token]


async def test_a_forks_pools_are_not_ours(sandbox):
    launched = await trading(sandbox)
    await sandbox.play(*(buy(x, "0.1") for x in launched), after=2 * DAY)
    elsewhere = sandbox.contracts["permit2"]
    others = {
        name: getattr(sandbox.profile, name).model_copy(update={"factory": elsewhere})
        for name in ("v2", "v3", "pons")
    }
    async with market_on(as_if_long(sandbox.profile).model_copy(update=others)) as market:
        assert list(await offered(market)) == [launched[2].token]


async def test_a_restart_goes_on_from_the_stored_cursor(sandbox, tmp_path):
    x, *_ = await trading(sandbox)
    stopped = await sandbox.head()
    async with market_on(sandbox.profile, tmp_path / "cache.duckdb") as market:
        await market.sync(stopped)
    await sandbox.play(buy(x, "0.1"))
    async with (
        Proxy(sandbox.url) as proxy,
        market_on(proxy.profile(sandbox.profile), tmp_path / "cache.duckdb") as market,
    ):
        assert (await offered(market))[x.token]["trades_1h"] == 5
    assert [int(params[0]["fromBlock"], 16) for method, params in proxy.seen if method == "eth_getLogs"] == [
        stopped.number + 1
    ]


async def test_a_cache_that_is_broken_or_of_another_chain_is_started_afresh(sandbox, tmp_path):
    path = tmp_path / "cache.duckdb"
    path.write_bytes(b"not a database" * 1000)
    async with sandbox.undone(), market_on(sandbox.profile, path) as market:
        await trading(sandbox)
        assert len(await offered(market)) == 4
    async with market_on(sandbox.profile, path) as market:
        assert not await offered(market)


async def test_replaced_blocks_leave_the_cache(sandbox):
    x = await launch(sandbox)
    async with market_on(sandbox.profile) as market:
        await market.sync(await sandbox.head())
        async with sandbox.undone():
            await launch(sandbox, "v3")
            await sandbox.play(buy(x, "0.5"))
            assert len(await offered(market)) == 2
        for _ in range(4):
            await sandbox.play(buy(x, "0.01"))
        rows = await offered(market)
        assert [(token, row["volume_eth_1h"]) for token, row in rows.items()] == [(x.token, "0.04")]


async def test_what_is_older_than_two_days_is_pruned_and_still_answered(sandbox):
    x = await launch(sandbox, "v3")
    await sandbox.play(buy(x, "0.1"))
    async with Proxy(sandbox.url) as proxy, market_on(as_if_long(proxy.profile(sandbox.profile))) as market:
        before = await market.swaps(x.pool, 0, await sandbox.head())
        for _ in range(52):
            await sandbox.play(after=3600)
            await market.sync(await sandbox.head())
        asked = proxy.methods["eth_getLogs"]
        assert await market.swaps(x.pool, 0, await sandbox.head()) == before
        assert proxy.methods["eth_getLogs"] > asked
        assert await pool_ids(market, x) == [x.pool.id]


async def test_a_dormant_pool_is_not_lost_to_a_question_that_a_rebuild_interrupts(sandbox):
    x = await launch(sandbox, "v4", hook="dynamic_fee")
    await sandbox.play(after=10)
    await sandbox.play(after=2 * DAY)
    early = await sandbox.head()
    await sandbox.play(after=2 * 3600)
    late = await sandbox.head()
    for pause in range(8):
        async with market_on(as_if_long(sandbox.profile)) as market:
            await market.sync(early)
            rebuilding = asyncio.ensure_future(market.sync(late))
            await asyncio.sleep(pause / 200)
            assert [pool.id for pool in await market.pools_of(x.token, early)] == [x.pool.id]
            await rebuilding


async def test_syncs_that_overlap_or_are_cancelled_store_each_log_once(sandbox):
    x, *_ = await trading(sandbox)
    async with market_on(sandbox.profile.with_rpc(log_span_no_address=1)) as market:
        head = await sandbox.head()
        for pause in range(30):
            syncing = asyncio.ensure_future(market.sync(head))
            await asyncio.sleep(pause / 1000)
            syncing.cancel()
        await asyncio.gather(*(market.sync(head) for _ in range(5)))
        assert (await offered(market))[x.token]["trades_1h"] == 4


async def test_a_token_is_touched_by_any_pool_on_its_way_to_eth(sandbox):
    quiet, traded, stock = (
        await launch(sandbox),
        await launch(sandbox, "v4"),
        await launch(sandbox, "v3", depth="5"),
    )
    meme = await launch(sandbox, "v4", quote=stock.name)
    tokens, since = [quiet.token, traded.token, meme.token], (await sandbox.head()).number
    async with market_on(sandbox.profile) as market:
        await sandbox.play(buy(traded, "0.1"))
        assert await market.touched(tokens, since, await sandbox.head()) == {traded.token}
        await sandbox.play(buy(stock, "0.1"))
        assert await market.touched(tokens, since + 1, await sandbox.head()) == {meme.token}


async def test_a_cache_that_another_process_holds_is_left_alone(sandbox, tmp_path):
    x, path = await launch(sandbox), tmp_path / "cache.duckdb"
    holding = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    holder = await asyncio.create_subprocess_exec(sys.executable, "-c", holding, path, **pipes)
    try:
        await holder.stdout.readline()
        before = path.stat().st_ino, path.read_bytes()
        async with market_on(sandbox.profile, path) as market:
            assert list(await offered(market)) == [x.token]
        assert (path.stat().st_ino, path.read_bytes()) == before
    finally:
        await holder.communicate(b"\n")
