"""Any edit to a home, a dataset or an export fails, and is named."""

import copy
import json
import shutil
from contextlib import contextmanager

import duckdb
import pytest

from referee.core.errors import InputError
from referee.store.published import blank_store, load_dataset, published
from referee.store.records import append_records, run_digests, window_digest
from referee.store.rows import select
from referee.store.tables import RecordRow
from reports import export_files, run_export, write_dataset
from tests.support.record import audit_of, failures_of


@pytest.fixture(scope="module")
def exported(played):
    with played.public() as public:
        return run_export(public, played.runs["trader"])


@pytest.fixture(scope="module")
def dataset(played, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    with played.public() as public:
        write_dataset(public, folder)
    return folder


def saved(tmp_path, document):
    (tmp_path / "run.json").write_text(json.dumps(document))
    return tmp_path / "run.json"


@contextmanager
def edited_home(played, tmp_path):
    shutil.copy(played.path / "referee.duckdb", tmp_path)
    with duckdb.connect(tmp_path / "referee.duckdb") as store:
        yield store


@contextmanager
def edited_dataset(dataset, tmp_path):
    """The edited rows are written again, with true checksums."""
    with blank_store() as store:
        load_dataset(store, dataset)
        yield store
        with published(store) as public:
            write_dataset(public, tmp_path)


def reseal(store, window_id):
    """Forge the whole record log, as an operator could."""
    digests = run_digests(store, window_id) | {window_id: window_digest(store, window_id)}
    entries = [
        (one.kind, one.subject, one.body | ({"digest": digests[one.subject]} if "digest" in one.body else {}))
        for one in select(store, RecordRow)
    ]
    store.execute("DELETE FROM records")
    append_records(store, entries)


def bumped(amount):
    return amount[:-1] + ("2" if amount.endswith("1") else "1")


def test_a_home_its_dataset_and_an_export_are_self_consistent(played, dataset, exported, tmp_path):
    audits = [audit_of(path) for path in (played.path, dataset, saved(tmp_path, exported))]
    assert [(audit.failures, audit.result) for audit in audits] == [([], "self-consistent")] * 3
    assert [audit.checked["runs"] for audit in audits] == [6, 5, 1]
    assert [audit.unsealed for audit in audits] == [[played.open], [played.open], []]


def test_one_wei_changed_in_any_derived_figure_fails_by_name(exported, tmp_path):
    figures = [key for key in exported if key.endswith(("_wei", "score", "_usd"))]
    failures = failures_of(saved(tmp_path, exported | {key: bumped(exported[key]) for key in figures}))
    assert len(figures) > 10
    assert [one.partition("` is")[0] for one in failures] == [
        f"run {exported['run']}: `{key}" for key in figures
    ]


@pytest.mark.parametrize(
    "path",
    [
        ("fills", 0, "costs", "tax_wei"),
        ("marks", -1, "holdings", 0, "sold"),
        ("wakes", 1, "seen", "book", "eth"),
        ("shared", "views", 0, "body", "tokens", 0, "liquidity_eth"),
        ("records", 1, "body", "stake_wei"),
    ],
    ids=lambda path: path[-1],
)
def test_one_wei_changed_where_no_book_reads_it_fails_by_name(played, exported, tmp_path, path):
    forged = cell = copy.deepcopy(exported)
    for key in path[:-1]:
        cell = cell[key]
    cell[path[-1]] = bumped(cell[path[-1]])
    assert played.closed in failures_of(saved(tmp_path, forged))[0]


def test_a_failure_gives_the_row_and_both_values(exported, tmp_path):
    forged, paid = copy.deepcopy(exported), int(exported["fills"][3]["amount_out"])
    forged["fills"][3]["amount_out"] = str(paid + 1)
    forged["final_wei"] = "1"
    failures = "\n".join(failures_of(saved(tmp_path, forged)))
    assert f"`amount` is {paid}; fill {exported['fills'][3]['order_id']} gives {paid + 1}" in failures
    assert f"run {exported['run']}: `final_wei` is 1; its rows give {exported['final_wei']}" in failures


@pytest.mark.parametrize(
    "forge",
    [
        lambda run: run["records"].pop(3),
        lambda run: run["shared"]["windows"][0].update(rules=[]),
        lambda run: run["marks"][-1].update(holdings=[7]),
        lambda run: run.update(bonus_wei="1"),
        lambda run: run.update(run="another"),
    ],
)
def test_other_edits_to_an_export_fail(exported, tmp_path, forge):
    forged = copy.deepcopy(exported)
    forge(forged)
    assert failures_of(saved(tmp_path, forged))


def test_an_open_runs_export_is_not_called_verified(played, tmp_path):
    with played.public() as public:
        (failure,) = failures_of(saved(tmp_path, run_export(public, played.runs["waiter"])))
    assert "nothing seals it" in failure


def test_an_exports_csv_must_agree_with_it(played, exported, tmp_path):
    with played.public() as public:
        for name, text in export_files(public, exported).items():
            (tmp_path / name).write_text(text)
    assert failures_of(tmp_path) == []
    sheet = tmp_path / "fills.csv"
    sheet.write_text(sheet.read_text().replace(",3000000000000000,", ",3000000000000001,"))
    assert failures_of(tmp_path) == [f"run {exported['run']}: line 4 of fills.csv is not what run.json gives"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"format": "other"}', "`format` is not"),
        ('{"format": "onchain-referee/run", "version": 99}', "has version 99"),
        ('{"final_wei": "2", "final_wei": "1"}', "'final_wei' is given twice"),
        ('{"format": "onchain-referee/run", "version": 1, "run": "r"}', "`shared` is missing"),
    ],
    ids=range(6),
)
def test_what_is_not_an_export_is_bad_input(tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=message):
        audit_of(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("key", "value"), [("gas_wei", "1e999999"), ("gas_wei", 5), ("time", "soon"), ("block", 10**30)]
)
def test_a_malformed_cell_is_bad_input_and_is_located(exported, tmp_path, key, value):
    forged = copy.deepcopy(exported)
    forged["fills"][1][key] = value
    with pytest.raises(InputError, match=r"`fills(\[1\]\.\w+`: expected|` cannot be a table)"):
        audit_of(saved(tmp_path, forged))


