"""The Python API, called as a notebook calls it: from inside a running event loop."""

import asyncio
import os
import signal

import pytest

import referee
from referee.api.library import _in_a_thread
from reports.dataset import write_dataset
from tests.support.record import played
from tests.support.windows import market

__all__ = ["played"]


async def test_a_window_plays_in_a_running_loop_and_its_results_hold_no_lock(tmp_path, capsys):
    (tmp_path / "market.json").write_text(market().model_dump_json())
    window = {"network": "sandbox", "duration": "1m", "rules": {"research_time": 0}, "random_traders": 0}
    window |= {"market": tmp_path / "market.json", "bots": [{"harness": "example", "copies": 1}]}
    first = referee.play(window, home=tmp_path / "home")
    assert "1 of 1 markets played" in capsys.readouterr().err
    second = await referee.play_async(window, home=str(tmp_path / "home"), progress=False)
    assert capsys.readouterr() == ("", "")

    ((status, pnl_wei),) = first.scores.select("status, pnl_wei").fetchall()
    assert status == "finished" and first.token_pnl.sum("pnl_wei").fetchall() == [(pnl_wei,)]
    assert [len(view) for view in (first.trades, first.equity, first.prices)] == [1, 2, 1]
    assert [one["name"] for one in first.compare()["setups"]] == ["example"]
    assert referee.read("last", home=tmp_path / "home").series == second.series != first.series
    assert referee.read(home=tmp_path / "home").sql("SELECT count(*) FROM scores").fetchall() == [(2,)]


def test_a_dataset_reads_as_its_home_does(played, tmp_path):
    with played.public() as public:
        write_dataset(public, tmp_path)
    home, dataset = (
        referee.read(played.closed, home=played.path),
        referee.read(played.closed, dataset=tmp_path),
    )
    assert home.token_pnl.fetchall() == dataset.token_pnl.fetchall() != []
    assert home.compare() == dataset.compare()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda home: referee.play({"network": "sandbox", "bot": []}, home=home), "the window: .*`bot`"),
        (lambda home: referee.play(home / "none.yaml", home=home), "none.yaml: cannot be read"),
        (lambda home: referee.read("last", home=home), "no window yet"),
        (lambda home: referee.read(home=home / "mistyped"), "there is no such folder"),
        (lambda home: referee.read(dataset=home), "dataset.json: there is no such file"),
        (lambda home: referee.read(home=home, dataset=home), "keep one"),
    ],
)
def test_bad_input_names_its_cause(call, said, tmp_path):
    with pytest.raises(referee.InputError, match=said):
        call(tmp_path)


def test_an_interrupt_cancels_the_play_and_waits_for_it_to_end():
    ended = []

    async def work():
        try:
            await asyncio.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            await asyncio.sleep(0.05)
            ended.append("cleanly")
            raise

    # A shell's background job starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        _in_a_thread(work())
    signal.signal(signal.SIGINT, before)
    assert ended == ["cleanly"]
