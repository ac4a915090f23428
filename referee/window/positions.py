"""Liquidity positions as orders: opened on the terms of a quote, and closed."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from chain.positions import Bound, Terms
from chain.values import Block
from referee.core.checks import BPS, minimum_output
from referee.core.errors import RefusalError
from referee.core.orders import ClosePosition, Figure, OpenPosition
from referee.core.text import clean
from referee.core.triggers import level_of
from referee.window.deals import Deal, Purse, label_of
from referee.window.run import Run
from referee.window.stage import Stage

_MORE_SWAPS = 2
"""A deposit and a withdrawal, on top of the gas for a buy and its sale."""


async def quote(stage: Stage, run: Run, name: str, order: OpenPosition, purse: Purse, block: Block) -> Deal:
    _check_room(stage, order, purse)
    decimals = (await label_of(stage.arena, run, order.token, block)).decimals

    def bound(price: Figure | None) -> Bound | None:
        return Bound(level_of(price, Fraction(1), decimals), price.is_share) if price else None

    terms = await stage.desk.plan(
        purse.wallet,
        order.token,
        order.eth,
        block,
        pool_id=order.pool,
        lower=bound(order.lower),
        upper=bound(order.upper),
    )
    deal, bought = await _open(stage, name, terms, 0, purse, block)
    slippage_bps = stage.rules.slippage_bps if order.slippage_bps is None else order.slippage_bps
    least = minimum_output(bought, slippage_bps)
    return replace(deal, terms={"opening": terms.to_json(), "quoted_out": str(bought), "min_out": str(least)})


async def land(
    stage: Stage, name: str, order: OpenPosition, terms: Mapping[str, Any], purse: Purse, block: Block
) -> Deal:
    _check_room(stage, order, purse)
    deal, _ = await _open(stage, name, Terms.from_json(terms["opening"]), int(terms["min_out"]), purse, block)
    return deal


async def close(stage: Stage, order: ClosePosition, purse: Purse, block: Block) -> Deal:
    name = order.position.strip().lower()
    if (position := purse.positions.get(name)) is None:
        raise RefusalError(f"you have no position `{clean(order.position)}`")
    closed = await stage.desk.close(purse.wallet, list(purse.positions.values()), position, block)
    return Deal(
        order.action, position.token, closed.outcome, terms={"min_out": "0"}, position=(name, position)
    )


def _check_room(stage: Stage, order: OpenPosition, purse: Purse) -> None:
    if len(purse.positions) >= stage.rules.max_positions:
        raise RefusalError(f"you hold {stage.rules.max_positions} positions already; close one")
    purse.funds.check_spend(order.eth, more_swaps=_MORE_SWAPS)


async def _open(
    stage: Stage, name: str, terms: Terms, least: int, purse: Purse, block: Block
) -> tuple[Deal, int]:
    cap, held = Fraction(stage.rules.position_cap_bps, BPS), list(purse.positions.values())
    outcome, position, bought = await stage.desk.open(purse.wallet, held, terms, least, cap, block)
    opened = (name, position) if position else None
    return Deal("open_position", terms.token, outcome, terms.wei, position=opened), bought
