"""What a recording holds. Times are the source's Unix seconds, and amounts are in base units."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from chain.errors import ChainError
from chain.tokens import MAX_DECIMALS
from chain.values import ETH, Address, Pool, SandboxVenue
from chain.venues import PoolEvent, PoolState
from chain.venues.v4 import DYNAMIC_FEE
from chain.venues.values import LiquidityRange

HISTORY_S = 4860
"""How much a recording holds before its start. A research turn, 20 minutes before, is shown an hour too."""
MAX_EVENTS = 2_000_000
MAX_POOLS = 100_000
EVENTS_IN_LINE = 1000
UNKNOWN_TOKEN = "the recording does not know its taxes in the window, or whether it could be sold then"
_CURVE_FEE = 10_000

_Address = Annotated[str, Field(pattern=r"^0x[0-9a-f]{40}$")]
_Bps = Annotated[int, Field(ge=0, le=10_000)]


class RecordingError(ChainError):
    """A recording cannot be made or read. The message names the cause."""


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Source(_Part):
    """Where a recording was taken from."""

    network: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")
    chain_id: int = Field(gt=0)
    first_block: int = Field(ge=0)
    """The first block whose events are held, in the hour before the start."""
    last_block: int = Field(ge=0)
    last_block_hash: str | None = Field(default=None, pattern=r"^0x[0-9a-f]{64}$")
    """None where the source was saved logs that do not give it."""
    sandbox: bool = False
    """The source was a sandbox, so the market is not a real one."""


class RecordedToken(_Part):
    """A token, and what is known of trading it. None means that nothing showed the value."""

    address: _Address
    symbol: str = Field(max_length=512)
    name: str = Field(max_length=512)
    """`symbol` and `name` are untrusted text."""
    decimals: int = Field(ge=0, le=MAX_DECIMALS)
    buy_tax_bps: _Bps | None = None
    sell_tax_bps: _Bps | None = None
    """What the token itself keeps of a transfer out of a pool, and into one."""
    sellable: bool | None = None
    evidence: Literal["quote_asset", "launchpad", "logs", "test_sale", "declared"] | None = None
    """The source of the three values above. `declared` means that a file of saved logs states them."""

    @property
    def known(self) -> bool:
        """Whether its taxes and whether it sells are all known. Fills in any other token are flagged."""
        return None not in (self.buy_tax_bps, self.sell_tax_bps, self.sellable)


class RecordedPool(_Part):
    """A pool or a curve, and how it stood before its first event."""

    pool: Pool
    created_at: int | None = None
    """None for a pool that is older than the launches that were read."""
    opening: PoolState | None = None
    """Its state before its first event. None for a Uniswap pool that its events build from nothing."""
    ranges: tuple[LiquidityRange, ...] | None = None
    """V3 and V4: all its liquidity before its first event. None where the logs that were read do not show
    it all: then only the active liquidity is known, from `opening` and from each swap."""
    hook_fee_bps: _Bps | None = 0
    """What a V4 hook takes from a swap's output, beyond the logged amounts. None where that is unknown."""
    log_fault: str | None = Field(default=None, max_length=200, pattern=r"^[A-Za-z0-9 ,']+$")
    """What is wrong with its logs, as a clause about its token."""

    @property
    def knows_ranges(self) -> bool:
        """Whether all its liquidity is known, and not only what is active."""
        return self.ranges is not None or not (self.opening and self.pool.tick_spacing)

    @property
    def caveat(self) -> str | None:
        """Why it may not trade on the sandbox as it did, as a clause about its token. None if it does."""
        if self.log_fault:
            return self.log_fault
        if self.hook_fee_bps is None:
            return "its pool has a hook whose fee is unknown"
        if self.pool.fee == DYNAMIC_FEE:
            return "its pool has a dynamic fee"
        if self.opening and self.opening.phantom and self.opening.fee != _CURVE_FEE:
            return "its curve's fee is not the 1% that is played"
        return None if self.knows_ranges else "only the active liquidity of its pool is known, not its ranges"

    @field_validator("pool")
    @classmethod
    def _playable(cls, pool: Pool) -> Pool:
        if pool.venue not in get_args(SandboxVenue):
            raise ValueError(f"expected a venue that the sandbox has: {', '.join(get_args(SandboxVenue))}")
        return pool


