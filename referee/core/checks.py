"""Judges an order against a book: the address, the size and what can be afforded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from referee.core.book import Book
from referee.core.errors import RefusalError
from referee.core.orders import Figure
from referee.core.units import format_units, to_units

BPS = 10_000


@dataclass(frozen=True, slots=True)
class Funds:
    """A book, with the ETH that is reserved for gas and for limit buys."""

    book: Book
    gas_reserve_wei: int
    """The gas reserved for each swap that may be needed. It is fixed for a turn, as the bot was told."""
    limit_buys: Mapping[str, int] = field(default_factory=dict)
    """The wei of each armed limit buy, by order."""

    @property
    def reserved_wei(self) -> int:
        """The ETH reserved for limit buys, with the gas to buy and to sell again."""
        return sum(wei + 2 * self.gas_reserve_wei for wei in self.limit_buys.values())

    @property
    def spendable_wei(self) -> int:
        """The largest buy that leaves its own gas and the gas to sell every holding, the new one too."""
        gas = self.gas_reserve_wei * (len(self.book.holdings) + 2 * len(self.book.positions) + 2)
        return max(self.book.cash_wei - self.reserved_wei - gas, 0)

    def reserving(self, order: str, wei: int) -> "Funds":
        return replace(self, limit_buys={**self.limit_buys, order: wei})

    def releasing(self, order: str) -> "Funds":
        return replace(self, limit_buys={key: wei for key, wei in self.limit_buys.items() if key != order})

    def buy_wei(self, size: int | Figure) -> int:
        """What a buy spends. A share is of the spendable cash, and rounds down."""
        if isinstance(size, int):
            return size
        if not (wei := int(self.spendable_wei * size.value)):
            raise RefusalError("that share of the ETH that can be spent comes to nothing")
        return wei

    def check_spend(self, wei: int, *, more_swaps: int = 0) -> None:
        """`more_swaps` is the gas that it needs beyond a buy and its sale."""
        if wei > (most := max(self.spendable_wei - more_swaps * self.gas_reserve_wei, 0)):
            raise RefusalError(
                f"{format_units(wei)} ETH is more than the {format_units(most)} "
                "that can be spent after gas and standing orders"
            )

    def check_gas(self, gas_wei: int, sent_wei: int) -> None:
        """Refuse an order whose gas is more than the cash. A sale's proceeds cannot pay for its own gas."""
        free = self.book.cash_wei - sum(self.limit_buys.values())
        if gas_wei + sent_wei > free:
            raise RefusalError(
                f"with gas it needs {format_units(gas_wei + sent_wei)} ETH, "
                f"and {format_units(free)} is free; proceeds cannot pay gas"
            )


def check_address(token: str, shown: Collection[str], book: Book) -> None:
    if token not in shown and token not in book.holdings:
        raise RefusalError(f"{token} was not shown to you by the referee, and you do not hold it")


def check_held(token: str, book: Book) -> None:
    if token not in book.holdings:
        raise RefusalError(f"you hold none of {token}")


def sale_units(size: Figure, held: int, decimals: int, *, clip: bool = False) -> int:
    """A sale's size in base units. A share rounds down; `clip` sells what is left of a larger amount."""
    try:
        units = int(held * size.value) if size.is_share else to_units(size.value, decimals)
    except ValueError as error:
        raise RefusalError(f"`amount`: {error}") from None
    if units > held and not clip:
        raise RefusalError(
            f"you hold {format_units(held, decimals)}, less than {format_units(units, decimals)}"
        )
    if not min(units, held):
        raise RefusalError("that comes to less than one unit of the token")
    return min(units, held)


def minimum_output(quoted_out: int, slippage_bps: int) -> int:
    return quoted_out * (BPS - slippage_bps) // BPS
