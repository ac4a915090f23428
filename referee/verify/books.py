"""Rebuilds each book from its fills and deals, and compares the ledger and the marks with it."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from duckdb import DuckDBPyConnection

from referee.core.book import Book, LedgerEntry, worths_of
from referee.core.characters import Character
from referee.core.deals import ESCROW, party_of
from referee.core.rules import Rules
from referee.core.text import clean
from referee.store.rows import by_run, select
from referee.store.tables import (
    ClosingRow,
    DealEventRow,
    FillRow,
    LedgerRow,
    MarkRow,
    OfferRow,
    OpeningRow,
    OrderEventRow,
)
from referee.verify.audit import Audit, SubjectCheck
from referee.verify.seals import WindowCheck
from referee.window.shared.state import DealState, entries_of, net_wei


def check_books(connection: DuckDBPyConnection, audit: Audit, window: WindowCheck) -> None:
    window_id = window.row.window_id
    fills, ledger = by_run(connection, FillRow, window_id), by_run(connection, LedgerRow, window_id)
    marks, events = by_run(connection, MarkRow, window_id), by_run(connection, OrderEventRow, window_id)
    deals = select(connection, DealEventRow, window_id=window_id)
    parties = {run.run_id: party_of(run.position) for run in window.runs}
    with audit.reading(f"window {window_id}"):
        _check_escrows(window, select(connection, OfferRow, window_id=window_id), deals)
    for run_id in (run.run_id for run in window.checked_runs):
        run = _BookCheck(audit, f"run {run_id}")
        in_order = sorted(fills[run_id], key=lambda fill: fill.number)
        with audit.reading(run.subject):
            run.check_fills(in_order, events[run_id])
            books = run.check_ledger(window.opening, in_order, ledger[run_id], deals, parties[run_id])
            for mark in marks[run_id]:
                run.check_mark(mark, books)
            if window.opening and window.closing:
                run.check_close(window.closing, marks[run_id], max(books))
        audit.checked.update(runs=1, fills=len(in_order), marks=len(marks[run_id]))


def _check_escrows(window: WindowCheck, offers: Sequence[OfferRow], events: Sequence[DealEventRow]) -> None:
    """Deals only move money between the window's parties, and none is left in escrow."""
    state = DealState([Character.model_validate(one) for one in window.row.characters or ()])
    if (offers or events) and not Rules.model_validate(window.row.rules).deals:
        window.fail("it has offers or deals, and its rules allow none")
    state.apply([*offers, *events])
    known = {ESCROW, *state.purses, *(party_of(run.position) for run in window.runs)}
    for stranger in sorted(net_wei(events).keys() - known):
        window.fail(f"a deal pays or charges `{clean(stranger, 40)}`, which is no party to it")
    for offer_id in state.live if window.closing else ():
        window.fail(f"offer {offer_id} never ended")


class _BookCheck(SubjectCheck):
    def check_fills(self, fills: Sequence[FillRow], events: Sequence[OrderEventRow]) -> None:
        ended = {event.order_id: event.event for event in events}
        sent = {event.order_id for event in events if event.event == "sent"}
        for number, fill in enumerate(fills, 1):
            name = f"fill {fill.order_id}"
            self.expect(f"{name}: `number`", fill.number, number, "its place is")
            self.expect(f"{name}: `status`", fill.status, ended.get(fill.order_id), "its order ended as")
            if fill.status == "reverted":
                self.expect(
                    f"{name}: what it swapped", fill.amount_in or fill.amount_out, 0, "a revert swaps"
                )
        for order_id in sorted(sent - {fill.order_id for fill in fills}):
            if ended[order_id] in ("filled", "reverted"):
                self.fail(f"order {order_id} was {ended[order_id]}, and has no fill")

    def check_ledger(
        self,
        opening: OpeningRow | None,
        fills: Sequence[FillRow],
        ledger: Sequence[LedgerRow],
        deals: Sequence[DealEventRow],
        party: str,
    ) -> dict[int, Book]:
        """Returns the book after the deposit and after each fill or deal, by its number of ledger rows."""
        deposit = [LedgerEntry("deposit", "cash", None, opening.stake_wei)] if opening else []
        book = Book().after(deposit)
        books, entries = {book.rows: book}, [asdict(entry) | {"order_id": None} for entry in deposit]
        steps: list[Sequence[FillRow | DealEventRow]] = [fills, deals]
        for step in heapq.merge(*steps, key=lambda step: step.time):
            if isinstance(step, FillRow):
                made, order_id = book.entries(step.action, step.token, step, step.position), step.order_id
            elif not (made := entries_of(step, party, book)):
                continue
            else:
                order_id = None
            book = book.after(made)
            books[book.rows] = book
            entries += [asdict(entry) | {"order_id": order_id} for entry in made]
        for number, (row, entry) in enumerate(zip_longest(ledger, entries), 1):
            if not self._check_row(number, row, entry):
                break  # One row too many or too few would put every later one out of step.
        return books

    def _check_row(self, number: int, row: LedgerRow | None, entry: dict[str, Any] | None) -> bool:
        name = f"ledger row {number}"
        if entry is None:
            self.fail(f"{name} is there, and no fill accounts for it")
            return False
        no_fill = "the opening gives" if number == 1 else "a deal gives"
        source = f"fill {entry['order_id']} gives" if entry["order_id"] else no_fill
        if row is None:
            self.fail(f"{name} is missing; {source} {entry['kind']} {entry['amount']}")
            return False
        cells = {"number": number} | entry
        return all(self.expect(f"{name}: `{key}`", getattr(row, key), cells[key], source) for key in cells)

    def check_mark(self, mark: MarkRow, books: Mapping[int, Book]) -> None:
        name, book = f"mark {mark.turn}", books.get(mark.ledger_rows)
        if book is None:
            self.fail(f"{name}: `ledger_rows` is {mark.ledger_rows}, where no fill ends")
            return
        self.expect(f"{name}: `cash_wei`", mark.cash_wei, book.cash_wei, "the fills give")
        marked = sorted(holding.get("position", holding["token"]) for holding in mark.holdings)
        if not self.expect(f"{name}: what it values", marked, sorted(book.assets), "the book holds"):
            return
        worths, unmoved = worths_of(mark.holdings, "value_wei"), worths_of(mark.holdings, "unmoved_wei")
        value = None if worths is None else book.value(worths)
        expected = {
            "value_wei": value.headline_wei if value else None,
            "every_fill_wei": value.every_fill_wei if value else None,
            "unmoved_wei": book.value(unmoved).headline_wei if mark.closing and unmoved is not None else None,
        }
        for key, amount in expected.items():
            self.expect(f"{name}: `{key}`", getattr(mark, key), amount, "cash and holdings give")

    def check_close(self, closing: ClosingRow, marks: Sequence[MarkRow], rows: int) -> None:
        final = [mark for mark in marks if mark.closing]
        if self.expect("its number of closing marks", len(final), 1, "a run that ended has"):
            (mark,) = final
            self.expect("the closing mark: `ledger_rows`", mark.ledger_rows, rows, "the fills give")
            for key in ("block", "block_hash"):
                self.expect(
                    f"the closing mark: `{key}`", getattr(mark, key), getattr(closing, key), "its window has"
                )
