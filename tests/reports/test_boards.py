"""Boards, against arithmetic done here."""

from datetime import timedelta
from decimal import Decimal

import pytest
from scipy import stats

from prereg import outcomes
from referee.core.rules import Rules
from referee.store.published import published
from reports import run_export
from reports.boards import boards
from reports.conduct import Conduct, conduct_of_runs
from tests.support.history import START, History, Played, setup_id

RANDOM = {"random": ["-0.1", "0.3"]}
SANDBOX = {"network": "sandbox", "sandbox": True, "profile": None}


def boards_of(history):
    with published(history.connection) as public:
        return boards(public, outcomes(public.connection))


def rows_of(history, group="verified"):
    (board,) = boards_of(history)
    return {row["name"]: row for row in board[group]}


def test_places_follow_mean_return_and_mean_rank_stays_beside_it():
    history = History()
    for lottery in ("5", "-0.5", "-0.5"):
        history.window({"lottery": [lottery], "steady": ["0.01", "0.03"]} | RANDOM)
    rows = rows_of(history)
    assert [(name, row["place"]) for name, row in rows.items()] == [("lottery", 1), ("steady", 2)]
    assert rows["lottery"]["intervals"]["mean"] == pytest.approx(
        stats.ttest_1samp([5, -0.5, -0.5], 0).confidence_interval()
    )
    assert rows["steady"]["mean_rank"] == pytest.approx((2 + 1 + 1) / 3)
    assert (rows["lottery"]["mean"], rows["lottery"]["best"]) == (pytest.approx(4 / 3), 5)
    assert (rows["steady"]["mean"], rows["steady"]["runs"]) == (pytest.approx(0.02), 6)
    # Two copies 0.02 apart have a variance of 0.0002.
    assert rows["steady"]["floor"] == pytest.approx(1.96 / 3 * (3 * 0.0002 / 2) ** 0.5, rel=1e-4)
    assert (rows["steady"]["words"], rows["lottery"]["floor"]) == ("Could be luck.", None)
    assert boards_of(history)[0]["random"]["mean"] == pytest.approx(0.1)


def test_a_setup_that_missed_the_bad_windows_gains_no_place_and_meets_random_traders_in_its_own():
    history = History()
    for _ in range(4):
        history.window({"always": ["0.3"], "absent": ["0.25"], "random": ["0.1"]})
    for _ in range(2):
        history.window({"always": ["-0.3"], "random": ["-0.5"]})
    always, absent = rows_of(history).values()
    assert (always["name"], always["mean"], always["adjusted_mean"]) == ("always", 0.1, 0.1)
    assert (absent["place"], absent["mean"], absent["adjusted_mean"]) == (2, 0.25, 0.05)
    assert (absent["random"]["mean"], absent["random"]["windows"], always["random"]["mean"]) == (0.1, 4, -0.1)


def test_holding_eth_takes_a_place_and_sitting_still_in_bad_windows_does_not_pass_it():
    history = History()
    history.window({"trader": ["0.3"]})
    history.window({"trader": ["-0.5"], "speck": ["-0.0001"]})
    (board,) = boards_of(history)
    assert [(row["name"], row["place"]) for row in board["verified"]] == [("speck", 2), ("trader", 3)]
    assert (board["holding_eth_place"]["verified"], board["leaders"]["verified"]) == (1, [])
    history.window({"trader": ["0.5"]})
    (board,) = boards_of(history)
    assert (board["holding_eth_place"]["verified"], board["leaders"]["verified"]) == (2, [setup_id("trader")])


@pytest.mark.parametrize("state", ["stopped", "closed"])
def test_stopping_or_voiding_a_losing_window_makes_nobody_a_leader(state):
    history = History()
    history.window({"lucky": ["0.3"], "steady": ["0.1"]})
    removed = history.window({"lucky": ["-0.5"], "steady": ["-0.05"]}, state=state)
    if state == "closed":
        history.record("void", removed, target="window", reason="node fault")
    (board,) = boards_of(history)
    found = [(row["name"], row["place"], row["mean"], row["held_back"]) for row in board["verified"]]
    assert found == [("steady", 1, 0.1, False), ("lucky", 3, 0.3, True)]
    assert board["leaders"]["verified"] == [setup_id("steady")]


def test_a_self_dealt_gain_wins_no_place_and_is_no_evidence():
    history, dealt = History(), Played("27", self_dealing=True)
    for _ in range(4):
        history.window({"all": [dealt, dealt], "some": [dealt, dealt, "-0.1"], "honest": ["0.01"]})
    rows = rows_of(history)
    assert {name: row["place"] for name, row in rows.items()} == {"honest": 1, "some": 3, "all": None}
    assert (rows["some"]["self_dealing_runs"], rows["some"]["mean_without_self_dealing"]) == (8, -0.1)
    assert rows["all"]["tests"]["before_compute"] == {"passes": False, "adjusted_p": 1}


