"""Uniswap V3 pools."""

from collections.abc import Mapping, Sequence

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V3
from chain.reads import Read, Reader
from chain.values import ETH, Address, Pool, VenueName
from chain.venues.rewind import rebuild_concentrated
from chain.venues.ticks import walk_reserve
from chain.venues.venue import Identity, PoolEvent, PoolPast, PoolState, PoolTerms, RebuiltPool, place

POOL_CREATED = abi.topic("PoolCreated(address,address,uint24,int24,address)")
INITIALIZE = abi.topic("Initialize(uint160,int24)")
SWAP = abi.topic("Swap(address,address,int256,int256,uint160,uint128,int24)")
MINT = abi.topic("Mint(address,address,int24,int24,uint128,uint256,uint256)")
BURN = abi.topic("Burn(address,int24,int24,uint128,uint256,uint256)")


class UniswapV3:
    """The V3 venue."""

    name: VenueName = "v3"
    range_topics: tuple[str, ...] = (INITIALIZE, MINT, BURN)
    makes_tokens = False

    def __init__(self, settings: V3) -> None:
        self._settings = settings
        self.first_block = settings.block
        self.launches = LogFilter(settings.factory, ((POOL_CREATED,),))
        self.shapes: Mapping[str, tuple[int, int]] = {
            INITIALIZE: (1, 2),
            SWAP: (3, 5),
            MINT: (4, 4),
            BURN: (4, 3),
        }

    def launch(self, log: Log) -> Pool:
        _, token0, token1, fee = log["topics"]
        spacing, pool = abi.words(log["data"])
        tokens = abi.address(token0), abi.address(token1)
        return Pool(abi.address(pool), "v3", *tokens, int(fee, 16), spacing, created_block=place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        topic, pool = log["topics"][0], log["address"].lower()
        data = [abi.signed(word) for word in abi.words(log["data"])]
        if topic == INITIALIZE:
            return PoolEvent(pool, "v3", "open", *place(log), sqrt_price_x96=data[0], tick=data[1])
        if topic == SWAP:
            amount0, amount1, price, liquidity, tick = data
            return PoolEvent(
                pool,
                "v3",
                "swap",
                *place(log),
                amount0,
                amount1,
                sqrt_price_x96=price,
                tick=tick,
                liquidity=liquidity,
            )
        change, amount0, amount1 = (word if topic == MINT else -word for word in data[-3:])
        lower, upper = (abi.signed(int(tick, 16)) for tick in log["topics"][2:])
        if not change:
            return None
        return PoolEvent(
            pool,
            "v3",
            "liquidity",
            *place(log),
            amount0,
            amount1,
            liquidity=change,
            tick_lower=lower,
            tick_upper=upper,
        )

    def events_of(self, pool: Pool) -> LogFilter:
        return LogFilter(pool.id, (tuple(self.shapes),))

    def launch_of(self, pool_id: str) -> None:
        return None

    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        key = await reader.words(
            *(Read(pool_id, abi.selector(name)) for name in ("token0()", "token1()", "fee()"))
        )
        if not all(key) or key[2][0] >= 2**24:
            return "foreign"
        # Forks log the same events, so a pool counts only if the factory confirms it.
        found = await self._pools(reader, [(abi.address(key[0][0]), abi.address(key[1][0]), key[2][0])])
        return found[0] if found and found[0].id == pool_id else "foreign"

    async def find(self, reader: Reader, token: Address, quotes: Sequence[Address]) -> list[Pool]:
        pairs = [(min(token, quote), max(token, quote)) for quote in quotes if ETH not in (token, quote)]
        return await self._pools(reader, [(*pair, fee) for pair in pairs for fee in self._settings.fees])

    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        slot0, liquidity = await reader.words(
            *(Read(pool.id, abi.selector(name)) for name in ("slot0()", "liquidity()"))
        )
        if not slot0 or not slot0[0]:
            return None
        return PoolState(pool.fee, slot0[0], abi.signed(slot0[1]), liquidity[0], protocol_fee=slot0[5])

    async def reserve(self, reader: Reader, pool: Pool, state: PoolState, asset: Address) -> int:
        return await walk_reserve(
            reader,
            pool,
            state,
            asset == pool.token0,
            bitmap=lambda word: Read(pool.id, abi.calldata("tickBitmap(int16)", word)),
            tick_info=lambda tick: Read(pool.id, abi.calldata("ticks(int24)", tick)),
        )

    def custodian(self, pool: Pool) -> Address:
        return pool.id

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms:
        state = await self.state(reader, pool)
        return PoolTerms(state.fee, state.protocol_fee) if state else PoolTerms(pool.fee)

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        return rebuild_concentrated(terms, past, events)

    async def _pools(self, reader: Reader, keys: Sequence[tuple[Address, Address, int]]) -> list[Pool]:
        factory = self._settings.factory
        found = await reader.words(
            *(Read(factory, abi.calldata("getPool(address,address,uint24)", *key)) for key in keys),
            *(Read(factory, abi.calldata("feeAmountTickSpacing(uint24)", key[2])) for key in keys),
        )
        return [
            Pool(abi.address(at[0]), "v3", *key, spacing[0])
            for key, at, spacing in zip(keys, found[: len(keys)], found[len(keys) :], strict=True)
            if any(at)
        ]
