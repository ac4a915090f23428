"""What a script's V3 and V4 pools share: prices in ticks, and positions as NFTs."""

import math
from abc import abstractmethod
from decimal import Context, Decimal
from fractions import Fraction

from chain import abi
from chain.sandbox.actions import Launch
from chain.sandbox.errors import SandboxError
from chain.sandbox.miner import Miner
from chain.sandbox.quantities import share
from chain.sandbox.specs import PoolSpec
from chain.sandbox.tokens import Tokens
from chain.sandbox.venues.base import ScriptedPool
from chain.values import Address
from chain.venues.ticks import MAX_TICK

Q96 = 2**96
# Decimal, unlike float, gives the same digits on every machine.
_EXACT = Context(prec=60)
_TICK_LOG = _EXACT.ln(Decimal("1.0001"))


class ScriptedConcentrated(ScriptedPool):
    """A pool whose liquidity lies in ranges of ticks."""

    def __init__(self, spec: PoolSpec, miner: Miner, tokens: Tokens, contracts: dict[str, Address]) -> None:
        super().__init__(spec, miner, tokens, contracts)
        self._positions: dict[Address, list[int]] = {}

    @abstractmethod
    async def initialize(self, sqrt_price: int) -> None:
        """Create the empty pool."""

    @abstractmethod
    async def state(self) -> tuple[int, int]:
        """The square root of the price, and the active liquidity."""

    @abstractmethod
    async def mint(self, provider: Address, ticks: tuple[int, int], amounts: tuple[int, int]) -> str:
        """Open the largest position that the amounts pay for, and return the transaction."""

    @abstractmethod
    async def withdraw(self, provider: Address, position: int, share: Fraction) -> None:
        """Take a share of one position, and its fees."""

    async def launch(self, depth: int, tokens: int, action: Launch) -> None:
        amount0, amount1 = self.in_pool_order(depth, tokens)
        sqrt_price = math.isqrt(amount1 * Q96**2 // amount0)
        ticks = self._ticks(sqrt_price, action.range)
        if action.one_sided:
            # The pool opens just outside its only position, with no active liquidity until the first buy.
            edge = round(_tick(Fraction(sqrt_price, Q96) ** 2) / self.spec.spacing) * self.spec.spacing
            tokens_lie_above = self.token == self.token0
            ticks = (edge, ticks[1]) if tokens_lie_above else (ticks[0], edge)
            hair = sqrt_price_at(edge) // 10**12 + 2
            sqrt_price, depth = sqrt_price_at(edge) + (-hair if tokens_lie_above else hair), 0
        await self.initialize(sqrt_price)
        await self._open_position(self.owner, ticks, depth, tokens)

    async def reserves(self) -> tuple[int, int]:
        sqrt_price, liquidity = await self.state()
        return self.in_pool_order(liquidity * Q96 // sqrt_price, liquidity * sqrt_price // Q96)

    @property
    def fee(self) -> Fraction:
        return Fraction(self.spec.fee, 10**6)

    async def add(self, provider: Address, depth: int, tokens: int, bounds: tuple[str, str] | None) -> None:
        sqrt_price, _ = await self.state()
        await self._open_position(provider, self._ticks(sqrt_price, bounds), depth, tokens)

    async def remove(self, provider: Address, share: Fraction) -> None:
        if not self._positions.get(provider):
            raise SandboxError(f"{provider} has no liquidity in this pool")
        for position in self._positions[provider]:
            await self.withdraw(provider, position, share)
        if share == 1:
            del self._positions[provider]

    async def _open_position(
        self, provider: Address, ticks: tuple[int, int], depth: int, tokens: int
    ) -> None:
        receipt = await self.miner.receipt(
            await self.mint(provider, ticks, self.in_pool_order(depth, tokens))
        )
        for log in receipt.logs:
            if log["topics"][0] == abi.TRANSFER and len(log["topics"]) == 4:
                self._positions.setdefault(provider, []).append(int(log["topics"][3], 16))

    def _ticks(self, sqrt_price: int, bounds: tuple[str, str] | None) -> tuple[int, int]:
        """Rounded inwards, so that a range that only touches the price needs one asset."""
        edges = [Fraction(-MAX_TICK), Fraction(MAX_TICK)]
        if bounds:
            power = 1 if self.token == self.token0 else -1
            price = Fraction(sqrt_price, Q96) ** 2
            edges = sorted(_tick(price * (1 + share(bound)) ** power) for bound in bounds)
        spacing = self.spec.spacing
        lower = math.ceil(max(edges[0], Fraction(-MAX_TICK)) / spacing) * spacing
        upper = math.floor(min(edges[1], Fraction(MAX_TICK)) / spacing) * spacing
        if lower >= upper:
            raise SandboxError(f"the range is narrower than the pool's tick spacing of {spacing}; widen it")
        return lower, upper


def sqrt_price_at(tick: int) -> int:
    """Within rounding of Uniswap's own figure."""
    return int(Fraction(_EXACT.exp(_EXACT.multiply(_TICK_LOG, _EXACT.divide(tick, 2)))) * Q96)


def _tick(price: Fraction) -> Fraction:
    return Fraction(_EXACT.ln(_EXACT.divide(price.numerator, price.denominator))) / Fraction(_TICK_LOG)
