"""Kinds of market stay apart, and recordings confirm a claim only on a schedule fixed before them."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest

from prereg import independent, outcomes, windows
from referee.core.rules import Rules
from referee.store.published import published
from reports.boards import boards
from tests.support.history import History
from tests.support.registrations import Frozen

HOUR = timedelta(hours=1)
PAST, FUTURE = datetime(2026, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
RUNS = {"bot": ["0.1"], "random": ["0"]}
INVENTED = {"network": "sandbox", "sandbox": True, "profile": None}
RECORDED_TEST = {"sandbox": True, "virtual": True, "market_kind": "recorded"}


def recorded(opens_at, chain_id=1, **columns):
    """The columns of a window that was played on the recording of an hour, once the hour was over."""
    recording = {
        "sha256": f"{chain_id} {opens_at}",
        "chain_id": chain_id,
        "opens_at": opens_at.isoformat(),
        "ends_at": (opens_at + HOUR).isoformat(),
        "first_block": 1,
        "last_block": 2,
    }
    usual = {"sandbox": True, "profile": None, "clock": "virtual", "scheduled_at": opens_at + HOUR}
    return usual | {"market_kind": "recorded", "recording": recording} | columns


def scheduled(history, start):
    return Frozen(history, **RECORDED_TEST, recordings={"chain_id": 1, "start": start, "every_s": 3600})


def test_each_kind_has_its_own_board_and_windows_of_format_1_keep_their_boards_ids():
    history = History()
    history.window(RUNS, **INVENTED)
    history.window(RUNS, **INVENTED, market_kind="invented")
    history.window(RUNS, **INVENTED, market_kind="shared")
    history.window(RUNS, **recorded(PAST, masked=True))
    history.window(RUNS, **recorded(PAST))
    history.window(RUNS)
    history.window(RUNS, market_kind="live")
    with published(history.connection) as public:
        found = boards(public, outcomes(public.connection))

    assert [(board["market_kind"], board["masked"], board["windows"]) for board in found[:1] + found[3:]] == [
        ("live", False, 2),
        ("invented", False, 2),
        ("shared", False, 1),
    ]
    assert {(board["market_kind"], board["masked"]) for board in found[1:3]} == {
        ("recorded", False),
        ("recorded", True),
    }
    assert len({board["id"] for board in found}) == 5

    def released_id(word, network, sandbox):
        named = json.dumps([network, sandbox, Rules().sha256, None])
        return f"{word}-{hashlib.sha256(named.encode()).hexdigest()[:16]}"

    assert found[0]["id"] == released_id("live", "robinhood", False)
    assert found[3]["id"] == released_id("sandbox", "sandbox", True)


def test_recordings_of_overlapping_times_count_once_whatever_their_hashes_and_seeds():
    history = History()
    for columns in (recorded(PAST), recorded(PAST - HOUR / 2), recorded(PAST + HOUR), recorded(PAST, 2)):
        history.window(RUNS, **columns, seed=7)
    assert [window.window_id for window in independent(windows(history.connection))] == ["w1", "w3", "w4"]


def test_the_public_does_not_learn_an_open_windows_recording():
    history = History()
    history.window(RUNS, **recorded(PAST, masked=True), state="running")
    with published(history.connection) as public:
        (row,) = public.rows("windows")
    assert (row["market_kind"], row["masked"], row["recording"]) == ("recorded", True, None)


@pytest.mark.parametrize(
    ("start", "why"), [(FUTURE, None), (PAST, "its first recording begins before the freeze")]
)
def test_a_schedule_confirms_a_claim_only_if_it_begins_after_the_freeze(start, why):
    test = scheduled(History(), start)
    for index in range(6):
        test.play("1", **recorded(start + index * HOUR))
    verdict = test.verdict()
    assert (verdict["status"], verdict["hypotheses"][0]["exploratory"]) == ("supported", why)
    assert "6 windows on recorded markets" in verdict["sentence"]


def test_listed_recordings_are_exploratory_and_cost_a_later_schedule_no_try():
    history = History()
    played = [recorded(PAST + index * HOUR) for index in range(10)]
    rehearsal = Frozen(history, **RECORDED_TEST, markets=[one["recording"]["sha256"] for one in played])
    for columns in played[:6]:
        rehearsal.play("1", **columns)
    assert rehearsal.verdict()["sentence"].startswith(
        "Exploratory, because its recordings were made before the freeze; supported"
    )
    assert scheduled(history, FUTURE).verdict()["hypotheses"][0]["attempt"] == 1


@pytest.mark.parametrize(
    ("columns", "differs"),
    [
        (recorded(FUTURE + HOUR), "market"),
        (recorded(FUTURE, chain_id=2), "market"),
        (recorded(FUTURE, scheduled_at=FUTURE), "market"),
        (recorded(FUTURE, masked=True), "mask"),
        (recorded(FUTURE, market_kind="invented"), "network"),
        ({}, "network and market"),
    ],
)
def test_a_window_off_the_schedule_compromises_the_test(columns, differs):
    test = scheduled(History(), FUTURE)
    test.play("1", **columns)
    assert test.verdict()["faults"] == [f"window w1 differs from the registration in its {differs}"]


def test_moving_the_schedule_makes_the_result_exploratory():
    test = scheduled(History(), FUTURE)
    test.deviate(recordings={"chain_id": 1, "start": FUTURE + HOUR, "every_s": 3600})
    assert test.verdict()["hypotheses"][0]["exploratory"] == "its outcome changed after the freeze"
