"""Takes a remote referee's turns with a harness on this machine, as that referee would have run it."""

import json
from dataclasses import asdict
from decimal import Decimal

from pydantic import BaseModel

from canonical import Json
from harnesses import Answer, Setup
from harnesses.entrant import Key
from harnesses.entrant.session import CallTool, TurnReply
from harnesses.usage import UsageReport
from referee.core.decisions import read_decision
from referee.core.errors import BotError
from referee.core.hashing import derive_seed
from referee.core.tools import ToolReply
from referee.turns import Turns

POSTING_S = 2
"""The seconds at the end of a turn that are reserved for posting its answer."""


class LocalBot:
    def __init__(self, turns: Turns, setup: Setup, key: Key) -> None:
        self._turns, self._setup, self._key = turns, setup, key
        self._runs: set[str] = set()

    async def take(self, found: Json, call_tool: CallTool) -> TurnReply:
        async def answer_tool(name: str, arguments: BaseModel) -> ToolReply:
            return ToolReply(await call_tool(name, arguments.model_dump(mode="json", exclude_unset=True)))

        turn, seconds, dollars = found["turn"], found["seconds_left"], found["dollars_left"]
        run = f"{self._key.id}/{found['run']}"
        self._runs.add(run)
        result = await self._turns.take(
            self._setup,
            turn,
            run=run,
            seed=derive_seed(0, run),
            seconds=seconds - min(POSTING_S, seconds / 5),
            dollars=None if dollars is None else Decimal(dollars),
            prices={},
            answer_tool=answer_tool,
        )
        answer, usage = result.answer, self._usage(result.answer)
        if answer.status == "answered":
            try:
                decision = read_decision(answer.reply, turn["phase"], turn["rules"]["max_orders"])
            except BotError as error:
                answer = answer.as_bot_error(error.name, str(error))
            else:
                said = {name: value for name, value in asdict(decision).items() if value is not None}
                return TurnReply("decision", said | {"usage": usage})
        return TurnReply("failure", {"message": f"{answer.error}: {answer.message}", "usage": usage})

    def release(self) -> None:
        """Drop the private folders of the runs that it played."""
        for run in self._runs:
            self._turns.release(run)

    def _usage(self, answer: Answer) -> list[Json]:
        """The counts alone: prompts and transcripts stay on this machine."""
        calls = answer.model_calls
        if self._setup.harness.kind == "model":
            counts = set(UsageReport.model_fields) - {"messages"}
            # A refused request has no bill. One that timed out may have, so it is reported without counts.
            billed = [call for call in calls if not call.error or call.cost_usd != 0]
            return [call.model_dump(include=counts) | {"model": call.model_served} for call in billed]
        if any(call.error for call in calls):
            return [{}]  # Unreadable, and so unpriced.
        try:
            usage = json.JSONDecoder().raw_decode(answer.reply.lstrip())[0]["usage"] or []
        except (ValueError, LookupError, TypeError, RecursionError):
            return []
        reports = map(UsageReport.model_validate, usage if isinstance(usage, list) else [usage])
        return [report.model_dump(exclude={"messages"}) for report in reports]
