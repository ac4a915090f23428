"""Asks a bot a stored turn again, with the book as it stood, and lands its orders. Nothing is stored."""

import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection
from pydantic import BaseModel, ValidationError

from canonical import Json
from chain.errors import MarketOutageError
from chain.values import Block
from harnesses import Setup
from harnesses.tools import TOOLS
from referee.clock import VirtualClock
from referee.core.book import Book
from referee.core.checks import check_address
from referee.core.errors import InputError, RefusalError
from referee.core.hashing import derive_seed
from referee.core.orders import Cancel, ClosePosition, allowed_actions
from referee.core.tools import ToolReply
from referee.home import Home
from referee.market_access import MarketAccess, open_market_access
from referee.networks import SANDBOX, load_profile
from referee.plan import Plan
from referee.store import Store, tables
from referee.store.rows import Row, first, select
from referee.store.run_turns import describe_turns
from referee.sweeps import stored_plan
from referee.turns import AnswerTool, Turns
from referee.turns.api import open_turns
from referee.window import WindowContext
from referee.window.mined import SentFills
from referee.window.orders.executor import Executor
from referee.window.orders.state import Ended
from referee.window.run import RUN_TABLES, Run
from referee.window.script import sandbox_access
from referee.window.setups import load_setup
from referee.window.tools import answer_own_tool, answer_tool
from referee.window.turn import ask, turn_rows
from referee.window.views import offer

NOT_RECORDED = "The market's state at this turn is not available, and the record has no such call."


@dataclass(frozen=True, slots=True)
class StoredTurn:
    """A turn as it was put to a run, with all that is needed to put it again."""

    window: tables.WindowRow
    plan: Plan
    opening: tables.OpeningRow | None
    run: tables.RunRow
    setup: Setup
    wake: tables.WakeRow
    shown: Json
    """The turn as the bot got it."""
    earlier: list[Row]
    """The run's rows up to the wake."""
    tool_calls: list[tables.ToolCallRow]
    decided_at: datetime
    mined: SentFills | None

    @property
    def seed(self) -> int:
        return derive_seed(self.window.seed, "run", self.run.position)

    def to_json(self) -> Json:
        """The file that `referee.bot.feed` reads."""
        calls = [
            {"name": one.name, "arguments": one.arguments, "reply": one.reply} for one in self.tool_calls
        ]
        given = {"settings": self.setup.settings, "model": self.setup.model, "seed": str(self.seed)}
        return {"run": self.run.run_id, **given, "turn": self.shown, "tool_calls": calls}


def read_turn(connection: DuckDBPyConnection, run_id: str, turn: int) -> StoredTurn:
    (run,) = select(connection, tables.RunRow, run_id=run_id)
    (window,) = select(connection, tables.WindowRow, window_id=run.window_id)
    own: dict[type[Row], list[Any]] = {kind: select(connection, kind, run_id=run_id) for kind in RUN_TABLES}
    wakes = {one.turn: one for one in own[tables.WakeRow]}
    if turn not in wakes:
        known = f"it was asked turns {min(wakes)} to {max(wakes)}" if wakes else "it was never asked"
        missed = any(one.turn == turn for one in own[tables.TurnRow])
        raise InputError(f"run {run_id} has no turn {turn}: {'that turn was missed' if missed else known}")
    wake, plan = wakes[turn], stored_plan(connection, window.series_id)
    (view,) = select(connection, tables.ViewRow, window_id=run.window_id, view_sha256=wake.view_sha256)
    mined = SentFills(connection, run.window_id) if plan.rules.fills == "mined" else None
    if mined:
        mined.fills = [fill for fill in mined.fills if fill.time <= wake.time]
        mined.rounds = [events for events in mined.rounds if events[0].turn < turn]
    return StoredTurn(
        window=window,
        plan=plan,
        opening=first(connection, tables.OpeningRow, window_id=run.window_id) if turn else None,
        run=run,
        setup=load_setup(connection, run.setup_id),
        wake=wake,
        shown=view.body | wake.seen,
        earlier=[*_up_to(wake, own), *(one for events in (mined.rounds if mined else ()) for one in events)],
        tool_calls=select(connection, tables.ToolCallRow, run_id=run_id, turn=turn),
        decided_at=next((one.time for one in own[tables.TurnRow] if one.turn == turn), wake.time),
        mined=mined,
    )


