"""Follows each recorded pool through its events, and gives the calls that bring the sandbox to that state."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from chain import abi
from chain.recording.model import RecordedPool
from chain.values import ETH, Address, Pool, Transaction
from chain.venues import PoolEvent, PoolState
from chain.venues.ticks import MAX_TICK
from chain.venues.v4 import DYNAMIC_FEE, KEY, key_of, pool_id

PLAYER: Address = "0x" + "9a" * 20
"""The contract that moves the pools. It is also the launchpad's factory."""

_PAIR_CODE_HASH = "0x96e8ac4277198ff8b6f785478aa9a39f403cb768dd02cbee326c3e7da348845f"
_V3_POOL_CODE_HASH = "0xe34f199b19b2b4f47f68442619d555527d244f78a3297ea89325f843f87b8b54"
# V4 reads a hook's permissions from the end of its address: to take a fee, and also to set the pool's fee.
_TAKES_FEE, _ALSO_SETS_FEE = "2044", "20c4"
_USUAL_V3_FEES = (100, 500, 3000, 10_000)
_BAND_TICKS = 1000
"""Where only the active liquidity is known, it is taken to reach this far (10%) to each side of the price."""
_UNSEEN_FEE = 999_000
"""A dynamic fee until a swap shows it. A lower guess could favour a bot."""
_ON_CURVE, _IN_POOL = 0, 2

_Mask = Callable[[Address], Address]


def call(to: Address, signature: str, *words: int | str) -> Transaction:
    """A call whose arguments are plain words. A struct is given field by field."""
    return Transaction(to, abi.selector(signature) + "".join(abi.word(word)[2:] for word in words))


class PlayedPool(ABC):
    """A pool's recorded state. The calls set that state whatever has happened to the pool in between."""

    def __init__(
        self, recorded: RecordedPool, pool: Pool, contracts: Mapping[str, Address], launched_at: int
    ) -> None:
        self.recorded = recorded
        self.pool = pool
        """As it is on the sandbox."""
        self.launched_at = launched_at
        self.contracts = contracts
        self._state = recorded.opening or PoolState(pool.fee)

    @staticmethod
    def placed(pool: Pool, contracts: Mapping[str, Address], masked: _Mask) -> Pool:
        """The pool with the id and the hook that it has on the sandbox."""
        return replace(pool, id=masked(pool.id), hooks=ETH)

    @property
    def holder(self) -> Address:
        """The contract that holds its assets and emits its logs."""
        return self.pool.id

    @property
    def caveat(self) -> str | None:
        """Why it may not trade as the recorded pool did, as far as the recording has played."""
        return self.recorded.caveat

    @abstractmethod
    def follow(self, event: PoolEvent) -> None:
        """Take in the next event."""

    @abstractmethod
    def creation(self) -> Iterator[Transaction]:
        """The calls that make the empty pool."""

    @abstractmethod
    def changes(self) -> Iterator[Transaction]:
        """The calls for all that was followed since it was last asked."""


class _PlayedReserves(PlayedPool):
    """A pool whose whole state is two reserves."""

    _last: PoolEvent | None = None

    def follow(self, event: PoolEvent) -> None:
        self._last = event

    @property
    def _reserves(self) -> tuple[int, int]:
        known = self._last or self._state
        return known.reserve0, known.reserve1


class PlayedPair(_PlayedReserves):
    @staticmethod
    def placed(pool: Pool, contracts: Mapping[str, Address], masked: _Mask) -> Pool:
        salt = abi.to_bytes(pool.token0) + abi.to_bytes(pool.token1)
        return replace(pool, id=_created(contracts["v2_factory"], salt, _PAIR_CODE_HASH), hooks=ETH)

    def creation(self) -> Iterator[Transaction]:
        tokens = self.pool.token0, self.pool.token1
        yield call(self.contracts["v2_factory"], "createPair(address,address)", *tokens)

    def changes(self) -> Iterator[Transaction]:
        yield call(PLAYER, "setPair(address,uint256,uint256)", self.pool.id, *self._reserves)


