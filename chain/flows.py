"""What a pool's logs show of how long its depth stayed, and of who bought from it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from chain.errors import MarketOutageError
from chain.gathering import gather_list
from chain.logs import fetch
from chain.memo import Memoized
from chain.network import Network
from chain.values import Address, Pool
from chain.venues import PoolEvent
from chain.venues.ticks import held_at

SAMPLES = 9
"""Logs do not name a swap's sender, so the senders of at most this many buys are looked up."""


def with_gifts(events: Sequence[PoolEvent]) -> list[PoolEvent]:
    """A V2 `sync` moves the price, so it becomes a swap. If first, it counts as all the reserves."""
    found, held = [], (0, 0)
    for event in events:
        gift = event._replace(kind="swap", amount0=event.reserve0 - held[0], amount1=event.reserve1 - held[1])
        found.append(gift if event.kind == "sync" else event)
        held = event.reserve0, event.reserve1
    return found


def depths(events: Sequence[PoolEvent], side: int, reserve: int, sqrt_price: int) -> list[int]:
    """The pool's reserve of one side before each event, and after the last, which left it at `reserve`.

    `sqrt_price` values changes of liquidity whose logs have no amounts, if no event shows a price.
    """
    if any(event.reserve0 or event.reserve1 for event in events[:1]):
        first = events[0]
        before = (first.reserve0 - first.amount0, first.reserve1 - first.amount1)[side]
        return [before, *((event.reserve0, event.reserve1)[side] for event in events)]
    price = next((event.sqrt_price_x96 for event in events if event.sqrt_price_x96), sqrt_price)
    changes = []
    for event in events:
        price, change = event.sqrt_price_x96 or price, (event.amount0, event.amount1)[side]
        if event.kind == "liquidity" and not (event.amount0 or event.amount1):
            change = held_at(abs(event.liquidity), event.tick_lower, event.tick_upper, price)[side]
            change *= 1 if event.liquidity > 0 else -1
        changes.append(change)
    totals = [0, *accumulate(changes)]
    # A closed curve reads as empty, though no log took its reserve. A reserve is never below 0.
    start = max(reserve - totals[-1], -min(totals))
    return [start + total for total in totals]


def sampled_buys(events: Sequence[PoolEvent], side: int) -> list[PoolEvent]:
    """The swaps at `SAMPLES` evenly spaced points of all that was paid in on one side. Large ones repeat."""
    buys = [event for event in events if event.kind == "swap" and (event.amount0, event.amount1)[side] > 0]
    paid = list(accumulate((buy.amount0, buy.amount1)[side] for buy in buys))
    points = (-(-paid[-1] * (2 * at + 1) // (2 * SAMPLES)) for at in range(SAMPLES if buys else 0))
    return [buys[bisect_left(paid, point)] for point in points]


class Senders:
    """Finds who signed swaps. Each swap is looked up once, by two calls."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._sender = Memoized(self._look_up)

    async def most_by_one(self, pool: Pool, swaps: Sequence[PoolEvent]) -> int:
        """How many of these swaps the most frequent sender signed."""
        senders = await gather_list(*(self._sender((pool, swap)) for swap in swaps))
        return max(Counter(senders).values(), default=0)

    async def _look_up(self, key: tuple[Pool, PoolEvent]) -> Address:
        (pool, swap), network = key, self._network
        logs = await fetch(network.rpc, network.venues[pool.venue].events_of(pool), swap.block, swap.block)
        for log in logs:
            if int(log["logIndex"], 16) == swap.log_index:
                found = await network.ask("eth_getTransactionByHash", [log["transactionHash"]])
                if isinstance(found, dict) and isinstance(found.get("from"), str):
                    return str(found["from"]).lower()
        raise MarketOutageError(f"the node does not show who sent a swap in block {swap.block}")
