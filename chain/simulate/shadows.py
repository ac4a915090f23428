"""Brings a wallet's shadow of a pool up to a block, from the wallet's moves and the pool's logs."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from chain.routes import RouteFinder
from chain.shadow import Shadow, Step, steps_of
from chain.trades import Hop
from chain.values import Pool
from chain.venues.pricing import OutOfReachError, Point, PoolCopy, Pricing, point_of
from chain.venues.values import PoolPast
from chain.wallet import PoolMove, Wallet


class PresentShadow(NamedTuple):
    """A shadow at the finder's block, with the pool's arithmetic there."""

    shadow: Shadow
    pricing: Pricing
    moves: tuple[PoolMove, ...]


class _Checkpoint(NamedTuple):
    shadow: Shadow
    reach: int


async def shadow_of(finder: RouteFinder, wallet: Wallet, buying: Hop) -> PresentShadow | None:
    """None where the wallet has not touched the pool, or the pool is closed. Raises UnknownImpactError.

    The result depends on the moves and the logs alone. Checkpoints only save following the same logs again.
    """
    pool, now = buying.pool, finder.block.number
    moves = tuple(move for move in wallet.moves if move.pool == pool.id)
    if not moves or not (state := await finder.state(pool)) or state.phase != "open":
        return None
    owner = wallet.address, buying.asset_in
    for done in range(len(moves), 0, -1):
        start: _Checkpoint | None = finder.checkpoints.peek((owner, moves[:done]))
        if start and start.shadow.block <= min([now, *(move.block for move in moves[done:])]):
            break
    else:
        real = moves[0].real or await _real_after(finder, pool, moves[0].block)
        first = Shadow(moves[0].block, int(buying.asset_out == pool.token1), real, (PoolCopy(real),) * 2)
        done, start = 0, _Checkpoint(first, 0)

    for reach in count(start.reach):
        pricing, steps = await _history(finder, pool, start.shadow.block, reach)
        try:
            followed = start.shadow.followed(steps, moves[done:], pool, pricing).in_block(now, pricing)
            present = followed.at_real(pricing.real, pricing)
            for copy in set(present.copies):
                pricing.virtual_reserves(copy)
        except OutOfReachError:
            continue
        break
    finder.checkpoints.put((owner, moves), _Checkpoint(followed, reach))
    return PresentShadow(present, pricing, moves)


async def _history(finder: RouteFinder, pool: Pool, since: int, reach: int) -> tuple[Pricing, Sequence[Step]]:
    async def read() -> tuple[Pricing, Sequence[Step]]:
        pricing = await finder.pricing(pool, reach)
        return pricing, steps_of(await finder.events(pool, since), pricing)

    return await finder.memo.get(("history", pool.id, since, reach), read)


async def _real_after(finder: RouteFinder, pool: Pool, block: int) -> Point:
    """A move of format 1 does not hold the real pool's state, so that is worked out from the later logs."""
    venue, events, state = finder.venue(pool), await finder.events(pool, block), await finder.state(pool)
    terms = await venue.terms(finder.reader, pool)
    rebuilt = terms and venue.rebuild(pool, terms, PoolPast(), events)
    assert state
    return point_of(rebuilt.opening if rebuilt and rebuilt.opening else state)
