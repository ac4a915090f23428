"""Listens for HTTP on one address."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from referee.core.errors import InputError

LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def listen(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Serve an application, and give its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on {host}:{port} ({error}); choose another port") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
