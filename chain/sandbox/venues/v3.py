"""A script's Uniswap V3 pool."""

from fractions import Fraction

from chain import abi
from chain.sandbox.deployment import ADMIN
from chain.sandbox.venues.base import NO_DEADLINE
from chain.sandbox.venues.concentrated import ScriptedConcentrated
from chain.values import Address, Pool

_SWAP_EXACT_IN = 0x00
_ALL = 2**128 - 1


class ScriptedV3(ScriptedConcentrated):
    """Liquidity goes through the position manager."""

    async def initialize(self, sqrt_price: int) -> None:
        factory, key = self.contracts["v3_factory"], (self.token0, self.token1, self.spec.fee)
        sent = await self.miner.call(self.owner, factory, "createPool(address,address,uint24)", *key)
        block = (await self.miner.receipt(sent)).block
        [address] = await self.miner.read(factory, "getPool(address,address,uint24)", *key)
        self.pool = Pool(abi.address(address), "v3", *key, self.spec.spacing, created_block=block)
        await self.miner.call(self.owner, self.pool.id, "initialize(uint160)", sqrt_price)
        await self.mark_as_market(self.pool.id)
        if self.spec.protocol_fee:
            await self.miner.call(ADMIN, self.pool.id, "setFeeProtocol(uint8,uint8)", 6, 6)

    async def state(self) -> tuple[int, int]:
        slot0 = await self.miner.read(self.pool.id, "slot0()")
        return slot0[0], (await self.miner.read(self.pool.id, "liquidity()"))[0]

    async def swap(self, trader: Address, asset_in: Address, amount: int) -> None:
        path = abi.to_bytes(asset_in) + self.spec.fee.to_bytes(3) + abi.to_bytes(self.other(asset_in))
        types = ["address", "uint256", "uint256", "bytes", "bool", "uint256[]"]
        data = abi.encode(types, [trader, amount, 0, path, True, []])
        await self.route(trader, asset_in, amount, _SWAP_EXACT_IN, data)

    async def mint(self, provider: Address, ticks: tuple[int, int], amounts: tuple[int, int]) -> str:
        positions = self.contracts["v3_position_manager"]
        for asset in (self.token0, self.token1):
            await self.tokens.approve(asset, provider, positions)
        signature = (
            "mint((address,address,uint24,int24,int24,uint256,uint256,uint256,uint256,address,uint256))"
        )
        request = (self.token0, self.token1, self.spec.fee, *ticks, *amounts, 0, 0, provider, NO_DEADLINE)
        return await self.miner.call(provider, positions, signature, request)

    async def withdraw(self, provider: Address, position: int, share: Fraction) -> None:
        positions = self.contracts["v3_position_manager"]
        liquidity = (await self.miner.read(positions, "positions(uint256)", position))[7]
        decrease = "decreaseLiquidity((uint256,uint128,uint256,uint256,uint256))"
        collect = "collect((uint256,address,uint128,uint128))"
        calls = [
            abi.calldata(decrease, (position, int(liquidity * share), 0, 0, NO_DEADLINE)),
            abi.calldata(collect, (position, provider, _ALL, _ALL)),
        ]
        await self.miner.call(provider, positions, "multicall(bytes[])", [abi.to_bytes(one) for one in calls])