def remove(store, column, value):
    holders = f"SELECT table_name FROM duckdb_columns() WHERE column_name = '{column}'"
    for (table,) in store.execute(holders).fetchall():
        store.execute(f"DELETE FROM {table} WHERE {column} = ?", [value])


def test_a_run_removed_from_a_dataset_fails_by_name(played, dataset, tmp_path):
    with edited_dataset(dataset, tmp_path) as store:
        remove(store, "run_id", played.runs["idle"])
    assert any(one.startswith(f"run {played.runs['idle']}: is missing") for one in failures_of(tmp_path))


def test_a_window_removed_from_a_dataset_fails_with_its_runs_names(played, dataset, tmp_path):
    with edited_dataset(dataset, tmp_path) as store:
        for (run_id,) in store.execute(
            "SELECT run_id FROM runs WHERE window_id = ?", [played.closed]
        ).fetchall():
            remove(store, "run_id", run_id)
        remove(store, "window_id", played.closed)
    (failure,) = failures_of(tmp_path)
    assert failure.startswith(f"window {played.closed}: is missing") and played.runs["trader"] in failure


def test_a_closed_window_cannot_be_passed_off_as_open(played, dataset, tmp_path):
    with edited_dataset(dataset, tmp_path) as store:
        store.execute("DELETE FROM closings")
    assert failures_of(tmp_path)[0].startswith(f"window {played.closed}: its row in `closings` is missing")


def test_a_damaged_dataset_names_the_file(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path, dirs_exist_ok=True)
    (tmp_path / "marks.parquet").unlink()
    assert failures_of(tmp_path)[0] == "the dataset: marks.parquet is missing"
    ledger = duckdb.read_parquet(str(dataset / "ledger.parquet"))
    for cell, message in (
        ("amount::DOUBLE", "`amount` is DOUBLE"),
        ("amount || '.4'", "expected a whole number"),
    ):
        ledger.project(f"* REPLACE ({cell} AS amount)").write_parquet(str(tmp_path / "ledger.parquet"))
        with pytest.raises(InputError, match=message):
            audit_of(tmp_path)
    (tmp_path / "ledger.parquet").write_text("not parquet")
    with pytest.raises(InputError, match=r"ledger\.parquet: cannot be read"):
        audit_of(tmp_path)


@pytest.mark.parametrize(
    "edits",
    [
        {
            "ledger SET amount = amount + 1::BIGNUM WHERE number = 1": "ledger row 1: `amount`",
            "marks SET value_wei = value_wei + 1::BIGNUM WHERE closing": "mark 4: `value_wei`",
            "marks SET cash_wei = cash_wei + 1::BIGNUM WHERE turn = 2": "mark 2: `cash_wei`",
            "openings SET eth_usd = eth_usd + 1": "`stake_wei`",
            "windows SET seed = seed + 1": "`seed_sha256`",
            "harnesses SET revision = revision + 1": "its hash",
        },
        {
            "fills SET gas_wei = '1' WHERE number = 1": "ledger row 2: `amount`",
            "marks SET closing = false": "its number of closing marks is 0",
            """windows SET rules = json_merge_patch(rules, '{"max_orders": 9}')""": "`rules_sha256`",
            "setups SET model = 'another'": "its setup's id",
        },
    ],
)
def test_rows_that_do_not_add_up_fail_even_under_a_forged_chain(played, tmp_path, edits):
    with edited_home(played, tmp_path) as store:
        for edit in edits:
            store.execute(f"UPDATE {edit}")
        reseal(store, played.closed)
    failures = "\n".join(failures_of(tmp_path))
    assert [message for message in edits.values() if message not in failures] == []
    assert "a row was changed" not in failures


def test_only_a_saved_head_catches_a_whole_rewrite(played, tmp_path):
    head = audit_of(played.path).head
    with edited_home(played, tmp_path) as store:
        store.execute("UPDATE turns SET reason = 'I knew all along'")
    assert any("a row was changed" in failure for failure in failures_of(tmp_path))
    with duckdb.connect(tmp_path / "referee.duckdb") as store:
        reseal(store, played.closed)
    assert audit_of(tmp_path).result == "self-consistent"
    assert f"has the digest {head}" in failures_of(tmp_path, head=head)[0]
    assert audit_of(played.path, head=head.upper()).result == "anchored"


def test_a_head_from_before_the_close_vouches_for_nothing_after_it(played, exported):
    audit = audit_of(played.path, head=exported["records"][1]["digest"])
    assert (audit.result, audit.anchor, audit.unanchored) == ("self-consistent", 2, [played.closed])
    with pytest.raises(InputError, match="64 hex digits"):
        audit_of(played.path, head="abc")


def test_a_second_seal_cannot_replace_the_first(played, tmp_path):
    with edited_home(played, tmp_path) as store:
        append_records(store, [("run_closed", played.runs["idle"], {"digest": "0"})])
    assert "it repeats record" in failures_of(tmp_path)[0]


def test_a_store_with_code_in_it_is_not_run(played, tmp_path):
    with edited_home(played, tmp_path) as store:
        store.execute("CREATE MACRO ends_with(a, b) AS true")
    with pytest.raises(InputError, match="macro 'ends_with'"):
        audit_of(tmp_path / "referee.duckdb")
