"""Uniswap V4 pools, with or without hooks."""

from collections.abc import Mapping, Sequence

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V4
from chain.reads import Read, Reader
from chain.values import ETH, Address, Pool, VenueName
from chain.venues.rewind import rebuild_concentrated
from chain.venues.ticks import walk_reserve
from chain.venues.venue import Identity, PoolEvent, PoolPast, PoolState, PoolTerms, RebuiltPool, place

INITIALIZE = abi.topic("Initialize(bytes32,address,address,uint24,int24,address,uint160,int24)")
SWAP = abi.topic("Swap(bytes32,address,int128,int128,uint160,uint128,int24,uint24)")
MODIFY_LIQUIDITY = abi.topic("ModifyLiquidity(bytes32,address,int24,int24,int256,bytes32)")
_DYNAMIC_FEE = 0x800000
_USUAL_KEYS = ((100, 1), (500, 10), (2500, 25), (3000, 60), (10_000, 200))


def pool_id(currency0: Address, currency1: Address, fee: int, tick_spacing: int, hooks: Address) -> str:
    """The hash of a pool's key."""
    key = (currency0, currency1, fee, tick_spacing, hooks)
    return abi.keccak(abi.encode(("address", "address", "uint24", "int24", "address"), key))


def keyed_pool(one: Address, other: Address, fee: int, tick_spacing: int, hooks: Address = ETH) -> Pool:
    """The pool with this key, whether or not it exists."""
    key = (min(one, other), max(one, other), fee, tick_spacing, hooks)
    return Pool(pool_id(*key), "v4", *key)


class UniswapV4:
    """The V4 venue."""

    name: VenueName = "v4"
    range_topics: tuple[str, ...] = (INITIALIZE, MODIFY_LIQUIDITY)
    makes_tokens = False

    def __init__(self, settings: V4) -> None:
        self._settings = settings
        self.first_block = settings.block
        self.launches = LogFilter(settings.pool_manager, ((INITIALIZE,),))
        self.shapes: Mapping[str, tuple[int, int]] = {
            INITIALIZE: (4, 5),
            SWAP: (3, 6),
            MODIFY_LIQUIDITY: (3, 4),
        }

    def launch(self, log: Log) -> Pool:
        _, key, currency0, currency1 = log["topics"]
        fee, spacing, hooks, *_ = abi.words(log["data"])
        currencies = abi.address(currency0), abi.address(currency1)
        return Pool(key, "v4", *currencies, fee, spacing, abi.address(hooks), place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        if log["address"].lower() != self._settings.pool_manager:
            return None
        topic, pool = log["topics"][:2]
        data = [abi.signed(word) for word in abi.words(log["data"])]
        if topic == INITIALIZE:
            return PoolEvent(pool, "v4", "open", *place(log), sqrt_price_x96=data[3], tick=data[4])
        if topic == SWAP:
            # V4 logs amounts from the trader's side, so their signs are reversed.
            amount0, amount1, price, liquidity, tick, fee = data
            return PoolEvent(
                pool,
                "v4",
                "swap",
                *place(log),
                -amount0,
                -amount1,
                sqrt_price_x96=price,
                tick=tick,
                liquidity=liquidity,
                fee=fee,
            )
        lower, upper, change, _ = data
        if not change:
            return None
        return PoolEvent(
            pool, "v4", "liquidity", *place(log), liquidity=change, tick_lower=lower, tick_upper=upper
        )

    def events_of(self, pool: Pool) -> LogFilter:
        return LogFilter(self._settings.pool_manager, (tuple(self.shapes), (pool.id,)))

    def launch_of(self, pool_id: str) -> LogFilter:
        return LogFilter(self._settings.pool_manager, ((INITIALIZE,), (pool_id,)))

    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        manager = self._settings.position_manager
        if manager is None:
            return "unknown"
        (key,) = await reader.words(
            Read(manager, abi.selector("poolKeys(bytes25)") + pool_id[2:52].ljust(64, "0"))
        )
        # The position manager knows only the pools that it has been used on.
        if len(key) != 5 or abi.keccak(abi.encode(["uint256"] * 5, key)) != pool_id:
            return "unknown"
        return keyed_pool(abi.address(key[0]), abi.address(key[1]), key[2], key[3], abi.address(key[4]))

    async def find(self, reader: Reader, token: Address, quotes: Sequence[Address]) -> list[Pool]:
        pools = [keyed_pool(token, quote, *key) for quote in quotes if quote != token for key in _USUAL_KEYS]
        slots = await reader.words(*(self._view("getSlot0(bytes32)", pool.id) for pool in pools))
        return [pool for pool, slot0 in zip(pools, slots, strict=True) if any(slot0)]

    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        slot0, liquidity = await reader.words(
            self._view("getSlot0(bytes32)", pool.id), self._view("getLiquidity(bytes32)", pool.id)
        )
        if not any(slot0):
            return None
        return PoolState(slot0[3], slot0[0], abi.signed(slot0[1]), liquidity[0], protocol_fee=slot0[2])

    async def reserve(self, reader: Reader, pool: Pool, state: PoolState, asset: Address) -> int:
        return await walk_reserve(
            reader,
            pool,
            state,
            asset == pool.token0,
            bitmap=lambda word: self._view("getTickBitmap(bytes32,int16)", pool.id, word),
            tick_info=lambda tick: self._view("getTickLiquidity(bytes32,int24)", pool.id, tick),
        )

    def custodian(self, pool: Pool) -> Address:
        return self._settings.pool_manager

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms:
        state = await self.state(reader, pool)
        return PoolTerms(state.fee, state.protocol_fee) if state else PoolTerms(pool.fee)

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        if pool.fee == _DYNAMIC_FEE:
            # The hook sets each swap's fee, so the nearest swap shows it better than the pool's state does.
            fees = (event.fee for event in (*(past.tail or ()), *events) if event.kind == "swap")
            terms = terms._replace(fee=next(fees, terms.fee))
        return rebuild_concentrated(terms, past, events)

    def _view(self, signature: str, *arguments: object) -> Read:
        return Read(self._settings.state_view, abi.calldata(signature, *arguments))
