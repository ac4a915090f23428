"""Works a stored fill or closing mark out again, from its order and from its run's earlier rows alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

from duckdb import DuckDBPyConnection

from chain.errors import NoRouteError
from chain.mined import MinedExchange
from chain.positions import Portfolio, PositionError, PositionSimulator
from chain.scan import PoolHistory
from chain.simulate import Simulator
from chain.trades import Route, Trade
from chain.values import Block
from prereg.markets import UNKNOWN_BEHAVIOUR
from referee.core import checks
from referee.core.book import Book
from referee.core.errors import RefusalError
from referee.core.orders import Buy, ClosePosition, OpenPosition, Order, Sell, StandingBuy, Swap
from referee.core.rules import Rules
from referee.store.rows import first, select
from referee.store.tables import (
    FillRow,
    LedgerRow,
    MarkRow,
    OrderEventRow,
    OrderRow,
    RunRow,
    TurnRow,
    WakeRow,
)
from referee.window.marks import holding_cells, portfolio_of
from referee.window.orders import positions
from referee.window.orders.simulated import ProjectedAccount, SimulatedOrder, outcome_cells
from referee.window.orders.state import OpeningTerms, SwapTerms, Terms
from referee.window.run import Run
from referee.window.setups import load_setup
from reports.proved import CLOSE


class Difference(NamedTuple):
    where: str
    stored: object
    rebuilt: object


@dataclass(frozen=True, slots=True)
class FillToRebuild:
    """A fill, with all that its run had before it."""

    row: FillRow
    name: str
    order: Order
    terms: Terms | None
    accounts: tuple[ProjectedAccount, ...]
    """Two where the rows do not show whether a wake, which ends earlier impact, came before the fill."""
    rules: Rules
    lands_at: int

    @classmethod
    def of(cls, run: Run, fill: FillRow, rules: Rules) -> Self:
        """`run` must not have taken in the fill yet."""
        state = run.order_states[fill.order_id]
        terms = state.quote.terms if state.quote else None
        account = ProjectedAccount.at_landing(run, state.id)
        return cls(fill, state.name, state.order, terms, (account,), rules, state.lands_at)

    @property
    def subject(self) -> str:
        return self.row.order_id

    @property
    def label(self) -> str:
        return f"fill {self.row.order_id}"

    async def difference(self, simulator: Simulator, pools: PoolHistory, block: Block) -> Difference | None:
        """The first cell that the simulation does not give."""
        row = replace(self.row, flags=[flag for flag in self.row.flags if flag != UNKNOWN_BEHAVIOUR])
        for account in self.accounts:
            try:
                cells = outcome_cells(await self._simulate(simulator, pools, account, block))
            except (RefusalError, PositionError, NoRouteError) as error:
                return Difference("status", row.status, f"a refusal: {error}")
            # Nodes differ in the raw reply. All that is read from it is among the other cells.
            del cells["reply"]
            if not (found := next(_differences("", {key: getattr(row, key) for key in cells}, cells), None)):
                break
        return found

    async def _simulate(
        self, simulator: Simulator, pools: PoolHistory, account: ProjectedAccount, block: Block
    ) -> SimulatedOrder:
        order, terms, wallet = self.order, self.terms, account.wallet
        if isinstance(order, ClosePosition):
            return await positions.withdraw(PositionSimulator(simulator, pools), order, account, block)
        if isinstance(order, OpenPosition) and isinstance(terms, OpeningTerms):
            opener = PositionSimulator(simulator, pools)
            opened, _ = await positions.deposit(
                opener, self.rules, self.name, terms.opening, terms.min_out, account, block
            )
            return opened
        if not (isinstance(order, Swap) and isinstance(terms, SwapTerms)):
            raise RefusalError("its order was never sent")
        if isinstance(order, Buy | StandingBuy):
            trade = Trade("buy", order.token, account.funds.buy_wei(order.eth))
        else:
            balance = await simulator.balance(wallet, order.token, block)
            units = checks.sale_units(
                order.amount, balance, self.row.decimals, clip=not isinstance(order, Sell)
            )
            trade = Trade("sell", order.token, units)
        # An aggregator may have been asked again at the landing, and only the fill has that offer.
        route = Route.from_json(self.row.route) if terms.route.offer else terms.route
        least = terms.least_for(trade.amount_in)
        outcome = await simulator.fill(wallet, trade, route, least, block, lands_at=self.lands_at)
        return SimulatedOrder(trade.side, trade.token, outcome)


@dataclass(frozen=True, slots=True)
class MarkToRebuild:
    """A closing mark, with what its run held."""

    row: MarkRow
    book: Book
    portfolio: Portfolio
    rules: Rules
    subject = CLOSE
    label = "the closing mark"

    @classmethod
    def of(cls, run: Run, mark: MarkRow | None, rules: Rules) -> list[Self]:
        """None for a book that is all cash, or that is unvalued."""
        valued = mark and mark.holdings and mark.value_wei is not None
        return [cls(mark, run.book, portfolio_of(run), rules)] if mark and valued else []

    async def difference(self, simulator: Simulator, pools: PoolHistory, block: Block) -> Difference | None:
        return await self.difference_by(PositionSimulator(simulator, pools), block)

    async def difference_by(
        self, valuer: PositionSimulator | MinedExchange, block: Block
    ) -> Difference | None:
        (found,) = await valuer.liquidate([self.portfolio], block, unmoved=True, halvings=self.rules.halvings)
        if isinstance(found, Exception):
            raise found
        return next(
            _differences("holdings", self.row.holdings, holding_cells(self.book, self.portfolio, found)), None
        )


ToRebuild: TypeAlias = FillToRebuild | MarkToRebuild


def stored_results(connection: DuckDBPyConnection, row: RunRow, rules: Rules) -> list[ToRebuild]:
    """Each of a run's fills in order, and then its closing mark. Malformed rows raise."""
    run = Run(row, load_setup(connection, row.setup_id), 0, rules)
    fills = {fill.order_id: fill for fill in select(connection, FillRow, run_id=row.run_id)}
    wakes, ledger = select(connection, WakeRow, run_id=row.run_id), defaultdict(list)
    for entry in select(connection, LedgerRow, run_id=row.run_id):
        ledger[entry.order_id].append(entry)
    run.apply([*select(connection, TurnRow, run_id=run.id), *select(connection, OrderRow, run_id=run.id)])
    unfilled = ledger[None]

    def apply_deposit_and_deals() -> None:
        while unfilled and unfilled[0].number == run.book.rows + 1:
            run.apply([unfilled.pop(0)])

    apply_deposit_and_deals()
    found: list[ToRebuild] = []
    for event in select(connection, OrderEventRow, run_id=row.run_id):
        if event.event in ("filled", "reverted") and (fill := fills.get(event.order_id)):
            turn = run.order_states[fill.order_id].row.turn
            run.apply(wake for wake in wakes if wake.turn <= turn or wake.time < fill.time)
            one = FillToRebuild.of(run, fill, rules)
            run.apply(wake for wake in wakes if wake.time == fill.time)
            woken = replace(one.accounts[0], wallet=run.wallet)
            found.append(one if woken in one.accounts else replace(one, accounts=(*one.accounts, woken)))
            run.apply([fill, *ledger[fill.order_id]])
            apply_deposit_and_deals()
        run.apply([event])
    if len(found) != len(fills):
        raise ValueError("a fill has no order that ended with it")
    return [*found, *MarkToRebuild.of(run, first(connection, MarkRow, run_id=run.id, closing=True), rules)]


def _differences(where: str, stored: Any, rebuilt: Any) -> Iterator[Difference]:
    if isinstance(stored, dict) and isinstance(rebuilt, dict):
        for key in rebuilt | stored:
            yield from _differences(f"{where}.{key}".lstrip("."), stored.get(key), rebuilt.get(key))
    elif isinstance(stored, list) and isinstance(rebuilt, list | tuple) and len(stored) == len(rebuilt):
        for index, pair in enumerate(zip(stored, rebuilt, strict=True)):
            yield from _differences(f"{where}[{index}]", *pair)
    elif stored != rebuilt:
        yield Difference(where, stored, rebuilt)
