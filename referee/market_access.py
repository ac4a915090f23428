"""A window's access to its market: the network, the cache of pools, the simulator and the clock."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NoReturn, TypeVar

import tenacity

from chain.errors import MarketOutageError, StateLostError
from chain.mined import MinedExchange
from chain.network import Network
from chain.profiles import Profile
from chain.recording import Recording
from chain.sandbox import MarketScript, Sandbox
from chain.sandbox.contracts import VERSION
from chain.sandbox.sandbox import KEPT_BLOCKS
from chain.simulate import Simulator
from chain.values import Address, Block
from referee.clock import Clock, VirtualClock, WallClock
from referee.market import Market

_Result = TypeVar("_Result")
_POLL_S = 0.25
_STRETCH_S = 120
_KEPT_BLOCKS_IF_MINED = 64
"""Mined fills and marks read the head. Each kept state holds every block's hash, so it keeps growing."""


@dataclass(frozen=True)
class MarketAccess:
    network: Network
    market: Market
    simulator: Simulator
    clock: Clock
    unknown_tokens: Mapping[Address, str] = field(default_factory=dict)
    """Tokens that may not trade as they did in a recording's source, with why. It grows as that plays."""
    opening_block: Callable[[], tuple[int, str] | None] = lambda: None
    """The number and hash of the block on which the window opened, once it has."""
    mined: MinedExchange | None = None
    """With `fills: mined`, it quotes, fills and marks in place of the paper simulators."""

    async def head(self) -> Block:
        """The latest block. A stale one is an outage, as is one of a chain without the opening block."""
        latest = self.network.head(self.clock.now().timestamp())
        if (opening := self.opening_block()) is None:
            return await latest
        block, changed = await asyncio.gather(latest, self.network.has_changed(*opening))
        if changed:
            raise MarketOutageError(
                f"the node serves another chain: it lacks block {opening[0]}, on which the window opened"
            )
        return block

    async def head_from(self, unix_time: int) -> Block:
        """The latest block, once the node has one from this time on: a lagging node must not stop time."""
        deadline = time.monotonic() + self.network.profile.rpc.patience_s
        while (block := await self.head()).time < unix_time and not self.clock.virtual:
            if time.monotonic() > deadline:
                raise MarketOutageError(f"the head has stood still at block {block.number}")
            await asyncio.sleep(_POLL_S)
        return block

    async def retry_outages(self, ask: Callable[[], Awaitable[_Result]], rounds: float = 1) -> _Result:
        """Retry through an outage, in real time, for `rounds` times the profile's patience."""
        settings, began = self.network.profile.rpc, time.monotonic()
        try:
            return await ask()  # Setting up the retries for every call would add a tenth to a fill's cost.
        except MarketOutageError as error:
            first = error
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(settings.backoff_s, max=32 * settings.backoff_s),
            stop=tenacity.stop_before_delay(began + rounds * settings.patience_s - time.monotonic()),
            reraise=True,
        ):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first
                result = await ask()
        return result


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, MarketOutageError) and not isinstance(error, StateLostError)


@asynccontextmanager
async def open_market_access(
    profile: Profile, clock: Clock, cache: Path | None = None
) -> AsyncIterator[MarketAccess]:
    """Any network, live or sandbox, is reached this one way."""
    async with Network(profile) as network, Market(network, cache) as market:
        yield MarketAccess(network, market, Simulator(network, market), clock)


@asynccontextmanager
async def private_market_access(
    script: MarketScript | Recording,
    opens_at: datetime,
    virtual_now: datetime | None,
    *,
    version: int = VERSION,
    mask: int | None = None,
    mined: Callable[[Sandbox], Awaitable[None]] | None = None,
) -> AsyncIterator[MarketAccess]:
    """A sandbox for one window, on a virtual clock that starts at `virtual_now`, or on the wall clock.

    `mined` is for a window with mined fills, and sends the new sandbox those that are stored so far.
    """
    now = virtual_now or WallClock().now()
    lead_s = max(int((opens_at - now).total_seconds()), 0) + 1
    kept_blocks = _KEPT_BLOCKS_IF_MINED if mined else KEPT_BLOCKS
    async with Sandbox(
        script, int(opens_at.timestamp()), lead_s=lead_s, kept_blocks=kept_blocks, version=version, mask=mask
    ) as sandbox:

        async def advance(to: datetime) -> None:
            """A recording has many logs, so those of each stretch are read while the node mines the next."""
            end = int(to.timestamp())
            if isinstance(script, Recording):
                for stop in range(int(clock.now().timestamp()), end, _STRETCH_S)[1:]:
                    block = await access.network.head()
                    await asyncio.gather(access.market.read_ahead(block), sandbox.advance(stop))
            await sandbox.advance(end)

        if mined:
            await mined(sandbox)
        await sandbox.advance(int(now.timestamp()))
        if virtual_now:
            clock = VirtualClock(virtual_now, advance)
            async with (
                open_market_access(sandbox.profile, clock) as access,
                MinedExchange(sandbox, access.simulator, access.market, lambda: int(clock.now().timestamp()))
                if mined
                else nullcontext() as exchange,
            ):
                yield replace(access, unknown_tokens=sandbox.unknown_tokens, mined=exchange)
            return
        async with asyncio.TaskGroup() as tasks, open_market_access(sandbox.profile, WallClock()) as access:
            miner = tasks.create_task(follow_wall_clock(sandbox))
            yield access
            miner.cancel()


async def follow_wall_clock(sandbox: Sandbox) -> NoReturn:
    """Mine whatever is due, at each whole second."""
    while True:
        await sandbox.advance(int(time.time()))
        await asyncio.sleep(1 - time.time() % 1)
