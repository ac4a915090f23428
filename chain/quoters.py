"""A venue's own quote for a swap. Only the doctor uses it; fills are always simulated."""

from chain import abi
from chain.network import Network
from chain.reads import Read
from chain.values import Address, Block, Pool

_KEY = "(address,address,uint24,int24,address)"


def quoter_of(network: Network, pool: Pool) -> Address | None:
    """The contract that quotes this pool, if the profile names one."""
    v2, v3, v4 = network.profile.v2, network.profile.v3, network.profile.v4
    return {
        "v2": v2.router if v2 else None,
        "v3": v3.quoter if v3 else None,
        "v4": v4.quoter if v4 else None,
        "pons": pool.id,
    }[pool.venue]


async def own_quote(network: Network, pool: Pool, asset_in: Address, amount: int, block: Block) -> int | None:
    """The output for an exact input; None if there is no quoter. A quoter that reverts raises RpcError."""
    quoter, asset_out = quoter_of(network, pool), pool.other(asset_in)
    if quoter is None:
        return None
    if pool.venue == "pons":
        return await _curve_quote(network, pool, asset_in == pool.token0, amount, block)
    if pool.venue == "v2":
        data = abi.calldata("getAmountsOut(uint256,address[])", amount, [asset_in, asset_out])
    elif pool.venue == "v3":
        data = abi.calldata(
            "quoteExactInputSingle((address,address,uint256,uint24,uint160))",
            (asset_in, asset_out, amount, pool.fee, 0),
        )
    else:
        key = pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks
        data = abi.calldata(
            f"quoteExactInputSingle(({_KEY},bool,uint128,bytes))", (key, asset_in == pool.token0, amount, b"")
        )
    answer = abi.words(await network.rpc.call("eth_call", [{"to": quoter, "data": data}, hex(block.number)]))
    return answer[-1 if pool.venue == "v2" else 0] if answer else 0


async def _curve_quote(network: Network, pool: Pool, buying: bool, amount: int, block: Block) -> int:
    reader = network.reader(block)
    state = await network.venues["pons"].state(reader, pool)
    (snipe,) = await reader.words(Read(pool.id, abi.calldata("currentSnipeTaxBps(address)", pool.id)))
    if state is None or not snipe:
        return 0
    quote, tokens, charges = state.reserve0 + state.phantom, state.reserve1, [state.fee // 100, state.tax_bps]
    if buying:
        net = amount - sum(amount * bps // 10_000 for bps in (*charges, snipe[0]))
        return net * tokens // (quote + net)
    gross = amount * quote // (tokens + amount)
    return gross - sum(gross * bps // 10_000 for bps in charges)
