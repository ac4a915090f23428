"""Keyword filters choose the right rows, and the referee's SQL stays in the store."""

import ast
import re
from pathlib import Path

import pytest

import referee
from referee.store import connect
from referee.store.rows import first, insert, select
from referee.store.tables import PushRow, RunRow

ROOT = Path(referee.__file__).parent
SQL = re.compile(
    r"\b(SELECT|FROM|WHERE|INSERT|UPDATE|DELETE FROM|CREATE|ALTER|ATTACH|DESCRIBE|PRAGMA|SET|IS NULL)\b"
    r"|[=<>] (\?|\$\d)"
)


def sql_lines(source):
    """The lines with SQL in a string, with a call that runs SQL, or that give `select` a `where`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) if SQL.search(text):
                yield node.lineno
            case ast.Call(func=ast.Attribute(attr="fetchall" | "fetchone" | "fetchmany")):
                yield node.lineno
            case ast.Call(func=ast.Name(id="select") | ast.Attribute(attr="select") as called):
                before_where = 2 if isinstance(called, ast.Name) else 1
                spread = any(isinstance(argument, ast.Starred) for argument in node.args)
                if len(node.args) > before_where or spread or "where" in {one.arg for one in node.keywords}:
                    yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        'connection.execute(f"SELECT {column} FROM runs")',
        'mine = "run_id = ?"',
        'store.select(MarkRow, "closing")',
        "select(connection, RunRow, *mine)",
        "select(connection, RunRow, where=mine)",
        "connection.execute(query).fetchall()",
    ],
)
def test_each_way_of_writing_sql_is_found(source):
    assert set(sql_lines(source)) == {1}


def test_sql_is_only_in_the_store_and_the_markets_cache():
    found = {
        path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.py") if any(sql_lines(path.read_text()))
    }
    assert {path for path in found if not path.startswith("store/")} == {"market/cache.py"}


def test_filters_choose_rows_by_their_columns_and_by_their_runs_window():
    same = {"position": 1, "name": "", "role": "bot", "copy": 1, "setup_id": "", "harness_sha256": ""}
    runs = [RunRow(run_id=f"{window}-r1", window_id=window, wallet="", **same) for window in ("a", "b")]
    pushes = [PushRow(run_id=run.run_id, number=n, turn=n, told={}) for run in runs for n in (1, 2)]
    with connect() as connection:
        insert(connection, [*runs, *reversed(pushes)])
        assert select(connection, RunRow, window_id="b") == runs[1:]
        assert select(connection, PushRow, window_id="b") == pushes[2:]
        assert select(connection, PushRow, window_id="a", turn=2) == [pushes[1]]
        assert select(connection, PushRow, "turn = ? OR turn = 2", [1], run_id="a-r1") == pushes[:2]
        assert first(connection, PushRow, turn=2) == pushes[1]
        assert first(connection, RunRow, window_id="a' OR '1' = '1") is None
        assert first(connection, RunRow, window_id=None) is None
        with pytest.raises(TypeError, match="pushes has no column 'window'"):
            select(connection, PushRow, window="a")
