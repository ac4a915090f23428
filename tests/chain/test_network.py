"""Blocks, fees and capabilities, on the sandbox behind a proxy."""

import time
from contextlib import asynccontextmanager

import pytest
from eth_account.typed_transactions import TypedTransaction

from chain import abi
from chain.errors import MarketOutageError, StateLostError
from chain.logs import LogFilter, fetch
from chain.network import Network
from chain.reads import Read
from chain.values import Transaction
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import launch


@asynccontextmanager
async def behind(sandbox, limits, **rpc):
    async with Proxy(sandbox.url, limits) as proxy:
        profile = proxy.profile(sandbox.profile, **rpc).model_copy(update={"sandbox": False})
        async with Network(profile) as network:
            yield proxy, network


@pytest.mark.parametrize("block_time_s", [0.1, 1000])
async def test_a_time_finds_the_last_block_at_or_before_it(sandbox, block_time_s):
    blocks = []
    for gap in (5, 1, 1, 900, 2, 30, 1):
        await sandbox.play(after=gap)
        blocks.append(await sandbox.head())
    async with Network(sandbox.profile.model_copy(update={"block_time_s": block_time_s})) as network:
        for at in sorted({block.time + shift for block in blocks[1:] for shift in (-1, 0, 0.5, 1)}):
            assert await network.block_at(at) == [block for block in blocks if block.time <= at][-1]
        assert (await network.block_at(0)).number == 0


async def test_a_head_that_stands_still_is_an_outage_unless_a_fallback_has_moved_on(sandbox):
    stuck = await sandbox.head()
    await sandbox.play(after=900)
    async with behind(sandbox, Limits(head=stuck.number), max_head_age_s=30) as (proxy, network):
        assert await network.head(stuck.time + 30) == stuck
        with pytest.raises(MarketOutageError, match="900 s old"):
            await network.head(stuck.time + 900)
        async with Network(network.profile.with_rpc(urls=[proxy.url, sandbox.url])) as both:
            assert await both.head(stuck.time + 900) == await sandbox.head()


async def test_the_head_never_goes_back(sandbox):
    await sandbox.play()
    async with behind(sandbox, Limits(lag_blocks=1, lag_every=3)) as (_, network):
        assert {await network.head() for _ in range(4)} == {await sandbox.head()}


async def test_a_changed_hash_can_be_told(sandbox):
    head = await sandbox.head()
    async with behind(sandbox, Limits()) as (proxy, network):
        assert not await network.has_changed(head.number, head.hash)
        proxy.limits.changed_hashes.add(head.number)
        assert await network.has_changed(head.number, head.hash)


async def test_state_older_than_the_node_keeps_is_lost_and_not_a_failed_read(sandbox):
    old = await sandbox.head()
    await sandbox.play(after=541)
    async with behind(sandbox, Limits.measured(rate=None)) as (_, network):
        with pytest.raises(StateLostError):
            await network.eth_usd(old)


async def test_missing_methods_are_found(sandbox):
    async with behind(sandbox, Limits(missing=("eth_createAccessList",))) as (_, network):
        assert await network.supports("eth_simulateV1")
        assert not await network.supports("eth_createAccessList")


@pytest.mark.parametrize(
    "error",
    [
        {"code": -32011, "message": "request limit reached"},
        {"code": -32007, "message": "15/second request limit reached"},
        {"code": -32099, "message": "words that no client knows"},
    ],
)
async def test_a_passing_error_decides_no_capability(sandbox, error):
    async with behind(sandbox, Limits(), batch_size=1, patience_s=0.05) as (proxy, network):
        await network.head()
        proxy.down = 200, error
        with pytest.raises(MarketOutageError):
            await network.supports("eth_simulateV1")
        proxy.down = None
        vars(network.profile.rpc)["patience_s"] = 20
        proxy.faults.append((200, error))
        assert await network.supports("eth_simulateV1")


