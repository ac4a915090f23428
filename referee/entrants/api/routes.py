"""The API's paths: each reads its request, calls `Lobby` or `EntrantTurns`, and says what comes next."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from canonical import Json
from harnesses import Manifest
from harnesses.tools import read_arguments
from referee.core.orders import ACTIONS, explain
from referee.entrants.api import guide, messages
from referee.entrants.lobby import Lobby
from referee.entrants.problems import PROBLEMS, ProblemError
from referee.entrants.registry import BoundEntrant, remote_setup
from referee.entrants.turns import EntrantTurns
from referee.store.tables import RunRow

_Sent = TypeVar("_Sent", bound=messages.Sent)

DEFAULT_WAIT_S = 25


@dataclass(frozen=True)
class ApiCall:
    """One request that has got past the guard. `key` is empty on a path that needs no signature."""

    lobby: Lobby
    entrant_turns: EntrantTurns
    url: str
    path: Mapping[str, str]
    query: Mapping[str, str]
    key: str = ""
    body: bytes = b""

    @property
    def entrant(self) -> BoundEntrant:
        if entrant := self.lobby.registry.entrants.get(self.key):
            return entrant
        refusal = ProblemError("unbound", "The signature holds, but this referee does not know the key.")
        refusal.next = guide.bind_step(self.lobby.admission)
        raise refusal

    @property
    def run(self) -> RunRow:
        return self.entrant_turns.own_run(self.entrant, self.path["run"])

    @property
    def number(self) -> int:
        return _whole(self.path["number"], "The turn's number")

    @property
    def text(self) -> str:
        try:
            return self.body.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ProblemError("bad-request", "The body is not UTF-8.") from None

    def read(self, model: type[_Sent]) -> _Sent:
        try:
            return model.model_validate_json(self.text.strip() or "{}")
        except ValidationError as error:
            raise ProblemError("bad-request", explain(error, model).replace("``", "The body") + ".") from None


Handler = Callable[[ApiCall], Awaitable[Json | str]]


@dataclass(frozen=True)
class ApiRoute:
    """Its handler's name and docstring are its operation's id and summary."""

    method: Literal["GET", "POST"]
    path: str
    handler: Handler
    gives: type[BaseModel] | None
    """None is plain text."""
    takes: type[BaseModel] | Literal["Decision", "Arguments"] | None = None

    @property
    def signed(self) -> bool:
        return self.method == "POST" or self.path.startswith(("/entrant", "/runs"))


async def welcome(call: ApiCall) -> Json:
    """What this is, and the steps to a first fill."""
    steps = guide.steps(call.lobby.admission)
    return {
        "name": guide.NAME,
        "about": guide.ABOUT,
        "url": call.url,
        "admission": call.lobby.admission,
        "links": {name: call.url + path for name, path in guide.LINKS.items()},
        "steps": steps,
        "limits": call.lobby.limits.model_dump(),
        "next": f"{steps[0]} Sign it as GET /llms.txt describes, unless your HTTP tool signs for you.",
    }


async def rules(call: ApiCall) -> str:
    """The rules in words."""
    return guide.rules_text()


async def llms(call: ApiCall) -> str:
    """The steps, the signing recipe and the limits, in Markdown."""
    return guide.llms_text(call.url, call.lobby.admission, call.lobby.limits)


async def problem(call: ApiCall) -> str:
    """What a refusal's `type` means."""
    if found := PROBLEMS.get(call.path["problem"]):
        return f"{found.status}: {found.title}. {found.next}\n"
    raise ProblemError("not-found", "There is no such problem.")


async def bind(call: ApiCall) -> Json:
    """Bind the signing key, or declare its next harness."""
    sent = call.read(messages.Declaration)
    if unknown := set(sent.actions or ()) - ACTIONS.keys():
        raise ProblemError("bad-request", f"`actions`: {min(unknown)!r} is not one of {', '.join(ACTIONS)}.")
    try:
        manifest = Manifest(name=sent.name, kind="remote", tools=sent.tools, actions=sent.actions)
    except ValidationError as error:
        raise ProblemError("bad-request", f"{explain(error, Manifest)}.") from None
    setup = remote_setup(call.key, sent.harness_sha256, manifest, sent.model)
    await call.lobby.bind(call.key, setup, sent.invitation)
    return await entrant(call)


async def entrant(call: ApiCall) -> Json:
    """The key's declaration, exams and runs."""
    found = call.lobby.registry.describe(call.entrant)
    found["exams"] = await call.lobby.sittings(call.entrant)
    if found["retired_at"]:
        return found | {"next": PROBLEMS["retired"].next}
    playing = [seat["run"] for seat in found["runs"] if not seat["ended"]]
    return found | {"next": _wait_for(playing[0]) if playing else _FIND_WINDOW}


async def retire_key(call: ApiCall) -> Json:
    """Retire the key for good. Its results stay, and its unfinished runs lose their turns."""
    await call.lobby.retire(call.entrant, call.read(messages.Retirement).reason)
    return await entrant(call)


async def windows(call: ApiCall) -> Json:
    """The unfinished windows that are open to entrants."""
    found = await call.lobby.windows()
    offers = (_enter(offer) for offer in found if offer["joinable"])
    return {"windows": found, "next": next(offers, "No seat is free now. Ask again later: GET /windows.")}


async def window(call: ApiCall) -> Json:
    """One window, with its rules."""
    found = await call.lobby.window(call.path["window"])
    return found | {"next": _enter(found) if found["joinable"] else _FIND_WINDOW}