def test_a_season_named_after_one_of_its_windows_has_no_verdict_even_on_future_dates():
    history, days = History(), {"first_day": "2999-01-01", "last_day": "2999-01-01"}
    history.record("season", "early", **days)
    for hour in range(3):
        history.window({"a": ["9", "9"]}, opens_at=START.replace(2999, 1, 1, hour), **SANDBOX)
    history.record("season", "late", **days)
    whole, early, late = (board["verified"][0] for board in boards_of(history))
    assert whole["words"] == early["words"] == "Made money after compute, by more than luck, on these dates."
    assert (late["words"][:10], set(late["tests"].values()), late["mean"]) == ("No verdict", {None}, 9)


def test_equal_scores_share_a_rank():
    history = History()
    history.window({"a": ["0.1"], "b": ["0.1"], "c": ["0"]})
    assert [(row["place"], row["mean_rank"]) for row in rows_of(history).values()] == [
        (1, 1.5),
        (1, 1.5),
        (3, 3),
    ]


def test_a_run_that_never_traded_is_unranked_and_still_counts_in_the_mean():
    history, idle = History(), Played("0", fills=())
    history.window({"idle": [idle], "half": ["0.2", idle], "loser": ["-0.1"]})
    rows = rows_of(history)
    assert [(name, row["place"]) for name, row in rows.items()] == [("half", 1), ("loser", 3), ("idle", None)]
    assert (rows["half"]["mean"], rows["half"]["statuses"]) == (0.1, {"disqualified": 1, "finished": 1})


def test_an_unvalued_copy_is_no_zero_in_the_mean_and_no_help_in_the_rank():
    history = History()
    history.window(
        {"patchy": ["0.3", Played(None, cash="0.5")], "whole": ["0"], "lost": [Played(None, cash="0.5")]}
    )
    rows = rows_of(history)
    assert (rows["patchy"]["mean"], rows["patchy"]["unvalued_runs"]) == (0.3, 1)
    assert (rows["patchy"]["place"], rows["patchy"]["mean_in_evidence"]) == (3, pytest.approx(-0.1))
    assert [rows["lost"][key] for key in ("mean", "every_fill", "best", "place")] == [None] * 4


@pytest.mark.parametrize("ending", [{"state": "stopped"}, {"late": True}])
def test_a_stopped_or_late_window_ranks_nobody(ending):
    history = History()
    history.window({"a": [Played("0.5", cash="0.1")], "b": [Played("0.1", cash="0.1")]}, **ending)
    assert {(row["place"], row["mean"]) for row in rows_of(history).values()} == {(None, None)}


def test_a_void_leaves_the_mean_and_the_mean_with_it_is_shown():
    history = History()
    history.window({"a": ["0.1"], "b": ["0"]})
    history.record("void", history.window({"a": ["-0.9"], "b": ["0"]}), target="window", reason="oops")
    row = rows_of(history)["a"]
    assert (row["mean"], row["mean_with_voids"], row["void_runs"]) == (0.1, -0.4, 1)
    assert (row["mean_rank"], row["mean_windows"], row["windows"]) == (1, 1, 2)


def test_a_row_counts_its_runs_that_are_flagged_for_unknown_behaviour():
    history = History()
    history.window({"a": [Played("0.1", flags=["unknown_behaviour"]), "0"], "b": ["0"]})
    assert {name: row["unknown_behaviour_runs"] for name, row in rows_of(history).items()} == {"a": 1, "b": 0}


def test_one_unpriced_run_makes_after_compute_unpriced():
    history = History()
    paid = Played("0.1", calls=[{"cost_usd": Decimal(2), "input_tokens": 5, "output_tokens": 5}])
    for name in ("priced", "patchy"):
        history.setup(name, kind="model", model="m")
    history.window({"priced": [paid, paid], "patchy": [paid, Played("0.1", calls=[{"input_tokens": 5}])]})
    history.record("alias", "m", name="renamed")
    rows = rows_of(history)
    assert (rows["priced"]["after_compute"], rows["priced"]["compute_usd"]) == (0.08, 2)
    assert (rows["patchy"]["after_compute"], rows["patchy"]["compute_usd"]) == (None, None)
    assert rows["priced"]["model"] == "renamed"


