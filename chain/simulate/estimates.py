"""Sales by arithmetic, for the cases in which no transaction can be simulated."""

from contextlib import suppress
from dataclasses import replace

from chain.routes import RouteFinder, estimate, fee
from chain.simulate.shadows import shadow_of
from chain.trades import Hop, Route
from chain.venues import PoolState
from chain.venues.pricing import UnknownImpactError, point_of
from chain.venues.values import MILLION
from chain.wallet import PoolMove, Wallet

GAS_OF_A_HOP = 300_000
"""More than a first sale through one pool burns, approvals included."""


async def estimated_sale(
    finder: RouteFinder, wallet: Wallet, selling: Route, amount: int
) -> tuple[int, list[PoolMove]]:
    """The proceeds, and what the sale would do to each pool. No pool pays more than it holds."""
    moves = []
    for hop in selling.hops:
        real = await finder.state(hop.pool) or PoolState(0)
        state, held = await _with_own_impact(finder, wallet, hop, real)
        out = min(estimate(hop, state, amount), held)
        aside = amount * fee(hop, state) // MILLION if finder.venue(hop.pool).sets_fee_aside else 0
        moves.append(
            PoolMove(
                hop.pool.id, finder.block.number, hop.asset_in, amount, amount - aside, out, point_of(real)
            )
        )
        amount = out
    return amount, moves


async def sold_out(finder: RouteFinder, wallet: Wallet, selling: Hop) -> bool:
    """Whether the pool is a curve that is open, but that the wallet's buys would have closed."""
    if not finder.venue(selling.pool).is_curve:
        return False
    present = await shadow_of(finder, wallet, selling.reversed())
    return bool(present and any(copy.closed for copy in present.shadow.copies))


async def _with_own_impact(
    finder: RouteFinder, wallet: Wallet, selling: Hop, state: PoolState
) -> tuple[PoolState, int]:
    """The pool's state for this wallet's sale, and the most that it can pay."""
    if state.phase == "halted":
        state = await finder.venue(selling.pool).reopening_state(finder.read, selling.pool, state)
        return state, state.reserve0
    held = await finder.reserve(selling.pool, selling.asset_out)
    with suppress(UnknownImpactError):
        if present := await shadow_of(finder, wallet, selling.reversed()):
            side = present.shadow.token_side
            copy = present.shadow.copies[side]
            reserve0, reserve1 = present.pricing.virtual_reserves(copy)
            state = replace(state, sqrt_price_x96=0, phantom=0, reserve0=reserve0, reserve1=reserve1)
            held = max(0, held + present.pricing.changes(copy)[1 - side])
    return state, held
