"""Values every book of a window at one block."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import structlog
from chain.trades import Valuation
from chain.wallet import Wallet

from chain.errors import MarketOutageError, StateLostError
from chain.values import Block
from referee.core.book import Book, Worth
from referee.core.text import clean
from referee.store.tables import MarkRow
from referee.window.run import Run
from referee.window.stage import Stage

log = structlog.get_logger()


@dataclass(eq=False, slots=True)
class _Sheet:
    """A book as it stood when the marking began, and its holdings' values once known."""

    run: Run
    book: Book
    wallet: Wallet
    valuations: Sequence[Valuation] | None


class Marking:
    """One round of marks. Make it before choosing the block, so that no book is ahead of that block."""

    def __init__(self, stage: Stage, turn: int) -> None:
        self._stage, self._turn, self._closing = stage, turn, turn > stage.rules.turns
        self._sheets = [
            _Sheet(run, run.book, run.wallet_to_mark, None if run.book.holdings else ()) for run in stage.runs
        ]
        self.block: Block | None = None

    @property
    def complete(self) -> bool:
        return all(sheet.valuations is not None for sheet in self._sheets)

    async def value(self, block: Block) -> None:
        """Value the books still unvalued at this block. Raises if any is left; call again to retry."""
        if block != self.block:
            self.block = block
            for sheet in self._sheets:
                sheet.valuations = None if sheet.book.holdings else ()
        waiting = [sheet for sheet in self._sheets if sheet.valuations is None]
        if not waiting:
            return
        arena, rules = self._stage.arena, self._stage.rules
        books = [(one.wallet, {token: h.amount for token, h in one.book.holdings.items()}) for one in waiting]
        try:
            await arena.market.sync(block)
            found = await arena.simulator.liquidate(
                books, block, unmoved=self._closing, halvings=rules.halvings
            )
        except MarketOutageError:
            raise
        except Exception as error:
            log.exception("books could not be valued", window=self._stage.id)
            raise MarketOutageError(f"the referee failed: {type(error).__name__}") from error
        failures = [one for one in found if isinstance(one, MarketOutageError)]
        for sheet, valuations in zip(waiting, found, strict=True):
            sheet.valuations = None if isinstance(valuations, MarketOutageError) else valuations
        if failures:
            raise max(failures, key=lambda failure: isinstance(failure, StateLostError))

    def rows(self, time: datetime) -> list[MarkRow]:
        """A mark for each run, in the stage's order. A book with no answer is unvalued, never 0."""
        return [self._row(sheet, time) for sheet in self._sheets]

    def _row(self, sheet: _Sheet, time: datetime) -> MarkRow:
        book, found = sheet.book, sheet.valuations
        value = unmoved = None
        if found is not None:
            value = book.value(Worth(one.token, one.value_wei, one.checked) for one in found)
            if self._closing and all(one.unmoved_wei is not None for one in found):
                unmoved = book.value(Worth(one.token, one.unmoved_wei or 0, one.checked) for one in found)
        holdings = [
            {
                "token": one.token,
                "amount": str(one.amount),
                "sold": str(one.sold),
                "value_wei": str(one.value_wei),
                "unmoved_wei": None if one.unmoved_wei is None else str(one.unmoved_wei),
                "checked": one.checked,
                "note": one.note and clean(one.note),
            }
            for one in found or ()
        ] or [
            {"token": token, "amount": str(one.amount), "value_wei": None}
            for token, one in book.holdings.items()
        ]
        return MarkRow(
            run_id=sheet.run.id,
            turn=self._turn,
            closing=self._closing,
            time=time,
            block=self.block.number if self.block else None,
            block_hash=self.block.hash if self.block else None,
            ledger_rows=book.rows,
            cash_wei=book.cash_wei,
            value_wei=value.headline_wei if value else None,
            every_fill_wei=value.every_fill_wei if value else None,
            unmoved_wei=unmoved.headline_wei if unmoved else None,
            holdings=holdings,
        )
