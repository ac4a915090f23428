"""Makes recordings from a network's node. It asks only for logs, headers and the latest state."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from chain.abi import TRANSFER
from chain.logs import LogFilter
from chain.network import Network
from chain.older_pools import find_pools, name_pools
from chain.recording.assembly import PoolFacts, Stretch, assemble, by_pool
from chain.recording.headers import read_headers
from chain.recording.log_cache import LogCache, pieces
from chain.recording.model import HISTORY_S, MAX_EVENTS, RecordedToken, Recording, RecordingError, Source
from chain.recording.pasts import VALUES_IN_FILTER, read_ranges, read_tails, read_unchanged
from chain.recording.tokens import SaleTest, judged, try_sales
from chain.recording.transfers import TaxObserver
from chain.scan import decode_events, scan_launches
from chain.tokens import read_token
from chain.values import ETH, Address, Block, Pool
from chain.venues import PoolEvent
from chain.venues.values import PoolPast, PoolTerms

MAX_TEST_SALES = 300
"""In one recording, of the most traded tokens. The others are judged by their logs alone."""
_PIECES_IN_HISTORY = 8
_GAS_SAMPLES = 100
_LAUNCH_TIME_WITHIN_S = 60
_READS_AT_ONCE = 2000
_PLAIN = {"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True}

_Events = Mapping[str, Sequence[PoolEvent]]


class Recorder:
    """Records windows of one stretch, in order. What it learns for one window is used for the next."""

    def __init__(self, network: Network, cache: LogCache, progress: Callable[[str], None]) -> None:
        if network.profile.venues:
            raise RecordingError("the sandbox cannot play the profile's `venues`; record without that key")
        self._network, self.cache, self._progress = network, cache, progress
        self._terms = dict[str, PoolTerms | None]()
        self._tokens = dict[Address, RecordedToken]()
        self._tests = dict[Address, SaleTest]()
        self._unreadable = set[Address]()
        self._named = dict[str, Pool | None]()
        self._quiet = dict[str, Sequence[PoolEvent]]()
        """The last events of the pools that were quiet in the previous window, up to `_quiet_until`."""
        self._quiet_until = 0

    @classmethod
    async def up_to(cls, network: Network, end: int, folder: Path, progress: Callable[[str], None]) -> Self:
        """A recorder for a stretch that ends at `end`. It keeps the logs that it has read in `folder`."""
        head = await network.head()
        # Several blocks can share a second, so only a later one shows that the stretch is whole.
        if head.time <= end:
            raise RecordingError(
                f"the stretch has not ended: the latest block is {end - head.time + 1:,} s short of it; "
                "choose an earlier --from, or try again then"
            )
        last = await network.block_at(end, head)
        return cls(network, LogCache(network.rpc, folder, last.hash), progress)

    async def recording(self, start: int, end: int) -> Recording:
        """The stretch from `start` to `end`, with its history."""
        network, profile = self._network, self._network.profile
        last = await network.block_at(end)
        opening = await network.block_at(start, last)
        if opening.time > start:
            raise RecordingError("the stretch starts before the network's first block; choose a later --from")
        earlier = await network.block_at(start - HISTORY_S - 1, opening)
        stretch = Stretch(max(start - HISTORY_S, min(earlier.time, start)), start, end)
        first = earlier.number + (earlier.time < stretch.history_start)
        oldest = (await network.block_at(start - HISTORY_S - profile.history.launches_s, earlier)).number
        piece = _piece_blocks(last.number - first, end - stretch.history_start)

        events = by_pool(await self._events(first, last.number, piece))
        self._progress("reading launches and naming older pools")
        pools = await self._pools(oldest, last.number, events)
        terms = await self._read_terms(pools.values())
        self._progress(f"reading how {len(pools):,} pools stood before")
        pasts = await self._pasts(pools.values(), events, oldest, first, piece * _PIECES_IN_HISTORY)
        dormant = {pools[one]: terms[one] for one in terms if pasts[one].tail is None and one not in events}
        unchanged = await read_unchanged(network, self.cache, dormant, last.number, last.number - oldest)

        self._progress("reading block times and gas prices")
        launches = {pool.created_block for pool in pools.values() if pool.created_block}
        grid = range(first, last.number + 1, max(1, (last.number - first) // _GAS_SAMPLES))
        untimed = {event.block for one in pools for event in events.get(one, ()) if not event.time}
        headers = await read_headers(
            network, {*grid, *untimed, *(one for one in launches if one >= first)}, 1
        )
        gas = sorted({block.time: block.base_fee_wei for block in (earlier, *headers.values())}.items())
        headers |= await read_headers(
            network, (one for one in launches if one < first), _LAUNCH_TIME_WITHIN_S
        )
        for one in pools.keys() & events.keys():
            events[one] = [
                event._replace(time=headers[event.block].time) if event.block in untimed else event
                for event in events[one]
            ]

        tokens = await self._judge_tokens(pools.values(), events, first, opening.number, last.number, piece)
        facts = [
            PoolFacts(
                pool, terms[pool.id], pasts[pool.id], _time_of(pool, events, headers), unchanged.get(pool.id)
            )
            for pool in pools.values()
            if pool.id in terms
        ]
        source = Source(
            network=profile.name,
            chain_id=profile.chain_id,
            first_block=first,
            last_block=last.number,
            last_block_hash=last.hash,
            sandbox=profile.sandbox,
        )
        recording = assemble(profile, source, stretch, facts, tokens, events, gas)
        if await network.has_changed(last.number, last.hash):
            raise RecordingError(
                f"block {last.number} was replaced while it was being recorded; record it again"
            )
        if lost := (pools.keys() & events.keys()) - {one.pool.id for one in recording.market.pools}:
            self._progress(f"left out {len(lost):,} pools whose price no log shows")
        self.cache.drop_unused()
        self._quiet = {
            one: past.tail for one, past in pasts.items() if past.tail is not None and one not in events
        }
        self._quiet_until = last.number
        return recording

    async def _events(self, first: int, last: int, piece: int) -> list[PoolEvent]:
        venues = self._network.venues.values()
        wanted = LogFilter(None, (tuple(sorted({topic for venue in venues for topic in venue.shapes})),))
        queries, done, events = pieces(wanted, first, last, piece), 0, list[PoolEvent]()
        async for logs in self.cache.each(queries):
            events += decode_events(venues, logs)
            done += 1
            self._progress(f"reading swaps: {100 * done // len(queries)}%, {len(events):,} events")
            if len(events) > MAX_EVENTS:
                raise RecordingError(f"the window has over {MAX_EVENTS:,} events; choose a shorter --window")
        return events

    async def _pools(self, oldest: int, last: int, events: _Events) -> dict[str, Pool]:
        """The pools to record: the last day's launches, older ones in use, and their tokens' other pools."""
        network = self._network
        pools = {pool.id: pool for pool in await scan_launches(network, oldest, last)}
        older = [(one, some[0].venue) for one, some in events.items() if one not in pools]
        while unnamed := [pair for pair in older if pair[0] not in self._named]:
            named = await name_pools(network, network.reader(await network.head()), unnamed, oldest)
            self._named |= dict.fromkeys(named.foreign) | {pool.id: pool for pool in named.pools}
        old = [pool for one, _ in older if (pool := self._named[one])]

        # An old token may also have pools with no events, and a quote asset needs a route to ETH.
        counts = Counter(asset for pool in pools.values() for asset in (pool.token0, pool.token1))
        assets = {asset for pool in old for asset in (pool.token0, pool.token1)} | set(network.profile.quotes)
        assets |= {asset for asset, count in counts.items() if count > 1}
        hooked = {
            asset for pool in pools.values() if pool.hooks != ETH for asset in (pool.token0, pool.token1)
        }
        reader = network.reader(await network.head())
        found = await asyncio.gather(
            *(find_pools(network, reader, asset) for asset in sorted(assets - {ETH})),
            *(
                venue.find(reader, asset, ())
                for venue in network.venues.values()
                if venue.makes_tokens
                for asset in sorted(hooked - assets)
            ),
        )
        neighbours = (pool for some in found for pool in some)
        return {pool.id: replace(pool, created_block=0) for pool in (*neighbours, *old)} | pools

    async def _read_terms(self, pools: Collection[Pool]) -> dict[str, PoolTerms]:
        network, new = self._network, [pool for pool in pools if pool.id not in self._terms]
        for first in range(0, len(new), _READS_AT_ONCE):
            some, reader = new[first : first + _READS_AT_ONCE], network.reader(await network.head())
            read = await asyncio.gather(*(network.venues[pool.venue].terms(reader, pool) for pool in some))
            self._terms.update(zip((pool.id for pool in some), read, strict=True))
        return {pool.id: terms for pool in pools if (terms := self._terms[pool.id])}

    async def _pasts(
        self, pools: Collection[Pool], events: _Events, oldest: int, first: int, step: int
    ) -> dict[str, PoolPast]:
        network = self._network
        ranges = await read_ranges(network, self.cache, [pool for pool in pools if pool.created_block], first)
        tails = dict(self._quiet) if first <= self._quiet_until else {}
        tails |= {pool.id: () for pool in pools if pool.created_block >= first}
        unknown = [
            pool
            for pool in pools
            if (terms := self._terms[pool.id]) and pool.id not in tails
            if not network.venues[pool.venue].rebuild(
                pool, terms, PoolPast(None, ranges.get(pool.id)), events.get(pool.id, ())
            )
        ]
        tails |= await read_tails(network, self.cache, unknown, oldest, first, step)
        return {pool.id: PoolPast(tails.get(pool.id), ranges.get(pool.id)) for pool in pools}

    async def _judge_tokens(
        self, pools: Collection[Pool], events: _Events, first: int, opening: int, last: int, piece: int
    ) -> dict[Address, RecordedToken]:
        network, profile = self._network, self._network.profile
        trades = Counter[Address]()
        for pool in pools:
            trades.update(dict.fromkeys({pool.token0, pool.token1} - {ETH}, len(events.get(pool.id, ()))))
        self._progress(f"reading the names of {len(trades):,} tokens")
        await self._name_tokens(trades)
        # A sandbox's launchpad takes tokens of any kind.
        trusted = {
            pool.token1: "launchpad"
            for pool in pools
            if network.venues[pool.venue].makes_tokens and not profile.sandbox
        } | dict.fromkeys((ETH, profile.weth, profile.stable), "quote_asset")

        observer = TaxObserver(network.venues, pools, events, trusted, opening)
        watched = observer.tokens
        queries = [
            query
            for at in range(0, len(watched), VALUES_IN_FILTER)
            for query in pieces(
                LogFilter(tuple(watched[at : at + VALUES_IN_FILTER]), ((TRANSFER,),)), first, last, piece
            )
        ]
        done = 0
        async for logs in self.cache.each(queries):
            observer.read(logs)
            done += 1
            if 10 * done // len(queries) > 10 * (done - 1) // len(queries):
                self._progress(f"reading transfers for taxes: {100 * done // len(queries)}%")

        busiest = sorted(trades.keys() - trusted.keys(), key=lambda token: (-trades[token], token))
        tested = set(busiest[:MAX_TEST_SALES]) | self._unreadable
        if untried := sorted(tested - self._tests.keys()):
            self._progress(f"trying a sale of {len(untried):,} tokens")
            self._tests |= await try_sales(network, pools, untried)
        return {
            address: self._tokens[address].model_copy(update=_PLAIN | {"evidence": trusted[address]})
            if address in trusted
            else judged(
                self._tokens[address],
                observer.observed[address],
                self._tests[address] if address in tested else None,
            )
            for address in trades
        }

    async def _name_tokens(self, addresses: Iterable[Address]) -> None:
        network, new = self._network, [address for address in addresses if address not in self._tokens]
        for first in range(0, len(new), _READS_AT_ONCE):
            some, reader = new[first : first + _READS_AT_ONCE], network.reader(await network.head())
            for address, info in zip(
                some, await asyncio.gather(*(read_token(reader, one) for one in some)), strict=True
            ):
                if info is None:
                    self._unreadable.add(address)
                    self._tests[address] = SaleTest("irregular")
                # A token that no longer answers is kept. Otherwise only surviving tokens would be recorded.
                symbol, name, decimals = (info.symbol, info.name, info.decimals) if info else ("", "", 18)
                self._tokens[address] = RecordedToken(
                    address=address, symbol=symbol, name=name, decimals=decimals
                )


def _piece_blocks(blocks: int, seconds: int) -> int:
    """Blocks in one log query: about an eighth of the history, as a power of two so that windows agree."""
    return 1 << max(8, (blocks * HISTORY_S // seconds // _PIECES_IN_HISTORY).bit_length() - 1)


def _time_of(pool: Pool, events: _Events, headers: Mapping[int, Block]) -> int | None:
    """When it was made. A header may be of a slightly later block, so its first event can be earlier."""
    if not pool.created_block:
        return None
    return min([headers[pool.created_block].time, *(event.time for event in events.get(pool.id, ())[:1])])
