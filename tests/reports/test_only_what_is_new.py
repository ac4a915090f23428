"""A second `report`, `dataset` or `verify` skips sealed windows, and gives what a full pass gives."""

import json
import shutil
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pytest

from referee.api.client import reading
from referee.backups import restore
from referee.cli.record import write_site
from referee.cli.verify import verify
from referee.core.errors import RefereeError
from referee.home import Home
from referee.store import Store
from referee.store.published import published
from referee.store.tables import ClosingRow
from referee.window import seal
from reports import dataset, write_dataset
from reports.site import build_site
from tests.support.record import failures_of, played

__all__ = ["played"]


@pytest.fixture
def home(played, tmp_path):
    (tmp_path / "home").mkdir()
    shutil.copy(played.path / "referee.duckdb", tmp_path / "home")
    return Home(tmp_path / "home")


def contents(folder):
    """Parquet files count by their rows, since a column is marked optional while any window is open."""
    return {
        path.relative_to(folder): duckdb.read_parquet(str(path)).fetchall()
        if path.suffix == ".parquet"
        else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name not in (dataset.MANIFEST, dataset.CHECKSUMS, dataset.ARCHIVE)
    }


async def end_the_open_window(home, played):
    store = Store(home.store)
    await seal(store, ClosingRow(window_id=played.open, time=datetime.now(UTC), state="stopped"))
    await store.close()


async def test_a_site_and_its_dataset_keep_what_is_sealed_and_equal_a_new_build(
    home, played, tmp_path, monkeypatch
):
    monkeypatch.setattr(dataset, "MOST_WRITTEN_WHOLE", 0)
    monkeypatch.setattr(dataset, "WINDOWS_A_PART", 1)
    site, trader = tmp_path / "site", played.runs["trader"]

    def build(folder, exports=0):
        with reading(home) as connection, published(connection) as public:
            build_site(public, folder, exports=exports)
        return folder

    page = site / f"runs/{trader}.html"
    build(site)
    written = page.stat().st_mtime_ns
    await end_the_open_window(home, played)
    build(site, exports=1)
    assert page.stat().st_mtime_ns == written
    store = Store(home.store)
    await store.record("void", trader, {"target": "run", "reason": "a later finding"})
    await store.close()
    (site / "boards" / "of-another-home.json").write_text("{}")
    (site / "sweeps").mkdir()  # This home has no sweep, so the build writes nothing there.
    (site / "sweeps" / "of-another-home.html").write_text("")
    assert contents(build(site)) == contents(build(tmp_path / "new"))
    assert "a later finding" in page.read_text()

    data = site / "data"
    unmarked = failures_of(home.path)  # The window was sealed here without its closing marks.
    assert failures_of(data) == unmarked and len(unmarked) == 1


def test_kept_pages_link_to_the_exports_that_there_are_now(home, tmp_path):
    def build(name, exports):
        write_site(home.path, tmp_path / name, exports=exports)
        return contents(tmp_path / name)

    counts = []
    for number, exports in enumerate((100, 0, 2)):
        files = build("site", exports)
        assert files == build(f"new-{number}", exports)
        linking = {path.stem for path, body in files.items() if b"whole run as JSON</a>" in body}
        assert linking == {path.stem for path in files if path.match("runs/*.json")}
        counts.append(len(linking))
    assert counts[0] > counts[2] > counts[1]


