"""A script's Uniswap V4 pool, with or without a hook."""

from decimal import Decimal
from fractions import Fraction

from chain.sandbox.deployment import ADMIN
from chain.sandbox.venues.base import NO_DEADLINE
from chain.sandbox.venues.concentrated import Q96, ScriptedConcentrated, sqrt_price_at
from chain.values import ETH, Address, Pool
from chain.venues.universal_router import OPEN_DELTA
from chain.venues.v4 import DYNAMIC_FEE, KEY, V4Action, encode_actions, key_of, pool_id

_EXACT_IN = "(address,(address,uint24,int24,address,bytes)[],uint256[],uint128,uint128)"
_PROTOCOL_FEE = 400 << 12 | 400  # millionths, in each direction
_V4_SWAP = 0x10
_DECREASE, _MINT, _SWAP_EXACT_IN, _SETTLE = 0x01, 0x02, 0x07, 0x0B
_SETTLE_PAIR, _TAKE_ALL, _TAKE_PAIR, _SWEEP = 0x0D, 0x0F, 0x11, 0x14


class ScriptedV4(ScriptedConcentrated):
    """Liquidity goes through the position manager."""

    added_protocol_fee = Decimal("0.0004")

    async def initialize(self, sqrt_price: int) -> None:
        spec, manager = self.spec, self.contracts["v4_pool_manager"]
        hook = self.contracts[f"{spec.hook}_hook"] if spec.hook else ETH
        key = (self.token0, self.token1, DYNAMIC_FEE if spec.hook == "dynamic_fee" else spec.fee)
        if spec.hook:
            terms = (spec.hook_fee_bps, spec.creator_tax_bps, spec.opening_fee, spec.fee, spec.fee_falls_for)
            signature = "register(bytes32,(uint256,uint256,uint256,uint256,uint256))"
            await self.miner.call(self.owner, hook, signature, pool_id(*key, spec.spacing, hook), terms)
        await self.miner.call(
            self.owner, manager, f"initialize({KEY},uint160)", (*key, spec.spacing, hook), sqrt_price
        )
        await self.adopt(key[2], hook)
        if spec.protocol_fee:
            signature = f"setProtocolFee({KEY},uint24)"
            await self.miner.call(ADMIN, manager, signature, key_of(self.pool), _PROTOCOL_FEE)

    async def adopt(self, fee: int, hook: Address) -> None:
        """Take on the pool that the last transaction sent initializes."""
        key = (self.token0, self.token1, fee, self.spec.spacing, hook)
        self.pool = Pool(pool_id(*key), "v4", *key, created_block=self.miner.next_block)
        await self.mark_as_market(self.contracts["v4_pool_manager"])

    async def state(self) -> tuple[int, int]:
        view = self.contracts["v4_state_view"]
        slot0 = await self.miner.read(view, "getSlot0(bytes32)", self.pool.id)
        return slot0[0], (await self.miner.read(view, "getLiquidity(bytes32)", self.pool.id))[0]

    async def swap(self, trader: Address, asset_in: Address, amount: int) -> None:
        asset_out = self.other(asset_in)
        path = [(asset_out, *key_of(self.pool)[2:], b"")]
        # Paying first and swapping what arrived lets a taxed token be sold.
        steps = encode_actions(
            (_SETTLE, ["address", "uint256", "bool"], [asset_in, amount, True]),
            (_SWAP_EXACT_IN, [_EXACT_IN], [(asset_in, path, [], OPEN_DELTA, 0)]),
            (_TAKE_ALL, ["address", "uint256"], [asset_out, 0]),
            (_TAKE_ALL, ["address", "uint256"], [asset_in, 0]),
        )
        await self.route(trader, asset_in, amount, _V4_SWAP, steps)

    async def mint(self, provider: Address, ticks: tuple[int, int], amounts: tuple[int, int]) -> str:
        for asset in (self.token0, self.token1):
            await self.tokens.permit(asset, provider, self.contracts["v4_position_manager"])
        liquidity = max(0, _liquidity((await self.state())[0], ticks, amounts))
        types = [KEY, "int24", "int24", "uint256", "uint128", "uint128", "address", "bytes"]
        return await self._modify(
            provider,
            (_MINT, types, [key_of(self.pool), *ticks, liquidity, *amounts, provider, b""]),
            (_SETTLE_PAIR, ["address", "address"], [self.token0, self.token1]),
            (_SWEEP, ["address", "address"], [ETH, provider]),
            wei=amounts[0] if self.token0 == ETH else 0,
        )

    async def withdraw(self, provider: Address, position: int, share: Fraction) -> None:
        positions = self.contracts["v4_position_manager"]
        [liquidity] = await self.miner.read(positions, "getPositionLiquidity(uint256)", position)
        types = ["uint256", "uint256", "uint128", "uint128", "bytes"]
        await self._modify(
            provider,
            (_DECREASE, types, [position, int(liquidity * share), 0, 0, b""]),
            (_TAKE_PAIR, ["address", "address", "address"], [self.token0, self.token1, provider]),
        )

    async def _modify(self, provider: Address, *steps: V4Action, wei: int = 0) -> str:
        positions, signature = self.contracts["v4_position_manager"], "modifyLiquidities(bytes,uint256)"
        packed = encode_actions(*steps)
        return await self.miner.call(provider, positions, signature, packed, NO_DEADLINE, wei=wei)


def _liquidity(sqrt_price: int, ticks: tuple[int, int], amounts: tuple[int, int]) -> int:
    lower, upper = map(sqrt_price_at, ticks)
    price = min(max(sqrt_price, lower), upper)
    limits = []
    if price < upper:
        limits.append(amounts[0] * price * upper // Q96 // (upper - price))
    if price > lower:
        limits.append(amounts[1] * Q96 // (price - lower))
    # A trillionth less, as our bounds may differ from the pool's in their last digits.
    return min(limits) - min(limits) // 10**12 - 1
