"""Recordings of the real chain data that is kept outside the repository."""

import json

import pytest

from chain import abi
from chain.recording.saved import SavedLogs
from chain.venues import pons
from tests.support.recorded import FOLDER, recorded

DAY = 1_704_412_800
"""2024-01-05 00:00 UTC."""
PONS_LAUNCH = 1_790_000_000
"""The trades' file has no times. This one is made up, and blocks follow at ten a second."""


def day_path():
    """The file of a day's logs of two Uniswap V3 pools on Ethereum; skips the test where it is absent."""
    if not (FOLDER / "ethereum-v3-day.json.gz").exists():
        pytest.skip("ethereum-v3-day.json.gz is absent; set REFEREE_TEST_DATA to its folder")
    return FOLDER / "ethereum-v3-day.json.gz"


async def day_recording(start=DAY + 2 * 3600, duration_s=3600):
    return await SavedLogs(day_path()).recording(start, start + duration_s)


def pons_logs():
    """The 14 real trades on a Pons curve, as a file of saved logs holds them."""
    real = recorded("pons-curve-trades.json")
    first = real["trades"][0]["block"]
    logs = [
        {
            "address": real["curve"],
            "topics": [pons.BUY if trade["side"] == "buy" else pons.SELL, abi.word(1), abi.word(1)],
            "data": "0x"
            + "".join(abi.word(int(trade[key]))[2:] for key in ("amountIn", "amountOut", "fee", "tax")),
            "blockNumber": hex(trade["block"]),
            # This rounding gives each trade the second that its snipe tax shows.
            "blockTimestamp": hex(PONS_LAUNCH + (trade["block"] - first + 5) // 10),
            "logIndex": hex(trade["logIndex"]),
        }
        for trade in real["trades"]
    ]
    curve = {
        "id": real["curve"],
        "venue": "pons",
        "token0": real["pairToken"],
        "token1": real["token"],
        "fee": real["feeBps"] * 100,
        "tax_bps": real["creatorTaxBps"],
        "phantom": real["startQuoteReserve"],
        "supply": real["startTokenReserve"],
        "created_block": first,
    }
    token = {"symbol": "PONS14", "decimals": 18, "buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True}
    return {
        "network": "robinhood",
        "chain_id": 4663,
        "weth": "0x0Bd7D308f8E1639FAb988df18A8011f41EAcAD73",
        "stable": "0x5fc5360D0400a0Fd4f2af552ADD042D716F1d168",
        "base_fee_wei": 20_000_000,
        "complete_from": PONS_LAUNCH - 3600,
        "complete_to": PONS_LAUNCH + 3600,
        "tokens": {real["token"]: token},
        "pools": [curve],
        "logs": logs,
    }


async def pons_recording(folder, start=PONS_LAUNCH - 10, duration_s=600):
    """By default the curve is launched 10 s after the start."""
    (folder / "pons.json").write_text(json.dumps(pons_logs()))
    return await SavedLogs(folder / "pons.json").recording(start, start + duration_s)
