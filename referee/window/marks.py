"""Values every book of a window at one block."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import structlog

from chain.errors import MarketOutageError, StateLostError
from chain.positions import Appraisal, Estate, PositionWorth
from chain.trades import Valuation
from chain.values import Block
from referee.core.book import Book, worths_of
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
    estate: Estate
    appraisal: Appraisal | None = None

    def forget(self) -> None:
        self.appraisal = None if self.book.assets else Appraisal()


class Marking:
    """One round of marks. Make it before choosing the block, so that no book is ahead of that block."""

    def __init__(self, stage: Stage, turn: int) -> None:
        self._stage, self._turn, self._closing = stage, turn, turn > stage.rules.turns
        self._sheets = [_Sheet(run, run.book, _estate(run)) for run in stage.runs]
        for sheet in self._sheets:
            sheet.forget()
        self.block: Block | None = None

    @property
    def complete(self) -> bool:
        return all(sheet.appraisal is not None for sheet in self._sheets)

    async def value(self, block: Block) -> None:
        """Value the books still unvalued at this block. Raises if any is left; call again to retry."""
        if block != self.block:
            self.block = block
            for sheet in self._sheets:
                sheet.forget()
        waiting = [sheet for sheet in self._sheets if sheet.appraisal is None]
        if not waiting:
            return
        arena, rules = self._stage.arena, self._stage.rules
        try:
            await arena.market.sync(block)
            estates = [sheet.estate for sheet in waiting]
            found = await self._stage.desk.liquidate(
                estates, block, unmoved=self._closing, halvings=rules.halvings
            )
            # State is read by block number, which another chain or a replaced block would answer as well.
            if await arena.network.has_changed(block.number, block.hash):
                for sheet in self._sheets:
                    sheet.forget()
                raise StateLostError(
                    f"block {block.number} left the node's chain while books were marked at it"
                )
        except MarketOutageError:
            raise
        except Exception as error:
            log.exception("books could not be valued", window=self._stage.id)
            raise MarketOutageError(f"the referee failed: {type(error).__name__}") from error
        failures = [one for one in found if isinstance(one, MarketOutageError)]
        for sheet, appraisal in zip(waiting, found, strict=True):
            sheet.appraisal = None if isinstance(appraisal, MarketOutageError) else appraisal
        if failures:
            raise max(failures, key=lambda failure: isinstance(failure, StateLostError))

    def rows(self, time: datetime) -> list[MarkRow]:
        """A mark for each run, in the stage's order. A book with no answer is unvalued, never 0."""
        return [self._row(sheet, time) for sheet in self._sheets]

    def _row(self, sheet: _Sheet, time: datetime) -> MarkRow:
        book, holdings = sheet.book, _holdings(sheet)
        worths, plain = worths_of(holdings, "value_wei"), worths_of(holdings, "unmoved_wei")
        value = None if worths is None else book.value(worths)
        unmoved = book.value(plain) if self._closing and plain is not None else None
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


def _estate(run: Run) -> Estate:
    return Estate(
        run.wallet_to_mark, {token: one.amount for token, one in run.book.holdings.items()}, run.positions
    )


def _holdings(sheet: _Sheet) -> list[dict[str, Any]]:
    estate, found = sheet.estate, sheet.appraisal
    names = [{"token": token, "amount": str(amount)} for token, amount in estate.holdings.items()]
    names += [{"token": position.token, "position": name} for name, position in estate.positions.items()]
    if found is None:
        return [name | {"value_wei": None} for name in names]
    amounts = [{"amount": one.amount, "sold": one.sold} for one in found.holdings]
    amounts += [
        {"amount": one.tokens, "eth_wei": one.eth_wei, "fees_earned_wei": one.fees_wei}
        for one in found.positions.values()
    ]
    values: list[Valuation | PositionWorth] = [*found.holdings, *found.positions.values()]
    return [
        name
        | {key: str(amount) for key, amount in own.items()}
        | {
            "value_wei": str(one.value_wei),
            "unmoved_wei": None if one.unmoved_wei is None else str(one.unmoved_wei),
            "checked": one.checked,
            "note": one.note and clean(one.note),
        }
        for name, own, one in zip(names, amounts, values, strict=True)
    ]