async def test_a_large_dataset_has_one_file_a_table_and_writes_only_new_windows(
    home, played, tmp_path, monkeypatch
):
    def write(name):
        """Returns how many windows were read."""
        totals = []
        with reading(home) as connection, published(connection) as public:
            write_dataset(public, tmp_path / name, progress=lambda _, total: totals.append(total))
        return totals[-1] if totals else None

    def rows(name):
        found = {path.name: duckdb.read_parquet(str(path)) for path in (tmp_path / name).glob("*.parquet")}
        return {name: (table.description, Counter(table.fetchall())) for name, table in found.items()}

    def sums(name):
        return (tmp_path / name / dataset.CHECKSUMS).read_text()

    monkeypatch.setattr(dataset, "WINDOWS_A_PART", 1)
    monkeypatch.setattr(dataset, "MOST_WRITTEN_WHOLE", 0)
    assert write("data") == 2
    await end_the_open_window(home, played)
    assert (write("data"), write("new")) == (1, 2)
    assert sums("data") == sums("new")

    marks = tmp_path / "data/marks.parquet"
    marks.write_bytes(marks.read_bytes()[:20] + b"rot" + marks.read_bytes()[23:])
    assert write("data") == 2 and sums("data") == sums("new")

    manifest = json.loads((path := tmp_path / "data" / dataset.MANIFEST).read_text())
    manifest["tables"]["fills"]["sealed"]["footer_bytes"] -= 1
    path.write_text(json.dumps(manifest))
    assert write("data") == 2 and sums("data") == sums("new")

    monkeypatch.setattr(dataset, "MOST_WRITTEN_WHOLE", 50)
    assert write("whole") is None
    assert rows("data") == rows("whole")

    monkeypatch.setattr(dataset, "MOST_WRITTEN_WHOLE", 0)
    with duckdb.connect(home.store) as store:
        store.execute("INSERT INTO marks SELECT * REPLACE (99 AS turn) FROM marks LIMIT 1")
    write("data")
    assert duckdb.sql(f"SELECT count(*) FROM '{marks}' WHERE turn = 99").fetchall() == [(1,)]


async def test_a_sites_large_dataset_is_written_in_place_and_equals_a_new_one(
    home, played, tmp_path, monkeypatch
):
    def write(name, **options):
        with reading(home) as connection, published(connection) as public:
            dataset.write_data(public, tmp_path / name, **options)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    monkeypatch.setattr(dataset, "WINDOWS_A_PART", 1)
    monkeypatch.setattr(dataset, "MOST_WRITTEN_WHOLE", 0)
    write("data", in_place=True)
    marks, archive = (tmp_path / "data" / name for name in ("marks.parquet", dataset.ARCHIVE))
    await end_the_open_window(home, played)
    with marks.open("rb") as held:
        new = write("new")
        assert write("data", in_place=True) == new
        assert held.read() == new[marks.name]
    # An interrupted build leaves a table cut short, or a file longer than it is to be.
    marks.write_bytes(new[marks.name][:-40])
    archive.write_bytes(b"junk" * len(new[archive.name]))
    assert write("data", in_place=True) == new


async def test_verify_skips_what_passed_and_a_full_pass_finds_a_later_edit(home, played, capsys):
    def checked(path=None, **options):
        capsys.readouterr()
        verify(path, home=home.path, as_json=True, **options)
        found = json.loads(capsys.readouterr().out)
        assert bool(found["proof"]["lines"]) == bool(found["checked"]["windows"])
        return found["checked"]["windows"], found["checked_before"]

    assert checked() == (1, 0)
    assert checked() == (0, 1)
    late = """SELECT subject, 1, 'close', number, digest, '[]', '', time, '{}'
        FROM records WHERE kind = 'window_closed'"""
    with duckdb.connect(home.store) as store:
        store.execute(f"INSERT INTO stamps {late}")
    with pytest.raises(RefereeError, match="stamp"):
        checked()
    with duckdb.connect(home.store) as store:
        store.execute("DELETE FROM stamps")
    assert checked() == (1, 0)
    restore(home, None, None)
    assert checked() == (1, 0)
    with duckdb.connect(home.store) as store:
        store.execute("UPDATE turns SET reason = 'edited' WHERE run_id = ?", [played.runs["idle"]])
    for options in ({"path": home.path}, {"full": True}, {}):
        with pytest.raises(RefereeError, match="a row was changed"):
            checked(**options)
