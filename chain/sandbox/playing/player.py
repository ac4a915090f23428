"""Mines a recording's launches and events into the sandbox's blocks."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from decimal import Decimal
from typing import Any

from chain import abi
from chain.profiles import Profile
from chain.recording import Recording
from chain.recording.model import UNKNOWN_TOKEN, RecordedMarket, RecordedPool, RecordedToken
from chain.sandbox.deployment import ADMIN, Deployment
from chain.sandbox.errors import SandboxError
from chain.sandbox.miner import Miner
from chain.sandbox.node import BASE_FEE_WEI, Node
from chain.sandbox.playing.addresses import Addresses
from chain.sandbox.playing.idle import IdlePools
from chain.sandbox.playing.logs import RecordedLogs, serving
from chain.sandbox.playing.pace import Pace
from chain.sandbox.playing.standins import StandIns
from chain.sandbox.script import LEAD_S
from chain.sandbox.venues.played import PLAYED, PLAYER, PlayedCurve, PlayedPool, fee_tier_calls
from chain.values import ETH, Address, Pool, Transaction
from chain.venues import PoolState
from chain.venues.ticks import MAX_TICK
from chain.venues.values import LiquidityRange

_GAS = 10**11
"""For one block's calls, however many pools it makes."""
_CALL_DIGITS = 2 * 260
_FAILED = abi.topic("Failed(uint256)")
_ASSUMED_ETH_USD = Decimal(3000)


class Player:
    """Nothing is on the chain, or in its logs, before the time at which the recording has it."""

    def __init__(
        self, recording: Recording, opens_at: int, pace: Pace, mask: int | None, node: Node, miner: Miner
    ) -> None:
        self._market = _with_eth_price(recording.market)
        self._events = recording.events
        self._opens_at = opens_at
        self._pace = pace
        self._mask = mask
        self._node = node
        self._miner = miner
        self.played = 0
        """How many of the events are on the chain."""
        self._idle = IdlePools(self._market)
        self._created: set[str] = set()
        self._changed: dict[str, PlayedPool] = {}
        self.unknown_tokens: dict[Address, str] = {}
        """The tokens whose fills are flagged, each with the first cause that was found."""

    async def install(self, deployment: Deployment) -> None:
        """Set up the empty market, and mine its first block."""
        market, miner, shift_s = self._market, self._miner, self._opens_at - self._market.start
        self.addresses = Addresses(market, deployment.addresses, self._mask)
        hooks = [self.addresses.pools[one.pool].hooks for one in market.graduations]
        self.contracts = deployment.addresses | {
            "weth": self.addresses.tokens[market.weth],
            "pons_factory": PLAYER,
            "pons_hook": hooks[0] if hooks else deployment.addresses["pons_hook"],
        }
        miner.time += 1
        self._pools: dict[str, PlayedPool] = {}
        for one in market.pools:
            launched_at = max(miner.time, 0 if one.created_at is None else one.created_at + shift_s)
            pool = self.addresses.pools[one.pool.id]
            self._pools[one.pool.id] = PLAYED[pool.venue](one, pool, self.contracts, launched_at)
        self._launches = deque(sorted(self._pools.values(), key=lambda played: played.launched_at))
        self._graduations = deque(sorted(market.graduations))
        self.logs = RecordedLogs(self._events, self._pools, shift_s)
        self._stand_ins = StandIns(self._node, market, self.addresses)
        await self._stand_ins.install(deployment)
        await self._stand_ins.flush()
        await self._node.call("evm_setBlockGasLimit", hex(2 * _GAS))
        factory = self.contracts["v3_factory"]
        await miner.call(ADMIN, factory, "setOwner(address)", PLAYER)
        await miner.call(
            ADMIN, self.contracts["v4_pool_manager"], "setProtocolFeeController(address)", PLAYER
        )
        await self._send(fee_tier_calls(self.addresses.pools.values(), factory))
        await miner.mine()

    def serving(self, node_url: str, port: int) -> AbstractAsyncContextManager[str]:
        """The endpoint that readers must use: the node's own logs are those of the player's netted swaps."""
        return serving(node_url, lambda query: self.logs.matching(query, self._miner.height), port)

    def adapted(self, profile: Profile) -> Profile:
        """The sandbox's profile with the recording's quote assets."""
        market, tokens = self._market, self.addresses.tokens
        changes = {
            "stable_decimals": market.token_at[market.stable].decimals,
            "quote_assets": tuple(tokens.get(asset, ETH) for asset in market.quote_assets),
        }
        return profile.model_copy(update=changes)

    def next_due(self) -> float:
        """The next second, from the opening, at which something is to be mined."""
        now = self._miner.time - self._opens_at
        due = min(self._next_launch(), self._next_event(), self._next_graduation())
        if self._changed:
            due = min(due, self._next_move(now + 1))
        return max(due, now + 1)

    async def play_due(self) -> None:
        """Mine all that is due by the miner's time."""
        now = self._miner.time - self._opens_at
        fee = self._market.base_fee_wei_at(self._market.start + now)
        self._node.base_fee_wei = BASE_FEE_WEI if fee is None else fee
        await self._node.hold_base_fee()
        launched = []
        while self._next_launch() <= now:
            launched.append(played := self._launches.popleft())
            if not self._idle.hold(played.recorded):
                self._changed[played.recorded.pool.id] = played
        while self._next_graduation() <= now:
            source = self._graduations.popleft().curve
            if isinstance(curve := self._pools.get(source), PlayedCurve):
                curve.graduate()
                self._changed[source] = curve
        first = self.played
        while self._next_event() <= now:
            event = self._events[self.played]
            self._changed[event.pool] = played = self._pools[event.pool]
            played.follow(event)
            for source in self._idle.release(played.recorded.pool):
                self._changed[source] = self._pools[source]
            self.played += 1
            if not self._pace.step_s:
                await self._mine(now, launched, range(first, self.played))
                launched, first = [], self.played
        if launched or self._changed:
            await self._mine(now, launched, range(first, self.played))

    def _next_move(self, second: int) -> int:
        """Pools are launched in the logs long before, but are on the chain only from the history's start."""
        first = min(self._market.history_start - self._market.start, -LEAD_S)
        return self._pace.next_move(max(second, first))

    def _next_launch(self) -> float:
        return self._pace.due(self._launches[0].launched_at - self._opens_at) if self._launches else math.inf

    def _next_event(self) -> float:
        if self.played == len(self._events):
            return math.inf
        return self._pace.due(self._events[self.played].time - self._market.start)

    def _next_graduation(self) -> float:
        return (
            self._pace.due(self._graduations[0].time - self._market.start) if self._graduations else math.inf
        )

    async def _mine(self, now: int, launched: Sequence[PlayedPool], events: range) -> None:
        calls: list[Transaction] = []
        subjects: list[PlayedPool] = []
        if self._next_move(now) == now:
            for source, played in self._changed.items():
                if source not in self._created:
                    self._created.add(source)
                    calls += [*await self._stand_ins.prepare(played), *played.creation()]
                    self._note_unknown_tokens(played.recorded.pool)
                calls += played.changes()
                subjects += [played] * (len(calls) - len(subjects))
                if caveat := played.caveat:
                    self._note_inexact(played, caveat)
            self._changed = {}
            await self._stand_ins.flush()
            await self._send(calls)
        # The logs are ready before the block is, so that no reader sees the block without them.
        self.logs.add(self._miner.next_block, self._miner.time, launched, events)
        await self._miner.mine()
        for position in await self._failures() if calls else ():
            self._note_inexact(subjects[position], "the sandbox failed to bring its pool to a recorded state")

    async def _send(self, calls: Iterable[Transaction]) -> None:
        packed = "".join(one.to[2:].rjust(64, "0") + one.data[2:].ljust(_CALL_DIGITS, "0") for one in calls)
        if packed:
            await self._miner.send(ADMIN, PLAYER, abi.selector("perform()") + packed, gas=_GAS)

    async def _failures(self) -> list[int]:
        """The positions of the calls that failed in the last block."""
        block = hex(self._miner.height)
        logs = await self._node.call("eth_getLogs", {"address": PLAYER, "fromBlock": block, "toBlock": block})
        if not logs or logs[-1]["topics"][0] == _FAILED:
            raise SandboxError(f"block {self._miner.height} of the recording is too large for the sandbox")
        return [int(log["data"], 16) for log in logs[:-1]]

    def _note_unknown_tokens(self, source: Pool) -> None:
        for asset in {source.token0, source.token1} - {ETH, self._market.weth}:
            if not self._market.token_at[asset].known:
                self.unknown_tokens[self.addresses.tokens[asset]] = UNKNOWN_TOKEN

    def _note_inexact(self, played: PlayedPool, cause: str) -> None:
        """Flag the token that the pool prices, but not others that are traded through its quote asset."""
        market, source = self._market, played.recorded.pool
        quotes = [ETH, market.weth, market.stable, *market.quote_assets]
        assets = [asset for asset in (source.token0, source.token1) if asset not in quotes]
        assets = assets or [max(source.token0, source.token1, key=quotes.index)]
        for asset in assets:
            if asset not in quotes[:2]:
                self.unknown_tokens.setdefault(self.addresses.tokens[asset], cause)


