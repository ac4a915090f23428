"""Checks that every order of every stored decision is there, and ended by the steps that orders take."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import zip_longest

from duckdb import DuckDBPyConnection

from chain.trades import Route
from referee.core import triggers
from referee.core.decisions import read_decision
from referee.core.errors import BotError
from referee.core.orders import (
    Buy,
    OpenPosition,
    StandingBuy,
    Swap,
    allowed_actions,
    read_action,
    read_address,
)
from referee.core.rules import Rules
from referee.store.rows import by_run
from referee.store.tables import FillRow, OrderEventRow, OrderRow, TurnRow
from referee.verify.audit import Audit, SubjectCheck
from referee.verify.seals import WindowCheck
from referee.window.orders.state import (
    FINAL,
    TRANSITIONS,
    Accepted,
    Armed,
    OpeningTerms,
    OrderState,
    Sent,
    SwapTerms,
    Triggered,
)


def check_orders(connection: DuckDBPyConnection, audit: Audit, window: WindowCheck) -> None:
    window_id, rules = window.row.window_id, Rules.model_validate(window.row.rules)
    turns, orders = by_run(connection, TurnRow, window_id), by_run(connection, OrderRow, window_id)
    events, fills = by_run(connection, OrderEventRow, window_id), by_run(connection, FillRow, window_id)
    for run_id in (run.run_id for run in window.checked_runs):
        run = _OrderCheck(audit, f"run {run_id}", rules, window)
        with audit.reading(run.subject):
            for turn in turns[run_id]:
                run.check_decision(turn, [order for order in orders[run_id] if order.turn == turn.turn])
            run.check_events(turns[run_id], orders[run_id], events[run_id], fills[run_id])


@dataclass(eq=False)
class _OrderCheck(SubjectCheck):
    rules: Rules
    window: WindowCheck
    landed_on: dict[int, int] = field(default_factory=dict)
    """By turn: the block on which its decision landed."""

    def check_decision(self, turn: TurnRow, orders: Sequence[OrderRow]) -> None:
        given, name = [], f"turn {turn.turn}"
        # Turn 0 takes no orders, and in a trial its reply may be any text.
        if turn.status == "decided" and turn.turn:
            try:
                given = read_decision(
                    turn.reply or "", "trade", self.rules.max_orders, deals=self.rules.deals
                ).orders
            except BotError as error:
                self.fail(f"{name} is decided, and its reply is no decision: {error}")
        for position, (request, order) in enumerate(zip_longest(given, orders), 1):
            order_id = f"{turn.run_id}-t{turn.turn}-{position}"
            if order is None:
                self.fail(f"order {order_id} is in the reply of {name}, and has no row")
            elif request is None:
                self.fail(f"order {order.order_id} is not in a decision of {name}")
            else:
                cells = {"order_id": order_id, "position": position, "request": _as_stored(request)}
                cells |= {"action": read_action(request), "token": read_address(request.get("token"))}
                for key, value in cells.items():
                    self.expect(f"order {order_id}: `{key}`", getattr(order, key), value, "the reply gives")

    def check_events(
        self,
        turns: Sequence[TurnRow],
        orders: Sequence[OrderRow],
        events: Sequence[OrderEventRow],
        fills: Sequence[FillRow],
    ) -> None:
        decided, actions = {turn.turn: turn.time for turn in turns}, allowed_actions(self.rules, None)
        states = {order.order_id: OrderState(order, actions, decided[order.turn]) for order in orders}
        unsent = {fill.order_id: fill for fill in fills}
        for event in events:
            if (state := states.get(event.order_id)) is None:
                self.fail(f"order {event.order_id} has an event, and no row")
                continue
            if event.event not in TRANSITIONS.get(state.status, ()):
                self.fail(f"order {state.id} goes from {state.status} to {event.event}")
            before = state.last
            state.apply(event)
            if isinstance(state.last, Accepted):
                self._check_terms(state, state.last, before.level if isinstance(before, Armed) else None)
            elif isinstance(before, Sent) and event.event in ("filled", "reverted") and state.id in unsent:
                self._check_fill(unsent.pop(state.id), before, state.row.turn)
        for order_id in unsent:
            self.fail(f"fill {order_id} has no order that was sent and ended with it")
        if self.window.closing:
            for state in (one for one in states.values() if one.status not in FINAL):
                self.fail(f"order {state.id} never ended; its status is {state.status}")

    def _check_terms(self, state: OrderState, quote: Accepted, level: Fraction | None) -> None:
        order, terms, name = state.order, quote.terms, f"order {state.id}"
        if isinstance(order, Swap) and isinstance(terms, SwapTerms):
            least = triggers.least_output(order, terms.quoted_out, level, self.rules.slippage_bps)
            self.expect(f"{name}: `min_out`", terms.min_out, least, "its quote and its slippage give")
            if isinstance(order, Buy | StandingBuy) and isinstance(order.eth, int):
                self.expect(f"{name}: `amount_in`", terms.amount_in, order.eth, "the bot gave")
        elif isinstance(order, OpenPosition) and isinstance(terms, OpeningTerms):
            found = terms.opening.token, terms.opening.wei
            self.expect(f"{name}: its token and wei", found, (order.token, order.eth), "the bot gave")

    def _check_fill(self, fill: FillRow, sent: Sent, turn: int) -> None:
        name = f"fill {fill.order_id}"
        if self.rules.fills == "mined":
            return
        self.expect(f"{name}: `block`", fill.block, sent.block.number, "its order was sent to")
        self.expect(f"{name}: `block_hash`", fill.block_hash, sent.block.hash, "its order was sent to")
        self._check_landing(fill, sent, turn)
        route = Route.from_json(fill.route)
        if route.offer and not (self.window.row.profile or {}).get("aggregators"):
            self.fail(f"{name} took an aggregator's offer, and its network has none")
        if fill.checked and fill.status == "filled":
            for part, there in (("request", fill.request), ("route", route.hops or route.offer)):
                if not there:
                    self.fail(f"{name} is checked, and has no {part}")

    def _check_landing(self, fill: FillRow, sent: Sent, turn: int) -> None:
        """A proof or a node then checks the block's time."""
        name, opening = f"fill {fill.order_id}", self.window.opening
        self.audit.landing_times[fill.order_id] = time = sent.block.time
        if time < sent.quote.quoted_at:
            self.fail(f"{name} landed on a block from before its quote")
        # A reorganisation can give a block after the opening a lower number, but not an earlier time too.
        if opening and fill.block < opening.block and time < opening.opens_at.timestamp():
            self.fail(f"{name} landed on a block from before the opening")
        if opening and time > opening.closes_at.timestamp():
            self.fail(f"{name} landed on a block from after the close")
        if not isinstance(sent.quote, Triggered):
            block = self.landed_on.setdefault(turn, fill.block)
            self.expect(f"{name}: `block`", fill.block, block, "the rest of its decision landed on")


def _as_stored(request: object) -> object:
    """The store replaces a lone surrogate."""
    return json.loads(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
