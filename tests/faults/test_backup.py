"""Copies of the store that are made while the daemon writes."""

import asyncio
from collections import Counter

from referee.api.operator import hold
from referee.home import Home
from referee.store.tables import FillRow, WindowRow
from tests.faults import twin
from tests.faults.forms import LONG, report
from tests.support.commands import referee_json
from tests.support.windows import Functions, referee_with

BACKUPS = 5 if LONG else 1


async def test_a_backup_of_a_busy_daemon_verifies_and_works_as_a_home(tmp_path):
    home, tally, fills, traded = tmp_path / "home", Counter(), [], asyncio.Event()

    def listen(rows):
        tally.update(commits=1)
        fills.extend(row.order_id for row in rows if isinstance(row, FillRow))
        if fills:
            traded.set()

    async with hold(Home(home), keeps_going=True) as daemon:
        daemon.turns.runners["command"] = Functions(twin.bots())
        daemon.store.listeners.append(listen)
        await daemon.start(twin.plan(repeat={}))
        await traded.wait()
        for number in range(BACKUPS):
            copy, before = tmp_path / f"copy-{number}", set(fills)
            made = await asyncio.to_thread(referee_json, "backup", copy, "--home", home)
            audit = await asyncio.to_thread(twin.audited, copy)
            assert (audit.head, audit.checked["records"]) == (made["head"], made["records"])
            assert audit.checked["fills"] >= len(before)
            tally.update(backups=1, with_a_window_open=bool(audit.unsealed))
        assert not daemon.troubles
        assert not list(daemon.home.scratch.glob("snapshots/*"))
    async with referee_with(copy, Functions(twin.bots())) as restored:
        (first,) = await restored.store.select(WindowRow, "repeat = 0")
        await restored.stop(first.window_id, "restored")
    assert not twin.audited(copy).unsealed
    report(**tally)
