"""Recordings from saved logs, against real chain data."""

import gzip
import json
from dataclasses import replace
from itertools import pairwise

import pytest

from chain import abi
from chain.recording import RecordingError, read_recording
from chain.recording.assembly import by_pool
from chain.recording.consistency import BROKEN_LOGS, OTHER_FEE, contradiction
from chain.recording.saved import SavedLogs
from chain.venues import v2
from chain.venues.concentrated import rebuild_concentrated
from chain.venues.values import PoolPast, PoolTerms
from tests.support.commands import referee, referee_json
from tests.support.recordings import DAY, PONS_LAUNCH, day_path, day_recording, pons_logs, pons_recording


async def test_undoing_a_real_swap_gives_the_price_that_the_swap_before_it_logged():
    recording = await day_recording(DAY + 60, 86_000)
    events = [event for event in recording.events if event.pool == recording.market.pools[1].pool.id]
    pairs = [
        (one, after)
        for one, after in pairwise(events)
        if one.kind == after.kind == "swap" and one.tick // 10 == after.tick // 10
    ]
    assert len(pairs) > 3000
    for one, after in pairs:
        opening = rebuild_concentrated(PoolTerms(500), PoolPast(), [after]).opening
        assert opening.sqrt_price_x96 == pytest.approx(one.sqrt_price_x96, rel=1e-12)
        assert (opening.tick, opening.liquidity) == (one.tick, one.liquidity)
    assert 2200 < min(usd for _, usd in recording.market.eth_usd) < 2300


async def test_a_curves_reserves_are_found_without_its_launch(tmp_path):
    whole = await pons_recording(tmp_path)
    for first in range(1, 14):
        saved = pons_logs()
        saved["logs"] = saved["logs"][first:]
        saved["pools"][0]["created_block"] = 0
        (tmp_path / "late.json").write_text(json.dumps(saved))
        late = await SavedLogs(tmp_path / "late.json").recording(PONS_LAUNCH - 1, PONS_LAUNCH + 60)
        opening, true = late.market.pools[0].opening, whole.events[first - 1]
        assert (opening.reserve0, opening.reserve1) == pytest.approx(
            (true.reserve0, true.reserve1), rel=1e-12
        )


async def test_logs_in_any_order_twice_or_in_capitals_give_the_same_recording(tmp_path):
    clean, saved = await pons_recording(tmp_path), pons_logs()
    saved["logs"] = [log | {"address": "0x" + log["address"][2:].upper()} for log in saved["logs"][::-1]] * 2
    (tmp_path / "messy").write_bytes(gzip.compress(json.dumps(saved, indent=2).encode("utf-8-sig")))
    messy = await SavedLogs(tmp_path / "messy").recording(clean.market.start, clean.market.end)
    assert messy.hash == clean.hash


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda saved: saved["logs"][3].update(blockTimestamp="0x0"), "true `blockTimestamp`"),
        (lambda saved: saved["logs"][3].pop("logIndex"), "logs.3.logIndex"),
        (lambda saved: saved["tokens"].clear(), "not among `tokens`"),
        (lambda saved: saved["pools"][0].pop("supply"), "`phantom` and `supply`"),
        (lambda saved: saved["pools"][0].update(tax_bps=0), "another tax than"),
        (lambda saved: saved["logs"].clear(), "no log of its `pools`"),
    ],
)
async def test_a_fault_in_saved_logs_is_named(tmp_path, spoil, cause):
    spoil(saved := pons_logs())
    (tmp_path / "bad.json").write_text(json.dumps(saved))
    with pytest.raises(RecordingError, match=cause):
        await SavedLogs(tmp_path / "bad.json").recording(PONS_LAUNCH, PONS_LAUNCH + 60)


