"""Uniswap V4 pools, with or without hooks."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import V4, Profile
from chain.reads import Read, Reader, Reading
from chain.trades import Hop
from chain.values import ETH, Address, Pool, Transaction
from chain.venues.concentrated import ConcentratedVenue
from chain.venues.liquidity import Deposit
from chain.venues.ranges import RangeStorage
from chain.venues.ticks import walk_reserve
from chain.venues.universal_router import DEADLINE, ITSELF, OPEN_DELTA, WHOLE_BALANCE
from chain.venues.values import (
    MILLION,
    Identity,
    PoolEvent,
    PoolPast,
    PoolState,
    PoolTerms,
    RebuiltPool,
    place,
)
from chain.venues.venue import QuoterCall
from chain.wallet import Approval

INITIALIZE = abi.topic("Initialize(bytes32,address,address,uint24,int24,address,uint160,int24)")
SWAP = abi.topic("Swap(bytes32,address,int128,int128,uint160,uint128,int24,uint24)")
MODIFY_LIQUIDITY = abi.topic("ModifyLiquidity(bytes32,address,int24,int24,int256,bytes32)")
DYNAMIC_FEE = 0x800000
_USUAL_KEYS = ((100, 1), (500, 10), (2500, 25), (3000, 60), (10_000, 200))
_POOLS_SLOT = 6
KEY = "(address,address,uint24,int24,address)"
_MINT, _BURN, _SETTLE, _TAKE, _SWEEP, _WRAP, _UNWRAP = 0x02, 0x03, 0x0B, 0x0E, 0x14, 0x15, 0x16

V4Action = tuple[int, Sequence[str], Sequence[Any]]
"""An action of the router or the position manager: its code, and its arguments' types and values."""


def pool_id(currency0: Address, currency1: Address, fee: int, tick_spacing: int, hooks: Address) -> str:
    """The hash of a pool's key."""
    key = (currency0, currency1, fee, tick_spacing, hooks)
    return abi.keccak(abi.encode(("address", "address", "uint24", "int24", "address"), key))


def keyed_pool(one: Address, other: Address, fee: int, tick_spacing: int, hooks: Address = ETH) -> Pool:
    """The pool with this key, whether or not it exists."""
    key = (min(one, other), max(one, other), fee, tick_spacing, hooks)
    return Pool(pool_id(*key), "v4", *key)


def key_of(pool: Pool) -> tuple[Address, Address, int, int, Address]:
    return pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks


def encode_actions(*actions: V4Action) -> bytes:
    inputs = [abi.encode(types, values) for _, types, values in actions]
    return abi.encode(["bytes", "bytes[]"], [bytes(code for code, _, _ in actions), inputs])


