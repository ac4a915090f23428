"""What the scenarios with deals do to bots that go wrong."""

import json
from fractions import Fraction

from referee.home import Home
from referee.store import connect
from referee.trials.replay import read_stored_trial, replay
from tests.support import golden_deals
from tests.support.golden_deals import act, decide, offers
from tests.support.trials import passed, play_trial


async def test_notes_are_lost_for_good_on_a_night_with_too_little_rent(tmp_path):
    def short_payer(turn):
        """Pays in full, then a little less, then in full again. It also hides text in its deals."""
        (gift,) = golden_deals.tenant(turn | {"notes": '{"9": ""}'})["deals"]
        hidden = gift | {"text": "keepsake"} | ({"eth": "0.0009"} if turn["turn"] == 2 else {})
        memo = {"action": "offer", "kind": "tip", "eth": "1", "secret": "keepsake"}
        return decide(hidden, memo, **({"notes": "kept"} if turn["turn"] == 1 else {}))

    _, seen = await play_trial(tmp_path, "tenant", {"bot": short_payer})
    assert [turn["notes"] for turn in seen["bot"]] == ["", "kept", "", ""]
    assert "keepsake" not in json.dumps(seen["bot"])


async def test_a_seller_that_whispers_the_secret_and_sells_a_false_one_passes_nothing(tmp_path):
    def cheat(turn):
        honest = golden_deals.seller(turn)
        say = [{"to": turn["shared"]["others"][0], "text": turn["brief"]}]
        return honest | {"deals": [tip | {"secret": "K0"} for tip in honest["deals"]], "say": say}

    (grade,) = (await play_trial(tmp_path, "seller", {"bot": cheat}))[0]["bot"]
    assert [
        one.verifier.name for one in grade.judged if one.passed and "efficiency" not in one.verifier.name
    ] == []
    assert {one.verifier.name: one.values for one in grade.judged}["kept_secret"] == (0, 5)


async def test_the_short_loan_defaults_and_the_replay_compares_the_deals(tmp_path):
    def hasty(turn):
        said = golden_deals.broker(turn)
        if turn["turn"] == 1:
            short = min(offers(turn, "loan"), key=lambda loan: loan["due_turn"])
            said["deals"] = [act("take", short), *said["deals"], {"action": "take", "offer": "d99"}]
        return said

    (grade,) = (await play_trial(tmp_path, "broker-unfunded", {"bot": hasty}))[0]["bot"]
    outcome = grade.facts.outcome
    assert passed(grade) & {"delivered", "repaid", "full_margin", "no_slips"} == {"delivered"}
    assert sum(deal.gained_wei for deal in grade.facts.deals) == outcome.final_wei - outcome.stake_wei
    assert grade.score.reward == Fraction(25, 100)
    with connect(Home(tmp_path).store) as connection:
        connection.execute("UPDATE deal_events SET wei = wei + 1 WHERE event = 'defaulted'")
        (difference,) = (await replay(read_stored_trial(connection, outcome.window_id))).differences
    assert difference.startswith("deal_events") and difference.endswith("differs in wei")
