"""One network's market, as windows and simulation ask about it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from chain.network import Network
from chain.older import search_pools
from chain.reads import Reader
from chain.scan import scan_pool
from chain.survival import is_anchor, may_remove, surviving_share
from chain.tokens import TokenInfo, read_token
from chain.values import ETH, Address, Block, Pool
from chain.venues import PoolEvent
from referee.core.hashing import digest
from referee.core.rules import TokenFilters
from referee.core.text import clean
from referee.market.cache import Cache
from referee.market.follower import Follower
from referee.market.listing import Listing
from referee.market.memo import Memo
from referee.market.valuer import HOUR_S, Valuer

_TOKENS_KEPT = 20_000
_LOOK_BACK_QUERIES = 100


class Market:
    """An answer about a block depends on that block, not on how far the cache has read past it."""

    def __init__(self, network: Network, cache: Path | None = None) -> None:
        """With no `cache` file, everything stays in memory."""
        self.network = network
        contracts = {"chain_id", "history", "v2", "v3", "v4", "pons"}
        self._cache = Cache(cache, digest(network.profile.model_dump(mode="json", include=contracts)))
        self._follower: Follower
        self._tokens: dict[Address, TokenInfo] = {}
        self._searched: set[Address] = set()
        self._trims = 0
        self._listings = Memo(self._listing, size=4)
        self._shares = Memo(self._share, size=5000)
        self._last_removal = Memo(self._find_last_removal, size=2000)
        self.header = Memo(network.block)
        """A past block by its number."""

    async def __aenter__(self) -> Self:
        self._follower = Follower(self.network, self._cache, *await self._cache.open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cache.close()

    async def sync(self, block: Block) -> None:
        """Bring the cache up to a block. The first call is the cold start, and can take minutes."""
        await self._reach(block, history=True)

    async def offered(self, filters: TokenFilters, block: Block) -> list[dict[str, Any]]:
        """The tokens that a turn lists."""
        return await (await self.listing(block)).offered(filters)

    async def listing(self, block: Block) -> Listing:
        """The tokens' figures at a block."""
        await self.sync(block)
        return await self._listings(block)

    async def token(self, address: Address, block: Block) -> TokenInfo | None:
        """A token's decimals and cleaned names; None if it does not answer as a token."""
        return await self._token(address, self.network.reader(block))

    async def pools_of(self, token: Address, block: Block) -> Sequence[Pool]:
        """The token's pools, by id. For a quote asset, only those with another quote asset."""
        await self._reach(block)
        follower, quotes = self._follower, self.network.profile.quotes
        await follower.look_up(token, self.network.reader(block))
        if token in quotes:
            return follower.between(token, quotes, block)
        if token not in self._searched and (before := follower.unscanned_before()):
            if not await self._has_live_pool(token, block, before):
                await follower.add_older(await search_pools(self.network, token, before))
            self._searched.add(token)
        await self._reach(block)
        return follower.known_pools(token, block)

    async def swaps(self, pool: Pool, since_block: int, block: Block) -> Sequence[PoolEvent]:
        """A pool's swaps and changes of liquidity after `since_block`, up to `block`, in order."""
        await self._reach(block)
        return await self._events(pool, since_block + 1, block.number, block)

    async def surviving(self, pool: Pool, since_block: int, block: Block) -> Fraction:
        """The share of a pool's liquidity that survived every removal after `since_block`, up to `block`."""
        if pool.venue == "pons" or since_block >= block.number:
            return Fraction(1)
        await self._reach(block)
        if await self._last_removal((pool.id, block)) <= since_block:
            return Fraction(1)
        return await self._shares((pool, since_block, block))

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
            for stale in (self._listings, self._shares, self._last_removal, self.header, self._searched):
                stale.clear()

    async def _token(self, address: Address, reader: Reader) -> TokenInfo | None:
        if address not in self._tokens:
            info = await read_token(reader, address)
            if info is None:
                return None
            if len(self._tokens) >= _TOKENS_KEPT:
                del self._tokens[next(iter(self._tokens))]
            self._tokens[address] = TokenInfo(
                address, info.decimals, clean(info.symbol, 24), clean(info.name, 80)
            )
        return self._tokens[address]

    async def _listing(self, block: Block) -> Listing:
        valuer = await Valuer.at(self.network, self._follower, self._cache, block)
        return Listing(valuer, lambda token: self._token(token, valuer.reader), self.header)

    async def _has_live_pool(self, token: Address, block: Block, before: int) -> bool:
        """A token with a young or a traded pool is spared the long search for a dormant one."""
        pools = self._follower.known_pools(token, block)
        if any(pool.created_block >= before for pool in pools):
            return True
        first = block.number - int(HOUR_S / self.network.profile.block_time_s)
        return bool(await self._cache.newest_swaps([pool.id for pool in pools], first, block.number, 1))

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

    async def _find_last_removal(self, key: tuple[str, Block]) -> int:
        """No removal came after this block. One query serves every book that is marked at the block."""
        pool, block = key
        floor = (await self._follower.reach(block)).events_from
        return await self._cache.last_removal(pool, block.number) or floor - 1

    async def _share(self, key: tuple[Pool, int, Block]) -> Fraction:
        pool, since_block, block = key
        events = await self._events(pool, since_block + 1, block.number, block)
        if not any(map(may_remove, events)):
            return Fraction(1)
        # V2 logs carry their reserves, so only a bare sync needs what came before.
        if pool.venue != "v2" or events[0].kind == "sync":
            events = await self._from_anchor(pool, since_block, block) + events
        return surviving_share(events, since_block)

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