def _up_to(wake: tables.WakeRow, own: dict[type[Row], list[Any]]) -> list[Row]:
    orders = {one.order_id for one in own[tables.OrderRow] if one.turn < wake.turn}
    events = [one for one in own[tables.OrderEventRow] if one.order_id in orders and one.time <= wake.time]
    landed = {one.order_id for one in events if one.event in ("filled", "reverted")}
    # The deposit and the deals have no order. The wake's mark says how many ledger rows there were.
    marked = max((one.ledger_rows for one in own[tables.MarkRow] if one.turn <= wake.turn), default=0)
    booked = max(marked, 1) if wake.turn else 0
    kept = {
        tables.OrderEventRow: events,
        tables.FillRow: [one for one in own[tables.FillRow] if one.order_id in landed],
        tables.LedgerRow: [
            one
            for one in own[tables.LedgerRow]
            if one.order_id in landed or (not one.order_id and one.number <= booked)
        ],
        tables.WakeRow: [one for one in own[tables.WakeRow] if one.turn <= wake.turn],
        tables.MarkRow: [one for one in own[tables.MarkRow] if one.turn <= wake.turn],
    }
    return [
        row
        for kind in RUN_TABLES
        for row in (kept[kind] if kind in kept else (one for one in own[kind] if one.turn < wake.turn))
    ]


async def ask_again(stored: StoredTurn, setup: Setup, home: Home, *, from_record: bool = False) -> Json:
    """The new turn as `describe_turns` gives it, and why the market was not used if it was not."""
    if stored.plan.trial and stored.plan.trial.pushes is not None:
        raise InputError("this trial is played through the entrants' API; sit it again with `referee trial`")
    if setup.harness.kind == "remote":
        raise InputError("an entrant's bot runs on its own machine; give another with `--harness`")
    rules = stored.plan.rules
    # Its earlier orders are read with the actions that it had then.
    run = Run(stored.run, stored.setup, stored.seed, rules)
    run.apply(stored.earlier)
    run.setup, run.actions = setup, allowed_actions(rules, setup.harness.manifest.actions)
    no_market: str | None = "the record alone was asked for"
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        turns = await stack.enter_async_context(open_turns(folder, home.dotenvs))
        turns.set_limits(stored.plan.providers)
        await turns.check_setup(setup, stored.plan.prices, rules.compute_cap_usd is not None)
        if not from_record:
            try:
                access, no_market = await stack.enter_async_context(_market_then(stored, home)), None
            except (MarketOutageError, InputError) as error:
                no_market = str(error)
        if no_market:
            rows = await _from_record(stored, run, turns)
        else:
            rows = await access.clock.spawn(_on_market(stored, run, turns, access))
    marks = [run.mark] if run.mark else []
    (turn,) = describe_turns([stored.wake, *marks, *rows])
    return {"no_market": no_market, "harness_sha256": setup.harness.sha256, "turn": turn}


async def _on_market(stored: StoredTurn, run: Run, turns: Turns, access: MarketAccess) -> list[Row]:
    rows: list[Row] = []
    store = Store()
    store.listeners.append(rows.extend)
    try:
        context = WindowContext(stored.window, stored.plan, access, store, turns)
        context.runs, context.opening = [run], stored.opening
        context.shown_block = stored.wake.time, await access.network.block(stored.wake.block)
        earlier = set(run.order_states)
        tools = partial(answer_tool, context, run, _preview(stored))
        await context.commit(run, await _answer(stored, run, turns, tools))
        given = [state for name, state in run.order_states.items() if name not in earlier]
        if given:
            executor = Executor(context, run)
            # A standing order that had fired before the wake lands first.
            for state in [one for one in run.open.values() if one.quote]:
                await executor.execute([state], recovering=True)
            await access.clock.sleep_until(stored.decided_at)
            await executor.execute(given)
    finally:
        await store.close()
    return rows


