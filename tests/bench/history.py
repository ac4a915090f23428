"""Times readers, the live site and publishing beside a daemon, with few and with many stored windows.

python -m tests.bench.history [--windows 100 1000] [--folder DIR] [--rounds 3]

One window is really played, and is given transcripts. The others are copies of its rows, made by SQL, so
their digests do not hold. The first backup is a copy of the file, and empty files stand in for the pages of
the copies. Each round adds one window, and each figure is the median of the rounds. A `--folder` is kept, and
a later call goes on from what is there.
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
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from prereg.summaries import Summaries
from prereg.verdict import verdicts_of_summaries
from referee.api.client import call, reading
from referee.api.upkeep import FIRST_S
from referee.cli.record import EXPORTS
from referee.home import Home
from referee.store import queries
from referee.store.published import PUBLIC, published
from referee.store.rows import insert, select
from referee.store.schema import attach
from referee.store.tables import ModelCallRow, RunRow
from reports.site import Site
from reports.site.built import SUMMARIES, BuiltPages, KeptSummaries
from tests.bench.rig import PROCESSES
from tests.support.commands import REFEREE, running, until
from tests.support.registrations import MONEY, WINS, entry, registration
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


def grow(home, wanted=None):
    """Copy the first window once, or until there are that many. Each copy has a market of its own."""
    with attach(home.store) as store:
        ((first, have),) = store.execute("SELECT min(window_id), count(*) FROM windows").fetchall()
        own, wanted = {}, wanted or have + 1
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
    return first, f"x{wanted - 1:05}"


def catch_up(home, folder):
    """Bring the backup, the dataset and the site up to date, without the work of making old pages."""
    site, backup = folder / "site", Home(folder / "backup")
    if not backup.store.exists():
        backup.path.mkdir(exist_ok=True)
        shutil.copyfile(home.store, backup.store)
    with reading(home) as connection, published(connection) as public:
        summing_up = Site(public, [], exports=EXPORTS, batch=1, kept=KeptSummaries(site / SUMMARIES))
        built = BuiltPages(summing_up, site, full=True)
        query = "SELECT window_id, list(run_id) FROM runs GROUP BY 1"
        for window, runs in connection.execute(query).fetchall():
            if window not in summing_up.exported_by_window:
                built.paths[window] = [f"{part}/{window}.html" for part in ("windows", "markets")]
                built.paths[window] += [f"runs/{run}.{kind}" for run in runs for kind in ("html", "js")]
        for part in ("windows", "markets", "runs"):
            (site / part).mkdir(parents=True, exist_ok=True)
        for paths in (*built.paths.values(), ["runs.js"]):  # `report` knows an earlier site by the last.
            for path in paths:
                (site / path).touch()
        built.finish(())
    for words in publishing(folder).values():
        timed(*words, "--home", home.path)


def publishing(folder):
    return {
        "one more window: backup": ("backup", folder / "backup"),
        "one more window: site, with its dataset": ("report", "--out", folder / "site"),
        "one more window: a dataset alone": ("dataset", "--out", folder / "data"),
    }


def timed(*words):
    """Wall seconds, CPU seconds and peak megabytes."""
    began = time.monotonic()
    child = subprocess.Popen([REFEREE, *map(str, words)], stdout=subprocess.DEVNULL)
    # With `preexec_fn`, copying this process would be counted in the command's time.
    resource.prlimit(child.pid, resource.RLIMIT_DATA, (CAP, CAP))
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, words
    return time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss >> 10


def fetch(url):
    with urllib.request.urlopen(url) as answer:
        return answer.read()


def fetched(url):
    def once():
        began = time.monotonic()
        fetch(url)
        return time.monotonic() - began

    return (median(once() for _ in range(3)),)


def settle(daemon):
    """Wait for the work that a daemon begins with: the check of its blocks, and the live site's boards."""

    def ticks():
        threads = Path(f"/proc/{daemon.pid}/task").glob("*/children")
        children = [child for thread in threads for child in thread.read_text().split()]
        return [Path(f"/proc/{child}/stat").read_text().split()[13:15] for child in children]

    time.sleep(FIRST_S)
    while True:
        with suppress(OSError):  # A child has just ended.
            before = ticks()
            time.sleep(0.5)
            if ticks() == before:
                return


