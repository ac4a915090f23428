"""Closes a position. The chain never held it, so a stand-in of the same range is minted and withdrawn.

The amounts are the position's own accrual. The stand-in gives the gas, and shows whether the token still
lets liquidity out whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from chain.positions import sizing
from chain.positions.accrual import DEEP_ENOUGH, Accrued, accrue
from chain.positions.opening import liquidity_venue, protocol_fee, real_sqrt_price
from chain.positions.position import PIPS, Position, price_of
from chain.positions.values import ClosedPosition, buy_route
from chain.positions.wallets import holding_exactly, lasting_moves
from chain.reads import balance_of
from chain.routes import RouteFinder
from chain.simulate import impact
from chain.simulate.attempt import NOT_HELD, BlockContext
from chain.simulate.reverts import reason_of
from chain.simulate.script import Script, ScriptResult, SetupStep
from chain.trades import TradeOutcome
from chain.values import ETH
from chain.venues import PoolEvent, PoolState
from chain.venues.liquidity import Deposit
from chain.venues.ticks import held_at
from chain.wallet import PoolMove, Wallet, Withdrawal, approve

_LARGEST_STAND_IN = 2**90
_FEE_GAS = 60_000
"""A real position that has earned fees writes more storage on its way out than the stand-in does."""
_UNSIMULATED_GAS = 500_000
_WHOLE = Fraction(9999, 10_000)
"""A stand-in that gives back this much has lost only rounding."""


class _StandIn(NamedTuple):
    script: Script | None = None
    result: ScriptResult | None = None
    kept: Fraction = Fraction(1)
    """The share of withdrawn tokens that reaches the wallet."""
    doubt: str | None = None


async def close_position(
    context: BlockContext,
    wallet: Wallet,
    position: Position,
    events: Sequence[PoolEvent],
    own_liquidity: int,
    *,
    own_impact: bool,
) -> ClosedPosition:
    pool, token, block = position.pool, position.token, context.finder.block
    state = await context.finder.state(pool)
    assert state, "a pool cannot cease to exist"
    lasting = own_impact and not await context.finder.arbitraged(buy_route(pool, token).hops[0])
    # The shadow models only this position, and the wallet's trades up to its opening.
    alone = own_liquidity == position.liquidity and position.moves == lasting_moves(
        wallet, pool, position.block
    )
    accrued = accrue(
        position,
        events,
        own_liquidity=own_liquidity,
        protocol_fee=await protocol_fee(context, pool, state),
        shadowed=lasting and alone,
    )
    side, principal = int(token == pool.token1), position.principal(accrued.sqrt_price)
    tokens, wei = (principal[index] + accrued.fees[index] for index in (side, 1 - side))
    fees_wei = accrued.fees[1 - side] + int(accrued.fees[side] * price_of(pool, token, accrued.sqrt_price))

    stand_in = await _stand_in(context, wallet, position, real_sqrt_price(state))
    sent = stand_in.script.transactions if stand_in.script else ()
    gas = stand_in.result.gas_used + _FEE_GAS if stand_in.result else _UNSIMULATED_GAS
    l1_wei = 0
    if not (stand_in.result and stand_in.result.has_l1_gas):
        l1_wei = (
            sum(await context.runner.l1_fees_wei(sent)) if sent else await context.runner.l1_ceiling_wei()
        )
    held = wallet.holdings.get(token, NOT_HELD).amount
    outcome = TradeOutcome(
        "reverted",
        buy_route(pool, token).reversed(),
        wallet,
        gas_used=gas,
        gas_wei=gas * block.base_fee_wei + l1_wei,
        flags=("amounts_accrued",),
        held_before=held,
        held_after=held,
        transactions=sent,
        request={"block": block.number, "stand_in": stand_in.script.to_json()} if stand_in.script else {},
        reply=stand_in.result.to_json() if stand_in.result else {},
    )
    if stand_in.result and not stand_in.result.ok:
        return ClosedPosition(replace(outcome, reason=reason_of(stand_in.result.receipts[-1].data)), 0)
    held += int(tokens * stand_in.kept)
    slot = position.balance_contract, position.balance_key
    if lasting:
        wallet = await _with_its_impact(context.finder, wallet, position, accrued, state)
    withdrawal = Withdrawal(pool.id, block.number, position.liquidity)
    wallet = replace(wallet, withdrawals=(*wallet.withdrawals, withdrawal))
    filled = replace(
        outcome,
        status="filled",
        wallet=holding_exactly(wallet, token, slot, held, stand_in.doubt),
        amount_out=wei,
        unchecked_reason=stand_in.doubt,
        costs={"fees_earned_wei": str(fees_wei)},
        held_after=held,
    )
    return ClosedPosition(filled, fees_wei)


async def _with_its_impact(
    finder: RouteFinder, wallet: Wallet, position: Position, accrued: Accrued, state: PoolState
) -> Wallet:
    """The wallet, with its impact adjusted for the part of the real swaps that the position absorbed."""
    pool, order = position.pool, 1 if position.token == position.pool.token0 else -1
    if accrued.shadow and state.liquidity >= DEEP_ENOUGH * position.liquidity:
        if accrued.apart == (0, 0):
            return wallet
        # Amounts are counted, not worked out from prices: liquidity differs between ticks and over time.
        buying, (more_tokens, more_wei) = buy_route(pool, position.token).hops[0], accrued.apart[::order]
        kept = await finder.surviving(pool, position.block) if more_wei > 0 else 1
        wei, tokens = await impact.net_trade(finder, wallet, buying)
        wei, tokens = wei + int(more_wei * kept), tokens - int(more_tokens * kept)
        if wei * tokens > 0:
            asset, net, out = (buying.asset_in, wei, tokens) if wei > 0 else (position.token, -tokens, -wei)
            # Where the fee stays in the pool, a buy's has already been counted.
            aside = finder.venue(pool).sets_fee_aside
            sent = net if wei > 0 and not aside else net * PIPS // (PIPS - pool.fee)
            move = PoolMove(pool.id, finder.block.number, asset, sent, net if aside else sent, out)
            return replace(wallet, moves=(*(one for one in wallet.moves if one.pool != pool.id), move))
    # Without a shadow this is applied only where it lowers the value: the pool lacks the position's ETH.
    tokens, wei = accrued.absorbed[::order]
    if tokens < 0 < wei:
        return wallet.after(
            {}, moves=[PoolMove(pool.id, position.block, position.token, -tokens, -tokens, wei)]
        )
    return wallet


async def _stand_in(context: BlockContext, wallet: Wallet, position: Position, sqrt_price: int) -> _StandIn:
    pool, token, owner, profile = position.pool, position.token, wallet.address, context.finder.profile
    venue, ticks = liquidity_venue(context, pool), (position.tick_lower, position.tick_upper)
    if not (venue.manager and sqrt_price):
        return _StandIn(doubt="the withdrawal could not be simulated")
    liquidity = min(
        position.liquidity, sizing.liquidity_for(ticks, sqrt_price, _LARGEST_STAND_IN, _LARGEST_STAND_IN)
    )
    needed = [amount + amount // 1000 + 2 for amount in held_at(liquidity, *ticks, sqrt_price)]
    tokens, wei = needed if token == pool.token0 else reversed(needed)
    funded = holding_exactly(wallet, token, (position.balance_contract, position.balance_key), tokens)
    made = Deposit(venue.manager, pool, token, owner, liquidity, ticks, tokens, wei)
    needs = venue.deposit_approvals(venue.manager, token)
    mint = (*(approve(profile.permit2, one) for one in needs), venue.deposit(made))
    balance, handle = balance_of(token, owner), venue.handle(made)
    script = Script(owner, funded.holdings[token].slots, transactions=mint, readings=(balance, handle))
    minted = await context.runner.run(script)
    if minted.before[balance] != tokens:
        return _StandIn(doubt="the token's balances have been rebased since the position was opened")
    if not minted.ok:
        return _StandIn(doubt="the token now refuses a deposit, so the withdrawal could not be simulated")

    script = script._replace(
        setup=tuple(SetupStep(sent, True) for sent in mint),
        transactions=tuple(venue.withdrawal(made, minted.after[handle] + venue.handle_offset)),
        readings=(balance, balance_of(ETH, owner)),
    )
    result = await context.runner.run(script)
    paid = -minted.change(balance)
    # The deposit was a thousandth more than needed. If all of it was minted, that part is not withdrawn.
    surplus = Fraction(1001, 1000) if venue.mints_whole_deposit else 1
    kept = Fraction(result.change(balance) + 2, paid) * surplus if paid else _WHOLE
    return _StandIn(script, result, Fraction(1) if kept >= _WHOLE else max(kept, Fraction(0)))
