"""Applies a wallet's own impact to a pool, by replaying its net trade for another address (the sink)."""

import asyncio
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from chain.routes import RouteFinder
from chain.simulate.script import SetupStep, sink_of
from chain.simulate.storage import Storage
from chain.trades import Hop, Route
from chain.values import ETH, Address, Pool
from chain.venues import PoolState
from chain.venues.values import MILLION, reserves
from chain.venues.venue import UNLIMITED, NetTrade
from chain.wallet import PoolMove, Slot, Wallet, approve

_NEGLIGIBLE = 10**8
_MOST_A_HOOK_KEEPS = Fraction(112, 100)
"""A hook fee above this was an opening fee. It has fallen since, so replaying it would overstate impact."""


class ImpactReplay(NamedTuple):
    """The steps that move one pool. It worked if the last step did."""

    steps: tuple[SetupStep, ...]
    slots: tuple[Slot, ...]
    prepaid_gas: int
    """Gas that the replay saves the wallet's own swap. The wallet is still charged for it."""
    spends: tuple[Address, int] | None = None
    """The token that `slots` must give the probe, and the most that the steps spend. None for ETH."""


class _Position(NamedTuple):
    """What a wallet's fills left in a pool, scaled by the liquidity that survived since each."""

    quote_in: int
    tokens_out: int
    tokens_sent: int
    """All that its sales sent, taxes included."""


async def replay_of(
    finder: RouteFinder, storage: Storage, wallet: Wallet, buying: Hop
) -> ImpactReplay | None:
    """None where the wallet has not moved this pool."""
    moves = _lasting(finder, wallet, buying)
    if not moves:
        return None
    state, prepaid_gas = await finder.memo.get(
        ("replayable", buying.pool.id), lambda: _state_and_gas(finder, buying.pool)
    )
    if not state or state.phase != "open":
        return None
    venue, position = finder.venue(buying.pool), await _position(finder, moves, buying)
    net = position.quote_in, position.tokens_out
    if all(abs(part) * _NEGLIGIBLE <= held for part, held in zip(net, reserves(buying, state), strict=True)):
        return None
    if position.quote_in < 0:
        # Replay the quote asset taken out. The cap on tokens keeps a later price fall from counting twice.
        hop, wanted, most = buying.reversed(), -position.quote_in, position.tokens_sent
        markup = _markup(moves, hop)
    elif position.tokens_out > 0:
        markup = venue.buy_markup(state) or _markup(moves, buying)
        hop, wanted, most = buying, position.tokens_out, _marked_up(position.quote_in, markup)
    elif position.tokens_out < 0:
        # It has sold here, for less than it once paid, tokens that it bought elsewhere.
        hop, wanted, markup = buying.reversed(), UNLIMITED, _markup(moves, buying.reversed())
        most = _marked_up(-position.tokens_out, markup)
    else:
        return None
    trade = NetTrade(hop, wanted, most, markup)
    if not most or not (swaps := await venue.replay(finder.read, state, trade, sink_of(wallet.address))):
        return None
    steps = [SetupStep(swap, fallback=index > 0) for index, swap in enumerate(swaps)]
    approvals = [SetupStep(approve(finder.profile.permit2, one)) for one in venue.approvals(hop)]
    if not approvals:
        return ImpactReplay(tuple(steps), (), prepaid_gas)
    return ImpactReplay(
        (*approvals, *steps), await storage.balance_override(hop.asset_in), prepaid_gas, (hop.asset_in, most)
    )


def sold_so_far(wallet: Wallet, token: Address) -> int:
    """The tokens that the wallet has sold, on any route, and not bought back through an aggregator."""
    sold = 0
    for move in wallet.moves:
        if move.asset_in == token:
            sold += move.sent
        elif move.pool == unknown_pools(token):
            sold = max(0, sold - move.amount_out)
    return sold


def unknown_pools(token: Address) -> str:
    """The id that a move uses for an aggregator's pools, which are not known."""
    return f"aggregated:{token}"