class Graduation(NamedTuple):
    """A curve's token began to trade in a V4 pool."""

    time: int
    curve: str
    pool: str


class RecordedMarket(_Part):
    """All of a recording but its events."""

    source: Source
    history_start: int
    """Events run from this time to `end`. Those at or before `start` are the history that bots are shown."""
    start: int
    end: int
    weth: _Address
    stable: _Address
    quote_assets: tuple[_Address, ...] = ()
    tokens: tuple[RecordedToken, ...] = Field(max_length=2 * MAX_POOLS)
    """Every asset of every pool, but native ETH."""
    pools: tuple[RecordedPool, ...] = Field(max_length=MAX_POOLS)
    graduations: tuple[Graduation, ...] = ()
    base_fees_wei: tuple[tuple[int, int], ...] = ()
    """Times, in order, each with the gas price from then on. Empty where the source does not give it."""
    eth_usd: tuple[tuple[int, Decimal], ...] = ()
    """Times, in order, each with the dollar price of ETH from then on. Empty where no pool showed it."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.history_start <= self.start < self.end:
            raise ValueError("expected `history_start` <= `start` < `end`")
        assets = {ETH, *(token.address for token in self.tokens)}
        for one in self.pools:
            if not {one.pool.token0, one.pool.token1} <= assets:
                raise ValueError(f"pool {one.pool.id!r:.70} trades a token that is not among `tokens`")
        return self

    @property
    def duration_s(self) -> int:
        """The longest window that it can play."""
        return self.end - self.start

    @cached_property
    def token_at(self) -> Mapping[Address, RecordedToken]:
        return {token.address: token for token in self.tokens}

    def base_fee_wei_at(self, time: int) -> int | None:
        """The gas price at a time; before the first that is known, that one."""
        known = bisect_right(self.base_fees_wei, time, key=lambda point: point[0])
        return self.base_fees_wei[max(known - 1, 0)][1] if self.base_fees_wei else None


class RecordingHeader(_Part):
    """The part of a file that can be read without its events. It holds their count and hash."""

    market: RecordedMarket
    event_count: int = Field(ge=0)
    events_sha256: str

    @cached_property
    def hash(self) -> str:
        """The recording's own hash. Fields at their defaults are left out, so a new field changes none."""
        return hashlib.sha256(self.line()).hexdigest()

    def line(self) -> bytes:
        """The header as it stands in a file."""
        return _line(self.model_dump(mode="json", exclude_defaults=True))


@dataclass(frozen=True)
class Recording:
    """A market with its events, in the source's order.

    Every event has its time, and every swap has the state after it. A curve's swap has it in `reserve0`
    (the real quote, without the phantom) and `reserve1`.
    """

    market: RecordedMarket
    events: Sequence[PoolEvent]

    @cached_property
    def header(self) -> RecordingHeader:
        """The header that a file of this recording has."""
        digest = hashlib.sha256()
        for line in self.event_lines():
            digest.update(line)
        return RecordingHeader(
            market=self.market, event_count=len(self.events), events_sha256=digest.hexdigest()
        )

    @property
    def hash(self) -> str:
        """The SHA-256 of the header, which holds that of the events."""
        return self.header.hash

    def event_lines(self) -> Iterator[bytes]:
        """The events as they stand in a file: each is its pool's position, then its fields from `kind` on."""
        positions = {one.pool.id: position for position, one in enumerate(self.market.pools)}
        for first in range(0, len(self.events), EVENTS_IN_LINE):
            yield _line(
                [(positions[event.pool], *event[2:]) for event in self.events[first : first + EVENTS_IN_LINE]]
            )


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), sort_keys=True).encode() + b"\n"
