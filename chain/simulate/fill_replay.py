"""Runs a stored fill's request again, on a node that still has its block."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from chain.errors import MarketOutageError
from chain.memo import Memo
from chain.network import Network
from chain.simulate.attempt import measure
from chain.simulate.methods import SIMULATE, by_call, by_simulation
from chain.simulate.script import Script
from chain.values import Block


class ReplayedFill(NamedTuple):
    """The fields of a TradeOutcome that the node decides."""

    status: Literal["filled", "reverted"]
    amount_in: int
    amount_out: int
    gas_used: int


async def replay(network: Network, request: Mapping[str, Any], block: Block) -> ReplayedFill:
    """By the method that made it. Raises ValueError for an empty request: nothing was simulated."""
    if not request:
        raise ValueError("this fill was not simulated")
    script = Script.from_json(request)
    if request["method"] != SIMULATE:
        result = await by_call(network, script, block, Memo())
    elif await network.supports(SIMULATE):
        result = await by_simulation(network, script, block)
    else:
        raise MarketOutageError(f"this fill was made by {SIMULATE}, which this node lacks")
    gas_used = result.gas_used + request.get("added_gas", 0)
    if not result.ok or "refused" in request:
        return ReplayedFill("reverted", 0, 0, gas_used)
    spent, received = measure(request["side"], request["token"], script, result)
    return ReplayedFill("filled", spent, min(received, int(request.get("capped_at", received))), gas_used)
