"""The protocol of a venue. Its defaults suit a pool that is one contract with two reserves."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, TypeAlias

from pydantic import BaseModel

from chain.logs import Log, LogFilter
from chain.profiles import Profile
from chain.reads import Read, Reader, Reading, balance_of
from chain.trades import Hop
from chain.values import Address, Pool, Transaction, VenueName
from chain.venues.pricing import Pricing
from chain.venues.values import (
    MILLION,
    Identity,
    PoolEvent,
    PoolPast,
    PoolState,
    PoolTerms,
    RebuiltPool,
    reserves,
)
from chain.wallet import Approval

VENUE_TYPES: dict[VenueName, type["Venue"]] = {}

CachedRead: TypeAlias = Callable[[Read], Awaitable[list[int]]]
QuoterCall: TypeAlias = Callable[[str], Awaitable[list[int]]]


class SimulatedSwap(NamedTuple):
    """What is known of one hop of a simulated trade, on a node that shows no logs."""

    route: Sequence[Hop]
    before: Mapping[Reading, int]
    change: Callable[[Reading], int]
    sent: int
    received: int | None
    """What the wallet got, if this is the last hop."""


class Venue(ABC):
    """One kind of pool on one network. A subclass that sets `name` can be named in a profile."""

    name: ClassVar[VenueName]
    settings_model: ClassVar[type[BaseModel]]
    """The model of its entry in a profile. It has a `block`, and its strings are contracts' addresses."""
    launches: LogFilter
    """The logs that announce its pools."""
    shapes: ClassVar[Mapping[str, tuple[int, int]]]
    """For each topic of its pools' events: how many topics and words of data such a log has."""
    range_topics: ClassVar[tuple[str, ...]] = ()
    """The topics of the events that open a pool and change its ranges. Empty where there are no ranges."""
    makes_tokens = False
    """Whether its factory deploys the tokens that it launches, which are then known to be plain."""
    is_curve = False
    """Whether its pools are bonding curves, which sell `token1` and charge their fees in `token0`."""
    has_hooks = False
    """Whether a pool's creator chooses its hook, fee and tick spacing."""
    sets_fee_aside = False
    """Whether the fee is kept apart from the reserves, and so does not move the price."""
    min_out_ignores_tax = False
    """Whether a swap's minimum is compared with what the pool sends, before a token's tax."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            VENUE_TYPES[cls.name] = cls

    def __init__(self, profile: Profile, settings: Any) -> None:
        self.profile, self.settings = profile, settings
        self.first_block: int = settings.block

    # Pools and their events

    @abstractmethod
    def launch(self, log: Log) -> Pool:
        """The pool that a log of `launches` announces."""

    @abstractmethod
    def event(self, log: Log, previous: PoolEvent | None) -> PoolEvent | None:
        """Decode a log of one of its shapes. An event with `previous`'s position takes its place."""

    def events_of(self, pool: Pool) -> LogFilter:
        """The logs of one pool."""
        return LogFilter(pool.id, (tuple(self.shapes),))

    def launch_of(self, pool_id: str) -> LogFilter | None:
        """One pool's launch log, on a venue where `identify` can fail to name a pool."""
        return None

    def launches_of(self, token: Address) -> Sequence[LogFilter]:
        """The launch logs of a token's pools, on a venue where `find` can miss some."""
        return ()

    @abstractmethod
    async def identify(self, reader: Reader, pool_id: str) -> Identity:
        """Name a pool that is known only by its events."""

    @abstractmethod
    async def find(self, reader: Reader, token: Address, quotes: Sequence[Address]) -> list[Pool]:
        """The token's pools that can be found without logs."""

    def custodian(self, pool: Pool) -> Address:
        """The contract that holds the pool's tokens and emits its logs."""
        return pool.id

    # A pool's state, at a block and from logs

    @abstractmethod
    async def state(self, reader: Reader, pool: Pool) -> PoolState | None:
        """None if the pool does not exist at the reader's block."""

    async def reserve(self, reader: Reader, pool: Pool, state: PoolState, asset: Address) -> int:
        """How much of `asset` sellers could really take out. Never too high."""
        return state.reserve0 if asset == pool.token0 else state.reserve1

    async def reopening_state(self, read: CachedRead, pool: Pool, state: PoolState) -> PoolState:
        """The reserves with which trading in a halted pool's token will resume."""
        return state

    async def terms(self, reader: Reader, pool: Pool) -> PoolTerms | None:
        """None if the reader's block does not show them."""
        return PoolTerms(pool.fee)

    @abstractmethod
    def rebuild(
        self, pool: Pool, terms: PoolTerms, past: PoolPast, events: Sequence[PoolEvent]
    ) -> RebuiltPool | None:
        """The pool before `events`, from logs alone. None if they and `past` do not show it."""

    def price_before(self, pool: Pool, event: PoolEvent) -> Fraction | None:
        """The price before one event, where its log shows it."""
        held0, held1 = event.reserve0 - event.amount0, event.reserve1 - event.amount1
        return None if event.kind == "sync" else event._replace(reserve0=held0, reserve1=held1).price

    # Calldata and approvals

    @abstractmethod
    def router(self, pool: Pool) -> Address:
        """The contract that a swap is sent to. Consecutive hops with one router are one transaction."""

    @abstractmethod
    def swap(
        self, hops: Sequence[Hop], to: Address, amount: int, min_out: int, min_balance: int | None = None
    ) -> Transaction:
        """An exact-input swap, paid and received as ETH where the route has WETH at an end.

        `min_balance` is the least that `to` must hold afterwards. It is given only if `min_out_ignores_tax`.
        """

    @abstractmethod
    def approvals(self, hop: Hop) -> tuple[Approval, ...]:
        """What must be allowed before a swap that starts with this hop."""

    @abstractmethod
    def quoter(self, pool: Pool) -> Address | None:
        """The contract that quotes this pool, if the profile names one."""

    @abstractmethod
    async def quote(self, ask: QuoterCall, reader: Reader, hop: Hop, amount: int) -> int:
        """The venue's own figure for a swap's output. `ask` sends calldata to the quoter."""

    # Fees and the amounts of a swap

    @staticmethod
    def fee(hop: Hop, state: PoolState) -> int:
        """What the pool itself charges, in millionths."""
        return state.fee

    @staticmethod
    def fee_paid(pool: Pool, swap: PoolEvent) -> int:
        """What a logged swap was charged, in millionths."""
        return pool.fee

    @classmethod
    def estimate(cls, hop: Hop, state: PoolState, amount: int) -> int:
        """A swap by arithmetic. It knows nothing of hooks, token taxes, or liquidity at other prices."""
        reserve_in, reserve_out = reserves(hop, state)
        net = amount * (MILLION - cls.fee(hop, state) - state.tax_bps * 100) // MILLION
        return net * reserve_out // (reserve_in + net) if reserve_in else 0

    def readings(self, hop: Hop) -> list[Reading]:
        """What `amounts` needs to have been read before and after a trade."""
        return [balance_of(asset, self.custodian(hop.pool)) for asset in (hop.asset_in, hop.asset_out)]

    def amounts(self, hop: Hop, state: PoolState, swap: SimulatedSwap) -> tuple[int, int]:
        """What arrived in the pool and what left it, judged by the readings."""
        arrived, left = map(swap.change, self.readings(hop))
        # No asset moves between two pools with one custodian, so those amounts come from the pool's price.
        ours = [one for one in swap.route if one != hop and one.pool.venue == self.name]
        shared = [one for one in ours if self.custodian(one.pool) == self.custodian(hop.pool)]
        if any(one.asset_out == hop.asset_in for one in shared):
            arrived = swap.sent
        if any(one.asset_in == hop.asset_out for one in shared):
            left = -self.estimate(hop, state, arrived)
        if arrived > swap.sent and hop == swap.route[0]:
            # The token sold its own tax here too.
            arrived, left = swap.sent, left * swap.sent // arrived
        return max(0, arrived), max(0, -left)

    def reflected(self, data: str, side_in: int) -> int:
        """From the data of a swap's log: the output that a reflecting token handed back to the pool."""
        return 0

    def surplus(self, hop: Hop, state: PoolState, before: Mapping[Reading, int]) -> int:
        """What someone had left in the pool that a swap takes as its own input, judged by the readings."""
        return 0

    # A wallet's own impact

    def moved(
        self, hop: Hop, arrived: int, left: int, fee: int, change: Callable[[Reading], int]
    ) -> tuple[int, int]:
        """The input that moved the pool's price in a simulated trade, and the output."""
        return (arrived * (MILLION - fee) // MILLION if self.sets_fee_aside else arrived), left

    @abstractmethod
    async def pricing(self, reader: Reader, pool: Pool, state: PoolState, reach: int) -> Pricing:
        """The pool's arithmetic. After an OutOfReachError it is asked for with `reach` one higher."""

    def round_trip(self, hops: Sequence[Hop], to: Address, amount: int) -> Transaction:
        """A transaction that touches the storage which a buy touches, and if it can, that of a sale too."""
        return self.swap(hops, to, amount, 0)
