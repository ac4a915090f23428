"""Values every book of a window at one block."""

from datetime import datetime
from typing import Any

from chain.errors import MarketOutageError, StateLostError
from chain.positions import Portfolio, PortfolioValue, PositionWorth
from chain.trades import Valuation
from chain.values import Block
from referee.core.book import Book, Holding, worths_of
from referee.core.text import clean
from referee.store.tables import MarkRow
from referee.window.context import WindowContext, faults_as_outages
from referee.window.run import Run


class MarkRound:
    """One round of marks. Make it before choosing the block, so that no book is ahead of that block."""

    def __init__(self, context: WindowContext, turn: int) -> None:
        self._context, self._turn, self._closing = context, turn, turn > context.rules.turns
        self._books = {run: run.book for run in context.runs}
        self._portfolios = {run: portfolio_of(run) for run in context.runs}
        self._forget()
        self.block: Block | None = None

    @property
    def complete(self) -> bool:
        return len(self._values) == len(self._books)

    async def value(self, block: Block) -> None:
        """Value the books still unvalued at this block. Raises if any is left; call again to retry."""
        if block != self.block:
            self.block = block
            self._forget()
        waiting = [run for run in self._books if run not in self._values]
        if not waiting:
            return
        access, rules = self._context.access, self._context.rules
        with faults_as_outages("books could not be valued", window=self._context.id):
            await access.market.sync(block)
            portfolios = [self._portfolios[run] for run in waiting]
            found = await self._context.position_simulator.liquidate(
                portfolios, block, unmoved=self._closing, halvings=rules.halvings, interim=not self._closing
            )
            # State is read by block number, so check that the block with this number has not been replaced.
            if await access.network.has_changed(block.number, block.hash):
                self._forget()
                raise StateLostError(
                    f"block {block.number} left the node's chain while books were marked at it"
                )
        self._values |= {
            run: one for run, one in zip(waiting, found, strict=True) if isinstance(one, PortfolioValue)
        }
        if failures := [one for one in found if isinstance(one, MarketOutageError)]:
            raise max(failures, key=lambda failure: isinstance(failure, StateLostError))

    def rows(self, time: datetime) -> list[MarkRow]:
        """A mark for each run, in the window's order. A book with no answer is unvalued, never 0."""
        return [self._row(run, book, time) for run, book in self._books.items()]

    def _forget(self) -> None:
        self._values = {run: PortfolioValue() for run, book in self._books.items() if not book.assets}

    def _row(self, run: Run, book: Book, time: datetime) -> MarkRow:
        holdings = holding_cells(book, self._portfolios[run], self._values.get(run))
        worths, plain = worths_of(holdings, "value_wei"), worths_of(holdings, "unmoved_wei")
        value = None if worths is None else book.value(worths)
        unmoved = book.value(plain) if self._closing and plain is not None else None
        return MarkRow(
            run_id=run.id,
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


def portfolio_of(run: Run) -> Portfolio:
    return Portfolio(
        run.wallet_to_mark, {token: one.amount for token, one in run.book.holdings.items()}, run.positions
    )


def holding_cells(book: Book, portfolio: Portfolio, found: PortfolioValue | None) -> list[dict[str, Any]]:
    """A mark's `holdings`."""
    names = [{"token": token, "amount": str(amount)} for token, amount in portfolio.holdings.items()]
    names += [{"token": position.token, "position": name} for name, position in portfolio.positions.items()]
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
        | ({"undoable_wei": str(one.undoable_wei)} if one.undoable_wei else {})
        | _capped(book, name.get("position", name["token"]), one.value_wei)
        for name, own, one in zip(names, amounts, values, strict=True)
    ]


def _capped(book: Book, asset: str, value_wei: int) -> dict[str, str]:
    """The most that the headline counts of a holding, if an unchecked buy makes that less than its value."""
    counted = book.holdings.get(asset, Holding()).headline(value_wei)
    return {"counted_wei": str(counted)} if counted < value_wei else {}
