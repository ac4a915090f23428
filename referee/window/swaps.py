"""Buys and sales: sized, quoted, and landed on the terms of the quote."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

from chain.errors import NoRouteError
from chain.trades import Outcome, Route, Trade
from chain.values import Block
from referee.core import checks, triggers
from referee.core.errors import RefusalError
from referee.core.orders import Buy, LimitBuy, Sell, Swap
from referee.window.deals import Deal, Purse, label_of
from referee.window.run import Run
from referee.window.stage import Stage


async def trade_of(
    stage: Stage, run: Run, order: Swap, purse: Purse, block: Block, held: int | None = None
) -> Trade:
    """The order at its exact size. A sale is sized from the token's own balance, which may have rebased."""
    label = await label_of(stage.arena, run, order.token, block)
    if isinstance(order, Buy | LimitBuy):
        return Trade("buy", order.token, order.eth)
    checks.check_held(order.token, purse.funds.book)
    if held is None:
        held = await stage.arena.simulator.balance(purse.wallet, order.token, block)
    units = checks.sale_units(order.amount, held, label.decimals, clip=not isinstance(order, Sell))
    return Trade("sell", order.token, units)


async def _simulated(
    stage: Stage,
    run: Run,
    order: Swap,
    purse: Purse,
    block: Block,
    simulate: Callable[[Trade], Awaitable[Outcome]],
) -> tuple[Trade, Outcome]:
    """A simulation reads the balance anyway, so a sale first assumes the last one and saves a request."""
    holding = purse.wallet.holdings.get(order.token)
    if holding and holding.plain and not isinstance(order, Buy | LimitBuy):
        with suppress(RefusalError, NoRouteError):
            trade = await trade_of(stage, run, order, purse, block, holding.amount)
            outcome = await simulate(trade)
            if outcome.transactions and outcome.held_before == holding.amount:
                return trade, outcome
    trade = await trade_of(stage, run, order, purse, block)
    return trade, await simulate(trade)


async def quote(stage: Stage, run: Run, order: Buy | Sell, purse: Purse, block: Block, *, last: bool) -> Deal:
    """If it is the `last` of its decision to touch the token, the purse that it leaves can be rough."""
    if isinstance(order, Buy):
        purse.funds.check_spend(order.eth)
    simulate = partial(stage.arena.simulator.quote, purse.wallet, block=block, rough=last)
    trade, quoted = await _simulated(stage, run, order, purse, block, simulate)
    return _deal(trade, quoted, terms_of(stage, order, trade, quoted))


async def land(
    stage: Stage, run: Run, order: Swap, terms: Mapping[str, Any], purse: Purse, block: Block
) -> Deal:
    if isinstance(order, Buy):
        purse.funds.check_spend(order.eth)
    route = Route.from_json(terms["route"])

    def fill(trade: Trade) -> Awaitable[Outcome]:
        # A share of a holding can differ from its quote, if an earlier order filled at another price.
        least = int(terms["min_out"]) * trade.amount_in // int(terms["amount_in"])
        return stage.arena.simulator.fill(purse.wallet, trade, route, least, block)

    return _deal(*await _simulated(stage, run, order, purse, block, fill), {})


def terms_of(
    stage: Stage, order: Swap, trade: Trade, quoted: Outcome, level: Fraction | None = None
) -> dict[str, Any]:
    return {
        "route": quoted.route.to_json(),
        "amount_in": str(trade.amount_in),
        "quoted_out": str(quoted.amount_out),
        "min_out": str(triggers.least_output(order, quoted.amount_out, level, stage.rules.slippage_bps)),
    }


def executable_price(trade: Trade, quoted: Outcome) -> Fraction | None:
    """What the order's whole size would get or pay, gas apart. A revert has no price."""
    if quoted.status != "filled":
        return None
    if trade.side == "sell":
        return Fraction(quoted.amount_out, trade.amount_in)
    return Fraction(quoted.amount_in, quoted.amount_out) if quoted.amount_out else None


def _deal(trade: Trade, outcome: Outcome, terms: Mapping[str, Any]) -> Deal:
    return Deal(trade.side, trade.token, outcome, trade.amount_in if trade.side == "buy" else 0, terms)
