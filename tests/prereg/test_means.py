import numpy as np
import pytest
from scipy import stats

from prereg.means import Estimate, adjusted_means, mean_interval, paired_difference


def by_window(table):
    return {s: {f"w{w}": x for w, x in enumerate(row) if not np.isnan(x)} for s, row in enumerate(table)}


def test_a_paired_difference_is_the_paired_t_interval_over_shared_windows():
    a, b = np.random.default_rng(0).normal(size=(2, 9))
    found = paired_difference(dict(enumerate(a)) | {"alone": 99}, dict(enumerate(b)), 0.9)
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval(0.9))
    assert (found.mean, found.windows) == (pytest.approx((a - b).mean()), 9)
    assert paired_difference({1: 0.5}, {1: 0.25}) == Estimate(0.25, None, None, 1)
    assert paired_difference({1: 0.5}, {2: 0.25}) is None


def test_setups_that_played_the_same_windows_or_met_nobody_keep_their_plain_means():
    table = np.random.default_rng(0).normal(size=(3, 7))
    scores = by_window(table) | {"apart": {"x": 1.0, "y": 2.0}}
    for setup, found in adjusted_means(scores).items():
        assert found.to_json() == pytest.approx(mean_interval(list(scores[setup].values())).to_json())


def test_adjusted_means_are_the_least_squares_fit_and_their_intervals_cover_the_truth():
    rng, truth, covered = np.random.default_rng(0), np.array([0.1, 0, -0.1, 0.05]), []
    for _ in range(200):
        table = truth[:, np.newaxis] + rng.normal(0, 0.2, 30) + rng.normal(0, 0.2, (4, 30))
        table[0, :20] = table[1, 15:] = np.nan
        found = adjusted_means(by_window(table))
        covered += [found[setup].low < mean < found[setup].high for setup, mean in enumerate(truth)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    setups, windows = np.nonzero(~np.isnan(table))
    fit = np.linalg.lstsq(np.hstack([np.eye(4)[setups], np.eye(30)[windows]]), table[setups, windows])[0]
    assert [found[setup].mean for setup in range(4)] == pytest.approx(fit[:4] + fit[4:].mean())
