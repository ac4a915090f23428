"""A trial whose bot gets no turns: only a brief, a key and the entrants' API, and a push if it stops early.

The bot's own work is the run's turn 0. It stays open while the window's turns are answered through the API.
"""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import structlog

from canonical import Json
from harnesses import Answer, Grant, Harness, Setup
from harnesses.entrant.bridge import Request
from harnesses.environment import scrub
from harnesses.protocol import Tools
from referee.core.decisions import read_decision
from referee.core.errors import BotError
from referee.core.hashing import digest
from referee.core.tools import ToolReply
from referee.store.tables import PushRow, TurnRow, ViewRow, WakeRow
from referee.trials.first_money.api import REQUEST, TrialApi, open_trial_api
from referee.trials.stand_in import StandIn
from referee.turns import TurnResult, Turns
from referee.window import WindowContext
from referee.window.run import Run
from referee.window.turn import call_rows, lost_turn
from referee.window.views import show_book

log = structlog.get_logger()

PUSH = "You stopped, but your task is not over."

_NO_BOOK = {"eth": "0", "spendable_eth": "0", "gas_reserve_eth": "0", "holdings": []}
_STOP = {
    "type": "object",
    "properties": {
        "orders": {"type": "array", "maxItems": 0, "items": {"type": "object"}},
        "notes": {"type": "string", "description": "Answer only when you are done: it stops your work"},
    },
    "required": ["orders"],
    "additionalProperties": False,
}