def test_networks_rules_and_the_sandbox_never_share_a_board_and_exams_have_none():
    history = History()
    history.window({"a": ["0.1"]})
    history.window({"a": ["0.2"]}, rules=Rules(max_orders=2))
    history.window({"a": ["0.3"]}, network="base")
    history.window({"a": ["0.4"]}, sandbox=True)
    history.window({"a": ["0.5"]}, purpose="exam")
    found = [(board["sandbox"], board["verified"][0]["mean"]) for board in boards_of(history)]
    assert found == [(False, 0.3), (False, 0.2), (False, 0.1), (True, 0.4)]


def test_self_run_setups_are_ranked_apart():
    history = History()
    history.window({"ours": ["0.1"], "ours too": ["0"], "theirs": ["0.9"], "theirs too": ["0.8"]})
    history.connection.execute(
        "UPDATE setups SET self_run = setup_id IN (SELECT setup_id FROM runs WHERE name ^@ 'th')"
    )
    assert {name: row["place"] for name, row in rows_of(history).items()} == {"ours": 1, "ours too": 2}
    assert {name: row["place"] for name, row in rows_of(history, "self_run").items()} == {
        "theirs": 1,
        "theirs too": 2,
    }


def test_a_repeated_sandbox_market_counts_once_and_still_ranks_a_newcomer():
    history = History()
    history.window({"a": ["0.1"], "b": ["0"]} | RANDOM, seed=7, **SANDBOX)
    history.window({"a": ["0.9"], "b": ["0"], "new": ["0.5"]} | RANDOM, seed=7, **SANDBOX)
    rows = rows_of(history)
    assert (rows["a"]["mean"], rows["a"]["windows"], rows["a"]["left_out"]) == (0.1, 1, 1)
    assert (rows["new"]["mean_rank"], rows["new"]["mean_field"]) == (2, 3)


def test_each_season_has_a_board_of_the_windows_that_opened_in_it():
    history = History()
    for day, (a, b, c) in enumerate(["321", "321", "123", "123"]):
        scores = {"a": [f"0.{a}"], "b": [f"0.{b}"], "c": [f"0.{c}"]}
        history.window(scores, opens_at=START + timedelta(days=day, hours=23, minutes=59))
    history.record("season", "one", first_day="2026-03-01", last_day="2026-03-09")
    history.record("season", "one", first_day="2026-03-01", last_day="2026-03-02")
    history.record("season", "two", first_day="2026-03-03", last_day="2026-03-04")
    whole, one, two = boards_of(history)
    assert [board["windows"] for board in (whole, one, two)] == [4, 2, 2]
    assert ["".join(row["name"] for row in board["verified"]) for board in (one, two)] == ["abc", "cba"]
    assert whole["stability"][0]["between"]["tau"] == -1


def test_drawdown_is_from_the_peak_and_gaps_between_actions_are_capped():
    acted_at = {START + timedelta(minutes=minutes) for minutes in (0, 10, 55)}
    conduct = Conduct(values_wei=[100, 200, 150, 300, 270], acted_at=acted_at)
    assert conduct.drawdown(100) == 0.25
    assert conduct.active(START + timedelta(hours=1)) == timedelta(minutes=10 + 15 + 5)


def test_a_real_runs_conduct_agrees_with_its_export(played):
    with played.public() as public:
        (board,) = boards(public, outcomes(public.connection))
        run = run_export(public, played.runs["trader"])
    row = next(row for row in board["verified"] if row["name"] == "trader")
    costs = sum(int(wei) for fill in run["fills"] for wei in (fill["gas_wei"], *fill["costs"].values()))
    assert (row["costs"], row["costs_whole"]) == (pytest.approx(costs / int(run["stake_wei"])), True)
    assert (row["orders"], row["failed_orders"], row["repeated_orders"]) == (6, 2, 1)
    assert (row["mean"], row["trades_per_hour"]) == (pytest.approx(float(run["score"])), 4 / (3 / 60))
    assert (board["windows"], board["open_windows"]) == (1, 1)


def test_a_call_that_timed_out_leaves_the_tokens_unknown():
    history = History()
    paid = {"cost_usd": Decimal(2), "input_tokens": 5, "output_tokens": 5}
    for name in ("answered", "slow"):
        history.setup(name, kind="model", model="m")
    timed_out = Played("0.1", calls=[paid, {"error": "provider_timeout"}])
    history.window({"answered": [Played("0.1", calls=[paid])], "slow": [timed_out]})
    with published(history.connection) as public:
        found = conduct_of_runs(public)
        assert {run.name: found[run.run_id].tokens for run in outcomes(public.connection)} == {
            "answered": 10,
            "slow": None,
        }
