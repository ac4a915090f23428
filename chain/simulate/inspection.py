"""Tries a token with a dust buy and a later sale."""

import asyncio

from chain import abi
from chain.simulate import passages
from chain.simulate.attempt import Attempt, Manner, Stage, attempt
from chain.trades import Inspection, Route, Trade
from chain.values import Address
from chain.wallet import Wallet

_DUST_WEI = 10**14
_DELAY_S = 600
_INSPECTOR = Wallet(abi.address(abi.topic("onchain-referee inspector")))


async def inspect(stage: Stage, token: Address) -> Inspection:
    """Both happen in one simulation, so the answer does not rest on carried storage."""
    if not (routes := await stage.survey.routes(token)):
        return Inspection(False, note="no route of ours trades it")
    bought = await _best(stage, Trade("buy", token, _DUST_WEI), routes, Manner(kept=True))
    if not bought.received:
        return Inspection(False, note=bought.reason or "a buy brings nothing")
    later = Manner(kept=True, earlier=(bought,), delay_s=_DELAY_S)
    sold = await _best(
        stage, Trade("sell", token, bought.received), [one.reversed() for one in routes], later
    )
    taxes = await _tax_bps(stage, bought), await _tax_bps(stage, sold)
    return Inspection(True, sold.received > 0, *taxes, note=sold.reason)


async def _best(stage: Stage, trade: Trade, routes: list[Route], manner: Manner) -> Attempt:
    tried = await asyncio.gather(*(attempt(stage, _INSPECTOR, trade, route, manner) for route in routes))
    return max(tried, key=lambda one: one.received)


async def _tax_bps(stage: Stage, tried: Attempt) -> int | None:
    if tried.reason:
        return None
    measured = tried.result, tried.spent, tried.received
    found = await passages.passages(stage.survey, tried.route, *measured)
    return passages.tax_bps(stage.survey.profile, found, *measured)
