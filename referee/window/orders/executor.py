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
from referee.clock import FifoLock
from referee.core import checks, triggers
from referee.core.errors import RefusalError
from referee.core.orders import (
    Cancel,
    ClosePosition,
    LimitBuy,
    OpenPosition,
    SellAt,
    StandingOrder,
    TrailingStop,
)
from referee.core.text import clean
from referee.store.rows import Row
from referee.store.tables import OrderEventRow
from referee.window.context import WindowContext
from referee.window.orders import positions, standing, swaps
from referee.window.orders.simulated import ProjectedAccount, SimulatedOrder, fill_rows, label_of
from referee.window.orders.standing import TriggerQuote
from referee.window.orders.state import OrderState
from referee.window.run import Run

log = structlog.get_logger()

CLOSED = "the window had closed"


class Executor:
    def __init__(self, context: WindowContext, run: Run) -> None:
        self._context, self._run, self._access = context, run, context.access
        self._lock = FifoLock(context.clock)

    async def execute(self, order_states: Sequence[OrderState], *, recovering: bool = False) -> None:
        """Take a decision's orders from wherever they stand to their end, or to being armed."""
        async with self._lock.hold():
            with priority(Priority.FILL):
                if fresh := [order_state for order_state in order_states if order_state.status is None]:
                    await self._accept(fresh, recovering)
                await self._land(order_states, recovering)

    async def recover(self) -> None:
        """Finish the orders that a crash cut off, on the blocks that they would have met."""
        waiting = [order_state for order_state in self._run.open.values() if order_state.status != "armed"]
        waiting.sort(
            key=lambda order_state: (order_state.status is None, order_state.detail.get("lands_at", ""))
        )
        for _, batch in groupby(
            waiting, lambda order_state: order_state.detail.get("lands_at", order_state.row.turn)
        ):
            await self.execute(list(batch), recovering=True)

    async def react(self, trigger_quotes: Sequence[TriggerQuote]) -> None:
        """Fire the standing orders whose price was reached, and raise trailing stops to a new peak."""
        async with self._lock.hold():
            lands_at = self._context.clock.now() + self._context.rules.landing_delay
            events = [
                self._reaction(trigger_quote, lands_at)
                for trigger_quote in trigger_quotes
                if trigger_quote.order_state.status == "armed"
            ]
            await self._context.commit(self._run, events)
            with priority(Priority.FILL):
                await self._land(
                    [trigger_quote.order_state for trigger_quote in trigger_quotes], recovering=False
                )

    async def expire(self, order_states: Sequence[OrderState], reason: str) -> None:
        async with self._lock.hold():
            armed = [order_state for order_state in order_states if order_state.status == "armed"]
            await self._context.commit(
                self._run, [self._event(order_state, "expired", reason) for order_state in armed]
            )

    async def _accept(self, order_states: Sequence[OrderState], recovering: bool) -> None:
        taken_at = order_states[0].time if recovering else self._context.clock.now()
        lands_at = taken_at + self._context.rules.landing_delay
        block: Block | MarketOutageError = MarketOutageError(CLOSED)
        if lands_at <= self._context.closes_at:
            try:
                block = await self._access.retry_outages(lambda: self._quoting_block(taken_at, recovering))
            except MarketOutageError as error:
                block = error
        account, rows = ProjectedAccount.of(self._run), []

        async def accept(order_state: OrderState) -> list[Row]:
            nonlocal account
            if not isinstance(order_state.order, Cancel | ClosePosition):
                checks.check_address(order_state.order.token, self._run.shown, account.funds.book)
            if isinstance(block, MarketOutageError):
                raise block
            later = order_states[order_states.index(order_state) + 1 :]
            last = all(one.row.token not in (None, order_state.row.token) for one in later)
            account, terms = await self._judge(order_state, account, block, last)
            return [
                self._event(order_state, "accepted", block=block, detail=_landing(block, lands_at) | terms)
            ]

        for order_state in order_states:
            rows += await self._attempt(
                order_state, partial(accept, order_state), retry=isinstance(block, Block)
            )
        await self._context.commit(self._run, rows)

    async def _quoting_block(self, time: datetime, recovering: bool) -> Block:
        access, run = self._access, self._run
        if not recovering:
            block = await access.head()
        else:
            # By a host's clock that runs behind the chain's, the bot would trade before what it had seen.
            thought_s = 0 if access.clock.virtual or not run.told else run.told.seconds or 0
            seen_until = (await access.network.block(run.woken_on)).time + thought_s
            block = await access.network.block_at(max(time.timestamp(), seen_until))
        await access.market.sync(block)
        return block

    async def _judge(
        self, order_state: OrderState, account: ProjectedAccount, block: Block, last: bool
    ) -> tuple[ProjectedAccount, dict[str, Any]]:
        """The account that an order would leave, and the terms that its landing is held to."""
        context, run, order, funds = self._context, self._run, order_state.order, account.funds
        match order:
            case Cancel():
                return replace(account, funds=funds.releasing(standing.target_of(run, order).id)), {}
            case LimitBuy():
                funds.check_spend(order.eth)
                return replace(account, funds=funds.reserving(order_state.id, order.eth)), {}
            case SellAt() | TrailingStop():
                checks.check_held(order.token, funds.book)
                return account, {}
            case OpenPosition():
                simulated = await positions.quote(context, run, order_state.name, order, account, block)
            case ClosePosition():
                simulated = await positions.close(context, order, account, block)
            case _:
                simulated = await swaps.quote(context, run, order, account, block, last=last)
        return account.after(simulated), dict(simulated.terms)

    def _reaction(self, trigger_quote: TriggerQuote, lands_at: datetime) -> OrderEventRow:
        order_state, decimals = trigger_quote.order_state, trigger_quote.order_state.detail["decimals"]
        if not trigger_quote.fires:
            peak = standing.level_detail(max(trigger_quote.level, trigger_quote.price), decimals)
            return self._event(order_state, "armed", block=trigger_quote.block, detail=peak)
        terms = swaps.terms_of(
            self._context, trigger_quote.order, trigger_quote.trade, trigger_quote.quote, trigger_quote.level
        )
        reason = f"the executable price was {triggers.price_text(trigger_quote.price, decimals)} ETH"
        return self._event(
            order_state,
            "triggered",
            reason,
            block=trigger_quote.block,
            detail=_landing(trigger_quote.block, lands_at) | terms,
        )

    async def _land(self, order_states: Sequence[OrderState], recovering: bool) -> None:
        order_states = [
            order_state
            for order_state in order_states
            if order_state.status in ("accepted", "triggered", "sent")
        ]
        if not order_states:
            return
        try:
            block = await self._landing_block(order_states, recovering)
        except MarketOutageError as error:
            await self._context.commit(
                self._run, [self._event(one, "outage", str(error)) for one in order_states]
            )
            return
        # The block is stored before any simulation, so that no retry can shop for a better one.
        sent = {"hash": block.hash, "number": block.number, "time": block.time}
        detail = {"landing": sent | {"base_fee_wei": str(block.base_fee_wei)}}
        unsent = [
            order_state
            for order_state in order_states
            if "min_out" in order_state.detail and order_state.status != "sent"
        ]
        await self._context.commit(
            self._run, [self._event(one, "sent", block=block, detail=detail) for one in unsent]
        )
        for order_state in order_states:
            await self._context.commit(
                self._run, await self._attempt(order_state, partial(self._arrive, order_state, block))
            )

    async def _landing_block(self, order_states: Sequence[OrderState], recovering: bool) -> Block:
        for order_state in order_states:
            if stored := order_state.detail.get("landing"):
                return Block(stored["number"], stored["hash"], stored["time"], int(stored["base_fee_wei"]))
        detail, access, clock = order_states[0].detail, self._access, self._context.clock
        lands_at = datetime.fromisoformat(detail["lands_at"])
        if lands_at > self._context.closes_at:
            raise MarketOutageError(CLOSED)
        delay = self._context.rules.landing_delay
        earliest = detail["quoted_at"] + int(delay.total_seconds())
        overdue = recovering and lands_at < clock.now()
        if overdue:
            earliest = max(earliest, int(lands_at.timestamp()))
        await clock.pause_until(lands_at, delay)
        block = head = await access.retry_outages(lambda: access.head_from(earliest))
        if overdue:
            block = await access.retry_outages(lambda: access.network.block_at(earliest, head))
        if block.time > self._context.closes_at.timestamp():
            raise MarketOutageError(CLOSED)
        return block

    async def _arrive(self, order_state: OrderState, block: Block) -> list[Row]:
        context, run, order = self._context, self._run, order_state.order
        if isinstance(order, Cancel):
            target = standing.target_of(run, order)
            return [
                self._event(target, "cancelled", f"by {order_state.name}"),
                self._event(order_state, "filled", f"{target.name} is cancelled"),
            ]
        await self._access.market.sync(block)
        if isinstance(order, StandingOrder) and order_state.status == "accepted":
            detail = await standing.arm(context, run, order_state, order, block)
            return [self._event(order_state, "armed", block=block, detail=detail)]
        account = replace(ProjectedAccount.of(run), funds=run.funds.releasing(order_state.id))
        if isinstance(order, OpenPosition):
            simulated = await positions.land(
                context, order_state.name, order, order_state.detail, account, block
            )
        elif isinstance(order, ClosePosition):
            simulated = await positions.close(context, order, account, block)
        else:
            simulated = await swaps.land(context, run, order, order_state.detail, account, block)
        return await self._settle(order_state, simulated, account, block)

    async def _settle(
        self, order_state: OrderState, simulated: SimulatedOrder, account: ProjectedAccount, block: Block
    ) -> list[Row]:
        traded = {
            simulated.token,
            *(token for pool in simulated.outcome.route.pools for token in (pool.token0, pool.token1)),
        }
        if any(token in self._access.unknown_tokens for token in traded):
            simulated = replace(
                simulated,
                outcome=replace(simulated.outcome, flags=(*simulated.outcome.flags, UNKNOWN_BEHAVIOUR)),
            )
        run, outcome, entries = self._run, simulated.outcome, account.entries(simulated)
        book, label = run.book.after(entries), await label_of(self._access, run, simulated.token, block)
        # A fill's time tells whose turn's impact it is, so a clock set back must not put it before the wake.
        time = max(self._context.clock.now(), *run.woken.values())
        return [
            *fill_rows(run, order_state, simulated, entries, label, block, time),
            self._event(order_state, outcome.status, outcome.reason or outcome.unchecked_reason, block=block),
            *(
                self._event(other, "cancelled", "the holding is gone")
                for other in run.armed
                if isinstance(other.order, SellAt | TrailingStop) and other.order.token not in book.holdings
            ),
        ]

    async def _attempt(
        self, order_state: OrderState, step: Callable[[], Awaitable[list[Row]]], *, retry: bool = True
    ) -> list[Row]:
        """A step's rows, or the event that says whose fault it was that there are none."""
        try:
            return await self._access.retry_outages(step, rounds=retry)
        except (RefusalError, NoRouteError, PositionError) as error:
            return [self._event(order_state, "refused", str(error))]
        except MarketOutageError as error:
            return [self._event(order_state, "outage", str(error))]
        except Exception as error:
            # A stranger's token must not be able to halt a window; nor may our fault cost the bot.
            log.exception("an order could not be simulated", order=order_state.id)
            return [self._event(order_state, "outage", f"the referee failed: {type(error).__name__}")]

    def _event(
        self,
        order_state: OrderState,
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
            order_id=order_state.id,
            time=self._context.clock.now(),
            event=event,
            reason=reason and clean(reason, 400),
            block=block.number if block else None,
            detail=detail,
        )


def _landing(quoted: Block, lands_at: datetime) -> dict[str, Any]:
    return {"quoted_at": quoted.time, "lands_at": lands_at.isoformat()}
