import json
from datetime import timedelta

import pytest
from pydantic import ValidationError

from prereg.registration import FIRST_METHOD, METHOD, changes
from prereg.sizing import expense, sizings
from prereg.verdict import verdicts
from prereg.verdict_text import TOO_FEW
from referee.core.rules import Rules
from tests.support.history import START, History, Played
from tests.support.registrations import MONEY, WINS, Frozen, entry, registration

DOUBLINGS = ["1"] * 6


def p_of_doublings(count):
    return 4 / (1.1**count + 1.3**count + 1.6**count + 2**count)


@pytest.fixture
def history():
    return History()


def test_a_test_runs_until_the_evidence_passes(history):
    test = Frozen(history)
    assert test.verdict()["status"] == "running"
    assert TOO_FEW in test.verdict()["hypotheses"][0]["cautions"]
    test.play(*DOUBLINGS[:5])
    assert test.verdict()["status"] == "running"
    assert test.secret not in json.dumps(test.verdict(), allow_nan=False)
    test.play("1")
    test.end()
    verdict = test.verdict()
    assert verdict["sentence"] == "Supported: bot makes money after compute, over 6 windows."
    assert verdict["hypotheses"][0]["adjusted_p"] == pytest.approx(p_of_doublings(6))
    assert (verdict["secret"], verdict["exploratory"]) == (test.secret, False)


def test_idle_runs_count_and_a_spent_sample_is_not_shown(history):
    test = Frozen(history, windows=3)
    test.play("0.3", Played("0", fills=[]), "0")
    verdict = test.verdict()
    (money,) = verdict["hypotheses"]
    assert verdict["status"] == "not_shown"
    assert (money["mean"], money["median"]) == (pytest.approx(0.1), 0)
    assert money["sides"][0]["no_trade_share"] == pytest.approx(1 / 3)
    assert verdict["windows"]["bot_runs"] == {"finished": 4, "disqualified": 2}


def test_holm_corrects_the_primary_family_alone(history):
    test = Frozen(history, hypotheses=[MONEY, WINS])
    test.play(*DOUBLINGS)
    assert [one["adjusted_p"] for one in test.verdict()["hypotheses"]] == pytest.approx(
        [2 * p_of_doublings(6)] * 2
    )
    other = Frozen(History(), hypotheses=[MONEY, WINS | {"exploratory": True}])
    other.play(*DOUBLINGS)
    assert [one["status"] for one in other.verdict()["hypotheses"]] == ["supported", "not_shown"]


def test_the_floor_gates_a_test_that_passed(history):
    test = Frozen(history, windows=2)
    test.play(["40", "-1"], ["40", "-1"])
    assert test.verdict()["hypotheses"][0]["adjusted_p"] < 0.05
    assert test.verdict()["status"] == "not_shown"
    assert "noise floor" in test.verdict()["sentence"]


def test_a_verdict_is_about_all_its_windows_and_the_first_method_shows_that_beside_its_own():
    found = {}
    for method in (METHOD, FIRST_METHOD):
        test = Frozen(History(), method=method, stop="at_last_window", windows=12)
        test.play(*DOUBLINGS, *["-0.9"] * 6)
        found[method] = test.verdict()
    new, old = found.values()
    assert (new["status"], new["hypotheses"][0]["p"], new["corrected"]) == ("not_shown", 1, None)
    assert (old["status"], old["hypotheses"][0]["p"]) == ("supported", pytest.approx(p_of_doublings(6)))
    assert (old["corrected"][0]["passes"], old["corrected"][0]["p"]) == (False, 1)
    assert "the corrected method does not support it" in old["sentence"]


@pytest.mark.parametrize("idle", [Played("0", fills=[]), "-0.0001"])
def test_doing_nothing_does_not_beat_random(history, idle):
    test = Frozen(history, hypotheses=[WINS], windows=6)
    test.play(*[idle] * 6)
    assert test.verdict()["status"] == "not_shown"
    assert test.verdict()["sentence"].endswith("but bot earned no more than holding ETH.")


def test_a_bot_that_wins_more_often_and_earns_less_is_told_so(history):
    test = Frozen(history, hypotheses=[WINS], windows=13)
    test.play(*["0.01"] * 12)
    test.play("0.01", others={"random": ["2.291", "2.291"]})
    # Random traders made (12 x -7.5% + 229.1%) / 13 = 10.7%.
    assert test.verdict()["sentence"].endswith("but bot earned 9.7% a window less than random traders.")


