"""Pons V2 bonding curves. A curve's `token0` is its quote asset."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from chain import abi
from chain.logs import Log, LogFilter
from chain.profiles import Pons
from chain.reads import Read, Reader
from chain.values import Address, Pool, VenueName
from chain.venues.v4 import keyed_pool
from chain.venues.venue import Identity, PoolEvent, PoolState, place

TOKEN_LAUNCHED = abi.topic("TokenLaunched(address,address,address,address,uint256,uint256)")
BUY = abi.topic("CurveBuy(address,address,uint256,uint256,uint256,uint256)")
SELL = abi.topic("CurveSell(address,address,uint256,uint256,uint256,uint256)")
_VIEWS = ("getReserves()", "realQuoteReserve()", "feeBps()", "creatorTaxBps()", "readyToGraduate()")
_ON_CURVE, _SWEPT, _IN_POOL = 0, 1, 2


class _Launch(NamedTuple):
    curve: Pool
    graduated: Pool
    phase: int


class PonsCurves:
    """The Pons venue."""

    name: VenueName = "pons"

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
        # Clones log the same events, so only the factory's word counts.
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
