"""Takes a `remote` bot's turn: holds it open for the entrant to fetch and answer. It never calls out."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from canonical import Json
from harnesses.manifest import Setup
from harnesses.protocol import Answer, Grant, Tools
from harnesses.usage import reported_calls


@dataclass(eq=False)
class OpenTurn:
    """A turn that waits for its entrant."""

    setup: Setup
    turn: Json
    grant: Grant
    tools: Tools
    deadline: float
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)

    @property
    def number(self) -> int:
        return int(self.turn["turn"])

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def decide(self, reply: str) -> None:
        self.answer.set_result(self._said(reply))

    def fail(self, error: str, message: str, reply: str = "") -> None:
        """End the turn as a bot error. If entrants could report outages, they could excuse any turn."""
        self.answer.set_result(self._said(reply).as_bot_error(error, message))

    def _said(self, reply: str) -> Answer:
        calls = reported_calls(reply, self.setup.model, self.grant.prices)
        return Answer(status="answered", reply=reply, model_calls=calls)


class RemoteRunner:
    """`on_open` is told of each new turn, and may answer it at once."""

    def __init__(self, on_open: Callable[[OpenTurn], None]) -> None:
        self._on_open = on_open
        self._turns: dict[str, OpenTurn] = {}

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        held = self._turns[grant.run] = OpenTurn(setup, turn, grant, tools, time.monotonic() + grant.seconds)
        try:
            self._on_open(held)
            await asyncio.wait([held.answer], timeout=grant.seconds)
        finally:
            del self._turns[grant.run]
        if not held.answer.done():
            held.fail("timeout", f"No decision had come after {grant.seconds:.0f} s.")
        return held.answer.result()

    def open_turn(self, run: str) -> OpenTurn | None:
        """The run's turn, while it can still be answered."""
        held = self._turns.get(run)
        return held if held and not held.answer.done() and held.seconds_left > 0 else None
