"""Values books by simulating the sale of everything in them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from chain.abi import calldata
from chain.errors import MarketOutageError, NoRouteError
from chain.gathering import gather_list
from chain.memo import Memoized
from chain.reads import balance_of
from chain.simulate import fills, impact
from chain.simulate.attempt import NOT_HELD, Attempt, AttemptOptions, BlockContext, attempt, packed_sales
from chain.simulate.estimates import GAS_OF_A_HOP, estimated_sale, sold_out
from chain.simulate.script import Script
from chain.simulate.shadows import shadow_of
from chain.trades import Route, Trade, Valuation
from chain.values import Address, Transaction
from chain.wallet import Wallet

Offers: TypeAlias = Callable[[Wallet, Trade], Awaitable[Route]]
_PACKED_FROM = 4
"""Holdings in one book. With fewer, each sale gets a call of its own, with exact gas."""
_SOLD_OUT = "with the wallet's buys the curve would have sold out, so what it would bring is not known"
_NOT_WHOLE = "its pool has not opened, and a transfer of it fails or loses tokens"
_RECEIVER = "0x5b0f3c6a9d1e47c2a8b4e6f09d37c1a52e84b6d1"
"""Stands for a pool that has not opened. No token has a reason to treat it specially."""


class Sale(NamedTuple):
    valuation: Valuation
    made: Attempt | None = None
    doubt: str | None = None
    proceeds_wei: int = 0
    """Before gas."""
    route: Route | None = None


class Liquidation:
    """One round of marks, at one block."""

    def __init__(self, context: BlockContext, offers: Offers, *, halvings: int, packed: bool) -> None:
        self._context, self._offers, self._halvings, self._packed = context, offers, halvings, packed
        self._ways_out = Memoized(self._find_ways_out)

    async def read_ahead(self, books: Sequence[tuple[Wallet, Mapping[Address, int]]]) -> None:
        """Read what a token's holders share, so that each does not wait for it separately.

        A failure is ignored here. Each book that holds the token meets it again and reports it.
        """
        finder, _, storage = self._context

        async def read(token: Address, wallet: Wallet) -> None:
            hops = dict.fromkeys(hop for route in await finder.routes(token) for hop in route.hops)
            await asyncio.gather(
                self._ways_out(token),
                *(impact.prepare(finder, storage, wallet, hop) for hop in hops),
                *(shadow_of(finder, wallet, hop) for hop in hops),
            )

        holders = {token: wallet for wallet, book in books for token in book}
        await asyncio.gather(*(read(one, holders[one]) for one in sorted(holders)), return_exceptions=True)

    async def value(
        self, wallet: Wallet, book: Mapping[Address, int], *, unmoved: bool
    ) -> tuple[Valuation, ...]:
        """A valuation for each holding, in the book's order."""
        if not (unmoved and wallet.moves):
            found = await self._book(wallet, book)
            return tuple(replace(one, unmoved_wei=one.value_wei) for one in found) if unmoved else found
        found, plain = await asyncio.gather(
            self._book(wallet, book), self._book(wallet.without_impact(), book)
        )
        return tuple(
            replace(one, unmoved_wei=other.value_wei) for one, other in zip(found, plain, strict=True)
        )

    async def _find_ways_out(self, token: Address) -> tuple[list[Route], list[Route]]:
        """The routes that sell a token, and those of them that are halted."""
        finder = self._context.finder
        routes = [route.reversed() for route in await finder.routes(token)]
        states = [await finder.state(route.pools[0]) for route in routes]
        return routes, [
            one for one, state in zip(routes, states, strict=True) if state and state.phase == "halted"
        ]

    async def _book(self, wallet: Wallet, book: Mapping[Address, int]) -> tuple[Valuation, ...]:
        tokens = sorted(book)
        packed = await self._packed_sales(wallet, tokens) if self._packed else {}
        # A holding whose every route was packed needs no more of the node, so it needs no task.
        left = [
            token
            for token in tokens
            if token not in packed or len(packed[token]) < len((await self._ways_out(token))[0])
        ]
        found = await gather_list(
            *(self.sale(wallet, token, book[token], (), packed.get(token, ())) for token in left)
        )
        alone, values, made = dict(zip(left, found, strict=True)), {}, list[Attempt]()
        moved = set[str]()
        for token in tokens:
            sale = alone.get(token) or await self.sale(wallet, token, book[token], (), packed[token])
            if sale.made and not moved.isdisjoint(hop.pool.id for hop in sale.made.route.hops):
                routes = await self._context.finder.routes(token)
                sale = await self.sale(wallet, token, sale.valuation.amount, _linked(made, routes))
            values[token] = sale.valuation
            if sale.made:
                made.append(sale.made)
                moved.update(hop.pool.id for hop in sale.made.route.hops)
        return tuple(values[token] for token in book)

    async def _packed_sales(self, wallet: Wallet, tokens: Sequence[Address]) -> dict[Address, list[Attempt]]:
        """The whole sales that succeed in a call that the book's own holdings share."""
        held = {token: wallet.holdings.get(token, NOT_HELD) for token in tokens}
        trades = [
            Trade("sell", token, one.amount)
            for token, one in held.items()
            if one.packable and one.plain and token not in wallet.shared
        ]
        if len(trades) < _PACKED_FROM:
            return {}
        venue, sales = self._context.finder.venue, []
        for trade in trades:
            routes, halted = await self._ways_out(trade.token)
            sales += [
                (trade, route)
                for route in routes
                if route not in halted and len({venue(pool).router(pool) for pool in route.pools}) == 1
            ]
        found: dict[Address, list[Attempt]] = {}
        for one in await packed_sales(self._context, wallet, sales):
            if not one.reason and one.held_before == one.trade.amount_in:
                found.setdefault(one.trade.token, []).append(one)
        return found

    async def sale(
        self,
        wallet: Wallet,
        token: Address,
        amount: int,
        earlier: tuple[Attempt, ...] = (),
        packed: Sequence[Attempt] = (),
    ) -> Sale:
        """The best sale of one holding, after the wallet's `earlier` sales."""
        holding = wallet.holdings.get(token, NOT_HELD)
        amount = holding.amount or amount
        if not amount:
            return Sale(Valuation(token, 0))
        routes, halted = await self._ways_out(token)
        closed = [route for route in routes if await sold_out(self._context.finder, wallet, route.hops[0])]
        estimated = routes if fills.lost(holding) else halted + closed
        sales = [await self._estimated(wallet, token, amount, route) for route in estimated]
        if simulated := [route for route in routes if route not in estimated]:
            trade, options = Trade("sell", token, amount), AttemptOptions(earlier=earlier)
            sales += await self._simulated(wallet, trade, simulated, options, packed)
        if not any(sale.valuation.sold for sale in sales):
            sales += await self._offered(
                wallet, token, sales[0].valuation.amount if sales else amount, bool(sales)
            )
        if not sales:
            return Sale(Valuation(token, amount, note="no route sells it"))
        best = max(sales, key=lambda sale: (sale.valuation.value_wei, sale.valuation.sold))
        # A route whose simulation is in doubt might have been the best one.
        doubts = [holding.doubt if best.valuation.sold else None, *(sale.doubt for sale in sales)]
        doubts += [
            _SOLD_OUT
            for route, sale in zip(estimated, sales, strict=False)
            if route in closed and sale is best
        ]
        if doubt := next(filter(None, doubts), None):
            return Sale(replace(best.valuation, checked=False, note=doubt), best.made)
        return best

    async def _simulated(
        self,
        wallet: Wallet,
        trade: Trade,
        routes: Sequence[Route],
        options: AttemptOptions,
        packed: Sequence[Attempt],
    ) -> list[Sale]:
        whole = [one for one in packed if one.route in routes]
        if left := [route for route in routes if all(one.route != route for one in whole)]:
            whole += await gather_list(*(self._whole(wallet, trade, route, options) for route in left))
        if any(not one.reason and "partial" not in one.flags for one in whole):
            return [_sale(one) for one in whole]
        halved = await asyncio.gather(*(self._halved(wallet, one, options) for one in whole))
        return [_sale(one) for one in halved]

    async def _whole(self, wallet: Wallet, trade: Trade, route: Route, options: AttemptOptions) -> Attempt:
        tried = await attempt(self._context, wallet, trade, route, options)
        if tried.held_before in (0, trade.amount_in):
            return tried
        # It has rebased since its last fill.
        return await attempt(
            self._context, wallet, replace(trade, amount_in=tried.held_before), route, options
        )

    async def _halved(self, wallet: Wallet, whole: Attempt, options: AttemptOptions) -> Attempt:
        if not whole.reason:
            return whole
        parts = await asyncio.gather(
            *(
                attempt(self._context, wallet, replace(whole.trade, amount_in=part), whole.route, options)
                for times in range(1, self._halvings + 1)
                if (part := whole.held_before >> times)
            )
        )
        return next((one for one in parts if not one.reason), whole)

    async def _estimated(self, wallet: Wallet, token: Address, amount: int, route: Route) -> Sale:
        proceeds, _ = await estimated_sale(self._context.finder, wallet, route, amount)
        gas_wei = GAS_OF_A_HOP * len(route.hops) * self._context.finder.block.base_fee_wei
        value_wei = max(0, proceeds - gas_wei - await self._context.runner.l1_ceiling_wei())
        valuation = Valuation(token, amount, amount, value_wei, note="halted: marked at its final reserves")
        doubt = None if await self._arrives_whole(wallet, token, amount) else _NOT_WHOLE
        return Sale(valuation, doubt=doubt, proceeds_wei=proceeds, route=route)

    async def _arrives_whole(self, wallet: Wallet, token: Address, amount: int) -> bool:
        """Whether a transfer delivers the amount, as a pool's arithmetic assumes."""
        transfer = Transaction(token, calldata("transfer(address,uint256)", _RECEIVER, amount))
        slots, reading = wallet.holdings.get(token, NOT_HELD).slots, balance_of(token, _RECEIVER)
        script = Script(wallet.address, slots, transactions=(transfer,), readings=(reading,))
        result = await self._context.runner.run(script)
        return result.ok and not fills.is_more(amount, result.change(reading))

    async def _offered(self, wallet: Wallet, token: Address, amount: int, reverted: bool) -> list[Sale]:
        """An aggregator's price for a sale. If our own routes reverted, it is asked only once."""
        if not reverted and (slots := wallet.holdings.get(token, NOT_HELD).slots):
            # An offer is for one amount, so a rebase must be known before asking.
            reading = balance_of(token, wallet.address)
            script = Script(wallet.address, slots, readings=(reading,))
            amount = (await self._context.runner.run(script)).before[reading]
        for times in range(1 if reverted else self._halvings + 1):
            if not amount >> times:
                break
            trade = Trade("sell", token, amount >> times)
            try:
                route = await self._offers(wallet, trade)
            except NoRouteError:
                break
            except MarketOutageError:
                if reverted:
                    break
                raise
            assert route.offer
            if not route.offer.transaction or fills.lost(wallet.holdings.get(token, NOT_HELD)):
                if reverted:
                    break
                told = await fills.unsimulated(self._context, wallet, trade, route, 0)
                value_wei = max(0, told.amount_out - told.gas_wei)
                return [
                    Sale(
                        Valuation(token, amount, told.amount_in, value_wei, False, note=told.unchecked_reason)
                    )
                ]
            tried = await attempt(self._context, wallet, trade, route, AttemptOptions())
            if not tried.reason or times == self._halvings:
                return [_sale(tried)]
        return []


def _sale(tried: Attempt) -> Sale:
    token, held = tried.trade.token, tried.held_before
    if tried.reason:
        return Sale(Valuation(token, held, note=f"cannot be sold: {tried.reason}"), doubt=tried.doubt)
    notes = [*["only part can be sold"] * (tried.spent < held), *(f for f in tried.flags if f != "partial")]
    value_wei = max(0, tried.received - tried.gas_wei)
    # A sale that costs more than it brings would not be made, so it does not move the pool.
    made = tried if value_wei else None
    valuation = Valuation(
        token,
        held,
        tried.spent,
        value_wei,
        note="; ".join(notes) or None,
        undoable_wei=min(value_wei, tried.undoable_wei),
    )
    return Sale(valuation, made, tried.doubt, tried.received, tried.route)


def _linked(made: Sequence[Attempt], routes: Sequence[Route]) -> tuple[Attempt, ...]:
    """The sales that have moved these routes' pools, and those that came before them in theirs."""
    pools = {pool.id for route in routes for pool in route.pools}
    linked = []
    for one in reversed(made):
        if pools & (own := {pool.id for pool in one.route.pools}):
            pools |= own
            linked.append(one)
    return tuple(reversed(linked))