class UniswapV4(ConcentratedVenue):
    name = "v4"
    settings_model: ClassVar[type[V4]] = V4
    shapes: ClassVar = {INITIALIZE: (4, 5), SWAP: (3, 6), MODIFY_LIQUIDITY: (3, 4)}
    range_topics = (INITIALIZE, MODIFY_LIQUIDITY)
    has_hooks = True
    handle_offset = -1

    def __init__(self, profile: Profile, settings: V4) -> None:
        super().__init__(profile, settings)
        self._pool_manager, self.manager = settings.pool_manager, settings.position_manager
        self.launches = LogFilter(settings.pool_manager, ((INITIALIZE,),))

    def launch(self, log: Log) -> Pool:
        _, key, currency0, currency1 = log["topics"]
        fee, spacing, hooks, *_ = abi.words(log["data"])
        currencies = abi.address(currency0), abi.address(currency1)
        return Pool(key, self.name, *currencies, fee, spacing, abi.address(hooks), place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        if log["address"].lower() != self._pool_manager:
            return None
        topic, where = log["topics"][0], (log["topics"][1], self.name)
        data = [abi.signed(word) for word in abi.words(log["data"])]
        if topic == INITIALIZE:
            return PoolEvent(*where, "open", *place(log), sqrt_price_x96=data[3], tick=data[4])
        if topic == SWAP:
            # V4 logs the amounts from the trader's side.
            amount0, amount1, price, liquidity, tick, fee = data
            return PoolEvent(
                *where, "swap", *place(log), -amount0, -amount1, 0, 0, price, tick, liquidity, fee
            )
        lower, upper, change, _ = data
        event = PoolEvent(
            *where, "liquidity", *place(log), liquidity=change, tick_lower=lower, tick_upper=upper
        )
        return event if change else None

    def events_of(self, pool: Pool) -> LogFilter:
        return LogFilter(self._pool_manager, (tuple(self.shapes), (pool.id,)))

    def launch_of(self, pool_id: str) -> LogFilter:
        return LogFilter(self._pool_manager, ((INITIALIZE,), (pool_id,)))

    def launches_of(self, token: Address) -> Sequence[LogFilter]:
        sides = ((abi.word(token),),), ((), (abi.word(token),))
        return [LogFilter(self._pool_manager, ((INITIALIZE,), (), *side)) for side in sides]

    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        if self.manager is None:
            return "unknown"
        (key,) = await reader.words(
            Read(self.manager, abi.selector("poolKeys(bytes25)") + pool_id[2:52].ljust(64, "0"))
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
        return self._pool_manager

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        if pool.fee == DYNAMIC_FEE:
            # The hook sets each swap's fee, so the nearest swap shows it better than the pool's state does.
            fees = (event.fee for event in (*(past.tail or ()), *events) if event.kind == "swap")
            terms = terms._replace(fee=next(fees, terms.fee))
        return super().rebuild(pool, terms, past, events)

    async def quote(self, ask: QuoterCall, reader: Reader, hop: Hop, amount: int) -> int:
        swap = key_of(hop.pool), hop.asset_in == hop.pool.token0, amount, b""
        answer = await ask(abi.calldata(f"quoteExactInputSingle(({KEY},bool,uint128,bytes))", swap))
        return answer[0] if answer else 0

    @staticmethod
    def fee(hop: Hop, state: PoolState) -> int:
        """The protocol's fee comes on top of the LPs'."""
        protocol = state.protocol_fee & 0xFFF if hop.asset_in == hop.pool.token0 else state.protocol_fee >> 12
        return protocol + state.fee - protocol * state.fee // MILLION

    @staticmethod
    def fee_paid(pool: Pool, swap: PoolEvent) -> int:
        return swap.fee

    @staticmethod
    def lp_fee(whole: int, protocol_fee: int, side: int) -> Fraction:
        return Fraction(max(whole - (protocol_fee >> 12 * side & 0xFFF), 0))

    def storage(self, pool: Pool) -> RangeStorage:
        first = abi.mapping_slot(pool.id, _POOLS_SLOT)
        return RangeStorage(self._pool_manager, price=first, liquidity=first + 3)

    def deposit_approvals(self, manager: Address, token: Address) -> list[Approval]:
        return [Approval(token, self.profile.permit2), Approval(token, manager, through_permit2=True)]

    @staticmethod
    def deposit(made: Deposit) -> Transaction:
        eth = made.pool.other(made.token)
        types = (KEY, "int24", "int24", "uint256", "uint128", "uint128", "address", "bytes")
        actions: list[V4Action] = [] if eth == ETH else [(_WRAP, ["uint256"], [WHOLE_BALANCE])]
        actions += [
            (_MINT, types, [key_of(made.pool), *made.ticks, made.liquidity, *made.most, made.owner, b""]),
            (_SETTLE, ["address", "uint256", "bool"], [eth, OPEN_DELTA, False]),
            (_SETTLE, ["address", "uint256", "bool"], [made.token, OPEN_DELTA, True]),
        ]
        return Transaction(made.manager, _modify(actions, eth, made.owner), made.wei)

    @staticmethod
    def handle(made: Deposit) -> Reading:
        return Reading(made.manager, abi.selector("nextTokenId()"))

    @staticmethod
    def withdrawal(made: Deposit, handle: int) -> list[Transaction]:
        eth = made.pool.other(made.token)
        actions: list[V4Action] = [
            (_BURN, ["uint256", "uint128", "uint128", "bytes"], [handle, 0, 0, b""]),
            (_TAKE, ["address", "address", "uint256"], [eth, ITSELF, OPEN_DELTA]),
            (_TAKE, ["address", "address", "uint256"], [made.token, made.owner, OPEN_DELTA]),
        ]
        return [Transaction(made.manager, _modify(actions, eth, made.owner))]

    def price_readings(self, pool: Pool) -> list[Reading]:
        return [Reading(self.settings.state_view, abi.calldata("getSlot0(bytes32)", pool.id))]

    def _view(self, signature: str, *arguments: object) -> Read:
        return Read(self.settings.state_view, abi.calldata(signature, *arguments))


def _modify(actions: list[V4Action], eth: Address, owner: Address) -> str:
    """Whatever ETH or WETH the manager is left with goes to the owner, as ETH."""
    unwrap: list[V4Action] = [] if eth == ETH else [(_UNWRAP, ["uint256"], [WHOLE_BALANCE])]
    packed = encode_actions(*actions, *unwrap, (_SWEEP, ["address", "address"], [ETH, owner]))
    return abi.calldata("modifyLiquidities(bytes,uint256)", packed, DEADLINE)
