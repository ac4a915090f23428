"""A private chain that plays a market script or a recording."""

import asyncio
import copy
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from decimal import Decimal
from typing import Any, Self

from pydantic import TypeAdapter

from chain.profiles import V2, V3, V4, Pons, Profile, RpcSettings
from chain.recording import Recording
from chain.sandbox.actions import Action, Launch
from chain.sandbox.contracts import VERSION, bytecode
from chain.sandbox.deployment import Deployment, load_deployment
from chain.sandbox.errors import SandboxError
from chain.sandbox.miner import MinedReceipt, Miner
from chain.sandbox.node import BLOCK_GAS, CHAIN_ID, start_node
from chain.sandbox.playing.pace import Pace, kept_blocks_of, pace_of
from chain.sandbox.playing.player import Player
from chain.sandbox.script import LEAD_S, STABLE, STABLE_POOL, MarketScript
from chain.sandbox.script_runner import ScriptRunner
from chain.sandbox.sender import Sender
from chain.sandbox.specs import PoolSpec, TokenSpec
from chain.values import Address, Block, Pool, Transaction

KEPT_BLOCKS = 1024
_PREHISTORY_S = 7 * 86_400
_STABLE_DEPTH_ETH = 2000
_STABLE = TokenSpec(name="Global Dollar", decimals=6, supply=Decimal(10**12), proxy=True, balance_slot=1)
_ACTION = TypeAdapter[Action](Action, config={"defer_build": True})