def test_a_comparison_says_wins_more_often(history):
    hypothesis = {"id": "h", "question": "Beats setup", "setup": "bot", "against": "rival"}
    test = Frozen(history, hypotheses=[hypothesis], setups={"bot": entry("bot"), "rival": entry("rival")})
    test.play(*["0.1"] * 6, others={"rival": ["-0.2", Played("-0.3", turns=["provider_outage"])]})
    verdict = test.verdict()
    assert verdict["sentence"] == "Supported: bot wins more often than rival, over 6 windows."
    sides = [(s["mean_after_compute"], s["outage_share"]) for s in verdict["hypotheses"][0]["sides"]]
    assert sides == [(pytest.approx(0.1), 0), (pytest.approx(-0.25), 0.5)]
    assert "earns more" not in json.dumps(verdict)


def test_only_windows_between_the_freeze_and_the_end_count(history):
    sha256 = Frozen(History()).sha256
    history.window({"bot": ["99", "99"]}, registration=sha256)
    test = Frozen(history)
    test.play("0")
    history.window({"bot": ["99", "99"]})
    test.end()
    test.play("99")
    verdict = test.verdict()
    assert (verdict["status"], verdict["windows"]["counted"], verdict["windows"]["ignored"]) == (
        "not_shown",
        1,
        2,
    )


def test_a_stopped_window_is_a_total_loss_and_too_many_compromise(history):
    test = Frozen(history, windows=3)
    test.play("0.1", "0.1")
    test.play("5", state="stopped")
    assert test.verdict()["hypotheses"][0]["scores"] == pytest.approx([0.1, 0.1, -1])
    assert test.verdict()["status"] == "compromised"


def test_a_window_left_open_holds_back_those_after_it(history):
    test = Frozen(history)
    test.play("-1", state="running")
    test.play(*DOUBLINGS)
    assert (test.verdict()["status"], test.verdict()["windows"]["counted"]) == ("running", 0)


def test_the_withheld_seed_and_market_of_an_open_window_are_no_fault(history):
    test = Frozen(history, markets=["a digest"], windows=1)
    test.play("0", state="running")
    assert test.verdict()["status"] == "compromised"
    history.connection.execute(
        "CREATE OR REPLACE TABLE windows AS SELECT * REPLACE (NULL AS seed) FROM windows"
    )
    assert test.verdict()["status"] == "running"


def test_skips_and_missed_openings_show_and_too_many_skips_compromise(history):
    test = Frozen(history, max_skipped=1, start=START)
    test.play("0", state="skipped")
    test.play("0", opens_at=START + timedelta(hours=5))
    account = test.verdict()["windows"]
    assert (len(account["skipped"]), account["counted"], account["missed_openings"]) == (1, 1, 4)
    assert test.verdict()["status"] == "running"
    test.play("0", state="skipped")
    assert test.verdict()["status"] == "compromised"


def test_a_verdict_must_hold_with_and_without_a_void(history):
    test = Frozen(history, windows=7)
    bad = test.play("-0.9")
    test.play(*DOUBLINGS)
    history.record("void", bad, target="window", reason="Node fault: stale head")
    (money,) = test.verdict()["hypotheses"]
    assert money["without_voids"]["p"] < 0.05 < money["adjusted_p"]
    assert money["status"] == "not_shown"


def test_a_void_after_the_end_can_take_support_away(history):
    test = Frozen(history)
    last = test.play(*DOUBLINGS)
    test.end()
    history.record("void", last, target="window", reason="referee fault")
    assert test.verdict()["status"] == "not_shown"


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda t: t.history.record("void", "w1", target="window", reason="it lost"), "not registered"),
        (lambda t: t.history.record("void", "w1-bot-1", target="run", reason="node fault"), "whole window"),
        (lambda t: t.play("1", rules=Rules(max_orders=9)), "in its rules"),
        (lambda t: t.play("1", network="sandbox", sandbox=True), "in its network"),
        (lambda t: t.play(["1"]), "in its runs"),
        (lambda t: t.play("1", opens_at=START + timedelta(minutes=90)), "overlaps"),
        (lambda t: (t.play("1", seed=5), t.end()), "committed seed"),
        (
            lambda t: t.history.record("test_ended", t.sha256, reason="", secret="other"),
            "not the one committed",
        ),
        (
            lambda t: t.history.connection.execute("UPDATE records SET body = replace(body, '5%', '9%')"),
            "hash",
        ),
    ],
)
def test_what_compromises_a_test(history, spoil, fault):
    test = Frozen(history)
    test.play(*DOUBLINGS)
    spoil(test)
    assert test.verdict()["status"] == "compromised"
    assert fault in test.verdict()["sentence"]


