"""KyberSwap's aggregator API: a route, then its transaction."""

from chain.aggregators.service import NATIVE, SLIPPAGE_BPS, Service, amount, transaction
from chain.trades import AggregatorOffer, Trade
from chain.values import Address
from chain.venues.universal_router import DEADLINE

_NO_ROUTE = (4008, 4009, 4010, 4011, 40011)
"""No route, too large an amount, no eligible pool, an unknown token, no pool left by the filters."""


async def offer(service: Service, chain_id: int, wallet: Address, trade: Trade) -> AggregatorOffer | None:
    """None where it has no route."""
    headers = {"x-client-id": "onchain-referee"} | ({"X-Api-Key": service.key} if service.key else {})
    assets = (NATIVE, trade.token) if trade.side == "buy" else (trade.token, NATIVE)
    query = {"tokenIn": assets[0], "tokenOut": assets[1], "amountIn": str(trade.amount_in)}
    # A market maker's signed quote expires before it could be simulated.
    _, found = await service.ask("/routes", headers, query=query | {"excludeRFQSources": "true"})
    if found.get("code") in _NO_ROUTE:
        return None
    if found.get("code") != 0:
        raise service.outage("gave neither a route nor a refusal")
    summary = found["data"]["routeSummary"]
    quoted = amount(summary["amountOut"])

    order = {"sender": wallet, "recipient": wallet, "slippageTolerance": SLIPPAGE_BPS, "deadline": DEADLINE}
    status, built = await service.ask("/route/build", headers, body={"routeSummary": summary, **order})
    if built.get("code") != 0:
        if status == 200:
            raise service.outage("is overloaded")
        return AggregatorOffer("kyberswap", trade.amount_in, quoted)
    data = built["data"]
    sent = transaction(data["routerAddress"], data["data"], data["transactionValue"])
    return AggregatorOffer("kyberswap", trade.amount_in, quoted, sent, sent.to)
