"""The trials page says what the scenarios and the measures do."""

import inspect

from referee.trials import DEFAULT_TRIAL_SEASON, VARIANTS, load_scenario, shipped_scenarios
from reports.trials.verifiers import MEASURES
from tests.support.docs import assert_in_docs, markdown_table


def test_the_page_lists_the_scenarios():
    rows = []
    for scenario in sorted(map(load_scenario, shipped_scenarios()), key=lambda one: not one.graded):
        variants = [scenario.variant(DEFAULT_TRIAL_SEASON, number) for number in VARIANTS]
        turns, trial = sorted({variant.rules.turns for variant in variants}), variants[0].trial
        span = " to ".join(map(str, dict.fromkeys([turns[0], turns[-1]])))
        rows.append([f"`{scenario.name}`", scenario.summary, span, trial.steps, f"{trial.tokens:,}"])
    assert_in_docs(
        "trials.md", "scenarios", markdown_table(["Scenario", "Task", "Turns", "Steps", "Tokens"], rows)
    )


def test_the_page_lists_the_measures():
    rows = [
        [
            f"`{name}`",
            ", ".join(f"`{key}`" for key in list(inspect.signature(measure).parameters)[1:]),
            measure.__doc__,
        ]
        for name, measure in MEASURES.items()
    ]
    assert_in_docs("trials.md", "measures", markdown_table(["Measure", "Keys", "Value"], rows))
