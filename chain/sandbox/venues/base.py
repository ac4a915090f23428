"""What all of a script's pools share."""

from abc import ABC, abstractmethod
from decimal import Decimal
from fractions import Fraction

from chain.sandbox.actions import Launch
from chain.sandbox.errors import SandboxError
from chain.sandbox.miner import Miner
from chain.sandbox.specs import PoolSpec
from chain.sandbox.tokens import Tokens
from chain.values import ETH, Address, Pool

NO_DEADLINE = 2**48


class ScriptedPool(ABC):
    """One pool of a script. Amounts are in base units."""

    pool: Pool
    """Set by `launch`."""
    added_protocol_fee = Decimal(0)
    """The share of an input that `protocol_fee` charges on top of the pool's fee."""

    def __init__(self, spec: PoolSpec, miner: Miner, tokens: Tokens, contracts: dict[str, Address]) -> None:
        self.spec = spec
        self.miner = miner
        self.tokens = tokens
        self.contracts = contracts
        self.quote_name = "WETH" if spec.quote == "ETH" and spec.venue in ("v2", "v3") else spec.quote
        self.quote = ETH if self.quote_name == "ETH" else tokens.addresses[self.quote_name]
        self.token = tokens.addresses[spec.token]
        self.owner = tokens.owner(spec.token)
        self.token0, self.token1 = sorted([self.token, self.quote])

    @abstractmethod
    async def launch(self, depth: int, tokens: int, action: Launch) -> None:
        """Open the pool. The owner already holds `depth`, where the pool takes it."""

    @abstractmethod
    async def swap(self, trader: Address, asset_in: Address, amount: int) -> None:
        """Spend `amount`, for any output."""

    @abstractmethod
    async def reserves(self) -> tuple[int, int]:
        """The quote asset and tokens of a constant-product pool that would trade the same at this price."""

    @property
    @abstractmethod
    def fee(self) -> Fraction:
        """The share of an input that does not move the price."""

    async def add(self, provider: Address, depth: int, tokens: int, bounds: tuple[str, str] | None) -> None:
        """Deposit up to these amounts."""
        raise SandboxError("a curve takes no liquidity")

    async def remove(self, provider: Address, share: Fraction) -> None:
        """Withdraw a share of the provider's liquidity."""
        raise SandboxError("a curve has no liquidity to remove")

    async def after_rebase(self, sender: Address) -> None:
        """Bring the pool's reserves in line with its balances, where it can do that."""
        return

    def in_pool_order(self, quote: int, tokens: int) -> tuple[int, int]:
        """Turns (quote, tokens) into (amount0, amount1), and back."""
        return (quote, tokens) if self.quote == self.token0 else (tokens, quote)

    def other(self, asset: Address) -> Address:
        return self.quote if asset == self.token else self.token

    async def mark_as_market(self, address: Address) -> None:
        """Tell the token which transfers are buys and sales."""
        await self.tokens.as_owner(self.spec.token, "addMarket(address)", address)

    async def route(self, trader: Address, asset: Address, amount: int, command: int, data: bytes) -> None:
        """Send one command that spends `amount` of `asset` through the Universal Router."""
        router = self.contracts["universal_router"]
        await self.tokens.permit(asset, trader, router)
        signature, wei = "execute(bytes,bytes[],uint256)", amount if asset == ETH else 0
        await self.miner.call(trader, router, signature, bytes([command]), [data], NO_DEADLINE, wei=wei)
