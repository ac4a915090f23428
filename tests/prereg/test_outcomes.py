import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from prereg import independent, outcomes, windows
from referee.core.rules import Rules
from tests.support.history import STAKE, START, History, Played

PRIVATE = {"network": "sandbox", "sandbox": True, "profile": None, "opens_at": START}
PAID = {"input_tokens": 10, "output_tokens": 5, "cost_usd": Decimal("0.25"), "model_served": "m-0613"}


@pytest.fixture
def history():
    return History()


def test_scores_are_exact_and_compute_is_charged_at_the_opening_price(history):
    history.setup("bot", kind="model", model="openai:m")
    history.window({"bot": [Played("0.1", calls=[PAID, PAID])], "random": ["0"]})
    history.record("alias", "openai:m", name="first")
    history.record("alias", "openai:m", name="second")
    bot, control = outcomes(history.connection)
    assert (bot.score, bot.after_compute_score) == (Fraction(1, 10), Fraction(95, 1000))
    assert (control.score, control.compute_usd, control.after_compute_score) == (0, 0, 0)
    assert (
        bot.to_json().items()
        >= {
            "run": "w1-bot-1",
            "role": "bot",
            "copy": 1,
            "status": "finished",
            "stake_wei": str(STAKE),
            "final_wei": "44000000000000000",
            "compute_usd": "0.5",
            "compute_wei": "200000000000000",
            "after_compute_score": "0.095",
            "alias": "second",
            "served_models": ["m-0613"],
        }.items()
    )


@pytest.mark.parametrize(
    ("kind", "model", "run", "dollars"),
    [
        ("command", None, Played(), "0"),
        ("remote", None, Played(), None),
        ("remote", None, Played(calls=[PAID]), "0.25"),
        ("builtin", "m", Played(), "0"),
        ("command", None, Played(calls=[PAID]), "0.25"),
        ("command", None, Played(calls=[PAID], turns=["decided", "decided"]), None),
        ("command", "m", Played(), None),
        ("command", None, Played(calls=[{"error": "unreadable_usage", "self_reported": True}]), None),
        ("command", "m", Played(calls=[PAID], turns=["decided", "bot_error"]), None),
        ("command", "m", Played(calls=[PAID], turns=["decided", "market_outage"]), "0.25"),
        ("model", "m", Played(calls=[PAID, {"input_tokens": 9, "output_tokens": 9}]), None),
        ("model", "m", Played(calls=[PAID, {}]), None),
        ("model", "m", Played(calls=[PAID, {"error": "500", "cost_usd": Decimal(0)}]), "0.25"),
        ("model", "m", Played(calls=[PAID, {"error": "provider_timeout"}]), None),
        ("model", "m", Played(calls=[PAID, {"error": "truncated", "input_tokens": 9}]), None),
    ],
)
def test_unknown_compute_is_unpriced_and_never_free(history, kind, model, run, dollars):
    history.setup("bot", kind=kind, model=model)
    history.window({"bot": [run]})
    (found,) = outcomes(history.connection)
    assert found.to_json()["compute_usd"] == dollars
    assert (found.after_compute_score is None) == (dollars is None)


@pytest.mark.parametrize(
    ("run", "window", "status", "ranked"),
    [
        (Played(), {}, "finished", True),
        (Played(), {"late": True}, "finished", False),
        (Played(), {"state": "scheduled"}, "scheduled", False),
        (Played(), {"state": "running"}, "running", False),
        (Played(), {"state": "stopped"}, "stopped", False),
        (Played(), {"state": "skipped"}, "skipped", False),
        (Played(None, cash="0.5"), {}, "unvalued", False),
        (Played(marked=False), {}, "unvalued", False),
        (Played(fills=["reverted"]), {}, "disqualified", False),
        (Played(fills=[]), {"rules": Rules(must_trade=False)}, "finished", True),
        (Played(fills=[], turns=["bot_error"]), {}, "disqualified", False),
        (Played(fills=[], turns=["provider_outage", "decided", "decided"]), {}, "disqualified", False),
        (Played(fills=[], turns=["provider_outage", "decided"]), {}, "not_sat", False),
        (Played(fills=[], events=["outage"]), {}, "not_sat", False),
    ],
)
def test_status(history, run, window, status, ranked):
    history.window({"bot": [run]}, **window)
    (found,) = outcomes(history.connection)
    assert (found.status, found.ranked) == (status, ranked)
    assert (found.score is None) == (status in ("scheduled", "running", "skipped", "unvalued"))


def test_a_void_keeps_the_score_and_reaches_only_its_target(history):
    first, _ = history.window({"bot": ["0.1", "0.2"]}), history.window({"bot": ["0.3", "0.4"]})
    history.record("void", first, target="window", reason="bad node")
    history.record("void", "w2-bot-2", target="run", reason="cheated")
    found = outcomes(history.connection)
    assert [one.void_reason for one in found] == ["bad node", "bad node", None, "cheated"]
    assert (found[3].status, found[3].flags, found[3].score) == ("void", ("void",), Fraction(2, 5))


def test_runs_come_in_the_order_of_their_windows_and_can_be_picked(history):
    for _ in range(11):
        history.window({"b": ["0"], "a": ["0"]})
    everything = [one.run_id for one in outcomes(history.connection)]
    assert everything == [f"w{n}-{name}-1" for n in range(1, 12) for name in "ba"]
    assert [one.run_id for one in outcomes(history.connection, window_id="w2")] == ["w2-b-1", "w2-a-1"]
    assert [one.run_id for one in outcomes(history.connection, run_id="w3-a-1")] == ["w3-a-1"]
    assert outcomes(history.connection, run_id="nothing") == []


def counted(history):
    return [window.window_id for window in independent(windows(history.connection))]


def test_of_overlapping_windows_the_first_to_open_counts_even_when_void(history):
    for minutes in (30, 0, 60, 119):
        history.window({}, opens_at=START + timedelta(minutes=minutes))
    history.window({}, opens_at=START + timedelta(minutes=200), state="skipped")
    history.window({}, opens_at=START + timedelta(minutes=210))
    history.record("void", "w2", target="window", reason="it lost")
    assert counted(history) == ["w2", "w3", "w6"]


def test_private_sandboxes_count_once_by_seed_or_script_and_not_by_time(history):
    for seed in (7, 8, 7):
        history.window({}, seed=seed, **PRIVATE)
    history.window({}, seed=1, market={"seed": 1, "actions": [1]}, **PRIVATE)
    history.window({}, seed=2, market={"actions": [1], "seed": 2}, **PRIVATE)
    history.window({}, seed=3, market={"actions": [2]}, **PRIVATE)
    assert counted(history) == ["w1", "w2", "w4", "w6"]


def test_importing_the_package_loads_no_heavy_library():
    heavy = "{'numpy', 'scipy', 'pydantic', 'duckdb'}"
    subprocess.run(
        [sys.executable, "-c", f"import prereg, sys; assert not {heavy} & set(sys.modules)"], check=True
    )


def test_a_run_takes_the_impact_flags_of_its_fills(history):
    history.window({"a": [Played("0.1", flags=["partial", "tax_may_be_sold", "impact_may_spread"]), "0"]})
    flagged, plain = outcomes(history.connection)
    assert [flag for flag in flagged.flags if flag not in plain.flags] == [
        "impact_may_spread",
        "tax_may_be_sold",
    ]
