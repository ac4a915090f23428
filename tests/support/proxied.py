"""Puts a proxy between a virtual window and its private sandbox."""

from contextlib import asynccontextmanager
from datetime import timedelta

from referee import market_access
from tests.support.proxy import Proxy


def put_proxy_in_front(monkeypatch, at, **rpc):
    """`at(seconds into the window, proxy)` is called whenever time moves.

    It may return seconds by which the chain is to run ahead of the window's clock.
    """
    open_arena = market_access.open_market_access

    @asynccontextmanager
    async def proxied(profile, clock):
        async with Proxy(profile.rpc.urls[0]) as proxy:
            advance, start = clock._advance, clock.now()

            async def advance_then_fail(time):
                await advance(time + timedelta(seconds=at((time - start).total_seconds(), proxy) or 0))

            clock._advance = advance_then_fail
            profile = proxy.profile(profile, **{"patience_s": 0.3} | rpc)
            proxy.client_settings = profile.rpc
            async with open_arena(profile, clock) as found:
                await advance_then_fail(start)
                yield found

    monkeypatch.setattr(market_access, "open_market_access", proxied)
