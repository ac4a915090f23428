"""A mined mark: the wallet really withdraws and sells everything, and the sales are then undone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from chain import abi
from chain.mined.positions import close_position
from chain.mined.trader import Trader
from chain.network import Network
from chain.positions import Portfolio, PortfolioValue, PositionWorth
from chain.trades import Hop, Route, Trade, TradeOutcome, Valuation
from chain.values import Address, Transaction

_KEEPER: Address = "0x" + b"referee keeper".ljust(20).hex()
_GRADUATION_GAS = 8_000_000


async def sell_everything(
    node: Network,
    trader: Trader,
    portfolio: Portfolio,
    ways_out: Mapping[Address, Sequence[Route]],
    halvings: int,
) -> PortfolioValue:
    """Positions first, then each token in the order of their addresses, as the rules' Value says."""
    closed = {name: await close_position(node, trader, one) for name, one in portfolio.positions.items()}
    tokens = sorted(ways_out)
    sales = {
        token: await _sell(trader, token, ways_out[token], halvings, last=token == tokens[-1])
        for token in tokens
    }
    loose, worths = {token: sale.amount for token, sale in sales.items()}, {}
    for name, (out, fees_wei) in closed.items():
        token, freed = portfolio.positions[name].token, out.held_after - out.held_before
        loose[token] -= freed
        value_wei = out.amount_out - out.gas_wei + _part(sales[token], freed).value_wei
        note = f"cannot be withdrawn: {out.reason}" if out.reason else sales[token].note
        worths[name] = PositionWorth(max(0, value_wei), None, True, out.amount_out, freed, fees_wei, note)
    return PortfolioValue(tuple(_part(sales[one], max(loose[one], 0)) for one in portfolio.holdings), worths)


async def graduated(node: Network, trader: Trader, route: Route) -> Route:
    """A way out that begins at a sold-out curve, after another wallet has opened that curve's pool.

    Anyone may do that, and on a real launchpad someone does within moments.
    """
    curve, token = route.hops[0]
    launchpad = node.venues[curve.venue]
    opening = Transaction(launchpad.settings.factory, abi.calldata("graduate(address)", token))
    await trader.sender.send(_KEEPER, opening, _GRADUATION_GAS)
    *_, pool = await launchpad.find(node.reader(await node.head()), token, ())
    return Route((Hop(pool, token), *route.hops[1:]))


async def _sell(
    trader: Trader, token: Address, routes: Sequence[Route], halvings: int, *, last: bool
) -> Valuation:
    """The best sale of the whole holding. If no route takes it whole, it is halved until one does."""
    held = await trader.balance(token)
    if not (held and routes):
        return Valuation(token, held, note="no route sells it" if held else None)

    async def tried(route: Route, amount: int) -> TradeOutcome:
        async with trader.undone():
            return await trader.swap(Trade("sell", token, amount), route, 0)

    async with trader.undone() as attempt:
        sale = await trader.swap(Trade("sell", token, held), routes[0], 0)
        # With one route there is nothing to compare, so a good sale need not be undone and made again.
        attempt.kept = len(routes) == 1 and sale.amount_in == held and sale.amount_out > sale.gas_wei
    sales = [sale, *[await tried(route, held) for route in routes[1:]]]
    if not any(sale.amount_in == held for sale in sales):
        parts = [amount for times in range(1, halvings + 1) if (amount := held >> times)]
        for index, route in enumerate(routes):
            if sales[index].status == "reverted":
                for amount in await _from_first_that_sells(trader, token, route, parts):
                    if sales[index].status == "reverted":
                        sales[index] = await tried(route, amount)
    best = max(sales, key=lambda sale: (max(0, sale.amount_out - sale.gas_wei), sale.amount_in))
    if best.status == "reverted":
        return Valuation(token, held, note=f"cannot be sold: {best.reason}")
    value_wei = max(0, best.amount_out - best.gas_wei)
    if value_wei and not (last or attempt.kept):
        # The next token's route may share a pool with this one.
        await trader.swap(Trade("sell", token, best.amount_in), best.route, 0)
    note = "only part can be sold" if best.amount_in < held else None
    return Valuation(token, held, best.amount_in, value_wei, note=note)


async def _from_first_that_sells(trader: Trader, token: Address, route: Route, parts: list[int]) -> list[int]:
    """Drops the leading amounts whose sale reverts. They share one set of approvals, which saves blocks."""
    async with trader.undone():
        for index, amount in enumerate(parts):
            if (await trader.swap(Trade("sell", token, amount), route, 0)).status != "reverted":
                return parts[index:]
    return []


def _part(sale: Valuation, amount: int) -> Valuation:
    whole = max(sale.amount, amount, 1)
    return replace(
        sale, amount=amount, sold=sale.sold * amount // whole, value_wei=sale.value_wei * amount // whole
    )
