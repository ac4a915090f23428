"""Standing orders: the level that one is armed at, and what a quote does to it."""

from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from chain.trades import Trade, TradeOutcome
from chain.values import Block
from referee.core import triggers
from referee.core.errors import RefusalError
from referee.core.orders import Cancel, StandingBuy, StandingOrder, TrailingStop
from referee.core.text import clean
from referee.window.context import WindowContext
from referee.window.orders import swaps
from referee.window.orders.simulated import ProjectedAccount, label_of
from referee.window.orders.state import Armed, OrderState
from referee.window.run import Run


@dataclass(frozen=True, slots=True)
class TriggerQuote:
    """A standing order's full-size quote at one block."""

    state: OrderState
    order: StandingOrder
    block: Block
    trade: Trade
    outcome: TradeOutcome
    price: Fraction

    @property
    def fires(self) -> bool:
        return triggers.fires(self.order, self.state.armed.level, self.price)

    @property
    def is_peak(self) -> bool:
        return isinstance(self.order, TrailingStop) and self.price > self.state.armed.level


async def quote_trigger(
    context: WindowContext, run: Run, state: OrderState, order: StandingOrder, block: Block
) -> TriggerQuote | None:
    """None if the order has no executable price."""
    account = ProjectedAccount.of(run)
    trade = await swaps.trade_of(context, run, order, account, block)
    outcome = await context.swaps.quote(account.wallet, trade, block, rough=True)
    price = swaps.executable_price(trade, outcome)
    return None if price is None else TriggerQuote(state, order, block, trade, outcome, price)


async def arm(
    context: WindowContext, run: Run, state: OrderState, order: StandingOrder, block: Block, time: datetime
) -> Armed:
    """The event that arms an order which lands at `time`."""
    if len(run.armed) >= (most := context.rules.max_standing_orders):
        raise RefusalError(f"{most} standing orders are armed already; cancel one")
    if isinstance(order, StandingBuy):
        run.funds.check_spend(order.eth)
    quote = await quote_trigger(context, run, state, order, block)
    price = quote.price if quote else None
    decimals = (await label_of(context.access, run, order.token, block)).decimals
    if isinstance(order, TrailingStop):
        level = price or Fraction(0)
    elif isinstance(order, StandingBuy):
        level = triggers.level_of(order.price_eth, price, decimals)
    else:
        entry = triggers.entry_price(run.book.holdings[order.token])
        level = triggers.level_of(order.price_eth, entry, decimals)
    return Armed(level, decimals, None if order.expires_in is None else time + order.expires_in)


def target_of(run: Run, order: Cancel) -> OrderState:
    for state in run.armed:
        if state.name == order.order.strip().lower():
            return state
    raise RefusalError(f"you have no armed order `{clean(order.order)}`")
