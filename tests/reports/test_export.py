"""Exports and datasets: exact, documented, and silent about open windows."""

import csv
import hashlib
import io
import json
import shutil
from decimal import Decimal

import duckdb
import jsonschema
import pytest

from referee.store import tables
from referee.store.published import blank_store, load_dataset, load_export, published
from referee.store.rows import insert
from reports import ReportError, export_files, run_export, run_schema, write_dataset
from reports.export import export_json
from reports.public import TABLES
from reports.site import build_site
from reports.spreadsheet import to_csv
from tests.support.history import History, harness_sha256
from tests.support.record import FORMULA, SECRET_PLAN, SECRET_SEED, failures_of


def sheet(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_an_export_has_the_run_with_its_orders_fills_and_marks(played):
    with played.public() as public:
        run = run_export(public, played.runs["trader"])
    assert (run["name"], run["role"], run["copy"], run["status"]) == ("trader", "bot", 1, "finished")
    assert [(order["turn"], order["status"]) for order in run["orders"]] == [
        *[(1, "filled")] * 3,
        (1, "refused"),
        (2, "filled"),
        (2, "refused"),
    ]
    assert all(order["reason"] for order in run["orders"] if order["status"] == "refused")
    assert [fill["amount_in"] for fill in run["fills"][:3]] == [str(n * 10**15) for n in (4, 4, 3)]
    assert all(fill["checked"] and fill["transactions"] and fill["block_hash"] for fill in run["fills"])
    gas, proceeds = sum(int(fill["gas_wei"]) for fill in run["fills"]), int(run["fills"][3]["amount_out"])
    closing = run["marks"][-1]
    assert int(closing["cash_wei"]) == int(run["stake_wei"]) - 11 * 10**15 - gas + proceeds
    assert (run["final_wei"], run["gas_wei"]) == (closing["value_wei"], str(gas))
    assert [turn["turn"] for turn in run["turns"]] == [0, 1, 2, 3]
    assert run["plan"] == run["turns"][0]["plan"]


def test_exports_of_closed_and_open_runs_fit_the_schema_which_names_every_field(played):
    with played.public() as public:
        schema = run_schema(public)
        jsonschema.Draft202012Validator.check_schema(schema)
        for run_id in played.runs.values():
            document = run_export(public, run_id)
            jsonschema.validate(document, schema)
            assert set(document) == set(schema["properties"])


def test_an_unknown_run_is_named(played):
    with played.public() as public, pytest.raises(ReportError, match="no run 'nobody'"):
        run_export(public, "nobody")


def test_an_open_run_shows_its_marks_values_and_no_zero_for_what_is_withheld(played):
    with played.public() as public:
        run = run_export(public, played.runs["waiter"])
    assert [int(mark["value_wei"]) < int(run["stake_wei"]) for mark in run["marks"]] == [False, True]
    assert {mark[key] for mark in run["marks"] for key in ("cash_wei", "holdings", "ledger_rows")} == {None}
    assert (run["status"], run["trades"], run["compute_usd"], run["gas_wei"]) == ("running", None, None, None)
    assert run["turns"] == run["wakes"] == run["orders"] == run["fills"] == run["ledger"] == []


def test_no_file_of_a_site_or_its_dataset_holds_an_open_windows_secrets(played, tmp_path):
    with duckdb.connect(played.path / "referee.duckdb", read_only=True) as store:
        mine = [played.runs["waiter"]]
        ((wallet,),) = store.execute("SELECT wallet FROM runs WHERE run_id = ?", mine).fetchall()
        ((order, bought),) = store.execute(
            "SELECT order_id, amount_out FROM fills WHERE run_id = ?", mine
        ).fetchall()
    with played.public() as public:
        build_site(public, tmp_path, exports=100)
    assert not (tmp_path / "data" / "plans.parquet").exists()
    shutil.unpack_archive(tmp_path / "data" / "dataset.zip", tmp_path / "unpacked")
    assert failures_of(tmp_path / "unpacked" / "data") == []
    for path in (path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".zip"):
        text = (
            str(duckdb.read_parquet(str(path)).fetchall()) if path.suffix == ".parquet" else path.read_text()
        )
        for secret in (str(SECRET_SEED), SECRET_PLAN, wallet, order, bought, str(played.path)):
            assert secret not in text, path
    markets = duckdb.read_parquet(str(tmp_path / "data" / "windows.parquet")).project(
        "window_id, market IS NULL"
    )
    assert dict(markets.fetchall()) == {played.closed: False, played.open: True}


def test_a_harness_keeps_its_files_until_it_has_played_a_window_to_its_end():
    history = History()
    history.window({"old": ["0"]})
    history.window({"old": ["0"], "new": ["0"]}, state="running")
    files = [
        tables.HarnessFileRow(harness_sha256=harness_sha256(name), path=name, content_base64="")
        for name in ("old", "new")
    ]
    insert(history.connection, files)
    with published(history.connection) as public:
        assert [row["path"] for row in public.rows("harness_files")] == ["old"]
    assert history.connection.execute("SELECT count(*) FROM harness_files").fetchall() == [(2,)]


@pytest.mark.parametrize("amount", [10**19, 2**256 - 1, -(2**256 - 1)])
def test_amounts_stay_exact_in_every_format(tmp_path, amount):
    history = History()
    history.window({"bot": ["0"]}, seed=2**63 - 1)
    cells = {"order_id": None, "kind": "buy", "account": "tokens", "token": None, "checked": True}
    insert(history.connection, [tables.LedgerRow(run_id="w1-bot-1", number=1, amount=amount, **cells)])
    folder = tmp_path / "it's [1]"
    with published(history.connection) as public:
        files = export_files(public, run_export(public, "w1-bot-1"))
        write_dataset(public, folder)
    document = json.loads(files["run.json"], parse_int=float)  # As JavaScript reads it.
    assert document["ledger"][0]["amount"] == sheet(files["ledger.csv"])[0]["amount"] == str(amount)
    assert document["shared"]["windows"][0]["seed"] == str(2**63 - 1)
    with blank_store() as store:
        assert load_dataset(store, folder) == []
        assert store.execute("SELECT amount FROM ledger").fetchall() == [(str(amount),)]


def test_a_number_that_json_lacks_leaves_the_export_valid_and_comes_back():
    history = History()
    history.window({"bot": ["0"]})
    call = {"turn": 1, "number": 1, "name": "quote", "reply": {}, "seconds": 0.1}
    insert(
        history.connection, [tables.ToolCallRow(run_id="w1-bot-1", arguments={"eth": float("nan")}, **call)]
    )
    with published(history.connection) as public:
        document = json.loads(json.dumps(run_export(public, "w1-bot-1"), allow_nan=False))
    with blank_store() as store:
        load_export(store, document, "the export")
        assert store.execute("SELECT arguments FROM tool_calls").fetchall() == [('{"eth":NaN}',)]


def test_a_formula_stays_text_in_csv_and_a_loss_stays_a_number(played):
    with played.public() as public:
        files = export_files(public, run_export(public, played.runs["trader"]))
    assert sheet(files["fills.csv"])[2]["symbol"] == f"'{FORMULA}"
    assert Decimal(sheet(files["run.csv"])[0]["score"]) != 0
    cells = ["-0.002", "-2+3", " @SUM(A1)", "\t=1", "\x1b[2J", 'a,"b"\nc', None]
    found = [row["cell"] for row in sheet(to_csv(["n", "cell"], [{"n": 1, "cell": one} for one in cells]))]
    assert found == ["-0.002", "'-2+3", "' @SUM(A1)", "'\t=1", "\ufffd[2J", 'a,"b"\nc', ""]


def test_a_dataset_has_every_public_table_with_its_dictionary_and_checksums(played, tmp_path):
    with played.public() as public:
        manifest = write_dataset(public, tmp_path)
    assert list(manifest["tables"]) == [kind.table for kind in tables.TABLES if kind.public]
    assert list(manifest["tables"]) == list(TABLES)
    assert all(column["doc"] for table in manifest["tables"].values() for column in table["columns"])
    assert "| `stake_wei` | digits | Each run's stake. |" in (tmp_path / "README.md").read_text()
    sums = dict(line.split("  ")[::-1] for line in (tmp_path / "SHA256SUMS").read_text().splitlines())
    others = (path for path in tmp_path.iterdir() if path.name != "SHA256SUMS")
    assert sums == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in others}


@pytest.mark.parametrize("indent", [None, 2])
def test_records_that_duckdb_writes_are_the_same_json_and_plain_ascii(indent):
    history, odd = History(), '"records": [ \x1b\x7f\x9b\u202e \U0001f600 \\ .000000'
    history.window({odd: ["0.1"]})
    history.record("void", odd, target="run", reason=odd, share=0.1)
    history.connection.execute("UPDATE records SET time = '2026-03-01 10:00:00' WHERE number = 1")
    with published(history.connection) as public:
        text = export_json(run_export(public, f"w1-{odd}-1", to_write=True), indent)
        assert json.loads(text) == run_export(public, f"w1-{odd}-1")
    assert text.isascii() and text.replace("\n", "").isprintable()