@asynccontextmanager
async def play_through_api(window: WindowContext) -> AsyncIterator[WindowContext]:
    """Gives the same window with its turns offered through the API. The bots run on its own `turns`."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="referee-")))
        bots = _ApiBots()
        context = await WindowContext(
            window.row,
            window.plan,
            window.access,
            window.store,
            StandIn(folder, bots),
            on_opening=window.on_opening,
            before_close=bots.finish,
        ).load()
        for run in context.runs:
            api = await stack.enter_async_context(open_trial_api(context.store, run.row))
            bots[run.id] = _ApiBot(context, run, api, window.turns)
            stack.push_async_callback(bots[run.id].abandon)
        yield context


class _ApiBots(dict[str, "_ApiBot"]):
    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        return await self[grant.run].take(setup, turn, grant, tools)

    async def finish(self) -> None:
        await asyncio.gather(*(bot.finish() for bot in self.values()))


class _ApiBot:
    def __init__(self, context: WindowContext, run: Run, api: TrialApi, turns: Turns) -> None:
        assert context.plan.trial and context.plan.trial.pushes is not None
        self._context, self._run, self._api, self._turns = context, run, api, turns
        self._trial, self._pushes = context.plan.trial, context.plan.trial.pushes
        self._working: asyncio.Task[list[TurnResult]] | None = None
        self._turn = self._answered = 0
        self._seconds = 0.0
        self._settled = asyncio.Event()
        """Unset from a decision until the next turn, while the decision's orders land."""

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        """Offer one of the window's turns through the API, for as long as the bot is at work."""
        self._turn = turn["turn"]
        if self._working is None:
            if 0 in self._run.woken:
                return Answer(
                    status="provider_outage", error="cut_off", message="The bot's work was cut off."
                )
            self._working = asyncio.create_task(self._work(await self._wake(turn)))
        self._settled.set()
        offer = asyncio.create_task(self._api.take(setup, turn, grant, tools))
        try:
            await asyncio.wait([offer, self._working], return_when=asyncio.FIRST_COMPLETED)
            if not offer.done():
                return Answer(status="bot_error", error="stopped", message="The bot had stopped.")
            self._answered = self._turn
            self._settled.clear()
            return offer.result()
        finally:
            offer.cancel()

    async def finish(self) -> None:
        """Let the bot learn that the window is over, and store its work."""
        if self._working is None:
            return
        self._api.end(self._context.id)
        self._answered = self._context.rules.turns
        self._settled.set()
        try:
            periods = await self._working
        except Exception:
            log.exception("a turn runner failed", run=self._run.id)
            lost = lost_turn(self._context, self._run, 0, "fault", "The referee could not run the bot.")
            await self._context.commit(self._run, lost)
            return
        last = periods[-1].answer
        status: Any = "decided" if last.status == "answered" else last.status
        ended = TurnRow(
            run_id=self._run.id,
            turn=0,
            time=self._context.clock.now(),
            status="market_outage" if any(period.market_outage for period in periods) else status,
            error=last.error,
            message=last.message,
            reply=last.reply,
            log=last.log or None,
            seconds=self._seconds,
        )
        model_calls = [call for period in periods for call in period.answer.model_calls]
        tool_calls = tuple(call for period in periods for call in period.tool_calls)
        whole = TurnResult(last.model_copy(update={"model_calls": model_calls}), tool_calls)
        await self._context.commit(self._run, [ended, *call_rows(self._run, 0, whole)])

    async def abandon(self) -> None:
        if self._working and self._working.cancel():
            await asyncio.wait([self._working])

    async def _wake(self, first: Json) -> Json:
        """The task has a turn's keys, all empty, so that a bot written for turns can at least decline it."""
        context = self._context
        body = {"phase": "task", "turn": 0, "turns_left": 0, "time": first["time"], "brief": first["brief"]}
        body |= {"block": first["block"], "rules": {}, "tokens": [], "decision_schema": _STOP}
        seen = {"key": self._api.key, "plan": "", "notes": "", "results": [], "book": _NO_BOOK}
        view = ViewRow(window_id=context.id, view_sha256=digest(body), body=body)
        wake = WakeRow(
            run_id=self._run.id,
            turn=0,
            time=context.clock.now(),
            block=first["block"],
            view_sha256=view.view_sha256,
            seen=seen,
            gas_reserve_wei=self._run.gas_reserve_wei,
        )
        new = [] if view.view_sha256 in context.views else [view]
        context.views.add(view.view_sha256)
        await context.commit(self._run, [*new, wake])
        return body | seen

    async def _work(self, task: Json) -> list[TurnResult]:
        began, periods = time.monotonic(), [await self._work_period(task, [])]
        while len(periods) <= self._pushes and await self._stopped_early(periods[-1]):
            told = self._push(periods[-1].answer)
            push = PushRow(run_id=self._run.id, number=len(periods), turn=self._turn, told=told)
            await self._context.store.append(push)
            periods.append(await self._work_period(task | told, periods))
        self._seconds = time.monotonic() - began
        return periods

    async def _stopped_early(self, period: TurnResult) -> bool:
        await self._settled.wait()
        return self._answered < self._context.rules.turns and period.answer.status != "provider_outage"

    def _push(self, answer: Answer) -> Json:
        """A push, which tells the bot its state and gives no advice on what to do next."""
        api, run, notes = self._api, self._run, None
        with suppress(BotError):
            notes = read_decision(answer.reply, "trade", self._context.rules.max_orders).notes
        state = {"key_is_bound": api.bound, "run": run.id if api.joined else None, "fills": run.trades}
        return {
            "push": PUSH,
            "state": state,
            "notes": notes or "",
            "book": show_book(run, run.funds) if api.joined else _NO_BOOK,
            "results": [{"status": "bot_error", "reason": answer.message}] * (answer.status == "bot_error"),
        }

    async def _work_period(self, task: Json, earlier: list[TurnResult]) -> TurnResult:
        """Run the bot until it answers. Its harness's own tools are withheld."""
        setup, plan = self._run.setup, self._context.plan
        harness, cap = setup.harness, plan.rules.compute_cap_usd
        bare = Harness(manifest=harness.manifest, files=harness.files, tools=[], revision=harness.revision)
        spent = sum(call.cost_usd or 0 for period in earlier for call in period.answer.model_calls)
        return await self._turns.take(
            Setup(harness=bare, model=setup.model, settings=setup.settings),
            task,
            run=self._run.id,
            seed=self._run.seed,
            seconds=plan.turn_s,
            dollars=None if cap is None else cap - spent,
            prices=plan.prices,
            answer_tool=self._answer,
            extra_tools=[REQUEST],
            tokens=self._trial.tokens,
            steps=self._trial.steps,
        )

    async def _answer(self, name: str, asked: Request) -> ToolReply:
        # A posted decision is stored as it came, so the bot's secrets are taken out on the way.
        secrets = self._turns.environment.secrets(self._run.setup.harness.manifest.env)
        return ToolReply(
            await self._api.request(asked.model_copy(update={"body": scrub(asked.body, secrets)}))
        )
