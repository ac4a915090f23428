"""A recording acted out on the sandbox, against the chain that it was taken from and against real trades."""

import random
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

import pytest

from chain import abi
from chain.errors import NoRouteError
from chain.network import Network
from chain.recording import Recording
from chain.recording.assembly import PoolFacts, Stretch, assemble, by_pool
from chain.recording.model import RecordedToken, Source
from chain.rpc import RpcError
from chain.sandbox import MarketScript, Sandbox, SandboxError
from chain.sandbox.playing import idle, logs
from chain.sandbox.playing.pace import pace_of
from chain.scan import scan
from chain.simulate import Simulator
from chain.trades import Hop, Trade
from chain.values import ETH
from chain.venues import venues_of
from chain.venues.values import PoolPast, PoolTerms
from chain.wallet import Wallet
from referee.market import Market
from tests.bench.playing import START, busy_recording
from tests.bench.real_swaps import errors_bps, small_swaps
from tests.support.recorded import recorded
from tests.support.recordings import PONS_LAUNCH, day_recording, pons_recording
from tests.support.sandbox import OPENS_AT, read

WALLET = "0x" + "5a" * 20
POOLS = {
    "PAIR": {"venue": "v2"},
    "TAXED": {"venue": "v2"},
    "TRAP": {"venue": "v2"},
    "RANGE": {"venue": "v3", "quote": "USDG"},
    "RUG": {"venue": "v3"},
    "PLAIN": {"venue": "v4", "protocol_fee": True},
    "FALLING": {"venue": "v4", "hook": "dynamic_fee"},
    "CURVE": {"venue": "pons", "creator_tax_bps": 200},
}
TAXES = {"buy_tax_bps": 300, "sell_tax_bps": 700}
EARLY = [name for name in POOLS if name not in ("RUG", "CURVE")]
SCRIPT = MarketScript.model_validate(
    {
        "blocks_from": 0,
        "tokens": {name: {} for name in POOLS} | {"TAXED": TAXES, "TRAP": {"unsellable": True}},
        "pools": {name: {"token": name} | spec for name, spec in POOLS.items()},
        "actions": [
            *({"at": -300, "do": "launch", "pool": name} for name in EARLY if name != "RANGE"),
            {"at": -300, "do": "launch", "pool": "RANGE", "depth": "3000", "range": ["-50%", "+100%"]},
            *({"at": -200, "do": "buy", "pool": name, "spend": "0.05"} for name in EARLY),
            *({"at": 11, "do": "buy", "pool": name, "spend": "0.2"} for name in EARLY),
            *({"at": 14, "do": "sell", "pool": name, "amount": "30%"} for name in EARLY if name != "TRAP"),
            {"at": 15, "do": "add_liquidity", "pool": "PLAIN", "depth": "0.1", "range": ["-2%", "+2%"]},
            {"at": 16, "do": "remove_liquidity", "pool": "PAIR", "share": "40%"},
            {"at": 21, "do": "launch", "pool": "RUG", "one_sided": True},
            {"at": 22, "do": "launch", "pool": "CURVE"},
            {"at": 27, "do": "buy", "pool": "RUG", "spend": "0.3"},
            {"at": 27, "do": "buy", "pool": "CURVE", "spend": "1"},
            {"at": 28, "do": "sell", "pool": "CURVE", "amount": "10%"},
            {"at": 33, "do": "buy", "pool": "CURVE", "spend": "10"},
            {"at": 45, "do": "graduate", "pool": "CURVE"},
            {"at": 47, "do": "sell", "pool": "CURVE", "amount": "10%"},
            {"at": 48, "do": "remove_liquidity", "pool": "RUG", "share": "99%"},
        ],
    }
)
MOMENTS = (0, 20, 30, 40, 50)
GAS_PRICES = [(OPENS_AT - 400, 30_000_000), (OPENS_AT + 25, 5 * 10**9)]


class Original(NamedTuple):
    recording: Recording
    tokens: dict
    round_trips: dict


@asynccontextmanager
async def playing(market, opens_at=OPENS_AT, **options):
    async with (
        Sandbox(market, opens_at, **options) as sandbox,
        Network(sandbox.profile) as network,
        Market(network) as pools,
    ):
        yield sandbox, network, Simulator(network, pools)


