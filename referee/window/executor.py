"""Carries out one run's orders, one batch at a time: judged and quoted, then landed on one block."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any

import structlog

from chain.errors import MarketOutageError, NoRouteError
from chain.positions import PositionError
from chain.priority import Priority, priority
from chain.values import Block
from prereg.markets import UNKNOWN_BEHAVIOUR
from referee.clock import Line
from referee.core import checks, triggers
from referee.core.errors import RefusalError
from referee.core.orders import (
    Cancel,
    ClosePosition,
    LimitBuy,
    OpenPosition,
    SellAt,
    Standing,
    TrailingStop,
)
from referee.core.text import clean
from referee.store.rows import Row
from referee.store.tables import OrderEventRow
from referee.window import positions, standing, swaps
from referee.window.deals import Deal, Purse, fill_rows, label_of
from referee.window.run import Run, Ticket
from referee.window.stage import Stage
from referee.window.standing import Look

log = structlog.get_logger()

CLOSED = "the window had closed"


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
        purse, rows = Purse.of(self._run), []

        async def accept(ticket: Ticket) -> list[Row]:
            nonlocal purse
            if not isinstance(ticket.order, Cancel | ClosePosition):
                checks.check_address(ticket.order.token, self._run.shown, purse.funds.book)
            if isinstance(block, MarketOutageError):
                raise block
            later = tickets[tickets.index(ticket) + 1 :]
            last = all(one.row.token not in (None, ticket.row.token) for one in later)
            purse, terms = await self._judge(ticket, purse, block, last)
            return [self._event(ticket, "accepted", block=block, detail=_landing(block, lands_at) | terms)]

        for ticket in tickets:
            rows += await self._attempt(ticket, partial(accept, ticket), retry=isinstance(block, Block))
        await self._stage.commit(self._run, rows)

    async def _quoting_block(self, time: datetime, recovering: bool) -> Block:
        arena, run = self._arena, self._run
        if not recovering:
            block = await arena.head()
        else:
            # By a host's clock that runs behind the chain's, the bot would trade before what it had seen.
            thought_s = 0 if arena.clock.virtual or not run.told else run.told.seconds or 0
            seen_until = (await arena.network.block(run.woken_on)).time + thought_s
            block = await arena.network.block_at(max(time.timestamp(), seen_until))
        await arena.market.sync(block)
        return block

    async def _judge(
        self, ticket: Ticket, purse: Purse, block: Block, last: bool
    ) -> tuple[Purse, dict[str, Any]]:
        """The purse that an order would leave, and the terms that its landing is held to."""
        stage, run, order, funds = self._stage, self._run, ticket.order, purse.funds
        match order:
            case Cancel():
                return replace(purse, funds=funds.releasing(standing.target_of(run, order).id)), {}
            case LimitBuy():
                funds.check_spend(order.eth)
                return replace(purse, funds=funds.reserving(ticket.id, order.eth)), {}
            case SellAt() | TrailingStop():
                checks.check_held(order.token, funds.book)
                return purse, {}
            case OpenPosition():
                deal = await positions.quote(stage, run, ticket.name, order, purse, block)
            case ClosePosition():
                deal = await positions.close(stage, order, purse, block)
            case _:
                deal = await swaps.quote(stage, run, order, purse, block, last=last)
        return purse.after(deal), dict(deal.terms)

    def _reaction(self, look: Look, lands_at: datetime) -> OrderEventRow:
        ticket, decimals = look.ticket, look.ticket.detail["decimals"]
        if not look.fires:
            peak = standing.level_detail(max(look.level, look.price), decimals)
            return self._event(ticket, "armed", block=look.block, detail=peak)
        terms = swaps.terms_of(self._stage, look.order, look.trade, look.quote, look.level)
        reason = f"the executable price was {triggers.price_text(look.price, decimals)} ETH"
        return self._event(
            ticket, "triggered", reason, block=look.block, detail=_landing(look.block, lands_at) | terms
        )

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
        unsent = [ticket for ticket in tickets if "min_out" in ticket.detail and ticket.status != "sent"]
        await self._stage.commit(
            self._run, [self._event(one, "sent", block=block, detail=detail) for one in unsent]
        )
        for ticket in tickets:
            await self._stage.commit(
                self._run, await self._attempt(ticket, partial(self._arrive, ticket, block))
            )

    async def _landing_block(self, tickets: Sequence[Ticket], recovering: bool) -> Block:
        for ticket in tickets:
            if stored := ticket.detail.get("landing"):
                return Block(stored["number"], stored["hash"], stored["time"], int(stored["base_fee_wei"]))
        detail, arena, clock = tickets[0].detail, self._arena, self._stage.clock
        lands_at = datetime.fromisoformat(detail["lands_at"])
        if lands_at > self._stage.closes_at:
            raise MarketOutageError(CLOSED)
        delay = self._stage.rules.landing_delay
        earliest = detail["quoted_at"] + int(delay.total_seconds())
        overdue = recovering and lands_at < clock.now()
        if overdue:
            earliest = max(earliest, int(lands_at.timestamp()))
        await clock.pause_until(lands_at, delay)
        block = head = await arena.patiently(lambda: arena.head_from(earliest))
        if overdue:
            block = await arena.patiently(lambda: arena.network.block_at(earliest, head))
        if block.time > self._stage.closes_at.timestamp():
            raise MarketOutageError(CLOSED)
        return block

    async def _arrive(self, ticket: Ticket, block: Block) -> list[Row]:
        stage, run, order = self._stage, self._run, ticket.order
        if isinstance(order, Cancel):
            target = standing.target_of(run, order)
            return [
                self._event(target, "cancelled", f"by {ticket.name}"),
                self._event(ticket, "filled", f"{target.name} is cancelled"),
            ]
        await self._arena.market.sync(block)
        if isinstance(order, Standing) and ticket.status == "accepted":
            detail = await standing.arm(stage, run, ticket, order, block)
            return [self._event(ticket, "armed", block=block, detail=detail)]
        purse = replace(Purse.of(run), funds=run.funds.releasing(ticket.id))
        if isinstance(order, OpenPosition):
            deal = await positions.land(stage, ticket.name, order, ticket.detail, purse, block)
        elif isinstance(order, ClosePosition):
            deal = await positions.close(stage, order, purse, block)
        else:
            deal = await swaps.land(stage, run, order, ticket.detail, purse, block)
        return await self._settle(ticket, deal, purse, block)

    async def _settle(self, ticket: Ticket, deal: Deal, purse: Purse, block: Block) -> list[Row]:
        traded = {
            deal.token,
            *(token for pool in deal.outcome.route.pools for token in (pool.token0, pool.token1)),
        }
        if any(token in self._arena.unknown_tokens for token in traded):
            deal = replace(
                deal, outcome=replace(deal.outcome, flags=(*deal.outcome.flags, UNKNOWN_BEHAVIOUR))
            )
        run, outcome, entries = self._run, deal.outcome, purse.entries(deal)
        book, label = run.book.after(entries), await label_of(self._arena, run, deal.token, block)
        # A fill's time tells whose turn's impact it is, so a clock set back must not put it before the wake.
        time = max(self._stage.clock.now(), *run.woken.values())
        return [
            *fill_rows(run, ticket, deal, entries, label, block, time),
            self._event(ticket, outcome.status, outcome.reason or outcome.unchecked_reason, block=block),
            *(
                self._event(other, "cancelled", "the holding is gone")
                for other in run.armed
                if isinstance(other.order, SellAt | TrailingStop) and other.order.token not in book.holdings
            ),
        ]

    async def _attempt(
        self, ticket: Ticket, step: Callable[[], Awaitable[list[Row]]], *, retry: bool = True
    ) -> list[Row]:
        """A step's rows, or the event that says whose fault it was that there are none."""
        try:
            return await self._arena.patiently(step, rounds=retry)
        except (RefusalError, NoRouteError, PositionError) as error:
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


def _landing(quoted: Block, lands_at: datetime) -> dict[str, Any]:
    return {"quoted_at": quoted.time, "lands_at": lands_at.isoformat()}
