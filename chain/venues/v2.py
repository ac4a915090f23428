"""Uniswap V2 pairs."""

from collections.abc import Mapping, Sequence
from math import isqrt

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V2
from chain.reads import Read, Reader
from chain.values import ETH, Address, Pool, VenueName
from chain.venues.venue import Identity, PoolEvent, PoolPast, PoolState, PoolTerms, RebuiltPool, place

FEE = 3000
PAIR_CREATED = abi.topic("PairCreated(address,address,address,uint256)")
SYNC = abi.topic("Sync(uint112,uint112)")
SWAP = abi.topic("Swap(address,uint256,uint256,uint256,uint256,address)")
MINT = abi.topic("Mint(address,uint256,uint256)")
BURN = abi.topic("Burn(address,uint256,uint256,address)")


class UniswapV2:
    """The V2 venue."""

    name: VenueName = "v2"
    range_topics: tuple[str, ...] = ()
    makes_tokens = False

    def __init__(self, settings: V2) -> None:
        self._factory = settings.factory
        self.first_block = settings.block
        self.launches = LogFilter(settings.factory, ((PAIR_CREATED,),))
        self.shapes: Mapping[str, tuple[int, int]] = {SYNC: (1, 2), SWAP: (3, 4), MINT: (2, 2), BURN: (3, 2)}

    def launch(self, log: Log) -> Pool:
        token0, token1 = map(abi.address, log["topics"][1:])
        pair = abi.address(abi.words(log["data"])[0])
        return Pool(pair, "v2", token0, token1, FEE, created_block=place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        topic, data, pair = log["topics"][0], abi.words(log["data"]), log["address"].lower()
        block, index, time = place(log)
        if topic == SYNC:
            return PoolEvent(pair, "v2", "sync", block, index, time, reserve0=data[0], reserve1=data[1])
        # A pair logs its new reserves just before the event that caused them.
        if previous is None or previous[:5] != (pair, "v2", "sync", block, index - 1):
            return None
        if topic == SWAP:
            return previous._replace(kind="swap", amount0=data[0] - data[2], amount1=data[1] - data[3])
        sign = 1 if topic == MINT else -1
        return previous._replace(kind="liquidity", amount0=sign * data[0], amount1=sign * data[1])

    def events_of(self, pool: Pool) -> LogFilter:
        return LogFilter(pool.id, (tuple(self.shapes),))

    def launch_of(self, pool_id: str) -> None:
        return None

    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        tokens = await reader.words(*(Read(pool_id, abi.selector(name)) for name in ("token0()", "token1()")))
        if not all(tokens):
            return "foreign"
        # Forks log the same events, so a pair counts only if the factory confirms it.
        found = await self.find(reader, abi.address(tokens[0][0]), [abi.address(tokens[1][0])])
        return found[0] if found and found[0].id == pool_id else "foreign"

    async def find(self, reader: Reader, token: Address, quotes: Sequence[Address]) -> list[Pool]:
        pairs = [(min(token, quote), max(token, quote)) for quote in quotes if ETH not in (token, quote)]
        found = await reader.words(
            *(Read(self._factory, abi.calldata("getPair(address,address)", *pair)) for pair in pairs)
        )
        return [
            Pool(abi.address(at[0]), "v2", *pair, FEE)
            for pair, at in zip(pairs, found, strict=True)
            if any(at)
        ]

    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        (held,) = await reader.words(Read(pool.id, abi.selector("getReserves()")))
        if not held:
            return None
        return PoolState(FEE, liquidity=isqrt(held[0] * held[1]), reserve0=held[0], reserve1=held[1])

    async def reserve(self, reader: Reader, pool: Pool, state: PoolState, asset: Address) -> int:
        return state.reserve0 if asset == pool.token0 else state.reserve1

    def custodian(self, pool: Pool) -> Address:
        return pool.id

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms:
        return PoolTerms(FEE)

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        if past.tail:
            held = past.tail[-1].reserve0, past.tail[-1].reserve1
        elif past.tail is not None:
            return RebuiltPool(None, events)
        elif events and events[0].kind != "sync":
            held = events[0].reserve0 - events[0].amount0, events[0].reserve1 - events[0].amount1
        else:
            return None
        if min(held) <= 0:
            return RebuiltPool(None, events)
        state = PoolState(FEE, liquidity=isqrt(held[0] * held[1]), reserve0=held[0], reserve1=held[1])
        return RebuiltPool(state, events)