class PlayedCurve(_PlayedReserves):
    """A Pons curve. As on Pons, it is sold out when it holds 2.5 times its phantom reserve."""

    _graduating = False

    @property
    def terms(self) -> tuple[int, int, int]:
        """Its phantom reserve, the real reserve at which it graduates, and its creator's tax."""
        return self._state.phantom, self._state.phantom * 5 // 2, self._state.tax_bps

    @property
    def caveat(self) -> str | None:
        if self._reserves[0] * 1000 > self.terms[1] * 1001:
            return "its curve holds more than the 2.5 times its phantom reserve at which Pons graduates"
        return super().caveat

    def graduate(self) -> None:
        """Its token's V4 pool has opened."""
        self._state, self._graduating = replace(self._state, phase="closed"), True

    def creation(self) -> Iterator[Transaction]:
        phantom, threshold, _ = self.terms
        product = (phantom + self._state.reserve0) * self._state.reserve1
        reserved = product // max(phantom + threshold, 1)
        yield call(self.pool.id, "begin(uint256,uint256)", self.launched_at, reserved)
        yield self._launch_record()

    def changes(self) -> Iterator[Transaction]:
        reserves = (0, 0) if self._state.phase == "closed" else self._reserves
        yield call(self.pool.id, "setReserves(uint256,uint256)", *reserves)
        if self._graduating:
            self._graduating = False
            yield self._launch_record()

    def _launch_record(self) -> Transaction:
        pool, phase = self.pool, _IN_POOL if self._state.phase == "closed" else _ON_CURVE
        signature = "setLaunch(address,address,address,uint256,uint256,uint256)"
        return call(PLAYER, signature, pool.token1, pool.id, pool.token0, *self.terms[1:], phase)


class _Concentrated(PlayedPool):
    """A pool with a price, and liquidity in ranges of ticks."""

    def __init__(
        self, recorded: RecordedPool, pool: Pool, contracts: Mapping[str, Address], launched_at: int
    ) -> None:
        super().__init__(recorded, pool, contracts, launched_at)
        self._price, self._tick = self._state.sqrt_price_x96, self._state.tick
        self._active = self._state.liquidity
        self._initialized = False
        self._knows_ranges = recorded.knows_ranges
        self._pending = Counter[tuple[int, int]]()
        for lower, upper, liquidity in recorded.ranges or ():
            self._pending[lower, upper] += liquidity
        self._band, self._in_band = (0, 0), 0

    def follow(self, event: PoolEvent) -> None:
        if event.kind != "liquidity":
            self._price, self._tick, self._active = event.sqrt_price_x96, event.tick, event.liquidity
        elif self._knows_ranges:
            self._pending[event.tick_lower, event.tick_upper] += event.liquidity
        elif event.tick_lower <= self._tick < event.tick_upper:
            self._active = max(0, self._active + event.liquidity)

    def changes(self) -> Iterator[Transaction]:
        if not self._price:
            return
        if self._initialized:
            yield self._move()
        else:
            self._initialized = True
            yield from self._initialize()
        if not self._knows_ranges:
            self._fit_band()
        for ticks, change in self._pending.items():
            if change:
                yield self._change(ticks, change)
        self._pending.clear()

    def _fit_band(self) -> None:
        self._pending[self._band] -= self._in_band
        if not self._band[0] + _BAND_TICKS // 2 <= self._tick < self._band[1] - _BAND_TICKS // 2:
            spacing = self.pool.tick_spacing
            last = MAX_TICK // spacing * spacing
            lower, upper = (self._tick - _BAND_TICKS) // spacing, (self._tick + _BAND_TICKS) // spacing + 1
            self._band = max(lower * spacing, -last), min(upper * spacing, last)
        self._in_band = self._active
        self._pending[self._band] += self._in_band

    @abstractmethod
    def _initialize(self) -> Iterator[Transaction]: ...

    @abstractmethod
    def _move(self) -> Transaction: ...

    @abstractmethod
    def _change(self, ticks: tuple[int, int], change: int) -> Transaction: ...


class PlayedV3(_Concentrated):
    @staticmethod
    def placed(pool: Pool, contracts: Mapping[str, Address], masked: _Mask) -> Pool:
        salt = abi.encode(["address", "address", "uint24"], [pool.token0, pool.token1, pool.fee])
        return replace(pool, id=_created(contracts["v3_factory"], salt, _V3_POOL_CODE_HASH), hooks=ETH)

    def creation(self) -> Iterator[Transaction]:
        pool, factory = self.pool, self.contracts["v3_factory"]
        yield call(factory, "createPool(address,address,uint24)", pool.token0, pool.token1, pool.fee)

    def _initialize(self) -> Iterator[Transaction]:
        yield call(self.pool.id, "initialize(uint160)", self._price)
        if shares := self._state.protocol_fee:
            yield call(self.pool.id, "setFeeProtocol(uint8,uint8)", shares % 16, shares >> 4)

    def _move(self) -> Transaction:
        return call(PLAYER, "moveV3(address,uint160)", self.pool.id, self._price)

    def _change(self, ticks: tuple[int, int], change: int) -> Transaction:
        return call(PLAYER, "changeV3(address,int24,int24,int256)", self.pool.id, *ticks, change)


