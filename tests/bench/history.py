"""Times readers, the live site and publishing beside a daemon, with few and with many stored windows.

python -m tests.bench.history [--windows 100 1000] [--folder DIR]

One window is really played, and is given transcripts. The others are copies of its rows, made by SQL, so
their digests do not hold. The first backup is a copy of the file, and empty files stand in for the pages of
the copies. A `--folder` is kept, and a later call goes on from what is there.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import shutil
import subprocess
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from referee.api.client import call, reading
from referee.home import Home
from referee.store import queries
from referee.store.published import PUBLIC, published
from referee.store.rows import insert, select
from referee.store.schema import attach
from referee.store.tables import ModelCallRow, RunRow
from reports.site import Site, runs, window_file, windows
from reports.site.built import BuiltPages
from tests.support.commands import REFEREE, running, until
from tests.support.windows import Functions, buy, market, plan_for, referee_with, script, sell

SETUPS, COPIES, RANDOM_TRADERS, TURNS = 10, 3, 20, 12
PROMPT, VIEW, OWN = 5000, 4000, 4000
"""Bytes of a model call that are the same in every call, in every call of a turn, and in no other."""
CAP = 2**30


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


def plan(setups, turns, random_traders):
    whole = plan_for(
        [f"bot-{n}" for n in range(setups)], market(), turns=turns, random_traders=random_traders
    )
    entries = [entry.model_copy(update={"copies": COPIES}) for entry in whole.entries]
    return whole.model_copy(update={"entries": entries})


async def play_the_first(home):
    bots = {
        f"bot-{n}": script(t1=[buy(f"0.00{n % 9 + 1}")], t5=[sell("50%")], t9=[buy()]) for n in range(SETUPS)
    }
    async with referee_with(home.path, Functions(bots)) as referee:
        row = await referee.start(plan(SETUPS, TURNS, RANDOM_TRADERS))
        await referee.wait(row.window_id)
    draw = random.Random(1)
    words = [draw.randbytes(draw.randint(1, 4)).hex() for _ in range(20_000)]

    def text(size):
        return " ".join(draw.choices(words, k=size // 4))[:size]

    prompt, views = text(PROMPT), [text(VIEW) for _ in range(TURNS + 1)]
    usage = dict.fromkeys(c.name for c in ModelCallRow.columns) | {"model_asked": "m", "self_reported": False}
    usage |= {"number": 1, "cache_read_tokens": 0, "cache_write_tokens": 0}
    with attach(home.store) as store:
        for run in select(store, RunRow, role="bot"):
            said = ([{"parts": [{"content": part} for part in (prompt, view, text(OWN))]}] for view in views)
            own = ({"run_id": run.run_id, "turn": n, "messages": one} for n, one in enumerate(said))
            insert(store, [ModelCallRow(**usage | cells) for cells in own])
        store.execute("CHECKPOINT")


def grow(home, wanted):
    """Copy the first window until there are that many, each with a later id and a market of its own."""
    with attach(home.store) as store:
        ((first, have),) = store.execute("SELECT min(window_id), count(*) FROM windows").fetchall()
        own = {}
        for name, table in PUBLIC.items():
            names = {column.name for column in table.columns}
            if owner := next((one for one in ("window_id", "run_id", "subject") if one in names), None):
                chosen = f"{owner} BETWEEN '{first}' AND '{first}~' ORDER BY {', '.join(table.key)}"
                store.execute(f"CREATE TEMP TABLE first_{name} AS FROM {name} WHERE {chosen}")
                own[name] = names
        for n in range(have, wanted):
            ids = ("window_id", "series_id", "run_id", "order_id", "subject")
            changes = {key: f"replace({key}, '{first}', 'x{n:05}')" for key in ids}
            changes |= {"seed": f"seed + {n}", "market": "NULL", "digest": f"sha256(digest || {n})"}
            changes |= {"scheduled_at": f"TIMESTAMP '{datetime.now(UTC):%F %T.%f}'"}
            last = {"number": f"number + {queries.record_head(store)[0]}"}
            store.begin()
            for name, names in own.items():
                cells = changes | (last if name == "records" else {})
                replaced = ", ".join(f"{cell} AS {key}" for key, cell in cells.items() if key in names)
                store.execute(f"INSERT INTO {name} SELECT * REPLACE ({replaced}) FROM first_{name}")
            store.commit()
            if n % 5 == 4 or n == wanted - 1:
                store.execute("CHECKPOINT")


def stand_in_for_first_passes(home, folder):
    (folder / "backup").mkdir(exist_ok=True)
    shutil.copyfile(home.store, Home(folder / "backup").store)
    with reading(home) as connection, published(connection) as public:
        site = Site(public, [windows.files, runs.files], exports=0, batch=1)
        for part in ("windows", "markets", "runs"):
            (folder / "site" / part).mkdir(parents=True, exist_ok=True)
        for path in (*site.files, "runs.js"):  # `report` knows an earlier site by the last.
            (folder / "site" / path).touch()
        BuiltPages(site, public, folder / "site", full=True).save()


def timed(*words):
    began = time.monotonic()
    child = subprocess.Popen([REFEREE, *map(str, words)], stdout=subprocess.DEVNULL, preexec_fn=capped)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, words
    cpu = used.ru_utime + used.ru_stime
    return {"s": round(time.monotonic() - began, 2), "cpu_s": round(cpu, 2), "mb": used.ru_maxrss >> 10}


def fetched(url):
    began = time.monotonic()
    with urllib.request.urlopen(url) as answer:
        answer.read()
    return round(time.monotonic() - began, 3)


def page_cpu_s(home, path):
    """What the site's child process does for one page. The first time also compiles the template."""
    for _ in range(2):
        began = time.process_time()
        with reading(home) as connection, published(connection) as public:
            assert window_file(public, path)
    return round(time.process_time() - began, 3)


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) >> 20


