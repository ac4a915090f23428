"""`kill -9` at random points of a window's turns and its close, a publication, a backup and a migration."""

import asyncio
import os
import shutil
import signal
import tarfile
import threading
from collections import Counter
from itertools import count
from pathlib import Path

import duckdb
import psutil
import pytest

from referee.api.client import reading
from referee.cli import record as publishing
from referee.cli.store import backup
from referee.home import Home
from referee.store import Store
from referee.store.schema import FORMAT
from referee.store.tables import TABLES, FillRow, WindowRow
from referee.window import loop
from reports import dataset
from tests.faults import twin
from tests.faults.forms import LONG, draws, dying_after, kill_self, report
from tests.support.commands import until
from tests.support.forks import apart
from tests.support.windows import Functions, referee_with

KILLS = int(os.environ.get("FAULTS_KILLS", 100 if LONG else 5))
EACH = max(1, KILLS * 15 // 100)
"""The kills during a close, a publication, a backup and a migration. The rest fall among a window's turns."""
MOST_COMMITS = 14
MOST_DELAY_S = 0.03
MOST_IN_A_ROW = 3


@pytest.fixture(scope="module", autouse=True)
def cpu_time():
    """Reports the CPU time of the tests and their forks. That of the killed forks' nodes is not known."""
    yield
    family = [psutil.Process(), *psutil.Process().children()]
    report(cpu_seconds=round(sum(sum(one.cpu_times()[:4]) for one in family)))


def live(path, commits, delay_s, close_cpu_s=None):
    """Play the home's window. Die `delay_s` after that many commits, or that far into the close.

    Notes what it was told is stored, and returns the CPU time of the close.
    """

    def die():
        note("node", *(child.pid for child in psutil.Process().children()))
        note("during", during)
        kill_self()

    async def close_or_die(*arguments):
        nonlocal during, took_s
        during = "close"
        with dying_after(close_cpu_s, die) as used_s:
            await close(*arguments)
        during, took_s = "turns", used_s()

    during, took_s, close, loop.close = "turns", None, loop.close, close_or_die

    def note(kind, *values):
        with open(path / "notes", "a") as file:
            file.writelines(f"{kind} {value}\n" for value in values)

    seen = count(1)

    def listen(rows):
        note("fill", *(row.order_id for row in rows if isinstance(row, FillRow)))
        if rows and next(seen) == commits:
            note("after", type(rows[0]).table)
            timer = threading.Timer(delay_s, die)
            timer.daemon = True
            timer.start()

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
    return took_s


def noted(path, kind):
    lines = (line.split() for line in (path / "notes").read_text().splitlines())
    return [value for found, value in lines if found == kind]


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_windows_resume_verify_and_lose_or_double_no_fill(tmp_path, calm):
    draw, tally, places, close_s = draws("kills"), Counter(), Counter(), 0.02
    wanted, kills = Counter(turns=max(1, KILLS - 4 * EACH), close=EACH), Counter()
    while wanted - kills:
        path = tmp_path / f"home-{tally['windows']}"
        while True:
            left = wanted - kills
            commits = draw.randint(1, MOST_COMMITS) if left["turns"] else None
            in_close = left["close"] and (not left["turns"] or draw.random() < 0.7)
            close_cpu_s = draw.uniform(0, close_s) if in_close else None
            code, took_s = apart(live, path, commits, draw.uniform(0, MOST_DELAY_S), close_cpu_s)
            if code == 0:
                close_s = took_s or close_s
                break
            assert code == -signal.SIGKILL
            kills[noted(path, "during")[-1]] += 1
            with reading(Home(path)) as connection:
                stored = {one for (one,) in connection.execute("SELECT order_id FROM fills").fetchall()}
                sealed = bool(connection.execute("FROM closings").fetchall())
            told = noted(path, "fill")
            assert set(told) <= stored and len(set(told)) == len(told)
            if sealed:
                tally.update(killed_after_the_seal=1)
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
        shutil.rmtree(path)
    report(kills=dict(kills), **tally, after_a_commit_to=dict(places))


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """A home with a closed window, and a backup from while that window was open."""
    folder = tmp_path_factory.mktemp("homes")
    assert apart(live, folder / "closed", MOST_COMMITS, 0)[0] == -signal.SIGKILL
    backup(folder / "open", folder / "closed")
    assert apart(live, folder / "closed", None, 0)[0] == 0
    return folder


def work_or_die(cpu_s, work, *arguments):
    with dying_after(cpu_s) as used_s:
        work(*arguments)
    return used_s()


def kill_repeatedly(about, cases, out, read):
    """Kill a piece of work a few times in a row, and let it finish: `out` must then read as without kills.

    A case is the folder that `out` starts as, a function and its arguments. Yields after each kill.
    """
    draw, kills, calm = draws(about), 0, {}

    def start_from(folder):
        shutil.rmtree(out, ignore_errors=True)
        if folder:
            shutil.copytree(folder, out)

    while kills < EACH:
        case = before, *work = draw.choice(cases)
        if case not in calm:
            start_from(before)
            calm[case] = apart(work_or_die, None, *work)[1], read(out)
        took_s, expected = calm[case]
        start_from(before)
        for _ in range(min(draw.randint(1, MOST_IN_A_ROW), EACH - kills)):
            code, _ = apart(work_or_die, draw.uniform(0, took_s), *work)
            if code == 0:
                break
            assert code == -signal.SIGKILL
            kills += 1
            yield before
        else:
            assert apart(work_or_die, None, *work)[0] == 0
        assert read(out) == expected
    report(**{f"kills_during_a_{about}": kills})


def rows_of(path, columns=None):
    """Each table's count and a hash of its rows, read without the referee's own code."""
    with duckdb.connect(Home(path).store, read_only=True) as connection:
        columns = columns or {kind.table: [column.name for column in kind.columns] for kind in TABLES}
        sums = (
            f"""SELECT '{table}', count(*), sum(hash("{'", "'.join(names)}")) FROM {table}"""
            for table, names in columns.items()
        )
        return sorted(connection.execute(" UNION ALL ".join(sums)).fetchall())


def publish(form, home, out):
    if form.endswith("in parts"):
        dataset.MOST_WRITTEN_WHOLE, dataset.WINDOWS_A_PART = 0, 1
    if form.startswith("site"):
        publishing.write_site(home, out)
    else:
        publishing.dataset(out, home)


def test_a_killed_publication_is_finished_by_the_next(tmp_path, homes):
    def files(folder):
        return {str(path): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    cases, out, stored = [], tmp_path / "out", rows_of(homes / "closed")
    for form in ("dataset", "dataset in parts", "site", "site in parts") if LONG else ("dataset in parts",):
        apart(publish, form, homes / "open", tmp_path / form)
        cases += [(before, publish, form, homes / "closed", out) for before in (None, tmp_path / form)]
    assert len(list(kill_repeatedly("publication", cases, out, files))) == EACH
    assert rows_of(homes / "closed") == stored


def test_a_killed_backup_is_the_earlier_one_or_the_new_one(tmp_path, homes):
    out, earlier, whole = tmp_path / "out", rows_of(homes / "open"), rows_of(homes / "closed")
    assert earlier != whole
    starts = ((None, False), (homes / "open", False), (homes / "open", True))
    cases = [(before, backup, out, homes / "closed", False, full) for before, full in starts]
    for before in kill_repeatedly("backup", cases, out, rows_of):
        if before or Home(out).store.exists():
            assert rows_of(out) in (earlier, whole)
    assert rows_of(out) == whole and not twin.audited(out).unsealed


def migrate(path):
    asyncio.run(Store(Home(path).store).close())


def test_a_killed_migration_changes_no_row(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "referee/released/format-1.tar.xz") as archive:
        archive.extract("home/referee.duckdb", tmp_path, filter="data")
    released, out = tmp_path / "home", tmp_path / "out"
    with duckdb.connect(Home(released).store, read_only=True) as connection:
        query = "SELECT table_name, list(column_name) FROM duckdb_columns() WHERE NOT internal GROUP BY 1"
        columns = {table: names for table, names in connection.execute(query).fetchall() if table != "format"}
    stored = rows_of(released, columns)
    assert next(rows for table, rows, _ in stored if table == "fills") > 0
    for _ in kill_repeatedly("migration", [(released, migrate, out)], out, rows_of):
        assert rows_of(out, columns) == stored
    with duckdb.connect(Home(out).store, read_only=True) as connection:
        assert connection.execute("FROM format ORDER BY 1").fetchall() == [(1,), (FORMAT,)]
