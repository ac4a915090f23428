"""Listens for HTTP on one address."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from socket import create_server, socket

from aiohttp import web

from referee.core.errors import InputError

LOOPBACK = "127.0.0.1"


def http_url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def reserve(port: int) -> socket:
    """Take a loopback port, so that its number is known before the application is built."""
    with _explained(LOOPBACK, port):
        return create_server((LOOPBACK, port))


@asynccontextmanager
async def listen(app: web.Application, host: str, port: int | socket) -> AsyncIterator[str]:
    """Serve an application on a port, which may be a reserved one, and give its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        if isinstance(port, socket):
            await web.SockSite(runner, port).start()
        else:
            with _explained(host, port):
                await web.TCPSite(runner, host, port).start()
        yield http_url(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another port") from None
