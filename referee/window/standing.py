"""Standing orders: the level that one is armed at, and what a look at the market does to it."""

from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from typing import Any

from chain.trades import Outcome, Trade
from chain.values import Block
from referee.core import triggers
from referee.core.errors import RefusalError
from referee.core.orders import Cancel, LimitBuy, SellAt, Standing, TrailingStop
from referee.core.text import clean
from referee.window import swaps
from referee.window.deals import Purse, label_of
from referee.window.run import Run, Ticket
from referee.window.stage import Stage


@dataclass(frozen=True, slots=True)
class Look:
    """A standing order's full-size quote at one block."""

    ticket: Ticket
    order: Standing
    block: Block
    trade: Trade
    quote: Outcome
    price: Fraction

    @property
    def level(self) -> Fraction:
        return Fraction(self.ticket.detail["level"])

    @property
    def fires(self) -> bool:
        return triggers.fires(self.order, self.level, self.price)

    @property
    def is_peak(self) -> bool:
        return isinstance(self.order, TrailingStop) and self.price > self.level


async def look_at(stage: Stage, run: Run, ticket: Ticket, order: Standing, block: Block) -> Look | None:
    """None if the order has no executable price."""
    purse = Purse.of(run)
    trade = await swaps.trade_of(stage, run, order, purse, block)
    quote = await stage.arena.simulator.quote(purse.wallet, trade, block)
    price = swaps.executable_price(trade, quote)
    return None if price is None else Look(ticket, order, block, trade, quote, price)


async def arm(stage: Stage, run: Run, ticket: Ticket, order: Standing, block: Block) -> dict[str, Any]:
    """The detail of the order's `armed` event."""
    if len(run.armed) >= stage.rules.max_standing_orders:
        raise RefusalError(f"{stage.rules.max_standing_orders} standing orders are armed already; cancel one")
    if isinstance(order, LimitBuy):
        run.funds.check_spend(order.eth)
    look = await look_at(stage, run, ticket, order, block)
    price, decimals = (
        look.price if look else None,
        (await label_of(stage.arena, run, order.token, block)).decimals,
    )
    if isinstance(order, TrailingStop):
        level = price or Fraction(0)
    else:
        reference = (
            triggers.entry_price(run.book.holdings[order.token]) if isinstance(order, SellAt) else price
        )
        level = triggers.level_of(order.price_eth, reference, decimals)
    detail = level_detail(level, decimals)
    if order.expires_in is not None:
        detail["expires_at"] = (
            datetime.fromisoformat(ticket.detail["lands_at"]) + order.expires_in
        ).isoformat()
    return detail


def level_detail(level: Fraction, decimals: int) -> dict[str, Any]:
    return {"level": str(level), "level_eth": triggers.price_text(level, decimals), "decimals": decimals}


def target_of(run: Run, order: Cancel) -> Ticket:
    for ticket in run.armed:
        if ticket.name == order.order.strip().lower():
            return ticket
    raise RefusalError(f"you have no armed order `{clean(order.order)}`")
