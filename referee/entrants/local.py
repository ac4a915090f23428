"""Takes a remote referee's turns with a harness on this machine, as that referee would have run it."""

from dataclasses import asdict
from decimal import Decimal

from pydantic import BaseModel

from canonical import Json
from harnesses import Answer, Setup
from harnesses.entrant import Key
from harnesses.entrant.session import CallTool, TurnReply
from harnesses.usage import as_report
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
                decision = read_decision(
                    answer.reply, turn["phase"], turn["rules"]["max_orders"], deals="shared" in turn
                )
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
        # A refused request has no bill. One that timed out may have, so it is reported without counts.
        return [as_report(call) for call in answer.model_calls if not call.error or call.cost_usd != 0]