async def payable_wei(
    finder: RouteFinder, wallet: Wallet, buying: Route, proceeds_wei: int, moved: Mapping[str, bool]
) -> int:
    """A sale's proceeds, cut to what the pools could pay after the wallet's earlier sales.

    `moved` says, for each pool with a replay, whether it worked.
    """
    for hop in buying.hops:
        moves = [move for move in wallet.moves if move.pool == hop.pool.id]
        if all(move.asset_in == hop.asset_in for move in moves):
            continue
        taken = -(await _position(finder, moves, hop)).quote_in
        if taken <= 0 or not (state := await finder.state(hop.pool)):
            continue
        price = (await finder.prices(buying))[hop.asset_in]
        if not moved.get(hop.pool.id, True):
            depth = reserves(hop, state)[0]
            proceeds_wei = _after_draining(proceeds_wei, int(depth * price), int(taken * price))
        left = max(0, await finder.reserve(hop.pool, hop.asset_in) - taken)
        proceeds_wei = min(proceeds_wei, int(left * price))
    return proceeds_wei


async def net_trade(finder: RouteFinder, wallet: Wallet, buying: Hop) -> tuple[int, int]:
    """The quote that the wallet has put into a pool and the tokens taken out, as far as they survive."""
    moves = _lasting(finder, wallet, buying)
    return (await _position(finder, moves, buying))[:2] if moves else (0, 0)


def _after_draining(proceeds: int, reserve: int, taken: int) -> int:
    """What a constant product would have paid for the same input, had `taken` of its reserve been bought."""
    if proceeds >= reserve:
        # No constant product: there is more liquidity at other prices. The cap on its payout still holds.
        return proceeds
    left = max(0, reserve - taken)
    return left * left * proceeds // (reserve * (reserve - proceeds) + left * proceeds)


def _lasting(finder: RouteFinder, wallet: Wallet, hop: Hop) -> list[PoolMove]:
    # A turn's orders land on one block, so "within a turn" is "in that block".
    now = finder.block.number
    return [m for m in wallet.moves if m.pool == hop.pool.id and (not m.fleeting or m.block == now)]


async def _state_and_gas(finder: RouteFinder, pool: Pool) -> tuple[PoolState | None, int]:
    """The pool's state, and the gas that the first swap of a second pays to update its price history."""
    return await asyncio.gather(finder.state(pool), finder.venue(pool).history_gas(finder.reader, pool))


async def _position(finder: RouteFinder, moves: Sequence[PoolMove], buying: Hop) -> _Position:
    quote_in = tokens_out = tokens_sent = 0
    # A smaller replayed buy hands fewer tokens back to the pool, so a sale takes that much more off it.
    stays = max(MILLION // 2, MILLION - max(move.returned for move in moves))
    for move in moves:
        kept, whole = (await finder.surviving(buying.pool, move.block)).as_integer_ratio()
        amount_in, amount_out = move.amount_in * kept // whole, move.amount_out * kept // whole
        if move.asset_in == buying.asset_in:
            quote_in, tokens_out = quote_in + amount_in, tokens_out + amount_out
        else:
            quote_in, tokens_out = quote_in - amount_out, tokens_out - amount_in * MILLION // stays
            tokens_sent += move.sent * kept // whole
    return _Position(quote_in, tokens_out, tokens_sent)


def _markup(moves: Sequence[PoolMove], hop: Hop) -> Fraction:
    """What must be sent for one unit to move the price, as the wallet's last such trade found."""
    for move in reversed(moves):
        if move.asset_in == hop.asset_in and move.amount_in:
            markup = Fraction(move.sent, move.amount_in)
            return markup if hop.pool.hooks == ETH else min(markup, _MOST_A_HOOK_KEEPS)
    return Fraction(1)


def _marked_up(amount: int, markup: Fraction) -> int:
    return -(-amount * markup.numerator // markup.denominator)
