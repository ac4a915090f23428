"""Checks each fill against a node: simulated again where it has the state, and else against its logs."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from fractions import Fraction
from pathlib import Path

from duckdb import DuckDBPyConnection

from chain.errors import ChainError, MarketOutageError
from chain.network import Network
from chain.profiles import Profile
from chain.sandbox import Sandbox
from chain.scan import scan_pool
from chain.simulate import replay
from chain.trades import Route
from chain.values import ETH, Block, Pool
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.home import Home
from referee.networks import SANDBOX, load_profile, locate_profile
from referee.recordings import RecordingFile, kept_path, recordings_among
from referee.store.rows import select
from referee.store.tables import FillRow, RunRow, WindowRow
from referee.verify.audit import Audit, FillCheck, Rechecked
from referee.verify.mined import mine_again
from referee.window.mined import SentFills
from referee.window.script import mask_of, private_market

Advance = Callable[[FillRow], Awaitable[None]]
"""Brings a node up to a fill's block."""

MARGIN = Fraction(5, 100)
"""How much better than the pools' last price a fill may be: some tokens pay holders a share of each swap."""
LOOK_BACK = (100, 10_000, 1_000_000)
"""In blocks, for a pool's last price."""


class Nodes:
    """What `--rpc` named: `sandbox`, for private sandboxes; and a URL or a profile, for other windows."""

    def __init__(
        self, named: Sequence[str], recordings: Sequence[Path] = (), homes: Sequence[Home] = ()
    ) -> None:
        """A window's recording is looked for in `recordings`, files or folders, and then in `homes`."""
        self._given = {one.sha256: Path(one.path) for one in recordings_among(recordings)}
        self._homes = homes
        self.sandbox = any(name.lower() == SANDBOX for name in named)
        others = [name for name in named if name.lower() != SANDBOX]
        if others[1:]:
            raise InputError("give `--rpc` one URL or network, with or without `sandbox`")
        self.url = others[0] if others and "://" in others[0] else None
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise InputError("`--rpc` takes an http or https URL, a network's name, a profile, or `sandbox`")
        # A home that is being verified may be a stranger's, so only the first, the operator's own, is read.
        dotenvs = homes[0].dotenvs if homes else [Path(".env")]
        self.profile = (
            load_profile(locate_profile(others[0], Path()), dotenvs) if others and not self.url else None
        )

    def refusal(self, window: WindowRow) -> str | None:
        """Why none of them serves this window."""
        if window.profile is None:
            return None if self.sandbox else "a private sandbox; add `--rpc sandbox`"
        if self.url or (self.profile and self.profile.chain_id == window.profile["chain_id"]):
            return None
        return f"on {window.network}; give `--rpc` a node of that network"

    def _recording_path(self, sha256: str) -> Path:
        # The hash is untrusted text, so it becomes part of a path only if it has the form of a hash.
        kept = [
            kept_path(home.recordings, sha256) for home in self._homes if re.fullmatch("[0-9a-f]{64}", sha256)
        ]
        for path in filter(None, (self._given.get(sha256), *kept)):
            if path.is_file():
                return path
        raise InputError(f"played on the recording {clean(sha256[:12])}; give its file with `--recording`")

    def check_recording(self, window: WindowRow, audit: Audit) -> None:
        """A window must say of its recording what the file says, since that decides how it counts."""
        if window.recording is None:
            return
        file = RecordingFile.read(self._recording_path(window.recording["sha256"]))
        shared = window.market_kind == "shared" and window.rules.get("fills") == "mined"
        expected = {
            "recording": file.public(),
            "market_kind": "shared" if shared else file.kind,
            "network": file.network,
        }
        for key, value in expected.items():
            audit.expect(
                f"window {window.window_id}", f"`{key}`", getattr(window, key), value, "its file gives"
            )

    @asynccontextmanager
    async def open(self, window: WindowRow) -> AsyncIterator[tuple[Network, Advance]]:
        if window.profile is not None:
            # A stored profile is untrusted. Only its addresses are used, never its URLs or variable names.
            profile = self.profile or Profile.model_validate(window.profile).with_rpc(urls=[self.url])

            async def stay(fill: FillRow) -> None:
                """Do nothing: an outside node does not need to be advanced to the fill's block."""

            async with Network(profile) as network:
                yield network, stay
            return
        async with self.sandbox_of(window) as sandbox, Network(sandbox.profile) as network:
            yield network, lambda fill: sandbox.advance(min(int(fill.time.timestamp()), _latest(window)))

    def sandbox_of(self, window: WindowRow) -> Sandbox:
        """The window's private sandbox, before its opening."""
        version, opens_at = window.sandbox_version or 1, int(window.planned_at.timestamp())
        market = private_market(window, self._recording_path)
        return Sandbox(market, opens_at, version=version, mask=mask_of(window))


def _latest(window: WindowRow) -> int:
    """A Unix time after all of a window's fills. A forged time must not have a sandbox mine without end."""
    rules = Rules.model_validate(window.rules)
    return int((window.planned_at + 2 * (rules.duration + rules.research_time)).timestamp())


async def check_fills(connection: DuckDBPyConnection, audit: Audit, nodes: Nodes) -> None:
    audit.fills = []
    for window in select(connection, WindowRow):
        with audit.reading(f"window {window.window_id}"):
            await _check_window(connection, audit, nodes, window, audit.fills)
    if audit.fills and all(fill.ok is None for fill in audit.fills):
        audit.fail("the node", f"no fill could be checked against it: {audit.fills[0].note}")


