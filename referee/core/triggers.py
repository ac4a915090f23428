"""When a standing order fires. Prices here are exact fractions: wei for one base unit of the token."""

from fractions import Fraction

from referee.core.book import Holding
from referee.core.checks import BPS, minimum_output
from referee.core.errors import RefusalError
from referee.core.orders import Figure, LimitBuy, StandingOrder, StandingSale, Swap, TrailingStop
from referee.core.units import ETH_DECIMALS, format_units


def price_text(price: Fraction, decimals: int) -> str:
    """In ETH for one whole token."""
    return format_units(price.numerator * 10 ** (decimals + 12) // price.denominator, ETH_DECIMALS + 12)


def entry_price(holding: Holding) -> Fraction:
    return Fraction(holding.cost_wei, holding.amount)


def level_of(price: Figure, reference: Fraction | None, decimals: int) -> Fraction:
    """The price that a bot named, outright or as a share of `reference`."""
    if not price.is_share:
        return price.value * 10**ETH_DECIMALS / 10**decimals  # type: ignore[no-any-return]
    if not reference:
        raise RefusalError("there is no price to take a share of; give `price_eth` in ETH")
    return reference * price.value


def fires(order: StandingOrder, level: Fraction, price: Fraction) -> bool:
    """Whether the executable price has reached the level. A trailing stop's level is its peak."""
    if isinstance(order, TrailingStop):
        return price <= level * (1 - order.drop)
    return price >= level if order.action == "take_profit" else price <= level


def least_output(order: Swap, quoted_out: int, level: Fraction | None, default_slippage_bps: int) -> int:
    """The minimum that an order's transaction carries."""
    if isinstance(order, LimitBuy):
        assert level is not None
        return -(-order.eth // level)
    # A stop is meant to sell at any price, so it has no minimum output unless the bot sets one.
    is_stop = isinstance(order, StandingSale) and order.action != "take_profit"
    default = BPS if is_stop else default_slippage_bps
    return minimum_output(quoted_out, default if order.slippage_bps is None else order.slippage_bps)
