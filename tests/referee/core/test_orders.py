import json
from fractions import Fraction

import jsonschema
import pytest

from referee.core import checks, triggers
from referee.core.book import Book, Holding
from referee.core.decisions import decision_schema, read_decision
from referee.core.errors import BotError, RefusalError
from referee.core.orders import ACTIONS, allowed_actions, read_order
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules
from reports.actions import is_buy
from reports.site.orders import TokenNames, order_text

TOKEN = "0x" + "ab" * 20


def order(text):
    (request,) = read_decision(f'{{"orders": [{{"token": "{TOKEN}", {text}}}]}}', "trade", 5).orders
    return read_order(request, list(ACTIONS))


@pytest.mark.parametrize(
    ("given", "wei"),
    [
        ('"0.01"', 10**16),
        ("0.1", 10**17),
        ("1e-05", 10**13),
        ("1.000000000000000001", 10**18 + 1),
        ("2", 2 * 10**18),
    ],
)
def test_an_amount_is_read_exactly(given, wei):
    assert order(f'"action": "buy", "eth": {given}').eth == wei


@pytest.mark.parametrize(
    "given",
    [
        "NaN",
        '"Infinity"',
        "1e999",
        '"1,000"',
        '"0.01 ~ 0.02"',
        "0",
        "-1",
        "true",
        "[1]",
        '"1e-19"',
        '"1/2"',
        "9" * 5000,
    ],
)
def test_an_amount_that_needs_a_guess_is_refused(given):
    with pytest.raises(RefusalError, match="`eth`"):
        order(f'"action": "buy", "eth": {given}')


@pytest.mark.parametrize(
    "given", ['"all"', '"ALL"', '"100%"', '"1.999999999999999999"', "1.999999999999999999"]
)
def test_selling_everything_leaves_no_dust(given):
    held = 1999999999999999999
    assert checks.sale_units(order(f'"action": "sell", "amount": {given}').amount, held, 18) == held


def test_a_token_with_no_decimals_is_sold_whole():
    with pytest.raises(RefusalError, match="0 decimal places"):
        checks.sale_units(order('"action": "sell", "amount": "0.5"').amount, 7, 0)
    assert checks.sale_units(order('"action": "sell", "amount": "3"').amount, 7, 0) == 3
    with pytest.raises(RefusalError, match="you hold 7, less than 8"):
        checks.sale_units(order('"action": "sell", "amount": "8"').amount, 7, 0)


def test_an_address_and_an_action_may_be_in_any_case():
    read = read_order({"action": "BUY", "token": "0x" + "AB" * 20, "eth": "1", "amount": None}, ["buy"])
    assert (read.action, read.token) == ("buy", TOKEN)


def test_a_mistyped_key_refuses_the_order():
    with pytest.raises(RefusalError, match=r"`slipage_bps` is not one of .*slippage_bps"):
        order('"action": "buy", "eth": "1", "slipage_bps": 1')


@pytest.mark.parametrize(
    ("reply", "name", "says"),
    [
        ('{"PEPE": {"side": "buy"}}', "format", "`orders` is missing"),
        ("[]", "format", "`orders`"),
        ('{"orders": [], "balance": "9"}', "format", "`balance`"),
        ('{"orders": []} {"orders": []}', "two_decisions", "one JSON object"),
        ('{"orders": [], "orders": []}', "duplicate_key", "`orders`"),
        ('{"orders": [{"action": "bu', "not_json", "not JSON"),
        ("  ", "no_answer", "empty"),
        ("[" * 100_000, "format", "nested"),
        ('{"orders": [' + "[" * 40 + "]" * 40 + "]}", "format", "nested"),
        (json.dumps({"orders": [{}] * 6}), "too_many_orders", "the most is 5"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_answer_is_a_bot_error_by_name(reply, name, says):
    with pytest.raises(BotError, match=says) as caught:
        read_decision(reply, "trade", 5)
    assert caught.value.name == name


def test_research_takes_a_plan_and_no_orders():
    assert read_decision('\ufeff{"plan": "wait"}\r\n', "research", 5).plan == "wait"
    with pytest.raises(BotError, match="no orders"):
        read_decision('{"plan": "x", "orders": [{}]}', "research", 5)


def test_what_can_be_spent_leaves_gas_for_every_holding_and_limit_buy():
    funds = checks.Funds(Book(1000, holdings={TOKEN: Holding(1)}), gas_reserve_wei=10).reserving("x", 100)
    assert funds.spendable_wei == 1000 - (100 + 20) - 30
    funds.check_spend(850)
    with pytest.raises(RefusalError, match="can be spent"):
        funds.check_spend(851)


def test_classic_rules_and_a_harness_subset_narrow_the_schema_and_the_words():
    classic = Rules.model_validate("classic")
    assert (classic.landing_delay.total_seconds(), classic.own_impact) == (0, False)
    assert "stop_loss" in describe_rules(Rules())
    assert "stop_loss" not in describe_rules(classic) + describe_rules(Rules(), ["buy", "sell"])
    stop = {"orders": [{"action": "stop_loss", "token": TOKEN, "amount": "all", "price_eth": "90%"}]}
    jsonschema.validate(stop, decision_schema("trade", allowed_actions(Rules()), 5))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stop, decision_schema("trade", allowed_actions(classic), 5))
    with pytest.raises(RefusalError, match="must be one of buy, sell"):
        read_order(stop["orders"][0], allowed_actions(classic))


def test_a_limit_buy_never_pays_more_than_its_limit():
    limit = order('"action": "limit_buy", "eth": "1", "price_eth": "0.3"')
    level = triggers.level_of(limit.price_eth, None, 6)
    assert level == Fraction(3 * 10**17, 10**6)
    assert triggers.least_output(limit, 10**9, level, 500) == 3_333_334


def test_an_actions_name_says_whether_it_buys():
    assert {x for x in ACTIONS if is_buy(x)} == {
        x for x, model in ACTIONS.items() if "eth" in model.model_fields
    }


@pytest.mark.parametrize(
    ("action", "fields", "words"),
    [
        ("limit_buy", {"eth": "1"}, "Buy PEPE with 1 ETH if it falls to 90% of the price now"),
        ("stop_buy", {"eth": "1"}, "Buy PEPE with 1 ETH if it reaches 90% of the price now"),
        ("stop_loss", {"amount": "all"}, "Sell all its PEPE if it falls to 90% of its entry price"),
        ("stop_limit", {"amount": "all"}, "Sell all its PEPE if it reaches 90% of its entry price"),
    ],
)
def test_the_site_words_a_standing_order_even_of_a_kind_that_it_does_not_know(action, fields, words):
    request = {"action": action, "token": TOKEN, "price_eth": "90%"} | fields
    assert order_text({"action": action, "request": request}, TokenNames({TOKEN: "PEPE"})) == words
