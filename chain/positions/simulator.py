"""Plans, opens and closes positions, and values whole books that may hold some."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from chain.errors import MarketOutageError
from chain.positions import closing, opening
from chain.positions.position import Position
from chain.positions.values import Bound, ClosedPosition, OpenedPosition, PositionTerms, PositionWorth
from chain.positions.wallets import with_positions
from chain.scan import PoolHistory
from chain.simulate import Simulator
from chain.trades import Valuation
from chain.values import Address, Block
from chain.wallet import Wallet

_NOTICED_SHARE = Fraction(2, 10_000)
"""Of a pool's active liquidity. A smaller position changes what others trade by under 2 basis points."""


class Portfolio(NamedTuple):
    """A wallet's holdings and positions, without its ETH. The caller chooses the positions' keys."""

    wallet: Wallet
    holdings: Mapping[Address, int]
    positions: Mapping[str, Position]


class PortfolioValue(NamedTuple):
    holdings: tuple[Valuation, ...] = ()
    positions: Mapping[str, PositionWorth] = {}


class PositionSimulator:
    """Simulates liquidity positions. Every method may raise an outage."""

    def __init__(self, simulator: Simulator, pools: PoolHistory, *, own_impact: bool = True) -> None:
        """`own_impact` has no effect: a wallet's moves say which of its trades the pools have met."""
        self._simulator, self._pools = simulator, pools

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
        """Fix the pool, the ticks and the swap. Raises PositionError for a pool that cannot be valued."""
        context = self._simulator.context(block)
        pools = [pool for pool in await self._pools.pools_of(token, block) if pool_id in (None, pool.id)]
        pool = await opening.choose_pool(context, pools, token, ranged=bool(lower or upper))
        return await opening.plan(context, wallet, pool, token, wei, lower, upper)

    async def open(
        self,
        wallet: Wallet,
        held: Sequence[Position],
        terms: PositionTerms,
        min_tokens: int,
        cap: Fraction,
        block: Block,
    ) -> OpenedPosition:
        """Raises PositionError if, with those `held`, it would pass `cap` of the pool's active liquidity."""
        state = await self._simulator.context(block).finder.state(terms.pool)
        depth = state.liquidity if state else 0
        own = sum(position.liquidity for position in held if position.pool.id == terms.pool.id)
        opened = await opening.open_position(
            self._simulator, with_positions(wallet, held), terms, min_tokens, cap * depth - own, block
        )
        if not opened.position or own + opened.position.liquidity <= _NOTICED_SHARE * depth:
            return opened
        flags = (*opened.outcome.flags, "position_deepens_pool")
        return opened._replace(outcome=replace(opened.outcome, flags=flags))

    async def close(
        self, wallet: Wallet, held: Sequence[Position], position: Position, block: Block
    ) -> ClosedPosition:
        """Withdraw one of the positions `held`."""
        return await closing.withdraw(self._simulator.context(block), with_positions(wallet, held), position)

    async def liquidate(
        self,
        portfolios: Sequence[Portfolio],
        block: Block,
        *,
        unmoved: bool,
        halvings: int,
        interim: bool = False,
    ) -> list[PortfolioValue | MarketOutageError]:
        """Withdraw each portfolio's positions, then sell all its tokens at full size."""
        withdrawn = await asyncio.gather(*(self._withdraw(portfolio, block) for portfolio in portfolios))
        books = [one[:2] for one in withdrawn if not isinstance(one, MarketOutageError)]
        sales = iter(
            await self._simulator.liquidate(books, block, unmoved=unmoved, halvings=halvings, interim=interim)
        )
        found: list[PortfolioValue | MarketOutageError] = []
        for portfolio, one in zip(portfolios, withdrawn, strict=True):
            if isinstance(one, MarketOutageError):
                found.append(one)
            elif isinstance(sold := next(sales), MarketOutageError):
                found.append(sold)
            else:
                found.append(_apportion(portfolio, one[1], one[2], sold))
        return found

    async def _withdraw(
        self, portfolio: Portfolio, block: Block
    ) -> tuple[Wallet, dict[Address, int], dict[str, ClosedPosition]] | MarketOutageError:
        wallet, holdings, closed = portfolio.wallet, dict(portfolio.holdings), {}
        held = dict(portfolio.positions)
        for name, position in portfolio.positions.items():
            try:
                closed[name] = one = await self.close(wallet, list(held.values()), position, block)
            except MarketOutageError as outage:
                return outage
            wallet = one.outcome.wallet
            if one.outcome.status == "filled":
                del held[name]
            if tokens := _tokens_of(one):
                holdings[position.token] = holdings.get(position.token, 0) + tokens
        return wallet, holdings, closed


def _tokens_of(closed: ClosedPosition) -> int:
    return closed.outcome.held_after - closed.outcome.held_before


def _apportion(
    portfolio: Portfolio,
    totals: Mapping[Address, int],
    closed: Mapping[str, ClosedPosition],
    sold: Sequence[Valuation],
) -> PortfolioValue:
    """A token's one sale is shared, by amount, among the holding and the positions that it came from."""
    if not closed:
        return PortfolioValue(tuple(sold))
    sales = {one.token: one for one in sold}

    def part(token: Address, amount: int) -> Valuation:
        if not amount:
            return Valuation(token, 0, unmoved_wei=0)
        sale, total = sales[token], totals[token]
        return replace(
            sale,
            amount=sale.amount * amount // total,
            sold=sale.sold * amount // total,
            value_wei=sale.value_wei * amount // total,
            unmoved_wei=sale.unmoved_wei and sale.unmoved_wei * amount // total,
            undoable_wei=sale.undoable_wei * amount // total,
        )

    worths = {}
    for name, one in closed.items():
        out, sale = one.outcome, part(portfolio.positions[name].token, _tokens_of(one))
        net = out.amount_out - out.gas_wei
        worths[name] = PositionWorth(
            max(0, net + sale.value_wei),
            None if sale.unmoved_wei is None else max(0, net + sale.unmoved_wei),
            out.checked and sale.checked,
            out.amount_out,
            _tokens_of(one),
            one.fees_wei,
            f"cannot be withdrawn: {out.reason}" if out.reason else out.unchecked_reason or sale.note,
            sale.undoable_wei,
        )
    return PortfolioValue(tuple(part(token, amount) for token, amount in portfolio.holdings.items()), worths)
