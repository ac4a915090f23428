"""Pons V2 bonding curves. A curve's `token0` is its quote asset."""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import Literal, NamedTuple

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import Pons
from chain.reads import Read, Reader
from chain.values import Address, Pool, VenueName
from chain.venues.v4 import keyed_pool
from chain.venues.venue import Identity, PoolEvent, PoolPast, PoolState, PoolTerms, RebuiltPool, place

TOKEN_LAUNCHED = abi.topic("TokenLaunched(address,address,address,address,uint256,uint256)")
BUY = abi.topic("CurveBuy(address,address,uint256,uint256,uint256,uint256)")
SELL = abi.topic("CurveSell(address,address,uint256,uint256,uint256,uint256)")
_VIEWS = ("getReserves()", "realQuoteReserve()", "feeBps()", "creatorTaxBps()", "readyToGraduate()")
_ON_CURVE, _SWEPT, _IN_POOL = 0, 1, 2
_SMALLEST_USABLE_SALE = 10_000
"""A sale's proceeds are rounded down to a base unit, so a smaller one does not show the curve's price."""


class _Launch(NamedTuple):
    curve: Pool
    graduated: Pool
    phase: int


class PonsCurves:
    """The Pons venue."""

    name: VenueName = "pons"
    range_topics: tuple[str, ...] = ()
    makes_tokens = True

    def __init__(self, settings: Pons) -> None:
        self._settings = settings
        self.first_block = settings.block
        self.launches = LogFilter(settings.factory, ((TOKEN_LAUNCHED,),))
        self.shapes: Mapping[str, tuple[int, int]] = {BUY: (3, 4), SELL: (3, 4)}

    def launch(self, log: Log) -> Pool:
        token, curve = map(abi.address, log["topics"][1:3])
        return Pool(curve, "pons", abi.address(abi.words(log["data"])[0]), token, created_block=place(log)[0])

    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent:
        paid, received, fee, tax = abi.words(log["data"])
        # A buy's `fee` includes the snipe tax.
        amounts = (paid - fee - tax, -received) if log["topics"][0] == BUY else (-received - fee - tax, paid)
        return PoolEvent(log["address"].lower(), "pons", "swap", *place(log), *amounts)

    def events_of(self, pool: Pool) -> LogFilter:
        return LogFilter(pool.id, (tuple(self.shapes),))

    def launch_of(self, pool_id: str) -> LogFilter:
        return LogFilter(self._settings.factory, ((TOKEN_LAUNCHED,), (), (abi.word(pool_id),)))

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

    async def reserve(self, reader: Reader, pool: Pool, state: PoolState, asset: Address) -> int:
        return state.reserve0 if asset == pool.token0 else state.reserve1

    def custodian(self, pool: Pool) -> Address:
        return pool.id

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms | None:
        state = await self.state(reader, pool)
        record, total = await reader.words(
            self._record(pool.token1), Read(pool.token1, abi.selector("totalSupply()"))
        )
        launch = self._decode(record)
        if launch is None or state is None or state.phantom <= 0:
            return None
        # Trades keep the product of the reserves. A swept curve's last reserves are in the factory's record.
        quote, tokens = (state.reserve0, state.reserve1) if state.reserve1 else record[11:13]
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

    def _record(self, token: Address) -> Read:
        return Read(self._settings.factory, abi.calldata("getLaunchedToken(address)", token))

    async def _launch(self, reader: Reader, token: Address) -> _Launch | None:
        return self._decode(*await reader.words(self._record(token)))

    def _decode(self, record: list[int]) -> _Launch | None:
        if len(record) < 15 or not record[14]:
            return None
        token, curve, quote = (abi.address(record[field]) for field in (0, 1, 4))
        graduated = keyed_pool(quote, token, record[6], record[7], self._settings.hook)
        return _Launch(Pool(curve, "pons", quote, token), graduated, record[10])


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
