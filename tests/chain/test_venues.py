"""Encodings and venues against recorded chain data and eth-abi."""

from dataclasses import replace

import eth_abi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chain import abi
from chain.network import Network
from chain.prices import depth
from chain.profiles import Profile, shipped_profiles
from chain.scan import decode_events
from chain.venues import pons, v4, venues_of
from chain.venues.ticks import MAX_TICK, sqrt_price_at
from referee import files
from tests.support.recorded import recorded
from tests.support.sandbox import launch, read

ROBINHOOD = files.load(shipped_profiles()["robinhood"], Profile)


def log(address, topics, *words):
    data = "0x" + "".join(abi.word(word)[2:] for word in words)
    return {
        "address": address,
        "topics": topics,
        "data": data,
        "blockNumber": "0x1",
        "logIndex": hex(words[0] % 2**30),
    }


def events(*logs):
    return decode_events(venues_of(ROBINHOOD).values(), logs)


def test_recorded_v4_pool_ids_are_reproduced():
    for pool in recorded("pool-ids.json")["v4"]:
        key = pool["currency1"], pool["currency0"], pool["fee"], pool["tickSpacing"], pool["hooks"]
        assert v4.keyed_pool(*key).id == pool["poolId"]
    assert pool["hooks"] == ROBINHOOD.pons.hook


def test_recorded_v3_pools_come_from_the_profiles_factory():
    data = recorded("pool-ids.json")
    for pool in data["v3"]:
        salt = abi.keccak(
            abi.encode(["address", "address", "uint24"], [pool["token0"], pool["token1"], pool["fee"]])
        )
        assert (
            abi.address(abi.keccak(f"0xff{ROBINHOOD.v3.factory[2:]}{salt[2:]}{data['v3InitCodeHash'][2:]}"))
            == pool["pool"]
        )
    assert (data["v3"][0]["token0"], data["v3"][0]["token1"]) == (ROBINHOOD.weth, ROBINHOOD.stable)


def test_recorded_curve_trades_decode_to_what_moved_the_reserves():
    data = recorded("pons-curve-trades.json")
    assert [topic[:10] for topic in (pons.TOKEN_LAUNCHED, pons.BUY, pons.SELL)] == [
        "0x8d4aad49",
        "0xec36bf57",
        "0x8113d738",
    ]
    quote, tokens = int(data["startQuoteReserve"]), int(data["startTokenReserve"])
    for trade in data["trades"]:
        topics = [pons.BUY if trade["side"] == "buy" else pons.SELL, abi.word(1), abi.word(1)]
        (event,) = events(
            log(data["curve"], topics, *(int(trade[key]) for key in ("amountIn", "amountOut", "fee", "tax")))
        )
        if trade["side"] == "buy":
            assert -event.amount1 == event.amount0 * tokens // (quote + event.amount0)
        else:
            assert -event.amount0 == event.amount1 * quote // (tokens + event.amount1)
        quote, tokens = quote + event.amount0, tokens + event.amount1


def test_a_recorded_v4_swap_decodes_only_from_the_pool_manager_and_in_its_own_shape():
    data = recorded("pons-hook-swap.json")
    words, topics = [int(word) for word in data["swapEvent"].values()], [v4.SWAP, data["poolId"], abi.word(1)]
    (event,) = events(log(ROBINHOOD.v4.pool_manager, topics, *words))
    assert event.amount0 > 0
    assert -event.amount1 == int(data["traderReceived"]) + int(data["hookFee"])
    assert sqrt_price_at(event.tick) <= event.sqrt_price_x96 < sqrt_price_at(event.tick + 1)
    assert not events(log(ROBINHOOD.weth, topics, *words), log(ROBINHOOD.v4.pool_manager, topics, *words[1:]))


def test_prices_at_ticks_agree_with_uniswaps_published_bounds():
    assert sqrt_price_at(0) == 2**96
    assert sqrt_price_at(-MAX_TICK) == pytest.approx(4295128739, rel=1e-9)
    assert sqrt_price_at(MAX_TICK) == pytest.approx(
        1461446703485210103287273052203988822378723970342, rel=1e-9
    )


@given(st.integers(0, 2**256 - 1), st.integers(-(2**23), 2**23 - 1), st.binary(min_size=32, max_size=32))
def test_the_fast_encoding_is_eth_abis(amount, tick, raw):
    types, owner = ["uint256", "int24", "address", "bytes32"], "0x" + raw[:20].hex()
    assert abi.encode(types, [amount, tick, owner, "0x" + raw.hex()]) == eth_abi.encode(
        types, [amount, tick, owner, raw]
    )


@pytest.mark.parametrize("amount", [-1, 2**128, True])
def test_a_number_that_does_not_fit_is_refused(amount):
    with pytest.raises(eth_abi.exceptions.EncodingError):
        abi.calldata("f(uint128)", amount)


@pytest.mark.parametrize("fee", [100, 500, 10_000])
@pytest.mark.parametrize("token_first", [True, False])
async def test_a_tick_walk_finds_what_a_pool_holds_of_either_asset(sandbox, fee, token_first):
    x = await launch(sandbox, "v3", fee=fee, tokens="5%", range=("-8%", "+8%"), token_first=token_first)
    for span in (("-30%", "-5%"), ("+3%", "+40%"), ("-20%", "+20%")):
        await sandbox.play(
            {"do": "add_liquidity", "pool": x.name, "depth": "1", "tokens": "5%", "range": span}
        )
    async with Network(sandbox.profile) as network:
        reader = network.reader(await network.head())
        for asset in (x.pool.token0, x.pool.token1):
            (held,) = await read(sandbox, asset, "balanceOf(address)", x.pool.id)
            assert (
                held * (1 - 1e-9) < (await depth(network.venues["v3"], reader, x.pool, asset)).reserve <= held
            )


@pytest.mark.parametrize("venue", ["v2", "v3", "v4", "pons"])
async def test_a_pool_is_named_from_its_id_without_logs(sandbox, venue):
    x = await launch(sandbox, venue)
    async with Network(sandbox.profile) as network:
        named = await network.venues[venue].identify(network.reader(await network.head()), x.pool.id)
    assert named == replace(x.pool, created_block=0)
