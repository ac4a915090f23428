"""Carries out one run's orders, one batch at a time: judged and quoted, then landed on one block."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from itertools import groupby
from typing import Any

import structlog
from chain.trades import Outcome, Route, Trade
from chain.wallet import Wallet

from chain.errors import MarketOutageError, NoRouteError
from chain.priority import Priority, priority
from chain.values import Block
from referee.clock import Line
from referee.core import checks, triggers
from referee.core.checks import Funds
from referee.core.errors import RefusalError
from referee.core.orders import Buy, Cancel, LimitBuy, SellAt, Standing, Swap, TrailingStop
from referee.core.text import clean
from referee.store.rows import Row
from referee.store.tables import OrderEventRow
from referee.window.run import Run, Ticket
from referee.window.stage import Stage
from referee.window.swaps import fill_rows, label_of, trade_of

log = structlog.get_logger()

CLOSED = "the window had closed"


@dataclass(frozen=True, slots=True)
class Look:
    """A standing order's full-size quote at one block."""

    ticket: Ticket
    block: Block
    trade: Trade
    quote: Outcome
    price: Fraction


@dataclass(slots=True)
class _Draft:
    """The book that a decision's earlier orders would leave, going by their quotes."""

    funds: Funds
    wallet: Wallet


class Executor:
    def __init__(self, stage: Stage, run: Run) -> None:
        self._stage, self._run, self._arena = stage, run, stage.arena
        self._line = Line(stage.clock)

    async def execute(self, tickets: Sequence[Ticket], *, recovering: bool = False) -> None:
        """Take a decision's orders from wherever they stand to their end, or to being armed."""
        async with self._line.turn():
            with priority(Priority.FILL):
                if fresh := [ticket for ticket in tickets if ticket.status is None]:
                    await self._accept(fresh, recovering)
                await self._land(tickets, recovering)

    async def recover(self) -> None:
        """Finish the orders that a crash cut off, on the blocks that they would have met."""
        waiting = [ticket for ticket in self._run.open.values() if ticket.status != "armed"]
        waiting.sort(key=lambda ticket: (ticket.status is None, ticket.detail.get("lands_at", "")))
        for _, batch in groupby(waiting, lambda ticket: ticket.detail.get("lands_at", ticket.row.turn)):
            await self.execute(list(batch), recovering=True)

    async def react(self, looks: Sequence[Look]) -> None:
        """Fire the standing orders whose price was reached, and raise trailing stops to a new peak."""
        async with self._line.turn():
            lands_at = self._stage.clock.now() + self._stage.rules.landing_delay
            events = [self._reaction(look, lands_at) for look in looks if look.ticket.status == "armed"]
            await self._stage.commit(self._run, events)
            with priority(Priority.FILL):
                await self._land([look.ticket for look in looks], recovering=False)

    async def expire(self, tickets: Sequence[Ticket], reason: str) -> None:
        async with self._line.turn():
            armed = [ticket for ticket in tickets if ticket.status == "armed"]
            await self._stage.commit(self._run, [self._event(ticket, "expired", reason) for ticket in armed])

    async def _accept(self, tickets: Sequence[Ticket], recovering: bool) -> None:
        taken_at = tickets[0].time if recovering else self._stage.clock.now()
        lands_at = taken_at + self._stage.rules.landing_delay
        block: Block | MarketOutageError = MarketOutageError(CLOSED)
        if lands_at <= self._stage.closes_at:
            try:
                block = await self._arena.patiently(lambda: self._quoting_block(taken_at, recovering))
            except MarketOutageError as error:
                block = error
        draft, rows = _Draft(self._run.funds, self._run.wallet), []
        for ticket in tickets:
            rows += await self._attempt(ticket, self._judge(ticket, draft, block, lands_at))
        await self._stage.commit(self._run, rows)

    async def _quoting_block(self, time: datetime, recovering: bool) -> Block:
        block = await (self._arena.network.block_at(time.timestamp()) if recovering else self._arena.head())
        await self._arena.market.sync(block)
        return block

    async def _judge(
        self, ticket: Ticket, draft: _Draft, block: Block | MarketOutageError, lands_at: datetime
    ) -> list[Row]:
        order = ticket.order
        if not isinstance(order, Cancel):
            checks.check_address(order.token, self._run.shown, draft.funds.book)
        if isinstance(block, MarketOutageError):
            raise block
        detail = _landing(block, lands_at)
        if isinstance(order, Cancel):
            draft.funds = draft.funds.releasing(self._target(order).id)
        elif isinstance(order, LimitBuy):
            draft.funds.check_spend(order.eth)
            draft.funds = draft.funds.reserving(ticket.id, order.eth)
        elif isinstance(order, Standing):
            checks.check_held(order.token, draft.funds.book)
        else:
            trade = await self._trade(order, draft.funds, draft.wallet, block)
            quote = await self._arena.patiently(
                lambda: self._arena.simulator.quote(draft.wallet, trade, block)
            )
            draft.funds.check_gas(quote.gas_wei, trade.amount_in if trade.side == "buy" else 0)
            book = draft.funds.book.after(draft.funds.book.entries(trade.side, trade.token, quote))
            draft.funds, draft.wallet = replace(draft.funds, book=book), quote.wallet
            detail |= self._terms(order, trade, quote, None)
        return [self._event(ticket, "accepted", block=block, detail=detail)]

    def _reaction(self, look: Look, lands_at: datetime) -> OrderEventRow:
        ticket, order = look.ticket, look.ticket.order
        assert isinstance(order, Standing)
        level, decimals = Fraction(ticket.detail["level"]), ticket.detail["decimals"]
        if not triggers.fires(order, level, look.price):
            return self._event(
                ticket, "armed", block=look.block, detail=_level(max(level, look.price), decimals)
            )
        detail = _landing(look.block, lands_at) | self._terms(order, look.trade, look.quote, level)
        reason = f"the executable price was {triggers.price_text(look.price, decimals)} ETH"
        return self._event(ticket, "triggered", reason, block=look.block, detail=detail)

    def _terms(self, order: Swap, trade: Trade, quote: Outcome, level: Fraction | None) -> dict[str, Any]:
        least = triggers.least_output(order, quote.amount_out, level, self._stage.rules.slippage_bps)
        return {
            "route": quote.route.to_json(),
            "amount_in": str(trade.amount_in),
            "quoted_out": str(quote.amount_out),
            "min_out": str(least),
        }

    async def _land(self, tickets: Sequence[Ticket], recovering: bool) -> None:
        tickets = [ticket for ticket in tickets if ticket.status in ("accepted", "triggered", "sent")]
        if not tickets:
            return
        try:
            block = await self._landing_block(tickets, recovering)
        except MarketOutageError as error:
            await self._stage.commit(self._run, [self._event(one, "outage", str(error)) for one in tickets])
            return
        # The block is stored before any simulation, so that no retry can shop for a better one.
        sent = {"hash": block.hash, "number": block.number, "time": block.time}
        detail = {"landing": sent | {"base_fee_wei": str(block.base_fee_wei)}}
        unsent = [ticket for ticket in tickets if "route" in ticket.detail and ticket.status != "sent"]
        await self._stage.commit(
            self._run, [self._event(one, "sent", block=block, detail=detail) for one in unsent]
        )
        for ticket in tickets:
            await self._stage.commit(self._run, await self._attempt(ticket, self._arrive(ticket, block)))

    async def _landing_block(self, tickets: Sequence[Ticket], recovering: bool) -> Block:
        for ticket in tickets:
            if stored := ticket.detail.get("landing"):
                return Block(stored["number"], stored["hash"], stored["time"], int(stored["base_fee_wei"]))
        detail, arena, clock = tickets[0].detail, self._arena, self._stage.clock
        lands_at = datetime.fromisoformat(detail["lands_at"])
        if lands_at > self._stage.closes_at:
            raise MarketOutageError(CLOSED)
        if recovering and lands_at < clock.now():
            return await arena.patiently(lambda: arena.network.block_at(lands_at.timestamp()))
        await clock.sleep_until(lands_at)
        earliest = detail["quoted_at"] + int(self._stage.rules.landing_delay.total_seconds())
        block = await arena.patiently(lambda: arena.head_from(earliest))
        if block.time > self._stage.closes_at.timestamp():
            raise MarketOutageError(CLOSED)
        return block

    async def _arrive(self, ticket: Ticket, block: Block) -> list[Row]:
        order = ticket.order
        if isinstance(order, Cancel):
            target = self._target(order)
            return [
                self._event(target, "cancelled", f"by {ticket.name}"),
                self._event(ticket, "filled", f"{target.name} is cancelled"),
            ]
        await self._arena.patiently(lambda: self._arena.market.sync(block))
        if isinstance(order, Standing) and ticket.status == "accepted":
            return [await self._arm(ticket, order, block)]
        return await self._fill(ticket, order, block)

    async def _arm(self, ticket: Ticket, order: Standing, block: Block) -> OrderEventRow:
        run, limit = self._run, self._stage.rules.max_standing_orders
        if len(run.armed) >= limit:
            raise RefusalError(f"{limit} standing orders are armed already; cancel one")
        if isinstance(order, LimitBuy):
            run.funds.check_spend(order.eth)
        trade = await self._trade(order, run.funds, run.wallet, block)
        decimals = (await label_of(self._arena, run, order.token, block)).decimals
        if isinstance(order, SellAt):
            level = triggers.level_of(
                order.price_eth, triggers.entry_price(run.book.holdings[order.token]), decimals
            )
        else:
            quote = await self._arena.patiently(lambda: self._arena.simulator.quote(run.wallet, trade, block))
            price = executable_price(trade, quote)
            if isinstance(order, TrailingStop):
                level = price or Fraction(0)
            else:
                level = triggers.level_of(order.price_eth, price, decimals)
        detail = _level(level, decimals)
        if order.expires_in is not None:
            detail["expires_at"] = (
                datetime.fromisoformat(ticket.detail["lands_at"]) + order.expires_in
            ).isoformat()
        return self._event(ticket, "armed", block=block, detail=detail)

    async def _fill(self, ticket: Ticket, order: Swap, block: Block) -> list[Row]:
        run, funds, terms = self._run, self._run.funds.releasing(ticket.id), ticket.detail
        trade = await self._trade(order, funds, run.wallet, block)
        route = Route.from_json(terms["route"])
        # A share of a holding can differ from its quote, if an earlier order filled at another price.
        least = int(terms["min_out"]) * trade.amount_in // int(terms["amount_in"])
        outcome = await self._arena.patiently(
            lambda: self._arena.simulator.fill(run.wallet, trade, route, least, block)
        )
        funds.check_gas(outcome.gas_wei, trade.amount_in if trade.side == "buy" else 0)
        label = await label_of(self._arena, run, trade.token, block)
        entries = run.book.entries(trade.side, trade.token, outcome)
        book = run.book.after(entries)
        rows = fill_rows(run, ticket, trade, outcome, entries, label, block, self._stage.clock.now())
        rows.append(
            self._event(ticket, outcome.status, outcome.reason or outcome.unchecked_reason, block=block)
        )
        return rows + [
            self._event(other, "cancelled", "the holding is gone")
            for other in run.armed
            if isinstance(other.order, SellAt | TrailingStop) and other.order.token not in book.holdings
        ]

    async def _trade(self, order: Swap, funds: Funds, wallet: Wallet, block: Block) -> Trade:
        if isinstance(order, Buy):
            funds.check_spend(order.eth)
        return await self._arena.patiently(
            lambda: trade_of(self._arena, self._run, order, funds.book, wallet, block)
        )

    def _target(self, order: Cancel) -> Ticket:
        for ticket in self._run.armed:
            if ticket.name == order.order.strip().lower():
                return ticket
        raise RefusalError(f"you have no armed order `{clean(order.order)}`")

    async def _attempt(self, ticket: Ticket, step: Awaitable[list[Row]]) -> list[Row]:
        """A step's rows, or the event that says whose fault it was that there are none."""
        try:
            return await step
        except (RefusalError, NoRouteError) as error:
            return [self._event(ticket, "refused", str(error))]
        except MarketOutageError as error:
            return [self._event(ticket, "outage", str(error))]
        except Exception as error:
            # A stranger's token must not be able to halt a window; nor may our fault cost the bot.
            log.exception("an order could not be simulated", order=ticket.id)
            return [self._event(ticket, "outage", f"the referee failed: {type(error).__name__}")]

    def _event(
        self,
        ticket: Ticket,
        event: str,
        reason: str | None = None,
        *,
        block: Block | None = None,
        detail: dict[str, Any] | None = None,
    ) -> OrderEventRow:
        self._run.events += 1
        return OrderEventRow(
            run_id=self._run.id,
            number=self._run.events,
            order_id=ticket.id,
            time=self._stage.clock.now(),
            event=event,
            reason=reason and clean(reason, 400),
            block=block.number if block else None,
            detail=detail,
        )


def executable_price(trade: Trade, quote: Outcome) -> Fraction | None:
    """What the order's whole size would get or pay, gas apart. A revert has no price."""
    if quote.status != "filled":
        return None
    if trade.side == "sell":
        return Fraction(quote.amount_out, trade.amount_in)
    return Fraction(quote.amount_in, quote.amount_out) if quote.amount_out else None


def _landing(quoted: Block, lands_at: datetime) -> dict[str, Any]:
    return {"quoted_at": quoted.time, "lands_at": lands_at.isoformat()}


def _level(level: Fraction, decimals: int) -> dict[str, Any]:
    return {"level": str(level), "level_eth": triggers.price_text(level, decimals), "decimals": decimals}
