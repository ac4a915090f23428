"""Sales by arithmetic, for the two cases in which no transaction can be simulated."""

from dataclasses import replace

from chain import abi
from chain.reads import Read
from chain.routes import RouteFinder, estimate
from chain.simulate import impact
from chain.trades import Hop, Route
from chain.venues import PoolState
from chain.wallet import PoolMove, Wallet

GAS_OF_A_HOP = 300_000
"""More than a first sale through one pool burns, approvals included."""

_SWEPT_QUOTE, _SWEPT_TOKENS = 11, 12


async def estimated_sale(
    finder: RouteFinder, wallet: Wallet, selling: Route, amount: int
) -> tuple[int, list[PoolMove]]:
    """The proceeds, and what the sale would do to each pool. No pool pays more than it holds."""
    moves = []
    for hop in selling.hops:
        state = await finder.state(hop.pool) or PoolState(0)
        if state.phase == "halted":
            state = await _final_state(finder, hop, state)
            held = state.reserve0
        else:
            held = await finder.reserve(hop.pool, hop.asset_out)
        out = min(estimate(hop, state, amount), held)
        moves.append(PoolMove(hop.pool.id, finder.block.number, hop.asset_in, amount, amount, out))
        amount = out
    unmoved = {hop.pool.id: False for hop in selling.hops}
    return await impact.payable_wei(finder, wallet, selling.reversed(), amount, unmoved), moves


async def _final_state(finder: RouteFinder, hop: Hop, state: PoolState) -> PoolState:
    """A swept curve reads as empty. Its factory keeps the reserves with which its pool will open."""
    if not finder.profile.pons:
        return state
    read = Read(finder.profile.pons.factory, abi.calldata("getLaunchedToken(address)", hop.pool.token1))
    (record,) = await finder.memo.get(read, lambda: finder.reader.words(read))
    if len(record) <= _SWEPT_TOKENS or not record[_SWEPT_TOKENS]:
        return state
    return replace(state, reserve0=record[_SWEPT_QUOTE], reserve1=record[_SWEPT_TOKENS])
