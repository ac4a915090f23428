"""`kill -9` at random points of running windows."""

import asyncio
import os
import signal
import threading
from collections import Counter
from itertools import count

import psutil

from referee.api.client import reading
from referee.home import Home
from referee.store.tables import FillRow, WindowRow
from tests.faults import twin
from tests.faults.forms import LONG, apart, draws, report
from tests.support.commands import until
from tests.support.windows import Functions, referee_with

KILLS = 100 if LONG else 4
MOST_COMMITS = 14
MOST_DELAY_S = 0.03


def live(path, commits, delay_s):
    """Play the home's window, and die `delay_s` after that many commits. Notes what it was told is stored."""

    def die():
        note("node", *(child.pid for child in psutil.Process().children(recursive=True)))
        os.kill(os.getpid(), signal.SIGKILL)

    def note(kind, *values):
        with open(path / "notes", "a") as file:
            file.writelines(f"{kind} {value}\n" for value in values)

    seen = count(1)

    def listen(rows):
        note("fill", *(row.order_id for row in rows if isinstance(row, FillRow)))
        if rows and next(seen) == commits:
            note("after", type(rows[0]).table)
            threading.Timer(delay_s, die).start()

    async def play():
        async with referee_with(path, Functions(twin.bots())) as referee:
            referee.store.listeners.append(listen)
            if await referee.store.select(WindowRow):
                await referee.resume()
            else:
                await referee.start(twin.plan())
            await referee.idle()
            assert not referee.troubles

    asyncio.run(play())


def noted(path, kind):
    lines = (line.split() for line in (path / "notes").read_text().splitlines())
    return [value for found, value in lines if found == kind]


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_windows_resume_verify_and_lose_or_double_no_fill(tmp_path, calm):
    draw, kills, tally, places = draws("kills"), 0, Counter(), Counter()
    while kills < KILLS:
        path = tmp_path / f"home-{tally['windows']}"
        while True:
            commits = draw.randint(1, MOST_COMMITS) if kills < KILLS else None
            code, _ = apart(live, path, commits, draw.uniform(0, MOST_DELAY_S))
            if code == 0:
                break
            assert code == -signal.SIGKILL
            kills += 1
            audit = twin.audited(path)
            with reading(Home(path)) as connection:
                stored = {one for (one,) in connection.execute("SELECT order_id FROM fills").fetchall()}
            told = noted(path, "fill")
            assert set(told) <= stored and len(set(told)) == len(told)
            if not audit.unsealed:
                break
        record = twin.record_of(path)
        until(lambda path=path: all(map(has_ended, noted(path, "node"))))
        assert [(row.state, row.late) for row in record.closings] == [("closed", False)]
        turns = Counter(turn for story in record.stories for turn in story.turns.values())
        assert turns.keys() <= {("decided", None), ("referee_outage", "cut_off")}
        assert not any("outage" in events for story in record.stories for events in story.orders.values())
        places.update(noted(path, "after"))
        tally.update(
            windows=1,
            runs=len(record.stories),
            runs_equal_to_their_twin=twin.compare(record, calm),
            turns_cut_off=turns["referee_outage", "cut_off"],
            fills=sum(len(story.fills) for story in record.stories),
        )
    report(kills=kills, **tally, after_a_commit_to=dict(places))
