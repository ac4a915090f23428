"""One sweep, interrupted and then played to its end in child processes, and all that is read from it."""

import asyncio
import csv
import io
import statistics
import xml.etree.ElementTree as ET
from dataclasses import dataclass

import pytest
from scipy import stats

from referee.api import operations
from referee.api.client import reading
from referee.api.operations import choose, wait_series
from referee.api.sweeps import follow_series
from referee.core.errors import InputError
from referee.home import Home
from referee.plan import read_plan
from referee.store import connect
from referee.store.tables import ClosingRow
from referee.verify.sources import verify
from referee.wiring import open_referee
from reports.comparison import compare, comparison_csv
from reports.comparison_chart import chart
from tests.support.windows import market

BOT = """token=$(grep -o '"address": "0x[0-9a-fA-F]*"' | head -1 | cut -d'"' -f4)
eth=$(echo "$REFEREE_SETTINGS" | tr -cd 0-9.)
echo "{\\"orders\\": [{\\"action\\": \\"buy\\", \\"token\\": \\"$token\\", \\"eth\\": \\"$eth\\"}]}"
"""
SWEEP = """network: sandbox
seed: 1
start: 2027-01-01T00:00Z
duration: 1m
rules: {research_time: 0}
random_traders: 1
markets: markets
hold_out: 1
bots: [{harness: ./bot, copies: 1, matrix: {eth: [0.001, 0.02]}}]
"""
BOOKS = """SELECT repeat, name, value_wei::VARCHAR, holdings::VARCHAR, block_hash
    FROM marks JOIN runs USING (run_id) JOIN windows USING (window_id)
    WHERE closing AND series_id = ? AND repeat < 3 ORDER BY ALL"""


@dataclass
class Swept:
    home: Home
    series: str
    one_at_a_time: str
    refusals: dict


async def finish(referee, progress):
    while not (await wait_series(referee, progress["series"], 60))["ended"]:
        pass
    return progress["series"]


async def refusal(referee, series, name):
    with pytest.raises(InputError) as error:
        await choose(referee, series, name)
    return str(error.value)


async def sweep(home, plan):
    refusals = {}
    async with open_referee(home) as referee:
        first = await operations.run(referee, plan, jobs=1)
        refusals["early"] = await refusal(referee, None, "eth=0.02")
        closed = asyncio.Event()
        referee.store.listeners.append(lambda rows: isinstance(rows[0], ClosingRow) and closed.set())
        await closed.wait()
    async with open_referee(home) as referee:
        again = await operations.run(referee, plan, jobs=2)
        assert (again["series"], again["resumed"]) == (first["series"], True)
        series = await finish(referee, again)
        refusals["unknown"] = await refusal(referee, series, "eth=0.2")
        await finish(referee, await choose(referee, series, "eth=0.02", jobs=1))
        refusals["second"] = await refusal(referee, series, "eth=0.001")
        alone = await finish(referee, await operations.run(referee, plan, jobs=1))
        refusals["seen"] = await refusal(referee, alone, "eth=0.001")
    return Swept(home, series, alone, refusals)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    files = {"sweep.yaml": SWEEP, "bot/bot.sh": BOT}
    files["bot/harness.yaml"] = "name: bot\nkind: command\ncommand: [sh, bot.sh]"
    for number in range(4):
        pump = {"at": 30, "do": "buy", "pool": "PEPE", "spend": f"0.{number + 1}", "by": "alice"}
        files[f"markets/{number}.json"] = market(pump).model_dump_json()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return asyncio.run(sweep(Home(folder / "home"), read_plan(folder / "sweep.yaml").model_dump(mode="json")))


@pytest.fixture
def connection(swept):
    with connect(swept.home.store, read_only=True) as connection:
        yield connection


def test_a_resumed_sweep_side_by_side_has_the_books_of_one_played_a_window_at_a_time(swept, connection):
    books = connection.execute(BOOKS, [swept.series]).fetchall()
    assert books == connection.execute(BOOKS, [swept.one_at_a_time]).fetchall()
    assert len(books) == 9 and len({value for _, name, value, *_ in books if name.startswith("eth")}) == 6


async def test_whoever_follows_a_sweep_is_told_that_it_was_stopped(swept, tmp_path):
    plan = read_plan(swept.home.path.with_name("sweep.yaml")).model_dump(mode="json")
    async with open_referee(Home(tmp_path)) as referee:
        series = (await operations.run(referee, plan, jobs=1))["series"]
        following = asyncio.create_task(
            follow_series(lambda _, **given: wait_series(referee, **given), series, id)
        )
        await referee.stop(series, "enough")
        assert (await following)["cut_short"] == [f"window {series} was stopped: enough"]


def test_a_home_with_a_sweep_verifies(swept):
    with verify(swept.home.path, reading) as (audit, _):
        assert not audit.failures


def test_the_held_out_market_is_played_once_by_the_chosen_setup(swept, connection):
    query = """SELECT repeat, name FROM runs JOIN windows USING (window_id)
        WHERE repeat >= sweep_markets ORDER BY position"""
    assert connection.execute(query).fetchall() == [(3, "eth=0.02"), (3, "random traders")]
    assert "has not ended" in swept.refusals["early"]
    assert "did you mean `eth=0.02`" in swept.refusals["unknown"]
    assert "`eth=0.02` was chosen" in swept.refusals["second"]
    assert "has played a held-out market already" in swept.refusals["seen"]


def test_a_comparison_gives_the_paired_t_interval_of_the_swept_markets_alone(swept, connection):
    query = """SELECT name, list(value_wei::DOUBLE / stake_wei::DOUBLE - 1 ORDER BY repeat)
        FROM marks JOIN runs USING (run_id) JOIN windows USING (window_id) JOIN openings USING (window_id)
        WHERE closing AND series_id = ? GROUP BY name"""
    scores = dict(connection.execute(query, [swept.series]).fetchall())
    found = compare(connection, swept.series, "eth=0.001")
    large, small, _ = found["setups"]
    assert (large["name"], large["matrix"], small["difference"]) == ("eth=0.02", {"eth": 0.02}, None)
    assert large["score"]["mean"] == pytest.approx(statistics.mean(scores["eth=0.02"][:3]))
    interval = stats.ttest_rel(scores["eth=0.02"][:3], scores["eth=0.001"]).confidence_interval()
    assert (large["difference"]["low"], large["difference"]["high"]) == pytest.approx(interval)
    held = found["held_out"]
    assert (held["chosen"], held["markets"], found["markets"], found["setups_tried"]) == ("eth=0.02", 1, 3, 2)
    assert held["setups"][0]["score"] == {
        "mean": pytest.approx(scores["eth=0.02"][3]),
        "low": None,
        "high": None,
    }

    lines = list(csv.DictReader(io.StringIO(comparison_csv(found))))
    assert [line["part"] for line in lines] == ["sweep"] * 3 + ["held_out"] * 2
    assert float(lines[0]["difference_low"]) == pytest.approx(interval.low)
    drawn = ET.fromstring(chart(found))
    assert len(drawn.findall("{*}circle")) == 2 and "not a verdict" in "".join(drawn.itertext())
