"""0x's Swap API, version 2, through its allowance holder."""

from chain.aggregators.service import NATIVE, SLIPPAGE_BPS, Service, address, amount, transaction
from chain.trades import AggregatorOffer, Trade
from chain.values import Address

_NO_ROUTE = (
    "TOKEN_NOT_SUPPORTED",
    "BUY_TOKEN_NOT_AUTHORIZED_FOR_TRADE",
    "SELL_TOKEN_NOT_AUTHORIZED_FOR_TRADE",
    "SWAP_VALIDATION_FAILED",
)


async def offer(service: Service, chain_id: int, wallet: Address, trade: Trade) -> AggregatorOffer | None:
    """None where it has no route, and where no key is set."""
    if not service.key:
        return None
    assets = (NATIVE, trade.token) if trade.side == "buy" else (trade.token, NATIVE)
    query = {"chainId": str(chain_id), "sellToken": assets[0], "buyToken": assets[1], "taker": wallet}
    query |= {"sellAmount": str(trade.amount_in), "slippageBps": str(SLIPPAGE_BPS)}
    headers = {"0x-api-key": service.key, "0x-version": "v2"}
    status, found = await service.ask("/swap/allowance-holder/quote", headers, query=query)
    if found.get("liquidityAvailable") is False or found.get("name") in _NO_ROUTE:
        return None
    if status != 200:
        raise service.outage("gave neither a route nor a refusal")
    quoted = amount(found["buyAmount"])
    if not (given := found.get("transaction")):
        return AggregatorOffer("0x", trade.amount_in, quoted)
    sent = transaction(given["to"], given["data"], given["value"])
    return AggregatorOffer(
        "0x", trade.amount_in, quoted, sent, address(found.get("allowanceTarget") or sent.to)
    )