async def round_trip(simulator, token, block):
    """The tokens that 0.03 ETH buys, and the wei that they then sell for. 0 stands for a revert."""
    try:
        bought = await simulator.quote(Wallet(WALLET), Trade("buy", token, 3 * 10**16), block)
    except NoRouteError:
        return 0, 0
    if not bought.amount_out:
        return 0, 0
    sold = await simulator.quote(bought.wallet, Trade("sell", token, bought.amount_out), block)
    return bought.amount_out, sold.amount_out


async def scanned(network):
    pages = [page async for page in scan(network, 0, (await network.head()).number)]
    return [pool for page in pages for pool in page.pools], [one for page in pages for one in page.events]


def terms_of(pool, sandbox):
    if pool.venue != "pons":
        return PoolTerms(pool.fee)
    return PoolTerms(10_000, 0, 168 * 10**16, 200, 10**27, sandbox.pools["CURVE/v4"].id, 300)


@pytest.fixture(scope="module")
async def original():
    """The script's own chain, and a recording of its logs."""
    async with playing(SCRIPT) as (sandbox, network, simulator):
        round_trips = {}
        for second in MOMENTS:
            await sandbox.advance(OPENS_AT + second)
            for name in POOLS:
                round_trips[second, name] = await round_trip(
                    simulator, sandbox.tokens[name], await network.head()
                )
        pools, events = await scanned(network)
        facts = [
            PoolFacts(
                one, terms_of(one, sandbox), PoolPast((), ()), (await network.block(one.created_block)).time
            )
            for one in pools
        ]
    tokens = {
        address: RecordedToken(
            address=address,
            symbol=name,
            name=name,
            decimals=6 if name == "USDG" else 18,
            sellable=None if name == "RUG" else name != "TRAP",
            **TAXES if name == "TAXED" else dict.fromkeys(TAXES, 0),
        )
        for name, address in sandbox.tokens.items()
    }
    source = Source(network="sandbox", chain_id=1, first_block=0, last_block=events[-1].block, sandbox=True)
    stretch = Stretch(events[0].time, OPENS_AT, OPENS_AT + 60)
    recording = assemble(sandbox.profile, source, stretch, facts, tokens, by_pool(events), GAS_PRICES)
    # The stable's pool was made a week before, which is too long a history to play.
    old = [replace_time(event, OPENS_AT - 400) for event in recording.events]
    market = recording.market.model_copy(update={"history_start": OPENS_AT - 400})
    return Original(Recording(market, old), dict(sandbox.tokens), round_trips)


def replace_time(event, earliest):
    return event._replace(time=max(event.time, earliest))


@pytest.mark.parametrize("options", [{}, {"step_s": 10, "mask": 7}], ids=["each second", "netted and masked"])
async def test_every_venue_trades_as_it_did_and_its_logs_are_the_sources(original, options):
    recording, opens_at = original.recording, OPENS_AT + 1000 * ("mask" in options)
    async with playing(recording, opens_at, **options) as (sandbox, network, simulator):
        for second in MOMENTS:
            await sandbox.advance(opens_at + second)
            block = await network.head()
            assert block.base_fee_wei == (30_000_000 if second < 25 else 5 * 10**9)
            for name in POOLS:
                got = await round_trip(simulator, sandbox.tokens[original.tokens[name]], block)
                assert got == pytest.approx(original.round_trips[second, name], rel=1e-7), (second, name)
        assert original.round_trips[50, "TRAP"][0] > 0 == original.round_trips[50, "TRAP"][1]
        assert original.round_trips[40, "CURVE"] == (0, 0) != original.round_trips[50, "CURVE"]
        assert round(await network.eth_usd(block)) == 3000
        assert sandbox.unknown_tokens.keys() == {
            sandbox.tokens[original.tokens[name]] for name in ("RUG", "FALLING")
        }

        pools, events = await scanned(network)
        assert {replace(pool, created_block=0, fee=0) for pool in pools} == {
            replace(pool, fee=0) for pool in sandbox.pools.values()
        }
        unplaced = {"block": 0, "log_index": 0}
        assert [event._replace(**unplaced) for event in events] == [
            # A curve's logs do not give its reserves.
            event._replace(**{"reserve0": 0, "reserve1": 0} if event.venue == "pons" else {})._replace(
                pool=sandbox.pools[event.pool].id, time=event.time + opens_at - OPENS_AT, **unplaced
            )
            for event in recording.events
        ]


