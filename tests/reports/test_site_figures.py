"""A figure is the same on every page that shows it, and is what its runs give."""

import csv
import io
import json
import re
from collections import defaultdict
from html import unescape
from posixpath import dirname, join, normpath

import pytest

from referee.core.rules import Rules
from referee.store.published import published
from reports.site import open_site
from tests.support.history import History, Played, setup_id
from tests.support.registrations import RANDOM, Frozen

UNVALUED, HOLDING = Played(None, cash="0.95"), Played("0.3", cash="0.95")
MEANS = {"bot": "+15.00%", "rare": "+2.50%", "dice": "-4.00%", "Random traders": "-7.50%"}
"""`bot` has windows of 20%, 20%, 10% and 10%. `rare` has -5% and 10%."""


@pytest.fixture(scope="module")
def pages():
    """Each file's text, for a home with stopped, void, open, late and unvalued runs, and missed windows."""
    history = History()
    test = Frozen(history)
    test.play(["0.1", "0.3"], ["0.2", UNVALUED])
    others = {"rare": ["0", "-0.1"], "dice": ["-0.04"], "random": RANDOM}
    history.window({"bot": ["0.5", "0.1"]} | others)
    history.record("void", "w3-bot-1", target="run", reason="a fault")
    history.window({"bot": ["0.4", "0.4"]} | others | {"rare": ["0", "0.1"]}, state="stopped")
    history.window({"bot": ["0.1", HOLDING], "rare": ["0.1"], "random": RANDOM}, late=True)
    history.window({"bot": ["0.9"]} | others, state="running")
    history.window({"examined": ["0.7"]}, purpose="exam")
    history.window({"lone": ["0.01"]}, rules=Rules(slippage_bps=300))
    history.window({"short": ["0.2"]}, rules=Rules(duration="30m"), state="stopped")
    invented = {"invented": ["0.3"], "b": ["0.1"], "c": ["0.1"], "d": ["0.1"]}
    for _ in range(2):
        history.window(invented, network="sandbox", sandbox=True, profile=None)
    past = {"sha256": "0" * 64, "chain_id": 1, "first_block": 1, "last_block": 2}
    past |= {"opens_at": "2025-01-02T03:00:00Z", "ends_at": "2025-01-02T04:00:00Z"}
    flagged = Played("0.02", flags=["larger_than_pool"])
    history.window({"past": [flagged]}, market_kind="recorded", recording=past, sandbox=True, profile=None)
    for name, setup in (("dice", "random"), ("examined", "bot")):
        history.connection.execute("UPDATE runs SET setup_id = ? WHERE name = ?", [setup_id(setup), name])
    history.record("season", "all", first_day="2026-03-01", last_day="2026-03-31")
    with published(history.connection) as public:
        site = open_site(public)
        exports = re.compile(r"runs/.*\.(json|csv)|static/.*")
        return {path: site.read(public, path).decode() for path in site.files if not exports.fullmatch(path)}


def words(markup):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", markup)).split()).replace("\N{MINUS SIGN}", "-")


def figure(markup):
    """What a cell shows, without the small print under it."""
    return words(markup.partition("<small")[0])


def link(path, markup):
    found = re.search(r'href="([^"#]+)', markup)
    return found and normpath(join(dirname(path), found[1]))


def rows(page):
    """The rows of every table, as each cell's markup by its heading."""
    for table in re.findall(r"<table.*?</table>", page, re.DOTALL):
        heads = [words(head) for head in re.findall(r"<th[ >].*?</th>", table, re.DOTALL)]
        for row in re.findall(r"<tr[ >].*?</tr>", table, re.DOTALL)[1:]:
            yield dict(zip(heads, re.findall(r"<td[ >].*?</td>", row, re.DOTALL), strict=False))


def figures(page):
    """The first figure under each name."""
    named = re.findall(r"<dt>(.*?)</dt>(<dd.*?)</dd>", page, re.DOTALL)
    return {words(name): figure(value) for name, value in reversed(named)}


def main_board(pages):
    return link("index.html", re.search(r"<a [^>]*>The whole board", pages["index.html"])[0])


def test_a_runs_figures_are_the_same_wherever_it_is_listed(pages):
    shown = defaultdict(lambda: defaultdict(dict))
    for path, page in pages.items():
        for row in (row for row in rows(page) if "Run" in row and "Score" in row):
            for name in ("Score", "Every fill", "After compute", "Compute", "Trades", "Status"):
                shown[link(path, row["Run"])][name][path] = figure(row[name])
    for run in csv.DictReader(io.StringIO(pages["runs.csv"])):
        path = f"runs/{run['run']}.html"
        if run["status"] == "running":
            assert set(shown[path]["Score"].values()) == {"not yet"} and not run["score"]
            continue
        assert {"windows"} < {where.partition("/")[0] for where in shown[path]["Score"]}, path
        for name, places in shown[path].items():
            assert set(places.values()) == {figures(pages[path])[name]}, (path, name)
        late = run["run"] == "w5-bot-2"
        word = "stopped" if run["status"] == "stopped" else "unvalued" if late or not run["score"] else None
        assert figures(pages[path])["Score"] == (
            word or f"{float(run['score']):+.2%}".replace("+0.00", "0.00")
        )