def _with_eth_price(market: RecordedMarket) -> RecordedMarket:
    """Add an ETH/stable pool with a constant price if there is none, since stakes are given in dollars."""
    pairs = ({market.stable, market.weth}, {market.stable, ETH})
    if any({one.pool.token0, one.pool.token1} in pairs for one in market.pools):
        return market
    unknown = RecordedToken(address=market.stable, symbol="USD", name="Dollar", decimals=6)
    stable = market.token_at.get(market.stable, unknown)
    dollars = int((market.eth_usd[0][1] if market.eth_usd else _ASSUMED_ETH_USD) * 10**stable.decimals)
    amounts = dict(sorted({market.weth: 10**18, market.stable: dollars}.items()))
    (token0, amount0), (token1, amount1) = amounts.items()
    opening = PoolState(100, math.isqrt((amount1 << 192) // amount0))
    # The pool is as deep as 2,000 ETH.
    liquidity = LiquidityRange(-MAX_TICK, MAX_TICK, 2000 * math.isqrt(amount0 * amount1))
    pool = RecordedPool(
        pool=Pool(ETH, "v3", token0, token1, 100, 1),
        opening=opening,
        ranges=(liquidity,),
        log_fault="no pool showed the price of ETH, so one that stands still was added",
    )
    tokens = {
        **market.token_at,
        market.stable: stable.model_copy(update={"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True}),
    }
    fields: dict[str, Any] = {name: getattr(market, name) for name in RecordedMarket.model_fields}
    fields |= {"tokens": tuple(tokens.values()), "pools": (*market.pools, pool)}
    return RecordedMarket.model_construct(**fields)
