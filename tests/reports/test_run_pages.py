"""What the pages of runs, windows, sweeps and comparisons say."""

import html
import json
import re
from decimal import Decimal

import pytest

from referee.api.client import reading
from referee.core.rules import Rules
from referee.home import Home
from referee.store.published import published
from referee.store.rows import insert
from referee.store.tables import LedgerRow
from reports.site import open_site
from reports.site.charts import evidence_chart
from tests.support.history import STAKE, History, Played
from tests.support.record import SECRET_PLAN
from tests.support.snapshots import add_snapshots
from tests.support.trial_history import LADDER, Trials
from tests.support.windows import Functions, buy, market, plan_for, referee_with, script

IDLE = Played(fills=())


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def table(page, name):
    """Each row's exact values, by the text of its first cell."""
    rows = re.findall(r"<tr[^>]*>(<td.*?)</tr>", page.split(f'id="{name}"')[1].split("</table>")[0], re.S)
    return {
        words(row.split("</td>")[0]): [float(v) for v in re.findall(r'data-v="(.*?)"', row)] for row in rows
    }


def charts(page):
    """Each chart's traces, by their titles."""
    found = re.findall(r"""aria-label="([^"]*)" data-chart='([^']*)'""", page)
    return {title: {one["title"]: one for one in json.loads(data)["traces"]} for title, data in found}


def pages(connection, *paths):
    with published(connection) as public:
        site = open_site(public)
        return [site.read(public, path).decode() for path in paths]


async def test_a_run_whose_sales_all_lost_shows_the_token_that_made_its_money(tmp_path):
    moves = [
        {"at": 70, "do": "move_price", "pool": pool, "change": change}
        for pool, change in (("WIN", "+300%"), ("DIP", "-30%"))
    ]
    tokens = {"WIN": {}, "DIP": {}, "TRAP": {"kind": "unsellable"}}
    stop = {"action": "trailing_stop", "token": "DIP", "amount": "all", "drop": "10%"}
    bots = {
        "bot": script(
            t1=[buy("0.01", "WIN"), buy("0.005", "DIP"), buy("0.002", "TRAP"), stop, buy("9", "WIN")]
        )
    }
    async with referee_with(tmp_path, Functions(bots)) as referee:
        window = await referee.start(plan_for(bots, market(*moves, tokens=tokens), turns=2))
        await referee.wait(window.window_id)
    with reading(Home(tmp_path)) as store:
        ((run_id, final_wei, stake_wei, eth_usd),) = store.execute(
            "SELECT run_id, value_wei, stake_wei, eth_usd FROM marks, openings WHERE closing"
        ).fetchall()
        gas_wei = sum(int(wei) for (wei,) in store.execute("SELECT gas_wei FROM fills").fetchall())
        (page,) = pages(store, f"runs/{run_id}.html")

    def dollars(wei):
        return pytest.approx(float(Decimal(wei) * eth_usd / 10**18))

    profit = table(page, "tokens")
    win, dip, trap, total = profit.values()
    assert [name.split()[0] for name in profit] == ["WIN", "DIP", "TRAP", "All"]
    assert total[0] == dollars(int(final_wei) - int(stake_wei)) and total[0] > 0 > dip[0]
    assert win[2:4] == [dollars(10**16), 0] and win[0] == pytest.approx(win[4] - win[2] - win[5])
    assert trap[2:5] == [dollars(2 * 10**15), 0, 0] and "could not be sold" in list(profit)[2]
    assert re.search(r"It made \$\S+ on a stake of \$100.00 WIN made the most", words(page))
    costs = table(page, "costs")
    assert costs["Gas"] == [dollars(gas_wei), pytest.approx(gas_wei / int(stake_wei))]
    assert costs["Pool fee"][0] == pytest.approx(0.003 * (total[2] + total[3]), rel=0.02)

    drawn = charts(page)["The price of DIP"]
    (sold,), level = drawn["sales"]["y"], drawn["trailing stop"]["y"][0]
    assert -33 < sold < -29 and -11.5 < level < -9.5 and drawn["buys"]["x"][0] < 70 < drawn["sales"]["x"][0]
    assert 290 < charts(page)["The price of WIN"]["value at the end"]["y"][0] < 305
    assert "refused Buy WIN with 9 ETH" in words(page) and "a trailing stop on DIP" in words(page)


def test_a_position_is_among_what_a_run_saw_and_an_open_run_tells_nothing(played, real):
    assert "position t1-1 in a pool of =1+1" in words(
        (real / f"runs/{played.runs['provider']}.html").read_text()
    )
    waiter = played.runs["waiter"]
    for path in (f"runs/{waiter}.html", f"runs/{waiter}.js", f"windows/{played.open}.html"):
        text = (real / path).read_text()
        assert not any(secret in text for secret in (SECRET_PLAN, "0.01 ETH", "onerror", "=1+1")), path


