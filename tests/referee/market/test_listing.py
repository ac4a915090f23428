"""The figures that bots are shown, against the sandbox's own balances and arithmetic done here."""

from fractions import Fraction

import pytest

from chain.values import ETH
from referee.core.rules import TokenFilters
from tests.support.markets import buy, market_on, offered, sell
from tests.support.sandbox import launch, read


@pytest.fixture
async def market(sandbox):
    async with market_on(sandbox.profile) as market:
        yield market


def near(expected, rel=1e-6):
    return pytest.approx(expected, rel=rel, abs=0)


async def test_eth_is_priced_in_the_deepest_stable_pool(sandbox, market):
    await launch(sandbox, "v2", token="USDG", depth="1", tokens="9000")
    await launch(sandbox, "v4", token="USDG", depth="1", tokens="1000")
    assert float(await market.network.eth_usd(await sandbox.head())) == near(3000)


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
@pytest.mark.parametrize("token_first", [True, False])
async def test_a_pool_shows_its_price_liquidity_volume_and_change(sandbox, market, venue, token_first):
    x = await launch(
        sandbox, venue, depth="2", tokens="1000000", quote="WETH", token_first=token_first, symbol="PEPE"
    )
    await sandbox.play(buy(x, "0.5"), after=3000)
    await sandbox.play(buy(x, "0.25"), after=500)
    await sandbox.play(after=200)
    row = (await offered(market))[x.token]

    # V2 keeps its fee in the reserves; V3 and V4 keep it apart.
    eth, tokens, prices = 2, 1e6, []
    for spend in (0.5, 0.25):
        tokens *= eth / (eth + spend * 0.997)
        eth += spend * (1 if venue == "v2" else 0.997)
        prices.append(eth / tokens)
    assert float(row["price_eth"]) == near(prices[1])
    assert eth * 0.998 < float(row["liquidity_eth"]) <= eth
    assert float(row["change_5m"]) == near(prices[1] / prices[0] - 1, 1e-5)
    assert float(row["change_1h"]) == near(prices[1] / 2e-6 - 1, 1e-5)
    assert (row["volume_eth_1h"], row["trades_1h"], row["age_s"]) == ("0.75", 2, 3700)
    assert (row["untrusted"]["symbol"], row["venues"], row["age_is_minimum"]) == ("PEPE", [venue], False)


async def test_a_curves_phantom_reserve_is_price_but_not_liquidity(sandbox, market):
    x = await launch(sandbox, "pons", creator_tax_bps=400)
    row = (await offered(market))[x.token]
    assert (row["liquidity_eth"], float(row["price_eth"]), row["change_5m"]) == ("0", near(1.68e-9), None)
    assert not await offered(market, TokenFilters(min_trades=0))

    await sandbox.play(buy(x, "1"), after=400)
    await sandbox.play(sell(x, "50%"))
    (real,) = await read(sandbox, x.pool.id, "realQuoteReserve()")
    row = (await offered(market, TokenFilters()))[x.token]
    assert float(row["liquidity_eth"]) == near(real / 1e18)
    assert float(row["change_5m"]) == near((1 + real / 1.68e18) ** 2 - 1, 1e-5)
    assert float(row["volume_eth_1h"]) == near(0.95 + 0.95 - real / 1e18)


async def test_a_halted_curve_is_not_offered_until_it_has_graduated(sandbox, market):
    x = await launch(sandbox, "pons")
    await sandbox.play(buy(x, "10"), after=10)
    assert x.token not in await offered(market)
    await sandbox.play({"do": "sweep", "pool": x.name})
    assert x.token not in await offered(market)
    await sandbox.play({"do": "graduate", "pool": x.name})
    row = (await offered(market))[x.token]
    assert row["venues"] == ["v4"]
    assert 4 < float(row["liquidity_eth"]) <= 4.2


@pytest.mark.parametrize(("venue", "token_first"), [("v3", True), ("v3", False), ("v4", False)])
async def test_a_one_sided_pool_holds_only_what_buyers_paid(sandbox, market, venue, token_first):
    x = await launch(sandbox, venue, depth="50", one_sided=True, token_first=token_first)
    assert (await offered(market))[x.token]["liquidity_eth"] == "0"
    await sandbox.play(buy(x, "0.2"))
    assert float((await offered(market))[x.token]["liquidity_eth"]) == near(0.2 * 0.997)


