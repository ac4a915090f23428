import math
from itertools import product

import numpy as np
import pytest
from scipy import stats

from prereg import diagnostics, evidence
from prereg.calibration import calibrate
from prereg.power import Design, simulate
from prereg.shapes import SHAPES, draw_copies
from tests.support.recorded import recorded


def dsr(given):
    year = given["periods_per_year"]
    benchmark = diagnostics.luckiest_sharpe(given["trials"], given["trial_sharpe_variance_annual"] / year)
    deflated = diagnostics.deflated_sharpe(
        given["sharpe_annual"] / math.sqrt(year),
        observations=given["observations"],
        benchmark=benchmark,
        skewness=given["skewness"],
        kurtosis=given["kurtosis_not_excess"],
    )
    return {"sr0_per_period": benchmark, "dsr": deflated}


def holm(given):
    adjusted = evidence.holm(given["p"])
    return {"adjusted": adjusted, "reject": [p <= given["alpha"] for p in adjusted]}


def kendall(given):
    x, y = np.array(given["x"], float), np.array(given["y"], float)
    # Boards give an interval and no p-value, so that half of the vector only pins the library.
    return {"tau": diagnostics.kendall_tau(x, y), "p_two_sided": stats.kendalltau(x, y).pvalue}


def evalue(given):
    assert tuple(given["lambdas"]) == evidence.BETS
    path = evidence.e_path(given["scores"], given["L"])
    return {"e_path": path.tolist(), "p": evidence.p_value(path)}


def constant(given):
    found = evidence.fewest_windows(given["return_every_window"], 1 / given["alpha"])
    return {"first_window_e_at_least_20": found}


def lower(given):
    return {"lower_bound": evidence.lower_bound(given["scores"], given["L"], given["alpha"])}


def noise(given):
    a, b = given["copies_a_by_window"], given["copies_b_by_window"]
    return {"floor_a": evidence.noise_floor(a), "floor_a_vs_b": evidence.noise_floor(a, b)}


def win(given):
    score = evidence.win_score(given["setup"], given["random"])
    return {"score": score, "win_share": (1 + score) / 2}


def test_every_published_and_derived_value():
    by_name = {one.__name__: one for one in (dsr, holm, kendall, evalue, lower, noise, win)} | {
        "windows": constant
    }
    for vector in recorded("statistics.json"):
        found = by_name[vector["id"].split("_")[0]](vector["inputs"])
        for key, expected in vector["expected"].items():
            assert found[key] == pytest.approx(expected, rel=0, abs=vector["tolerance"]), (vector["id"], key)


def bankroll(scores, loss, mean=0.0):
    return sum(math.prod((loss + b * x) / (loss + b * mean) for x in scores) for b in (0.1, 0.3, 0.6, 1)) / 4


def test_the_e_value_and_its_bound_follow_the_formula():
    scores = [0.9, -0.3, 2.0, -1.02, 0.7, 1.5, 0.4] * 3
    assert evidence.e_path(scores, 1.02) == pytest.approx([bankroll(scores[:n], 1.02) for n in range(1, 22)])
    assert bankroll(scores, 1.02, evidence.lower_bound(scores, 1.02)) == pytest.approx(20)


def test_a_fair_game_passes_at_most_one_time_in_twenty_over_all_its_paths():
    paths = np.array(list(product([-1.0, 1.0], repeat=14)))
    values = evidence.e_path(paths)
    assert values[:, -1].mean() == pytest.approx(1)
    assert 0 < (values.max(axis=1) >= 20).mean() <= 0.05


def test_extremes_give_numbers():
    assert evidence.p_value(evidence.e_path([])) == 1
    assert evidence.lower_bound([-1.0, -1.0]) == -1
    assert 0 < evidence.p_value(evidence.e_path([1e6] * 500)) < 1e-300
    assert 0 < evidence.lower_bound([1e6] * 500) < 1e6
    assert evidence.e_path([-3.0, -3.0])[-1] == pytest.approx((0.7**2 + 0.1**2) / 4)


def test_the_floor_is_unknown_with_one_copy_and_borrowed_for_a_stray_window():
    assert evidence.noise_floor([[0.1], [0.2]]) is None
    assert evidence.noise_floor([[0.0, 0.2], [0.5]]) == pytest.approx(1.96 * math.sqrt(0.02 / 2 + 0.02) / 2)


def test_holm_counts_the_members_that_are_left_out():
    assert evidence.holm([0.02, 0.001], family=10) == pytest.approx([0.18, 0.01])


def test_the_win_score_is_mann_whitneys_statistic():
    own, other = np.random.default_rng(1).integers(0, 6, (2, 30)).tolist()
    assert evidence.win_score(own, other) == pytest.approx(
        2 * stats.mannwhitneyu(own, other).statistic / 900 - 1
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("edge", [0.0, 0.1])
def test_invented_returns_have_the_mean_asked_for(shape, edge):
    means = draw_copies(np.random.default_rng(0), shape, edge, 400_000, 3).mean(axis=1)
    assert means.min() >= -1
    assert abs(means.mean() - edge) < 4 * stats.sem(means)


@pytest.mark.parametrize("shape", SHAPES)
def test_false_positives_stay_under_five_percent_with_a_look_after_every_window(shape):
    rates = calibrate(shape, 0.0, tests=2000, looks=(50, 300))
    assert max(rates.betting) < 0.05
    assert rates.t_peeking[-1] > 0.05


@pytest.mark.parametrize(
    ("shape", "edge", "windows"),
    [("skewed", 0.1, 135), ("lottery", 0.25, 100), ("rug", 0.1, 100), ("barely_trades", 0.05, 150)],
)
def test_power_agrees_with_a_separate_simulation(shape, edge, windows):
    power = simulate(Design(edge=edge, copies=3, threshold=20), shape, windows)
    assert power.windows_needed == pytest.approx(windows, rel=0.15)
    assert power.chance == pytest.approx(
        calibrate(shape, edge, tests=1000, looks=[windows]).betting[0], abs=0.06
    )
