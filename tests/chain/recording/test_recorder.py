"""Records a sandbox through a strict node that has forgotten its state, and compares the two."""

import asyncio
import json
from dataclasses import astuple, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from chain.network import Network
from chain.recording import RecordingError
from chain.recording.assembly import by_pool
from chain.recording.consistency import BROKEN_LOGS, contradiction
from chain.recording.headers import read_headers
from tests.support.busy_chain import HEAD, TIME, BusyChain
from tests.support.commands import referee_json
from tests.support.every_kind import compare_windows, every_kind, long_after, record
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import OPENS_AT


@pytest.fixture(scope="module")
async def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorder")
    async with long_after(every_kind()) as (sandbox, proxy):
        profile = proxy.profile(sandbox.profile)
        recording = await record(profile, folder)
        (folder / "profile.json").write_text(json.dumps(profile.model_dump(mode="json")))
        yield SimpleNamespace(
            sandbox=sandbox, proxy=proxy, profile=profile, recording=recording, folder=folder
        )


async def test_each_pool_opens_as_the_chain_had_it(source):
    market = source.recording.market
    recorded = {one.pool.id: one for one in market.pools}
    assert recorded.keys() == {pool.id for pool in source.sandbox.pools.values()}
    async with Network(source.sandbox.profile) as network:
        reader = network.reader(await network.block(market.source.first_block - 1))
        for name, pool in source.sandbox.pools.items():
            true, opening = await network.venues[pool.venue].state(reader, pool), recorded[pool.id].opening
            if true is None:
                assert opening is None and recorded[pool.id].created_at > OPENS_AT, name
                continue
            if name == "DYNAMIC":
                true = replace(true, fee=3000)
            assert opening.phase == true.phase, name
            assert astuple(opening)[:-1] == pytest.approx(astuple(true)[:-1], rel=1e-7), name


def test_it_holds_times_graduations_gas_and_the_price_of_eth(source):
    market, pools = source.recording.market, source.sandbox.pools
    swaps = [event for event in source.recording.events if event.pool == pools["V4"].id]
    assert [event.time - OPENS_AT for event in swaps] == [-400, -300, 72, 140, 200]
    assert market.graduations == ((OPENS_AT + 95, pools["GRADUATE"].id, pools["GRADUATE/v4"].id),)
    fees = {one.pool.id: one.hook_fee_bps for one in market.pools}
    assert [fees[pools[name].id] for name in ("V4", "GRADUATE/v4", "FEE_HOOK")] == [0, 200, None]
    assert float(market.eth_usd[0][1]) == pytest.approx(3000, rel=1e-3)
    assert market.base_fee_wei_at(OPENS_AT) == 20_000_000


def test_a_token_is_known_only_where_its_behaviour_was_shown(source):
    token = {name: source.recording.market.token_at[at] for name, at in source.sandbox.tokens.items()}
    assert {name for name, one in token.items() if not one.known} == {
        *("RUGGED", "TAX_RAISED", "ledger", "packed", "swap_back", "reflection", "rebasing", "cooldown"),
        *("unsellable", "blacklist_mapping", "blacklist_array", "checks_gas_price"),
        *("max_transaction", "max_wallet", "reverts", "burns_gas"),
        *("QUIET", "QUIET_CURVE", "LATE", "FEE_HOOK", "DYNAMIC"),
    }
    taxes = {name: (one.buy_tax_bps, one.sell_tax_bps) for name, one in token.items() if one.known}
    assert {name: tax for name, tax in taxes.items() if any(tax)} == {"taxed": (1000, 1000)}
    assert token["unsellable"].sellable is False
    assert {one.pool.id: one.log_fault for one in source.recording.market.pools if one.log_fault} == {}


def test_a_missing_log_is_found_in_each_kind_of_pool(source):
    recorded, events = (
        {one.pool.id: one for one in source.recording.market.pools},
        by_pool(source.recording.events),
    )
    for name in ("V2", "V3", "V4", "CURVE"):
        pool = source.sandbox.pools[name].id
        for lost in range(len(events[pool]) - 1):
            left = events[pool][:lost] + events[pool][lost + 1 :]
            assert contradiction(recorded[pool], left) == BROKEN_LOGS, (name, lost)


async def test_the_command_resumes_and_gives_the_same_recordings(source, tmp_path):
    words = ["market", "record", "--network", source.folder / "profile.json", "--out", tmp_path / "out"]
    words += ["--from", "2027-01-15T08:00Z", "--duration", "10m", "--window", "5m"]
    first, second = (await asyncio.to_thread(referee_json, *words))["recordings"]
    assert first["hash"] == source.recording.hash and second["start"] == "2027-01-15T08:05:00Z"
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "2027-01-15T080000Z.recording.gz",
        "2027-01-15T080500Z.recording.gz",
    ]
    Path(second["path"]).unlink()
    again = (await asyncio.to_thread(referee_json, *words))["recordings"]
    assert [(one["hash"], one["already_there"]) for one in again] == [
        (first["hash"], True),
        (second["hash"], False),
    ]


async def test_logs_that_were_read_before_an_interruption_are_not_read_again(source):
    cached = sorted((source.folder / "logs").iterdir())
    cached[0].write_bytes(cached[0].read_bytes()[:-5])
    source.proxy.seen.clear()
    assert (await record(source.profile, source.folder)).hash == source.recording.hash
    queries = [params[0] for method, params in source.proxy.seen if method == "eth_getLogs"]
    # Launches take one query a venue and are not kept. The piece that was cut short is read again.
    assert len([one for one in queries if not isinstance(one.get("address"), str)]) == 1 < len(cached)


async def test_a_stretch_that_has_not_ended_is_refused(source, tmp_path):
    with pytest.raises(RecordingError, match="has not ended"):
        await record(source.profile, tmp_path, duration_s=3600)


async def test_bots_score_the_same_on_the_recording_or_their_fills_are_flagged(source, tmp_path):
    names = ("V2", "V3", "CURVE", "GRADUATE", "QUIET_CURVE", "taxed", "cooldown")
    scores = await compare_windows(tmp_path, every_kind(), source.recording, names)
    assert {name for name, one in scores.items() if one.flagged} == {"cooldown", "QUIET_CURVE"}
    for name, one in scores.items():
        assert one.original != 0 and (one.flagged or abs(one.original - one.recorded) < 0.5), name


async def test_block_times_come_from_few_headers_and_are_never_early():
    chain = BusyChain(swaps_an_hour=1, pools_a_day=100, ahead=0)
    async with Proxy(chain, Limits()) as proxy, Network(proxy.profile(chain.profile)) as network:
        headers = await read_headers(network, range(HEAD - 3000, HEAD), 1)
        assert proxy.methods["eth_getBlockByNumber"] < 600
    assert {block.time - (TIME + (number - HEAD) // 10) for number, block in headers.items()} <= {0, 1}
    assert len(headers) == 3000
