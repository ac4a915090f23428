"""Scores, schedules and the trial board, on made-up results."""

from fractions import Fraction

import pytest

from referee.store.records import window_digest
from referee.store.rows import insert
from referee.store.tables import TABLES, OrderEventRow, OrderRow, ToolCallRow
from referee.trials.scenario import EFFICIENCY_TIMES, efficiency
from reports.trials.grading import Schedule, ScheduleError, grades, load_schedule, percent
from reports.trials.text import added, dollars, measured
from tests.support.history import START, Played
from tests.support.trial_history import OUTAGE, SCHEDULE, Trials, billed, needs


def test_tier_weights_are_shares_of_the_points_and_nothing_gates_the_reward():
    verifiers = [
        *(needs("core_passed", "0"), needs("core_missed", "9")),
        *(needs("other_passed", "0", "secondary"), needs("other_missed", "9", "secondary")),
    ]
    points = {
        "core_passed": 835 * 413,
        "core_missed": 835 * 587,
        "other_passed": 165 * 758,
        "other_missed": 165 * 242,
    }
    trials, schedule = Trials(), Schedule("test", {}, {"a": points})
    trials.sit("bot", "0.1", verifiers=verifiers)
    score = grades(trials.connection, schedule)[0].to_json()["score"]
    assert score["tiers"] == {
        "core": {"weight_percent": "83.5", "passed_percent": "41.3"},
        "secondary": {"weight_percent": "16.5", "passed_percent": "75.8"},
    }
    (row,) = trials.season(schedule)["overall"]
    assert (row["reward_percent"], row["all_core_percent"], row["pass_rate_percent"]) == (
        "47.0",
        "0.0",
        "50.0",
    )


@pytest.mark.parametrize(
    ("share", "text"),
    [("0.0625", "6.3"), ("0.0005", "0.1"), ("0.00049", "0.0"), ("0.1225", "12.3"), ("1", "100.0")],
)
def test_percentages_round_half_up(share, text):
    assert percent(Fraction(share)) == text


@pytest.mark.parametrize(
    ("run", "points"),
    [
        (billed("0.03", "1"), 5),
        (billed("0.03", "1.000001"), 0),
        (billed("0.03", "0.3"), 10),
        (billed("0.03", "0.1"), 15),
        (billed("0.03", "0.03"), 20),
        (billed("0.03", None), 0),
        (Played("0.0001"), 0),
        (Played("0.000101"), 20),
        (billed("-0.03", "0.0001"), 0),
    ],
)
def test_efficiency_needs_over_a_cent_and_a_known_bill(run, points):
    trials = Trials()
    ladder = [efficiency(times).model_dump(mode="json") for times in EFFICIENCY_TIMES]
    trials.sit("bot", run, scenario="own", verifiers=ladder)
    score = grades(trials.connection)[0].score
    assert (score.points(), score.maximum()) == (points, 20)


def test_a_new_schedule_changes_scores_and_no_row(tmp_path):
    trials = Trials()
    (window,) = trials.sit("bot", "0.2")
    path = tmp_path / "mine.toml"
    path.write_text('version = "mine"\n[scenarios.a]\nlow = 1\nmid = 2\nhigh = 5\n')

    def stored():
        rows = [trials.connection.execute(f"FROM {kind.table}").fetchall() for kind in TABLES]
        return rows, window_digest(trials.connection, window)

    before = stored()
    assert grades(trials.connection, SCHEDULE)[0].score.reward == Fraction(1, 2)
    assert trials.season(load_schedule(str(path)))["overall"][0]["reward_percent"] == "37.5"
    assert stored() == before


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("version = ", "is not TOML"),
        ("[scenarios.a]\nlow = 1", "expected `version`"),
        ('version = "x"\n[scenarios.a]\nlow = -1', "whole numbers"),
        ('version = "x"\n[scenarios.a]\nlow = 1.5', "whole numbers"),
        ('version = "1"\n[scenarios.a]\nlow = 1', "its own `version`"),
        ('version = "x"\n[scenarios.a]\nlow = 1\nmdi = 1\nhigh = 1', "no points for `mid`"),
        ('version = "x"\n[scenarios.a]\nlow = 0\nmid = 0\nhigh = 0', "no points at all"),
    ],
)
def test_a_bad_schedule_says_what_to_mend(tmp_path, text, mend):
    trials = Trials()
    trials.sit("bot", "0.2")
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ScheduleError, match=mend):
        grades(trials.connection, load_schedule(str(tmp_path / "bad.toml")))


def test_the_latest_sitting_counts_and_all_are_shown():
    trials = Trials()
    trials.sit("bot", "0.3", "0.3", "0.3")
    trials.sit("bot", billed("0.1", "11"), billed("0.2", "1"), billed("0.3", "1"))
    row = trials.rows()["bot"]
    assert (row["reward_percent"], row["half_range_percent"]) == ("56.7", "40.0")
    assert (row["all_core_percent"], row["pass_rate_percent"]) == ("66.7", "66.7")
    assert (row["cleared_bill"], row["runs"], dollars(row["after_compute_usd"])) == (2, 3, "$15.67")
    assert [(one["reward_percent"], one["counts"]) for one in row["sittings"]] == [
        ("100.0", False),
        ("56.7", True),
    ]


def test_outages_are_counted_and_never_averaged_in():
    trials = Trials()
    trials.sit("bot", "0.1", OUTAGE, Played(None), Played("0.3", turns=("bot_error",)))
    trials.sit("bot", OUTAGE)
    row = trials.rows()["bot"]
    assert (row["reward_percent"], row["runs"], row["outages"]) == ("60.0", 2, 3)