async def _from_record(stored: StoredTurn, run: Run, turns: Turns) -> list[Row]:
    """An order's form and address are checked. An order that passes has no event."""
    earlier = set(run.order_states)
    rows = await _answer(stored, run, turns, partial(_recorded_reply, stored, run))
    run.apply(rows)
    for state in (state for name, state in run.order_states.items() if name not in earlier):
        try:
            if not isinstance(state.order, Cancel | ClosePosition):
                check_address(state.order.token, run.shown, run.book)
        except RefusalError as error:
            rows.append(state.row_of(Ended("refused", "broke_rule"), 0, stored.decided_at, str(error), None))
    return rows


async def _answer(stored: StoredTurn, run: Run, turns: Turns, tools: AnswerTool) -> list[Row]:
    plan, turn, began = stored.plan, stored.shown, time.monotonic()
    if run.actions != allowed_actions(plan.rules, stored.setup.harness.manifest.actions):
        turn = turn | offer(plan.rules, stored.wake.turn, run.actions, turn["tokens"])
    seconds = plan.turn_s if stored.wake.turn else plan.rules.research_time.total_seconds()
    result = await ask(turns, plan, run, turn, seconds, tools)
    return turn_rows(run, plan.rules, turn, result, stored.decided_at, time.monotonic() - began)


def _preview(stored: StoredTurn) -> Book | None:
    """The estimated book that a research turn shows."""
    return None if stored.wake.turn else Book(cash_wei=int(Decimal(stored.shown["book"]["eth"]).scaleb(18)))


async def _recorded_reply(stored: StoredTurn, run: Run, name: str, arguments: BaseModel) -> ToolReply:
    if own := answer_own_tool(stored.plan, run, _preview(stored), arguments):
        return own
    for call in stored.tool_calls:
        given = {key: value for key, value in call.arguments.items() if value is not None}
        with suppress(ValidationError):
            if call.name == name and TOOLS[name].arguments.model_validate(given) == arguments:
                listed = (token["address"] for token in call.reply.get("tokens", ()))
                return ToolReply(call.reply, frozenset(listed))
    return ToolReply({"error": NOT_RECORDED})


@dataclass(frozen=True, kw_only=True)
class _PastAccess(MarketAccess):
    """A network whose latest block is taken to be the one of the clock's time."""

    wake: tables.WakeRow
    block: Block

    async def head(self) -> Block:
        since = (self.clock.now() - self.wake.time).total_seconds()
        return await self.network.block_at(self.block.time + since) if since else self.block


@asynccontextmanager
async def _market_then(stored: StoredTurn, home: Home) -> AsyncIterator[MarketAccess]:
    """Raises MarketOutageError if the state is gone, and InputError if a profile or a recording is."""
    window, wake, opening = stored.window, stored.wake, stored.opening
    if stored.plan.network == SANDBOX:
        opened = sandbox_access(window, home.recording, wake.time, stored.mined)
    else:
        opened = open_market_access(load_profile(stored.plan.network, home.dotenvs), VirtualClock(wake.time))
    async with opened as access:
        if opening and await access.network.has_changed(opening.block, opening.block_hash):
            raise MarketOutageError(f"the chain lacks block {opening.block}, on which the window opened")
        if stored.plan.network != SANDBOX:
            block = await access.network.block(wake.block)
            await access.network.eth_usd(block)  # This read fails if the node has dropped the block's state.
            access = _PastAccess(**vars(access), wake=wake, block=block)
        await access.market.sync(await access.head())
        yield access
