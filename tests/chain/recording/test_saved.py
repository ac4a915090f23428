"""Recordings from saved logs, against real chain data."""

import gzip
import json
from itertools import pairwise

import pytest

from chain.recording import RecordingError, read_recording
from chain.recording.saved import SavedLogs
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
        (lambda saved: saved["logs"].clear(), "no log of its `pools`"),
    ],
)
async def test_a_fault_in_saved_logs_is_named(tmp_path, spoil, cause):
    spoil(saved := pons_logs())
    (tmp_path / "bad.json").write_text(json.dumps(saved))
    with pytest.raises(RecordingError, match=cause):
        await SavedLogs(tmp_path / "bad.json").recording(PONS_LAUNCH, PONS_LAUNCH + 60)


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
