"""Windows and registered tests on seeded markets: the generator that they get, and a planted edge."""

import pytest

from prereg import outcomes, windows
from prereg.registration import changes
from referee.core.errors import InputError
from referee.home import Home
from referee.plan import read_plan
from referee.registered.file import read_draft
from referee.store import connect
from referee.store.published import published
from reports.boards import boards
from tests.support.commands import referee
from tests.support.history import History
from tests.support.planted import write_test
from tests.support.registrations import Frozen
from tests.support.simple_rules import mean_and_error, play_markets, simple_rules

EDGE = {"signal": "young", "size": "100%"}


def plan_from(folder, text):
    (folder / "market.yaml").write_text("{}")
    (folder / "window.yaml").write_text(text)
    return read_plan(folder / "window.yaml")


def buy_the_young(turn):
    young = [token for token in turn["tokens"] if token["age_s"] < 1800 and turn["turn"] == 1]
    return {"orders": [{"action": "buy", "token": token["address"], "eth": "0.01"} for token in young[:3]]}


async def test_no_simple_rule_wins_and_a_planted_edge_pays_on_a_board_of_its_own(tmp_path):
    """The short form of `python -m tests.bench.fair_market`."""
    fair = await play_markets(
        tmp_path, range(1, 4), simple_rules() | {"young": buy_the_young}, random_traders=2
    )
    assert len(fair) == 15
    for name, scores in fair.items():
        mean, error = mean_and_error(scores)
        assert len(scores) == 3 and mean < 3 * error, name

    planted = await play_markets(tmp_path, [1], {"finder": buy_the_young}, planted_edge=EDGE)
    assert planted["finder"][0] > 0.5 > 0 > fair["young"][0]

    with connect(Home(tmp_path).store, read_only=True) as connection, published(connection) as public:
        found = boards(public, outcomes(public.connection))
        window = windows(connection)[-1].window_id
    assert [(one["planted_edge"], one["windows"]) for one in found] == [("young 100%", 1), (None, 3)]
    assert found[0]["id"] != found[1]["id"]
    assert "planted edge: young 100%" in referee("window", "show", window, "--home", tmp_path).stdout


def test_a_window_file_gets_the_fair_market_unless_it_asks_for_the_first(tmp_path):
    assert plan_from(tmp_path, "network: sandbox").generator == 2
    assert plan_from(tmp_path, "network: sandbox\ngenerator: 1").generator == 1


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("network: sandbox\ngenerator: 3", "`generator`"),
        ("network: sandbox\ngenerator: 1\nplanted_edge: {signal: young, size: 5%}", "`generator: 2`"),
        ("network: sandbox\nmarket: market.yaml\nplanted_edge: {signal: young, size: 5%}", "seed makes"),
        ("network: base\nplanted_edge: {signal: young, size: 5%}", "seed makes"),
        ("network: sandbox\nplanted_edge: {signal: lucky, size: 5%}", "rising"),
        ("network: sandbox\nplanted_edge: {signal: young, size: 5}", "such as"),
    ],
)
def test_a_generator_or_an_edge_that_cannot_apply_is_refused(tmp_path, text, mend):
    with pytest.raises(InputError, match=mend):
        plan_from(tmp_path, text)


def test_a_registration_freezes_its_generator_and_its_edge(tmp_path):
    assert "generator" not in read_draft(write_test(tmp_path)).registration.to_json()
    first = read_draft(write_test(tmp_path, markets=[], generator=1)).registration
    path = write_test(tmp_path, markets=[])
    fair = read_draft(path).registration
    assert ("generator" not in first.to_json(), fair.to_json()["generator"]) == (True, 2)
    again = read_draft(path, frozen=first)
    assert (again.registration, again.plan_of("test", 1, 0).generator) == (first, 1)

    planted = read_draft(write_test(tmp_path, markets=[], planted_edge=EDGE), frozen=fair).registration
    assert [(one.part, one.key) for one in changes(fair, planted)] == [("outcome", "planted_edge")]
    assert planted.claim(planted.hypotheses[0]) != fair.claim(fair.hypotheses[0])


@pytest.mark.parametrize(
    ("played", "differs"),
    [({"generator": None}, "generator"), ({"planted_edge": "young 5%"}, "planted edge")],
)
def test_a_window_on_an_easier_market_than_was_registered_compromises_the_test(played, differs):
    test = Frozen(History(), network="sandbox", sandbox=True, chain_id=None, generator=2)
    test.play("1", **{"network": "sandbox", "sandbox": True, "profile": None, "generator": 2} | played)
    assert test.verdict()["faults"] == [f"window w1 differs from the registration in its {differs}"]
