"""The question `picks_well` and the scores of forecasts, on made-up snapshots."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from pytest import approx

from prereg import outcomes, picks_gaming
from prereg.forecasts import score_forecasts
from prereg.picks_power import steps_of
from prereg.sizing import sizings
from prereg.snapshots import (
    Held,
    Interval,
    Snapshot,
    SnapshotQuote,
    interval_scores,
    intervals,
    read_snapshots,
)
from referee.cli.verdicts import print_verdict
from referee.core.rules import Rules
from tests.support.history import History
from tests.support.registrations import Frozen, entry, registration
from tests.support.snapshots import add_snapshots

PICKS = {"id": "picks", "question": "picks_well", "setup": "bot"}
DOUBLES = [[2, 1, 1, 1, 1]] * 6


@pytest.mark.parametrize(
    ("weights", "held", "peers", "scores"),
    [
        ([3, 1], [1.2, 0.8], [1.2, 0.8, 1, 1, 1.1], (0.1, 0.08)),
        ([], [], [1, 1, 1, 1, 1], (0, 0)),
        ([1], [0], [0, 1, 1, 1, 4], (-1, -1)),
        ([1], [2], [2, 1, 1, 1], (0, 0)),
    ],
)
def test_an_interval_has_the_published_scores(weights, held, peers, scores):
    assert interval_scores(weights, held, peers) == approx(scores)


def seeded_windows(edge):
    u, turns = 1, []
    for _ in range(240):
        turns.append([0.8 + 0.4 * (u := 48271 * u % 2147483647) / 2147483647 for _ in range(10)])
        turns[-1][0] += edge
    return [turns[at : at + 6] for at in range(0, 240, 6)]


@pytest.mark.parametrize(
    ("edge", "e_values", "p", "bounds", "first"),
    [
        (0, (0.826106, 0.788525), 1, (-0.020774, -0.021063), None),
        (0.03, (137.799, 66.9753), 0.0149309, (0.008936, 0.005661), 28),
    ],
)
def test_a_registered_test_gives_the_published_figures(edge, e_values, p, bounds, first):
    test = Frozen(History(), hypotheses=[PICKS], windows=40, setups={"bot": entry("bot", copies=1)})
    for growths in seeded_windows(edge):
        add_snapshots(test.history, test.play(["-0.02"]), growths, copies=1)
    (found,) = test.verdict()["hypotheses"]
    assert (found["e_rise"], found["e_lead"], found["p"]) == approx((*e_values, p), rel=5e-6)
    assert (found["lower_bound"], found["lead_lower_bound"]) == approx(bounds, abs=1e-6)
    assert next((n for n, e in enumerate(found["e_path"], 1) if e >= 20), None) == first
    assert (found["intervals"], found["held_intervals"], found["share_held"]) == (240, 240, 0.5)
    assert found["status"] == ("supported" if first else "not_shown")
    assert ("This is not a profit: it made -2.00% a window" in found["sentence"]) == bool(first)


@pytest.mark.parametrize("turn", [[1.5] * 5, [1, 0.5, 0.5, 0.5, 0.5]], ids=["all rise", "the others fall"])
def test_neither_a_rise_alone_nor_a_lead_alone_passes(turn):
    test = Frozen(History(), hypotheses=[PICKS], windows=3)
    for _ in range(3):
        add_snapshots(test.history, test.play("0.1"), [turn] * 6)
    (found,) = test.verdict()["hypotheses"]
    assert max(found["e_rise"], found["e_lead"]) > 20
    assert (found["p"], found["status"]) == (1, "not_shown")


def test_a_lost_close_scores_a_total_loss_and_counts_as_missing(capsys):
    test = Frozen(History(), hypotheses=[PICKS], windows=2)
    add_snapshots(test.history, test.play("1"), DOUBLES)
    add_snapshots(test.history, test.play("1", late=True), DOUBLES, closed=False)
    verdict = test.verdict()
    (found,) = verdict["hypotheses"]
    assert (found["mean"], found["lead"]) == approx(((11 - 1) / 12, (11 * 0.8 - 1) / 12))
    assert (found["missing"], found["status"]) == ({"no_snapshot": 2}, "compromised")
    print_verdict(verdict | {"file_changes": []})
    assert "2 with no closing snapshot" in capsys.readouterr().out


def test_a_void_is_weighed_both_ways():
    test = Frozen(History(), hypotheses=[PICKS], windows=2)
    add_snapshots(test.history, test.play("0"), [[1] * 5] * 6)
    add_snapshots(test.history, window_id := test.play("1"), DOUBLES * 2)
    assert test.verdict()["status"] == "supported"
    test.history.record("void", window_id, target="window", reason="node fault")
    assert (test.verdict()["status"], test.verdict()["hypotheses"][0]["adjusted_p"]) == ("not_shown", 1)


def scored(books, *, starts=None, ends=None, stuck=(), stuck_at_start=(), before=None):
    """One interval among five flat peers, A to E. Each sells 100 units for 100 wei, unless it is given."""
    flat = dict.fromkeys("ABCDE", SnapshotQuote(100, 100, 1.0, True))
    earlier = Snapshot(1, before or {}, {}, {})
    start = Snapshot(2, books, flat | (starts or {}), {}, frozenset(stuck_at_start))
    end = Snapshot(3, {}, {}, flat | (ends or {}), frozenset(stuck), closing=True)
    return list(intervals([earlier, start, end], list(books)))[1]


def test_copies_holdings_are_added_and_weighted_by_their_start_quotes():
    books = {"r1": {"A": Held(100, 1), "X": Held(50, 1)}, "r2": {"A": Held(200, 1)}}
    ends = {"A": SnapshotQuote(100, 150, 1.5), "X": SnapshotQuote(100, 100, 1.0)}
    found = scored(books, starts={"X": SnapshotQuote(100, 200, 2.0)}, ends=ends)
    assert (found.rise, found.lead, found.held_wei) == approx((0.25, 1.25 - 5.5 / 5, 400))


def test_a_fee_that_decays_is_no_rise():
    starts, ends = {"A": SnapshotQuote(100, 50, 1.0, True)}, {"A": SnapshotQuote(100, 100, 1.0)}
    found = scored({"r": {"A": Held(100, 1)}}, starts=starts, ends=ends)
    assert (found.rise, found.lead) == approx((0, -0.2))


def test_an_unsellable_token_is_a_total_loss_once_and_then_has_no_weight():
    books, starts = {"r": {"A": Held(100, 1), "X": Held(7, 300)}}, {"X": SnapshotQuote(100, 0, 0.0)}
    assert scored(books, starts=starts) == Interval(-0.75, -0.75, 400)
    assert scored(books, starts=starts, before=books) == Interval(0, 0, 100)


def test_a_holding_that_its_own_wallet_cannot_sell_is_judged_at_the_end():
    books, ends = {"r": {"A": Held(100, 1)}}, {"A": SnapshotQuote(100, 200, 2.0)}
    assert scored(books, ends=ends, stuck_at_start="A").rise == 1
    assert scored(books, ends=ends, stuck="A").rise == -1
    assert scored(books, ends=ends, stuck_at_start="A", before=books) == Interval()


def test_forecasts_are_scored_against_the_base_rate_known_at_the_time():
    history, said = History(), {"0": 0.9, "1": 0.25, "unquoted": 0.5}
    for growths in ([2, 1, 0.5, 0.5, 0.5], [0.5, 2, 2, 2, 2]):
        add_snapshots(history, history.window({"bot": ["0"]}), [growths], copies=1, forecasts=said)
    add_snapshots(
        history, history.window({"bot": ["0"]}), DOUBLES[:1], copies=1, closed=False, forecasts=said
    )
    runs = outcomes(history.connection)
    snapshots = read_snapshots(history.connection, runs)
    found = score_forecasts([[run] for run in runs], snapshots)
    # The base rate is 1/2 in the first window, and (1 + 1) / (5 + 2) in the second.
    brier, base = (0.1**2 + 0.25**2 + 0.9**2 + 0.75**2) / 4, (0.25 + 0.25 + 4 / 49 + 25 / 49) / 4
    assert (found.scored, found.unscored) == (4, 5)
    assert (found.brier, found.base_brier, found.skill) == approx((brier, base, 1 - brier / base))
    assert [(one.forecasts, one.mean_probability, one.share_rose) for one in found.calibration] == [
        (2, 0.25, 0.5),
        (2, 0.9, 0.5),
    ]
    assert score_forecasts([[run] for run in runs], replace(snapshots, forecasts={})) is None


@pytest.mark.parametrize("rules", [{"fills": "mined"}, {"tokens": {"count": 4}}])
def test_rules_under_which_picks_cannot_be_scored_are_refused(rules):
    with pytest.raises(ValidationError, match="picks"):
        registration(hypotheses=[PICKS], rules=Rules(**rules).model_dump(mode="json"))


def test_a_check_sizes_picks_by_the_turns_in_a_window():
    money = {"id": "money", "question": "makes_money", "setup": "bot"}
    picks, _ = sizings(registration(hypotheses=[PICKS | {"edge": "100%"}, money], windows=200), [], turns=1)
    # With one turn, and the edge in every window, the bankrolls grow by 1.1, 1.3, 1.6 and 2 a window.
    assert picks.fewest_windows == next(n for n in range(99) if (1.1**n + 1.3**n + 1.6**n + 2**n) / 4 >= 40)
    one, three = (power["windows_needed"] for power in picks.to_json()["power"])
    assert picks.fewest_windows <= min(one, three) <= max(one, three) < 20


def test_simulated_windows_have_the_same_steps_as_played_ones():
    held, peers = np.array([1.2, 0.0]), np.array([[1.0, 1.1], [1.0, 2.0]])
    played = steps_of([[Interval(0.2, 0.15), Interval(-1, -1)]])
    assert picks_gaming.window_steps(held, peers, 2) == approx(played)


def test_no_bot_without_information_passes_in_a_flat_market():
    rates = picks_gaming.bot_rates([0.0], tests=200, turns=12_000, looks=[200])
    assert max(rate for (rate,) in rates.values()) <= 0.05


def test_each_rule_stops_a_bot_that_passes_without_it():
    for name, both in picks_gaming.rule_cases(turns=12_000).items():
        without, with_it = (picks_gaming.pass_rates([steps], 100, 0, [300])[0] for steps in both)
        assert with_it <= 0.05, name
        assert without > 0.3 or name.endswith("US$100"), name
