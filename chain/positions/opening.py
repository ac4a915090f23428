"""Opens a position: the swap and the deposit are simulated as one wallet's transactions."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from chain.positions import sizing
from chain.positions.position import Position
from chain.positions.values import Bound, OpenedPosition, PositionError, PositionTerms, buy_route
from chain.positions.wallets import balance_slot, holding_exactly
from chain.reads import balance_of
from chain.simulate import Simulator, impact, probe
from chain.simulate.attempt import BlockContext
from chain.simulate.reverts import reason_of
from chain.simulate.script import Script, SetupStep
from chain.trades import Trade, TradeOutcome
from chain.values import ETH, Address, Block, Pool
from chain.venues import PoolState
from chain.venues.liquidity import Deposit, LiquidityVenue
from chain.venues.pricing import point_of
from chain.venues.v2 import pair_sqrt_price
from chain.wallet import PoolMove, Wallet, approve


async def choose_pool(context: BlockContext, pools: Sequence[Pool], token: Address, *, ranged: bool) -> Pool:
    """The one with the most active liquidity, of those that can be valued."""
    reasons, usable = [], []
    for pool in pools:
        state = await context.finder.state(pool)
        if reason := _refusal_reason(context, pool, state, token, ranged):
            reasons.append(reason)
        elif state:
            usable.append((state.liquidity, pool.id, pool))
    if not usable:
        raise PositionError("; ".join(dict.fromkeys(reasons)) or "the token has no such pool")
    return max(usable)[2]


def _refusal_reason(
    context: BlockContext, pool: Pool, state: PoolState | None, token: Address, ranged: bool
) -> str | None:
    profile, venue = context.finder.profile, context.finder.venue(pool)
    if not isinstance(venue, LiquidityVenue):
        return f"a {'bonding curve' if venue.is_curve else f'{pool.venue} pool'} takes no liquidity"
    if pool.hooks != ETH:
        return "a pool with a hook cannot be valued: the hook may take or change its fees"
    if pool.other(token) not in (ETH, profile.weth):
        return "only pools against ETH or WETH take positions"
    if not venue.manager:
        return f"the network's profile names no contract that adds {pool.venue} liquidity"
    if not state or not state.liquidity:
        return "the pool has no active liquidity to take a share of"
    if ranged and not venue.range_topics:
        return "a V2 pool has only the full range; leave out `lower` and `upper`"
    return None


def liquidity_venue(context: BlockContext, pool: Pool) -> LiquidityVenue:
    """The venue of a pool that `choose_pool` has accepted."""
    venue = context.finder.venue(pool)
    assert isinstance(venue, LiquidityVenue)
    return venue


async def plan(
    context: BlockContext,
    wallet: Wallet,
    pool: Pool,
    token: Address,
    wei: int,
    lower: Bound | None,
    upper: Bound | None,
) -> PositionTerms:
    state = await context.finder.state(pool)
    assert state
    sqrt_price = await _price_after(context, pool, await _script_before(context, wallet, pool, token))
    return sizing.terms_for(pool, token, wei, lower, upper, sqrt_price, state.liquidity)


async def open_position(
    simulator: Simulator, wallet: Wallet, terms: PositionTerms, min_tokens: int, room: Fraction, block: Block
) -> OpenedPosition:
    """`room` is the most liquidity that the wallet may still add to the pool."""
    pool, token = terms.pool, terms.token
    context, route = simulator.context(block), buy_route(pool, token)
    profile, owner = context.finder.profile, wallet.address
    # A range that takes only ETH needs no swap, but a trial buy must still show how the token keeps balances.
    swap = await simulator.fill(
        wallet, Trade("buy", token, terms.swap_wei or terms.wei // 100 + 1), route, min_tokens, block
    )
    if swap.status == "reverted" and terms.swap_wei:
        return OpenedPosition(swap)
    slot = await _plain_slot(simulator, swap, token, block)
    if terms.swap_wei:
        script = Script.from_json(swap.request)
    else:
        script = await _script_before(context, wallet, pool, token)
        swap = TradeOutcome("filled", route, wallet, unmoved_out=0, costs=dict.fromkeys(swap.costs, "0"))
    sqrt_price, wei = await _price_after(context, pool, script), terms.wei - swap.amount_in

    def liquidity_of(tokens: int, wei: int) -> int:
        pair = (tokens, wei) if token == pool.token0 else (wei, tokens)
        return sizing.liquidity_for(terms.ticks, sqrt_price, *pair)

    wanted, venue = liquidity_of(swap.amount_out, wei), liquidity_venue(context, pool)
    if wanted > room:
        most = terms.wei * max(room, Fraction(0)) / wanted / 10**18
        raise PositionError(
            f"that is past your share of the pool's active liquidity; about {float(most):.6f} ETH fits"
        )
    assert venue.manager
    needs = venue.deposit_approvals(venue.manager, token) if swap.amount_out else []
    approvals = {one: approve(profile.permit2, one) for one in needs}
    asked = wanted - wanted // sizing.MARGIN
    deposit = venue.deposit(
        Deposit(venue.manager, pool, token, owner, asked, terms.ticks, swap.amount_out, wei)
    )
    eth, tokens = balance_of(ETH, owner), balance_of(token, owner)
    script = script._replace(
        setup=(
            *script.setup,
            *(SetupStep(sent, True) for one, sent in approvals.items() if one in wallet.approvals),
        ),
        transactions=(
            *script.transactions,
            *(sent for one, sent in approvals.items() if one not in wallet.approvals),
            deposit,
        ),
        readings=(eth, tokens),
    )
    result = await context.runner.run(script)
    sent = script.transactions[: len(result.receipts)]
    l1_wei = 0 if result.has_l1_gas else sum(await context.runner.l1_fees_wei(sent))
    request = {"method": result.method, "probe": probe.code_hash(), "block": block.number}
    outcome = replace(
        swap,
        gas_used=result.gas_used,
        gas_wei=result.gas_used * block.base_fee_wei + l1_wei,
        unmoved_out=None,
        held_before=result.before[tokens],
        transactions=sent,
        request=request | {"side": "buy", "token": token, **script.to_json()},
        reply=result.to_json(),
    )
    if not result.ok:
        reverted = replace(
            outcome, status="reverted", wallet=wallet, reason=reason_of(result.receipts[-1].data)
        )
        return OpenedPosition(replace(reverted, amount_in=0, amount_out=0, held_after=outcome.held_before))

    # Liquidity is computed from what really left the wallet, not from what a contract reports.
    spent, left = -result.change(eth), result.change(tokens)
    liquidity = liquidity_of(swap.amount_out - left, spent - swap.amount_in)
    state = await context.finder.state(pool)
    if not state or liquidity <= 0 or left < 0:
        raise PositionError("the deposit came to no liquidity")
    after = holding_exactly(swap.wallet, token, slot, result.after[tokens]).after({}, needs)
    position = Position(
        pool,
        token,
        *terms.ticks,
        liquidity,
        block.number,
        sqrt_price,
        real_sqrt_price(state),
        sum(move.pool == pool.id for move in after.moves),
        await protocol_fee(context, pool, state),
        *slot,
    )
    after = after.after(
        {}, moves=[PoolMove(pool.id, block.number, ETH, 0, 0, 0, point_of(state), position=position.key)]
    )
    outcome = replace(
        outcome, wallet=after, amount_in=spent, amount_out=left, held_after=result.after[tokens]
    )
    return OpenedPosition(outcome, position, swap.amount_out)


def real_sqrt_price(state: PoolState) -> int:
    return state.sqrt_price_x96 or pair_sqrt_price(state.reserve0, state.reserve1)


async def protocol_fee(context: BlockContext, pool: Pool, state: PoolState) -> int:
    return await liquidity_venue(context, pool).protocol_fee(context.finder.read, state)


async def _plain_slot(
    simulator: Simulator, swap: TradeOutcome, token: Address, block: Block
) -> tuple[Address, int]:
    if swap.status == "reverted" or not swap.checked:
        raise PositionError(f"the token's buy is not to be trusted: {swap.reason or swap.unchecked_reason}")
    seen = await simulator.inspect(token, block)
    if not seen.sellable:
        raise PositionError("a test sale of the token fails, so a position in it cannot be valued")
    if seen.buy_tax_bps != 0 or seen.sell_tax_bps != 0:
        raise PositionError("the token takes a tax, so a position in it cannot be valued")
    if (slot := balance_slot(swap.wallet, token)) is None:
        raise PositionError("the token keeps more than a plain balance, so a position in it cannot be valued")
    return slot


async def _script_before(context: BlockContext, wallet: Wallet, pool: Pool, token: Address) -> Script:
    """A script in which the wallet holds its tokens and the pool has its earlier fills' impact."""
    carried = await impact.impact_of(context.finder, context.storage, wallet, buy_route(pool, token).hops[0])
    carried = carried or impact.CarriedImpact()
    if carried.doubt:
        raise PositionError(carried.doubt)
    own = wallet.holdings[token].slots if token in wallet.holdings else ()
    return Script(wallet.address, (*own, *carried.slots), ether=carried.ether, cash_wei=wallet.cash_wei)


async def _price_after(context: BlockContext, pool: Pool, script: Script) -> int:
    venue = liquidity_venue(context, pool)
    readings = tuple(venue.price_readings(pool))
    after = (await context.runner.run(script._replace(readings=readings))).after
    if not (price := venue.sqrt_price([after[one] for one in readings])):
        raise PositionError("the pool has no price")
    return price
