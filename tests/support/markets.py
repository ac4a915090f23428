"""A Market on the sandbox, straight or behind a proxy."""

from contextlib import asynccontextmanager

from chain.network import Network
from referee.core.rules import TokenFilters
from referee.market import Market

EVERYTHING = TokenFilters(min_liquidity_eth=0, min_trades=0, count=200)


@asynccontextmanager
async def market_on(profile, cache=None):
    async with Network(profile) as network, Market(network, cache) as market:
        yield market


async def offered(market, filters=EVERYTHING, block=None):
    """The listed tokens by address, in order."""
    return {
        row["address"]: row for row in await market.offered(filters, block or await market.network.head())
    }


def buy(launched, spend, by="trader"):
    return {"do": "buy", "pool": launched.name, "spend": spend, "by": by}


def sell(launched, amount, by="trader"):
    return {"do": "sell", "pool": launched.name, "amount": amount, "by": by}