def test_only_live_fills_link_to_an_explorer_and_flags_picks_and_forecasts_are_explained():
    history, runs = History(), {"bot": [Played("0.1", flags=["tax_may_be_sold"])]}
    history.window(runs, profile={"explorer": "https://explorer.example/"})
    history.window(runs, profile={"explorer": "https://explorer.example"}, sandbox=True)
    history.window(runs, profile={"explorer": "javascript:a()"})
    add_snapshots(history, "w1", [[2, 1, 1, 1, 1]] * 2, copies=1, forecasts={"0": 0.9, "1": 0.1})
    paths = [f"runs/w{number}-bot-1.html" for number in (1, 2, 3)]
    live, sandbox, odd, window = pages(history.connection, *paths, "windows/w1.html")
    assert 'href="https://explorer.example/block/0"' in live
    assert "explorer.example" not in sandbox and "javascript" not in odd
    assert "Rise a turn +100.00% Lead a turn +80.00%" in words(live) and "+100.00% +80.00% 2 of 2" in words(
        window
    )
    for page in (live, window):
        assert all(
            part in words(page) for part in ("2 0 0.0100", "could have sold it first", "Unproved: 0 of 1")
        )


def test_money_from_deals_is_not_put_down_to_a_token():
    history, gift = History(), STAKE // 10
    history.window({"bot": [Played("0.1", fills=(), turns=())]}, rules=Rules(deals=True, fills="mined"))
    deal = {"kind": "deal", "account": "cash", "token": None, "order_id": None, "checked": True}
    insert(history.connection, [LedgerRow(run_id="w1-bot-1", number=1, amount=gift, **deal)])
    history.connection.execute("UPDATE marks SET ledger_rows = 1")
    (page,) = pages(history.connection, "runs/w1-bot-1.html")
    assert "Its deals made the most, $10.00" in words(page) and table(page, "tokens")["Its deals"][0] == 10


def test_a_sweeps_page_gives_each_setups_lead_and_keeps_held_out_markets_apart():
    history, sweep = History(), {"series_id": "w1", "sweep_markets": 2, "sweep_held_out": 1}
    history.window({"a": ["0.1"], "b": ["0.3"], "random": ["0"]}, **sweep)
    history.window({"a": ["0.1"], "b": ["0.1"], "random": ["-0.1"]}, repeat=1, **sweep)
    history.window({"b": ["-0.5"], "random": ["0"]}, repeat=2, **sweep)
    page, window, listed = pages(history.connection, "sweeps/w1.html", "windows/w2.html", "windows.html")
    assert "b did best, with a mean score of +20.00% Its lead over random is +25.00%" in words(page)
    assert "could be luck" in words(page) and "b \N{MINUS SIGN}50.00%" in words(page).split("Held-out")[1]
    assert charts(page)["Each setup&#39;s score on each market"]["b"]["y"] == [30, 10]
    assert "sweeps/w1.html" in window and "sweeps/w1.html" in listed and "windows/w3.html" in page


def test_a_runs_partner_is_its_best_rival_on_the_same_market_and_never_itself():
    trials = Trials()
    trials.window({"a": ["0.3", "0.2"], "b": ["-0.1"], "c": ["-0.05"], "idle": [IDLE], "random": ["0.9"]})
    trials.window({"d": ["0"], "random": ["0.1"]})
    trials.window({"alone": ["0"]})
    trials.sit("x", "0.1")
    trials.sit("x", "0.1", scenario="another")
    trials.sit("y", "0.2")
    (listed,) = pages(trials.connection, "runs.js")
    partners = {row[0]: row[-1] for row in json.loads(listed.removeprefix("window.RUNS = ").rstrip(";\n"))}
    asked = ("w1-a-1", "w1-b-1", "w2-d-1", "w3-alone-1", "w4-x-1")
    assert [partners[run] for run in asked] == ["w1-c-1", "w1-a-1", "w2-random-1", None, "w6-y-1"]


def test_a_windows_best_run_is_one_that_traded_and_its_flag_is_beside_it():
    history = History()
    history.window({"idle": [IDLE], "a": ["-0.1", "-0.2"], "b": [Played(None, cash="0.2")]})
    history.window({"a": [Played("0.5", self_dealing=True)], "b": ["0.1"]})
    first, second = map(words, pages(history.connection, "windows/w1.html", "windows/w2.html"))
    assert "10.00%, the most of 2 bots' runs that finished with a score" in first
    assert "a 1 scored +50.00%, the most of 2 bots' runs Its author may have lifted a price." in second


def test_a_trials_measure_has_its_token_and_unit():
    trials, when = (
        Trials(),
        {"measure": "spent_eth", "tokens": ["0x" + "ab" * 20], "before": 120, "at_most": "1"},
    )
    (window,) = trials.sit("bot", "0.1", verifiers=[LADDER[0] | {"when": [when]}])
    (page,) = pages(trials.connection, f"runs/{window}-bot-1.html")
    assert "ETH spent, for token 0xabababab…, in the first 2m: 0 (at most 1)" in words(page)


@pytest.mark.parametrize("windows", [1, 5, 10, 13])
def test_windows_are_counted_in_whole_numbers(windows):
    (data,) = re.findall(r"data-chart='([^']*)'", evidence_chart([1.5] * windows, 0.05))
    ticks = [text for _, text in json.loads(data)["x"]["ticks"]]
    assert len(ticks) > 2 and all(text.isdigit() for text in ticks)


def test_the_site_holds_the_charting_library_with_its_licence(real):
    assert (real / "static/plotly.min.js").read_text().startswith("/**\n* plotly.js v")
    assert "Permission is hereby granted" in (real / "static/plotly.LICENSE.txt").read_text()
