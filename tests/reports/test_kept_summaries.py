"""Boards, verdicts and pages from kept summaries equal those from every run, and read no old window."""

import json

import pytest

from prereg import outcomes, summaries, verdict_text
from prereg.verdict import verdicts
from referee.registered.lookup import known_tests
from referee.store.published import published
from referee.store.rows import insert
from referee.store.tables import RegistrationRow
from reports.boards import boards
from reports.site import setups, write_summary
from tests.support.history import History, Played
from tests.support.registrations import MONEY, WINS, Frozen


@pytest.fixture
def read(monkeypatch):
    """The windows whose runs have been read for summaries."""
    found, reader = set(), summaries.listed_outcomes
    monkeypatch.setattr(summaries, "listed_outcomes", lambda c, ids: found.update(ids) or reader(c, ids))
    return found


def play(test, *scores, **window):
    for score in scores:
        window_id = test.play(score, **window)
        test.history.record("window_closed", window_id)


def test_pages_from_kept_summaries_equal_new_ones_after_each_kind_of_change(tmp_path, read, monkeypatch):
    monkeypatch.setattr(setups, "NEWEST_RUNS", 1)
    history = History()
    history.setup("bot", kind="model", model="m")
    test = Frozen(history, hypotheses=[MONEY])
    play(test, "0.5", ["0.1", Played("0.3", self_dealing=True)], ["-0.2", Played(None, cash="0.5")])

    def pages(name):
        read.clear()
        with published(history.connection) as public:
            write_summary(public, tmp_path / name, kept=tmp_path / f"{name}-kept")
        return {
            path.relative_to(tmp_path / name): path.read_bytes() for path in (tmp_path / name).rglob("*.*")
        }

    def read_again(step):
        kept, windows = pages("site"), set(read)
        assert kept == pages(step)
        with published(history.connection) as public:
            (board,) = boards(public, outcomes(history.connection))
        assert json.loads((tmp_path / f"site/boards/{board['id']}.json").read_bytes()) == board
        return windows

    pages("site")
    play(test, "0.2")
    assert read_again("window") == {"w4"}
    history.record("void", "w1-bot-2", target="run", reason="a run")
    history.record("void", "w2", target="window", reason="a window")
    assert read_again("voids") == {"w1", "w2", "w4"}  # The setup's page lists its newest run.
    history.record("alias", "m", name="renamed")
    assert read_again("alias") == {"w1", "w2", "w3", "w4"}
    kept = tmp_path / "site-kept/boards"
    assert b"0.5" in kept.read_bytes()
    kept.write_bytes(kept.read_bytes().replace(b"0.5", b"0.9"))
    assert read_again("damage") == {"w1", "w2", "w3", "w4"}


def test_a_referee_reads_each_sealed_window_of_a_test_once(read):
    history, kept = History(), {}
    history.record("window_closed", history.window({"other": ["0.1"]}))
    test = Frozen(history, hypotheses=[MONEY])
    insert(history.connection, [RegistrationRow(test_sha256=test.sha256, number=1, path="", secret="")])

    def read_again():
        read.clear()
        (known,), (whole,) = known_tests(history.connection, kept), verdicts(history.connection)
        assert verdict_text.to_json(known.verdict) == verdict_text.to_json(whole)
        return set(read)

    play(test, "0.5", ["0.1", "0.3"])
    assert (read_again(), read_again()) == ({"w2", "w3"}, set())
    play(test, "0.2")
    history.record("void", "w2-bot-1", target="run", reason="a run")
    assert read_again() == {"w2", "w4"}
    test.deviate(hypotheses=[MONEY, WINS])
    test.play("0.2", state="running")
    assert (read_again(), read_again()) == ({"w2", "w3", "w4", "w5"}, {"w5"})
