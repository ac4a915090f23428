"""Windows and registered tests on recordings, from their files to results that verify."""

import asyncio
import json
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from chain.recording import Recording, write_recording
from chain.recording.model import RecordedMarket, RecordedPool, RecordedToken, Source
from chain.values import Pool
from chain.venues import PoolEvent, PoolState
from referee.core.errors import InputError
from referee.exam import exam_plan, network_of
from referee.home import Home
from referee.plan import read_plan
from referee.recordings import RecordingFile
from referee.registered.file import read_draft
from referee.registered.lookup import report
from referee.registered.registrar import deviate_test, freeze_test, look_up
from referee.registered.scheduler import NO_RECORDING, advance
from referee.store.tables import FillRow, PlanRow, WindowRow
from referee.verify.audit import Audit
from referee.verify.node import Nodes
from referee.window import schedule
from referee.wiring import open_referee
from tests.support.commands import referee, referee_json
from tests.support.planted import market as script
from tests.support.recordings import day_path
from tests.support.windows import Functions, Played, address, buy, plan_for, play, referee_with

NOON = int(datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp())
KNOWN, UNKNOWN, WETH, STABLE = (f"0x{digit * 40}" for digit in "1289")
ETH = 10**18


def record(path, start=NOON, seconds=180, **source):
    """Two V2 pools of 10 ETH, each bought once before the start. One token's taxes are not known."""
    plain = {"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True}
    tokens = [
        RecordedToken(address=KNOWN, symbol="KNOWN", name="Known", decimals=18, **plain),
        RecordedToken(address=UNKNOWN, symbol="OTHER", name="Other", decimals=18),
        RecordedToken(address=WETH, symbol="WETH", name="Wrapped Ether", decimals=18, **plain),
    ]
    opening = PoolState(fee=3000, reserve0=1000 * ETH, reserve1=10 * ETH)
    pools = [Pool(f"0x{'a' * 39}{n}", "v2", token, WETH, 3000) for n, token in enumerate((KNOWN, UNKNOWN))]
    out = 1000 * ETH * 997 // (10_000 + 997)
    events = [
        PoolEvent(pool.id, "v2", "swap", 5, n, start - 60, -out, ETH, 1000 * ETH - out, 11 * ETH)
        for n, pool in enumerate(pools)
    ]
    market = RecordedMarket(
        source=Source(**{"network": "base", "chain_id": 8453, "first_block": 1, "last_block": 9} | source),
        history_start=start - 600,
        start=start,
        end=start + seconds,
        weth=WETH,
        stable=STABLE,
        tokens=tokens,
        pools=[RecordedPool(pool=pool, opening=opening) for pool in pools],
    )
    path.parent.mkdir(exist_ok=True)
    write_recording(Recording(market, events), path)
    return path


@pytest.fixture
def folder(tmp_path):
    """`day/` has three recordings, an hour apart, among files that are no markets."""
    for hour in range(3):
        record(tmp_path / f"day/{hour}.recording.gz", NOON + 3600 * hour)
    for other in (".DS_Store", "notes.txt"):
        (tmp_path / "day" / other).write_text("x")
    (tmp_path / "script.json").write_text(json.dumps(script(0)))
    return tmp_path


def written(folder, **keys):
    (folder / "file.yaml").write_text(json.dumps({"network": "sandbox", "random_traders": 2} | keys))
    return folder / "file.yaml"


def registration(folder, **keys):
    claim = {"id": "wins", "question": "beats_random", "setup": "hold", "exploratory": False}
    study = {"title": "T", "bots": [{"harness": "hold", "copies": 2}], "hypotheses": [claim], "windows": 3}
    return written(folder, **study | keys)


def test_a_folder_gives_a_window_for_each_recording_as_long_as_the_recording(folder):
    plan = read_plan(written(folder, markets="day"))
    assert (plan.repeat.times, plan.rules.duration.total_seconds()) == (3, 180)
    assert [plan.market_of(n).opens_at.hour for n in range(3)] == [12, 13, 14]
    assert len(read_plan(written(folder, markets="day", repeat=2)).markets) == 2
    mixed = read_plan(written(folder, markets=["script.json", "day/1.recording.gz"], duration="1m"))
    assert type(mixed).from_json(mixed.model_dump(mode="json")) == mixed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"markets": "day", "duration": "4m"}, r"`duration` is 4m, and \S+0.recording.gz lasts 3m"),
        ({"markets": "day", "start": "2026-03-02T12:00Z"}, "opens at 2026-03-01 12:00:00 UTC"),
        ({"markets": "day", "clock": "wall"}, "plays on the virtual clock"),
        ({"markets": "day", "network": "base"}, "need `network: sandbox`"),
        ({"markets": "day", "repeat": 4}, "4 windows need as many `markets`, got 3"),
        ({"markets": "day", "market": "script.json"}, "keep one"),
        ({"market": "day"}, "holds 3 markets; write `markets`"),
        ({"market": "gone.recording.gz"}, "cannot read .*gone.recording.gz"),
        ({"market": "script.json", "mask": True}, "`mask` is for recordings"),
    ],
)
def test_a_window_that_does_not_fit_its_markets_is_refused(folder, keys, message):
    with pytest.raises(InputError, match=message):
        read_plan(written(folder, **keys))


