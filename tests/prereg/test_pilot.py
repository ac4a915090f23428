import math

import pytest

from prereg import outcomes
from prereg.evidence import fewest_windows
from prereg.pilot import pilot
from prereg.sizing import sizings
from tests.support.history import History, Played
from tests.support.registrations import MONEY, registration
from tests.support.snapshots import add_snapshots


def sized(history, **terms):
    (sizing,) = sizings(registration(**terms), [])
    return pilot(sizing, history.connection, outcomes(history.connection))


def test_a_steady_pilot_needs_the_windows_that_arithmetic_gives_and_other_markets_are_left_out():
    history = History()
    history.window({"bot": ["9"]}, network="base")
    history.window({"bot": [Played("9", self_dealing=True)], "other": ["9"]})
    for _ in range(4):
        history.window({"bot": ["0.5"]})
    assert (sized(history)["windows"], sized(history)["power"]) == (4, [])
    history.window({"bot": ["0.5", "0.5"]})
    found = sized(history, windows=20, hypotheses=[MONEY | {"edge": "10%"}])
    as_played, with_edge = found["power"]
    assert (found["windows"], found["lead"]["mean"]) == (5, 0.5)
    assert (as_played["chance"], as_played["windows_range"]) == (1, [fewest_windows(0.5, 20)] * 2)
    assert (with_edge["chance"], with_edge["windows_needed"]) == (0, fewest_windows(0.1, 20))


def test_a_noisy_pilot_says_that_it_may_show_no_edge_at_all():
    history = History()
    for score in ("0.9", "-0.4", "0.5", "-0.3", "-0.2"):
        history.window({"bot": [score, score], "random": ["-0.1", "0"]})
    found = sized(history, hypotheses=[{"id": "h", "question": "beats_random", "setup": "bot"}])
    assert found["lead"]["low"] < 0 < found["lead"]["mean"] == pytest.approx(0.15)
    soonest, latest = found["power"][0]["windows_range"]
    assert (soonest is not None, latest) == (True, None)


def test_picks_are_sized_from_the_snapshots_of_the_windows_that_have_them():
    history = History()
    history.window({"bot": ["0", "0"]})
    for _ in range(5):
        add_snapshots(history, history.window({"bot": ["0", "0"]}), [[1.1, 0.9] + [1] * 8] * 2)
    found = sized(history, hypotheses=[{"id": "h", "question": "picks_well", "setup": "bot"}])
    (as_played,) = found["power"]
    assert (found["windows"], found["lead"]["mean"]) == (5, pytest.approx(0.2, abs=0.03))
    assert as_played["windows_needed"] == math.ceil(fewest_windows(0.1, 20) / 2)