async def sit_exam(call: ApiCall) -> Json:
    """Begin the exam on this window's network. Gives the sitting in play, or the pass, if there is one."""
    who, window_id = call.entrant, call.path["window"]
    call.read(messages.Nothing)
    found = await call.lobby.sit(who, window_id)
    if found["result"] == "passed":
        return found | {"next": f"Take a seat: POST /windows/{window_id}/join."}
    task = "To pass, answer all three turns in time, place at least one order, and have none refused."
    return found | {"next": f"{_wait_for(found['run'])} {task}"}


async def join(call: ApiCall) -> Json:
    """Take a seat in a window. Every run gets the same stake."""
    who = call.entrant
    call.read(messages.Nothing)
    run = await call.lobby.join(who, call.path["window"])
    return call.lobby.registry.describe_run(run) | {"next": _wait_for(run.run_id)}


async def run(call: ApiCall) -> Json:
    """One of the key's runs: its orders, fills and, after the close, its score."""
    found = await call.entrant_turns.result(call.entrant, call.run)
    if not found["ended"]:
        return found | {"next": _wait_for(found["run"])}
    failed = found["exam"] and found["exam"]["result"] != "passed"
    return found | {"next": "Mend what `exam` names, and sit it again. " * bool(failed) + _FIND_WINDOW}


async def next_turn(call: ApiCall) -> Json:
    """Wait for the run's next turn. An open turn is given again until it is answered."""
    own, wait_s = call.run, _whole(call.query.get("wait", str(DEFAULT_WAIT_S)), "`wait`")
    found = await call.entrant_turns.next_turn(own, min(wait_s, call.lobby.limits.wait_s))
    if found["status"] != "open":
        ended = f"See how it went: GET /runs/{own.run_id}."
        return found | {"next": ended if found["status"] == "ended" else _wait_for(own.run_id)}
    path = f"/runs/{own.run_id}/turns/{found['number']}"
    body = (
        '{"plan": "how you will trade"}'
        if found["turn"]["phase"] == "research"
        else f'{guide.ORDER_EXAMPLE}, for an address in `turn.tokens`, or {{"orders": []}} to hold'
    )
    tools = f" Before that you may POST {path}/tools/{{tool}}." if found["tools"] else ""
    return found | {"next": f"Decide in `seconds_left`: POST {path}/decision with {body}.{tools}"}


async def call_tool(call: ApiCall) -> Json:
    """Call one of the open turn's tools."""
    own, number = call.run, call.number
    reply = await call.entrant_turns.call_tool(own, number, call.path["tool"], read_arguments(call.text))
    return {"reply": reply, "next": f"Decide: POST /runs/{own.run_id}/turns/{number}/decision."}


async def decide(call: ApiCall) -> Json:
    """Answer the open turn. The same decision again gets the same receipt, and is not filled twice."""
    found = await call.entrant_turns.decide(call.run, call.number, call.text)
    return found | {"next": f"{_wait_for(found['run'])} Its `results` say what came of your orders."}


async def give_up(call: ApiCall) -> Json:
    """End the open turn with no decision, and report what it cost."""
    own, sent = call.run, call.read(messages.Failure)
    reply = json.dumps(sent.model_dump(mode="json", exclude_defaults=True))
    return await call.entrant_turns.give_up(own, call.number, sent.message, reply) | {
        "next": _wait_for(own.run_id)
    }


_TURN = "/runs/{run}/turns/{number}"
ROUTES = (
    ApiRoute("GET", "/", welcome, messages.Welcome),
    ApiRoute("GET", "/rules", rules, None),
    ApiRoute("GET", "/llms.txt", llms, None),
    ApiRoute("GET", "/problems/{problem}", problem, None),
    ApiRoute("POST", "/entrant", bind, messages.Entrant, messages.Declaration),
    ApiRoute("GET", "/entrant", entrant, messages.Entrant),
    ApiRoute("POST", "/entrant/retire", retire_key, messages.Entrant, messages.Retirement),
    ApiRoute("GET", "/windows", windows, messages.Windows),
    ApiRoute("GET", "/windows/{window}", window, messages.WindowDetail),
    ApiRoute("POST", "/windows/{window}/exam", sit_exam, messages.Exam),
    ApiRoute("POST", "/windows/{window}/join", join, messages.Joined),
    ApiRoute("GET", "/runs/{run}", run, messages.Run),
    ApiRoute("GET", "/runs/{run}/turn", next_turn, messages.Turn),
    ApiRoute("POST", _TURN + "/tools/{tool}", call_tool, messages.ToolAnswer, "Arguments"),
    ApiRoute("POST", _TURN + "/decision", decide, messages.Receipt, "Decision"),
    ApiRoute("POST", _TURN + "/failure", give_up, messages.Receipt, messages.Failure),
)
OPEN_TO_RETIRED = (entrant, retire_key, run)

_FIND_WINDOW = "Find a window: GET /windows."


def _wait_for(run_id: str) -> str:
    return f"Wait for your turn: GET /runs/{run_id}/turn?wait={DEFAULT_WAIT_S}."


def _enter(offer: Json) -> str:
    exam = " It needs a pass in the exam; without one you are told how to sit it." * offer["needs_exam"]
    return f"Take a seat: POST /windows/{offer['window']}/join.{exam}"


def _whole(text: str, what: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ProblemError("bad-request", f"{what} must be a whole number, 0 or more.")
    return int(text)
