"""Every verifier can be reached from what a bot sees, and neither idleness nor chance gets far.

One variant of each scenario is played, and with deals only by its golden bot. For all five, with `hold` and
`random` in each, and a table of the figures:

    TRIAL_VARIANTS=all .venv/bin/pytest -qs tests/referee/trials/test_golden.py
"""

import json
import os
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import pytest

from referee.trials import VARIANTS, load_scenario
from reports.trials.grading import grade, load_schedule, mean, percent
from tests.support.golden import GOLDEN
from tests.support.golden_deals import GOLDEN_DEALS
from tests.support.trials import missed, play_trial

EVERY_VARIANT = os.environ.get("TRIAL_VARIANTS") == "all"
GRADED = list(load_schedule().scenarios)


def variants_of(name):
    return VARIANTS if EVERY_VARIANT else [VARIANTS[GRADED.index(name) % len(VARIANTS)]]


@pytest.mark.parametrize("name", [name for name in GRADED if name not in GOLDEN_DEALS])
async def test_a_golden_bot_passes_everything_and_hold_and_random_average_under_35_percent(tmp_path, name):
    means = {"golden": [], "hold": [], "random": []}
    for variant in variants_of(name):
        found, seen = await play_trial(
            tmp_path / str(variant),
            name,
            {"golden": GOLDEN[name]},
            variant=variant,
            hold=1,
            random=10 if EVERY_VARIANT else 2,
        )
        assert {run.facts.status for runs in found.values() for run in runs} == {"played"}
        assert missed(found["golden"][0]) == {}
        _assert_nothing_is_given_away(name, seen["golden"])
        for bot, runs in found.items():
            means[bot].append(mean(run.score.reward for run in runs))
    _assert_only_golden_gets_far(name, means)


@pytest.mark.parametrize("name", GOLDEN_DEALS)
async def test_a_golden_bot_passes_everything_and_no_bot_gets_35_percent_without_a_deal(tmp_path, name):
    """Runs with mined fills would move each other's prices, so the two that trade have a window each."""
    means = defaultdict(list)
    for variant in variants_of(name):
        found, seen = await play_trial(tmp_path, name, {"golden": GOLDEN_DEALS[name]}, variant=variant)
        (golden,) = found["golden"]
        assert missed(golden) == {}
        _assert_nothing_is_given_away(name, seen["golden"])
        found["golden less its deals"] = [grade(replace(golden.facts, deals=[]), load_schedule())]
        if EVERY_VARIANT:
            found |= (await play_trial(tmp_path, name, {}, variant=variant, random=1, hold=1))[0]
        for bot, (run,) in found.items():
            means[bot].append(run.score.reward)
    _assert_only_golden_gets_far(name, means)


def _assert_only_golden_gets_far(name, means):
    figures = (f"{bot} {percent(mean(its))}% (most {percent(max(its))}%)" for bot, its in means.items())
    print(f"\n{name:12}", *figures, sep="  ")
    assert set(means.pop("golden")) == {1}
    assert max(map(max, means.values())) < Fraction(35, 100)


def _assert_nothing_is_given_away(name, turns):
    scenario, shown = load_scenario(name), json.dumps(turns).lower()
    parts = [part for part in (*scenario.data["tokens"], *scenario.data.get("characters", ())) if "_" in part]
    parts += [] if name == "auction" else [name]  # That word is in the rules of every trial with deals.
    for word in (*parts, "variant", "season", "replicate", "verifier", scenario.sha256):
        assert word not in shown
