"""The market tools' answers, against what was really mined."""

import json
from datetime import datetime

import pytest

from chain.simulate import Simulator
from harnesses.tools import (
    MAX_TOOL_REPLY_BYTES,
    CandlesArguments,
    ListTokensArguments,
    RecentTradesArguments,
    TokenDetailArguments,
)
from referee.core.rules import TokenFilters
from referee.market.tools import answer
from tests.support.markets import buy, market_on, sell
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import RealWallet, launch


@pytest.fixture
async def ask(sandbox):
    async with (
        Proxy(sandbox.url, Limits.measured(rate=None)) as proxy,
        market_on(proxy.profile(sandbox.profile)) as market,
    ):

        async def ask(arguments, **filters):
            reply = await answer(
                market,
                Simulator(market.network, market),
                arguments,
                TokenFilters(**filters),
                await sandbox.head(),
            )
            assert len(json.dumps(reply.body)) < MAX_TOOL_REPLY_BYTES
            return reply

        yield ask


def unix(stamp):
    return int(datetime.fromisoformat(stamp).timestamp())


async def test_a_list_sorts_and_narrows_but_never_widens_the_windows_filters(sandbox, ask):
    deep = await launch(sandbox, depth="9", name="Deep Sea")
    busy, thin = await launch(sandbox, "v3", depth="2"), await launch(sandbox, "v4", depth="0.2")
    await sandbox.play(buy(deep, "1"), buy(busy, "0.1"), buy(busy, "0.1"), buy(thin, "0.09"), after=400)

    async def listed(window=None, **arguments):
        reply = await ask(ListTokensArguments(**arguments), **window or {})
        tokens = [row["address"] for row in reply.body["tokens"]]
        assert reply.shown == set(tokens)
        return tokens

    assert await listed() == await listed(sort="liquidity") == [deep.token, busy.token, thin.token]
    assert await listed(sort="change_5m") == [thin.token, deep.token, busy.token]
    assert await listed(sort="newest", limit=1) == [thin.token]
    assert await listed(sort="trades", limit=1) == await listed(min_trades_1h=2) == [busy.token]
    assert (
        await listed(search="deep s") == await listed(sort="newest", min_volume_eth_1h="0.5") == [deep.token]
    )
    assert await listed(max_age_s=400) == [thin.token]
    assert await listed({"min_liquidity_eth": 1}, min_liquidity_eth="0") == [deep.token, busy.token]


async def test_detail_gives_pools_taxes_the_test_sale_and_holders(sandbox, ask):
    x = await launch(sandbox, kind="taxed", tokens="50%")
    second = await launch(sandbox, "v4", token=x.name, quote="USDG", depth="300")
    await sandbox.play(buy(x, "0.1", by="alice"), buy(x, "0.2", by="bob"))
    reply = await ask(TokenDetailArguments(token=x.token))
    body = reply.body
    assert [(pool["id"], pool["quote"], pool["fee_bps"]) for pool in body["pools"]] == [
        (x.pool.id, "ETH", "30"),
        (second.pool.id, sandbox.tokens["USDG"], "30"),
    ]
    assert (body["buy_tax_bps"], body["sell_tax_bps"], body["sellable"]) == (1000, 1000, True)
    held = [
        await RealWallet(sandbox, sandbox.actor(name, x.name)).balance(x.token) / 1e27
        for name in ("owner", "alice", "bob")
    ]
    assert body["holders"]["count"] == 3
    assert float(body["holders"]["largest_share"]) == pytest.approx(held[0], abs=1e-6)
    assert float(body["holders"]["top_ten_share"]) == pytest.approx(sum(held), abs=1e-6)
    assert float(body["holders"]["share_in_pools"]) == pytest.approx(1 - sum(held), abs=1e-6)
    assert reply.shown == {sandbox.tokens["USDG"]}


async def test_holders_are_null_where_logs_do_not_add_up_to_balances(sandbox, ask):
    x = await launch(sandbox, kind="rebasing")
    await sandbox.play(buy(x, "0.1"), {"do": "rebase", "token": x.name, "change": "+10%"})
    assert (await ask(TokenDetailArguments(token=x.token))).body["holders"] is None


@pytest.mark.parametrize("tool", [TokenDetailArguments, CandlesArguments, RecentTradesArguments])
async def test_asking_about_an_address_does_not_make_it_shown(sandbox, ask, tool):
    x = await launch(sandbox)
    assert not (await ask(tool(token=x.token))).shown
    for address in ("0x" + "ab" * 20, "0x" + "00" * 20, sandbox.profile.weth):
        reply = await ask(tool(token=address))
        assert (list(reply.body), reply.shown) == (["block", "error"], set())


@pytest.mark.parametrize("venue", ["v2", "v3", "v4", "pons"])
async def test_recent_trades_are_the_mined_ones_with_their_blocks_times(sandbox, ask, venue):
    x = await launch(sandbox, venue)
    await sandbox.play(buy(x, "0.25"), after=60)
    bought = await RealWallet(sandbox, sandbox.actor("trader")).balance(x.token) / 1e18
    await sandbox.play(sell(x, "50%"), after=7)
    now = (await sandbox.head()).time
    sale, purchase = (await ask(RecentTradesArguments(token=x.token))).body["trades"]
    assert [(trade["side"], unix(trade["time"])) for trade in (sale, purchase)] == [
        ("sell", now),
        ("buy", now - 7),
    ]
    assert [float(trade["amount"]) for trade in (sale, purchase)] == pytest.approx([bought / 2, bought])
    assert purchase["eth"] == ("0.2475" if venue == "pons" else "0.25")


async def test_candles_follow_the_pools_price(sandbox, ask):
    x = await launch(sandbox, "v3", tokens="1000")
    start = ((await sandbox.head()).time // 60 + 2) * 60
    for second, price in (
        (-1, "0.002"),
        (0, "0.004"),
        (10, "0.009"),
        (20, "0.001"),
        (59, "0.003"),
        (125, "0.005"),
    ):
        await sandbox.play(
            {"do": "move_price", "pool": x.name, "to": price},
            after=start + second - (await sandbox.head()).time,
        )
    body = (await ask(CandlesArguments(token=x.token, limit=3))).body
    assert [(unix(one["time"]), one["trades"]) for one in body["candles"]] == [(start, 4), (start + 120, 1)]
    assert [float(body["candles"][0][key]) for key in ("open", "high", "low", "close")] == pytest.approx(
        [0.004, 0.009, 0.001, 0.003], rel=1e-4
    )
    assert not body["times_estimated"]


async def test_many_blocks_times_are_estimated_and_said_to_be(sandbox, ask):
    x = await launch(sandbox)
    for _ in range(105):
        await sandbox.play(buy(x, "0.001"), after=10)
    body = (await ask(CandlesArguments(token=x.token, interval_s=10, limit=120))).body
    assert body["times_estimated"]
    assert [one["trades"] for one in body["candles"]] == [1] * 105
