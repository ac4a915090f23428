"""Readers beside the writer, damage to the store's files, backups, and the way back."""

import asyncio
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from chain.errors import MarketOutageError
from chain.venues import PoolEvent
from referee.api.client import reading
from referee.backups import back_up, restore
from referee.core.errors import InputError, RefereeError
from referee.home import Home
from referee.market.cache import Cache
from referee.store import Store, connect, copying, queries
from referee.store.damage import DamageError, log_path, notice_path, read_every_block
from referee.store.tables import TABLES, ClosingRow
from referee.window import seal
from tests.support.record import audit_of, played

__all__ = ["played"]

READER = """
import sys, duckdb
try:
    duckdb.connect(sys.argv[1])
except duckdb.IOException:
    print("no second writer", flush=True)
store = duckdb.connect(sys.argv[1], read_only=True)
for query in sys.stdin:
    print(store.execute(query).fetchall()[0][0], flush=True)
"""


def closing(window_id):
    return ClosingRow(window_id=window_id, time=datetime.now(UTC), state="stopped")


def as_after_a_crash(home, copy):
    """By another process, since opening the file in this one would drop the writer's lock."""
    subprocess.run(["cp", "-r", home.path, copy], check=True)
    return Home(copy)


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0xFF]))


def flip_every_block_of(path, table):
    with connect(path, read_only=True) as connection:
        query = f"SELECT DISTINCT block_id FROM pragma_storage_info('{table}') WHERE block_id >= 0"
        blocks = connection.execute(query).fetchall()
    for (block,) in blocks:
        flip(path, 3 * 4096 + block * 2**18 + 100)


def backed_up(home, target, **options):
    with reading(home) as connection:
        return back_up(connection, home, target, lambda *_: None, **{"full": False} | options)


def rows_of(home):
    with reading(home) as connection:
        return {
            kind.table: connection.execute(f"FROM {kind.table} ORDER BY ALL").fetchall() for kind in TABLES
        }


@pytest.fixture
def home(played, tmp_path):
    (tmp_path / "home").mkdir()
    shutil.copy(played.path / "referee.duckdb", tmp_path / "home")
    return Home(tmp_path / "home")


async def test_a_reader_keeps_its_view_beside_the_writer_and_a_seal_then_reaches_the_file(home, played):
    store, pipes = Store(home.store), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    before = (await store.record("season", "in the log", {})).number
    reader = await asyncio.create_subprocess_exec(sys.executable, "-c", READER, home.store, **pipes)

    async def ask(query):
        reader.stdin.write(f"{query}\n".encode())
        return int(await reader.stdout.readline())

    assert await reader.stdout.readline() == b"no second writer\n"
    assert await ask("SELECT count(*) FROM records") == before
    await seal(store, closing(played.open))
    assert log_path(home.store).exists()
    assert (await ask("SELECT count(*) FROM closings"), await ask("SELECT max(number) FROM records")) == (
        1,
        before,
    )
    reader.stdin.close()
    await reader.wait()
    async with asyncio.timeout(60):
        while log_path(home.store).exists():
            await asyncio.sleep(0.02)
    await seal(store, closing("with no reader"))
    copy = as_after_a_crash(home, home.path.with_name("copy"))
    await store.close()
    assert not log_path(copy.store).exists()
    assert len(rows_of(copy)["closings"]) == 3