def measure(folder, count):
    home = Home(folder / "home")
    at, site = ("--home", home.path), folder / "site"

    def tell(name, figure):
        print(count, name, json.dumps(figure), flush=True)

    if not home.store.exists():
        asyncio.run(play_the_first(home))
    grow(home, count - 1)
    stand_in_for_first_passes(home, folder)
    tell("first dataset", timed("dataset", "--out", site / "data", *at))
    grow(home, count)
    shutil.rmtree(home.cache, ignore_errors=True)
    with running("serve", *at, preexec_fn=capped) as daemon:
        newest, url = f"x{count - 1:05}", daemon.ready["site"]
        tell("sql", timed("sql", "select 1", *at))
        tell("export, newest", timed("export", f"{newest}-r1", *at))
        tell("export, oldest", timed("export", "x00001-r1", *at))
        tell("dataset", timed("dataset", "--out", site / "data", *at))
        tell("backup", timed("backup", folder / "backup", *at))
        tell("first page of a new home", fetched(url))
        began, small = time.monotonic(), plan(0, 1, 2).model_dump(mode="json")
        window = call(home, "start", {"plan": small})["window"]
        until(lambda: call(home, "wait", {"window": window, "seconds": 60})["ended"])
        tell("a small window played", round(time.monotonic() - began, 2))
        pages = ("", "windows.html", "runs.csv", f"windows/{newest}.html", "runs/x00001-r1.html")
        pages += (f"markets/{newest}.html", f"runs/{newest}-r1.json")
        tell("pages after new records", {page: fetched(f"{url}/{page}") for page in pages})
        tell("daemon, peak MB", peak_mb(daemon.pid))
    tell("CPU seconds of a page", {page: page_cpu_s(home, page) for page in pages[3:]})
    tell("MB", {"store": home.store.stat().st_size >> 20, "dataset": megabytes(site / "data")})
    tell("report", timed("report", "--out", site, *at))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        for count in arguments.windows:
            measure(arguments.folder or Path(name), count)


if __name__ == "__main__":
    main()
