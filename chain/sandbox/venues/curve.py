"""A script's Pons bonding curve."""

from fractions import Fraction

from chain import abi
from chain.sandbox.actions import Launch
from chain.sandbox.contracts import bytecode
from chain.sandbox.miner import created_address
from chain.sandbox.specs import PoolSpec
from chain.sandbox.venues.base import ScriptedPool
from chain.sandbox.venues.v4 import ScriptedV4
from chain.values import ETH, Address, Pool

_GRADUATES_AT = Fraction(5, 2)  # times the phantom reserve: 4.2 ETH for 1.68


class ScriptedCurve(ScriptedPool):
    """Traders call the curve itself."""

    async def launch(self, depth: int, tokens: int, action: Launch) -> None:
        spec, factory = self.spec, self.contracts["pons_factory"]
        creator = self.tokens.actor(f"creator of {spec.token}")
        curve = created_address(creator, 0)
        types = ["address", "address", "address", "uint256", "uint256", "uint256", "bool"]
        terms = [depth, int(depth * _GRADUATES_AT), spec.creator_tax_bps, spec.sweeps_itself]
        arguments = abi.encode(types, [factory, self.token, self.quote, *terms])
        await self.miner.create(creator, bytecode("Curve") + arguments)
        await self.mark_as_market(curve)
        await self.tokens.as_owner(spec.token, "transfer(address,uint256)", curve, tokens)
        await self.miner.call(creator, factory, "launch(address)", curve)
        self.pool = Pool(curve, "pons", self.quote, self.token, created_block=self.miner.next_block)

    async def swap(self, trader: Address, asset_in: Address, amount: int) -> None:
        await self.tokens.approve(asset_in, trader, self.pool.id)
        signature = f"{'sell' if asset_in == self.token else 'buy'}(uint256,uint256,address)"
        wei = amount if asset_in == ETH else 0
        await self.miner.call(trader, self.pool.id, signature, amount, 0, trader, wei=wei)

    async def reserves(self) -> tuple[int, int]:
        quote, tokens = await self.miner.read(self.pool.id, "getReserves()")
        return quote, tokens

    @property
    def fee(self) -> Fraction:
        return Fraction(100 + self.spec.creator_tax_bps, 10_000)

    async def sweep(self) -> None:
        """Move the reserves to the factory."""
        await self.miner.call(self.owner, self.contracts["pons_factory"], "sweep(address)", self.token)

    async def graduate(self) -> ScriptedV4:
        """Open the hooked pool."""
        await self.miner.call(self.owner, self.contracts["pons_factory"], "graduate(address)", self.token)
        spec = PoolSpec(token=self.spec.token, venue="v4", quote=self.spec.quote, fee=0, tick_spacing=200)
        graduated = ScriptedV4(spec, self.miner, self.tokens, self.contracts)
        await graduated.adopt(0, self.contracts["pons_hook"])
        return graduated