class Sandbox:
    """The chain at a time is a function of the script, `opens_at` and `version`, however it is advanced.

    Entering it mines the history up to `lead_s` before the opening. State is kept for the last
    `kept_blocks` blocks, and logs for all. Port 0 takes a free one. With no port, readers go straight to
    the node, which then answers even while this event loop is blocked, but must not be read while it mines.

    A recording in place of the script is played with its start at `opens_at`, and always through a port.
    `mask` is a seed from which its names and addresses are made up. Its flow is netted every `step_s`
    seconds: by default as often as its size allows, and with 0 not at all. The chain depends on both.
    """

    url: str
    profile: Profile
    contracts: dict[str, Address]
    """Uniswap's and our own, by names such as `v2_router`."""
    stake_wei = 0
    """What a wallet is given before its first transaction through `sending`."""

    def __init__(
        self,
        script: MarketScript | Recording,
        opens_at: int,
        *,
        lead_s: int = LEAD_S,
        kept_blocks: int = KEPT_BLOCKS,
        port: int | None = 0,
        version: int = VERSION,
        mask: int | None = None,
        step_s: int | None = None,
    ) -> None:
        if not 1 <= version <= VERSION:
            raise SandboxError(f"expected a sandbox version from 1 to {VERSION}, got {version}; upgrade")
        self.version = version
        self._recording, self._mask = None, mask
        self._player: Player | None = None
        if isinstance(script, Recording):
            self._recording, self._pace = script, pace_of(script) if step_s is None else Pace(step_s)
            kept_blocks = min(kept_blocks, kept_blocks_of(script))
            script = self._pace.heartbeats()
        elif (mask, step_s) != (None, None):
            raise SandboxError("`mask` and `step_s` apply to a recording, not to a market script")
        self.script = script
        self.opens_at = opens_at
        self._lead_s = lead_s
        self._kept_blocks = kept_blocks
        self._port = port
        self._timeline = script.timeline()
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        first = min([0, self.script.blocks_from, *(at for at, _ in self._timeline[:1])])
        if self._recording:
            first = min(first, self._recording.market.history_start - self._recording.market.start)
        genesis = self.opens_at + first - _PREHISTORY_S
        if genesis < 0:
            raise SandboxError(
                f"the opening must be a Unix time after the market's history, got {self.opens_at}"
            )
        deployment = await load_deployment()
        self.contracts = deployment.addresses
        async with AsyncExitStack() as stack:
            self._node = await stack.enter_async_context(
                start_node(
                    genesis_time=genesis, kept_blocks=self._kept_blocks, keeps_logs=not self._recording
                )
            )
            self.url = self._node.url
            self._runner = ScriptRunner(Miner(self._node, genesis), self.contracts, self.script.seed)
            if self._recording:
                await self._set_up_recording(self._recording, deployment, stack)
            else:
                await self._set_up_script(deployment, stack)
            await self.advance(self.opens_at - self._lead_s)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def tokens(self) -> Mapping[str, Address]:
        """The script's tokens, launched or not, with WETH and USDG. A recording's, by source address."""
        return self._player.addresses.tokens if self._player else self._runner.tokens.addresses

    @property
    def pools(self) -> Mapping[str, Pool]:
        """The pools launched so far. A graduated curve's V4 pool is `NAME/v4`.

        Of a recording, all the pools, by their ids in the source.
        """
        return self._player.addresses.pools if self._player else self._runner.pools

    @property
    def unknown_tokens(self) -> Mapping[Address, str]:
        """The tokens that may not trade as in a recording's source, each with why. It grows with time."""
        return self._player.unknown_tokens if self._player else {}

    @property
    def plays_recording(self) -> bool:
        """Whether pools are set to recorded states, whatever has been traded in them here."""
        return self._recording is not None

    @property
    def node_url(self) -> str:
        """The node itself, which answers even during `sending`."""
        return self._node.url

    def block_of(self, event: int) -> int:
        """The number of the block that holds a recording's event, given by its position."""
        if not self._player or not 0 <= event < self._player.played:
            raise SandboxError(f"no recorded event {event} has been played")
        return self._player.logs.block_of(event)

    def actor(self, name: str, token: str | None = None) -> Address:
        """An actor's wallet. `owner` needs the token's name."""
        return self._runner.tokens.actor(name, token)

    async def advance(self, unix_time: float) -> None:
        """Mine every block that is due by then. An earlier time does nothing."""
        async with self._lock:
            await self._advance(unix_time)

    async def head(self) -> Block:
        raw = await self.call("eth_getBlockByNumber", "latest", False)
        return Block(
            int(raw["number"], 16), raw["hash"], int(raw["timestamp"], 16), int(raw["baseFeePerGas"], 16)
        )

    async def call(self, method: str, *params: Any) -> Any:
        """A JSON-RPC call to the node."""
        return await self._node.call(method, *params)

    # What follows departs from the script, so a chain that used it cannot be rebuilt from the script.

    def declare(self, tokens: Mapping[str, TokenSpec], pools: Mapping[str, PoolSpec]) -> None:
        """Add tokens and pools for `play`."""
        for name, token in tokens.items():
            self._runner.tokens.declare(name, token)
        self._runner.specs.update(pools)

    async def play(self, *actions: Action | Mapping[str, Any], after: int = 1) -> None:
        """Play actions `after` seconds past the head, whatever their `at`."""
        async with self._second(after):
            for action in actions:
                await self._runner.play(_ACTION.validate_python(action), "the action")

    async def fund(self, wallet: Address) -> None:
        """Give a wallet plenty of ETH, once. Sending does it too."""
        await self._runner.miner.fund(wallet)

    async def send(
        self, wallet: Address, transactions: Sequence[Transaction], after: int = 1
    ) -> list[MinedReceipt]:
        """Mine transactions from any address, `after` seconds past the head. They may revert."""
        miner = self._runner.miner
        async with self._second(after):
            sent = [await miner.send(wallet, one.to, one.data, one.value_wei) for one in transactions]
        return [await miner.receipt(one) for one in sent]

    def allow_reverts(self) -> None:
        """From here on, skip an action that reverts or cannot be played."""
        self._runner.allows_reverts = True

    @asynccontextmanager
    async def sending(self, unix_time: int) -> AsyncIterator[Sender]:
        """Lend the node out at a time, after all that is due by then. Readers of the port wait meanwhile.

        What the sender keeps becomes part of the chain, and of a recording's logs.
        """
        async with self._lock:
            await self._advance(unix_time)
            miner = self._runner.miner
            sender = Sender(self._node, time := max(unix_time, miner.time), self.stake_wei)
            async with self._node.mining_lock.hold():
                yield sender
                for sent in sender.kept:
                    miner.time, miner.height = time, miner.next_block
                    self.allow_reverts()
                    if self._player:
                        self._player.logs.add_sent(sent.logs)

    @asynccontextmanager
    async def undone(self) -> AsyncIterator[None]:
        """Whatever happens inside is undone on leaving. Block numbers are then used again."""
        if self._player:
            raise SandboxError("a recording's blocks cannot be undone")
        runner = copy.deepcopy(self._runner, {id(self._node): self._node})
        snapshot = await self.call("evm_snapshot")
        try:
            yield
        finally:
            await self.call("anvil_dropAllTransactions")
            await self.call("evm_revert", snapshot)
            await self._node.hold_base_fee()
            self._runner = runner

    @asynccontextmanager
    async def _second(self, after: int) -> AsyncIterator[None]:
        async with self._lock:
            miner = self._runner.miner
            time = miner.time + after
            await self._advance(time - 1)
            height, miner.time = miner.height, time
            await self._play_due()
            yield
            await miner.end_second(height)

    async def _advance(self, unix_time: float) -> None:
        miner = self._runner.miner
        while (due := self.opens_at + self._next_due()) <= unix_time:
            height, miner.time = miner.height, due
            await self._play_due()
            await miner.end_second(height)

    def _next_due(self) -> int:
        """The next second that has a block, from the opening."""
        heartbeat = self.script.heartbeat_after(self._runner.miner.time - self.opens_at)
        if self._player:
            return int(min(heartbeat, self._player.next_due()))
        played = self._runner.played
        return min(heartbeat, self._timeline[played][0]) if played < len(self._timeline) else heartbeat

    async def _play_due(self) -> None:
        if self._player:
            await self._player.play_due()
        runner = self._runner
        while runner.played < len(self._timeline):
            at, position = self._timeline[runner.played]
            if self.opens_at + at > runner.miner.time:
                break
            runner.played += 1
            await runner.play(self.script.actions[position], f"the market's actions[{position}] at {at} s")

    async def _set_up_script(self, deployment: Deployment, stack: AsyncExitStack) -> None:
        if self._port is not None:
            self.url = await stack.enter_async_context(self._node.mining_lock.serving(self.url, self._port))
        await deployment.install(self._node)
        await self._open_stable_pool()
        self.declare(self.script.tokens, self.script.pools)
        self.profile = self._profile(self.tokens[STABLE])

    async def _set_up_recording(
        self, recording: Recording, deployment: Deployment, stack: AsyncExitStack
    ) -> None:
        player = Player(recording, self.opens_at, self._pace, self._mask, self._node, self._runner.miner)
        await player.install(deployment)
        locked_url = await stack.enter_async_context(self._node.mining_lock.serving(self.url, 0))
        self.url = await stack.enter_async_context(player.serving(locked_url, self._port or 0))
        self._player, self.contracts = player, player.contracts
        self.profile = player.adapted(self._profile(self.tokens[recording.market.stable]))

    async def _open_stable_pool(self) -> None:
        self.declare({STABLE: _STABLE}, {STABLE_POOL: PoolSpec(token=STABLE, venue="v3", fee=100)})
        dollars = f"{_STABLE_DEPTH_ETH * self.script.eth_usd:f}"
        async with self._second(1):
            if self.version > 1:
                await self._runner.tokens.deploy(STABLE, bytecode("Stable"))
            launch = Launch(pool=STABLE_POOL, depth=Decimal(_STABLE_DEPTH_ETH), tokens=dollars)
            await self._runner.play(launch, "the sandbox's own action")

    def _profile(self, stable: Address) -> Profile:
        at = self.contracts
        return Profile(
            name="sandbox",
            sandbox=True,
            chain_id=CHAIN_ID,
            block_time_s=self.script.block_every,
            rpc=RpcSettings(urls=(self.url,), call_gas=BLOCK_GAS),
            weth=at["weth"],
            stable=stable,
            permit2=at["permit2"],
            universal_router=at["universal_router"],
            v2=V2(factory=at["v2_factory"], router=at["v2_router"]),
            v3=V3(
                factory=at["v3_factory"], quoter=at["v3_quoter"], position_manager=at["v3_position_manager"]
            ),
            v4=V4(
                pool_manager=at["v4_pool_manager"],
                state_view=at["v4_state_view"],
                quoter=at["v4_quoter"],
                position_manager=at["v4_position_manager"],
            ),
            pons=Pons(factory=at["pons_factory"], hook=at["pons_hook"]),
        )
