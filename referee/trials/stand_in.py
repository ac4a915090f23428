"""Takes a trial's turns with a runner of the trial's own, in place of the setup's."""

from pathlib import Path
from typing import Any

from canonical import Json
from harnesses import Harness, Manifest, Setup, TurnRunner
from referee.turns import TurnResult, Turns

_MANIFEST = Manifest.model_validate({"name": "stand-in", "kind": "remote", "limits": {"tool_calls": 200}})
"""Every tool, and as many calls as any harness may allow itself."""


class StandIn(Turns):
    """A replacement runner for a trial. Tools, their records and the turn's rows work as in any turn."""

    def __init__(self, workdir: Path, runner: TurnRunner) -> None:
        super().__init__(workdir, dotenvs=(), runners={"remote": runner})
        self._setup = Setup(harness=Harness.from_files(_MANIFEST, {}))

    async def take(self, setup: Setup, turn: Json, **terms: Any) -> TurnResult:
        return await super().take(self._setup, turn, **terms)
