"""Decides what a recording says of a token, from its logs and from a test sale on the latest state."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from chain import abi
from chain.errors import NoRouteError
from chain.network import Network
from chain.recording.model import RecordedToken
from chain.recording.transfers import ObservedTaxes, usual_rate
from chain.scan import FixedPools
from chain.simulate import Simulator
from chain.trades import Trade
from chain.values import Address, Block, Pool
from chain.venues import venue_type
from chain.wallet import Wallet

_TEST_SIZES_WEI = (10**15, 10**18)
"""The large one finds limits on a transaction or a wallet."""
_TESTS_AT_ONCE = 50
"""Each group takes a new head, since a public node keeps a block's state for only minutes."""
_TESTER = Wallet(abi.address(abi.topic("onchain-referee recorder")))


class SaleTest(NamedTuple):
    """What buying a token and selling it showed."""

    verdict: Literal["ordinary", "unsellable", "irregular", "no_market"]
    """An ordinary token at most takes taxes. An irregular one has a limit, a delay or the like."""
    buy_tax_bps: int | None = None
    sell_tax_bps: int | None = None


def judged(token: RecordedToken, seen: ObservedTaxes, test: SaleTest | None) -> RecordedToken:
    """Combine the logs and the test sale.

    The test is made after the window, so it can confirm what the logs show, but cannot stand in for them.
    """
    buy = usual_rate(seen.buys, seen.earlier_buys)
    sell = None if seen.unlogged_tax else usual_rate(seen.sales, seen.earlier_sales)
    sellable: bool | None = None
    evidence: str | None = "logs" if seen.buys or seen.sales else None
    if test is None or test.verdict == "no_market":
        sellable = seen.widely_sold or None
    elif test.verdict == "unsellable" and not seen.sales:
        sellable, evidence = False, "test_sale"
    elif test == ("ordinary", buy, sell):
        sellable, evidence = True, "test_sale"
    return token.model_copy(
        update={"buy_tax_bps": buy, "sell_tax_bps": sell, "sellable": sellable, "evidence": evidence}
    )


async def try_sales(
    network: Network, pools: Iterable[Pool], tokens: Sequence[Address]
) -> dict[Address, SaleTest]:
    """Buy and sell each token in simulation, through the given pools."""
    listed, tests = FixedPools(pools), dict[Address, SaleTest]()
    for first in range(0, len(tokens), _TESTS_AT_ONCE):
        some, head = tokens[first : first + _TESTS_AT_ONCE], await network.head()
        simulator = Simulator(network, listed, aggregators=False)
        tried = await asyncio.gather(*(_try_sale(simulator, token, head) for token in some))
        tests.update(zip(some, tried, strict=True))
    return tests


async def _try_sale(simulator: Simulator, token: Address, head: Block) -> SaleTest:
    if not await simulator.context(head).finder.routes(token):
        return SaleTest("no_market")
    found = await simulator.inspect(token, head)
    if found.sellable is False:
        return SaleTest("unsellable")
    if found.buy_tax_bps is None or found.sell_tax_bps is None:
        return SaleTest("irregular")
    regular = await asyncio.gather(
        *(_round_trip(simulator, token, wei, found.sell_tax_bps, head) for wei in _TEST_SIZES_WEI)
    )
    return (
        SaleTest("ordinary", found.buy_tax_bps, found.sell_tax_bps) if all(regular) else SaleTest("irregular")
    )


async def _round_trip(simulator: Simulator, token: Address, wei: int, tax_bps: int, head: Block) -> bool:
    """Whether a buy and an immediate sale go through, and the token keeps nothing but a balance."""
    try:
        bought = await simulator.quote(_TESTER, Trade("buy", token, wei), head)
        if not (bought.amount_out and bought.checked and bought.wallet.holdings[token].plain):
            return False
        sold = await simulator.quote(bought.wallet, Trade("sell", token, bought.amount_out), head)
    except NoRouteError:
        return False
    if not (sold.amount_out and sold.checked):
        return False
    # More reaches the pool than the tax lets through if the token sells its own tax there too.
    sale, on_curve = sold.wallet.moves[len(bought.wallet.moves)], venue_type(sold.route.pools[0]).is_curve
    return on_curve or sale.amount_in * 10_000 <= sale.sent * (10_001 - tax_bps)
