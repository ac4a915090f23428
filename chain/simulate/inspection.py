"""Tests a token with a very small buy and a later sale."""

import asyncio

from chain import abi
from chain.simulate import hop_results
from chain.simulate.attempt import Attempt, AttemptOptions, BlockContext, attempt
from chain.trades import Inspection, Route, Trade
from chain.values import Address
from chain.wallet import Wallet

_DUST_WEI = 10**14
_DELAY_S = 600
_INSPECTOR = Wallet(abi.address(abi.topic("onchain-referee inspector")))


async def inspect(context: BlockContext, token: Address) -> Inspection:
    """Buy and sell a token in one simulation, so that the result does not depend on carried storage."""
    if not (routes := await context.finder.routes(token)):
        return Inspection(False, note="no route of ours trades it")
    bought = await _best(context, Trade("buy", token, _DUST_WEI), routes, AttemptOptions(kept=True))
    if not bought.received:
        return Inspection(False, note=bought.reason or "a buy brings nothing")
    later = AttemptOptions(kept=True, earlier=(bought,), delay_s=_DELAY_S)
    sold = await _best(
        context, Trade("sell", token, bought.received), [one.reversed() for one in routes], later
    )
    taxes = await _tax_bps(context, token, bought), await _tax_bps(context, token, sold)
    return Inspection(True, sold.received > 0, *taxes, note=sold.reason)


async def _best(context: BlockContext, trade: Trade, routes: list[Route], options: AttemptOptions) -> Attempt:
    tried = await asyncio.gather(*(attempt(context, _INSPECTOR, trade, route, options) for route in routes))
    return max(tried, key=lambda one: one.received)


async def _tax_bps(context: BlockContext, token: Address, tried: Attempt) -> int | None:
    if tried.reason:
        return None
    measured = tried.result, tried.spent, tried.received
    found = await hop_results.measure_hops(context.finder, tried.route, *measured)
    return hop_results.tax_bps(context.finder.profile, token, found, *measured)
