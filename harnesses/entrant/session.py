"""Plays one window as an entrant: binds the key, sits the exam, joins, and answers each turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import quote

from canonical import Json
from harnesses.entrant.client import EntrantClient
from harnesses.entrant.errors import EntrantError, RefusedError
from harnesses.manifest import Setup

PATIENCE_S = 600
"""How long to keep retrying a referee that has stopped answering, for example while it restarts."""
POLL_S = 25


@dataclass(frozen=True, slots=True)
class TurnReply:
    """How a turn ends, and the body to post."""

    ending: Literal["decision", "failure"]
    body: Json


CallTool: TypeAlias = Callable[[str, Json], Awaitable[Json]]
Take: TypeAlias = Callable[[Json, CallTool], Awaitable[TurnReply]]
"""Takes an open turn, as the referee gives it."""


class EntrantSession:
    """Plays one window. Every step is safe to repeat, so running it again resumes an interrupted run.

    `keep` is given the run and each signed receipt, with the body that was sent.
    """

    def __init__(
        self,
        client: EntrantClient,
        take: Take,
        tell: Callable[[str], object],
        keep: Callable[[str, Json], object] = lambda *_: None,
    ) -> None:
        self._client, self._take, self._tell, self._keep = client, take, tell, keep

    async def bind(self, setup: Setup, name: str | None, invitation: str | None) -> Json:
        harness = setup.harness
        declaration = {
            "name": name or harness.name,
            "model": setup.model,
            "harness_sha256": harness.sha256,
            "tools": [] if not harness.tools else harness.manifest.tools,
            "actions": harness.manifest.actions,
            "invitation": invitation,
        }
        return await self._client.call("POST", "/entrant", declaration, patience_s=3)

    async def play(self, window_id: str | None) -> Json:
        """Play this window, or the one already joined, or the first with a seat. Returns the run's result."""
        for run in (await self._call("GET", "/entrant"))["runs"]:
            if run["purpose"] == "window" and not run["ended"] and window_id in (None, run["window"]):
                self._tell(f"Taking up run {run['run']}.")
                return await self._finish(run["run"])
        path = f"/windows/{quote(window_id or await self._choose(), safe='')}"
        try:
            seat = await self._call("POST", f"{path}/join")
        except RefusedError as refusal:
            if refusal.name != "exam-needed":
                raise
            await self._pass_exam(path)
            seat = await self._call("POST", f"{path}/join")
        self._tell(f"Joined window {seat['window']} as run {seat['run']}.")
        return await self._finish(seat["run"])

    async def _choose(self) -> str:
        for window in (await self._call("GET", "/windows"))["windows"]:
            if window["joinable"]:
                return str(window["window"])
        raise EntrantError(f"no window at {self._client.url} has a seat now; try again later")

    async def _pass_exam(self, path: str) -> None:
        self._tell("Sitting the exam.")
        exam = await self._call("POST", f"{path}/exam")
        if exam["result"] == "sitting":
            exam = (await self._finish(exam["run"]))["exam"]
        if exam["result"] != "passed":
            raise EntrantError(f"the exam was {exam['result'].replace('_', ' ')}: {exam['message']}")
        self._tell("Passed the exam.")

    async def _finish(self, run: str) -> Json:
        while (found := await self._call("GET", f"/runs/{run}/turn?wait={POLL_S}"))["status"] != "ended":
            if found["status"] == "open":
                await self._answer(found)
        return await self._call("GET", f"/runs/{run}")

    async def _answer(self, found: Json) -> None:
        path = f"/runs/{found['run']}/turns/{found['number']}"

        async def call_tool(name: str, arguments: Json) -> Json:
            try:
                reply: Json = (await self._call("POST", f"{path}/tools/{name}", arguments))["reply"]
            except EntrantError as error:
                return {"error": str(error)}
            return reply

        said = await self._take(found, call_tool)
        try:
            receipt = await self._post(path, said)
        except RefusedError as refusal:
            if refusal.name not in ("late", "already-answered"):
                raise
            receipt = {"status": refusal.name, "message": refusal.detail}
        if receipt.get("signed"):
            self._keep(found["run"], {"signed": receipt["signed"], "sent": receipt["sent"]})
        why = f": {receipt['message']}" if receipt["message"] else "."
        self._tell(f"Turn {found['number']}: {receipt['status'].replace('_', ' ')}{why}")

    async def _post(self, path: str, said: TurnReply) -> Json:
        sent = said.body if said.ending == "decision" else None  # The referee rewrites a failure.
        try:
            return await self._call("POST", f"{path}/{said.ending}", said.body) | {"sent": sent}
        except RefusedError as refusal:
            if refusal.name not in ("bad-decision", "too-large", "too-deep"):
                raise
            failure = {"message": refusal.detail, "usage": said.body.get("usage", [])}
            return await self._call("POST", f"{path}/failure", failure) | {"sent": None}

    async def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        return await self._client.call(method, path, body, patience_s=PATIENCE_S)
