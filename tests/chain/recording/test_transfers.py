"""What logs alone, and logs beside a test sale, are taken to show of a token."""

import pytest

from chain.recording.model import RecordedToken
from chain.recording.tokens import SaleTest, judged
from chain.recording.transfers import ObservedTaxes

TOKEN = RecordedToken(address="0x" + "1" * 40, symbol="T", name="T", decimals=18)
THREE = {"a", "b", "c"}


@pytest.mark.parametrize(
    ("seen", "test", "expected"),
    [
        (ObservedTaxes([500] * 9 + [525], [300] * 3, THREE), None, (500, 300, True)),
        (ObservedTaxes([0], [0] * 3, {"owner"}), None, (0, 0, None)),
        (ObservedTaxes([0], [0] * 50 + [9000] * 5, THREE), None, (0, None, True)),
        (ObservedTaxes([500], [0] * 3, THREE, unlogged_tax=True), None, (500, None, True)),
        (ObservedTaxes(), SaleTest("no_market"), (None, None, None)),
        (ObservedTaxes(), SaleTest("ordinary", 100, 200), (None, None, None)),
        (ObservedTaxes([0] * 9), SaleTest("ordinary", 0, 0), (0, None, None)),
        (ObservedTaxes([0] * 9), SaleTest("ordinary", 0, 4000), (0, None, None)),
        (ObservedTaxes([100], [200]), SaleTest("ordinary", 100, 200), (100, 200, True)),
        (
            ObservedTaxes([0], [0] * 10 + [9000] * 4, earlier_sales=10),
            SaleTest("ordinary", 0, 0),
            (0, None, None),
        ),
        (
            ObservedTaxes([0], [0] * 10 + [9000], earlier_sales=11),
            SaleTest("ordinary", 0, 0),
            (0, None, None),
        ),
        (ObservedTaxes([0], [100] + [0] * 9, earlier_sales=5), SaleTest("ordinary", 0, 0), (0, 0, True)),
        (ObservedTaxes([0], [0] * 3, THREE, earlier_sales=3), None, (0, 0, None)),
        (ObservedTaxes([900], [900] * 3, THREE), SaleTest("ordinary", 0, 0), (900, 900, None)),
        (ObservedTaxes([0], [0] * 3, THREE), SaleTest("unsellable"), (0, 0, None)),
        (ObservedTaxes([0]), SaleTest("unsellable"), (0, None, False)),
    ],
)
def test_a_value_is_known_only_where_nothing_contradicts_it(seen, test, expected):
    token = judged(TOKEN, seen, test)
    assert (token.buy_tax_bps, token.sell_tax_bps, token.sellable) == expected
