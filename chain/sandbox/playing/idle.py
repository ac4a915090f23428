"""Keeps a large recording's idle pools off the chain, since every pool there slows every block."""

from collections import defaultdict

from chain.recording import Recording
from chain.recording.model import RecordedMarket, RecordedPool
from chain.values import ETH, Address, Pool

MOST_POOLS = 3000
"""A recording with no more pools than this has them all on the chain."""


class IdlePools:
    """A pool that is older than the history waits for the first event in any pool of one of its tokens."""

    def __init__(self, market: RecordedMarket) -> None:
        self._market = market
        self._quotes = {ETH, market.weth, market.stable, *market.quote_assets}
        self._waiting = defaultdict[Address, list[str]](list)

    def hold(self, recorded: RecordedPool) -> bool:
        """Whether a pool that is being launched must wait."""
        tokens = {recorded.pool.token0, recorded.pool.token1} - self._quotes
        if not tokens or not _may_wait(self._market, recorded):
            return False
        for token in tokens:
            self._waiting[token].append(recorded.pool.id)
        return True

    def release(self, active: Pool) -> list[str]:
        """The ids of the pools that were waiting for an event in this one."""
        return self._waiting.pop(active.token0, []) + self._waiting.pop(active.token1, [])


def pools_on_chain(recording: Recording) -> int:
    """About how many pools are on the chain at the recording's end."""
    active, market = {event.pool for event in recording.events}, recording.market
    return sum(one.pool.id in active or not _may_wait(market, one) for one in market.pools)


def _may_wait(market: RecordedMarket, recorded: RecordedPool) -> bool:
    # A netted block shows a launch up to a minute late, by when its token may have had an event.
    return len(market.pools) > MOST_POOLS and (recorded.created_at or 0) < market.history_start - 60
