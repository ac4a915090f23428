"""Liquidity positions as orders: opened on the terms of a quote, and closed."""

from dataclasses import replace
from fractions import Fraction

from chain.mined import MinedExchange
from chain.positions import Bound, PositionSimulator, PositionTerms
from chain.values import Block
from referee.core.checks import BPS, minimum_output
from referee.core.errors import RefusalError
from referee.core.orders import ClosePosition, Figure, OpenPosition
from referee.core.rules import Rules
from referee.core.text import clean
from referee.core.triggers import level_of
from referee.window.context import WindowContext
from referee.window.orders.simulated import ProjectedAccount, SimulatedOrder, label_of
from referee.window.orders.state import ClosingTerms, OpeningTerms
from referee.window.run import Run

_MORE_SWAPS = 2
"""A position needs gas for its deposit and its withdrawal, on top of that for a buy and its sale."""


async def quote(
    context: WindowContext, run: Run, name: str, order: OpenPosition, account: ProjectedAccount, block: Block
) -> SimulatedOrder:
    _check_room(context, order, account)
    decimals = (await label_of(context.access, run, order.token, block)).decimals

    def bound(price: Figure | None) -> Bound | None:
        return Bound(level_of(price, Fraction(1), decimals), price.is_share) if price else None

    simulator = context.position_simulator
    terms = await simulator.plan(
        account.wallet,
        order.token,
        order.eth,
        block,
        pool_id=order.pool,
        lower=bound(order.lower),
        upper=bound(order.upper),
    )
    simulated, bought = await deposit(simulator, context.rules, name, terms, 0, account, block)
    slippage_bps = context.rules.slippage_bps if order.slippage_bps is None else order.slippage_bps
    least = minimum_output(bought, slippage_bps)
    return replace(simulated, terms=OpeningTerms(opening=terms, quoted_out=bought, min_out=least))


async def land(
    context: WindowContext,
    name: str,
    order: OpenPosition,
    terms: OpeningTerms,
    account: ProjectedAccount,
    block: Block,
) -> SimulatedOrder:
    _check_room(context, order, account)
    simulator, rules = context.position_simulator, context.rules
    simulated, _ = await deposit(simulator, rules, name, terms.opening, terms.min_out, account, block)
    return simulated


async def close(
    context: WindowContext, order: ClosePosition, account: ProjectedAccount, block: Block
) -> SimulatedOrder:
    return await withdraw(context.position_simulator, order, account, block)


async def withdraw(
    simulator: PositionSimulator | MinedExchange,
    order: ClosePosition,
    account: ProjectedAccount,
    block: Block,
) -> SimulatedOrder:
    name, held = order.position.strip().lower(), account.positions
    if (position := held.get(name)) is None:
        raise RefusalError(f"you have no position `{clean(order.position)}`")
    closed = await simulator.close(account.wallet, list(held.values()), position, block)
    return SimulatedOrder(
        order.action, position.token, closed.outcome, terms=ClosingTerms(), position=(name, position)
    )


def _check_room(context: WindowContext, order: OpenPosition, account: ProjectedAccount) -> None:
    if len(account.positions) >= context.rules.max_positions:
        raise RefusalError(f"you hold {context.rules.max_positions} positions already; close one")
    account.funds.check_spend(order.eth, more_swaps=_MORE_SWAPS)


async def deposit(
    simulator: PositionSimulator | MinedExchange,
    rules: Rules,
    name: str,
    terms: PositionTerms,
    least: int,
    account: ProjectedAccount,
    block: Block,
) -> tuple[SimulatedOrder, int]:
    """Also returns the tokens that its swap bought."""
    cap, held = Fraction(rules.position_cap_bps, BPS), list(account.positions.values())
    outcome, position, bought = await simulator.open(account.wallet, held, terms, least, cap, block)
    opened = (name, position) if position else None
    return SimulatedOrder("open_position", terms.token, outcome, terms.wei, position=opened), bought