def verdict_again(home):
    """What the daemon does after a window of a registered test, if every stored window is that test's."""
    claims = [one | {"setup": "bot-0"} for one in (MONEY, WINS)]
    frozen = registration(hypotheses=claims, setups={"bot-0": entry("bot-0")}, windows=2000).to_json()
    with reading(home) as connection:
        stored = f'"{home.store.stem}".main'
        freeze = "SELECT 0, now()::TIMESTAMP, 'freeze', 'test', ?::JSON, '', ''"
        connection.execute(f"CREATE TEMP TABLE records AS FROM {stored}.records")
        connection.execute(f"INSERT INTO records {freeze}", [json.dumps({"registration": frozen})])
        connection.execute(
            f"CREATE TEMP VIEW windows AS SELECT * REPLACE ('test' AS registration) FROM {stored}.windows"
        )
        verdicts_of_summaries(Summaries(connection, kept := {}))
        kept["tests"] = kept["tests"].rsplit(b"\n", 2)[0]  # The newest window is not summarised yet.
        began = time.monotonic(), time.process_time()
        (verdict,) = verdicts_of_summaries(Summaries(connection, kept))
        assert verdict.results[0].evidence.with_voids.windows > 1
        return time.monotonic() - began[0], time.process_time() - began[1]


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) >> 20


def one_round(home, folder, *, is_last):
    (oldest, newest), at = grow(home), ("--home", home.path)
    os.sync()  # Otherwise the disk would still be busy with the copy and the earlier round.
    with running("serve", *at, preexec_fn=capped) as daemon:
        url = daemon.ready["site"]
        fetch(url)
        settle(daemon)
        found = {
            'sql "select 1"': timed("sql", "select 1", *at),
            "export of the newest run": timed("export", f"{newest}-r1", *at),
            "export of the oldest run": timed("export", f"{oldest}-r1", *at),
        }
        found |= {name: timed(*words, *at) for name, words in publishing(folder).items()}
        backup, site, _ = (found[name] for name in publishing(folder))
        found["one more window: site, dataset and backup"] = backup[0] + site[0], backup[1] + site[1]
        os.sync()
        pages = {
            "front page": "",
            "list of windows": "windows.html",
            "table of all runs": "runs.csv",
            "newest window": f"windows/{newest}.html",
            "newest market": f"markets/{newest}.html",
            "oldest run": f"runs/{oldest}-r1.html",
            "download of the newest run": f"runs/{newest}-r1.json",
            "download of the oldest run": f"runs/{oldest}-r1.json",
        }
        found |= {f"live: {name}": fetched(f"{url}/{path}") for name, path in pages.items()}
        if is_last:
            window = call(home, "start", {"plan": plan(0, 1, 2).model_dump(mode="json")})["window"]
            until(lambda: call(home, "wait", {"window": window, "seconds": 60})["ended"])
            found["live: front page after a new record"] = fetched(url)
            found["the daemon's peak MB, with a window played"] = (peak_mb(daemon.pid),)
    return found


def measure(folder, counts, rounds):
    """The sizes take turns, so that a change in the machine's speed meets them alike."""
    sizes = [(Home(folder / str(count) / "home"), folder / str(count), defaultdict(list)) for count in counts]
    for count, (home, own, _) in zip(counts, sizes, strict=True):
        if not home.store.exists():
            asyncio.run(play_the_first(home))
        grow(home, count - 1)
        with PROCESSES.Pool(1) as pool:  # A child's peak memory is at least its parent's size.
            pool.apply(catch_up, (home, own))
    for number in range(1, rounds + 1):
        for home, own, figures in sizes:
            for name, found in one_round(home, own, is_last=number == rounds).items():
                figures[name].append(found)
    return [medians(*size) for size in sizes]


def medians(home, folder, figures):
    figures["a verdict over all windows, after one more"] = [verdict_again(home)]
    with reading(home) as connection:
        figures["windows stored"] = connection.execute("SELECT count(*) FROM windows").fetchall()
    figures["MB of the store"] = [(home.store.stat().st_size >> 20,)]
    figures["MB of the dataset"] = [(megabytes(folder / "data"),)]
    figures["MB of the site's summaries"] = [(megabytes(folder / "site" / SUMMARIES),)]
    return {name: [median(one) for one in zip(*own, strict=True)] for name, own in figures.items()}


def cell(first, *others):
    about = ", ".join(f"{round(n, 2):g} {unit}" for n, unit in zip(others, ("CPU", "MB"), strict=False))
    return f"{round(first, 3):g}" + f" ({about})" * bool(others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        sizes = measure(arguments.folder or Path(name), arguments.windows, arguments.rounds)
    print(f"{'Wall seconds':44}", *(f"{f'{count} windows':27}" for count in arguments.windows), "ratio")
    for name in sizes[0]:
        ratio = sizes[-1][name][0] / (sizes[0][name][0] or 1)
        print(f"{name:44}", *(f"{cell(*size[name]):27}" for size in sizes), f"{ratio:.2f}")


if __name__ == "__main__":
    main()
