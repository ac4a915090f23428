"""Files, freezes, pauses and schedules: all that comes before a window opens."""

import codecs
import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import rfc8785

import referee as package
from prereg.verdict import verdicts
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.home import Home
from referee.registered import lookup
from referee.registered.file import read_draft
from referee.registered.registrar import abandon_test, deviate_test, freeze_test, look_up
from referee.registered.scheduler import NOT_ADMITTED, UNREADABLE, advance, next_opening
from referee.store.tables import RecordRow, WindowRow
from referee.wiring import open_referee
from tests.support.history import START, History
from tests.support.planted import write_test
from tests.support.registrations import Frozen

LATER = {"clock": "wall", "start": "2099-01-01T00:00Z"}


@pytest.fixture
async def referee(tmp_path):
    async with open_referee(Home(tmp_path / "home")) as opened:
        yield opened


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


async def frozen(referee, folder, **changed):
    return (await freeze_test(referee, str(write_test(folder, **changed))))["test"]


async def public(referee):
    return json.dumps([record.body for record in await referee.store.select(RecordRow)])


def test_the_starter_passes_its_check_however_it_is_saved(tmp_path):
    write_test(tmp_path)
    text = (Path(package.__file__).parent / "starters/registration.yaml").read_text()
    text = text.replace("./my-bot", "./seer").replace("my-bot", "seer")
    (tmp_path / "plain.yaml").write_text(text)
    for old, new in {"4h": "240 min", "5%": "0.05", "makes_money": "Makes money", "\n": " \r\n"}.items():
        text = text.replace(old, new)
    (tmp_path / "windows.yaml").write_bytes(codecs.BOM_UTF8 + text.encode())
    plain, other = (read_draft(tmp_path / name).registration for name in ("plain.yaml", "windows.yaml"))
    assert plain.to_json() == other.to_json()
    assert (plain.rules["duration"], plain.every_s, lookup.refusals(plain, [])) == ("4h", 16_200, [])


@pytest.mark.parametrize(
    ("changed", "mend"),
    [
        ({"hypothesis": []}, "did you mean `hypotheses`"),
        ({"seed": 7}, "drawn at the freeze"),
        ({"market": "market0.json"}, "`markets`"),
        ({"every": "2m"}, "make it longer"),
        ({"end": "2099-01-01"}, "time zone"),
        ({"markets": ["market0.json"]}, "as many markets"),
        ({"network": "robinhood"}, "need `network: sandbox`"),
        (LATER | {"start": "2001-01-01T00:00Z"}, "in the past"),
        (LATER | {"end": "2099-01-01T00:03Z"}, "before the last of 3 windows"),
        ({"hypotheses": [{"id": "h", "question": "beats_random", "setup": "seer"}]}, "`windows` to 6"),
    ],
)
async def test_a_bad_registration_is_not_frozen(referee, tmp_path, changed, mend):
    with pytest.raises(InputError, match=mend):
        await frozen(referee, tmp_path, **changed)
    assert await referee.store.select(RecordRow) == []


async def test_the_hash_covers_the_record_and_the_secret_waits_for_the_end(referee, tmp_path):
    test = await frozen(referee, tmp_path)
    (record,) = await referee.store.select(RecordRow)
    document = record.body["registration"]
    assert hashlib.sha256(rfc8785.dumps(document)).hexdigest() == test
    assert await frozen(referee, tmp_path) == test
    before = await public(referee)
    secret = (await abandon_test(referee, test[:6], "no budget"))["secret"]
    assert hashlib.sha256(secret.encode()).hexdigest() == document["seed_commitment"]
    assert secret not in before
    assert (await advance(referee, test)).state == "ended"
    with pytest.raises(InputError, match="ended already"):
        await abandon_test(referee, test, "again")
    again = await frozen(referee, tmp_path)
    assert (await look_up(referee, str(tmp_path / "test.yaml"))).sha256 == again != test


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("seer/bot.py", "0.032", "0.031", "setups.seer.file_hashes.bot.py changed"),
        ("test.yaml", '"copies": 2', '"copies": 3', "setups.seer.copies changed from 2 to 3"),
        ("test.yaml", '"2m"', '"3m"', "rules.duration changed from 2m to 3m"),
        ("market1.json", "+43.1%", "+90%", "markets[1] changed"),
        ("seer/harness.yaml", "kind", "knid", UNREADABLE),
    ],
)
async def test_an_edit_pauses_the_test_until_it_is_undone(referee, tmp_path, name, old, new, said):
    test = await frozen(referee, tmp_path, **LATER)
    edit(tmp_path / name, old, new)
    for _ in range(2):
        step = await advance(referee, test)
    assert step.state == "paused"
    assert said in "\n".join(step.reasons)
    assert lookup.report(await look_up(referee, test))["file_changes"]
    with pytest.raises(InputError):
        await freeze_test(referee, str(tmp_path / "test.yaml"))
    edit(tmp_path / name, new, old)
    assert (await advance(referee, test)).opens_at == datetime(2099, 1, 1, tzinfo=UTC)
    assert [row.kind for row in await referee.store.select(RecordRow)] == [
        "freeze",
        "test_paused",
        "test_resumed",
    ]
    assert str(tmp_path) not in await public(referee)


async def test_a_deviation_takes_the_edit_on_and_is_judged_by_what_changed(referee, tmp_path):
    test = await frozen(referee, tmp_path, **LATER)
    moved = (tmp_path / "test.yaml").rename(tmp_path / "moved.yaml")
    edit(moved, "A planted edge", "A better title")
    assert not (await deviate_test(referee, test, "renamed", file=str(moved)))["exploratory"]
    edit(tmp_path / "seer/bot.py", "0.032", "0.031")
    found = await deviate_test(referee, test, "only a typo", author="B")
    assert found["exploratory"]
    assert found["deviations"][1].items() >= {"author": "B", "windows_seen": 0, "affects": ["setup"]}.items()
    assert (await advance(referee, test)).state == "waiting"
    write_test(tmp_path, network="robinhood", markets=[]).rename(moved)
    with pytest.raises(InputError, match="keeps its `network`"):
        await deviate_test(referee, test, "going live")


async def test_a_failed_check_pauses_and_spends_no_window(referee, tmp_path):
    async def shut(*_):
        raise InputError("the node at /private/place is down")

    referee.admission_checks.append(shut)
    step = await advance(referee, await frozen(referee, tmp_path))
    assert step.reasons == [NOT_ADMITTED, "the node at /private/place is down"]
    assert "/private/place" not in await public(referee)
    assert await referee.store.select(WindowRow) == []


async def test_a_test_ends_when_no_opening_is_left_before_its_end(referee, tmp_path):
    test = await frozen(referee, tmp_path, **LATER)
    write_test(tmp_path, **LATER, end="2098-01-01T00:00Z")
    await deviate_test(referee, test, "out of time")
    assert (await advance(referee, test)).state == "ended"
    assert (await look_up(referee, test)).verdict.status == "not_shown"


@pytest.mark.parametrize(("now_min", "opens_min"), [(0, 120), (99, 120), (100, 180), (400, 480)])
def test_openings_keep_to_the_grid_and_leave_time_for_research(now_min, opens_min):
    history = History()
    Frozen(history).play("0", opens_at=START + timedelta(hours=1))
    sample = verdicts(history.connection)[0].sample
    found = next_opening(sample, Rules(), START + timedelta(minutes=now_min))
    assert found == START + timedelta(minutes=opens_min)
