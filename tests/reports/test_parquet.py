"""Joined Parquet files hold their parts' rows, and readers that skip row groups still find them."""

import io

import duckdb
import pytest

from reports.dataset import file_sha256
from reports.parquet import Joined, MismatchError

ROWS = "SELECT range AS n, 'run-' || range // 500 AS run, nullif(range % 3, 0) AS gap FROM range(?, ?)"


def part(path, start, end, rows=ROWS):
    duckdb.execute(f"COPY ({rows}) TO '{path}' (FORMAT parquet, ROW_GROUP_SIZE 2048)", [start, end])
    return path


def test_a_resumed_file_holds_the_kept_rows_and_the_new_ones(tmp_path):
    first, second, scrap = (tmp_path / f"{name}.parquet" for name in ("first", "second", "scrap"))
    with first.open("wb") as target:
        joined = Joined(target)
        for start, end in ((0, 7), (7, 7), (7, 40_000)):
            joined.add(part(scrap, start, end))
        kept = joined.so_far
        joined.add(part(scrap, -5, 0))
        sha256 = joined.finish()
    assert kept.groups > 15  # A longer list has another header.
    with second.open("wb") as target:
        joined = Joined(target)
        other = part(tmp_path / "other.parquet", 0, 1, "FROM range(?, ?)")
        with pytest.raises(MismatchError, match="has changed"):
            Joined(io.BytesIO()).resume(first, kept, "0" * 64)
        joined.resume(first, kept, sha256)
        with pytest.raises(MismatchError, match="another schema"):
            joined.add(other)
        joined.add(part(scrap, 40_000, 45_000))
        sha256 = joined.finish()
    assert sha256 == file_sha256(second)
    assert duckdb.sql(f"FROM '{second}'").fetchall() == duckdb.execute(ROWS, [0, 45_000]).fetchall()
    assert duckdb.sql(f"SELECT min(n), count(*) FROM '{second}' WHERE run = 'run-85'").fetchall() == [
        (42_500, 500)
    ]