async def test_real_logs_agree_with_themselves_until_a_price_or_the_fee_is_changed():
    recording = await day_recording(DAY + 3700, 82_000)
    assert [one.log_fault for one in recording.market.pools] == [None, None]
    for one in recording.market.pools:
        events = by_pool(recording.events)[one.pool.id]
        mistyped = one.model_copy(update={"pool": replace(one.pool, fee=one.pool.fee // 100)})
        assert contradiction(mistyped, events) == OTHER_FEE
        swap = next(event for event in events if event.kind == "swap")
        assert contradiction(one, [swap._replace(sqrt_price_x96=swap.sqrt_price_x96 // 2)]) == BROKEN_LOGS


WETH, STABLE, TOKEN, PAIR = (f"0x{digit * 40}" for digit in "1278")
OPENS = DAY + 2 * 3600


def pair_logs(fee=3000):
    """A V2 pair that is bought every five minutes from DAY on, for three hours."""
    held, logs = (5 * 10**18, 10**27), []
    for block in range(36):
        net = 10**17 * (10**6 - fee)
        out = net * held[1] // (held[0] * 10**6 + net)
        held = held[0] + 10**17, held[1] - out
        place = {"address": PAIR, "blockNumber": hex(block + 1), "blockTimestamp": hex(DAY + 300 * block)}
        both = ([v2.SYNC], held), ([v2.SWAP, abi.word(1), abi.word(1)], (10**17, 0, 0, out))
        for index, (topics, words) in enumerate(both):
            data = "0x" + "".join(abi.word(word)[2:] for word in words)
            logs.append(place | {"logIndex": hex(index), "topics": topics, "data": data})
    tokens = {address: {"symbol": "T", "decimals": 18} for address in (WETH, TOKEN)}
    pool = {"id": PAIR, "venue": "v2", "token0": WETH, "token1": TOKEN, "fee": 3000}
    return {"chain_id": 1, "weth": WETH, "stable": STABLE, "tokens": tokens, "pools": [pool], "logs": logs}


async def pair_recording(folder, saved, start=OPENS):
    (folder / "pair.json").write_text(json.dumps(saved))
    return await SavedLogs(folder / "pair.json").recording(start, start + 1200)


def without(first, last):
    return lambda saved: saved["logs"].__delitem__(slice(first, last))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (without(52, 53), "has no Sync log"),
        (lambda saved: saved["logs"][52].update(data=abi.word(1)), "is cut short"),
        (lambda saved: saved["logs"].append(saved["logs"][52] | {"data": "0x"}), "two different logs"),
        (without(52, None), "keep --from and --duration within them"),
        (without(0, 52), "keep --from and --duration within them"),
        (without(40, 60), "no log in the window"),
        (lambda saved: saved["pools"][0].update(venue="v3", tick_spacing=60), "is a log of v2"),
        (lambda saved: saved["pools"][0].update(fee=50_000), "a V2 pair has a `fee` of 3000"),
        (lambda saved: saved["pools"][0].update(token0=TOKEN, token1=WETH), "wrong order"),
        (lambda saved: saved["pools"][0].update(created_block=1), "do not begin with its creation"),
        (lambda saved: saved["pools"][0].update(id=abi.word(1), venue="v4", tick_spacing=1), "not the hash"),
        (lambda saved: saved["pools"].append(saved["pools"][0]), "given twice"),
        (lambda saved: saved["tokens"].update({"0x" + "e" * 40: saved["tokens"][TOKEN]}), "no token can be"),
        (lambda saved: saved.update(network="ethereum", chain_id=5), "of ethereum is 1"),
    ],
)
async def test_logs_that_cannot_be_true_or_do_not_cover_the_window_are_refused(tmp_path, spoil, cause):
    spoil(saved := pair_logs())
    with pytest.raises(RecordingError, match=cause):
        await pair_recording(tmp_path, saved)


async def test_a_pair_is_flagged_for_missing_swaps_another_fee_or_a_short_history(tmp_path):
    async def caveat(saved, start=OPENS):
        return (await pair_recording(tmp_path, saved, start)).market.pools[0].caveat

    assert await caveat(pair_logs()) is None
    assert [await caveat(pair_logs(fee)) for fee in (2500, 50_000)] == [OTHER_FEE] * 2
    assert "under an hour" in await caveat(pair_logs(), DAY + 600)
    # The second gap runs past the window's end, so only a later swap shows it.
    for gap in (without(52, 54), without(52, 64)):
        gap(saved := pair_logs())
        assert await caveat(saved) == BROKEN_LOGS


def test_the_command_cuts_a_day_into_windows_and_replaces_no_file(tmp_path):
    words = ["market", "record", "--logs", day_path(), "--out", tmp_path]
    made = referee_json(*words, "--from", "2024-01-05T02:00Z", "--duration", "2h", "--gas-gwei", "20")
    first, second = (read_recording(tmp_path / f"2024-01-05T0{hour}0000Z.recording.gz") for hour in (2, 3))
    assert [one["hash"] for one in made["recordings"]] == [first.hash, second.hash]
    assert first.market.end == second.market.start == DAY + 3 * 3600
    assert first.market.base_fee_wei_at(first.market.start) == 20 * 10**9
    assert [token.symbol for token in first.market.tokens if not token.known] == ["oSQTH"]
    refusal = referee(*words, "--from", "2024-01-05T02:00Z", "--duration", "1h", code=2)
    assert "is another recording" in refusal.stderr
    assert read_recording(tmp_path / "2024-01-05T020000Z.recording.gz") == first
