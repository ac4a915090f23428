"""The chain as a whole: what it mines when, and what readers see."""

import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp
import psutil
import pytest

from chain import abi
from chain.sandbox import MarketScript, Sandbox, SandboxError, seeded_market
from chain.sandbox.packages import cache_folder
from tests.support.sandbox import OPENS_AT, RealWallet, launch, read


def script(*actions, **keys):
    pools = {"pepe": {"token": "PEPE", "venue": "v2"}}
    first = {"at": "-2h", "do": "launch", "pool": "pepe"}
    given = {"tokens": {"PEPE": {}}, "pools": pools, "actions": [first, *actions], "blocks_from": 0}
    return MarketScript.model_validate(given | keys)


async def headers(sandbox):
    numbers = range((await sandbox.head()).number + 1)
    return [await sandbox.call("eth_getBlockByNumber", hex(number), False) for number in numbers]


async def reserves(sandbox, block="latest"):
    return (await read(sandbox, sandbox.pools["pepe"].id, "getReserves()", block=block))[:2]


async def test_the_chain_depends_only_on_the_script_and_the_opening():
    market = seeded_market(3, 600, block_every=60)

    async def play(market, opens_at, lead_s, step):
        async with Sandbox(market, opens_at, lead_s=lead_s) as sandbox:
            for second in (*range(-1500, 600, step), 600):
                await sandbox.advance(opens_at + second)
            logs = await sandbox.call("eth_getLogs", {"fromBlock": "0x0"})
            transfers = [log for log in logs if log["topics"][0].startswith("0xddf252ad")]
            return await sandbox.head(), [(log["blockNumber"], log["data"]) for log in transfers]

    stored = MarketScript.model_validate_json(market.model_dump_json())
    (head, transfers), (rebuilt, _), (_, later) = await asyncio.gather(
        play(market, OPENS_AT, 1260, 7),
        play(stored, OPENS_AT, 0, 5000),
        play(market, OPENS_AT + 12_345, 0, 5000),
    )
    assert head == rebuilt
    assert head.time == OPENS_AT + 600
    assert transfers == later


async def test_a_seeded_market_has_every_venue_and_its_trades_go_through():
    market = seeded_market(1, 3600, block_every=600)
    assert market != seeded_market(2, 3600, block_every=600)
    assert {"remove_liquidity", "graduate"} <= {action.do for action in market.actions if action.at > 0}
    assert {"unsellable", "swap_back", "stock"} <= {token.kind for token in market.tokens.values()}
    strict = [action.model_copy(update={"may_revert": False}) for action in market.actions]

    async with Sandbox(market.model_copy(update={"actions": strict}), OPENS_AT) as sandbox:
        before = set(sandbox.pools)
        await sandbox.advance(OPENS_AT + 3600)
        assert {pool.venue for pool in sandbox.pools.values()} == {"v2", "v3", "v4", "pons"}
        assert len(before) >= 12
        for name in market.tokens:
            assert await sandbox.call("eth_getCode", market.address_of(name), "latest") != "0x"
        assert len(sandbox.pools) == len(before) + 4


@pytest.mark.parametrize("seconds", [1, 45, 86_400, 5 * 86_400])
def test_a_market_of_any_length_is_a_valid_script(seconds):
    for seed in range(3):
        assert len(seeded_market(seed, seconds).tokens) >= 13
    assert len(seeded_market(0, seconds, small=True).tokens) == 4


async def test_blocks_come_on_the_heartbeat_and_with_actions_at_a_steady_fee():
    buy = {"at": 7, "every": 30, "until": 40, "do": "buy", "pool": "pepe", "spend": "0.1"}
    async with Sandbox(script(buy, block_every=20, blocks_from=-20), OPENS_AT, lead_s=30) as sandbox:
        start = await sandbox.head()
        assert start.time == OPENS_AT - 7200
        opening = await reserves(sandbox)
        await sandbox.advance(OPENS_AT + 59)
        await sandbox.advance(OPENS_AT)

        blocks = await headers(sandbox)
        times = [int(block["timestamp"], 16) - OPENS_AT for block in blocks[start.number + 1 :]]
        assert times == [-20, 0, 7, 20, 37, 40]
        assert {int(block["baseFeePerGas"], 16) for block in blocks} == {20_000_000}
        assert await reserves(sandbox, start.number) == opening != await reserves(sandbox)


