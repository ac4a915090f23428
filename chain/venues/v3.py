"""Uniswap V3 pools."""

from collections.abc import Sequence
from typing import ClassVar

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V3, Profile
from chain.reads import Read, Reader, Reading
from chain.trades import Hop
from chain.values import ETH, Address, Pool, Transaction
from chain.venues.concentrated import ConcentratedVenue
from chain.venues.liquidity import Deposit
from chain.venues.ranges import RangeStorage
from chain.venues.ticks import walk_reserve
from chain.venues.universal_router import DEADLINE
from chain.venues.values import Identity, PoolEvent, PoolState, place
from chain.venues.venue import QuoterCall

POOL_CREATED = abi.topic("PoolCreated(address,address,uint24,int24,address)")
INITIALIZE = abi.topic("Initialize(uint160,int24)")
SWAP = abi.topic("Swap(address,address,int256,int256,uint160,uint128,int24)")
MINT = abi.topic("Mint(address,address,int24,int24,uint128,uint256,uint256)")
BURN = abi.topic("Burn(address,int24,int24,uint128,uint256,uint256)")
_ALL = 2**128 - 1


class UniswapV3(ConcentratedVenue):
    name = "v3"
    settings_model: ClassVar[type[V3]] = V3
    shapes: ClassVar = {INITIALIZE: (1, 2), SWAP: (3, 5), MINT: (4, 4), BURN: (4, 3)}
    range_topics = (INITIALIZE, MINT, BURN)
    mints_whole_deposit = True

    def __init__(self, profile: Profile, settings: V3) -> None:
        super().__init__(profile, settings)
        self.launches = LogFilter(settings.factory, ((POOL_CREATED,),))
        self.manager = settings.position_manager

    def launch(self, log: Log) -> Pool:
        _, token0, token1, fee = log["topics"]
        spacing, pool = abi.words(log["data"])
        tokens = abi.address(token0), abi.address(token1)
        return Pool(abi.address(pool), self.name, *tokens, int(fee, 16), spacing, created_block=place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        topic, where = log["topics"][0], (log["address"].lower(), self.name)
        data = [abi.signed(word) for word in abi.words(log["data"])]
        if topic == INITIALIZE:
            return PoolEvent(*where, "open", *place(log), sqrt_price_x96=data[0], tick=data[1])
        if topic == SWAP:
            amount0, amount1, price, liquidity, tick = data
            return PoolEvent(*where, "swap", *place(log), amount0, amount1, 0, 0, price, tick, liquidity)
        change, amount0, amount1 = (word if topic == MINT else -word for word in data[-3:])
        lower, upper = (abi.signed(int(tick, 16)) for tick in log["topics"][2:])
        event = PoolEvent(*where, "liquidity", *place(log), amount0, amount1, liquidity=change)
        return event._replace(tick_lower=lower, tick_upper=upper) if change else None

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
        return await self._pools(reader, [(*pair, fee) for pair in pairs for fee in self.settings.fees])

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

    async def quote(self, ask: QuoterCall, reader: Reader, hop: Hop, amount: int) -> int:
        signature = "quoteExactInputSingle((address,address,uint256,uint24,uint160))"
        answer = await ask(abi.calldata(signature, (hop.asset_in, hop.asset_out, amount, hop.pool.fee, 0)))
        return answer[0] if answer else 0

    def storage(self, pool: Pool) -> RangeStorage:
        return RangeStorage(pool.id, price=0, liquidity=4)

    @staticmethod
    def deposit(made: Deposit) -> Transaction:
        pool = made.pool
        mint = abi.calldata(
            "mint((address,address,uint24,int24,int24,uint256,uint256,uint256,uint256,address,uint256))",
            (pool.token0, pool.token1, pool.fee, *made.ticks, *made.most, 0, 0, made.owner, DEADLINE),
        )
        return Transaction(made.manager, _multicall(mint, abi.selector("refundETH()")), made.wei)

    @staticmethod
    def handle(made: Deposit) -> Reading:
        return Reading(made.manager, abi.calldata("tokenOfOwnerByIndex(address,uint256)", made.owner, 0))

    @staticmethod
    def withdrawal(made: Deposit, handle: int) -> list[Transaction]:
        decrease = "decreaseLiquidity((uint256,uint128,uint256,uint256,uint256))"
        data = _multicall(
            abi.calldata(decrease, (handle, made.liquidity, 0, 0, DEADLINE)),
            abi.calldata("collect((uint256,address,uint128,uint128))", (handle, made.manager, _ALL, _ALL)),
            abi.calldata("unwrapWETH9(uint256,address)", 0, made.owner),
            abi.calldata("sweepToken(address,uint256,address)", made.token, 0, made.owner),
        )
        return [Transaction(made.manager, data)]

    def price_readings(self, pool: Pool) -> list[Reading]:
        return [Reading(pool.id, abi.selector("slot0()"))]

    async def _pools(self, reader: Reader, keys: Sequence[tuple[Address, Address, int]]) -> list[Pool]:
        factory = self.settings.factory
        found = await reader.words(
            *(Read(factory, abi.calldata("getPool(address,address,uint24)", *key)) for key in keys),
            *(Read(factory, abi.calldata("feeAmountTickSpacing(uint24)", key[2])) for key in keys),
        )
        return [
            Pool(abi.address(at[0]), self.name, *key, spacing[0])
            for key, at, spacing in zip(keys, found[: len(keys)], found[len(keys) :], strict=True)
            if any(at)
        ]


def _multicall(*calls: str) -> str:
    return abi.calldata("multicall(bytes[])", [abi.to_bytes(call) for call in calls])
