"""A venue's own quote for a swap. Only the doctor uses it; fills are always simulated."""

from chain import abi
from chain.network import Network
from chain.trades import Hop
from chain.values import Address, Block, Pool


def quoter_of(network: Network, pool: Pool) -> Address | None:
    """The contract that quotes this pool, if the profile names one."""
    return network.venues[pool.venue].quoter(pool)


async def own_quote(network: Network, pool: Pool, asset_in: Address, amount: int, block: Block) -> int | None:
    """The output for an exact input; None if there is no quoter. A quoter that reverts raises RpcError."""
    if (quoter := quoter_of(network, pool)) is None:
        return None

    async def ask(data: str) -> list[int]:
        return abi.words(
            await network.rpc.call("eth_call", [{"to": quoter, "data": data}, hex(block.number)])
        )

    return await network.venues[pool.venue].quote(ask, network.reader(block), Hop(pool, asset_in), amount)
