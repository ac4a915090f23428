"""The SQL views, against the scores' one definition, a played home, its dataset and a released home."""

import contextlib
import json
import re
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import pytest

from chain.positions import Portfolio, PortfolioValue
from prereg import outcomes
from prereg.views import VIEWS, create_views
from referee.api.client import reading
from referee.core.book import Book, LedgerEntry, worths_of
from referee.core.rules import Rules
from referee.home import Home
from referee.store import tables
from referee.store.rows import insert
from referee.window import marks
from reports.dataset import write_dataset
from tests.referee.released.conftest import released
from tests.support.docs import DOCS
from tests.support.history import STAKE, START, History, Played
from tests.support.record import FORMULA, HOSTILE, played

__all__ = ["played", "released"]

SCORES = "run_id, status, stake_wei, final_wei, compute_usd, trades, error_turns, outage_turns"


@pytest.fixture
def home(played):
    with reading(Home(played.path)) as connection:
        create_views(connection)
        yield connection


def rows(connection, query, *parameters):
    return connection.execute(query, parameters).fetchall()


def assert_scores_are_the_outcomes(connection):
    found = {row[0]: row for row in rows(connection, f"SELECT {SCORES}, score FROM scores")}
    assert found == {
        run.run_id: (
            *(getattr(run, name) for name in SCORES.split(", ")),
            None if run.score is None else pytest.approx(float(run.score)),
        )
        for run in outcomes(connection)
    }


def assert_profit_adds_up(connection):
    summed = dict(rows(connection, "SELECT run_id, sum(pnl_wei) FROM token_pnl GROUP BY 1"))
    ended = {run.run_id: run.final_wei - run.stake_wei for run in outcomes(connection) if run.final_wei}
    assert any(ended.values()) and {run: summed.get(run, 0) for run in ended} == ended
    assert not rows(connection, "FROM token_pnl WHERE token IS NULL")
    assert not rows(
        connection, "FROM token_pnl WHERE pnl_wei != received_wei + held_wei - spent_wei - gas_wei"
    )


def test_scores_has_the_status_and_bill_of_every_kind_of_run():
    history, priced = History(), {"cost_usd": Decimal("0.25")}
    for name, kind, model in (("asks", "model", "m"), ("reports", "command", "m"), ("far", "remote", None)):
        history.setup(name, kind=kind, model=model)
    kinds = [
        "0.1",
        Played(None),
        Played(marked=False),
        Played(fills=["reverted"], turns=["bot_error"]),
        Played(fills=[], events=["outage"]),
        Played(fills=[], turns=["provider_outage", "decided"]),
        Played(fills=[], turns=["provider_outage", "decided", "decided"]),
        Played(calls=[priced]),
        Played(calls=[priced, {}]),
        Played(calls=[priced], turns=["decided", "decided"]),
    ]
    runs = dict.fromkeys(("plain", "asks", "reports", "far", "random"), kinds)
    history.window(runs)
    history.window({"plain": kinds}, rules=Rules(must_trade=False))
    for state in ("scheduled", "running", "stopped", "skipped", "closed"):
        last = history.window({"plain": kinds[:1]}, state=state)
    history.record("void", last, target="window", reason="why")
    history.record("void", "w1-plain-1", target="run", reason="why")
    create_views(history.connection)
    assert len(rows(history.connection, "SELECT DISTINCT status FROM scores")) == 9
    assert_scores_are_the_outcomes(history.connection)


def test_profit_by_token_adds_up_to_each_score_with_taxes_and_positions(home, played):
    assert_scores_are_the_outcomes(home)
    assert_profit_adds_up(home)
    query = "SELECT symbol, spent_wei, received_wei > 0 FROM token_pnl WHERE run_id = ? ORDER BY 2"
    assert rows(home, query, played.runs["trader"]) == [
        (FORMULA, 3 * 10**15, False),
        (HOSTILE, 8 * 10**15, True),
    ]
    assert rows(home, "SELECT refusals FROM scores WHERE run_id = ?", played.runs["trader"]) == [(2,)]


def test_the_views_read_a_released_home(released):
    with reading(released.home) as connection:
        create_views(connection)
        assert_scores_are_the_outcomes(connection)
        assert_profit_adds_up(connection)


