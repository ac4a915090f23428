"""The rest of the protocol, for a venue whose pools take liquidity positions."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from chain.reads import Reading
from chain.values import Address, Pool, Transaction
from chain.venues.values import PoolState
from chain.venues.venue import CachedRead, Venue
from chain.wallet import Approval


class Deposit(NamedTuple):
    """Liquidity for `owner`, added through `manager` for at most `tokens` and `wei`."""

    manager: Address
    pool: Pool
    token: Address
    owner: Address
    liquidity: int
    ticks: tuple[int, int]
    tokens: int
    wei: int

    @property
    def most(self) -> tuple[int, int]:
        """The two limits in the pool's order."""
        return (self.tokens, self.wei) if self.token == self.pool.token0 else (self.wei, self.tokens)


class LiquidityVenue(Venue):
    manager: Address | None
    """The contract that a wallet adds liquidity through, if the profile names one."""
    mints_whole_deposit = False
    """Whether a deposit mints all that its amounts pay for, while a withdrawal takes only `liquidity`."""
    handle_offset = 0
    """What is added to the `handle` reading to give the position's handle."""

    def deposit_approvals(self, manager: Address, token: Address) -> list[Approval]:
        return [Approval(token, manager)]

    @staticmethod
    @abstractmethod
    def deposit(made: Deposit) -> Transaction:
        """The ETH that it does not use comes back."""

    @staticmethod
    @abstractmethod
    def handle(made: Deposit) -> Reading:
        """What identifies a wallet's only position once it is minted: its LP tokens, or its NFT's id."""

    @staticmethod
    @abstractmethod
    def withdrawal(made: Deposit, handle: int) -> list[Transaction]:
        """Take everything out."""

    @abstractmethod
    def price_readings(self, pool: Pool) -> list[Reading]:
        """What `sqrt_price` needs to have been read."""

    def sqrt_price(self, words: Sequence[int]) -> int:
        return words[0]

    async def protocol_fee(self, read: CachedRead, state: PoolState) -> int:
        """The protocol's cut in both directions, packed as `lp_fee` reads it."""
        return state.protocol_fee

    @staticmethod
    def lp_fee(whole: int, protocol_fee: int, side: int) -> Fraction:
        """The millionths of a swap's input that go to liquidity, after the protocol's cut."""
        one_in = protocol_fee >> 4 * side & 0xF
        return whole * (1 - Fraction(1, one_in)) if one_in else Fraction(whole)
