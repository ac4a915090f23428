"""Gives one fill or closing mark the strongest check that a node allows."""

from collections import Counter
from datetime import datetime
from fractions import Fraction

from chain.errors import MarketOutageError, ProofError
from chain.network import Network
from chain.proofs.inputs import PoolLogs, no_offers
from chain.scan import PoolHistory, scan_pool
from chain.simulate import Simulator, replay
from chain.simulate.methods import CALL, SIMULATE
from chain.simulate.script import SIMULATION_VERSION
from chain.trades import Route
from chain.values import ETH, Block, Pool
from referee.store.tables import FillRow, WindowRow
from referee.verify.audit import Audit, FillCheck, Rechecked, SubjectCheck
from referee.window.rebuilding import Difference, MarkToRebuild, ToRebuild

MARGIN = Fraction(5, 100)
"""How much better than the pools' last price a fill may be: some tokens pay holders a share of each swap."""
LOOK_BACK = (100, 10_000, 1_000_000)
"""In blocks, for a pool's last price."""
_ACCESS_LISTS = "eth_createAccessList"
_EARLIER = "another version of the simulation made it, so it was not rebuilt"


class NodeCheck:
    """One window's fills, in the order of their blocks, and then its closing marks."""

    def __init__(self, network: Network, pools: PoolHistory, audit: Audit, window: WindowRow) -> None:
        self._network, self._pools, self._audit = network, pools, audit
        self._rebuilds, self._private = window.simulation == SIMULATION_VERSION, window.profile is None
        self._spent: Counter[tuple[str, str]] = Counter()
        self._method = SIMULATE
        self._last: Block | None = None

    async def fill(self, fill: FillRow, wallet: str, result: ToRebuild | None) -> Rechecked:
        spent_wei = self._spent[fill.run_id, fill.token]
        self._spent[fill.run_id, fill.token] += fill.amount_in * (fill.action != "sell")
        self._method = fill.request.get("method", self._method)
        if result is None:
            return Rechecked(fill.order_id, fill.block, "none", False, "its run's rows cannot be read")
        block = await self._network.block(fill.block)
        found = await self._check(fill.order_id, result, block)
        if found.ok is not None:
            return found
        weaker = _StoredRequestCheck(self._network, self._audit, fill)
        return await weaker.run(block, wallet, spent_wei, found.note or "")

    async def mark(self, mark: MarkToRebuild, closes_at: datetime | None) -> Rechecked:
        """Its block must be the last one by `closes_at`, where the window has such a time."""
        network, run_id = self._network, mark.row.run_id
        block = await network.block(mark.row.block or 0)
        if closes_at:
            self._last = self._last or await network.block_at(closes_at.timestamp())
            what, because = f"{mark.label}: `block`", "the node's last block by the close is"
            if not self._audit.expect(f"run {run_id}", what, block.number, self._last.number, because):
                return Rechecked(run_id, block.number, "block_hash", False)
        return await self._check(run_id, mark, block)

    async def _check(self, name: str, result: ToRebuild, block: Block) -> Rechecked:
        audit, row = self._audit, result.row
        run, because = SubjectCheck(audit, f"run {row.run_id}"), f"the node's block {block.number} has"
        same_block = run.expect(f"{result.label}: `block_hash`", row.block_hash, block.hash, because)
        if not (same_block and audit.expect_landing(row.run_id, result.subject, block)):
            return Rechecked(name, block.number, "block_hash", False)
        proved = (row.run_id, result.subject) in audit.proved
        # A private sandbox has all of its state, so working the result out there checks a proof's inputs too.
        if proved and not self._private:
            return await self._check_logs(name, result, block)
        if not self._rebuilds:
            return Rechecked(name, block.number, "block_hash", None, _EARLIER)
        try:
            found = await self._rebuild(result, block)
        except MarketOutageError as error:
            return Rechecked(name, block.number, "block_hash", None, str(error))
        except ProofError:
            return Rechecked(name, block.number, "block_hash", None, "it needs an aggregator's offer")
        if found:
            run.expect(f"{result.label}: `{found.where}`", *found[1:], "working it out again gives")
        return Rechecked(name, block.number, "proved" if proved else "simulated", not found)

    async def _check_logs(self, name: str, result: ToRebuild, block: Block) -> Rechecked:
        """No state root covers the events that a proof was given, and they decide a run's own impact."""
        for given in self._audit.proved[result.row.run_id, result.subject]:
            pool, since = given.pool, given.since_block
            try:
                events = await scan_pool(self._network, pool, since + 1, block.number)
            except MarketOutageError as error:
                return Rechecked(name, block.number, "proved", True, f"its logs stay on trust: {error}")
            if PoolLogs.of(pool, since, events) != given:
                said = f"its proof's events of {pool.id} after block {since} are not the node's"
                self._audit.fail(f"run {result.row.run_id}", f"{result.label}: {said}")
                return Rechecked(name, block.number, "pool_logs", False)
        return Rechecked(name, block.number, "proved", True)

    async def _rebuild(self, result: ToRebuild, block: Block) -> Difference | None:
        """This node may serve methods that the window's node lacked, and they change the requests."""
        if self._method == SIMULATE and not await self._network.supports(SIMULATE):
            raise MarketOutageError(f"it was made by {SIMULATE}, which this node lacks")
        first = None
        for unused in (set(), {_ACCESS_LISTS}):
            network = self._network.without(unused | ({SIMULATE} if self._method == CALL else set()))
            simulator = Simulator(network, self._pools, aggregators=no_offers(network.profile))
            if not (found := await result.difference(simulator, self._pools, block)):
                return None
            first = first or found
        return first


class _StoredRequestCheck:
    """The weaker checks, for a fill whose request could not be rebuilt."""

    def __init__(self, network: Network, audit: Audit, fill: FillRow) -> None:
        self._network, self._audit, self._fill = network, audit, fill
        self._ok = True

    async def run(self, block: Block, wallet: str, spent_wei: int, note: str) -> Rechecked:
        """`spent_wei` is what the run had paid for this token before, and so put into its pools."""
        fill = self._fill
        check: FillCheck = "block_hash"
        if fill.request and fill.action != "close_position":
            try:
                await self._simulate(wallet, block)
                return Rechecked(fill.order_id, fill.block, "simulated", self._ok, note)
            except MarketOutageError as error:
                note = str(error)
        if fill.status == "filled" and not fill.position:
            unpriced = await self._compare_price(spent_wei)
            check, note = ("block_hash", f"{note}; {unpriced}") if unpriced else ("pool_logs", note)
        return Rechecked(fill.order_id, fill.block, check, self._ok, note)

    def _expect(self, what: str, found: object, expected: object, because: str) -> None:
        subject, what = f"run {self._fill.run_id}", f"fill {self._fill.order_id}: {what}"
        self._ok &= self._audit.expect(subject, what, found, expected, because)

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
        side = "sell" if fill.action == "sell" else "buy"
        self._expect("its side", side, request["side"], "its request has")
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