async def test_nothing_is_shown_before_its_time_and_a_mask_hides_names_and_addresses(original):
    async with playing(original.recording, step_s=10, mask=7) as (sandbox, network, _):
        await sandbox.advance(OPENS_AT + 29)
        pools, events = await scanned(network)
        assert max(event.time for event in events) == OPENS_AT + 16
        late = {sandbox.tokens[original.tokens[name]] for name in ("RUG", "CURVE")}
        assert not late & {asset for pool in pools for asset in (pool.token0, pool.token1)}
        assert not late & sandbox.unknown_tokens.keys()
        assert [await sandbox.call("eth_getCode", token, "latest") for token in late] == ["0x", "0x"]

        sources = {
            *sandbox.tokens,
            *sandbox.pools,
            *(one.pool.hooks for one in original.recording.market.pools),
        }
        shown = {
            part
            for pool in sandbox.pools.values()
            for part in (pool.id, pool.token0, pool.token1, pool.hooks)
        }
        assert sources & shown == {ETH}
        for view in ("name()", "symbol()"):
            request = {"to": sandbox.tokens[original.tokens["PAIR"]], "data": abi.selector(view)}
            assert b"PAIR" not in abi.to_bytes(await sandbox.call("eth_call", request, "latest"))


async def test_the_chain_is_rebuilt_block_for_block_however_it_is_advanced(original):
    heads = []
    for lead_s, seconds in ((0, [70]), (2000, range(-1500, 71, 5))):
        async with Sandbox(original.recording, OPENS_AT, lead_s=lead_s, step_s=5, mask=1) as sandbox:
            for second in seconds:
                await sandbox.advance(OPENS_AT + second)
            heads.append(await sandbox.head())
    assert heads[0] == heads[1]
    assert heads[0].time == OPENS_AT + 70


async def test_stored_windows_are_rebuilt_with_the_blocks_that_they_had():
    """A change that moves this hash or these steps needs a new version of the sandbox."""
    recording = busy_recording(100, 30)
    async with Sandbox(recording, START, step_s=60, mask=1) as sandbox:
        await sandbox.advance(START + 600)
        assert (
            await sandbox.head()
        ).hash == "0x66f1775ca4e3313066975c915e49ec7617e90e719f5cfecfd1eb3baca8c137f0"
    assert [pace_of(busy_recording(swaps, 300)).step_s for swaps in (500, 1500, 6000)] == [1, 2, 2]


async def test_in_a_large_recording_an_old_pool_waits_for_an_event_of_its_token(monkeypatch):
    monkeypatch.setattr(idle, "MOST_POOLS", 5)
    busy = busy_recording(100, 6)
    late, never = (one.pool for one in busy.market.pools[1:3])
    [token], [other] = ({pool.token0, pool.token1} - {ETH, busy.market.weth} for pool in (late, never))
    twin = busy.market.pools[1].model_copy(
        update={"pool": replace(late, id=abi.word(1), venue="v4", fee=500)}
    )
    events = [one for one in busy.events if one.pool == late.id and one.time > START]
    market = busy.market.model_copy(update={"pools": (*busy.market.pools, twin)})
    async with playing(Recording(market, events), START, step_s=1) as (sandbox, network, _):

        async def on_chain(pool):
            shown = sandbox.pools[pool.id]
            return bool(await network.venues[shown.venue].state(network.reader(await network.head()), shown))

        await sandbox.advance(events[0].time - 1)
        assert [await on_chain(pool) for pool in (market.pools[0].pool, late, twin.pool)] == [
            True,
            False,
            False,
        ]
        await sandbox.advance(events[0].time)
        assert [await on_chain(pool) for pool in (late, twin.pool, never)] == [True, True, False]
        assert not {token, other} & sandbox.unknown_tokens.keys()


async def test_a_pool_that_others_have_moved_returns_to_the_recording_at_its_next_event(original):
    names = ("PAIR", "PLAIN", "RUG", "CURVE")
    async with playing(original.recording, step_s=1) as (sandbox, network, simulator):
        for name, second in zip(names, (1, 2, 25, 26), strict=True):
            await sandbox.advance(OPENS_AT + second - 1)
            pool = next(
                one for one in sandbox.pools.values() if original.tokens[name] in (one.token0, one.token1)
            )
            hop = Hop(pool, pool.other(original.tokens[name]))
            buy = venues_of(sandbox.profile)[pool.venue].swap([hop], WALLET, 10**18, 0)
            [receipt] = await sandbox.send(WALLET, [buy])
            assert receipt.ok, name
        await sandbox.advance(OPENS_AT + 30)
        for name in names:
            assert await read(sandbox, original.tokens[name], "balanceOf(address)", WALLET) != [0]
            fresh = await simulator.quote(
                Wallet("0x" + "6b" * 20),
                Trade("buy", original.tokens[name], 3 * 10**16),
                await network.head(),
            )
            assert fresh.amount_out == pytest.approx(original.round_trips[30, name][0], rel=1e-7), name