class PlayedV4(_Concentrated):
    """A Uniswap V4 pool. Its fee follows the one that its last swap paid."""

    _fee_paid: int | None = None
    _fee_set: int | None = None

    @staticmethod
    def placed(pool: Pool, contracts: Mapping[str, Address], masked: _Mask) -> Pool:
        if pool.hooks != ETH:
            permissions = _ALSO_SETS_FEE if pool.fee == DYNAMIC_FEE else _TAKES_FEE
            pool = replace(pool, hooks=masked(pool.hooks)[:-4] + permissions)
        return replace(pool, id=pool_id(*key_of(pool)))

    @property
    def holder(self) -> Address:
        return self.contracts["v4_pool_manager"]

    def follow(self, event: PoolEvent) -> None:
        super().follow(event)
        if event.kind == "swap":
            self._fee_paid = event.fee

    def creation(self) -> Iterator[Transaction]:
        if self.pool.hooks != ETH:
            yield self._hook_fees(_UNSEEN_FEE)

    def changes(self) -> Iterator[Transaction]:
        yield from super().changes()
        paid, fee = self._fee_paid, self.pool.fee
        if paid is None or paid == self._fee_set:
            return
        self._fee_set = paid
        if fee == DYNAMIC_FEE:
            yield self._hook_fees(min(paid, _UNSEEN_FEE))
        else:
            # V4 charges protocol + fee - protocol * fee / 10**6, with the last term rounded down.
            protocol = -((fee - paid) * 10**6 // max(10**6 - fee, 1))
            protocol -= protocol > 0 and protocol - 1 + fee - (protocol - 1) * fee // 10**6 == paid
            yield self._protocol_fee(protocol << 12 | protocol)

    def _initialize(self) -> Iterator[Transaction]:
        yield call(self.holder, f"initialize({KEY},uint160)", *key_of(self.pool), self._price)
        if self._state.protocol_fee and self.pool.fee != DYNAMIC_FEE:
            yield self._protocol_fee(self._state.protocol_fee)

    def _move(self) -> Transaction:
        return call(PLAYER, f"moveV4({KEY},uint160)", *key_of(self.pool), self._price)

    def _change(self, ticks: tuple[int, int], change: int) -> Transaction:
        return call(PLAYER, f"changeV4({KEY},int24,int24,int256)", *key_of(self.pool), *ticks, change)

    def _hook_fees(self, pool_fee: int) -> Transaction:
        fees = self.recorded.hook_fee_bps or 0, pool_fee
        return call(self.pool.hooks, "setFees(bytes32,uint256,uint256)", self.pool.id, *fees)

    def _protocol_fee(self, both_ways: int) -> Transaction:
        return call(self.holder, f"setProtocolFee({KEY},uint24)", *key_of(self.pool), both_ways)


PLAYED: Mapping[str, type[PlayedPair | PlayedV3 | PlayedV4 | PlayedCurve]] = {
    "v2": PlayedPair,
    "v3": PlayedV3,
    "v4": PlayedV4,
    "pons": PlayedCurve,
}


def fee_tier_calls(pools: Iterable[Pool], factory: Address) -> list[Transaction]:
    """The calls that give the V3 factory the fee tiers of these pools that it lacks."""
    tiers = {
        (one.fee, one.tick_spacing) for one in pools if one.venue == "v3" and one.fee not in _USUAL_V3_FEES
    }
    return [call(factory, "enableFeeAmount(uint24,int24)", *tier) for tier in sorted(tiers)]


def _created(factory: Address, salt: bytes, code_hash: str) -> Address:
    """The address that CREATE2 gives."""
    parts = ("0xff", factory, abi.keccak(salt), code_hash)
    return abi.address(abi.keccak(b"".join(map(abi.to_bytes, parts))))
