import json
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from prereg import outcomes
from prereg.claims import Pairing, weigh_money, weigh_wins
from prereg.diagnostics import deflated_sharpe_of, rank_stability
from prereg.standings import setups_tried, standings
from referee.core.rules import Rules
from tests.support.history import History, Played, setup_id

CAPPED = Rules(compute_cap_usd=Decimal(2))
PAID = {"input_tokens": 1, "output_tokens": 1, "cost_usd": Decimal(1)}
RANDOM = ["-0.1", "-0.05"]


def pairing(own, other=RANDOM, **window):
    history = History()
    history.window({"bot": own, "random": other}, **window)
    runs = outcomes(history.connection)
    return [Pairing(runs[0].window, runs[: len(own)], runs[len(own) :])]


@pytest.mark.parametrize(
    ("run", "window", "score", "missing"),
    [
        (Played("0", fills=[], calls=[PAID]), {}, -0.01, {}),
        (Played("0.2", turns=["bot_error", "provider_outage"]), {}, 0.2, {}),
        (Played(None, cash="0.6"), {}, -0.4, {"no_quote": 1}),
        (Played("0.5", cash="0.6"), {"late": True}, -0.4, {"no_quote": 1}),
        (Played("0.5"), {"late": True}, 0.5, {}),
        (Played(marked=False), {}, -1.02, {"lost": 1}),
        (Played("0.5"), {"state": "stopped"}, -1.02, {"lost": 1}),
        (Played("0.5", calls=[PAID, {}]), {}, 0.48, {"unpriced": 1}),
    ],
)
def test_what_is_missing_counts_against_a_money_claim(run, window, score, missing):
    weighed = weigh_money([Pairing(p.window, p.own) for p in pairing([run], rules=CAPPED, **window)])
    assert (weighed.scores, weighed.missing) == (pytest.approx((score,)), missing)
    assert weighed.e_path[0] == pytest.approx(1 + 0.5 * score / 1.02)


@pytest.mark.parametrize(
    ("own", "other", "window", "score"),
    [
        (["0.5"], RANDOM, {}, 1),
        (["0.5"], [Played(None, cash="0.1"), "0"], {}, 0),
        (["0.5"], [Played("-0.5", cash="0.1"), "0"], {"late": True}, 0),
        ([Played(None, cash="0.92")], RANDOM, {}, 0),
        (["0.5"], RANDOM, {"no_control": True}, -1),
        (["0.5"], RANDOM, {"state": "stopped"}, -1),
        (["5.000000000000000025"], ["5", "5"], {}, 1),
    ],
)
def test_what_is_missing_counts_against_a_comparison(own, other, window, score):
    assert weigh_wins(pairing(own, other, **window)).scores == (score,)


def board(history, tried=1):
    found = standings([r for r in outcomes(history.connection) if r.window.purpose == "window"], tried=tried)
    json.dumps([asdict(standing) for standing in found.values()], allow_nan=False)
    return found[setup_id("bot")]


def test_a_board_corrects_for_every_setup_tried():
    history = History()
    for _ in range(7):
        history.window({"bot": ["1", "1"], "random": RANDOM})
    history.window({"other": ["0"]}, purpose="exam")
    history.window({"third": ["0"]}, state="skipped")
    assert setups_tried(outcomes(history.connection)) == 1
    p = 4 / (1.1**7 + 1.3**7 + 1.6**7 + 2**7)
    assert board(history).after_compute.adjusted_p == pytest.approx(p)
    assert board(history).words.startswith("Made money")
    assert board(history, tried=3).after_compute.adjusted_p == pytest.approx(3 * p)
    assert board(history, tried=3).words == "Could be luck."


@pytest.mark.parametrize("void", ["w1", "w8"])
def test_voiding_a_window_never_helps(void):
    history = History()
    for score in ["-1", *["1"] * 6, "3"]:
        history.window({"bot": [score, score]})
    before = board(history).before_compute.adjusted_p
    history.record("void", void, target="window", reason="because")
    finding = board(history).before_compute
    assert (finding.evidence.with_voids.windows, finding.evidence.without_voids.windows) == (8, 7)
    assert finding.adjusted_p >= before


def test_evidence_waits_for_an_open_window_and_needs_a_capped_bill():
    history = History()
    for state in ("closed", "closed", "running", "closed"):
        history.window({"bot": [Played("1", calls=[PAID])]}, state=state)
    standing = board(history)
    assert (standing.windows, standing.left_out, standing.after_compute) == (2, 2, None)
    assert "floor unknown" in standing.words


def test_the_deflated_sharpe_ratio_of_one_trial_is_the_probabilistic_one():
    returns = np.random.default_rng(3).lognormal(0, 0.3, 40) - 1
    ratio = returns.mean() / returns.std(ddof=1)
    variance = 1 - stats.skew(returns) * ratio + (stats.kurtosis(returns, fisher=False) - 1) / 4 * ratio**2
    alone = deflated_sharpe_of(returns.tolist(), 1, None)
    assert alone == pytest.approx(stats.norm.cdf(ratio * np.sqrt(39 / variance)))
    assert deflated_sharpe_of(returns.tolist(), 20, None) < alone
    assert deflated_sharpe_of([0.0] * 9, 20, None) is None


def test_rank_stability_compares_the_setups_of_both_seasons():
    history = History()
    for order in ["abcde"] * 4 + ["abdc"] * 4:
        history.window({name: [f"0.{place}"] for place, name in enumerate(order)})
    runs = outcomes(history.connection)
    stability = rank_stability(runs[:20], runs[20:])
    assert stability.setups == 4
    assert stability.between.tau == pytest.approx((5 - 1) / 6)
    assert stability.within_first.tau == stability.within_second.low == pytest.approx(1)
    assert rank_stability(runs[:20], []).between is None
    assert rank_stability(runs[:5], runs[20:24]).to_json()["within_first"] is None


def test_a_steady_loser_on_the_board_does_not_move_a_deflated_sharpe_ratio():
    history = History()
    for n, score in enumerate(["0.3", "-0.1", "0.2", "0.1", "0"]):
        history.window({"bot": [score], "loser": [f"-0.0100{n}"]})
    alone = deflated_sharpe_of([0.3, -0.1, 0.2, 0.1, 0], 2, None)
    assert board(history).deflated_sharpe == pytest.approx(alone)
    assert alone > 0.7