async def test_a_recording_that_is_cut_short_schedules_nothing(folder):
    plan, path = read_plan(written(folder, markets="day")), folder / "day/2.recording.gz"
    path.write_bytes(path.read_bytes()[:-20])
    async with open_referee(Home(folder / "home")) as own:
        with pytest.raises(InputError, match="is cut short"):
            await own.start(plan)
        assert await own.store.select(WindowRow, "true") == []


async def test_each_window_of_a_series_opens_at_its_recordings_date_and_a_sandboxs_is_invented(folder):
    record(folder / "day/3.recording.gz", NOON - 3600, sandbox=True)
    plan = read_plan(written(folder, markets=["day/1.recording.gz", "day/3.recording.gz"]))
    async with open_referee(Home(folder / "home")) as own:
        first = await own.start(plan, play=False)
        second = await schedule(own.store, plan, first.planned_at, after=first)
    assert [(row.planned_at.timestamp(), row.network, row.market_kind) for row in (first, second)] == [
        (NOON + 3600, "base", "recorded"),
        (NOON - 3600, "sandbox", "invented"),
    ]


async def test_a_masked_window_resumes_from_a_backup_flags_unknown_tokens_and_verifies(tmp_path):
    file, home, stopped = record(tmp_path / "noon.recording.gz"), tmp_path / "home", asyncio.Event()

    def buyer(place):
        async def bot(turn):
            if turn["turn"] == 2 and not stopped.is_set():
                stopped.set()
                await asyncio.Event().wait()
            token = sorted(one["address"] for one in turn["tokens"])[place]
            return {"orders": [buy(token=token)]}

        return bot

    runner = Functions({"first": buyer(0), "second": buyer(1)})
    plan = plan_for(runner.bots, markets=[RecordingFile.read(file)], mask=True)
    async with referee_with(home, runner) as own:
        row = await own.start(plan)
        await stopped.wait()
    file = file.rename(tmp_path / "moved.gz")
    referee("backup", tmp_path / "backup", "--home", home)
    home = tmp_path / "backup"
    async with referee_with(home, runner) as own:
        await own.resume()
        assert (await own.wait(row.window_id)).state == "closed"
    played = Played(Home(home), row.window_id, runner.seen)

    seen = json.dumps(runner.seen)
    assert not [word for word in (KNOWN, UNKNOWN, "KNOWN", "Other", "2026-03-01") if word in seen]
    assert len(json.dumps(played.rows(PlanRow)[0].plan["markets"])) < 600
    assert sorted("unknown_behaviour" in run["flags"] for run in played.result["runs"]) == [False, True]
    # The pool has 11 ETH after its one recorded swap, and takes 0.3%.
    held = 1000 * ETH - 1000 * ETH * 997 // 10_997
    fills = played.rows(FillRow, "first")
    assert fills[0].amount_out == held * 997 * 10**16 // (11 * ETH * 1000 + 997 * 10**16)

    export = tmp_path / "run.json"
    document = referee_json("export", fills[0].run_id, "--home", home)
    export.write_text(json.dumps(document))
    assert (document["market_kind"], document["masked"], document["network"]) == ("recorded", True, "base")
    assert str(tmp_path) not in export.read_text()
    elsewhere = ("verify", export, "--rpc", "sandbox", "--home", tmp_path / "other")
    assert "give its file with `--recording`" in referee(*elsewhere, code=1).stderr
    checked = referee_json(*elsewhere, "--recording", file)["fills"]
    assert [(one["check"], one["ok"]) for one in checked] == [("simulated", True)] * len(fills)

    referee("report", "--home", home, "--out", tmp_path / "site")
    page = (tmp_path / "site/index.html").read_text()
    assert "<b>Recorded.</b>" in page
    assert "recorded, masked" in page
    assert "invented" not in page


async def test_a_run_is_flagged_if_its_token_stops_being_acted_out_exactly_after_its_buy(tmp_path):
    def bot(turn):
        token = address(turn, "KNOWN")
        if turn["turn"] == 3:
            own.contexts[row.window_id].access.unknown_tokens[token] = "its pool broke"
        return {"orders": [buy(token=token)] * (turn["turn"] == 1)}

    runner = Functions({"bot": bot})
    plan = plan_for(runner.bots, markets=[RecordingFile.read(record(tmp_path / "noon.gz"))])
    async with referee_with(tmp_path / "home", runner) as own:
        row = await own.start(plan)
        await own.wait(row.window_id)
    played = Played(Home(tmp_path / "home"), row.window_id, runner.seen)
    assert [fill.flags.count("unknown_behaviour") for fill in played.rows(FillRow)] == [0]
    assert "unknown_behaviour" in played.run("bot")["flags"]
    assert [one["message"].split(": ")[1] for one in played.result["incidents"]] == ["its pool broke"]
    assert runner.seen["bot"][0]["time"].startswith("2026-03-01T12:00:00")


