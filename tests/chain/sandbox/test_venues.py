"""Scripted actors on each kind of pool, against arithmetic done here."""

from fractions import Fraction

import pytest

from chain import abi
from chain.sandbox import SandboxError
from chain.values import ETH
from tests.support.sandbox import RealWallet, launch, read

ONE = 10**18
TOKENS = 8 * 10**26

POOLS = [
    pytest.param(venue, keys, id="-".join(map(str, [venue, *keys.values()])))
    for venue, keys in [
        ("v2", {"token_first": True}),
        ("v2", {"token_first": False}),
        ("v3", {"token_first": True}),
        ("v3", {"token_first": False}),
        ("v4", {}),
        ("v4", {"quote": "WETH", "token_first": True}),
        ("v4", {"quote": "WETH", "token_first": False}),
    ]
]


def swapped(amount, reserve_in, reserve_out, fee=Fraction(3, 1000)):
    net = amount * (1 - fee)
    return net * reserve_out / (reserve_in + net)


async def bought(sandbox, pool, spend, after=1):
    wallet = RealWallet(sandbox)
    await sandbox.play({"do": "buy", "pool": pool.name, "by": wallet.address, "spend": spend}, after=after)
    return await wallet.balance(pool.token)


async def quote_held(sandbox, pool):
    holder = sandbox.contracts["v4_pool_manager"] if pool.pool.venue == "v4" else pool.pool.id
    if (quote := pool.pool.other(pool.token)) == ETH:
        return int(await sandbox.call("eth_getBalance", holder, "latest"), 16)
    return (await read(sandbox, quote, "balanceOf(address)", holder))[0]


def close(expected, within=1e-9):
    return pytest.approx(float(expected), rel=within)


@pytest.mark.parametrize(("venue", "keys"), POOLS)
async def test_a_pool_trades_as_a_constant_product(sandbox, venue, keys):
    pool = await launch(sandbox, venue, depth="2", **keys)
    wallet = RealWallet(sandbox)
    trade = {"pool": pool.name, "by": wallet.address}

    await sandbox.play({"do": "buy", "spend": "0.5", **trade})
    held = await wallet.balance(pool.token)
    assert held == close(swapped(ONE // 2, 2 * ONE, TOKENS))
    assert await quote_held(sandbox, pool) == close(2.5 * ONE)

    await sandbox.play({"do": "sell", "amount": "25%", **trade}, {"do": "sell", "amount": "1000", **trade})
    assert await wallet.balance(pool.token) == held - held // 4 - 1000 * ONE


@pytest.mark.parametrize(("venue", "keys"), POOLS)
async def test_liquidity_is_added_and_pulled(sandbox, venue, keys):
    pool = await launch(sandbox, venue, depth="2", tokens="40%", **keys)
    await sandbox.play({"do": "add_liquidity", "pool": pool.name, "depth": "1"})
    assert await quote_held(sandbox, pool) == close(3 * ONE)
    await sandbox.play({"do": "remove_liquidity", "pool": pool.name, "share": "99.9%"})
    assert await quote_held(sandbox, pool) == close(3 * ONE // 1000, within=1e-6)


@pytest.mark.parametrize(("venue", "keys"), POOLS[1:5])
async def test_move_price_reaches_its_target(sandbox, venue, keys):
    pool = await launch(sandbox, venue, depth="4", tokens="40%", **keys)
    move = {"do": "move_price", "pool": pool.name}
    await sandbox.play({**move, "change": "+44%"})
    assert await quote_held(sandbox, pool) == close(4.8 * ONE, within=1e-3)
    await sandbox.play({**move, "to": "0.000000005"})
    assert await bought(sandbox, pool, "0.000005") == close(997 * ONE, within=2e-3)


@pytest.mark.parametrize(("venue", "keys"), POOLS[2:])
async def test_a_one_sided_launch_holds_no_quote_asset(sandbox, venue, keys):
    pool = await launch(sandbox, venue, depth="2", one_sided=True, **keys)
    assert await quote_held(sandbox, pool) == 0
    # The opening price is rounded to the tick spacing, 0.6%.
    assert await bought(sandbox, pool, "0.5") == close(swapped(ONE // 2, 2 * ONE, TOKENS), within=3e-3)


@pytest.mark.parametrize(("venue", "keys"), POOLS[2:])
async def test_a_range_below_the_price_takes_only_the_quote_asset(sandbox, venue, keys):
    pool = await launch(sandbox, venue, **keys)
    add = {"do": "add_liquidity", "pool": pool.name, "by": "stranger", "depth": "3"}
    await sandbox.play({**add, "range": ["-50%", "0%"]})
    assert await quote_held(sandbox, pool) == close(4 * ONE)
    with pytest.raises(SandboxError, match="narrower than the pool's tick spacing"):
        await sandbox.play({**add, "range": ["-0.2%", "-0.1%"]})


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_pool_may_be_quoted_in_the_stable_or_another_token(sandbox, venue):
    stock = await launch(sandbox, venue, kind="stock", quote="USDG", depth="9000")
    meme = await launch(sandbox, venue, quote=stock.name, depth="500")
    assert await bought(sandbox, stock, "1000") == close(swapped(1000, 9000, TOKENS))
    assert await bought(sandbox, meme, "100") == close(swapped(100, 500, TOKENS))


async def test_protocol_fees_can_be_on(sandbox):
    v3 = await launch(sandbox, "v3", protocol_fee=True)
    v4 = await launch(sandbox, "v4", protocol_fee=True)
    await bought(sandbox, v3, "1")
    assert max(await read(sandbox, v3.pool.id, "protocolFees()")) == close(ONE * 0.003 / 6)
    assert await bought(sandbox, v4, "1") == close(swapped(1, 1, TOKENS, Fraction(3399, 10**6)))


async def test_a_dynamic_fee_falls_from_its_opening_level(sandbox):
    pool = await launch(sandbox, "v4", hook="dynamic_fee", fee=10_000, opening_fee=810_000, fee_falls_for=10)
    for age, fee in [(0, "0.81"), (5, "0.41"), (60, "0.01")]:
        async with sandbox.undone():
            assert await bought(sandbox, pool, "1", after=age) == close(swapped(1, 1, TOKENS, Fraction(fee)))


@pytest.mark.parametrize("venue", ["v2", "v3", "v4", "pons"])
async def test_a_pool_records_the_block_of_its_creation_log(sandbox, venue):
    pool = (await launch(sandbox, venue)).pool
    emitter = {"v4": "v4_pool_manager"}.get(venue, f"{venue}_factory")
    wanted = {"address": sandbox.contracts[emitter], "fromBlock": "0x0"}
    logs = [log for log in await sandbox.call("eth_getLogs", wanted) if abi.word(pool.id)[2:] in str(log)]
    assert int(logs[0]["blockNumber"], 16) == pool.created_block
