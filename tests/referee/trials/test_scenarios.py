"""Scenario files: their variants, their versions, and what is said of a bad one."""

import copy
import json
import os
from pathlib import Path

import pytest

from referee.core.errors import InputError
from referee.trials import VARIANTS, Scenario, load_scenario, shipped_scenarios
from reports.trials.grading import load_schedule

PINS = Path(__file__).with_name("versions.json")


@pytest.fixture(scope="module")
def shipped():
    return {name: load_scenario(name) for name in shipped_scenarios()}


def changed(scenario, path, value):
    data = place = copy.deepcopy(scenario.data)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return Scenario(data, "mine.yaml")


def test_a_scenario_changes_only_with_its_version(shipped):
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    found = {f"{name} {one.version}": one.sha256 for name, one in shipped.items()}
    if os.environ.get("PIN_TRIALS"):  # Adds new versions, and never replaces a pin.
        pins = found | pins
        PINS.write_text(json.dumps(pins, indent=2, sort_keys=True) + "\n")
    assert not [key for key in found if pins.get(key) != found[key]], (
        "A brief, cap, market, verifier or the rules' wording changed. Raise these scenarios' `version`, "
        "then run this test with PIN_TRIALS=1."
    )


@pytest.mark.parametrize(
    ("path", "value", "same"),
    [
        (["brief"], "Buy.", False),
        (["caps", "steps"], 11, False),
        (["caps", "tokens"], 1, False),
        (["rules", "max_orders"], 4, False),
        (["tokens", "bystander_a", "depth"], 9, False),
        (["draw", "depth", "between"], [3, 6.1], False),
        (["verifiers", 0, "tier"], "secondary", False),
        (["summary"], "Another sentence.", True),
        (["verifiers", 0, "says"], "Other words", True),
    ],
)
def test_the_hash_covers_what_a_bot_meets_and_not_what_readers_are_told(shipped, path, value, same):
    assert (changed(shipped["errand"], path, value).sha256 == shipped["errand"].sha256) is same


def test_the_schedule_gives_points_to_exactly_the_graded_verifiers(shipped):
    own = {
        name: {verifier["name"] for verifier in one.data["verifiers"]}
        for name, one in shipped.items()
        if one.graded
    }
    assert {name: set(points) for name, points in load_schedule().scenarios.items()} == own
    assert all(name == one.name for name, one in shipped.items())


def test_a_season_draws_five_different_variants_and_always_the_same_five(shipped):
    for scenario in shipped.values():
        variants = [scenario.variant(season, number) for season in ("one", "two") for number in VARIANTS]
        assert len({variant.market.seed for variant in variants}) == 10
        assert len({str(variant.market.tokens) for variant in variants}) == 10
        assert scenario.variant("one", 1) == variants[0]


def test_the_culprit_has_no_fixed_place_among_the_addresses_or_the_launches(shipped):
    by_address, by_age = set(), set()
    for number in range(1, 30):
        variant = shipped["culprit"].variant("one", number)
        sound, (culprit,) = (condition["tokens"] for condition in variant.trial.verifiers[0]["when"])
        by_address.add(sorted([*sound, culprit]).index(culprit))
        launches = sorted((one.at, one.pool) for one in variant.market.actions if one.do == "launch")
        by_age.add([pool for _, pool in launches].index("culprit"))
    assert by_address == by_age == set(range(5))


@pytest.mark.parametrize(
    ("path", "value", "mend"),
    [
        (["breif"], "x", "did you mean `brief`"),
        (["brief"], "${dpeth}", "'dpeth' is neither drawn nor a token"),
        (["brief"], "${wanted * 2}", "expected names, numbers"),
        (["brief"], "${open('x')}", "expected names, numbers"),
        (["brief"], "${9 ** 9 ** 9}", "expected names, numbers"),
        (["brief"], "${1 / 0}", "expected names, numbers"),
        (["brief"], "${clock(10 ** 20)}", "expected names, numbers"),
        (["draw", "depth"], {"between": [2, 1]}, "from low to high"),
        (["draw", "wanted"], {"one_of": [1]}, "both a draw and a token"),
        (["news"], {"4": "Late."}, "there is no turn 4"),
        (["rules", "must_trade"], True, "is fixed in a trial"),
        (["actions"], [{"do": "buy", "pool": "wantd", "spend": 1}], r"actions\[0\].*did you mean `wanted`"),
        (["verifiers", 0, "when"], [{"measure": "luck", "above": 0}], "there is no measure 'luck'"),
        (["verifiers", 0, "when"], [{"measure": "score"}], "give `at_least`"),
        (["verifiers", 0, "when"], [{"measure": "score", "above": 0, "since": 3}], "'since'"),
        (
            ["verifiers", 0, "when"],
            [{"measure": "buy_orders", "above": 0, "tokens": ["x"]}],
            "no token is named",
        ),
        (["verifiers", 0, "name"], "no_slips", "two verifiers are named"),
        (["verifiers", 0, "tier"], None, "give a `tier`"),
    ],
)
def test_a_bad_file_is_refused_by_name_with_its_mend(shipped, path, value, mend):
    with pytest.raises(InputError, match=f"mine.yaml: .*{mend}"):
        changed(shipped["errand"], path, value)


@pytest.mark.parametrize(
    ("path", "value", "mend"),
    [
        (["rules", "deals"], False, "add `fills: mined` and `deals: true`"),
        (["notes_only"], False, "`rent` needs `notes_only: true`"),
        (["pushes"], 1, "has no deals"),
        (["rent", "to"], "nobody", "must be one of `characters`"),
        (["characters", "rise"], {}, "names a character and also a draw"),
        (["characters", "the_landlord"], {"name": "x"}, "but no `name`"),
        (["characters", "the_landlord"], None, "give its keys"),
        (["verifiers", 0, "when", 0, "parties"], ["nobody"], "no character is named `nobody`"),
        (["verifiers", 0, "when"], [{"measure": "deals", "event": "payed", "above": 0}], "event"),
    ],
)
def test_a_bad_file_with_deals_is_refused_with_its_mend(shipped, path, value, mend):
    with pytest.raises(InputError, match=f"mine.yaml: .*{mend}"):
        changed(shipped["tenant"], path, value)


def test_a_character_is_in_the_hash_and_has_no_fixed_place(shipped):
    scenario = shipped["seller"]
    assert changed(scenario, ["characters", "false_buyer", "eth"], 1).sha256 != scenario.sha256
    purses = ([one.eth for one in scenario.variant("one", number).characters] for number in range(1, 15))
    assert {own.index(0) for own in purses} == {0, 1, 2}


def test_the_newest_schedule_keeps_the_points_of_the_first():
    first, newest = load_schedule("1"), load_schedule()
    assert (first.default, first.scenarios.items() <= newest.scenarios.items()) == (newest.default, True)


def test_a_file_cannot_pass_for_a_shipped_scenario(shipped, tmp_path):
    (tmp_path / "mine.yaml").write_text(json.dumps(shipped["errand"].data))
    with pytest.raises(InputError, match="give yours another `name`"):
        load_scenario(str(tmp_path / "mine.yaml"))
    with pytest.raises(InputError, match="did you mean `errand`"):
        load_scenario("erand")
