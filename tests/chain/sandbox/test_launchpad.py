"""Our curve and hook against trades recorded on Robinhood Chain and the published arithmetic."""

import math

import pytest

from chain import abi
from chain.sandbox import SandboxError
from chain.values import ETH
from tests.support.recorded import recorded
from tests.support.sandbox import RealWallet, launch, read

ONE = 10**18
BUY, SELL = "buy(uint256,uint256,address)", "sell(uint256,uint256,address)"
KEY = "(address,address,uint24,int24,address)"
V4_SWAP = "0x40e9cecb"


def logged(receipt, topic_start):
    [log] = [log for log in receipt.logs if log["topics"][0].startswith(topic_start)]
    return abi.words(log["data"])


async def phase(sandbox, curve):
    record = await read(sandbox, sandbox.contracts["pons_factory"], "getLaunchedToken(address)", curve.token)
    assert len(record) == 15
    return record[10]


async def test_recorded_trades_replay_to_the_wei(sandbox):
    data = recorded("pons-curve-trades.json")
    curve = await launch(sandbox, "pons", creator_tax_bps=data["creatorTaxBps"])
    address, wallet = curve.pool.id, RealWallet(sandbox)
    start = [int(data["startQuoteReserve"]), int(data["startTokenReserve"])]
    assert await read(sandbox, address, "getReserves()") == start
    launched = (await sandbox.head()).time
    # The first buyers were exempt from the snipe tax. Here the launch is dated to give each trade its rate.
    ages = {0: 3, 618: 1}
    await wallet.call(curve.token, "approve(address,uint256)", address, 2**256 - 1)
    slots = [await sandbox.call("eth_getStorageAt", address, hex(slot), "latest") for slot in range(8)]
    launch_slot = slots.index(abi.word(launched))

    assert len(data["trades"]) == 14
    for trade in data["trades"]:
        dated = (await sandbox.head()).time + 1 - ages[trade["snipeBps"]]
        await sandbox.call("anvil_setStorageAt", address, hex(launch_slot), abi.word(dated))
        amount, out, fee, tax = (int(trade[key]) for key in ("amountIn", "amountOut", "fee", "tax"))
        buys = trade["side"] == "buy"
        asset = curve.token if buys else ETH
        before = await wallet.balance(asset)
        receipt = await wallet.call(
            address, BUY if buys else SELL, amount, out, wallet.address, wei=amount if buys else 0
        )
        assert logged(receipt, "0xec36bf57" if buys else "0x8113d738") == [amount, out, fee, tax]
        assert await wallet.balance(asset) - before == (out if buys else out - receipt.gas_wei)


async def test_the_snipe_tax_falls_by_the_second(sandbox):
    curve = await launch(sandbox, "pons")
    rates = []
    for _ in range(4):
        rates += await read(sandbox, curve.pool.id, "currentSnipeTaxBps(address)", ETH)
        await sandbox.play()
    assert rates == [9900, 618, 19, 0]


