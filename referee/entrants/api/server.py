"""The entrants' API: its application and its listener."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from harnesses import Price, Setup
from referee.core.errors import InputError
from referee.core.text import clean
from referee.entrants.api import messages, openapi
from referee.entrants.api.guard import Guard, Nonces
from referee.entrants.api.routes import OPEN_TO_RETIRED, ROUTES, ApiCall, ApiRoute
from referee.entrants.lobby import Lobby
from referee.entrants.problems import ProblemError
from referee.entrants.terms import Admission, EntrantLimits
from referee.entrants.turns import EntrantTurns
from referee.http import LOOPBACK, listen

log = structlog.get_logger()

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class EntrantOptions:
    """Who may bind a key, and where the API listens. `public_url` is its URL behind a proxy."""

    admission: Admission
    host: str = LOOPBACK
    port: int = 0
    public_url: str | None = None
    limits: EntrantLimits = field(default_factory=EntrantLimits)


class EntrantApi:
    """The application. `url` is its address as entrants see it and sign for it."""

    def __init__(self, lobby: Lobby, nonces: Path | None = None, turns: EntrantTurns | None = None) -> None:
        self.url = ""
        self._lobby, self.entrant_turns = lobby, turns or EntrantTurns(lobby)
        self._guard = Guard(lobby.registry, lobby.limits, Nonces(nonces))
        self._document = ""
        self.app = web.Application(middlewares=[self._refusals])
        self.app.router.add_get("/openapi.json", self._describe)
        self.app.add_routes(web.route(one.method, one.path, partial(self._answer, one)) for one in ROUTES)

    @asynccontextmanager
    async def serving(
        self, host: str = LOOPBACK, port: int = 0, public_url: str | None = None
    ) -> AsyncIterator[str]:
        """Follow the store and listen. Gives the listener's own URL."""
        lobby = self._lobby
        listeners = [lobby.registry.apply, self.entrant_turns.on_rows]
        lobby.store.listeners += listeners
        try:
            await lobby.load()
            async with listen(self.app, host, port, public=True) as url:
                self.url = public_url or url
                yield url
        finally:
            for listener in listeners:
                lobby.store.listeners.remove(listener)

    async def check_setup(self, setup: Setup, prices: Mapping[str, Price], capped: bool) -> None:
        if setup.id not in self._lobby.registry.by_setup:
            mend = "remove it, and add `entrants: {seats: 1}`"
            raise InputError(f"{setup.harness.name}: a remote bot joins by itself; {mend}")

    async def _answer(self, route: ApiRoute, request: web.Request) -> web.Response:
        call = partial(ApiCall, self._lobby, self.entrant_turns, self.url, request.match_info, request.query)
        if route.signed:
            key, body = await self._guard.open(request, self.url)
            if (retired := self._lobby.registry.retired.get(key)) and route.handler not in OPEN_TO_RETIRED:
                raise ProblemError(
                    "retired", f"The {retired.body['by']} retired it: {retired.body['reason']}"
                )
            with self._guard.in_flight(key):
                said = await route.handler(call(key, body))
        else:
            self._guard.charge_address(request)
            said = await route.handler(call())
        if route.gives is None:
            return web.Response(text=str(said))
        return web.json_response(route.gives.model_validate(said).model_dump(exclude_unset=True))

    async def _describe(self, request: web.Request) -> web.Response:
        self._guard.charge_address(request)
        if not self._document:
            found = openapi.document(self.url, self._lobby.admission, self._lobby.limits)
            self._document = json.dumps(found, separators=(",", ":"))
        return web.json_response(text=self._document)

    @web.middleware
    async def _refusals(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.match_info.http_exception:
                self._guard.charge_address(request)
            response = await handler(request)
        except ProblemError as refusal:
            response = self._refuse(refusal)
        except web.HTTPMethodNotAllowed as wrong:
            allowed = wrong.headers["Allow"]
            response = self._refuse(ProblemError("wrong-method", f"This path takes {allowed}."))
            response.headers["Allow"] = allowed
        except web.HTTPNotFound:
            response = self._refuse(ProblemError("not-found", f"Nothing is at {request.rel_url.raw_path}."))
        except Exception:
            log.exception("an entrant's request failed", path=request.rel_url.raw_path)
            response = self._refuse(ProblemError("fault", "The cause is in the operator's log."))
        response.headers.update(_HEADERS)
        return response

    def _refuse(self, refusal: ProblemError) -> web.Response:
        status = refusal.problem.status
        body = messages.Problem(
            type=f"{self.url}/problems/{refusal.name}",
            title=refusal.problem.title,
            status=status,
            detail=clean(str(refusal), 600),
            next=refusal.next,
        )
        headers = {"WWW-Authenticate": "Signature"} if status == 401 else {}
        if refusal.retry_after_s is not None:
            headers["Retry-After"] = str(refusal.retry_after_s)
        return web.json_response(
            body.model_dump(), status=status, headers=headers, content_type=openapi.PROBLEM_TYPE
        )
