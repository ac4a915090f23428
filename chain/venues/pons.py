"""Pons V2 bonding curves. A curve's `token0` is its quote asset."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import isqrt
from typing import ClassVar, Literal, NamedTuple

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import Pons, Profile
from chain.reads import Read, Reader, Reading, balance_of
from chain.trades import Hop
from chain.values import ETH, Address, Pool, Transaction
from chain.venues.pricing import Placement, Point, PoolCopy, Pricing, SimulatedRead, Swap, point_of
from chain.venues.product import ProductPricing
from chain.venues.v4 import keyed_pool
from chain.venues.values import (
    MILLION,
    Identity,
    PoolEvent,
    PoolPast,
    PoolState,
    PoolTerms,
    RebuiltPool,
    place,
    reserves,
)
from chain.venues.venue import CachedRead, QuoterCall, SimulatedSwap, Venue
from chain.wallet import Approval

TOKEN_LAUNCHED = abi.topic("TokenLaunched(address,address,address,address,uint256,uint256)")
BUY = abi.topic("CurveBuy(address,address,uint256,uint256,uint256,uint256)")
SELL = abi.topic("CurveSell(address,address,uint256,uint256,uint256,uint256)")
_VIEWS = ("getReserves()", "realQuoteReserve()", "feeBps()", "creatorTaxBps()", "readyToGraduate()")
_ON_CURVE, _SWEPT, _IN_POOL = 0, 1, 2
_SWEPT_RESERVES = slice(11, 13)
"""Where the factory's record of a token keeps the last reserves of its swept curve."""
_BPS, _LEAST_NET_BPS = 10_000, 100
"""However high the snipe tax is, a hundredth of a buy reaches the reserves."""
_SMALLEST_USABLE_SALE = 10_000
"""A sale's proceeds are rounded down to a base unit, so a smaller one does not show the curve's price."""


class _Launch(NamedTuple):
    curve: Pool
    graduated: Pool
    phase: int


def curve_trade(hop: Hop, recipient: Address, amount_in: int, min_out: int) -> Transaction:
    """A buy or a sale, which is sent to the curve itself."""
    name = "buy" if hop.asset_in == hop.pool.token0 else "sell"
    data = abi.calldata(f"{name}(uint256,uint256,address)", amount_in, min_out, recipient)
    return Transaction(hop.pool.id, data, amount_in if hop.asset_in == ETH else 0)


def _snipe_tax(curve: Address) -> Reading:
    return Reading(curve, abi.calldata("currentSnipeTaxBps(address)", curve))


