"""Quotes, fills and marks for paper wallets, each by a simulation on one block."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from chain.aggregators import Aggregators
from chain.errors import MarketOutageError, NoRouteError
from chain.gathering import gather_list
from chain.memo import Memo
from chain.network import Network
from chain.reads import balance_of
from chain.routes import RouteFinder
from chain.scan import PoolSource
from chain.simulate import fills, impact, landing
from chain.simulate.attempt import NOT_HELD, Attempt, AttemptOptions, BlockContext, attempt, buying
from chain.simulate.inspection import inspect
from chain.simulate.liquidation import Liquidation
from chain.simulate.runner import Runner
from chain.simulate.script import APPROVAL_GAS, FUNDS_WEI, SWAP_GAS
from chain.simulate.shared import shared_state
from chain.simulate.storage import Storage
from chain.trades import Inspection, Route, Trade, TradeOutcome, Valuation
from chain.values import Address, Block
from chain.venues.values import MILLION
from chain.wallet import Wallet

_BLOCKS_KEPT = 8
_CHECKPOINTS_KEPT = 80_000
"""More than the holdings of 10,000 books. With fewer, each round of marks would follow every log again."""
_BOOKS_AT_ONCE = 200
"""Books valued at one time: enough to fill several batches of calls. More would only use more memory."""
_BOOKS_IN_A_STEP = 16
"""Books begun in one step of the event loop. The node then works on the first while we prepare the next."""


class Simulator:
    """It lends a wallet ETH that it lacks, and reports amounts and gas. Any method may raise an outage."""

    def __init__(
        self, network: Network, pools: PoolSource, *, aggregators: bool | Aggregators = True
    ) -> None:
        """`aggregators` says whether to ask the profile's, or is another source of offers."""
        self._network, self._pools = network, pools
        if not isinstance(aggregators, Aggregators):
            profile = network.profile
            aggregators = Aggregators(profile.chain_id, profile.aggregators if aggregators else ())
        self.aggregators = aggregators
        self._lasting, self._checkpoints = Memo(10_000), Memo(_CHECKPOINTS_KEPT)
        self._contexts = Memo(_BLOCKS_KEPT)

    def context(self, block: Block) -> BlockContext:
        """The pools at a block, and the runner that takes any wallet's calls to it."""
        context: BlockContext | None = self._contexts.peek(block)
        if context is None:
            finder = RouteFinder(self._network, self._pools, block, self._lasting, self._checkpoints)
            runner = Runner(self._network, block, Memo())
            context = BlockContext(finder, runner, Storage(finder, runner, self._lasting))
        self._contexts.put(block, context)
        return context

    async def quote(self, wallet: Wallet, trade: Trade, block: Block, *, rough: bool = False) -> TradeOutcome:
        """The trade on its best route, with no minimum. If every route reverts, that revert.

        Only a fill has `unmoved_out`, which takes a second simulation. A `rough` quote has amounts and gas
        but no costs and no test sale, and its wallet cannot trade that token again.
        """
        context = self.context(block)
        routes = [buying(trade, route) for route in await context.finder.routes(trade.token)]
        outcomes = await gather_list(
            *(self._trade(context, wallet, trade, route, 0, rough=rough) for route in routes)
        )
        if not any(outcome.status == "filled" for outcome, _ in outcomes):
            # A revert on our own route stands, unless an aggregator's offer fills in simulation.
            with contextlib.suppress(*(NoRouteError, MarketOutageError) if outcomes else ()):
                route = await self._offer(wallet, trade)
                offered = await self._trade(context, wallet, trade, route, 0)
                outcomes += [offered] if offered[1] or not outcomes else []
        outcome, tried = max(outcomes, key=lambda pair: _rank_key(trade, pair[0]))
        return await self._finished(context, wallet, outcome, tried)

    async def fill(
        self, wallet: Wallet, trade: Trade, route: Route, min_out: int, block: Block, *, lands_at: int = 0
    ) -> TradeOutcome:
        """Simulate the quoted route. A trade that was quoted on a curve still goes there after graduation.

        `lands_at` is the Unix time at which the order lands, which may be seconds after the latest block.
        """
        context = self.context(block)
        terms = trade.amount_in, _sold_before(wallet, trade)
        if (offer := route.offer) and (
            (offer.amount_in, offer.sold_before) != terms or not offer.transaction
        ):
            route = await self._offer(wallet, trade)
        outcome, tried = await self._trade(context, wallet, trade, route, min_out, unmoved_too=True)
        if tried and tried.undoable_wei:
            outcome = replace(outcome, costs={**outcome.costs, "undoable_wei": str(tried.undoable_wei)})
        late_s = lands_at - block.time
        outcome, later = await asyncio.gather(
            self._finished(context, wallet, outcome, tried),
            landing.at_landing(context, wallet, tried, min_out, late_s),
        )
        return landing.landed(outcome, later, trade.token, late_s) if later else outcome

    async def balance(self, wallet: Wallet, token: Address, block: Block) -> int:
        """The token's `balanceOf`, which a rebase or a reflection may have moved since the last fill."""
        holding = wallet.holdings.get(token, NOT_HELD)
        if not holding.slots:
            return holding.amount
        finder, _, storage = self.context(block)
        # A reflecting token has paid the wallet a share of its own taxes, which its shared words record.
        shared = await shared_state(finder, wallet, token)
        return await storage.read_simulated(
            balance_of(token, wallet.address), (*shared.slots, *holding.slots)
        )

    def liquidation(self, block: Block, *, halvings: int, packed: bool = False) -> Liquidation:
        return Liquidation(self.context(block), self._offer, halvings=halvings, packed=packed)

    async def liquidate(
        self,
        books: Sequence[tuple[Wallet, Mapping[Address, int]]],
        block: Block,
        *,
        unmoved: bool = False,
        halvings: int = 7,
        interim: bool = False,
    ) -> list[tuple[Valuation, ...] | MarketOutageError]:
        """The valuations of each book's holdings, or the outage that prevented them.

        No call holds two books. With `interim`, a large book's sales may share one, which overstates gas.
        """
        liquidation = self.liquidation(block, halvings=halvings, packed=interim)
        room = asyncio.Semaphore(_BOOKS_AT_ONCE)

        async def value(
            at: int, wallet: Wallet, book: Mapping[Address, int]
        ) -> tuple[Valuation, ...] | MarketOutageError:
            for _ in range(min(at, _BOOKS_AT_ONCE) // _BOOKS_IN_A_STEP):
                await asyncio.sleep(0)
            try:
                async with room:
                    return await liquidation.value(wallet, book, unmoved=unmoved)
            except MarketOutageError as outage:
                return outage

        await liquidation.read_ahead(books)
        return await asyncio.gather(*(value(at, *one) for at, one in enumerate(books)))

    async def gas_reserve_wei(self, block: Block) -> int:
        """The most that one swap and its two approvals can cost."""
        gas_wei = (SWAP_GAS + 2 * APPROVAL_GAS) * block.base_fee_wei
        return gas_wei + await self.context(block).runner.l1_ceiling_wei()

    async def inspect(self, token: Address, block: Block) -> Inspection:
        """A tiny buy on our own routes, and its sale ten minutes later if the node can simulate that."""
        context = self.context(block)
        return await context.finder.memo.get(("inspection", token), lambda: inspect(context, token))

    async def _offer(self, wallet: Wallet, trade: Trade) -> Route:
        """A sale that follows others keeps the share that it would add to one sale of them all."""
        offer = await self.aggregators.offer(wallet.address, trade)
        if not (sold := _sold_before(wallet, trade)):
            return Route(offer=offer)

        async def claimed(amount: int) -> int:
            return (
                await self.aggregators.offer(wallet.address, Trade("sell", trade.token, amount))
            ).amount_out

        added = await claimed(sold + trade.amount_in) - await claimed(sold)
        kept = max(0, min(MILLION, added * MILLION // max(1, offer.amount_out)))
        return Route(offer=replace(offer, sold_before=sold, kept=kept))

    async def _trade(
        self,
        context: BlockContext,
        wallet: Wallet,
        trade: Trade,
        route: Route,
        min_out: int,
        *,
        unmoved_too: bool = False,
        rough: bool = False,
    ) -> tuple[TradeOutcome, Attempt | None]:
        if trade.side == "buy" and trade.amount_in > FUNDS_WEI // 8:
            raise NoRouteError("there is not that much ETH")
        unheld = trade.side == "sell" and fills.lost(wallet.holdings.get(trade.token, NOT_HELD))
        if unheld or (route.offer and not route.offer.transaction):
            return await fills.unsimulated(context, wallet, trade, route, min_out), None
        # The outcome needs the pools' states. Asking now puts those reads in the simulation's batch.
        work = [attempt(context, wallet, trade, route, AttemptOptions(min_out, kept=True, rough=rough))]
        moved = {move.pool for move in wallet.moves} & {pool.id for pool in route.pools}
        if unmoved_too and (moved or (route.offer and route.offer.sold_before)):
            work.append(attempt(context, wallet.without_impact(), trade, route, AttemptOptions()))
        (tried, *unmoved), _ = await asyncio.gather(
            gather_list(*work), gather_list(*map(context.finder.state, route.pools))
        )
        plain = unmoved[0] if unmoved else tried
        outcome = await fills.outcome_of(context, wallet, tried)
        if unmoved_too and not plain.reason:
            outcome = replace(outcome, unmoved_out=plain.received)
        return outcome, tried

    async def _finished(
        self, context: BlockContext, wallet: Wallet, outcome: TradeOutcome, tried: Attempt | None
    ) -> TradeOutcome:
        """An attempt's outcome, once its own wallet has made a test sale of all that it leaves."""
        if not tried or tried.rough or not (outcome.amount_out and outcome.checked and outcome.held_after):
            return outcome
        trade, route = tried.trade, tried.route
        way_out: Route | None = buying(trade, route).reversed()
        if route.offer and trade.side == "sell":
            # The aggregator's pools cannot be moved, so the carried sale would pay more whatever the token.
            return outcome
        if route.offer:
            way_out = None
            with contextlib.suppress(NoRouteError):
                offered = await self._offer(wallet, Trade("sell", trade.token, outcome.held_after))
                way_out = offered if offered.offer and offered.offer.transaction else None
        found = await fills.check_storage(context, wallet, tried, way_out, outcome)
        judged = fills.judged(outcome, trade.token, found)
        # A sale's own proceeds came before what it wrote, so only the rest of the holding is in doubt.
        return judged if trade.side == "buy" else replace(outcome, wallet=judged.wallet)


def _sold_before(wallet: Wallet, trade: Trade) -> int:
    return impact.sold_so_far(wallet, trade.token) if trade.side == "sell" else 0


def _rank_key(trade: Trade, outcome: TradeOutcome) -> tuple[bool, Fraction]:
    """Orders routes by what they bring after gas."""
    if outcome.status != "filled":
        return False, Fraction(0)
    if trade.side == "sell":
        return True, Fraction(outcome.amount_out - outcome.gas_wei)
    return True, Fraction(outcome.amount_out, trade.amount_in + outcome.gas_wei)
