"""Real liquidity positions: minted by the wallet, and withdrawn with whatever they have earned."""

from dataclasses import replace
from fractions import Fraction
from math import isqrt

from chain import abi
from chain.mined.trader import Trader
from chain.network import Network
from chain.positions import sizing
from chain.positions.opening import real_sqrt_price
from chain.positions.position import Position, price_of
from chain.positions.values import (
    Bound,
    ClosedPosition,
    OpenedPosition,
    PositionError,
    PositionTerms,
    buy_route,
)
from chain.scan import decode_events
from chain.trades import Trade
from chain.values import ETH, Address, Pool
from chain.venues import PoolState
from chain.venues.liquidity import Deposit, LiquidityVenue


async def plan(
    node: Network, pool: Pool, token: Address, wei: int, lower: Bound | None, upper: Bound | None
) -> PositionTerms:
    """The ticks and the swap, at the pool's price now. `node` reads the sandbox while a trader has it."""
    state, sqrt_price = await _state(node, pool)
    if not state.liquidity:
        raise PositionError("the pool has no active liquidity to take a share of")
    return sizing.terms_for(pool, token, wei, lower, upper, sqrt_price, state.liquidity)


async def open_position(
    node: Network, trader: Trader, terms: PositionTerms, min_tokens: int, block: int
) -> OpenedPosition:
    """Raises PositionError if the swap fills and the deposit does not."""
    pool, token, route = terms.pool, terms.token, buy_route(terms.pool, terms.token)
    first, held, spent, bought = len(trader.sent), await trader.balance(token), 0, 0
    if terms.swap_wei:
        swap = await trader.swap(Trade("buy", token, terms.swap_wei), route, min_tokens)
        if swap.status == "reverted":
            return OpenedPosition(swap)
        spent, bought = swap.amount_in, swap.amount_out
    (_, sqrt_price), wei = await _state(node, pool), terms.wei - spent
    pair = (bought, wei) if token == pool.token0 else (wei, bought)
    wanted, (venue, manager) = sizing.liquidity_for(terms.ticks, sqrt_price, *pair), _venue(node, pool)
    asked = wanted - wanted // sizing.MARGIN
    deposit = venue.deposit(Deposit(manager, pool, token, trader.address, asked, terms.ticks, bought, wei))
    needs = venue.deposit_approvals(manager, token) if bought else []
    if not (await trader.allow(needs) and (await trader.send(deposit)).ok):
        raise PositionError("the deposit reverts")
    logs = trader.sent[-1].logs
    added = [one for one in decode_events(node.venues.values(), logs) if one.pool == pool.id][-1]
    minted = [abi.TRANSFER, abi.word(ETH), abi.word(trader.address)]
    receipt = [log for log in logs if log["topics"][:3] == minted and log["address"] in (manager, pool.id)][
        -1
    ]
    position = Position(
        pool,
        token,
        *terms.ticks,
        added.liquidity or isqrt(added.amount0 * added.amount1),
        block,
        sqrt_price,
        real_sqrt_price=sqrt_price,
        moves=0,
        protocol_fee=0,
        balance_contract=token,
        balance_key=0,
        handle=int([*receipt["topics"], receipt["data"]][3], 16),
    )
    amounts = await trader.amounts(token, held, first)
    outcome = trader.outcome(route, amounts, first, -amounts.gained_wei, max(amounts.held_after - held, 0))
    return OpenedPosition(outcome, position, bought)


async def close_position(node: Network, trader: Trader, position: Position) -> ClosedPosition:
    """The fees earned are what comes out beyond the principal at the pool's price."""
    pool, token = position.pool, position.token
    first, held, (_, sqrt_price) = len(trader.sent), await trader.balance(token), await _state(node, pool)
    (venue, manager), ticks = _venue(node, pool), (position.tick_lower, position.tick_upper)
    made = Deposit(manager, pool, token, trader.address, position.liquidity, ticks, 0, 0)
    for transaction in venue.withdrawal(made, position.handle):
        if not (await trader.send(transaction)).ok:
            break
    amounts = await trader.amounts(token, held, first)
    outcome = trader.outcome(buy_route(pool, token).reversed(), amounts, first, 0, amounts.gained_wei)
    if not trader.sent[-1].ok:
        return ClosedPosition(outcome, 0)
    tokens, wei = position.principal(sqrt_price)[:: 1 if token == pool.token0 else -1]
    more_tokens = Fraction(amounts.held_after - held - tokens)
    price = price_of(pool, token, position.clip(sqrt_price))
    fees_wei = max(0, amounts.gained_wei - wei + int(more_tokens * price))
    filled = replace(outcome, status="filled", reason=None, costs={"fees_earned_wei": str(fees_wei)})
    return ClosedPosition(filled, fees_wei)


async def _state(node: Network, pool: Pool) -> tuple[PoolState, int]:
    state = await node.venues[pool.venue].state(node.reader(await node.head()), pool)
    if not (state and (sqrt_price := real_sqrt_price(state))):
        raise PositionError("the pool has no price")
    return state, sqrt_price


def _venue(node: Network, pool: Pool) -> tuple[LiquidityVenue, Address]:
    """The venue of a pool that takes positions, and the contract that liquidity is added through."""
    venue = node.venues[pool.venue]
    assert isinstance(venue, LiquidityVenue) and venue.manager
    return venue, venue.manager
