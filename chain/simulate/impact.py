"""Puts a pool on the node in the state in which a wallet's own trades would have left it."""

import asyncio
from typing import NamedTuple

from chain.routes import RouteFinder
from chain.simulate.script import SetupStep, sink_of
from chain.simulate.shadows import shadow_of
from chain.simulate.storage import NOT_OVERRIDDEN, BalanceWord, Storage
from chain.trades import Hop
from chain.values import ETH, Address
from chain.venues.pricing import Placement, UnknownImpactError
from chain.wallet import Slot, Wallet, approve

_ROUNDING = 1000
"""Base units that a pool is given beyond our arithmetic, which rounds differently from its own."""


class CarriedImpact(NamedTuple):
    """What moves one pool: storage overrides, or on a curve a trade by the probe."""

    steps: tuple[SetupStep, ...] = ()
    slots: tuple[Slot, ...] = ()
    ether: tuple[tuple[Address, int], ...] = ()
    doubt: str | None = None
    """Why the pool could not be moved, or why its state is not known."""
    may_lack_funds: bool = False
    """The pool has its price but not the balance that goes with it, so a revert would prove nothing."""
    undoable: int = 0
    """The millionths of the trade's output that a trader who aims at a price might have taken away."""


async def impact_of(
    finder: RouteFinder,
    storage: Storage,
    wallet: Wallet,
    buying: Hop,
    *,
    selling: bool = False,
    shared: tuple[Slot, ...] = (),
) -> CarriedImpact | None:
    """None where the wallet has not moved this pool. `shared` are its overrides of the token's storage."""
    pool = buying.pool
    side = int(buying.asset_in == pool.token1) ^ selling
    try:
        if not (present := await shadow_of(finder, wallet, buying)):
            return None
    except UnknownImpactError as error:
        return CarriedImpact(doubt=f"the wallet's own price impact is unknown: {error}")
    (shadow, pricing, moves), venue = present, finder.venue(pool)
    copy = next((one for one in shadow.copies if one.closed), shadow.copies[side])
    paid = {int(move.asset_in == pool.token1) for move in moves if move.amount_in}
    placement = await pricing.placement(copy, paid, storage.read_simulated)
    carried = CarriedImpact(doubt=shadow.doubt, undoable=shadow.undoable[side])
    if placement.trade:
        moved = await _by_trade(finder, storage, wallet, buying, *placement.trade)
        return moved._replace(undoable=carried.undoable)

    holder, assets = venue.custodian(pool), (pool.token0, pool.token1)
    # A pool that does not compare its balances with reserves needs only what it has gained. A test sale
    # follows a buy in the same simulation, so that holds for both of its assets.
    changed = [at for at in (0, 1) if placement.reserves or placement.changes[at] > 0]
    ether = [
        (holder, await storage.ether_of(holder) + placement.changes[at] + _ROUNDING)
        for at in changed
        if assets[at] == ETH
    ]
    tokens = [at for at in changed if assets[at] != ETH]
    words = {at: await storage.balance_word(assets[at], holder, shared) for at in tokens}
    balances = [_balance(word, placement, at) for at, word in words.items() if word]
    if all(words.values()):
        return carried._replace(slots=(*placement.slots, *balances), ether=tuple(ether))
    if placement.reserves:
        return CarriedImpact(doubt=NOT_OVERRIDDEN)
    return carried._replace(slots=placement.slots, ether=tuple(ether), may_lack_funds=True)


async def prepare(finder: RouteFinder, storage: Storage, wallet: Wallet, buying: Hop) -> None:
    """Ask for all that `impact_of` reads from the node at once, so that it takes few requests."""
    pool = buying.pool
    if not any(move.pool == pool.id for move in wallet.moves) or finder.venue(pool).is_curve:
        return

    async def read() -> None:
        holder = finder.venue(pool).custodian(pool)
        reads = [
            storage.ether_of(holder) if asset == ETH else storage.balance_word(asset, holder, ())
            for asset in (pool.token0, pool.token1)
        ]
        await asyncio.gather(finder.pricing(pool, 0), *reads, return_exceptions=True)

    await finder.memo.get(("prepared", pool.id), read)


def _balance(word: BalanceWord, placement: Placement, side: int) -> Slot:
    # A balance above the reserve would count as the input of every later swap, so it is left out.
    real = (
        min(word.real_balance, placement.reserves[side])
        if placement.reserves
        else word.real_balance + _ROUNDING
    )
    return word.holding(max(0, real + placement.changes[side]))


async def _by_trade(
    finder: RouteFinder, storage: Storage, wallet: Wallet, buying: Hop, side: int, amount: int
) -> CarriedImpact:
    pool, venue = buying.pool, finder.venue(buying.pool)
    hop = Hop(pool, pool.token1 if side else pool.token0)
    approvals = [approve(finder.profile.permit2, one) for one in venue.approvals(hop)]
    steps = tuple(map(SetupStep, (*approvals, venue.swap([hop], sink_of(wallet.address), amount, 0))))
    return CarriedImpact(steps, await storage.balance_override(hop.asset_in) if approvals else ())


async def net_trade(finder: RouteFinder, wallet: Wallet, buying: Hop) -> tuple[int, int]:
    """The quote that a sale would find added to the pool, and the tokens that it would find taken out."""
    if not (present := await shadow_of(finder, wallet, buying)):
        return 0, 0
    side = present.shadow.token_side
    changes = present.pricing.changes(present.shadow.copies[side])
    return changes[1 - side], -changes[side]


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
    """What a move names in place of the pools through which an aggregator trades a token."""
    return f"aggregated:{token}"