async def test_a_method_that_was_missing_is_asked_for_again_after_a_minute(sandbox, monkeypatch):
    async with behind(sandbox, Limits(missing=("eth_simulateV1",))) as (proxy, network):
        assert not await network.supports("eth_simulateV1")
        proxy.limits.missing = ()
        assert not await network.supports("eth_simulateV1")
        monkeypatch.setattr("chain.network.monotonic", lambda: time.monotonic() + 60)
        assert await network.supports("eth_simulateV1")


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("status", [200, 413])
async def test_a_refused_log_range_is_narrowed_under_any_http_status(sandbox, status, batch_size):
    x = await launch(sandbox)
    async with behind(sandbox, Limits(), batch_size=batch_size) as (proxy, network):
        wanted, last = network.venues["v2"].events_of(x.pool), (await network.head()).number
        expected = await fetch(network.rpc, wanted, 0, last)
        proxy.seen.clear()
        proxy.faults.append((status, {"code": -32614, "message": "eth_getLogs is limited to a 500 range"}))
        assert await fetch(network.rpc, wanted, 0, last) == expected != []
    first = next(params[0] for method, params in proxy.seen if method == "eth_getLogs")
    assert int(first["toBlock"], 16) == (last + 1) // 2 - 1


async def test_arbitrums_l1_gas_is_paid_at_the_base_fee(sandbox):
    sent = [Transaction(sandbox.profile.weth, "0x" + "ab" * size) for size in (4, 300)]
    async with behind(sandbox, Limits(gas_for_l1=2)) as (_, network):
        head = await network.head()
        assert await network.l1_fee_wei(sent, head) == 2 * (104 + 400) * head.base_fee_wei > 0


async def test_an_op_chains_oracle_is_given_the_unsigned_transaction(sandbox):
    sent = Transaction(sandbox.profile.weth, "0x" + "ab" * 300, 10**16)
    async with behind(sandbox, Limits(op_wei_per_byte=7)) as (proxy, network):
        head = await network.head()
        fee = await network.l1_fee_wei([sent], head)
    (unsigned,) = abi.decode(["bytes"], proxy.seen[-1][1][0]["data"][10:])
    fields = {"chainId": network.profile.chain_id, "nonce": 1, "gas": 500_000, "maxPriorityFeePerGas": 0}
    fields |= {
        "maxFeePerGas": head.base_fee_wei,
        "to": abi.to_bytes(sent.to),
        "value": 10**16,
        "data": sent.data,
    }
    assert abi.to_bytes(abi.keccak(unsigned)) == TypedTransaction.from_dict(fields).hash()
    assert fee == 7 * (len(unsigned) + 68)


async def test_an_l1_fee_that_cannot_be_read_is_not_zero(sandbox):
    async with Network(sandbox.profile.model_copy(update={"l1_fee": "op"})) as network:
        with pytest.raises(MarketOutageError, match="l1_fee"):
            await network.l1_fee_wei([Transaction(sandbox.profile.weth, "0x")], await network.head())


async def test_packed_reads_outlast_contracts_that_burn_all_their_gas(sandbox):
    burner = await launch(sandbox, kind="burns_gas")
    weth, decimals = sandbox.profile.weth, abi.selector("decimals()")
    reads = [Read(to, decimals + f"{n:02x}", 1_000_000) for n in range(12) for to in (burner.token, weth)]
    async with Network(sandbox.profile.with_rpc(call_gas=5_000_000)) as network:
        assert await network.reader(await network.head()).words(*reads) == [[], [18]] * 12


async def test_logs_come_once_each_whatever_the_limits(sandbox):
    x = await launch(sandbox)
    for _ in range(6):
        await sandbox.play({"do": "buy", "pool": x.name, "spend": "0.1"})
    async with (
        Network(sandbox.profile) as straight,
        behind(sandbox, Limits(log_spans=(3, 3, 3), log_results=1)) as (_, strict),
    ):
        wanted, last = straight.venues["v2"].events_of(x.pool), (await sandbox.head()).number
        expected = await fetch(straight.rpc, wanted, 0, last)
        assert len(expected) == 14
        assert await fetch(strict.rpc, wanted, 0, last) == expected
        with pytest.raises(MarketOutageError, match="exceeds limit"):
            await fetch(
                strict.rpc, LogFilter(None, ((abi.topic("Transfer(address,address,uint256)"),),)), 0, last
            )
