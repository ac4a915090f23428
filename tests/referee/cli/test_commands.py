"""The commands, run as a user would."""

import json
import os
import stat
import urllib.error
import urllib.request

import pytest

from referee.api.client import query, reading
from referee.home import Home
from tests.support.commands import closed, referee, referee_json, running, until
from tests.support.windows import market

WINDOW = """
network: {network}
duration: {duration}
wake_every: {wake_every}
seed: 3
random_traders: 3
rules: {{landing_delay: 1s}}
bots: [{{harness: ./bot, copies: 2}}]
"""
BOT = """
import json, sys
turn = json.load(sys.stdin)
order = {"action": "buy", "token": turn["tokens"][0]["address"], "eth": "0.001"}
print(json.dumps({"plan": "buy"} if turn["phase"] == "research" else {"orders": [order]}))
"""


def write_window(folder, network="sandbox", duration="2m", wake_every="1m", more=""):
    (folder / "bot").mkdir(exist_ok=True)
    (folder / "bot/bot.py").write_text(BOT)
    (folder / "bot/harness.yaml").write_text("name: bot\nkind: command\ncommand: [python3, bot.py]\n")
    (folder / "market.json").write_text(market(tokens={"\x1b[2J<b>=1+1": {}}).model_dump_json())
    more += "market: market.json\n" * (network == "sandbox")
    (folder / "window.yaml").write_text(
        WINDOW.format(network=network, duration=duration, wake_every=wake_every) + more
    )
    return folder / "window.yaml"


def test_the_starter_files_play_and_the_same_seed_gives_the_same_books(tmp_path):
    referee("init", tmp_path)
    assert "is there already" in referee("init", tmp_path, code=2).stderr
    window = tmp_path / "window.yaml"
    window.write_text(window.read_text().replace("duration: 1h", "duration: 20m"))
    first = referee_json("run", window, "--home", tmp_path / "a")
    second = referee_json("run", window, "--home", tmp_path / "b", env=os.environ)
    books = [[(run["name"], run["copy"], run["final_wei"]) for run in one["runs"]] for one in (first, second)]
    assert books[0] == books[1]
    assert len({wei for *_, wei in books[0]}) > 5
    assert [run["role"] for run in first["runs"]] == ["bot"] * 6 + ["random"] * 20
    assert first["runs"][0]["harness_sha256"] in referee("harness", "hash", tmp_path / "my-bot").stdout
    shown = referee("window", "show", first["window"], "--home", tmp_path / "a").stdout
    for words in ("SANDBOX", "my-bot", "20 random traders", "hold ETH", "Every fill", "anecdote"):
        assert words in shown


def test_a_window_scheduled_with_no_daemon_waits_for_one_and_can_be_voided(tmp_path):
    home = ("--home", tmp_path / "home")
    assert "No window is open" in referee("status", *home).stdout
    window = referee_json("window", "start", write_window(tmp_path), *home)["window"]
    assert "No referee is running" in referee("status", *home).stdout
    with running("serve", *home) as daemon:
        assert "another referee is running" in referee("serve", *home, code=1).stderr
        closed(tmp_path / "home", window)
        assert window in referee("window", "list", *home).stdout
        referee("window", "void", window, "--reason", "a test", *home)
        assert {run["status"] for run in referee_json("window", "show", window, *home)["runs"]} == {"void"}
        symbols = referee("sql", "SELECT DISTINCT symbol FROM fills", *home).stdout
        assert "<b>=1+1" in symbols
        assert "\x1b" not in symbols
        assert "read-only" in referee("sql", "DELETE FROM fills", *home, code=2).stderr
        referee("backup", tmp_path / "copy", *home)

        assert daemon.ready["operator"].startswith("http://127.0.0.1:")
        assert stat.S_IMODE((tmp_path / "home/operator.token").stat().st_mode) == 0o600
        request = urllib.request.Request(f"{daemon.ready['operator']}/operations/snapshot", b"{}")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert daemon.returncode == 0
    referee("verify", "--home", tmp_path / "copy")
    assert referee_json("window", "show", window, "--home", tmp_path / "copy")["flags"] == ["void"]


def test_a_wall_clock_window_killed_midway_finishes_with_no_fill_lost_or_doubled(tmp_path):
    home = ("--home", tmp_path / "home")
    write_window(tmp_path)
    with running("sandbox", "--market", tmp_path / "market.json", *home) as sandbox:
        file = write_window(tmp_path, sandbox.ready["profile"], "24s", "4s")
        with running("serve", *home) as daemon:
            window = referee_json("window", "start", file, *home)["window"]
            # Asked in process, since the window must still be open when the answer comes.
            place = Home(tmp_path / "home")
            (before,) = until(lambda: [one for one in query(place, "status")[0]["windows"] if one["fills"]])
            with reading(place) as connection:
                filled = connection.execute("SELECT order_id, amount_out FROM fills").fetchall()
            daemon.kill()
        with running("serve", *home):
            result = closed(place.path, window)
    assert (result["closes_at"], result["stake_wei"]) == (before["closes_at"], before["stake_wei"])
    with reading(place) as connection:
        assert set(filled) <= set(connection.execute("SELECT order_id, amount_out FROM fills").fetchall())
    (counts,) = referee_json(
        "sql",
        "SELECT (SELECT count(*) FROM ledger WHERE kind = 'deposit') AS deposits,"
        " (SELECT count(*) FROM turns) AS turns,"
        " (SELECT count(*) FROM orders) - (SELECT count(*) FROM order_events"
        "  WHERE event IN ('filled', 'reverted', 'refused', 'outage')) AS unended",
        *home,
    )
    assert counts == {"deposits": 5, "turns": 5 * 7, "unended": 0}
    assert "resumed" in [incident["kind"] for incident in result["incidents"]]
    referee("verify", *home)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["run", "missing.yaml"], "missing.yaml: cannot be read"),
        (["window", "show", "nope"], "there is no window 'nope'"),
        (["sql", "SELEKT"], "syntax error"),
        (["backup", "copy"], "has no store"),
        (["sandbox", "--duration", "5"], "with a unit"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(tmp_path, words, says):
    done = referee(*words, "--home", tmp_path / "home", code=2, cwd=tmp_path)
    assert says in done.stderr
    assert done.stdout == ""


def test_large_numbers_stay_exact_in_json(tmp_path):
    sql = f"SELECT '{2**256 - 1}'::BIGNUM AS a, {10**19}::HUGEINT AS b, 7 AS c"
    printed = referee("sql", sql, "--json", "--home", tmp_path).stdout
    assert json.loads(printed) == [{"a": str(2**256 - 1), "b": str(10**19), "c": 7}]


def test_text_that_the_locale_lacks_is_escaped(tmp_path):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "\\u732b" in referee("sql", "SELECT chr(29483)", "--home", tmp_path, env=ascii_only).stdout
