import asyncio
import hashlib

import duckdb
import pytest
import rfc8785

from referee.core.errors import RefereeError
from referee.core.hashing import digest
from referee.store import Store, StoreError, connect, schema
from referee.store.records import GENESIS, run_digests
from referee.store.rows import Column, insert, select
from referee.store.tables import LedgerRow, RecordRow, RunRow


def entry(number, amount=1, kind="deposit"):
    return LedgerRow(
        run_id="r",
        number=number,
        order_id=None,
        kind=kind,
        account="cash",
        token=None,
        amount=amount,
        checked=True,
    )


RUN = RunRow(
    run_id="r",
    window_id="w",
    position=1,
    name="n",
    role="bot",
    copy=1,
    setup_id="s",
    harness_sha256="h",
    wallet="0x",
)


@pytest.fixture
async def store(tmp_path):
    opened = Store(tmp_path / "referee.duckdb")
    yield opened
    await opened.close()


async def test_large_amounts_and_strangers_text_come_back_as_stored(store):
    rows = [entry(1, 10**19), entry(2, 2**256 - 1, "'); DROP TABLE ledger; --\0"), entry(3, 1 - 2**256)]
    await store.append(*rows)
    assert await store.select(LedgerRow) == rows


async def test_a_repeated_key_stores_nothing_of_its_commit_and_spares_the_others(store):
    await store.append(entry(1))
    results = await asyncio.gather(
        store.append(entry(2), entry(1, 9)), store.append(entry(3)), return_exceptions=True
    )
    assert isinstance(results[0], StoreError)
    assert await store.select(LedgerRow) == [entry(1), entry(3)]


async def test_each_record_covers_the_one_before(store):
    await asyncio.gather(*(store.record("void", f"w{n}", {"reason": "é"}) for n in range(3)))
    records = await store.select(RecordRow)
    assert [record.previous for record in records] == [GENESIS, records[0].digest, records[1].digest]
    for record in records:
        covered = {name: getattr(record, name) for name in ("number", "kind", "subject", "body", "previous")}
        covered |= {"version": 1, "time": f"{record.time:%Y-%m-%dT%H:%M:%S.%f}Z"}
        assert record.digest == hashlib.sha256(rfc8785.dumps(covered)).hexdigest()


async def test_a_snapshot_taken_while_writing_holds_whole_commits(store, tmp_path):
    async def write():
        for pair in range(60):
            await store.append(entry(2 * pair, 5), entry(2 * pair + 1, -5))

    await store.append(entry(-1, 7))
    await asyncio.gather(write(), store.snapshot(tmp_path / "it's a copy.duckdb"))
    with connect(tmp_path / "it's a copy.duckdb", read_only=True) as copy:
        assert sum(row.amount for row in select(copy, LedgerRow)) == 7


def test_a_new_column_changes_no_digest_until_it_holds_a_value(tmp_path, monkeypatch):
    path = tmp_path / "referee.duckdb"
    with connect(path) as connection:
        insert(connection, [RUN, entry(1)])
        before = run_digests(connection, "w")
    monkeypatch.setattr(
        LedgerRow, "columns", (*LedgerRow.columns, Column("memo", "VARCHAR", True, "A memo."))
    )
    monkeypatch.setattr(schema, "FORMAT", schema.FORMAT + 1)
    stored = path.read_bytes()
    with connect(path, read_only=True) as connection:
        assert connection.execute("SELECT amount, memo FROM ledger").fetchall() == [("1", None)]
    assert path.read_bytes() == stored
    with connect(path) as connection:
        assert run_digests(connection, "w") == before
        connection.execute("UPDATE ledger SET memo = 'edited'")
        assert run_digests(connection, "w") != before


def test_a_newer_format_or_a_stray_file_is_refused_and_left_alone(tmp_path):
    with duckdb.connect(tmp_path / "new.duckdb") as connection:
        connection.execute("CREATE TABLE format AS SELECT 99 AS version")
    with pytest.raises(RefereeError, match="format 99"):
        connect(tmp_path / "new.duckdb")
    (tmp_path / "junk.duckdb").write_text("precious")
    with pytest.raises(RefereeError, match="cannot be opened"):
        connect(tmp_path / "junk.duckdb")
    assert (tmp_path / "junk.duckdb").read_text() == "precious"


def test_a_runs_digest_is_of_its_rows_in_key_order_as_rfc_8785():
    kinds = {10: 'é"\\\x00\x1f\x7f\u2028\b\t😀', 9: "x" * 1_000_000, 2: ""}
    cells = {"run_id": "r", "account": "cash", "amount": "1", "checked": "true"}
    rows = [("ledger", cells | {"number": str(number), "kind": kinds[number]}) for number in sorted(kinds)]
    rows.append(("runs", {name: str(value) for name, value in vars(RUN).items() if value is not None}))
    expected = "".join(digest({"version": 1, "table": table, "row": row}) for table, row in rows)
    with connect() as connection:
        insert(connection, [RUN, *(entry(number, kind=kind) for number, kind in kinds.items())])
        assert run_digests(connection, "w") == {"r": hashlib.sha256(expected.encode()).hexdigest()}
