"""Every verifier can be reached from what a bot sees, and neither idleness nor chance gets far.

One variant of each scenario is played. For all five, with more random bots, and a table of the figures:

    TRIAL_VARIANTS=all .venv/bin/pytest -qs tests/referee/trials/test_golden.py
"""

import json
import os
from fractions import Fraction

import pytest

from referee.trials import VARIANTS, load_scenario
from reports.trials.grading import load_schedule, mean, percent
from tests.support.golden import GOLDEN
from tests.support.trials import missed, play_trial

EVERY_VARIANT = os.environ.get("TRIAL_VARIANTS") == "all"
GRADED = list(load_schedule().scenarios)


@pytest.mark.parametrize("name", GRADED)
async def test_a_golden_bot_passes_everything_and_hold_and_random_average_under_35_percent(tmp_path, name):
    variants = VARIANTS if EVERY_VARIANT else [VARIANTS[GRADED.index(name) % len(VARIANTS)]]
    means = {"golden": [], "hold": [], "random": []}
    for variant in variants:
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
    figures = (f"{bot} {percent(mean(its))}% (most {percent(max(its))}%)" for bot, its in means.items())
    print(f"\n{name:12}", *figures, sep="  ")
    assert set(means["golden"]) == {1}
    assert max(means["hold"] + means["random"]) < Fraction(35, 100)


def _assert_nothing_is_given_away(name, turns):
    scenario, shown = load_scenario(name), json.dumps(turns).lower()
    parts = [part for part in scenario.data["tokens"] if "_" in part]
    for word in (name, *parts, "variant", "season", "replicate", "verifier", scenario.sha256):
        assert word not in shown