async def test_ranges_count_as_the_eth_that_the_pool_really_holds(sandbox, market):
    x = await launch(sandbox, "v3", depth="1", tokens="10%", range=("-10%", "+10%"))
    await sandbox.play({"do": "add_liquidity", "pool": x.name, "depth": "3", "range": ("-60%", "-30%")})
    (held,) = await read(sandbox, sandbox.tokens["WETH"], "balanceOf(address)", x.pool.id)
    assert held > 3.5e18
    assert float((await offered(market))[x.token]["liquidity_eth"]) == near(held / 1e18)


async def test_tokens_quoted_in_other_assets_are_priced_in_eth_through_them(sandbox, market):
    dollar = await launch(sandbox, "v2", quote="USDG", depth="3000", tokens="1000")
    stock = await launch(sandbox, "v3", quote="USDG", depth="60000", tokens="200", kind="stock")
    meme = await launch(sandbox, "v4", quote=stock.name, depth="10", tokens="1000")
    curve = await launch(sandbox, "pons", quote=stock.name, depth="20")
    await sandbox.play(buy(meme, "1"), buy(curve, "1"), after=10)
    await sandbox.play({"do": "move_price", "pool": stock.name, "change": "+100%"}, after=400)
    rows = await offered(market)
    assert float(rows[dollar.token]["price_eth"]) == near(0.001)
    assert float(rows[dollar.token]["liquidity_eth"]) == near(1)
    assert float(rows[stock.token]["price_eth"]) == near(0.2, 1e-3)
    assert float(rows[meme.token]["price_eth"]) == near(0.2 * 10.997**2 / 10_000, 1e-3)
    assert float(rows[meme.token]["change_5m"]) == near(1, 1e-3)
    assert float(rows[meme.token]["volume_eth_1h"]) == near(0.2, 1e-3)
    assert float(rows[curve.token]["liquidity_eth"]) == near(0.2 * 0.99, 1e-3)
    assert not {ETH, sandbox.tokens["WETH"], sandbox.tokens["USDG"]} & rows.keys()


async def test_a_thin_quote_asset_cannot_lend_depth_that_it_lacks(sandbox, market):
    thin = await launch(sandbox, "v2", depth="0.02", tokens="1")
    puffed = await launch(sandbox, "v2", quote=thin.name, depth="1000000")
    assert (await offered(market))[puffed.token]["liquidity_eth"] == "0.02"


async def test_filters_choose_and_volume_orders(sandbox, market):
    old, busy, shallow, idle = [await launch(sandbox, depth=depth) for depth in ("1", "1", "0.01", "1")]
    young = await sandbox.play(after=1000) or await launch(sandbox)
    await sandbox.play(
        buy(old, "0.1"),
        buy(busy, "0.2"),
        buy(busy, "0.2"),
        buy(shallow, "0.001"),
        buy(young, "0.2"),
        after=60,
    )

    async def chosen(**filters):
        return list(await offered(market, TokenFilters(**filters)))

    assert await chosen() == [busy.token, young.token, old.token]
    assert await chosen(count=1) == await chosen(min_trades=2) == [busy.token]
    assert await chosen(min_trades=0) == [busy.token, young.token, old.token, idle.token]
    assert await chosen(max_age="60s") == [young.token]
    assert await chosen(max_age="59s") == []
    assert await chosen(min_age="61s") == [busy.token, old.token]
    assert await chosen(min_age="60s") == await chosen()


async def test_odd_names_are_tradable_and_broken_tokens_spoil_nothing(sandbox, market):
    kinds = [
        "bytes32_symbol",
        "missing_symbol",
        "not_utf8_symbol",
        "long_symbol",
        "no_decimals",
        "reverts",
        "burns_gas",
    ]
    tokens = {
        kind: (await launch(sandbox, kind=kind, symbol="ODD", name="a\x1b[2J\u202eb\nc")).token
        for kind in kinds
    }
    rows = await offered(market)
    assert rows.keys() == {tokens[kind] for kind in kinds[:5]}
    symbols = [rows[tokens[kind]]["untrusted"]["symbol"] for kind in kinds[:5]]
    assert symbols[:2] == ["ODD", ""]
    assert "\ufffd" in symbols[2]
    assert len(symbols[3]) == 24
    whole = rows[tokens["no_decimals"]]
    assert (whole["untrusted"]["name"], whole["decimals"]) == ("a[2Jb c", 0)
    assert Fraction(whole["price_eth"]) == Fraction(1, 8 * 10**8)


async def test_a_swap_that_crossed_ticks_gives_no_guessed_change(sandbox, market):
    x = await launch(sandbox, "v3", depth="1", tokens="10%")
    await sandbox.play({"do": "add_liquidity", "pool": x.name, "depth": "1", "range": ("-5%", "+5%")})
    await sandbox.play(buy(x, "2"), after=4000)
    assert (await offered(market))[x.token]["change_1h"] is None