async def test_a_damaged_log_is_named_and_left_alone_and_restore_goes_on_from_the_rest(home, tmp_path):
    store = Store(home.store)
    await store.record("season", "first", {})
    records = [await store.record("season", "later", {"text": "x" * 500}) for _ in range(6)]
    cut, flipped, gone = (as_after_a_crash(home, tmp_path / name) for name in ("cut", "flipped", "gone"))
    await store.close()
    size = log_path(cut.store).stat().st_size
    os.truncate(log_path(cut.store), size // 2)
    flip(log_path(flipped.store), size // 2)
    log_path(gone.store).unlink()
    for broken in (cut, flipped, gone):
        for opener in (Store, lambda path: connect(path, read_only=True)):
            with pytest.raises(DamageError, match=r"write-ahead log is damaged.*`referee restore BACKUP`"):
                opener(broken.store)
    assert log_path(cut.store).stat().st_size == size // 2
    for broken in (cut, flipped):
        done = restore(broken, None, records[-1].digest)
        assert done["records"] + done["missing_records"] == records[-1].number > done["records"]
        assert (done["lost_head"], done["holds_saved_head"]) == (records[-1].digest, False)
        assert not notice_path(broken.store).exists()
        assert rows_of(broken)["records"][-1][2] == "restored"


@pytest.mark.parametrize("harm", ["truncated", "block"])
async def test_a_damaged_file_is_named_spoils_no_backup_and_is_restored(home, played, tmp_path, harm):
    saved = backed_up(home, backup := Home(tmp_path / "backup"))
    store = Store(home.store)
    await seal(store, closing(played.open))
    records, head = await store.read(queries.record_head)
    await store.close()
    if harm == "truncated":
        os.truncate(home.store, home.store.stat().st_size // 2)
    else:
        flip_every_block_of(home.store, "fills")
    with pytest.raises(DamageError, match="`referee restore BACKUP`"), reading(home) as connection:
        read_every_block(connection, home.store)
    assert notice_path(home.store).exists()
    with pytest.raises(DamageError):
        backed_up(home, backup, full=True)
    with pytest.raises(RefereeError, match="Nothing was changed; give a backup"):
        restore(home, None, None)
    done = restore(home, backup, saved["head"])
    assert (done["missing_records"], done["lost_head"]) == (records - saved["records"], head)
    assert (done["holds_saved_head"], done["open_windows"]) == (True, [played.open])
    assert audit_of(home.path, head=saved["head"]).result == "anchored"


async def test_a_backup_gets_only_what_is_new_and_refuses_another_home(home, played, tmp_path, monkeypatch):
    backup = Home(tmp_path / "backup")
    assert backed_up(home, backup)["windows_copied"] == 2
    store = Store(home.store)
    await seal(store, closing(played.open))
    await store.close()
    assert backed_up(home, backup)["windows_copied"] == 1
    assert rows_of(backup) == rows_of(home)
    monkeypatch.setattr(copying, "MOST_IN_PLACE", -1)
    assert backed_up(home, backup)["windows_copied"] == 2
    with pytest.raises(InputError, match="with `records` that this home lacks"):
        backed_up(Home(played.path), backup)
    with pytest.raises(InputError, match="is in use as a home"):
        backed_up(backup, home)


async def test_a_lost_file_is_not_replaced_by_an_empty_store(home, tmp_path):
    saved = backed_up(home, backup := Home(tmp_path / "backup"))
    await Store(home.store).close()
    home.store.unlink()
    for opener in (lambda: Store(home.store), lambda: rows_of(home)):
        with pytest.raises(DamageError, match=f"is gone, and had {saved['records']} records"):
            opener()
    assert restore(home, backup, None)["missing_records"] == 0


def test_a_backup_keeps_no_row_that_a_restored_home_lost_and_wrote_again(home, played, tmp_path):
    backed_up(home, backup := Home(tmp_path / "backup"))
    restore(home, None, None)
    with connect(home.store) as store:
        store.execute("UPDATE turns SET reason = 'played again' WHERE starts_with(run_id, ?)", [played.open])
    assert rows_of(backup)["turns"] != rows_of(home)["turns"]
    backed_up(home, backup)
    assert rows_of(backup) == rows_of(home)
    assert backed_up(home, backup)["windows_copied"] == 1


async def test_a_corrupt_market_cache_is_begun_again_at_its_opening_or_while_in_use(tmp_path):
    path, blank = tmp_path / "cache.duckdb", [0] * (len(PoolEvent._fields) - 4)
    events = [PoolEvent._make((f"pool-{n}", "v2", "swap", n, *blank)) for n in range(3)]

    async def filled():
        cache = Cache(path, "test")
        await cache.open()
        assert await cache.touched(0, 9) == set()
        await cache.add(None, [], events)
        cache._db.execute("CHECKPOINT")
        query = "SELECT max(block_id) FROM pragma_storage_info('events')"
        flip(path, 3 * 4096 + cache._db.execute(query).fetchall()[0][0] * 2**18 + 100)
        return cache

    await (await filled()).close()
    cache = await filled()
    cache._invalid = True  # It is opened again, so that the block is read from the disk.
    with pytest.raises(MarketOutageError):
        await cache.touched(0, 9)
    assert cache.damaged and await cache.trim(None) == []
    await cache.add(None, [], events[:1])
    assert await cache.touched(0, 9) == {"pool-0"}
    await cache.close()
