"""The public record's commands, as a user runs them."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from referee import InputError, read
from referee.cli import main
from referee.store.published import blank_store, load_dataset, published
from reports.dataset import write_dataset
from tests.support.commands import REFEREE


@pytest.fixture
def referee(played, monkeypatch, capsys):
    """Runs a command in this process, on the played home unless it names another."""

    def run(*words, code=0):
        monkeypatch.setenv("REFEREE_HOME", str(played.path))
        monkeypatch.setattr(sys, "argv", ["referee", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        return out + err * bool(code)

    return run


def test_an_export_verifies_until_a_wei_is_changed(referee, played, tmp_path):
    run_id, path = played.runs["trader"], tmp_path / "run.json"
    printed = referee("export", run_id, "--json")
    path.write_text(printed)
    assert "self-consistent only" in referee("verify", path)
    document = json.loads(printed)
    assert json.loads(referee("verify", path, "--head", document["head"], "--json"))["result"] == "anchored"
    path.write_text(json.dumps(document | {"final_wei": str(int(document["final_wei"]) + 1)}))
    assert f"FAILED run {run_id}: `final_wei`" in referee("verify", path, code=1)


def test_a_dataset_alone_gives_exports_and_the_site(referee, played, tmp_path):
    data, run_id, nowhere = tmp_path / "data", played.runs["trader"], ("--home", tmp_path / "nowhere")
    assert json.loads(referee("dataset", "--out", data, "--json"))["rows"]["windows"] == 2
    assert "Not ended, so not sealed" in referee("verify", data, *nowhere)
    assert referee("export", run_id, "--dataset", data, *nowhere) == referee("export", run_id)
    assert referee("export", run_id, "--csv", "fills").startswith("order_id,run_id,")
    said = referee("report", "--dataset", data, "--out", tmp_path / "site", *nowhere)
    assert said.endswith(f"{(tmp_path / 'site' / 'index.html').as_uri()}\n")
    assert not (tmp_path / "nowhere").exists()


def test_rows_that_no_referee_writes_get_an_error_that_names_the_dataset(referee, played, tmp_path):
    data, forged, run_id = tmp_path / "data", tmp_path / "forged", played.runs["trader"]
    referee("dataset", "--out", data)
    forged.mkdir()
    with blank_store() as store:
        load_dataset(store, data)
        store.execute("UPDATE windows SET recording = ?", [json.dumps({"sha256": "0" * 64})])
        with published(store) as public:
            write_dataset(public, forged)
    message = f"{forged}: holds rows that no referee writes"
    for words in [("export", run_id), ("compare",)]:
        assert message in referee(*words, "--dataset", forged, code=2)
    with pytest.raises(InputError, match=message):
        read(dataset=forged).compare()


def test_bad_input_names_the_mend(referee, played, tmp_path):
    (tmp_path / "thesis.txt").touch()
    for words, message in [
        (("export", "nobody"), "there is no run 'nobody'"),
        (("export",), "give a run's id"),
        (("export", played.runs["trader"], "--csv", "plans"), "choose from run,"),
        (("report", "--out", tmp_path), "holds other files"),
        (("dataset", "--out", tmp_path / "thesis.txt"), "is a file"),
        (("verify", tmp_path), "give a home, a dataset or a run's export"),
        (("verify", "--home", tmp_path / "typo"), "no such file or folder"),
    ]:
        assert message in referee(*words, code=2)


def test_a_season_is_named_once_its_dates_make_sense(referee, tmp_path):
    home = "--home", tmp_path
    assert "swap them" in referee("season", "add", "One", "2027-02-01", "2027-01-01", *home, code=2)
    assert "such as 2027-01-31" in referee("season", "add", "One", "1/2/27", "2027-01-01", *home, code=2)
    referee("season", "add", "One", "2027-01-01", "2027-02-01", *home)
    (found,) = json.loads(referee("season", "list", "--json", *home))["seasons"]
    assert (found["name"], found["last_day"]) == ("One", "2027-02-01")


def test_the_progress_view_shows_the_open_window_until_ctrl_c(played, tmp_path):
    shutil.copy(played.path / "referee.duckdb", tmp_path)
    command = [REFEREE, "status", "--watch", "--home", tmp_path]
    # A test run in the background inherits an ignored Ctrl-C.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **heeding) as process:
        shown = ""
        while "No referee is running" not in shown and (line := process.stdout.readline()):
            shown += line
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert f"Window {played.open} on sandbox (SANDBOX" in shown and "turn 2 of 3, 1 thinking" in shown
    assert "waiter x1" in shown and "unvalued" not in shown
