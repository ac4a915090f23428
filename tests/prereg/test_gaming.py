import pytest

from prereg.gaming import BOTS, DRIFTS, bot_rates, drift_rates


def test_a_mean_that_drifts_around_zero_passes_only_by_the_highest_e_value():
    assert [means.mean() for means in DRIFTS.values()] == pytest.approx([0] * 4)
    present, highest = drift_rates(next(iter(DRIFTS.values())), tests=500, identical=True)
    assert present < 0.01
    assert highest == pytest.approx(0.44, abs=0.07)


@pytest.mark.parametrize("bot", BOTS)
def test_no_bot_without_information_makes_money_and_idleness_wins_nothing(bot):
    rates = bot_rates(bot, tests=300, looks=[100], windows=10_000)
    assert rates["makes_money"][0] < 0.05
    if bot in ("idle", "a speck"):
        assert rates["beats_random"] == rates["beats_setup"] == [0]
