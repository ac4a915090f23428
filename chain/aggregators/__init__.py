"""Routing services, asked in the profile's order when our own routes have no price."""

from collections.abc import Sequence
from dataclasses import replace

from chain.aggregators import kyberswap, zerox
from chain.aggregators.service import Service
from chain.errors import MarketOutageError, NoRouteError
from chain.profiles import Aggregator
from chain.trades import AggregatorOffer, Trade
from chain.values import Address

__all__ = ["Aggregators"]

_ASK = {"kyberswap": kyberswap.offer, "0x": zerox.offer}


class Aggregators:
    """A network's aggregators as one source of offers."""

    def __init__(self, chain_id: int, settings: Sequence[Aggregator]) -> None:
        self._chain_id = chain_id
        self._services = [Service(one) for one in settings]

    async def offer(self, wallet: Address, trade: Trade) -> AggregatorOffer:
        """The first offer with a transaction, or else the first without.

        NoRouteError means that every service has no route. If one did not answer, it is a MarketOutageError.
        """
        bare, outage = None, None
        for service in self._services:
            try:
                offer = await self._ask(service, wallet, trade)
            except MarketOutageError as error:
                outage = outage or error
                continue
            if offer and offer.transaction:
                return offer
            bare = bare or offer
        if bare:
            return bare
        raise outage or NoRouteError(f"no route trades {trade.token}")

    async def _ask(self, service: Service, wallet: Address, trade: Trade) -> AggregatorOffer | None:
        try:
            offer = await _ASK[service.settings.name](service, self._chain_id, wallet, trade)
        except (KeyError, TypeError, ValueError):
            raise service.outage("sent a malformed answer") from None
        if not offer or not offer.amount_out:
            return None
        # The simulated wallet has plenty of ETH, so a transaction for another sum or address is not run.
        sent, value_wei = offer.transaction, trade.amount_in if trade.side == "buy" else 0
        if sent and (sent.value_wei != value_wei or service.settings.router not in (None, sent.to)):
            return replace(offer, transaction=None, spender=None)
        return offer