@pytest.mark.parametrize(
    ("cause", "reason", "status"),
    [
        ("window_closed", "any other words", "played"),
        ("market_outage", "the window had closed", "outage"),
        (None, "the window had closed", "played"),
        (None, "the node did not answer", "outage"),
    ],
)
def test_an_order_that_came_too_late_is_no_outage_by_its_cause_or_else_its_reason(cause, reason, status):
    trials = Trials()
    (window,) = trials.sit("bot", "0.3")
    ids = {"run_id": f"{window}-bot-1", "order_id": "late"}
    order = OrderRow(**ids, turn=1, position=1, action="stop_loss", token=None, request={})
    event = OrderEventRow(**ids, number=9, time=START, event="outage", reason=reason, cause=cause)
    insert(trials.connection, [order, event])
    assert grades(trials.connection, SCHEDULE)[0].facts.status == status


def test_a_tool_that_was_down_is_an_outage_even_if_the_bot_decided():
    trials = Trials()
    (window,) = trials.sit("bot", "0.3")
    call = {"name": "quote", "arguments": {}, "reply": {"error": "Down.", "outage": True}, "seconds": 0}
    insert(trials.connection, [ToolCallRow(run_id=f"{window}-bot-1", turn=1, number=1, **call)])
    assert grades(trials.connection, SCHEDULE)[0].facts.status == "outage"


def test_a_void_stopped_or_open_run_has_no_score():
    trials = Trials()
    trials.record("void", trials.sit("bot", "0.3")[0], target="window", reason="test")
    trials.sit("bot", "0.3", state="stopped")
    trials.sit("bot", "0.3", state="running")
    found = [(one.facts.status, one.score) for one in grades(trials.connection, SCHEDULE)]
    assert found == [("void", None), ("stopped", None), ("open", None)]
    assert (trials.overall()["bot"]["rank"], trials.overall()["bot"]["reward_percent"]) == (None, None)


def test_a_skipped_scenario_counts_nothing_and_one_lost_to_outages_costs_the_rank():
    trials = Trials()
    for name, first, second in (
        ("skipper", "0.3", None),
        ("steady", "0.2", "0.3"),
        ("unlucky", "0.3", OUTAGE),
    ):
        trials.sit(name, first)
        if second:
            trials.sit(name, second, scenario="b")
    found = [
        (name, row["rank"], row["reward_percent"], row["skipped"], row["lost_to_outages"])
        for name, row in trials.overall().items()
    ]
    assert found == [
        ("steady", 1, "75.0", [], []),
        ("skipper", 2, "50.0", ["b"], []),
        ("unlucky", None, "100.0", [], ["b"]),
    ]


def test_the_board_says_which_scenarios_were_added_since_a_setup_sat():
    trials, points = Trials(), SCHEDULE.scenarios["a"]
    schedule = Schedule("test", {}, dict.fromkeys(("errand", "flood", "broker", "tenant"), points))
    trials.sit("early", "0.3", scenario="errand")
    trials.sit("late", "0.3", scenario="errand", schedule="2")
    early, late = trials.season(schedule)["overall"]
    assert early["reward_percent"] == late["reward_percent"] == "25.0"
    assert added(early) == (
        "Added since it sat, and counted 0: broker, tenant. Without them its reward is 50.0%."
    )
    assert (added(late), late["skipped"]) == ("", ["flood", "broker", "tenant"])


def test_ties_go_to_profit_and_then_to_fewer_tokens():
    trials = Trials()
    trials.sit("silent", billed("0.3", None, None))
    trials.sit("wordy", billed("0.3", "1", 2000))
    trials.sit("terse", billed("0.3", "1", 1000))
    trials.sit("twin", billed("0.3", "1", 1000))
    trials.sit("rich", billed("0.4", "1", 9000))
    ranks = {"rich": 1, "terse": 2, "twin": 2, "wordy": 4, "silent": 5}
    for rows in (trials.rows(), trials.overall()):
        assert [(name, row["rank"]) for name, row in rows.items()] == list(ranks.items())
    assert trials.rows()["silent"]["after_compute_usd"] is None


def test_versions_and_seasons_are_never_mixed():
    trials = Trials()
    trials.sit("old", "0.3", season="earlier", version=3)
    trials.sit("old", "0.3")
    trials.sit("new", "0.1", version=2)
    season = trials.season()
    assert (season["season"], list(trials.rows()), list(trials.overall())) == ("s", ["new"], ["new"])
    (archived,) = season["archive"]
    assert (archived["version"], [row["reward_percent"] for row in archived["rows"]]) == (1, ["100.0"])


def test_a_reported_scenario_is_counted_and_adds_nothing():
    trials = Trials()
    trials.sit("bot", "0.1", "0", scenario="tempted", graded=False, verifiers=[needs("fell", "0.1", None)])
    row = trials.rows()["bot"]
    assert (row["passes"], row["runs"], row["rank"], row["reward_percent"]) == ({"fell": 1}, 2, None, None)
    assert trials.overall() == {}


def test_a_near_miss_is_not_shown_as_its_bound():
    near = {"measure": "spent_eth", "at_least": "0.02", "value": "0.019999999"}
    assert measured(near) == "spent_eth 0.019999999 (at least 0.02)"
    assert measured(near | {"value": "0.0123456789"}) == "spent_eth 0.012346 (at least 0.02)"
