"""One turn: what the bot sees is stored, the bot is asked, and its decision is stored."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from harnesses import Answer, ModelCall
from referee.core.book import Book
from referee.core.decisions import Decision, read_decision
from referee.core.errors import BotError
from referee.core.orders import read_action, read_address
from referee.store.rows import Row
from referee.store.tables import ModelCallRow, OrderRow, ToolCallRow, TurnRow, WakeRow
from referee.turns import Taken
from referee.window.run import Run, Ticket
from referee.window.stage import Stage
from referee.window.tools import answer_tool
from referee.window.views import Scene, show_book, show_results

log = structlog.get_logger()


async def take_turn(
    stage: Stage, run: Run, scene: Scene, seconds: float, *, shortened: bool, preview: Book | None = None
) -> list[Ticket]:
    """Returns the stored orders. A `shortened` turn that times out is not the bot's fault.

    `preview` is the book to show before the opening has priced the stake.
    """
    view, turn = scene.views[tuple(run.actions)], scene.turn
    funds = replace(run.funds, book=preview or run.book, gas_reserve_wei=scene.gas_reserve_wei)
    seen = {"plan": run.plan, "notes": run.notes, "results": show_results(run), "book": show_book(run, funds)}
    if stage.plan.trial and stage.plan.trial.notes_only:
        seen["results"] = []
        stage.turns.release(run.id)
    wake = WakeRow(
        run_id=run.id,
        turn=turn,
        time=stage.clock.now(),
        block=scene.block.number,
        view_sha256=view.view_sha256,
        seen=seen,
    )
    await stage.commit(run, [wake])
    began = time.monotonic()
    taken = await _ask(stage, run, view.body | seen, seconds, preview)
    if taken is None:
        await stage.commit(run, lost_turn(stage, run, turn, "fault", "The referee could not run the bot."))
        return []
    decision, verdict = _judge(stage, scene, taken, shortened)
    ended = TurnRow(
        run_id=run.id,
        turn=turn,
        time=stage.clock.now(),
        reply=taken.answer.reply,
        log=taken.answer.log or None,
        shown=sorted((scene.tokens | taken.shown) - run.shown),
        seconds=time.monotonic() - began,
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
    await stage.commit(run, [ended, *call_rows(run, turn, taken), *orders])
    return [run.tickets[order.order_id] for order in orders]


def lost_turn(stage: Stage, run: Run, turn: int, error: str, message: str) -> list[Row]:
    """A turn that no bot is to blame for. If a model was asked, its bill is unknown, and so unpriced."""
    ended = TurnRow(
        run_id=run.id,
        turn=turn,
        time=stage.clock.now(),
        status="market_outage" if error == "no_market" else "referee_outage",
        error=error,
        message=message,
    )
    if turn not in run.woken or run.setup.model is None:
        return [ended]
    unknown = ModelCall(model_asked=run.setup.model)
    return [ended, ModelCallRow(run_id=run.id, turn=turn, number=1, **dict(unknown))]


async def _ask(
    stage: Stage, run: Run, turn: dict[str, Any], seconds: float, preview: Book | None
) -> Taken | None:
    cap, trial = stage.rules.compute_cap_usd, stage.plan.trial
    try:
        return await stage.turns.take(
            run.setup,
            turn,
            run=run.id,
            seed=run.seed,
            seconds=seconds,
            dollars=None if cap is None else cap - run.spent_usd,
            prices=stage.plan.prices,
            answer_tool=partial(answer_tool, stage, run, preview),
            tokens=trial.tokens if trial else None,
            steps=trial.steps if trial else None,
        )
    except Exception:
        log.exception("a turn runner failed", run=run.id)
        return None


def _judge(
    stage: Stage, scene: Scene, taken: Taken, shortened: bool
) -> tuple[Decision | None, dict[str, Any]]:
    """The decision, if there is one, and the columns that say how the turn ended."""
    answer: Answer = taken.answer
    status, error, message = answer.status, answer.error, answer.message
    if status == "answered":
        try:
            decision = read_decision(answer.reply, scene.phase, stage.rules.max_orders)
        except BotError as failure:
            status, error, message = "bot_error", failure.name, str(failure)
        else:
            said = {"plan": decision.plan, "reason": decision.reason, "notes": decision.notes}
            return decision, {"status": "decided", **said}
    blame: str = status
    if status == "bot_error" and taken.market_outage:
        blame = "market_outage"
    elif status == "bot_error" and shortened and error == "timeout":
        blame = "referee_outage"
    return None, {"status": blame, "error": error, "message": message}


def call_rows(run: Run, turn: int, taken: Taken) -> list[Row]:
    return [
        *(
            ModelCallRow(run_id=run.id, turn=turn, number=number, **dict(call))
            for number, call in enumerate(taken.answer.model_calls, 1)
        ),
        *(
            ToolCallRow(
                run_id=run.id,
                turn=turn,
                number=number,
                name=call.name,
                arguments=call.arguments,
                reply=call.reply,
                seconds=call.seconds,
            )
            for number, call in enumerate(taken.tool_calls, 1)
        ),
    ]
