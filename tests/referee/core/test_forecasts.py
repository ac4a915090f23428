"""Forecasts as bots give them."""

import jsonschema
import pytest

from referee.core.decisions import decision_schema, read_decision
from referee.core.forecasts import read_forecasts
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules

A, B = "0x" + "ab" * 20, "0x" + "cd" * 20


def read(text):
    return read_forecasts(
        read_decision(f'{{"orders": [], "forecasts": {text}}}', "trade", 5).forecasts, [A, B]
    )


@pytest.mark.parametrize("given", ["0.6", '"0.6"', '" 60%"', "6e-1"])
def test_a_list_and_an_object_read_alike(given):
    listed = read(f'[{{"token": "{A.upper()}", "probability": {given}}}]')
    assert listed == read(f'{{"{A}": {given}}}') == ({A: 0.6}, None)


@pytest.mark.parametrize(
    "given", ["60", "-0.1", "NaN", '"sNaN"', "1e999999", "true", "null", "[1]", '"likely"']
)
def test_a_bad_probability_is_refused_alone(given):
    found, refused = read(f'{{"{A}": {given}, "{B}": 1}}')
    assert found == {B: 1}
    assert refused.startswith(f"{A} needs a probability from 0 to 1")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ('{"PEPE": 0.5}', "`PEPE` is not the address of a token in this turn's list"),
        (f'[{{"token": "{A}", "probability": 0}}, {{"token": "{A}", "probability": 1}}]', "more than one"),
        ("[0.5]", "give `forecasts` as"),
        ('"up"', "give `forecasts` as"),
        (str([0] * 1001), "the most is 1,000"),
    ],
    ids=range(5),
)
def test_a_refusal_names_its_cause(given, cause):
    found, refused = read(given)
    assert not found
    assert cause in refused


def test_bots_are_told_of_forecasts_only_where_the_rules_ask_for_them():
    decision = {"orders": [], "forecasts": [{"token": A, "probability": 0.6}]}
    jsonschema.validate(decision, decision_schema("trade", ["buy"], 5, ask_forecasts=True))
    assert "forecasts" not in decision_schema("trade", ["buy"], 5)["properties"]
    assert "Brier" in describe_rules(Rules(ask_forecasts=True))
    assert "forecast" not in describe_rules(Rules())
