"""Stores that earlier releases wrote. They are never made again: a new format adds a file of its own.

Each has a closed window with swaps and positions, a void, a season, a trial, and a window cut off mid-turn.
"""

import json
import lzma
from pathlib import Path

import pytest

from prereg import outcomes
from referee.api.client import reading
from referee.home import Home
from referee.store.published import published
from reports.site import build_site
from tests.support.record import audit_of
from tests.support.windows import Functions, referee_with

HERE = Path(__file__).parent


@pytest.fixture(
    params=[int(path.stem.removeprefix("format-")) for path in sorted(HERE.glob("format-*.json"))]
)
def stored(request, tmp_path):
    """A home with the store, and what the release that wrote it found there."""
    home = Home(tmp_path)
    home.store.write_bytes(lzma.decompress((HERE / f"format-{request.param}.duckdb.xz").read_bytes()))
    return home, json.loads((HERE / f"format-{request.param}.json").read_text())


def test_it_opens_whole_with_the_same_results(stored):
    home, then = stored
    audit = audit_of(home.path, head=then["head"])
    assert not audit.failures
    with reading(home) as connection:
        rows = {
            table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in then["rows"]
        }
        runs = {run.run_id: [run.status, run.to_json()["final_wei"]] for run in outcomes(connection)}
        with published(connection) as public:
            build_site(public, home.path / "site", exports=len(runs))
    assert (rows, runs) == (then["rows"], then["runs"])
    assert all((home.path / "site" / "runs" / f"{run}.html").exists() for run in runs if runs[run][1])


async def test_its_open_window_is_taken_up_and_closed(stored):
    home, then = stored
    (waiting,) = (run for run, (status, _) in then["runs"].items() if status == "running")
    async with referee_with(home.path, Functions({"waiter": lambda turn: {"orders": []}})) as referee:
        await referee.resume()
        await referee.idle()
    with reading(home) as connection:
        (run,) = outcomes(connection, run_id=waiting)
    assert (run.status, run.trades, run.holdings) == ("finished", 1, 1)
    # It had bought for 0.01 ETH, and the price then rose by a fifth.
    assert 0.0018e18 < run.final_wei - run.stake_wei < 0.002e18
    audit = audit_of(home.path, head=then["head"])
    assert not audit.failures and not audit.unsealed
