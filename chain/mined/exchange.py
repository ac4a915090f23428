"""Quotes, fills, positions and marks by real transactions, in place of the paper simulators."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Self, TypeVar

from chain.errors import MarketOutageError, NoRouteError
from chain.mined import marks, positions
from chain.mined.trader import MinedAmounts, QuotedWallet, Trader
from chain.network import Network
from chain.positions import Bound, Portfolio, PortfolioValue, Position, PositionError, PositionTerms
from chain.positions.opening import choose_pool
from chain.positions.values import ClosedPosition, OpenedPosition
from chain.sandbox import Sandbox
from chain.scan import PoolSource
from chain.simulate import Simulator
from chain.trades import Route, Trade, TradeOutcome
from chain.values import Address, Block, Transaction
from chain.wallet import Wallet

_Result = TypeVar("_Result")
_LARGEST_BUY_WEI = 2**93


class MinedExchange:
    """Each method mines on the head, measures, and undoes it all. Only `send` changes the chain.

    So a fill can be stored before it is sent, and the chain is a function of its script and the stored fills.
    A `block` argument is where routes are looked up. `now` gives the Unix time of the blocks that are mined.
    """

    def __init__(
        self, sandbox: Sandbox, simulator: Simulator, pools: PoolSource, now: Callable[[], int]
    ) -> None:
        """`simulator` finds routes, and says which tokens take positions. It values nothing here."""
        self.sandbox, self._simulator, self._pools, self._now = sandbox, simulator, pools, now
        self._node = Network(sandbox.profile.with_rpc(urls=[sandbox.node_url]))

    async def __aenter__(self) -> Self:
        await self._node.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._node.__aexit__(*error)

    async def quote(self, wallet: Wallet, trade: Trade, block: Block, *, rough: bool = False) -> TradeOutcome:
        """The trade on the route that brings most after gas, with no minimum. No quote is `rough`."""
        routes = await self._simulator.context(block).finder.routes(trade.token)
        if not routes:
            raise NoRouteError("no pool trades this token")
        if trade.side == "buy" and trade.amount_in > _LARGEST_BUY_WEI:
            raise NoRouteError("there is not that much ETH")
        if trade.side == "sell":
            sales = [await self.fill(wallet, trade, route.reversed(), 0, block) for route in routes]
            return max(sales, key=lambda one: (one.status == "filled", one.amount_out - one.gas_wei))
        buys = [await self.fill(wallet, trade, route, 0, block) for route in routes]
        return max(buys, key=lambda one: Fraction(one.amount_out, trade.amount_in + one.gas_wei))

    async def fill(
        self, wallet: Wallet, trade: Trade, route: Route, min_out: int, block: Block, *, lands_at: int = 0
    ) -> TradeOutcome:
        """What the route's transactions do now, whatever `lands_at` says. `send` makes them last."""
        outcome = await self._tried(wallet, lambda trader: trader.swap(trade, route, min_out))
        partial = outcome.status == "filled" and outcome.amount_in < trade.amount_in
        return replace(outcome, flags=("partial",) * partial)

    async def balance(self, wallet: Wallet, token: Address, block: Block) -> int:
        """The token's `balanceOf`."""
        return await self._tried(wallet, lambda trader: trader.balance(token))

    async def plan(
        self,
        wallet: Wallet,
        token: Address,
        wei: int,
        block: Block,
        *,
        pool_id: str | None = None,
        lower: Bound | None = None,
        upper: Bound | None = None,
    ) -> PositionTerms:
        """Fix a position's pool, ticks and swap. Raises PositionError where the rules allow none."""
        pools = [pool for pool in await self._pools.pools_of(token, block) if pool_id in (None, pool.id)]
        pool = await choose_pool(self._simulator.context(block), pools, token, ranged=bool(lower or upper))
        if self.sandbox.plays_recording and not pool.tick_spacing:
            raise PositionError("a recording sets a V2 pair's reserves, so a mined deposit would not be kept")
        seen = await self._simulator.inspect(token, block)
        if not seen.sellable or seen.buy_tax_bps or seen.sell_tax_bps:
            raise PositionError("the token takes a tax, or a test sale of it fails")
        return await self._tried(wallet, lambda _: positions.plan(self._node, pool, token, wei, lower, upper))

    async def open(
        self,
        wallet: Wallet,
        held: Sequence[Position],
        terms: PositionTerms,
        min_tokens: int,
        cap: Fraction,
        block: Block,
    ) -> OpenedPosition:
        """Raises PositionError if, with those `held`, it would pass `cap` of others' active liquidity."""
        state = await self._simulator.context(block).finder.state(terms.pool)
        opened = await self._tried(
            wallet,
            lambda trader: positions.open_position(self._node, trader, terms, min_tokens, block.number),
        )
        if opened.position and state:
            own = [one for one in held if one.pool.id == terms.pool.id]
            in_range = [one for one in own if one.tick_lower <= state.tick < one.tick_upper]
            others = state.liquidity - sum(one.liquidity for one in in_range if one.block < block.number)
            if opened.position.liquidity + sum(one.liquidity for one in own) > cap * others:
                raise PositionError("that is past your share of the pool's active liquidity")
        return opened

    async def close(
        self, wallet: Wallet, held: Sequence[Position], position: Position, block: Block
    ) -> ClosedPosition:
        return await self._tried(
            wallet, lambda trader: positions.close_position(self._node, trader, position)
        )

    async def liquidate(
        self,
        portfolios: Sequence[Portfolio],
        block: Block,
        *,
        unmoved: bool,
        halvings: int,
        interim: bool = False,
    ) -> list[PortfolioValue | MarketOutageError]:
        """Each portfolio as if it alone sold. Mined pools have really moved, so nothing is `unmoved`."""
        return [await self._value(portfolio, block, halvings) for portfolio in portfolios]

    async def _value(self, portfolio: Portfolio, block: Block, halvings: int) -> PortfolioValue:
        if not (portfolio.holdings or portfolio.positions):
            return PortfolioValue()
        finder = self._simulator.context(block).finder
        tokens = {*portfolio.holdings, *(one.token for one in portfolio.positions.values())}
        ways_out = {token: [one.reversed() for one in await finder.routes(token)] for token in sorted(tokens)}
        halted = [
            route
            for routes in ways_out.values()
            for route in routes
            if (state := await finder.state(route.pools[0])) and state.phase == "halted"
        ]

        async def sell(trader: Trader) -> PortfolioValue:
            opened = {route: await marks.graduated(self._node, trader, route) for route in halted}
            ways = {token: [opened.get(one, one) for one in routes] for token, routes in ways_out.items()}
            return await marks.sell_everything(self._node, trader, portfolio, ways, halvings)

        return await self._tried(portfolio.wallet, sell)

    async def _tried(self, wallet: Wallet, work: Callable[[Trader], Awaitable[_Result]]) -> _Result:
        async def undone() -> _Result:
            async with self.sandbox.sending(self._now()) as sender, sender.undone():
                trader = Trader(sender, self.sandbox.profile, wallet)
                for transaction in wallet.pending if isinstance(wallet, QuotedWallet) else ():
                    await trader.send(transaction)
                return await work(trader)

        # A caller that is cancelled between two calls to the node must not leave a block behind.
        return await asyncio.shield(undone())


async def send(
    sandbox: Sandbox, wallet: Address, token: Address, transactions: Sequence[Transaction], unix_time: int
) -> MinedAmounts:
    """Mine a fill's transactions for good, after all that the market does up to `unix_time`."""
    async with sandbox.sending(unix_time) as sender:
        trader = Trader(sender, sandbox.profile, Wallet(wallet))
        held = await trader.balance(token)
        for transaction in transactions:
            await trader.send(transaction)
        return await trader.amounts(token, held, 0)