def test_a_material_deviation_makes_it_exploratory_and_keeps_the_original(history):
    test = Frozen(history)
    test.play("1", "1")
    test.deviate(windows=20, title="Longer")
    assert not test.verdict()["exploratory"]
    rules = Rules(max_orders=9)
    test.deviate(rules=rules.model_dump(mode="json"), rules_sha256=rules.sha256)
    test.play(*DOUBLINGS[2:], rules=rules)
    verdict = test.verdict()
    assert verdict["sentence"].startswith("Exploratory, because its outcome changed")
    assert verdict["deviations"][1]["changes"] == ["rules.max_orders changed from 5 to 9"]
    assert (verdict["original"][0]["windows"], verdict["original"][0]["passes"]) == (2, False)


def test_a_deviation_that_no_file_shows_can_be_declared(history):
    test = Frozen(history)
    test.deviate(affects="setup")
    assert test.verdict()["exploratory"]


def test_registering_a_failed_claim_again_is_exploratory(history):
    first = Frozen(history)
    first.play("-0.5")
    first.end("test_abandoned")
    second = Frozen(history, title="Another name", hypotheses=[MONEY | {"id": "new"}], retries=True)
    second.play(*["1"] * 9)
    assert first.verdict()["status"] == "abandoned"
    assert second.verdict()["sentence"].startswith("Exploratory, because this is try 2")


def test_retries_share_the_first_alpha(history):
    first = Frozen(history, retries=True)
    first.play(*DOUBLINGS)
    first.end()
    second = Frozen(history, alpha="10%")
    second.play(*DOUBLINGS)
    assert first.verdict()["hypotheses"][0]["adjusted_p"] == pytest.approx(2 * p_of_doublings(6))
    assert second.verdict()["hypotheses"][0]["adjusted_p"] == pytest.approx(2 * 6 * p_of_doublings(6))
    assert not second.verdict()["exploratory"]


def test_replication_and_an_unplayed_test_cost_nothing_but_a_spare_test_does(history):
    Frozen(history).end("test_abandoned")
    confirmed = Frozen(history)
    confirmed.play(*DOUBLINGS)
    confirmed.end()
    spare, last = Frozen(history), Frozen(history)
    spare.end("test_abandoned")
    assert [one.verdict()["hypotheses"][0]["attempt"] for one in (confirmed, spare, last)] == [1, 1, 2]
    assert sizings(registration(), verdicts(history.connection))[0].attempt.number == 2


CAPPED = Rules(compute_cap_usd="0.5").model_dump(mode="json")
PRICED = {"setups": {"bot": entry("bot", model="m")}, "prices": {"m": {}}}


@pytest.mark.parametrize(
    ("changed", "mend"),
    [
        ({"setups": PRICED["setups"], "rules": CAPPED}, "frozen price"),
        (PRICED, "compute_cap_usd"),
        ({"setups": {"bot": entry("bot", copies=1)}}, "one copy"),
        ({"hypotheses": [MONEY | {"setup": "nobody"}]}, "choose from `bot`"),
        ({"hypotheses": [WINS], "random_traders": 0}, "random traders"),
        ({"hypotheses": [MONEY, MONEY | {"id": "again"}]}, "same claim"),
        ({"hypotheses": [MONEY | {"edge": 10}]}, "% sign"),
        ({"hypotheses": [MONEY | {"question": "beats_setup"}]}, "against"),
        ({"hypotheses": [MONEY | {"exploratory": True}]}, "at least one"),
        ({"alpha": 0.5}, "at most 10%"),
        ({"windows": True}, "whole number"),
        ({"markets": ["a", "a"], "windows": 2}, "same market"),
    ],
)
def test_a_registration_that_cannot_be_judged_is_refused(changed, mend):
    with pytest.raises(ValidationError, match=mend):
        registration(**changed)


def test_spelling_changes_nothing():
    spelt = [MONEY | {"question": " Makes money", "edge": "+100.0 %"}]
    other = registration(alpha=0.050, title=" Une\n e\u0301tude ", hypotheses=spelt)
    assert other.to_json() == registration(title="Une étude").to_json()
    assert [change.part for change in changes(registration(), other)] == ["description"]


def test_a_design_that_cannot_pass_is_refused_and_one_that_can_is_costed():
    assert "`windows` to 6" in sizings(registration(hypotheses=[WINS], windows=5), [])[0].refusal
    assert sizings(registration(hypotheses=[WINS], windows=6), [])[0].refusal is None
    assert "`windows` to 85" in sizings(registration(hypotheses=[MONEY | {"edge": "5%"}]), [])[0].refusal
    assert expense(registration(**PRICED, rules=CAPPED), 48) == {"days": 2, "most_usd": "48"}
    assert expense(registration(**PRICED, hypotheses=[WINS]), 48)["most_usd"] is None