async def _check_window(
    connection: DuckDBPyConnection, audit: Audit, nodes: Nodes, window: WindowRow, done: list[Rechecked]
) -> None:
    fills = select(connection, FillRow, window_id=window.window_id)
    fills.sort(key=lambda fill: (fill.block, fill.run_id, fill.number))
    wallets = {run.run_id: run.wallet for run in select(connection, RunRow, window_id=window.window_id)}
    checked, refusal = 0, nodes.refusal(window)
    if window.market_kind == "shared" and audit.only_run:
        refusal = "its chain holds the other runs' fills too; verify the dataset or the home"
    if fills and not refusal:
        try:
            nodes.check_recording(window, audit)
            if window.rules.get("fills") == "mined":
                sent = SentFills(connection, window.window_id)
                async with nodes.sandbox_of(window) as sandbox:
                    done += [one async for one in mine_again(sandbox, sent, wallets, _latest(window), audit)]
                return
            async with nodes.open(window) as (network, advance):
                spent: Counter[tuple[str, str]] = Counter()
                for fill in fills:
                    await advance(fill)
                    check = _FillCheck(network, audit, fill)
                    done.append(await check.run(wallets[fill.run_id], spent[fill.run_id, fill.token]))
                    spent[fill.run_id, fill.token] += fill.amount_in * (fill.action != "sell")
                    checked += 1
        except (ChainError, InputError) as error:
            refusal = str(error)
    done += [Rechecked(fill.order_id, fill.block, "none", None, refusal) for fill in fills[checked:]]


class _FillCheck:
    def __init__(self, network: Network, audit: Audit, fill: FillRow) -> None:
        self._network, self._audit, self._fill = network, audit, fill
        self._ok = True

    async def run(self, wallet: str, spent_wei: int) -> Rechecked:
        """`spent_wei` is what the run had paid for this token before, and so put into its pools."""
        fill, note = self._fill, None
        check: FillCheck = "block_hash"
        block = await self._network.block(fill.block)
        if self._expect("`block_hash`", fill.block_hash, block.hash, f"the node's block {fill.block} has"):
            try:
                if fill.action == "close_position":
                    note = "a position's amounts are accrued from its pool's swaps, not simulated"
                elif fill.request:
                    await self._simulate(wallet, block)
                    check = "simulated"
                else:
                    note = "it was never simulated"
            except MarketOutageError as error:
                note = str(error)
            if note and fill.status == "filled" and not fill.position:
                unpriced = await self._compare_price(spent_wei)
                check, note = ("block_hash", f"{note}; {unpriced}") if unpriced else ("pool_logs", note)
        return Rechecked(fill.order_id, fill.block, check, self._ok, note)

    def _expect(self, what: str, found: object, expected: object, because: str) -> bool:
        subject, what = f"run {self._fill.run_id}", f"fill {self._fill.order_id}: {what}"
        self._ok &= (same := self._audit.expect(subject, what, found, expected, because))
        return same

    async def _simulate(self, wallet: str, block: Block) -> None:
        fill, request = self._fill, self._fill.request
        again = await replay(self._network, request, block)
        for key, value in again._asdict().items():
            self._expect(f"`{key}`", getattr(fill, key), value, "simulating it again gives")
        # Check that the request is for this fill, because another trade's request would also replay.
        sent = request["transactions"][: len(fill.transactions)]
        asked = {"token": request["token"], "transactions": sent}
        for key, value in asked.items():
            self._expect(f"`{key}`", getattr(fill, key), value, "its request has")
        self._expect(
            "its side", "sell" if fill.action == "sell" else "buy", request["side"], "its request has"
        )
        self._expect("the wallet of its request", request["wallet"], wallet, "the run's is")
        if fill.gas_wei < (least := again.gas_used * block.base_fee_wei):
            self._expect("`gas_wei`", fill.gas_wei, least, "at the block's base fee it is at least")

    async def _compare_price(self, spent_wei: int) -> str | None:
        """Check that a fill is no better than its pools' last price. Returns why, if that is unknown."""
        fill, most = self._fill, Fraction(self._fill.amount_in)
        route = Route.from_json(fill.route)
        if not route.hops:
            return "an aggregator's pools are not known"
        for hop in route.hops:
            try:
                price = await self._last_price(hop.pool)
            except MarketOutageError as error:
                return f"its pools' logs could not be read: {error}"
            if not price:
                return f"the logs of {hop.pool.id} give no price"
            most *= price if hop.asset_in == hop.pool.token0 else 1 / price
        # The run's own buys, which the chain never saw, can have raised the price by what they paid.
        limit = int(most * (1 + MARGIN)) + spent_wei * (fill.action == "sell")
        if fill.amount_out > limit:
            if any(pool.hooks != ETH for pool in route.pools):
                return "it beats the logs' price, but a hook may set its own"
            self._expect("`amount_out`", fill.amount_out, limit, "its pools' last price allows at most")
        return None

    async def _last_price(self, pool: Pool) -> Fraction | None:
        last = self._fill.block
        for blocks in LOOK_BACK:
            first = max(self._fill.block - blocks, pool.created_block)
            events = await scan_pool(self._network, pool, first, last) if first <= last else []
            if prices := [event.price for event in events if event.price]:
                return prices[-1]
            last = first - 1
        return None
