"""Buys and sales: sized, quoted, and landed on the terms of the quote."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial

from chain.errors import NoRouteError
from chain.trades import Trade, TradeOutcome
from chain.values import Block
from referee.core import checks, triggers
from referee.core.errors import RefusalError
from referee.core.orders import Buy, Sell, StandingBuy, Swap
from referee.window.context import WindowContext
from referee.window.orders.simulated import ProjectedAccount, SimulatedOrder, label_of
from referee.window.orders.state import SwapTerms
from referee.window.run import Run


async def trade_of(
    context: WindowContext,
    run: Run,
    order: Swap,
    account: ProjectedAccount,
    block: Block,
    held: int | None = None,
) -> Trade:
    """The order at its exact size. A sale is sized from the token's own balance, which may have rebased."""
    label = await label_of(context.access, run, order.token, block)
    if isinstance(order, Buy | StandingBuy):
        return Trade("buy", order.token, account.funds.buy_wei(order.eth))
    checks.check_held(order.token, account.funds.book)
    if held is None:
        held = await context.swaps.balance(account.wallet, order.token, block)
    units = checks.sale_units(order.amount, held, label.decimals, clip=not isinstance(order, Sell))
    return Trade("sell", order.token, units)


async def _simulated(
    context: WindowContext,
    run: Run,
    order: Swap,
    account: ProjectedAccount,
    block: Block,
    simulate: Callable[[Trade], Awaitable[TradeOutcome]],
) -> tuple[Trade, TradeOutcome]:
    """Check, size and simulate. To save a request, a sale is first sized from the last known balance."""
    if isinstance(order, Buy):
        account.funds.check_spend(account.funds.buy_wei(order.eth))
    holding = account.wallet.holdings.get(order.token)
    if holding and holding.plain and not isinstance(order, Buy | StandingBuy):
        with suppress(RefusalError, NoRouteError):
            trade = await trade_of(context, run, order, account, block, holding.amount)
            outcome = await simulate(trade)
            if outcome.transactions and outcome.held_before == holding.amount:
                return trade, outcome
    trade = await trade_of(context, run, order, account, block)
    return trade, await simulate(trade)


async def quote(
    context: WindowContext,
    run: Run,
    order: Buy | Sell,
    account: ProjectedAccount,
    block: Block,
    *,
    last: bool,
) -> SimulatedOrder:
    """If no later order of the decision trades the token (`last`), a cheaper, rough quote is enough."""
    simulate = partial(context.swaps.quote, account.wallet, block=block, rough=last)
    trade, quoted = await _simulated(context, run, order, account, block, simulate)
    return _simulated_order(trade, quoted, terms_of(context, order, trade, quoted))


async def land(
    context: WindowContext,
    run: Run,
    order: Swap,
    terms: SwapTerms,
    account: ProjectedAccount,
    block: Block,
    lands_at: int = 0,
) -> SimulatedOrder:

    def fill(trade: Trade) -> Awaitable[TradeOutcome]:
        least = terms.least_for(trade.amount_in)
        return context.swaps.fill(account.wallet, trade, terms.route, least, block, lands_at=lands_at)

    return _simulated_order(*await _simulated(context, run, order, account, block, fill))


def terms_of(
    context: WindowContext, order: Swap, trade: Trade, quoted: TradeOutcome, level: Fraction | None = None
) -> SwapTerms:
    out = quoted.amount_out
    least = triggers.least_output(order, out, level, context.rules.slippage_bps)
    return SwapTerms(route=quoted.route, amount_in=trade.amount_in, quoted_out=out, min_out=least)


def executable_price(trade: Trade, quoted: TradeOutcome) -> Fraction | None:
    """What the order's whole size would get or pay, gas apart. A revert has no price."""
    if quoted.status != "filled":
        return None
    if trade.side == "sell":
        return Fraction(quoted.amount_out, trade.amount_in)
    return Fraction(quoted.amount_in, quoted.amount_out) if quoted.amount_out else None


def _simulated_order(trade: Trade, outcome: TradeOutcome, terms: SwapTerms | None = None) -> SimulatedOrder:
    sent_wei = trade.amount_in if trade.side == "buy" else 0
    return SimulatedOrder(trade.side, trade.token, outcome, sent_wei, terms)