@pytest.mark.parametrize("format_1", [False, True])
def test_capped_unchecked_and_worthless_holdings_count_as_the_headline_counts_them(format_1):
    history = History()
    history.window({"bot": [Played(marked=False, fills=[])]})
    bought = {
        "capped": (100, False, 250, True),
        "unchecked": (30, True, 90, False),
        "dust": (5, True, -2, True),
    }
    entries = [LedgerEntry("deposit", "cash", None, STAKE)]
    for token, (wei, checked, _, _) in bought.items():
        entries += [LedgerEntry("buy", "tokens", token, 2**200, checked)]
        entries += [LedgerEntry("buy", "cash", token, -wei, checked)]
    book = Book().after(entries)
    plain = {"amount": 1, "sold": 1, "unmoved_wei": None, "undoable_wei": 0, "note": None}
    worths = [
        SimpleNamespace(value_wei=wei, checked=checked, **plain) for *_, wei, checked in bought.values()
    ]
    portfolio = Portfolio(None, dict.fromkeys(bought, 1), {})
    holdings = marks.holding_cells(book, portfolio, PortfolioValue(worths))
    if format_1:
        del holdings[0]["counted_wei"]
    run = {"run_id": "w1-bot-1"}
    ledger = [
        tables.LedgerRow(
            **run, number=number, order_id=None, **{key: getattr(one, key) for key in one.__slots__}
        )
        for number, one in enumerate(entries, 1)
    ]
    mark = dict.fromkeys(("block", "block_hash", "every_fill_wei", "unmoved_wei"))
    mark |= {
        "value_wei": book.value(worths_of(holdings, "value_wei")).headline_wei,
        "cash_wei": book.cash_wei,
    }
    mark |= {"turn": 1, "closing": True, "time": START, "ledger_rows": book.rows, "holdings": holdings}
    insert(history.connection, [*ledger, tables.MarkRow(**run, **mark)])
    create_views(history.connection)
    expected = {"unchecked": -30, "dust": -5} | ({"capped": 150, None: -150} if format_1 else {"capped": 0})
    assert dict(rows(history.connection, "SELECT token, pnl_wei FROM token_pnl")) == expected
    assert rows(history.connection, "SELECT pnl_wei FROM scores") == [(-35,)]


def test_trades_equity_and_prices_say_what_the_trader_did_and_saw(home, played):
    run = played.runs["trader"]
    query = "SELECT turn, action, eth_wei, tokens, price_eth FROM trades WHERE run_id = ? AND symbol = ?"
    *buys, sale = rows(home, f"{query} ORDER BY order_id", run, HOSTILE)
    assert [one[:3] for one in buys] == [(1, "buy", -4 * 10**15)] * 2 and sale[:2] == (2, "sell")
    assert sale[3] == pytest.approx(sum(one[3] for one in buys) / 2)
    assert sale[4] == pytest.approx(sale[2] / 1e18 / sale[3])
    scores = [
        score for (score,) in rows(home, "SELECT score FROM equity WHERE run_id = ? ORDER BY turn", run)
    ]
    assert (scores[0], scores[-1]) == (0, pytest.approx(float(outcomes(home, run_id=run)[0].score)))
    bodies = [
        json.loads(body)
        for (body,) in rows(home, "SELECT body FROM views WHERE window_id = ?", played.closed)
    ]
    shown = {
        (body["turn"], one["address"], float(one["price_eth"])) for body in bodies for one in body["tokens"]
    }
    query = "SELECT turn, token, price_eth FROM prices WHERE window_id = ? ORDER BY ALL"
    assert rows(home, query, played.closed) == sorted(shown) != []


def test_a_dataset_gives_the_same_views_with_duckdb_alone(played, tmp_path):
    with played.public() as public:
        write_dataset(public, tmp_path)
    with contextlib.chdir(tmp_path), duckdb.connect() as plain, reading(Home(played.path)) as home:
        plain.execute((tmp_path / "views.sql").read_text())
        create_views(home)
        for name in VIEWS:
            query = f"FROM {name} WHERE window_id = ? ORDER BY ALL"
            assert rows(plain, query, played.closed) == rows(home, query, played.closed) != []
        assert not rows(plain, "FROM token_pnl WHERE window_id = ?", played.open)


def test_the_manual_names_every_column(home):
    introduction, *sections = (DOCS / "analysis.md").read_text().split("\n### ")
    for name, section in zip(VIEWS, sections, strict=True):
        assert set(home.table(name).columns) <= set(re.findall(r"`(\w+)`", introduction + section)), name