async def test_the_last_buy_is_refunded_and_the_curve_halts(sandbox):
    curve = await launch(sandbox, "pons", creator_tax_bps=200)
    address, wallet = curve.pool.id, RealWallet(sandbox)
    [sellable] = await read(sandbox, address, "sellableTokens()")
    before = await wallet.balance()
    receipt = await wallet.call(address, BUY, 10 * ONE, 0, wallet.address, wei=10 * ONE, after=3)

    assert await wallet.balance(curve.token) == sellable
    assert abs(before - await wallet.balance() - receipt.gas_wei - 42 * ONE * 10 // 97) < 5
    assert abs((await read(sandbox, address, "realQuoteReserve()"))[0] - 42 * ONE // 10) < 5
    assert await read(sandbox, address, "readyToGraduate()") == [1]
    await wallet.call(curve.token, "approve(address,uint256)", address, sellable)
    assert not (await wallet.call(address, SELL, ONE, 0, wallet.address)).ok
    assert not (await wallet.call(address, BUY, ONE, 0, wallet.address, wei=ONE)).ok


async def test_tokens_that_were_never_paid_for_cannot_be_sold_even_to_a_rich_curve(sandbox):
    curve = await launch(sandbox, "pons", tokens="90%")
    await sandbox.call("anvil_setBalance", curve.pool.id, hex(100 * ONE))
    with pytest.raises(SandboxError, match="reverted"):
        await sandbox.play({"do": "sell", "pool": curve.name, "by": "owner", "amount": "1%"})


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"sweeps_itself": True},
        {"quote": "USDG", "depth": "5000", "token_first": True},
        {"quote": "USDG", "depth": "5000", "token_first": False},
    ],
    ids=["eth", "sweeps-itself", "stable-second", "stable-first"],
)
async def test_a_curve_graduates_at_its_last_price(sandbox, keys):
    curve = await launch(sandbox, "pons", creator_tax_bps=150, **keys)
    on_curve = {"pool": curve.name}
    phantom, supply = await read(sandbox, curve.pool.id, "getReserves()")
    with pytest.raises(SandboxError, match="not ready to graduate"):
        async with sandbox.undone():
            await sandbox.play({"do": "graduate", **on_curve})

    await sandbox.play({"do": "buy", "spend": "20000", **on_curve}, after=3)
    if "sweeps_itself" not in keys:
        assert await phase(sandbox, curve) == 0
        await sandbox.play({"do": "sweep", **on_curve})
    assert await phase(sandbox, curve) == 1
    await sandbox.play({"do": "graduate", **on_curve})
    assert await phase(sandbox, curve) == 2

    pool = sandbox.pools[f"{curve.name}/v4"]
    assert (pool.fee, pool.tick_spacing, pool.hooks) == (0, 200, sandbox.contracts["pons_hook"])
    slot0 = await read(sandbox, sandbox.contracts["v4_state_view"], "getSlot0(bytes32)", pool.id)
    price = (slot0[0] / 2**96) ** (2 if pool.token0 == curve.token else -2)
    assert math.isclose(price, 3.5**2 * phantom / supply, rel_tol=1e-8)

    wallet = RealWallet(sandbox)
    await sandbox.play({"do": "buy", "by": wallet.address, "spend": "0.3", **on_curve})
    logs = await sandbox.call("eth_getLogs", {"address": sandbox.contracts["v4_pool_manager"]})
    [swap] = [log for log in logs if log["topics"][0].startswith(V4_SWAP)]
    shown = max(map(abi.signed, abi.words(swap["data"])[:2]))
    assert await wallet.balance(curve.token) == shown - shown // 100 - shown * 150 // 10_000
    await sandbox.play({"do": "sell", "by": wallet.address, "amount": "all", **on_curve})
    assert await wallet.balance(curve.token) == 0


async def test_the_hook_takes_the_recorded_fee(sandbox):
    data = recorded("pons-hook-swap.json")
    pool = (await launch(sandbox, "v4", hook="fee", fee=0, tick_spacing=200)).pool
    amount0, amount1 = (int(data["swapEvent"][key]) for key in ("amount0", "amount1"))
    key = (pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks)
    manager = sandbox.contracts["v4_pool_manager"]
    call = abi.calldata(
        f"afterSwap(address,{KEY},(bool,int256,uint160),int256,bytes)",
        *(ETH, key, (True, amount0, 0), (amount0 << 128) + amount1, b""),
    )
    # The hook is called as the pool manager would call it; a manager that only stops lets `take` pass.
    request = {"from": manager, "to": pool.hooks, "data": call}
    _, taken = abi.words(await sandbox.call("eth_call", request, "latest", {manager: {"code": "0x00"}}))
    assert taken == int(data["hookFee"]) + int(data["creatorTax"])
    assert amount1 - taken == int(data["traderReceived"])


async def test_the_hook_charges_an_exact_output_swap_on_its_input(sandbox):
    async def cost(**keys):
        pool = (await launch(sandbox, "v4", **keys)).pool
        key = (pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks)
        signature = f"quoteExactOutputSingle(({KEY},bool,uint128,bytes))"
        return (await read(sandbox, sandbox.contracts["v4_quoter"], signature, (key, True, 10**25, b"")))[0]

    plain = await cost()
    assert await cost(hook="fee") == plain + plain // 100
