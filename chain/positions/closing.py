"""Closes a position. The chain never held it, so a stand-in of the same range is minted and withdrawn.

The amounts come from the wallet's shadow. The stand-in gives the gas, and shows whether the token still
lets liquidity out whole.
"""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from chain.positions import sizing
from chain.positions.opening import liquidity_venue, protocol_fee, real_sqrt_price
from chain.positions.position import Position, price_of
from chain.positions.values import ClosedPosition, buy_route
from chain.positions.wallets import holding_exactly
from chain.reads import balance_of
from chain.routes import RouteFinder
from chain.simulate.attempt import NOT_HELD, BlockContext
from chain.simulate.reverts import reason_of
from chain.simulate.script import Script, ScriptResult, SetupStep
from chain.simulate.shadows import shadow_of
from chain.trades import TradeOutcome
from chain.values import ETH
from chain.venues import PoolState
from chain.venues.liquidity import Deposit
from chain.venues.pricing import OwnRange, UnknownImpactError, point_of
from chain.venues.ticks import held_at
from chain.wallet import PoolMove, Wallet, approve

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


class _Contents(NamedTuple):
    tokens: int = 0
    wei: int = 0
    fees_wei: int = 0
    doubt: str | None = None


async def withdraw(context: BlockContext, wallet: Wallet, position: Position) -> ClosedPosition:
    """The position must be among the wallet's moves."""
    pool, token, block = position.pool, position.token, context.finder.block
    state = await context.finder.state(pool)
    assert state, "a pool cannot cease to exist"
    tokens, wei, fees_wei, unknown = await _contents(context, wallet, position, state)
    held = wallet.holdings.get(token, NOT_HELD).amount
    stand_in = await _stand_in(context, wallet, position, real_sqrt_price(state), held + tokens)
    sent = stand_in.script.transactions if stand_in.script else ()
    gas = stand_in.result.gas_used + _FEE_GAS if stand_in.result else _UNSIMULATED_GAS
    l1_wei = 0
    if not (stand_in.result and stand_in.result.has_l1_gas):
        l1_wei = (
            sum(await context.runner.l1_fees_wei(sent)) if sent else await context.runner.l1_ceiling_wei()
        )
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
    move = PoolMove(
        pool.id, block.number, ETH, 0, 0, 0, point_of(state), position=position.key, withdrawn=True
    )
    wallet, doubt = wallet.after({}, moves=[move]), unknown or stand_in.doubt
    filled = replace(
        outcome,
        status="filled",
        wallet=holding_exactly(wallet, token, slot, held, doubt),
        amount_out=wei,
        unchecked_reason=doubt,
        costs={"fees_earned_wei": str(fees_wei)},
        held_after=held,
    )
    return ClosedPosition(filled, fees_wei)


async def _contents(context: BlockContext, wallet: Wallet, position: Position, state: PoolState) -> _Contents:
    """The position in the copy of the pool that is worst for a sale, with the lower of the copies' fees."""
    pool, token = position.pool, position.token
    try:
        present = await shadow_of(context.finder, wallet, buy_route(pool, token).hops[0])
    except UnknownImpactError as error:
        return _Contents(doubt=f"the position cannot be followed: {error}")
    assert present
    shadow, pricing, _ = present
    side, index = shadow.token_side, shadow.index_of(OwnRange(*position.key))
    cuts = position.protocol_fee, await protocol_fee(context, pool, state)
    earned = [pricing.worth(copy, index, cut)[1] for copy in shadow.copies for cut in cuts]
    price = price_of(pool, token, pricing.sqrt_price(shadow.copies[side].point))
    fees = min(earned, key=lambda one: one[1 - side] + one[side] * price)
    principals = [pricing.worth(shadow.copies[at], index, 0)[0] for at in (side, 1 - side)]
    principal = principals[0]
    if principals[0] != principals[1]:
        # A lower price leaves more tokens in the position, a gain if another pool pays more for them.
        best = max([price, *await _prices_elsewhere(context.finder, position, principal[side])])
        principal = min(principals, key=lambda one: one[1 - side] + one[side] * best)
    tokens, wei = (principal[at] + fees[at] for at in (side, 1 - side))
    return _Contents(tokens, wei, fees[1 - side] + int(fees[side] * price), shadow.doubt)


async def _prices_elsewhere(finder: RouteFinder, position: Position, tokens: int) -> list[Fraction]:
    """The token's price in wei, in each of its other pools that could pay that for `tokens`."""
    found = []
    for route in await finder.routes(position.token):
        if (last := route.hops[-1]).pool != position.pool:
            prices = await finder.prices(route)
            held_wei = await finder.reserve(last.pool, last.asset_in) * prices[last.asset_in]
            found += [prices[position.token]] * (held_wei >= tokens * prices[position.token])
    return found


async def _stand_in(
    context: BlockContext, wallet: Wallet, position: Position, sqrt_price: int, held_after: int
) -> _StandIn:
    """The wallet ends with at least `held_after` tokens, as a token may limit what one wallet holds."""
    pool, token, owner, profile = position.pool, position.token, wallet.address, context.finder.profile
    venue, ticks = liquidity_venue(context, pool), (position.tick_lower, position.tick_upper)
    if not (venue.manager and sqrt_price):
        return _StandIn(doubt="the withdrawal could not be simulated")
    liquidity = min(
        position.liquidity, sizing.liquidity_for(ticks, sqrt_price, _LARGEST_STAND_IN, _LARGEST_STAND_IN)
    )
    needed = [amount + amount // 1000 + 2 for amount in held_at(liquidity, *ticks, sqrt_price)]
    tokens, wei = needed if token == pool.token0 else reversed(needed)
    funds = max(tokens, held_after)
    funded = holding_exactly(wallet, token, (position.balance_contract, position.balance_key), funds)
    made = Deposit(venue.manager, pool, token, owner, liquidity, ticks, tokens, wei)
    needs = venue.deposit_approvals(venue.manager, token)
    mint = (*(approve(profile.permit2, one) for one in needs), venue.deposit(made))
    balance, handle = balance_of(token, owner), venue.handle(made)
    script = Script(
        owner,
        funded.holdings[token].slots,
        transactions=mint,
        readings=(balance, handle),
        cash_wei=wallet.cash_wei,
    )
    minted = await context.runner.run(script)
    if minted.before[balance] != funds:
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
