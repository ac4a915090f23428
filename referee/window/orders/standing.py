"""Standing orders: the level that one is armed at, and what a quote does to it."""

from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from typing import Any

from chain.trades import Trade, TradeOutcome
from chain.values import Block
from referee.core import triggers
from referee.core.errors import RefusalError
from referee.core.orders import Cancel, LimitBuy, SellAt, StandingOrder, TrailingStop
from referee.core.text import clean
from referee.window.context import WindowContext
from referee.window.orders import swaps
from referee.window.orders.simulated import ProjectedAccount, label_of
from referee.window.orders.state import OrderState
from referee.window.run import Run


@dataclass(frozen=True, slots=True)
class TriggerQuote:
    """A standing order's full-size quote at one block."""

    order_state: OrderState
    order: StandingOrder
    block: Block
    trade: Trade
    quote: TradeOutcome
    price: Fraction

    @property
    def level(self) -> Fraction:
        return Fraction(self.order_state.detail["level"])

    @property
    def fires(self) -> bool:
        return triggers.fires(self.order, self.level, self.price)

    @property
    def is_peak(self) -> bool:
        return isinstance(self.order, TrailingStop) and self.price > self.level


async def quote_trigger(
    context: WindowContext, run: Run, order_state: OrderState, order: StandingOrder, block: Block
) -> TriggerQuote | None:
    """None if the order has no executable price."""
    account = ProjectedAccount.of(run)
    trade = await swaps.trade_of(context, run, order, account, block)
    quote = await context.access.simulator.quote(account.wallet, trade, block)
    price = swaps.executable_price(trade, quote)
    return None if price is None else TriggerQuote(order_state, order, block, trade, quote, price)


async def arm(
    context: WindowContext, run: Run, order_state: OrderState, order: StandingOrder, block: Block
) -> dict[str, Any]:
    """The detail of the order's `armed` event."""
    if len(run.armed) >= context.rules.max_standing_orders:
        raise RefusalError(
            f"{context.rules.max_standing_orders} standing orders are armed already; cancel one"
        )
    if isinstance(order, LimitBuy):
        run.funds.check_spend(order.eth)
    trigger_quote = await quote_trigger(context, run, order_state, order, block)
    price, decimals = (
        trigger_quote.price if trigger_quote else None,
        (await label_of(context.access, run, order.token, block)).decimals,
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
            datetime.fromisoformat(order_state.detail["lands_at"]) + order.expires_in
        ).isoformat()
    return detail


def level_detail(level: Fraction, decimals: int) -> dict[str, Any]:
    return {"level": str(level), "level_eth": triggers.price_text(level, decimals), "decimals": decimals}


def target_of(run: Run, order: Cancel) -> OrderState:
    for order_state in run.armed:
        if order_state.name == order.order.strip().lower():
            return order_state
    raise RefusalError(f"you have no armed order `{clean(order.order)}`")
