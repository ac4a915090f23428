"""Sales by arithmetic, for the two cases in which no transaction can be simulated."""

from chain.routes import RouteFinder, estimate
from chain.simulate import impact
from chain.trades import Route
from chain.venues import PoolState
from chain.wallet import PoolMove, Wallet

GAS_OF_A_HOP = 300_000
"""More than a first sale through one pool burns, approvals included."""


async def estimated_sale(
    finder: RouteFinder, wallet: Wallet, selling: Route, amount: int
) -> tuple[int, list[PoolMove]]:
    """The proceeds, and what the sale would do to each pool. No pool pays more than it holds."""
    moves = []
    for hop in selling.hops:
        state = await finder.state(hop.pool) or PoolState(0)
        if state.phase == "halted":
            state = await finder.venue(hop.pool).reopening_state(finder.read, hop.pool, state)
            held = state.reserve0
        else:
            held = await finder.reserve(hop.pool, hop.asset_out)
        out = min(estimate(hop, state, amount), held)
        moves.append(PoolMove(hop.pool.id, finder.block.number, hop.asset_in, amount, amount, out))
        amount = out
    unmoved = {hop.pool.id: False for hop in selling.hops}
    return await impact.payable_wei(finder, wallet, selling.reversed(), amount, unmoved), moves
