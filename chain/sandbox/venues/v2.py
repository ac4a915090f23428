"""A script's Uniswap V2 pool."""

from fractions import Fraction

from chain import abi
from chain.sandbox.actions import Launch
from chain.sandbox.venues.base import NO_DEADLINE, ScriptedPool
from chain.values import Address, Pool

_SWAP_EXACT_IN = 0x08


class ScriptedV2(ScriptedPool):
    """Liquidity goes through Router02."""

    async def launch(self, depth: int, tokens: int, action: Launch) -> None:
        factory, assets = self.contracts["v2_factory"], (self.token0, self.token1)
        sent = await self.miner.call(self.owner, factory, "createPair(address,address)", *assets)
        block = (await self.miner.receipt(sent)).block
        [pair] = await self.miner.read(factory, "getPair(address,address)", *assets)
        self.pool = Pool(abi.address(pair), "v2", *assets, fee=3000, created_block=block)
        await self.mark_as_market(self.pool.id)
        await self.add(self.owner, depth, tokens, None)

    async def swap(self, trader: Address, asset_in: Address, amount: int) -> None:
        types = ["address", "uint256", "uint256", "address[]", "bool", "uint256[]"]
        data = abi.encode(types, [trader, amount, 0, [asset_in, self.other(asset_in)], True, []])
        await self.route(trader, asset_in, amount, _SWAP_EXACT_IN, data)

    async def after_rebase(self, sender: Address) -> None:
        await self.miner.call(sender, self.pool.id, "sync()")

    async def reserves(self) -> tuple[int, int]:
        return self.in_pool_order(*(await self.miner.read(self.pool.id, "getReserves()"))[:2])

    @property
    def fee(self) -> Fraction:
        return Fraction(3, 1000)

    async def add(self, provider: Address, depth: int, tokens: int, bounds: tuple[str, str] | None) -> None:
        for asset in (self.quote, self.token):
            await self.tokens.approve(asset, provider, self.contracts["v2_router"])
        signature = "addLiquidity(address,address,uint256,uint256,uint256,uint256,address,uint256)"
        await self._change_liquidity(provider, signature, depth, tokens)

    async def remove(self, provider: Address, share: Fraction) -> None:
        [held] = await self.miner.read(self.pool.id, "balanceOf(address)", provider)
        await self.tokens.approve(self.pool.id, provider, self.contracts["v2_router"])
        signature = "removeLiquidity(address,address,uint256,uint256,uint256,address,uint256)"
        await self._change_liquidity(provider, signature, int(held * share))

    async def _change_liquidity(self, provider: Address, signature: str, *amounts: int) -> None:
        arguments = self.quote, self.token, *amounts, 0, 0, provider, NO_DEADLINE
        await self.miner.call(provider, self.contracts["v2_router"], signature, *arguments)
