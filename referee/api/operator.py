"""Serves the operator's API, on loopback, for whoever holds the home."""

import asyncio
import hmac
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from aiohttp import web
from pydantic import ValidationError

from chain.errors import ChainError
from harnesses.environment import Environment
from referee.api import client, monitoring
from referee.api.operations import OPERATIONS, isolation_is_on
from referee.core.errors import InputError, RefereeError
from referee.daemon import Referee
from referee.home import HeldError, Home
from referee.webhook import announcing
from referee.wiring import open_referee

log = structlog.get_logger()

MAX_BODY_BYTES = 256 * 2**20
"""A plan carries its harnesses' files."""

_RUN_BOTS = ("start", "run", "exam", "trial", "freeze_test", "advance_test")

Operate = Callable[..., Awaitable[Any]]
"""Calls an operation by its name. The type of its reply is the one that the operation declares."""


@asynccontextmanager
async def hold(home: Home, **options: Any) -> AsyncIterator[Referee]:
    """Be the home's writer, and answer other commands meanwhile. Raises HeldError if there is one.

    The `options` are those of `open_referee`.
    """
    async with open_referee(home, application=_application, **options) as referee:
        draft = home.address.with_suffix(".new")
        draft.write_text(referee.urls["loopback"])
        draft.replace(home.address)
        yield referee


@asynccontextmanager
async def _application(referee: Referee) -> AsyncIterator[web.Application]:
    async with announcing(referee) as webhook:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post("/operations/{name}", partial(_answer, referee, referee.home.token()))
        app.add_routes(monitoring.routes(referee, webhook))
        yield app


@asynccontextmanager
async def operator(home: Home) -> AsyncIterator[tuple[Operate, Referee | None]]:
    """Call operations on the home's writer. If there is none, become it, and yield it as the second value."""
    async with AsyncExitStack() as stack:
        try:
            referee = await stack.enter_async_context(hold(home))
        except HeldError:
            referee = None

        async def operate(name: str, /, **arguments: Any) -> Any:
            if referee:
                return await OPERATIONS[name](referee, **arguments)
            must_isolate = name in _RUN_BOTS and isolation_is_on(Environment(home.dotenvs))
            if must_isolate and not await operate("isolates"):
                raise InputError("the running referee does not isolate bots; start it again with `--isolate`")
            return await asyncio.to_thread(client.call, home, name, arguments)

        yield operate, referee


@asynccontextmanager
async def operating(home: Path | None) -> AsyncIterator[Operate]:
    """`operator`, for a command that plays windows."""
    async with operator(Home.find(home)) as (operate, referee):
        yield operate
        if referee:
            await referee.idle()  # Other commands may have started windows through this one.


async def _answer(referee: Referee, token: str, request: web.Request) -> web.Response:
    given = request.headers.get("Authorization", "").encode(errors="replace")
    if not hmac.compare_digest(given, f"Bearer {token}".encode()):
        return _error(401, "send the home's operator.token as `Authorization: Bearer`")
    operation = OPERATIONS.get(request.match_info["name"])
    if operation is None:
        return _error(404, f"the operations are {', '.join(OPERATIONS)}")
    try:
        call = inspect.signature(operation).bind(referee, **await request.json())
    except (ValueError, TypeError) as error:
        return _error(400, f"expected a JSON object of the operation's arguments: {error}")
    try:
        return web.json_response(await operation(*call.args, **call.kwargs))
    except (InputError, ValidationError) as error:
        return _error(400, str(error))
    except (RefereeError, ChainError) as error:
        return _error(409, str(error))
    except Exception as error:
        log.exception("an operation failed", operation=request.match_info["name"])
        return _error(500, f"the running referee failed ({type(error).__name__}); see its log")


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
