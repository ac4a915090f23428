"""A disk that fills under a running window, and has room again later."""

import asyncio
import ctypes
import errno
import io
import os
import resource
import signal
import sys
from collections import Counter
from contextlib import redirect_stderr, suppress
from itertools import count
from pathlib import Path

import pytest
import structlog

from chain.errors import MarketOutageError
from chain.venues import PoolEvent
from referee import cli, daemon
from referee.cli.console import wait_for
from referee.home import Home
from referee.market.cache import Cache
from referee.store import Store, database
from referee.store.tables import FillRow
from referee.wiring import open_referee
from tests.faults import twin
from tests.faults.forms import LONG, draws, report
from tests.support.forks import apart
from tests.support.windows import Functions

ROUNDS = 10 if LONG else 2
_NEW_USER_AND_MOUNTS = 0x10000000 | 0x20000


class Disk:
    """A tmpfs that only this process sees. Where none can be mounted, a limit on this process's files."""

    def __init__(self, path):
        self._ballast = path / "ballast"
        self.is_tmpfs = _mount(path)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def fill(self):
        if not self.is_tmpfs:
            return self._limit(1)
        with suppress(OSError), open(self._ballast, "ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))

    def free(self):
        return self._ballast.unlink() if self.is_tmpfs else self._limit(None)

    def _limit(self, size):
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size or most, most))


def _mount(path):
    libc, user, group = ctypes.CDLL(None), os.getuid(), os.getgid()
    if sys.platform != "linux" or libc.unshare(_NEW_USER_AND_MOUNTS):
        return False
    try:
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    except OSError:
        return False
    return libc.mount(b"tmpfs", bytes(path), b"tmpfs", 0, b"size=64m") == 0


def fill_after(disk, commits):
    """A store listener."""
    seen = count(1)
    return lambda rows: rows and next(seen) == commits and disk.fill()


async def serve_through_a_full_disk(disk, path, commits, checkpoints):
    async with open_referee(Home(path), keeps_going=True) as referee:
        referee.turns.runners["command"] = Functions(twin.bots())
        told = []
        database.LOG_BYTES = 1000 if checkpoints else 2**30
        referee.store.listeners += [told.extend, fill_after(disk, commits)]
        window = (await referee.start(twin.plan())).window_id
        while not (trouble := referee.troubles.get(window)):
            assert not await referee.wait(window, 0.05), "the disk never filled"
        await asyncio.sleep(0.3)  # Its first retries fail too.
        disk.free()
        assert await referee.wait(window, 120), referee.troubles
        assert not referee.troubles
        stored = {row.order_id for row in await referee.store.select(FillRow)}
        assert {row.order_id for row in told if isinstance(row, FillRow)} <= stored
    return trouble


def serve(path, rounds):
    disk, daemon.RETRY_S = Disk(path), (0.1, 0.1)
    results = []
    for number, (commits, checkpoints) in enumerate(rounds):
        home = path / f"home-{number}"
        trouble = asyncio.run(serve_through_a_full_disk(disk, home, commits, checkpoints))
        results.append((trouble, twin.record_of(home)))
        (home / "referee.duckdb").unlink()
    return disk.is_tmpfs, results


def test_the_daemon_says_why_it_cannot_store_and_goes_on_once_there_is_room(tmp_path, calm):
    draw, tally = draws("disk"), Counter()
    # A checkpoint after each commit makes the disk fill during one, which costs DuckDB its connection.
    rounds = [(draw.randint(1, 25), number % 2 == 1) for number in range(ROUNDS)]
    _, (is_tmpfs, results) = apart(serve, tmp_path, rounds)
    for trouble, record in results:
        assert "the disk is full" in trouble
        assert [row.state for row in record.closings] == ["closed"]
        tally.update(runs=len(record.stories), runs_equal_to_their_twin=twin.compare(record, calm))
    report(full_disks=ROUNDS, on_a_tmpfs=is_tmpfs, **tally)


async def fill_a_cache(path):
    disk, cache = Disk(path), Cache(path / "cache.duckdb", "test")
    events = [PoolEvent._make(("pool", "v2", "swap", n, *[0] * (len(PoolEvent._fields) - 4))) for n in (1, 2)]
    await cache.open()
    await cache.add(None, [], events[:1])
    cache._db.execute("SET wal_autocheckpoint = '1B'")
    disk.fill()
    with pytest.raises(MarketOutageError):
        await cache.add(None, [], events[1:])
    disk.free()
    await cache.add(None, [], events[1:])
    assert await cache.events("pool", 0, 9) == events
    await cache.close()


def test_a_market_cache_on_a_full_disk_is_an_outage_and_then_holds_each_event_once(tmp_path):
    assert apart(fill_a_cache, tmp_path) == (0, None)


def log_to_a_full_disk():
    class Full(io.StringIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    async def work():
        structlog.get_logger().error("a window failed")
        return "went on"

    with redirect_stderr(Full()):
        return wait_for(work())


def test_a_log_on_a_full_disk_ends_nothing():
    assert apart(log_to_a_full_disk) == (0, "went on")


def run_twice(path):
    disk = Disk(path)
    (path / "market.yaml").write_text(twin.PRICES.model_dump_json())
    (path / "window.yaml").write_text(
        "{network: sandbox, duration: 2m, wake_every: 1m, market: market.yaml, seed: 7,"
        " random_traders: 2, bots: [hold], rules: {research_time: 0s}}"
    )
    sys.argv = ["referee", "run", str(path / "window.yaml"), "--home", str(path / "home")]
    reader, writer = os.pipe()
    os.dup2(writer, sys.stderr.fileno())
    sys.stderr = open(writer, "w")  # noqa: SIM115
    opened, listener = Store.__init__, fill_after(disk, 6)

    def open_and_listen(store, path):
        opened(store, path)
        store.listeners.append(listener)

    Store.__init__ = open_and_listen
    with pytest.raises(SystemExit) as full:
        cli.main()
    said = os.read(reader, 2**16).decode()
    unsealed = twin.audited(path / "home").unsealed
    disk.free()
    with pytest.raises(SystemExit) as resumed:
        cli.main()
    return full.value.code, said, unsealed, resumed.value.code, twin.record_of(path / "home").closings


def test_run_exits_1_with_the_cause_and_the_same_command_finishes_the_window(tmp_path):
    _, (code, said, unsealed, code_after, closings) = apart(run_twice, tmp_path)
    assert (code, "Traceback" in said) == (1, False)
    assert "the disk is full" in said.splitlines()[-1]
    assert (code_after, [(row.window_id, row.state) for row in closings]) == (0, [(*unsealed, "closed")])