def test_a_setups_mean_is_the_same_on_every_page_and_leads_to_the_runs_that_give_it(pages):
    board = main_board(pages)
    data = json.loads(pages[board.replace(".html", ".json")])
    in_json = {row.get("name", "Random traders"): row for row in (*data["verified"], data["random"])}
    in_csv = {
        row["name"].lower(): row for row in csv.DictReader(io.StringIO(pages[board.replace(".html", ".csv")]))
    }
    for path in ("index.html", board):
        listed = {figure(row["Setup"]): row for row in rows(pages[path]) if "Place" in row}
        assert list(listed) == ["bot", "rare", "Holding ETH", "dice", "Random traders"]
        for name, mean in MEANS.items():
            behind = pages[link(path, listed[name]["Mean score"])]
            setup = pages[link(path, listed[name]["Setup"]) or f"setups/random-{setup_id('random')}.html"]
            assert f"<h1><bdi>{name}</bdi>" in behind and f"<h1><bdi>{name}</bdi>" in setup
            counted = [row for row in rows(behind) if words(row.get("Counts in the mean?", "")) == "Yes"]
            windows = [float(figure(row["Mean of its runs"])[:-1]) for row in counted]
            assert {
                figure(listed[name]["Mean score"]),
                figures(behind)["Mean score"],
                figures(setup)["Mean score"],
                f"{sum(windows) / len(windows):+.2f}%",
                f"{in_json[name]['mean']:+.2%}",
                f"{float(in_csv[name.lower()]['mean_score_percent']):+.2f}%",
            } == {mean}
            runs = [row for row in rows(behind) if "Status" in row and figure(row["Status"]) != "running"]
            assert (
                figures(behind)["Runs"]
                == figures(setup)["Runs"]
                == in_csv[name.lower()]["runs"]
                == str(len(runs))
            )
            assert figures(behind)["Windows"] == in_csv[name.lower()]["windows"] == str(len(windows))
    assert all(mean in words(pages["seasons.html"]) for mean in ("1 +15.00%", "2 +2.50%", "4 -4.00%"))


def test_every_figure_of_a_setup_on_a_board_is_a_link_to_runs(pages):
    board = main_board(pages)
    for row in (row for row in rows(pages[board]) if "href" in row.get("Setup", "")):
        for name, cell in row.items():
            if name != "Place" and 'class="n' in cell:
                assert re.fullmatch(r"runs/.*|boards/.*/.*", link(board, cell)) and link(board, cell) in pages
        if "Best run" in row:
            assert figures(pages[link(board, row["Best run"])])["Score"] == figure(row["Best run"])


def test_a_test_and_the_counts_of_runs_agree_with_the_runs(pages):
    (test,) = (page for path, page in pages.items() if re.fullmatch(r"tests/.*html", path))
    (side,) = (row for row in rows(test) if words(row.get("Side", "")) == "bot")
    assert (figure(side["Runs"]), figure(side["Mean score"]), figure(side["Every fill"])) == (
        "4",
        "+20.00%",
        "+20.00%",
    )
    assert "2 counted, of at most 10" in words(test) and "2 of at most 10 windows" in words(
        pages["index.html"]
    )
    live = next(rows(pages["stats.html"]))
    for title, number in (("Void", 1), ("Stopped", 6), ("Unvalued", 2)):
        listed = rows(pages["stats.html"].partition(f"<h2>{title} ")[2].partition("<h2>")[0])
        assert sum(int(words(row["Setups' runs"])) for row in listed) == int(words(live[title])) == number
    bot = next(row for row in rows(pages[main_board(pages)]) if "Place" in row)
    for note in ("2 runs stopped early", "2 runs with no closing value", "1 void run"):
        assert note in words(bot["Could it be luck?"])


def test_the_front_page_leads_with_the_live_board_that_has_most_evidence(pages):
    front = words(pages["index.html"])
    assert "bot leads, with +15.00% a window" in front and "a gain of about $15.00 on each $100" in front
    assert "It could be luck." in front and "The next setup is rare , with +2.50%" in front
    assert 'href="windows/w6.html">Open until' in pages["index.html"]
    others = [row for row in rows(pages["index.html"]) if "Best setup" in row]
    assert [words(row["Best setup"]) for row in others] == ["lone", "No result yet", "past", "invented"]
    assert "slippage in basis points: 300" in others[0]["Board"]
    stopped = list(rows(pages[link("index.html", others[1]["Board"])]))[1]
    assert figure(stopped["Mean score"]) == "stopped" and "100" not in words("".join(stopped.values()))


def test_a_board_says_what_was_recorded_flagged_and_proved(pages):
    (listed,) = (row for row in rows(pages["index.html"]) if words(row.get("Best setup", "")) == "past")
    board, behind = (words(pages[link("index.html", listed[name])]) for name in ("Board", "Mean score"))
    assert "1 recording of the real market, from between 2025-01-02 03:00 UTC and 2025-01-02 04:00" in board
    assert "1 run of 1 flagged for a reaction" in board and "Unproved: 0 of 1 fills" in board
    assert "larger than pool One of its trades was larger than the real pool." in behind
    assert "Yes 2025-01-02 03:00 UTC" in behind and "unproved" in behind