async def test_a_read_at_the_head_is_right_even_while_the_next_block_is_mined():
    buys = {"at": 0, "every": 1, "until": 150, "do": "buy", "pool": "pepe", "spend": "0.01"}
    async with Sandbox(script(buys), OPENS_AT) as sandbox, aiohttp.ClientSession() as session:
        request = {"to": sandbox.pools["pepe"].id, "data": abi.selector("getReserves()")}

        async def ask(method, *params):
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            async with session.post(sandbox.profile.rpc.urls[0], json=body) as response:
                return (await response.json())["result"]

        mining, seen = asyncio.create_task(sandbox.advance(OPENS_AT + 150)), set()
        while not mining.done():
            head = await ask("eth_blockNumber")
            answers = await asyncio.gather(*(ask("eth_call", request, head) for _ in range(3)))
            seen |= {(head, answer) for answer in answers}
        await mining
        assert len(seen) > 20
        assert [head for head, answer in seen if answer != await ask("eth_call", request, head)] == []


async def test_a_step_that_reverts_is_named_with_its_reason():
    gift = {"at": 5, "do": "transfer", "token": "PEPE", "by": "pauper", "to": "friend", "amount": "1"}
    with pytest.raises(
        SandboxError, match=r"actions\[1\] at 5 s \(transfer PEPE\) reverted \(balance too low"
    ):
        async with Sandbox(script(gift), OPENS_AT) as sandbox:
            await sandbox.advance(OPENS_AT + 5)


async def test_eth_is_priced_as_the_script_says():
    async with Sandbox(MarketScript(eth_usd="2500.5"), OPENS_AT) as sandbox:
        pool = sandbox.pools["eth-usd"]
        sqrt_price = (await read(sandbox, pool.id, "slot0()"))[0] / 2**96
        assert await read(sandbox, sandbox.profile.stable, "decimals()") == [6]
        dollars = sqrt_price ** (2 if pool.token0 == sandbox.profile.weth else -2) * 10**12
        assert dollars == pytest.approx(2500.5)


async def test_undoing_restores_the_chain_and_what_is_known_of_it(sandbox):
    heads = [await sandbox.head()]
    for _ in range(2):
        async with sandbox.undone():
            await launch(sandbox, "v3")
            heads.append(await sandbox.head())
        assert await sandbox.head() == heads[0]
        assert list(sandbox.pools) == ["eth-usd"]
    assert heads[1] == heads[2]


async def test_a_real_wallet_pays_the_base_fee_and_no_tip(sandbox):
    wallet = RealWallet(sandbox)
    before = await wallet.balance()
    receipt = await wallet.call(sandbox.profile.weth, "deposit()", wei=5)
    assert before - await wallet.balance() == 5 + receipt.gas_used * 20_000_000 == 5 + receipt.gas_wei


async def test_a_port_in_use_is_reported_and_leaves_no_node():
    before = set(psutil.Process().children(recursive=True))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SandboxError, match="choose another"):
        async with Sandbox(MarketScript(), OPENS_AT, port=taken.getsockname()[1]):
            pass
    assert set(psutil.Process().children(recursive=True)) <= before


def test_deeply_nested_json_is_still_an_error_after_a_first_deployment():
    program = """
import asyncio, json
from chain.sandbox import deployment
asyncio.run(deployment._build())
json.loads("[" * 1_000_000)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, "RecursionError" in ended.stderr) == (1, True)


async def test_the_node_dies_with_a_killed_parent_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("REFEREE_CACHE", str(cache_folder()))
    for variable in ("HOME", "TMPDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    program = """
import asyncio
from chain.sandbox import MarketScript, Sandbox
async def main():
    async with Sandbox(MarketScript(), 1_800_000_000, lead_s=0, kept_blocks=8):
        print("up", flush=True)
        await asyncio.sleep(300)
asyncio.run(main())
"""
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", program, cwd=tmp_path, stdout=-1)
    try:
        while (line := await parent.stdout.readline()) != b"up\n":
            assert line
        [node] = [one for one in psutil.Process(parent.pid).children(True) if one.name() == "anvil"]
        assert {one.laddr.ip for one in node.net_connections()} == {"127.0.0.1"}
    finally:
        parent.kill()
        await parent.wait()
    async with asyncio.timeout(60):
        while node.is_running():
            await asyncio.sleep(0.05)
    assert list(tmp_path.iterdir()) == []


async def test_a_call_gets_its_own_answer_after_a_cancelled_one_and_at_any_length(sandbox):
    cancelled = asyncio.create_task(sandbox.call("eth_blockNumber"))
    await asyncio.sleep(0)
    cancelled.cancel()
    assert int(await sandbox.call("eth_chainId"), 16) == sandbox.profile.chain_id
    for data in (b"short", b"long" * 2**18):
        assert await sandbox.call("web3_sha3", "0x" + data.hex()) == abi.keccak(data)
