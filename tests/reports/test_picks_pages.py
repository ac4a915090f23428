"""Picks and forecasts on the site, from made-up snapshots."""

import json
import re

from pytest import approx

from prereg import outcomes
from referee.store.published import published
from reports.boards import boards
from reports.comparison import compare
from reports.site import open_site
from tests.support.history import History, setup_id
from tests.support.registrations import Frozen
from tests.support.snapshots import add_snapshots


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page.decode()).split())


def test_a_bot_that_picks_well_and_loses_money_is_shown_as_both():
    history = History()
    history.window({"bot": ["-0.1"] * 2, "older": ["-0.2"]})
    test = Frozen(history, hypotheses=[{"id": "picks", "question": "picks_well", "setup": "bot"}], windows=2)
    for _ in range(2):
        add_snapshots(history, test.play("-0.1"), [[2, 1, 1, 1, 1]] * 6, forecasts={"0": 0.9, "1": 0.1})
    with published(history.connection) as public:
        site = open_site(public)
        (board,) = [path for path in site.files if re.fullmatch(r"boards/.*json", path)]
        (verdict,) = [path for path in site.files if re.fullmatch(r"tests/.*html", path)]
        paths = (
            board,
            board.replace(".json", ".html"),
            "index.html",
            verdict,
            f"setups/{setup_id('bot')}.html",
        )
        board, page, front, verdict, setup = (site.read(public, path) for path in paths)
    bot, older = json.loads(board)["verified"]
    # The window from before snapshots were taken is no part of the picks.
    assert (bot["windows"], bot["picks"]["windows"], older["picks"]) == (3, 2, None)
    assert "No setup ranks above holding ETH" in words(front)
    assert "Its tokens rose more than the listed ones, before costs; a profit is not shown." in words(front)
    figures = r"2 12 of 12 50\S*% \+100\S*% lower bound \S+ \+80\S*% lower bound \S+ \S10\S*%"
    assert re.search(figures, words(page))
    assert re.search(figures, words(verdict))
    assert "4 0 0.0100" in words(page)
    assert re.search(r"its tokens moved \+100\S*% a turn.* Forecasts: 4 were scored", words(setup))
    assert page.count(b'<text class="dot"') == 2
    assert "This is not a profit: it made -10.00% a window" in words(verdict)


def test_a_comparison_adds_up_the_copies_holdings_as_a_board_does():
    history = History()
    window = history.window({"bot": ["0.1"] * 2})
    add_snapshots(history, window, [[2, 1, 1, 1, 1]] * 2)
    history.connection.execute("UPDATE snapshots SET holdings = '[]' WHERE run_id = ?", [f"{window}-bot-2"])
    runs = outcomes(history.connection)
    with published(history.connection) as public:
        (row,) = boards(public, runs)[0]["verified"]
    compared = compare(history.connection, runs[0].window.series_id)["setups"][0]
    assert (row["picks"]["lead"], compared["picks"]["mean"]) == approx((0.8, 0.8))