async def test_a_bot_is_not_told_that_a_token_of_unknown_taxes_has_none(tmp_path):
    told = {}

    async def bot(turn, tools):
        for token in (KNOWN, UNKNOWN):
            told[token] = await tools.call("token_detail", {"token": token})
        return {"orders": [buy(token=UNKNOWN)]}

    file = RecordingFile.read(record(tmp_path / "noon.gz"))
    played = await play(tmp_path / "home", {"bot": bot}, turns=1, market=None, markets=[file])
    keys = ("sellable", "buy_tax_bps", "sell_tax_bps")
    assert [[told[token][key] for key in keys] for token in (KNOWN, UNKNOWN)] == [[True, 0, 0], [None] * 3]
    (incident,) = played.result["incidents"]
    assert "does not know its taxes" in incident["message"] and "caveat" in told[UNKNOWN]


async def test_an_entrants_pass_on_the_sandbox_holds_for_a_window_on_a_recording(folder):
    plan = read_plan(written(folder, market="day/0.recording.gz", bots=["hold"]))
    async with open_referee(Home(folder / "home")) as own:
        window, sitting = [
            await own.start(one, play=False) for one in (plan, exam_plan(plan, plan.entries[0]))
        ]
    assert (window.network, sitting.recording) == ("base", None)
    assert network_of(window) == network_of(sitting)


async def test_verifying_compares_what_a_window_says_of_its_recording_with_the_file(folder):
    async with open_referee(Home(folder / "home")) as own:
        row = await own.start(read_plan(written(folder, market="day/0.recording.gz")), play=False)
    nodes, audit = Nodes(["sandbox"], [folder / "day"]), Audit("home", "")
    nodes.check_recording(row, audit)
    assert audit.ok
    nodes.check_recording(replace(row, recording=row.recording | {"opens_at": "2030-01-01T00:00:00Z"}), audit)
    assert [failure.message[:14] for failure in audit.failures] == ["`recording` is"]


def test_a_registration_lists_its_recordings_by_hash_and_keeps_to_one_kind_and_network(folder):
    terms = read_draft(registration(folder, markets="day", mask=True)).registration
    assert (terms.kind, terms.network, terms.masked) == ("recorded", "base", True)
    assert terms.markets == [RecordingFile.read(folder / f"day/{n}.recording.gz").sha256 for n in range(3)]
    record(folder / "late.gz", NOON + 60)
    record(folder / "else.gz", NOON - 3600, network="robinhood", chain_id=4663)
    for other, message in {"script.json": "not both", "late.gz": "overlap", "else.gz": "networks"}.items():
        with pytest.raises(InputError, match=message):
            read_draft(registration(folder, markets=["day", other]))


async def test_a_scheduled_test_plays_only_the_recording_that_is_due_and_is_not_exploratory(folder):
    async with open_referee(Home(folder / "home")) as own:
        start = int(time.time()) + 4
        due = {"network": "base", "start": datetime.fromtimestamp(start, UTC).isoformat()}
        rules = {"duration": "1s", "landing_delay": "0s", "research_time": 0}
        path = registration(folder, markets="day", recordings=due, rules=rules, windows=20)
        test = (await freeze_test(own, str(path)))["test"]
        assert "is not over" in (await advance(own, test)).reasons[1]
        await asyncio.sleep(start + 1.1 - time.time())
        reason, detail = (await advance(own, test)).reasons
        assert (reason, "has no recording from" in detail) == (NO_RECORDING, True)

        record(folder / "day/due.recording.gz", start)
        await own.wait((await advance(own, test)).window)
        verdict = report(await look_up(own, test))
        assert (verdict["windows"]["counted"], verdict["faults"], verdict["file_changes"]) == (1, [], [])
        assert (verdict["market_kind"], verdict["exploratory"]) == ("recorded", False)

        registration(folder, rules=rules, windows=20)
        with pytest.raises(InputError, match="its kind of market"):
            await deviate_test(own, test, "to invented markets")


def test_two_commands_lead_from_a_real_days_logs_to_a_result_that_verifies(tmp_path):
    file, home = tmp_path / "hour.recording.gz", ("--home", tmp_path / "home")
    referee(
        "market",
        "record",
        "--logs",
        day_path(),
        "--from",
        "2024-01-05T02:00Z",
        "--duration",
        "20m",
        "--out",
        file,
    )
    result = referee_json("run", "--market", file, *home)
    assert (result["state"], result["network"], result["market_kind"]) == ("closed", "ethereum", "recorded")
    assert (result["opens_at"], result["duration"]) == ("2024-01-05T02:00:00Z", "20m")
    checked = referee_json("verify", "--rpc", "sandbox", *home)["fills"]
    assert len(checked) >= 20
    assert {(one["check"], one["ok"]) for one in checked} == {("simulated", True)}
