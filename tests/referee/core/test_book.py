from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from referee.core.book import Book, BookValue, LedgerEntry, Worth

ETH = 10**18
A, B = "0x" + "a" * 40, "0x" + "b" * 40


@dataclass
class Fill:
    amount_in: int
    amount_out: int
    held_before: int
    held_after: int
    gas_wei: int = 0
    checked: bool = True
    status: str = "filled"


def funded(wei):
    return Book().after([LedgerEntry("deposit", "cash", None, wei)])


def buy(book, wei, units, token=A, **more):
    held = book.held(token)
    return book.after(book.entries("buy", token, Fill(wei, units, held, held + units, **more)))


def sell(book, units, wei, token=A, **more):
    held = book.held(token)
    return book.after(book.entries("sell", token, Fill(units, wei, held, held - units, **more)))


def test_cash_is_exact_after_a_buy_and_half_a_sale():
    book = sell(buy(funded(4 * ETH // 100), ETH // 100, 1000), 500, 8 * ETH // 1000)
    assert (book.cash_wei, book.held(A), book.holdings[A].cost_wei) == (38 * ETH // 1000, 500, ETH // 200)


def test_a_revert_pays_its_gas_and_changes_nothing_else():
    before = buy(funded(100), 10, 7)
    after = before.after(before.entries("sell", A, Fill(0, 0, 7, 7, gas_wei=3, status="reverted")))
    assert (after.cash_wei, after.holdings) == (87, before.holdings)


def test_gas_cannot_be_paid_from_proceeds():
    with pytest.raises(ValueError, match="cash account below zero"):
        sell(buy(funded(10), 10, 7), 7, 50, gas_wei=1)


def test_unchecked_proceeds_count_only_in_the_second_line():
    book = sell(buy(funded(100), 10, 7), 7, 10**73, checked=False)
    assert book.cash_wei == 90
    assert book.value([]) == BookValue(90, 90 + 10**73)


def test_an_unchecked_mark_is_zero_in_the_headline():
    assert buy(funded(100), 10, 7).value([Worth(A, 50, checked=False)]) == BookValue(90, 140)


def test_a_token_with_an_unchecked_buy_returns_at_most_its_cost():
    book = buy(buy(funded(100), 10, 5), 20, 5, checked=False)
    assert book.value([Worth(A, 500, checked=True)]) == BookValue(100, 570)
    book = sell(book, 5, 25)
    assert book.value([Worth(A, 500, checked=True)]) == BookValue(100, 595)
    assert sell(book, 5, 25).value([]) == BookValue(100, 120)


def test_a_holding_that_was_not_valued_is_never_counted_as_zero():
    with pytest.raises(KeyError):
        buy(funded(100), 10, 7).value([])


def test_a_rebase_is_booked_before_the_sale():
    book = buy(funded(100), 10, 7)
    entries = book.entries("sell", A, Fill(9, 12, held_before=9, held_after=0))
    assert [(entry.kind, entry.amount) for entry in entries] == [("rebase", 2), ("sell", 12), ("sell", -9)]
    assert book.after(entries).holdings == {}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([A, B]), st.booleans(), st.integers(1, 99), st.integers(0, 500), st.booleans()
        )
    )
)
def test_a_book_is_the_fold_of_its_ledger_and_the_headline_never_passes_the_second_line(steps):
    ledger = [LedgerEntry("deposit", "cash", None, 10_000)]
    book, flow = Book().after(ledger), 10_000
    for token, buying, size, out, checked in steps:
        held = book.held(token)
        if buying and book.cash_wei > size:
            fill, flow = Fill(size, out, held, held + out, 1, checked), flow - size - 1
        elif held and book.cash_wei and not buying:
            units = max(held * size // 99, 1)
            fill, flow = Fill(units, out, held, held - units, 1, checked), flow + out - 1
        else:
            continue
        entries = book.entries("buy" if buying else "sell", token, fill)
        ledger, book = ledger + entries, book.after(entries)
    assert book == Book().after(ledger)
    value = book.value(Worth(token, 0, True) for token in book.holdings)
    assert 0 <= value.headline_wei <= value.every_fill_wei == flow
