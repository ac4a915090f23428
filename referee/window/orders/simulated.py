"""A simulated order, the account that it is judged against, and the rows that record it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from chain.positions import Position
from chain.trades import TradeOutcome, transaction_to_json
from chain.values import Block
from chain.wallet import Wallet
from referee.core.book import LedgerEntry
from referee.core.checks import Funds
from referee.core.errors import RefusalError
from referee.core.text import clean
from referee.market_access import MarketAccess
from referee.store.rows import Row
from referee.store.tables import FillRow, LedgerRow
from referee.window.orders.state import OrderState, Terms
from referee.window.run import Run, TokenLabel


@dataclass(frozen=True, slots=True)
class SimulatedOrder:
    action: str
    token: str
    outcome: TradeOutcome
    sent_wei: int = 0
    """The ETH that its transactions carry, refunded or not."""
    terms: Terms | None = None
    """If this is a quote, the terms on which the order is to land."""
    position: tuple[str, Position] | None = None
    """The name of the position that it opens or closes, and that position."""

    @property
    def position_json(self) -> dict[str, Any] | None:
        return {"name": self.position[0], **self.position[1].to_json()} if self.position else None


@dataclass(frozen=True, slots=True)
class ProjectedAccount:
    """What a run has, or would have if its decision's earlier orders filled as quoted."""

    funds: Funds
    wallet: Wallet
    positions: Mapping[str, Position]

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.funds, run.wallet, run.positions)

    @classmethod
    def at_landing(cls, run: Run, order_id: str) -> Self:
        """An order that lands may spend the ETH that was set aside for it."""
        return cls(run.funds.releasing(order_id), run.wallet, run.positions)

    def entries(self, simulated: SimulatedOrder) -> list[LedgerEntry]:
        """Raises RefusalError if cash cannot cover the order's gas."""
        self.funds.check_gas(simulated.outcome.gas_wei, simulated.sent_wei)
        return self.funds.book.entries(
            simulated.action, simulated.token, simulated.outcome, simulated.position_json
        )

    def after(self, simulated: SimulatedOrder) -> "ProjectedAccount":
        book = self.funds.book.after(self.entries(simulated))
        known = {**self.positions, **dict([simulated.position] if simulated.position else [])}
        return ProjectedAccount(
            replace(self.funds, book=book),
            replace(simulated.outcome.wallet, cash_wei=book.cash_wei),
            {name: known[name] for name in book.positions},
        )


async def label_of(access: MarketAccess, run: Run, token: str, block: Block) -> TokenLabel:
    if token in run.labels:
        return run.labels[token]
    found = await access.market.token(token, block)
    if found is None:
        raise RefusalError(f"{token} does not answer as a token")
    return TokenLabel(clean(found.symbol, 32), found.decimals)


def ledger_rows(run: Run, order_id: str | None, entries: Sequence[LedgerEntry]) -> list[Row]:
    return LedgerRow.adding(run.id, run.book, order_id, entries)


def fill_rows(
    run: Run,
    state: OrderState,
    simulated: SimulatedOrder,
    entries: Sequence[LedgerEntry],
    label: TokenLabel,
    block: Block,
    time: datetime,
) -> list[Row]:
    """A fill with its wallet and its ledger rows, to be committed together."""
    fill = FillRow(
        order_id=state.id,
        run_id=run.id,
        number=run.fills + 1,
        time=time,
        block=block.number,
        block_hash=block.hash,
        symbol=label.symbol,
        decimals=label.decimals,
        **outcome_cells(simulated),
    )
    return [fill, *ledger_rows(run, state.id, entries)]


def outcome_cells(simulated: SimulatedOrder) -> dict[str, Any]:
    """The cells of a fill that its simulation decides."""
    outcome = simulated.outcome
    reason = outcome.reason or outcome.unchecked_reason
    return {
        "action": simulated.action,
        "token": simulated.token,
        "status": outcome.status,
        "reason": reason and clean(reason, 400),
        "checked": outcome.checked,
        "venue": outcome.route.venue,
        "route": outcome.route.to_json(),
        "amount_in": outcome.amount_in,
        "amount_out": outcome.amount_out,
        "unmoved_out": outcome.unmoved_out,
        "held_before": outcome.held_before,
        "held_after": outcome.held_after,
        "gas_used": outcome.gas_used,
        "gas_wei": outcome.gas_wei,
        "costs": dict(outcome.costs),
        "flags": list(outcome.flags),
        "transactions": [transaction_to_json(one) for one in outcome.transactions],
        "request": dict(outcome.request),
        "reply": dict(outcome.reply),
        "wallet": outcome.wallet.to_json(),
        "position": simulated.position_json,
    }