async def test_a_pool_that_cannot_be_acted_out_is_flagged_and_a_large_answer_is_refused(
    original, monkeypatch
):
    market, plain = original.recording.market, original.tokens["PLAIN"]
    events = list(original.recording.events)
    pool = next(one.pool.id for one in market.pools if one.pool.token1 == plain)
    at = max(at for at, event in enumerate(events) if event.pool == pool and event.kind == "liquidity")
    events[at] = events[at]._replace(liquidity=-events[at].liquidity)
    async with playing(Recording(market, events), step_s=10) as (sandbox, network, _):
        await sandbox.advance(OPENS_AT + 10)
        assert plain not in sandbox.unknown_tokens
        await sandbox.advance(OPENS_AT + 60)
        assert plain in sandbox.unknown_tokens

        monkeypatch.setattr(logs, "MOST_EVENTS", 5)
        with pytest.raises(RpcError, match="more than"):
            await network.rpc.call("eth_getLogs", [{"fromBlock": "0x0"}])
        with pytest.raises(RpcError, match="expected a filter"):
            await network.rpc.call("eth_getLogs", [{"fromBlock": "soon"}])
        assert len((await scanned(network))[1]) == len(events)


async def test_options_and_pools_that_do_not_fit_are_refused(original):
    with pytest.raises(SandboxError, match="from 0 to 60 seconds, got -1"):
        Sandbox(original.recording, OPENS_AT, step_s=-1)
    market = original.recording.market
    pool = next(one for one in market.pools if one.pool.venue == "v3")
    odd = pool.model_copy(update={"pool": replace(pool.pool, tick_spacing=0)})
    with pytest.raises(SandboxError, match="cannot exist"):
        await Sandbox(Recording(market.model_copy(update={"pools": (odd,)}), []), OPENS_AT).__aenter__()
    with pytest.raises(SandboxError, match="apply to a recording"):
        Sandbox(SCRIPT, OPENS_AT, mask=1)


async def test_real_swaps_get_what_they_really_got():
    recording = await day_recording(duration_s=600)
    errors = await errors_bps(recording, random.Random(0).sample(small_swaps(recording), 12))
    assert max(errors) <= 1


async def test_the_real_pons_trades_play_to_the_wei(tmp_path):
    real, recording = recorded("pons-curve-trades.json"), await pons_recording(tmp_path)
    async with playing(recording, recording.market.start, step_s=0) as (sandbox, network, simulator):
        await sandbox.advance(PONS_LAUNCH + 60)
        quoted = []
        for position, trade in enumerate(real["trades"]):
            block = await network.block(sandbox.block_of(position))
            before = hex(block.number - 1)
            signature, amount = f"{trade['side']}(uint256,uint256,address)", int(trade["amountIn"])
            # The buys in the launch's block paid no snipe tax, so the reserves that they left are checked.
            if block.time == PONS_LAUNCH:
                left = (await read(sandbox, real["curve"], "getReserves()", block=block.number))[1]
                quoted.append(int(real["startTokenReserve"]) - sum(quoted) - left)
                continue
            request = {
                "from": WALLET,
                "to": real["curve"],
                "data": abi.calldata(signature, amount, 0, WALLET),
            }
            funds = {WALLET: {"balance": hex(10**20)}}
            if trade["side"] == "buy":
                request["value"] = hex(amount)
            else:
                slots = [abi.keccak(abi.encode(["address", "uint256"], [WALLET, slot])) for slot in (0, 1)]
                slots[1] = abi.keccak(abi.encode(["address", "bytes32"], [real["curve"], slots[1]]))
                funds[real["token"]] = {"stateDiff": dict.fromkeys(slots, abi.word(amount))}
            quoted.append(
                int(await sandbox.call("eth_call", request, before, funds, {"time": hex(block.time)}), 16)
            )
        assert quoted == [int(trade["amountOut"]) for trade in real["trades"]]
        assert len(quoted) == 14
        assert (await round_trip(simulator, real["token"], await network.head()))[1] == pytest.approx(
            3 * 10**16 * 0.95**2, rel=1e-6
        )
        assert real["token"] not in sandbox.unknown_tokens
