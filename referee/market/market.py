"""One network's market, as windows and simulation ask about it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, Self, TypeVar

from chain.errors import MarketOutageError
from chain.memo import Memo, Memoized
from chain.network import Network
from chain.profiles import VENUE_KEYS
from chain.reads import Reader
from chain.scan import scan_pool
from chain.survival import is_anchor, may_remove, surviving_share
from chain.tokens import TokenInfo, read_token
from chain.values import ETH, Address, Block, Pool
from chain.venues import PoolEvent, venue_type
from referee.core.hashing import digest
from referee.core.rules import TokenFilters
from referee.core.text import clean
from referee.market.cache import Cache
from referee.market.follower import Follower
from referee.market.listing import Listing
from referee.market.valuer import Valuer

_Result = TypeVar("_Result")

_TOKENS_KEPT = 20_000
_LOOK_BACK_QUERIES = 100


class Market:
    """An answer about a block depends on that block, not on how far the cache has read past it."""

    def __init__(self, network: Network, cache: Path | None = None) -> None:
        """With no `cache` file, everything stays in memory."""
        self.network = network
        contracts = {"chain_id", "history", "venues", *VENUE_KEYS}
        self._cache = Cache(cache, digest(network.profile.model_dump(mode="json", include=contracts)))
        self._follower: Follower
        self._tokens = Memo(_TOKENS_KEPT)
        self._trims = 0
        self._listings = Memoized(self._listing, size=4)
        self._header = Memoized(network.block)

    async def __aenter__(self) -> Self:
        self._follower = Follower(self.network, self._cache, *await self._cache.open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cache.close()

    async def sync(self, block: Block) -> None:
        """Bring the cache up to a block. The first call is the cold start, and can take minutes."""
        await self._reach(block, history=True)

    async def read_ahead(self, block: Block) -> None:
        """After the first `sync`, read logs that a later one would read. An outage is left to that one."""
        if self._follower.coverage:
            with suppress(MarketOutageError):
                await self._follower.reach(block)

    async def offered(self, filters: TokenFilters, block: Block) -> list[dict[str, Any]]:
        """The tokens that a turn lists."""
        return await self.with_listing(block, lambda listing: listing.offered(filters))

    async def with_listing(self, block: Block, work: Callable[[Listing], Awaitable[_Result]]) -> _Result:
        """Work with the tokens' figures at a block; and again, if the cache lost rows meanwhile."""

        async def attempt() -> _Result:
            return await work(await self._listings(block))

        return await self._retry_if_trimmed(block, attempt, history=True)

    async def token(self, address: Address, block: Block) -> TokenInfo | None:
        """A token's decimals and cleaned names; None if it does not answer as a token."""
        return await self._token(address, self.network.reader(block))

    async def pools_of(self, token: Address, block: Block) -> Sequence[Pool]:
        """The token's pools, by id. For a quote asset, only those with another quote asset."""
        return await self._retry_if_trimmed(block, lambda: self._pools_of(token, block))

    async def swaps(self, pool: Pool, since_block: int, block: Block) -> Sequence[PoolEvent]:
        """A pool's swaps and changes of liquidity after `since_block`, up to `block`, in order."""
        await self._reach(block)
        return await self._events(pool, since_block + 1, block.number, block)

    async def surviving(self, pool: Pool, since_block: int, block: Block) -> Fraction:
        """The share of a pool's liquidity that survived every removal after `since_block`, up to `block`."""
        if venue_type(pool).is_curve or since_block >= block.number:
            return Fraction(1)
        await self._reach(block)
        events = await self._events(pool, since_block + 1, block.number, block)
        if not any(map(may_remove, events)):
            return Fraction(1)
        return surviving_share(await self._from_anchor(pool, since_block, block) + events, since_block)

    async def touched(self, tokens: Iterable[Address], since_block: int, block: Block) -> set[Address]:
        """The tokens whose price in ETH may have moved: a pool on their way to ETH has new logs."""
        pools = {token: await self._towards_eth(token, block) for token in tokens}
        if since_block + 1 < (await self._follower.reach(block)).events_from:
            return set(pools)
        changed = await self._cache.touched(since_block + 1, block.number)
        return {token for token, ids in pools.items() if ids & changed}

    async def _reach(self, block: Block, *, history: bool = False) -> None:
        await self._follower.reach(block, history=history)
        if self._trims != self._follower.trims:
            self._trims = self._follower.trims
            for stale in (self._listings, self._header):
                stale.clear()

    async def _retry_if_trimmed(
        self, block: Block, work: Callable[[], Awaitable[_Result]], *, history: bool = False
    ) -> _Result:
        """What was read while the cache was pruned or rewound may lack a pool, so it is read again."""
        while True:
            await self._reach(block, history=history)
            trims = self._follower.trims
            result = await work()
            if trims == self._follower.trims:
                return result

    async def _pools_of(self, token: Address, block: Block) -> list[Pool]:
        follower, quotes = self._follower, self.network.profile.quotes
        await follower.look_up(token, self.network.reader(block))
        if token in quotes:
            return follower.between(token, quotes, block)
        await follower.search(token, block)
        return follower.known_pools(token, block)

    async def _token(self, address: Address, reader: Reader) -> TokenInfo | None:
        info: TokenInfo | None = self._tokens.peek(address)
        if info is None and (read := await read_token(reader, address)):
            info = TokenInfo(address, read.decimals, clean(read.symbol, 24), clean(read.name, 80))
            self._tokens.put(address, info)
        return info

    async def _listing(self, block: Block) -> Listing:
        valuer = await Valuer.at(self.network, self._follower, self._cache, block)
        return Listing(valuer, lambda token: self._token(token, valuer.reader), self._header)

    async def _towards_eth(self, token: Address, block: Block) -> set[str]:
        profile = self.network.profile
        pools = list(await self.pools_of(token, block))
        seen = {token, ETH, profile.weth}
        for pool in pools:
            for asset in {pool.token0, pool.token1} - seen:
                seen.add(asset)
                pools += self._follower.between(asset, profile.quotes, block)
        return {pool.id for pool in pools}

    async def _events(self, pool: Pool, first: int, last: int, block: Block) -> list[PoolEvent]:
        """From the cache, and from the node where they are older than it."""
        floor = (await self._follower.reach(block)).events_from
        cached = await self._cache.events(pool.id, max(first, floor), last)
        if max(first, pool.created_block) >= floor:
            return cached
        return await scan_pool(self.network, pool, first, min(last, floor - 1)) + cached

    async def _from_anchor(self, pool: Pool, last: int, block: Block) -> list[PoolEvent]:
        """The events from the last one that tells the pool's price, up to block `last`."""
        floor = (await self._follower.reach(block)).events_from
        anchor = await self._cache.anchor(pool.id, floor, last, newest=True)
        first = anchor.block if anchor else min(floor, last + 1)
        events = await self._events(pool, first, last, block)
        born = max(pool.created_block, self.network.venues[pool.venue].first_block)
        span = self.network.profile.rpc.log_span
        for end in range(first - 1, born - 1, -span)[:_LOOK_BACK_QUERIES]:
            if any(map(is_anchor, events)):
                break
            events = await scan_pool(self.network, pool, end - span + 1, end) + events
        return events[max((at for at, event in enumerate(events) if is_anchor(event)), default=0) :]
