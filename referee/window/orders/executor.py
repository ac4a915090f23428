"""Carries out one run's orders, one batch at a time: judged and quoted, then landed on one block."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import groupby

from chain.errors import MarketOutageError, NoRouteError
from chain.positions import PositionError
from chain.priority import Priority, priority
from chain.values import Block
from prereg.causes import Cause
from prereg.markets import UNKNOWN_BEHAVIOUR
from referee.clock import FifoLock
from referee.core import checks, triggers
from referee.core.errors import RefusalError
from referee.core.orders import (
    Cancel,
    ClosePosition,
    OpenPosition,
    StandingBuy,
    StandingOrder,
    StandingSale,
    Swap,
)
from referee.store.rows import Row
from referee.store.tables import OrderEventRow
from referee.window.context import OnFill, WindowContext, log_fault
from referee.window.orders import positions, standing, swaps
from referee.window.orders.simulated import ProjectedAccount, SimulatedOrder, fill_rows, label_of
from referee.window.orders.standing import TriggerQuote
from referee.window.orders.state import (
    Accepted,
    Armed,
    Ended,
    OpeningTerms,
    OrderEvent,
    OrderState,
    Sent,
    SwapTerms,
    Terms,
    Triggered,
)
from referee.window.run import Run

CLOSED = "the window had closed"
CANNOT_SELL = "it could not sell, because its sale reverts or has no route"


class _WindowClosedError(MarketOutageError):
    """The order would land after the close."""


_FAILURES = [
    (RefusalError, Ended("refused", "broke_rule")),
    (PositionError, Ended("refused", "broke_rule")),
    (NoRouteError, Ended("refused", "no_route")),
    (_WindowClosedError, Ended("outage", "window_closed")),
    (MarketOutageError, Ended("outage", "market_outage")),
]
"""How each expected error ends an order. The first match applies."""


class Executor:
    def __init__(self, context: WindowContext, run: Run, on_fill: OnFill | None = None) -> None:
        self._context, self._run, self._access = context, run, context.access
        self._lock, self._on_fill = FifoLock(context.clock), on_fill

    async def execute(self, states: Sequence[OrderState], *, recovering: bool = False) -> None:
        """Take a decision's orders from their present status until each has ended or is armed."""
        async with self._lock.hold():
            with priority(Priority.FILL):
                if fresh := [state for state in states if state.last is None]:
                    await self._accept(fresh, recovering)
                await self._land(states, recovering)

    async def recover(self) -> None:
        """Finish the orders that a crash cut off, on the blocks that they would have met."""
        states = list(self._run.open.values())
        lands_at = {state: state.quote.lands_at for state in states if state.quote}
        waiting = sorted(lands_at, key=lands_at.__getitem__) + [one for one in states if one.last is None]
        for _, batch in groupby(waiting, lambda state: lands_at.get(state, state.row.turn)):
            await self.execute(list(batch), recovering=True)

    async def react(self, quotes: Sequence[TriggerQuote]) -> None:
        """Fire the standing orders whose price was reached, and raise trailing stops to a new peak."""
        async with self._lock.hold():
            lands_at = self._context.clock.now() + self._context.rules.landing_delay
            armed = [quote for quote in quotes if quote.state.status == "armed"]
            await self._commit([self._reaction(quote, lands_at) for quote in armed])
            with priority(Priority.FILL):
                await self._land([quote.state for quote in quotes], recovering=False)

    async def expire(self, states: Sequence[OrderState], cause: Cause) -> None:
        """End those of these orders that are still armed."""
        event, reason = Ended("expired", cause), CLOSED if cause == "window_closed" else "its time ran out"
        async with self._lock.hold():
            await self._commit(
                [
                    self._row(one, event, reason + f"; {CANNOT_SELL}" * one.armed.cannot_sell)
                    for one in states
                    if one.status == "armed"
                ]
            )

    async def note_sales(self, unsellable: Mapping[OrderState, bool], block: Block) -> None:
        """Record which standing sales have lost their price, and which have one again."""
        async with self._lock.hold():
            await self._commit(
                [
                    self._row(one, replace(one.armed, cannot_sell=now), CANNOT_SELL if now else None, block)
                    for one, now in unsellable.items()
                    if one.status == "armed"
                ]
            )

    async def _accept(self, states: Sequence[OrderState], recovering: bool) -> None:
        taken_at = states[0].time if recovering else self._context.clock.now()
        lands_at = taken_at + self._context.rules.landing_delay
        block: Block | MarketOutageError = _WindowClosedError(CLOSED)
        if lands_at <= self._context.closes_at:
            try:
                block = await self._access.retry_outages(lambda: self._quoting_block(taken_at, recovering))
            except MarketOutageError as error:
                block = error
        account, rows = ProjectedAccount.of(self._run), []

        async def accept(state: OrderState) -> list[Row]:
            nonlocal account
            if not isinstance(state.order, Cancel | ClosePosition):
                checks.check_address(state.order.token, self._run.shown, account.funds.book)
            if isinstance(block, MarketOutageError):
                raise block
            later = states[states.index(state) + 1 :]
            last = all(one.row.token not in (None, state.row.token) for one in later)
            account, terms = await self._judge(state, account, block, last)
            return [self._row(state, Accepted(block.time, lands_at, terms), block=block)]

        for state in states:
            rows += await self._attempt(state, partial(accept, state), retry=isinstance(block, Block))
        await self._commit(rows)

    async def _quoting_block(self, time: datetime, recovering: bool) -> Block:
        access, run = self._access, self._run
        if not recovering:
            block = await access.head()
        else:
            # If the host's clock is behind the chain's, `time` alone could give a block that the bot saw.
            thought_s = 0 if access.clock.virtual or not run.told else run.told.seconds or 0
            seen_until = (await access.network.block(run.woken_on)).time + thought_s
            block = await access.network.block_at(max(time.timestamp(), seen_until))
        await access.market.sync(block)
        return block

    async def _judge(
        self, state: OrderState, account: ProjectedAccount, block: Block, last: bool
    ) -> tuple[ProjectedAccount, Terms | None]:
        """The account that an order would leave, and the terms on which it is to land."""
        context, run, order, funds = self._context, self._run, state.order, account.funds
        if isinstance(order, Cancel):
            return replace(account, funds=funds.releasing(standing.target_of(run, order).id)), None
        if isinstance(order, StandingBuy):
            funds.check_spend(order.eth)
            return replace(account, funds=funds.reserving(state.id, order.eth)), None
        if isinstance(order, StandingSale):
            checks.check_held(order.token, funds.book)
            return account, None
        if isinstance(order, OpenPosition):
            simulated = await positions.quote(context, run, state.name, order, account, block)
        elif isinstance(order, ClosePosition):
            simulated = await positions.close(context, order, account, block)
        else:
            simulated = await swaps.quote(context, run, order, account, block, last=last)
        return account.after(simulated), simulated.terms

    def _reaction(self, quote: TriggerQuote, lands_at: datetime) -> OrderEventRow:
        level, decimals, block = quote.state.armed.level, quote.state.armed.decimals, quote.block
        if not quote.fires:
            return self._row(quote.state, Armed(max(level, quote.price), decimals), block=block)
        terms = swaps.terms_of(self._context, quote.order, quote.trade, quote.outcome, level)
        reason = f"the executable price was {triggers.price_text(quote.price, decimals)} ETH"
        return self._row(quote.state, Triggered(block.time, lands_at, terms), reason, block)

    async def _land(self, states: Sequence[OrderState], recovering: bool) -> None:
        quotes = {state: state.quote for state in states if state.quote}
        if not quotes:
            return
        await self._context.wait_to_land(self._run, next(iter(quotes.values())).lands_at)
        block = next((state.last.block for state in quotes if isinstance(state.last, Sent)), None)
        try:
            block = block or await self._landing_block(next(iter(quotes.values())), recovering)
        except MarketOutageError as error:
            await self._commit([self._failure(state, error) for state in quotes])
            return
        # The block is stored before any simulation, so that a retry cannot choose a better one.
        unsent = [(state, quote) for state, quote in quotes.items() if quote.terms and state.status != "sent"]
        await self._commit([self._row(state, Sent(quote, block), block=block) for state, quote in unsent])
        for state, quote in quotes.items():
            await self._commit(await self._attempt(state, partial(self._arrive, state, quote, block)))

    async def _landing_block(self, quote: Accepted, recovering: bool) -> Block:
        access, clock, lands_at = self._access, self._context.clock, quote.lands_at
        if lands_at > self._context.closes_at:
            raise _WindowClosedError(CLOSED)
        delay = self._context.rules.landing_delay
        earliest = quote.quoted_at + int(delay.total_seconds())
        overdue = recovering and lands_at < clock.now()
        if overdue:
            earliest = max(earliest, int(lands_at.timestamp()))
        await clock.pause_until(lands_at, delay)
        block = head = await access.retry_outages(lambda: access.head_from(earliest))
        if overdue:
            block = await access.retry_outages(lambda: access.network.block_at(earliest, head))
        if block.time > self._context.closes_at.timestamp():
            raise _WindowClosedError(CLOSED)
        return block

    async def _arrive(self, state: OrderState, quote: Accepted, block: Block) -> list[Row]:
        context, run, order = self._context, self._run, state.order
        if isinstance(order, Cancel):
            target = standing.target_of(run, order)
            return [
                self._row(target, Ended("cancelled", "bot_cancelled"), f"by {state.name}"),
                self._row(state, Ended("filled"), f"{target.name} is cancelled"),
            ]
        if self._access.mined:
            # The decision's earlier orders have added blocks.
            block = await self._access.head()
        await self._access.market.sync(block)
        if isinstance(order, StandingOrder) and state.status == "accepted":
            armed = await standing.arm(context, run, state, order, block, quote.lands_at)
            return [self._row(state, armed, block=block)]
        account = ProjectedAccount.at_landing(run, state.id)
        return await self._settle(state, await self._fill(state, quote.terms, account, block), account, block)

    async def _fill(
        self, state: OrderState, terms: Terms | None, account: ProjectedAccount, block: Block
    ) -> SimulatedOrder:
        """The one place where a sent order gets its fill: its transaction is simulated on its block."""
        order = state.order
        if isinstance(order, OpenPosition) and isinstance(terms, OpeningTerms):
            return await positions.land(self._context, state.name, order, terms, account, block)
        if isinstance(order, ClosePosition):
            return await positions.close(self._context, order, account, block)
        assert isinstance(order, Swap) and isinstance(terms, SwapTerms)
        return await swaps.land(self._context, self._run, order, terms, account, block, state.lands_at)

    async def _settle(
        self, state: OrderState, simulated: SimulatedOrder, account: ProjectedAccount, block: Block
    ) -> list[Row]:
        """The rows that record a fill, and that cancel any standing sale which has nothing left to sell."""
        run, outcome = self._run, simulated.outcome
        pooled = (token for pool in outcome.route.pools for token in (pool.token0, pool.token1))
        if any(token in self._access.unknown_tokens for token in (simulated.token, *pooled)):
            outcome = replace(outcome, flags=(*outcome.flags, UNKNOWN_BEHAVIOUR))
        entries = account.entries(simulated)
        book, label = run.book.after(entries), await label_of(self._access, run, simulated.token, block)
        # A fill's time decides which turn its price impact belongs to, so it is never before the last wake.
        time = max(self._context.clock.now(), *run.woken.values())
        return [
            *fill_rows(run, state, replace(simulated, outcome=outcome), entries, label, block, time),
            self._row(state, Ended(outcome.status), outcome.reason or outcome.unchecked_reason, block),
            *(
                self._row(other, Ended("cancelled", "holding_gone"), "the holding is gone")
                for other in run.armed
                if isinstance(other.order, StandingSale) and other.order.token not in book.holdings
            ),
        ]

    async def _attempt(
        self, state: OrderState, step: Callable[[], Awaitable[list[Row]]], *, retry: bool = True
    ) -> list[Row]:
        """A step's rows, or the event that ends the order if the step fails."""

        async def in_turn() -> list[Row]:
            async with self._context.order_steps.step(), self._context.order_room:
                return await step()

        try:
            return await self._access.retry_outages(in_turn, rounds=retry)
        except Exception as error:
            return [self._failure(state, error)]

    def _failure(self, state: OrderState, error: Exception) -> OrderEventRow:
        for kind, event in _FAILURES:
            if isinstance(error, kind):
                return self._row(state, event, str(error))
        # A stranger's token must not halt a window, and a fault of the referee must not cost the bot.
        reason = log_fault("an order could not be simulated", error, order=state.id)
        return self._row(state, Ended("outage", "referee_fault"), reason)

    def _row(
        self, state: OrderState, event: OrderEvent, reason: str | None = None, block: Block | None = None
    ) -> OrderEventRow:
        self._run.events += 1
        return state.row_of(event, self._run.events, self._context.clock.now(), reason, block)

    async def _commit(self, rows: Sequence[Row]) -> None:
        await self._context.commit(self._run, rows, self._on_fill)
