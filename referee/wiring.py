"""Builds a whole referee: the one place where its parts are made and given to each other."""

import asyncio
import gc
import shutil
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass

from aiohttp import web

from harnesses import ProviderLimits, TurnRunner
from harnesses.environment import Environment
from referee.daemon import Referee
from referee.entrants.api.server import EntrantApi, EntrantOptions
from referee.entrants.lobby import Lobby
from referee.entrants.turns import EntrantTurns
from referee.home import Home
from referee.http import LOOPBACK, http_url, listen, reserve
from referee.players import WritersStore
from referee.receipts import ReceiptSigner
from referee.stamps import URL_VARIABLE
from referee.store import Store
from referee.trials.operations import surround
from referee.turns import Turns, api
from referee.turns.turns import SetupCheck

_GC_THRESHOLDS = (200_000, 1, 2)
"""A close of many books holds about 100,000 objects at once, and a lower threshold would scan them often."""

Application = Callable[[Referee], AbstractAsyncContextManager[web.Application]]


@dataclass(frozen=True)
class WorkerOptions:
    """Temporal's address and queue, and where the tools are served for workers on other machines."""

    address: str
    queue: str
    tools_host: str = LOOPBACK
    tools_port: int | None = None
    public_url: str | None = None

    @property
    def tools_url(self) -> str | None:
        if not self.tools_port:
            return None
        return (self.public_url or http_url(self.tools_host, self.tools_port)).rstrip("/") + api.PREFIX


@asynccontextmanager
async def open_referee(
    home: Home,
    *,
    keeps_going: bool = False,
    port: int = 0,
    application: Application = lambda _: nullcontext(web.Application()),
    workers: WorkerOptions | None = None,
    entrants: EntrantOptions | None = None,
) -> AsyncIterator[Referee]:
    """Take the home's lock and open its store. No window is played until it is started or resumed.

    The bots' tools are served on the loopback `port`, beside any routes that `application` gives.
    """
    gc.set_threshold(*_GC_THRESHOLDS)
    async with AsyncExitStack() as stack:
        stack.enter_context(home.writing())
        shutil.rmtree(home.scratch / "snapshots", ignore_errors=True)
        store = Store(home.store)
        stack.push_async_callback(store.close)
        if URL_VARIABLE in set(variables := Environment(home.dotenvs)):
            from referee.stamps.stamper import stamping

            await stack.enter_async_context(stamping(store, variables))
        listening = stack.enter_context(reserve(port))
        urls = {"loopback": http_url(*listening.getsockname())}

        runners: dict[str, TurnRunner] = {}
        checks: dict[str, SetupCheck] = {}
        limits: dict[str, ProviderLimits] = {}
        if workers:
            from referee.workers.dispatch import KINDS, open_runner

            runner = await stack.enter_async_context(
                open_runner(workers.address, workers.queue, limits, workers.tools_url)
            )
            runners, checks = dict.fromkeys(KINDS, runner), dict.fromkeys(KINDS, runner.check)
        if entrants:
            lobby = Lobby(store, entrants.admission, entrants.limits, lambda plan: referee.start(plan))
            signer = ReceiptSigner(store, home.path / "receipts.pem")
            entrant_api = EntrantApi(lobby, home.path / "entrants.nonces", EntrantTurns(lobby, signer))
            runners["remote"], checks["remote"] = entrant_api.entrant_turns.runner, entrant_api.check_setup
        turns = Turns(
            home.scratch / "runs",
            dotenvs=home.dotenvs,
            tools_url=urls["loopback"] + api.PREFIX,
            runners=runners,
            checks_elsewhere=checks,
            limits=limits,
            home=home.path,
        )
        stack.push_async_callback(turns.close)
        referee: Referee = Referee(home, store, turns, keeps_going=keeps_going, surround=surround, urls=urls)
        stack.push_async_callback(referee.close)

        app = await stack.enter_async_context(application(referee))
        app.add_routes(api.routes(turns))
        await stack.enter_async_context(listen(app, LOOPBACK, listening))
        if workers and workers.tools_port:
            await stack.enter_async_context(
                api.serve(turns, workers.tools_host, workers.tools_port, public=True)
            )
        if entrants:
            urls["entrants_listener"] = await stack.enter_async_context(
                entrant_api.serving(entrants.host, entrants.port, entrants.public_url)
            )
            urls["entrants"] = entrant_api.url
        # Windows stop before the servers do, so that no bot is blamed for losing its tools.
        stack.push_async_callback(referee.close)
        yield referee


async def play_for_writer(home: Home, writer: socket.socket) -> None:
    """Be one of the child processes of `referee.players`, until the writer leaves."""
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.freeze()  # What the imports made is never garbage, and need not be scanned.
    store = WritersStore(*await asyncio.open_connection(sock=writer))
    async with api.open_turns(home.scratch / "runs", home.dotenvs, home.path) as turns:
        await store.serve(Referee(home, store, turns, keeps_going=False).play_for_writer)
