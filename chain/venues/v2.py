"""Uniswap V2 pairs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from math import isqrt
from typing import ClassVar

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V2, Profile
from chain.reads import Read, Reader, Reading, balance_of
from chain.trades import Hop
from chain.values import ETH, Address, Pool, Transaction
from chain.venues.liquidity import Deposit
from chain.venues.pricing import (
    Placement,
    Point,
    PoolCopy,
    Pricing,
    SimulatedRead,
    UnknownImpactError,
    point_of,
)
from chain.venues.product import ProductPricing
from chain.venues.universal_router import DEADLINE, UniswapVenue
from chain.venues.values import (
    Identity,
    PoolEvent,
    PoolPast,
    PoolState,
    PoolTerms,
    RebuiltPool,
    place,
    reserves,
)
from chain.venues.venue import CachedRead, QuoterCall, SimulatedSwap
from chain.wallet import Slot

FEE = 3000
PAIR_CREATED = abi.topic("PairCreated(address,address,address,uint256)")
SYNC = abi.topic("Sync(uint112,uint112)")
SWAP = abi.topic("Swap(address,uint256,uint256,uint256,uint256,address)")
MINT = abi.topic("Mint(address,uint256,uint256)")
BURN = abi.topic("Burn(address,uint256,uint256,address)")
_SEARCHED_SLOTS = 16
"""Uniswap packs the reserves in slot 8, and a fork may keep them elsewhere."""
_PROTOCOL_FEE = 6 | 6 << 4
"""A sixth of the fee, in both directions, packed as V3 does."""


def pair_sqrt_price(reserve0: int, reserve1: int) -> int:
    return isqrt((reserve1 << 192) // reserve0) if reserve0 else 0


class _PairPricing(ProductPricing):
    def __init__(self, pool: Pool, state: PoolState, slot: int, words: Sequence[int]) -> None:
        """`words` start at `slot`: the packed reserves and two sums of past prices, or a word a reserve."""
        super().__init__(point_of(state), state.fee)
        self._pair, self._slot, self._words = pool.id, slot, words

    def after(self, real: Point, event: PoolEvent) -> Point:
        return event.reserve0, event.reserve1

    async def placement(self, copy: PoolCopy, sides_paid: Collection[int], read: SimulatedRead) -> Placement:
        reserve0, reserve1 = (min(held, 2**112 - 1) for held in copy.point)
        words = {0: reserve0, 1: reserve1}
        if tuple(self._words[:2]) != self.real:
            # A sum's first write costs more gas than later ones, and the wallet has paid for it.
            words = {at: 1 for at in (1, 2) if not self._words[at]}
            words[0] = self._words[0] >> 224 << 224 | reserve1 << 112 | reserve0
        slots = tuple(Slot(self._pair, self._slot + at, word) for at, word in words.items())
        return Placement(slots, self.changes(copy), self.real)


class UniswapV2(UniswapVenue):
    name = "v2"
    settings_model: ClassVar[type[V2]] = V2
    shapes: ClassVar = {SYNC: (1, 2), SWAP: (3, 4), MINT: (2, 2), BURN: (3, 2)}
    pair_fee = FEE

    def __init__(self, profile: Profile, settings: V2) -> None:
        super().__init__(profile, settings)
        self.launches = LogFilter(settings.factory, ((PAIR_CREATED,),))
        self.manager = settings.router

    def launch(self, log: Log) -> Pool:
        token0, token1 = map(abi.address, log["topics"][1:])
        pair = abi.address(abi.words(log["data"])[0])
        return Pool(pair, self.name, token0, token1, self.pair_fee, created_block=place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        topic, data, pair = log["topics"][0], abi.words(log["data"]), log["address"].lower()
        block, index, time = place(log)
        if topic == SYNC:
            return PoolEvent(pair, self.name, "sync", block, index, time, reserve0=data[0], reserve1=data[1])
        # A pair logs its new reserves just before the event that caused them.
        if previous is None or previous.pool != pair or previous[2:5] != ("sync", block, index - 1):
            return None
        if topic == SWAP:
            return previous._replace(kind="swap", amount0=data[0] - data[2], amount1=data[1] - data[3])
        sign = 1 if topic == MINT else -1
        return previous._replace(kind="liquidity", amount0=sign * data[0], amount1=sign * data[1])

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
            *(Read(self.settings.factory, abi.calldata("getPair(address,address)", *pair)) for pair in pairs)
        )
        return [
            Pool(abi.address(at[0]), self.name, *pair, self.pair_fee)
            for pair, at in zip(pairs, found, strict=True)
            if any(at)
        ]

    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        (held,) = await reader.words(Read(pool.id, abi.selector("getReserves()")))
        if not held:
            return None
        return PoolState(pool.fee, liquidity=isqrt(held[0] * held[1]), reserve0=held[0], reserve1=held[1])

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
        state = PoolState(pool.fee, liquidity=isqrt(held[0] * held[1]), reserve0=held[0], reserve1=held[1])
        return RebuiltPool(state, events)

    def quoter(self, pool: Pool) -> Address | None:
        router: Address | None = self.settings.router
        return router

    async def quote(self, ask: QuoterCall, reader: Reader, hop: Hop, amount: int) -> int:
        answer = await ask(
            abi.calldata("getAmountsOut(uint256,address[])", amount, [hop.asset_in, hop.asset_out])
        )
        return answer[-1] if answer else 0

    def amounts(self, hop: Hop, state: PoolState, swap: SimulatedSwap) -> tuple[int, int]:
        arrived, left = super().amounts(hop, state, swap)
        if 0 < arrived == swap.change(balance_of(hop.asset_in, hop.pool.id)):
            # A reflection hides part of what left the pair, so the output is computed by the pair's rule.
            held0, held1 = (swap.before[one] for one in self.price_readings(hop.pool))
            left = max(left, self.estimate(hop, replace(state, reserve0=held0, reserve1=held1), arrived))
        return arrived, left

    def reflected(self, data: str, side_in: int) -> int:
        # The pair logs it as an input of the asset that it sent.
        return abi.words(data)[1 - side_in]

    def surplus(self, hop: Hop, state: PoolState, before: Mapping[Reading, int]) -> int:
        return max(0, before[balance_of(hop.asset_in, hop.pool.id)] - reserves(hop, state)[0])

    def moved(
        self, hop: Hop, arrived: int, left: int, fee: int, change: Callable[[Reading], int]
    ) -> tuple[int, int]:
        # The balances include what the token itself did in the pair, by a reflection or by selling its tax.
        came, went = map(change, self.readings(hop))
        return (max(arrived, came), -went) if came > 0 > went else (arrived, left)

    async def pricing(self, reader: Reader, pool: Pool, state: PoolState, reach: int) -> Pricing:
        words = await reader.storage(*((pool.id, slot) for slot in range(_SEARCHED_SLOTS + 2)))
        for slot in range(_SEARCHED_SLOTS):
            packed = words[slot] % 2**224 == state.reserve1 << 112 | state.reserve0
            if packed or words[slot : slot + 2] == [state.reserve0, state.reserve1]:
                return _PairPricing(pool, state, slot, words[slot : slot + 3])
        raise UnknownImpactError("the pair's reserves were not found in its storage")

    @staticmethod
    def deposit(made: Deposit) -> Transaction:
        signature = "addLiquidityETH(address,uint256,uint256,uint256,address,uint256)"
        data = abi.calldata(signature, made.token, made.tokens, 0, 0, made.owner, DEADLINE)
        return Transaction(made.manager, data, made.wei)

    @staticmethod
    def handle(made: Deposit) -> Reading:
        return balance_of(made.pool.id, made.owner)

    @staticmethod
    def withdrawal(made: Deposit, handle: int) -> list[Transaction]:
        signature = "removeLiquidityETH(address,uint256,uint256,uint256,address,uint256)"
        return [
            Transaction(made.pool.id, abi.calldata("approve(address,uint256)", made.manager, handle)),
            Transaction(
                made.manager, abi.calldata(signature, made.token, handle, 0, 0, made.owner, DEADLINE)
            ),
        ]

    def price_readings(self, pool: Pool) -> list[Reading]:
        return [balance_of(pool.token0, pool.id), balance_of(pool.token1, pool.id)]

    def sqrt_price(self, words: Sequence[int]) -> int:
        return pair_sqrt_price(*words)

    async def protocol_fee(self, read: CachedRead, state: PoolState) -> int:
        return 0 if await read(Read(self.settings.factory, abi.selector("feeTo()"))) == [0] else _PROTOCOL_FEE