class _CurvePricing(ProductPricing):
    """A curve's storage layout is not known, so the node's curve is moved by one trade."""

    def __init__(self, pool: Pool, state: PoolState, sellable: int, sniped: bool) -> None:
        super().__init__(point_of(state), 0)
        self._curve, self._state, self._sniped = pool.id, state, sniped
        self._reserved = max(1, state.reserve1 - sellable)

    def after(self, real: Point, event: PoolEvent) -> Point:
        return real[0] + event.amount0, real[1] + event.amount1

    def swapped(self, copy: PoolCopy, swap: Swap, paid: int) -> tuple[PoolCopy, int]:
        after, got = super().swapped(copy, swap, paid)
        (quote, tokens), phantom = after.point, self._state.phantom
        if not swap.side and tokens <= self._reserved + self._reserved // MILLION**2:
            last = quote * tokens // self._reserved, self._reserved
            return PoolCopy(last, closed=True), copy.point[1] - self._reserved
        if quote < phantom:
            return after._replace(point=(phantom, quote * tokens // phantom)), copy.point[0] - phantom
        return after, got

    async def placement(self, copy: PoolCopy, sides_paid: Collection[int], read: SimulatedRead) -> Placement:
        (quote, tokens), (net, returned) = self.real, self.changes(copy)
        if copy.closed:
            # The curve refunds what its last buy does not need.
            net = 2 * (quote * tokens // self._reserved - quote) + 2
        elif net * tokens <= 2 * quote:
            # A trade whose output rounds to nothing would revert.
            return Placement(trade=(1, returned) if returned * quote > 2 * tokens else None)
        charges = [self._state.fee // 100, self._state.tax_bps]
        snipe = await read(_snipe_tax(self._curve)) if self._sniped else 0
        charges.append(min(snipe, _BPS - sum(charges) - _LEAST_NET_BPS))
        gross = -(-net * _BPS // (_BPS - sum(charges)))
        while gross - 1 - sum((gross - 1) * bps // _BPS for bps in charges) >= net:
            gross -= 1
        return Placement(trade=(0, gross))


class PonsCurves(Venue):
    name = "pons"
    settings_model: ClassVar[type[Pons]] = Pons
    shapes: ClassVar = {BUY: (3, 4), SELL: (3, 4)}
    makes_tokens = is_curve = True

    def __init__(self, profile: Profile, settings: Pons) -> None:
        super().__init__(profile, settings)
        self.launches = LogFilter(settings.factory, ((TOKEN_LAUNCHED,),))

    def launch(self, log: Log) -> Pool:
        token, curve = map(abi.address, log["topics"][1:3])
        return Pool(
            curve, self.name, abi.address(abi.words(log["data"])[0]), token, created_block=place(log)[0]
        )

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent:
        paid, received, fee, tax = abi.words(log["data"])
        # A buy's `fee` includes the snipe tax.
        amounts = (paid - fee - tax, -received) if log["topics"][0] == BUY else (-received - fee - tax, paid)
        return PoolEvent(log["address"].lower(), self.name, "swap", *place(log), *amounts)

    def launch_of(self, pool_id: str) -> LogFilter:
        return LogFilter(self.settings.factory, ((TOKEN_LAUNCHED,), (), (abi.word(pool_id),)))

    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        (token,) = await reader.words(Read(pool_id, abi.selector("token()")))
        if not token:
            return "unknown"
        # Clones log the same events, so a curve counts only if the factory confirms it.
        launch = await self._launch(reader, abi.address(token[0]))
        return launch.curve if launch and launch.curve.id == pool_id else "foreign"

    async def find(self, reader: Reader, token: Address, quotes: Sequence[Address]) -> list[Pool]:
        launch = await self._launch(reader, token)
        if launch is None:
            return []
        return [launch.curve, launch.graduated] if launch.phase == _IN_POOL else [launch.curve]

    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        *views, record = await reader.words(
            *(Read(pool.id, abi.selector(view)) for view in _VIEWS), self._record(pool.token1)
        )
        launch = self._decode(record)
        if launch is None or not all(views):
            return None
        reserves, (real, *_), (fee_bps, *_), (tax_bps, *_), (ready, *_) = views
        phase: Literal["open", "halted", "closed"] = "closed"
        if launch.phase in (_ON_CURVE, _SWEPT):
            phase = "halted" if ready or launch.phase == _SWEPT else "open"
        return PoolState(
            fee_bps * 100,
            reserve0=real,
            reserve1=reserves[1],
            phantom=reserves[0] - real,
            tax_bps=tax_bps,
            phase=phase,
        )

    async def reopening_state(self, read: CachedRead, pool: Pool, state: PoolState) -> PoolState:
        swept = (await read(self._record(pool.token1)))[_SWEPT_RESERVES]
        quote, tokens = swept if any(swept[1:]) else (state.reserve0, state.reserve1)
        # The pool opens at the curve's last price with the real quote alone, so it is shallower.
        tokens = tokens * quote // max(quote + state.phantom, 1)
        return replace(state, reserve0=quote, reserve1=tokens, phantom=0)

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms | None:
        state = await self.state(reader, pool)
        record, total = await reader.words(
            self._record(pool.token1), Read(pool.token1, abi.selector("totalSupply()"))
        )
        launch = self._decode(record)
        if launch is None or state is None or state.phantom <= 0:
            return None
        # Trades keep the product of the reserves. A swept curve's last reserves are in the factory's record.
        quote, tokens = (state.reserve0, state.reserve1) if state.reserve1 else record[_SWEPT_RESERVES]
        supply = (quote + state.phantom) * tokens // state.phantom
        # Rounding makes the product creep up, so the token's own figure is the exact one where they agree.
        if total and (not supply or abs(total[0] - supply) * 10**6 < supply):
            supply = total[0]
        hook_fee_bps = state.fee // 100 + state.tax_bps
        return PoolTerms(
            state.fee, 0, state.phantom, state.tax_bps, supply, launch.graduated.id, hook_fee_bps
        )

    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        tail = past.tail or ()
        fresh = past.tail is not None and not tail
        held = (0, terms.supply) if fresh else _reserves_before(terms, [*tail, *events])
        if held is None or not terms.supply:
            return None
        quote, tokens = held[0] + sum(one.amount0 for one in tail), held[1] + sum(one.amount1 for one in tail)
        opening = PoolState(
            terms.fee, reserve0=max(quote, 0), reserve1=tokens, phantom=terms.phantom, tax_bps=terms.tax_bps
        )
        completed = []
        for event in events:
            quote, tokens = quote + event.amount0, tokens + event.amount1
            completed.append(event._replace(reserve0=max(quote, 0), reserve1=tokens))
        return RebuiltPool(opening, completed)

    def router(self, pool: Pool) -> Address:
        return pool.id

    def swap(
        self, hops: Sequence[Hop], to: Address, amount: int, min_out: int, min_balance: int | None = None
    ) -> Transaction:
        return curve_trade(hops[0], to, amount, min_out)

    def approvals(self, hop: Hop) -> tuple[Approval, ...]:
        return () if hop.asset_in == ETH else (Approval(hop.asset_in, hop.pool.id),)

    def quoter(self, pool: Pool) -> Address:
        return pool.id

    async def quote(self, ask: QuoterCall, reader: Reader, hop: Hop, amount: int) -> int:
        curve, state = hop.pool.id, await self.state(reader, hop.pool)
        (snipe,) = await reader.words(Read(*_snipe_tax(curve)))
        if state is None or not snipe:
            return 0
        if hop.asset_in == hop.pool.token1:
            return self.estimate(hop, state, amount)
        quote, tokens = reserves(hop, state)
        net = amount - sum(amount * bps // 10_000 for bps in (state.fee // 100, state.tax_bps, snipe[0]))
        return net * tokens // (quote + net)

    @classmethod
    def estimate(cls, hop: Hop, state: PoolState, amount: int) -> int:
        if hop.asset_in == hop.pool.token0:
            return super().estimate(hop, state, amount)
        tokens, quote = reserves(hop, state)
        gross = amount * quote // (tokens + amount) if tokens else 0
        return gross - gross * state.fee // MILLION - gross * state.tax_bps // 10_000

    def readings(self, hop: Hop) -> list[Reading]:
        return [Reading(hop.pool.id, abi.selector("getReserves()")), balance_of(hop.pool.token1, hop.pool.id)]

    def amounts(self, hop: Hop, state: PoolState, swap: SimulatedSwap) -> tuple[int, int]:
        quote, tokens = map(swap.change, self.readings(hop))
        if hop.asset_in == hop.pool.token1:
            # A curve credits the amount that it was told, even if a tax let less through.
            return swap.sent, max(0, -quote)
        if quote > 0:
            return quote, max(0, -tokens)
        # The last buy can sweep the curve, which then reads as empty.
        net = swap.sent * (MILLION - state.fee - 100 * state.tax_bps) // MILLION
        return net, self.estimate(hop, state, swap.sent) if swap.received is None else swap.received

    async def pricing(self, reader: Reader, pool: Pool, state: PoolState, reach: int) -> Pricing:
        sellable, snipe = await reader.words(
            Read(pool.id, abi.selector("sellableTokens()")), Read(*_snipe_tax(pool.id))
        )
        return _CurvePricing(pool, state, sum(sellable[:1]), any(snipe))

    def _record(self, token: Address) -> Read:
        return Read(self.settings.factory, abi.calldata("getLaunchedToken(address)", token))

    async def _launch(self, reader: Reader, token: Address) -> _Launch | None:
        return self._decode(*await reader.words(self._record(token)))

    def _decode(self, record: list[int]) -> _Launch | None:
        if len(record) < 15 or not record[14]:
            return None
        token, curve, quote = (abi.address(record[field]) for field in (0, 1, 4))
        graduated = keyed_pool(quote, token, record[6], record[7], self.settings.hook)
        return _Launch(Pool(curve, self.name, quote, token), graduated, record[10])


def _reserves_before(terms: PoolTerms, trades: Sequence[PoolEvent]) -> tuple[int, int] | None:
    """The real reserves before some trades. The largest shows them, since it kept their product."""
    usable = [
        at
        for at, trade in enumerate(trades)
        if trade.amount0 * trade.amount1 < 0 and not -_SMALLEST_USABLE_SALE < trade.amount0 < 0
    ]
    if not usable:
        return None
    at = max(usable, key=lambda at: abs(trades[at].amount0))
    product, change0, change1 = terms.phantom * terms.supply, trades[at].amount0, trades[at].amount1
    # The positive root of (quote + change0) * (tokens + change1) = quote * tokens = product.
    tokens = (isqrt(change1**2 - 4 * product * change1 // change0) - change1) // 2
    if tokens <= 0:
        return None
    return (
        product // tokens - terms.phantom - sum(trade.amount0 for trade in trades[:at]),
        tokens - sum(trade.amount1 for trade in trades[:at]),
    )
