"""One turn: what the bot sees is stored, the bot is asked, and its decision is stored."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import structlog
from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import ModelCall
from referee.core.book import Book
from referee.core.decisions import Decision, Phase, read_decision
from referee.core.errors import BotError
from referee.core.forecasts import read_forecasts
from referee.core.orders import read_action, read_address
from referee.core.rules import Rules
from referee.plan import Plan
from referee.store import queries
from referee.store.rows import Row
from referee.store.tables import ModelCallRow, OrderRow, RunRow, ToolCallRow, TurnRow, WakeRow, WindowRow
from referee.turns import AnswerTool, TurnResult, Turns
from referee.window.context import WindowContext
from referee.window.orders.state import OrderState
from referee.window.run import Run
from referee.window.shared.views import rent_is_paid, show_shared, without_its_past
from referee.window.tools import answer_tool
from referee.window.views import MarketView, show_book, show_results

log = structlog.get_logger()


async def take_turn(
    context: WindowContext,
    run: Run,
    market_view: MarketView,
    seconds: float,
    *,
    shortened: bool,
    preview: Book | None = None,
) -> list[OrderState]:
    """Returns the stored orders. A `shortened` turn that times out is not the bot's fault.

    `preview` is the book to show before the opening has priced the stake.
    """
    view, turn = market_view.views[tuple(run.actions)], market_view.turn
    funds = replace(run.funds, book=preview or run.book, gas_reserve_wei=market_view.gas_reserve_wei)
    seen: dict[str, Any] = {"plan": run.plan, "notes": run.notes}
    seen |= {"results": show_results(run), "book": show_book(run, funds)}
    if context.rules.deals:
        since = run.told.turn if run.told else 0
        seen["shared"] = show_shared(context.deals, run.party, context.parties, since)
    if carried := await _carried_notes(context, run):
        seen |= {"notes": carried, "notes_carried": True}
    if (trial := context.plan.trial) and trial.notes_only:
        seen["results"] = []
        context.turns.release(run.id)
        if context.rules.deals:
            seen["shared"] = without_its_past(seen["shared"])
        if trial.rent and not rent_is_paid(trial.rent, context.deals.events, run.party, run.notes_turn, turn):
            seen["notes"] = ""
    wake = WakeRow(
        run_id=run.id,
        turn=turn,
        time=context.clock.now(),
        block=market_view.block.number,
        view_sha256=view.view_sha256,
        seen=seen,
        gas_reserve_wei=funds.gas_reserve_wei,
    )
    await context.commit(run, [wake])
    began, body, tools = time.monotonic(), view.body | seen, partial(answer_tool, context, run, preview)
    try:
        # An answer that a model was paid for is stored at once, so that an interruption cannot lose it.
        async with context.turn_steps.step(waits=not run.setup.uses_model):
            result = await ask(context.turns, context.plan, run, body, seconds, tools)
            took = time.monotonic() - began
            # Bots that answer at once are all asked before any answer is read, so that none is woken late.
            await asyncio.sleep(0)
    except Exception:
        log.exception("a turn runner failed", run=run.id)
        await context.commit(
            run, lost_turn(context, run, turn, "fault", "The referee could not run the bot.")
        )
        return []
    rows = turn_rows(run, context.rules, body, result, context.clock.now(), took, shortened=shortened)
    await context.commit(run, rows)
    return [run.order_states[row.order_id] for row in rows if isinstance(row, OrderRow)]


def turn_rows(
    run: Run,
    rules: Rules,
    body: Json,
    result: TurnResult,
    ended_at: datetime,
    seconds: float,
    *,
    shortened: bool = False,
) -> list[Row]:
    """The rows that record what a bot made of the turn `body`: how it ended, its calls and its orders."""
    turn, listed = body["turn"], frozenset(token["address"] for token in body["tokens"])
    decision, verdict = _judge(rules, body["phase"], listed, result, shortened)
    if chosen := run.setup.harness.manifest.view:
        listed = frozenset(token["address"] for token in chosen.listed(body))
    ended = TurnRow(
        run_id=run.id,
        turn=turn,
        time=ended_at,
        reply=result.answer.reply,
        log=result.answer.log or None,
        shown=sorted((listed | result.shown) - run.shown),
        seconds=seconds,
        **verdict,
    )
    orders = [
        OrderRow(
            order_id=f"{run.id}-t{turn}-{position}",
            run_id=run.id,
            turn=turn,
            position=position,
            action=read_action(request),
            token=read_address(request.get("token")),
            request=request,
        )
        for position, request in enumerate(decision.orders if decision else (), 1)
    ]
    return [ended, *call_rows(run, turn, result), *orders]


def lost_turn(context: WindowContext, run: Run, turn: int, error: str, message: str) -> list[Row]:
    """A turn that no bot is to blame for. If a model was asked, its bill is unknown, and so unpriced."""
    ended = TurnRow(
        run_id=run.id,
        turn=turn,
        time=context.clock.now(),
        status="market_outage" if error == "no_market" else "referee_outage",
        error=error,
        message=message,
    )
    if turn not in run.woken or run.setup.model is None:
        return [ended]
    unknown = ModelCall(model_asked=run.setup.model)
    return [ended, ModelCallRow(run_id=run.id, turn=turn, number=1, **dict(unknown))]


async def ask(
    turns: Turns, plan: Plan, run: Run, body: Json, seconds: float, tools: AnswerTool
) -> TurnResult:
    cap, trial = plan.rules.compute_cap_usd, plan.trial
    return await turns.take(
        run.setup,
        body,
        run=run.id,
        seed=run.seed,
        seconds=seconds,
        dollars=None if cap is None else cap - run.spent_usd,
        prices=plan.prices,
        answer_tool=tools,
        tokens=trial.tokens if trial else None,
        steps=trial.steps if trial else None,
    )


def _judge(
    rules: Rules, phase: Phase, listed: frozenset[str], result: TurnResult, shortened: bool
) -> tuple[Decision | None, dict[str, Any]]:
    """The decision, if there is one, and the columns that say how the turn ended."""
    answer = result.answer
    status, error, message = answer.status, answer.error, answer.message
    if status == "answered":
        try:
            decision = read_decision(answer.reply, phase, rules.max_orders, deals=rules.deals)
        except BotError as failure:
            status, error, message = "bot_error", failure.name, str(failure)
        else:
            said = {"plan": decision.plan, "reason": decision.reason, "notes": decision.notes}
            forecasts, refused = read_forecasts(decision.forecasts, listed)
            judged = {"forecasts": forecasts or None, "forecasts_refused": refused}
            return decision, {"status": "decided", **said, **judged}
    blame: str = status
    if status == "bot_error" and result.market_outage:
        blame = "market_outage"
    elif status == "bot_error" and shortened and error == "timeout":
        blame = "referee_outage"
    elif status == "provider_outage" and error in ("cut_off", "host_fault"):
        blame = "referee_outage"  # A runner's answer has only one status for an outage.
    return None, {"status": blame, "error": error, "message": message}


def call_rows(run: Run, turn: int, result: TurnResult) -> list[Row]:
    own: Json = {"run_id": run.id, "turn": turn}
    model_calls, tool_calls = enumerate(result.answer.model_calls, 1), enumerate(result.tool_calls, 1)
    return [
        *(ModelCallRow(**own, number=number, **dict(call)) for number, call in model_calls),
        *(ToolCallRow(**own, number=number, **vars(call)) for number, call in tool_calls),
    ]


async def _carried_notes(context: WindowContext, run: Run) -> str:
    """With `memory`, the same copy's notes from an earlier window, until the run writes its own.

    They are read at each wake, because a research turn may come before the previous window has closed.
    """
    length = run.setup.harness.manifest.memory
    if not length or run.notes:
        return ""
    return (await context.store.read(_latest_notes, context.row, run.row))[:length]


def _latest_notes(connection: DuckDBPyConnection, window: WindowRow, run: RunRow) -> str:
    earlier = list(queries.earlier_notes(connection, window, run))
    if any(_is_same_market(written_in, window) for written_in, _ in earlier):
        return ""
    return next((notes for written_in, notes in earlier if not _may_tell_the_future(written_in, window)), "")


def _is_same_market(written_in: WindowRow, window: WindowRow) -> bool:
    """Notes from this window mean that the run has emptied them.

    Notes from this script hold its prices, and so may all the notes that were written after them.
    """
    same_script = window.market is not None and written_in.market == window.market
    return written_in.window_id == window.window_id or (same_script and window.recording is None)


def _may_tell_the_future(written_in: WindowRow, window: WindowRow) -> bool:
    """Recordings are played in any order, so one takes notes only from a recording of an earlier time."""
    if window.recording is None:
        return False
    if written_in.recording is None:
        return True
    ended = datetime.fromisoformat(written_in.recording["ends_at"])
    return ended > datetime.fromisoformat(window.recording["opens_at"])
