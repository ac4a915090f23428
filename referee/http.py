"""Listens for HTTP on one address, and limits the connections to a port that strangers can reach."""

import asyncio
import logging
import resource
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from socket import SHUT_RDWR, create_server, socket
from weakref import WeakKeyDictionary, WeakSet

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from referee.core.errors import InputError

LOOPBACK = "127.0.0.1"
HEADERS_S = 20
"""On a public port, a request's headers must be whole this long after the connection or the last answer."""
MOST_CONNECTIONS = 1024
"""To one public port, and never more than an eighth of the descriptors that the process may have."""

_ACCEPTED_AT_ONCE = 8
_BACKLOG = 1024
_callers: WeakKeyDictionary[asyncio.Transport, str] = WeakKeyDictionary()

_log = logging.getLogger(__name__)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A malformed or abandoned request is its sender's fault, and would let anyone fill the log."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)


_log.addFilter(_is_worth_logging)


def http_url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def reserve(port: int) -> socket:
    """Take a loopback port, so that its number is known before the application is built."""
    with _explained(LOOPBACK, port):
        return create_server((LOOPBACK, port))


def allow_many_descriptors() -> None:
    """Raise this process's soft limit, which is often 1,024, to what its public ports can use."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8 * MOST_CONNECTIONS if hard == resource.RLIM_INFINITY else min(hard, 8 * MOST_CONNECTIONS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def identify(request: web.Request, caller: str) -> None:
    """Count this connection under a caller that is known, so that strangers cannot displace it."""
    if request.transport:
        _callers[request.transport] = caller


@asynccontextmanager
async def listen(
    app: web.Application, host: str, port: int | socket, *, public: bool = False
) -> AsyncIterator[str]:
    """Serve an application on a port, which may be a reserved one, and give its URL."""
    # aiohttp's keep-alive time runs until a request's headers are whole, also for the first request.
    idle_s = HEADERS_S if public else 3600
    runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=2, keepalive_timeout=idle_s)
    await runner.setup()
    try:
        assert runner.server
        loop, accept = asyncio.get_running_loop(), _Limited(runner.server) if public else runner.server
        if isinstance(port, socket):
            server = await loop.create_server(accept, sock=port, backlog=_ACCEPTED_AT_ONCE)
        else:
            with _explained(host, port):
                server = await loop.create_server(accept, host, port, backlog=_ACCEPTED_AT_ONCE)
        try:
            # asyncio accepts a whole backlog before any limit can act, so only the kernel's queue is long.
            for listening in server.sockets:
                with listening.dup() as same:
                    same.listen(_BACKLOG)
            yield http_url(host, server.sockets[0].getsockname()[1])
        finally:
            server.close()
    finally:
        await runner.cleanup()


class _Limited:
    """Makes room for a new connection by closing the oldest of the caller who has the most.

    All strangers count as one caller. Refusing new connections instead would let silent ones block the port.
    """

    def __init__(self, server: web.Server) -> None:
        soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = MOST_CONNECTIONS if soft == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, soft // 8)
        self._server = server
        self._closed: WeakSet[asyncio.Transport] = WeakSet()

    def __call__(self) -> web.RequestHandler:
        if len(connections := self._server.connections) >= self._most:
            transports = (one.transport for one in connections)
            self._make_room([one for one in transports if one and one not in self._closed])
        return self._server()

    def _make_room(self, connections: list[asyncio.Transport]) -> None:
        counts = Counter(map(_callers.get, connections))
        while len(connections) >= self._most:
            ((caller, _),) = counts.most_common(1)
            oldest = next(one for one in connections if _callers.get(one) == caller)
            counts[caller] -= 1
            connections.remove(oldest)
            self._closed.add(oldest)
            # Unlike closing the transport, this also ends a file that is being sent.
            with suppress(OSError):
                oldest.get_extra_info("socket").shutdown(SHUT_RDWR)


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another port") from None


def url_setting(variable: str, text: str) -> URL:
    """A variable's value as a URL. The error does not repeat it, because it may hold a secret."""
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError(f"{variable} is not an http or https URL; mend it or unset it")
