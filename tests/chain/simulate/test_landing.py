"""An order that lands some seconds after the latest block."""

from dataclasses import replace

import pytest

from chain.simulate.landing import WORSE_AT_LANDING, landed
from chain.trades import Route, Trade, TradeOutcome
from chain.wallet import CarriedStorage, SharedWord, Slot, Wallet
from tests.support.paper import ADDRESS, CENT, paper_on
from tests.support.sandbox import launch

TOKEN = "0x" + "70" * 20


async def test_a_cooldown_begins_when_the_buy_lands(sandbox):
    x = await launch(sandbox, "v2", kind="cooldown")
    async with paper_on(sandbox) as paper:
        trade, block = Trade("buy", x.token, CENT), await paper.network.head()
        route = (await paper.quote("buy", x.token, CENT)).route
        bought = await paper.simulator.fill(paper.wallet, trade, route, 0, block, lands_at=block.time + 7)
        paper.wallet = bought.wallet
        await sandbox.play(after=66)
        (early,) = await paper.marks()
        await sandbox.play(after=1)
        (due,) = await paper.marks()
    assert (bought.checked, early.checked, due.checked) == (True, True, True)
    assert (early.sold, due.sold) == (0, bought.amount_out)


def bought(amount, time):
    """A buy from a token that keeps the wallet's balance, and its time beside a flag, and a shared time."""
    held = CarriedStorage(amount, (Slot(TOKEN, 0, amount), Slot(TOKEN, 1, time << 8 | 1)))
    wallet = Wallet(ADDRESS, {TOKEN: held}, shared={TOKEN: (SharedWord(TOKEN, 2, 0, time, True),)})
    return TradeOutcome("filled", Route(), wallet, amount_out=amount, held_after=amount)


def test_a_tax_that_has_fallen_by_the_landing_gives_the_later_times_and_the_earlier_balance():
    assert landed(bought(10**9, 101), bought(2 * 10**9, 108), TOKEN, 7) == bought(10**9, 108)


@pytest.mark.parametrize("later", [bought(10**8, 108), replace(bought(10**9, 108), reason="too late")])
def test_a_fill_that_does_worse_at_its_landing_is_unchecked(later):
    found = landed(bought(10**9, 101), later, TOKEN, 7)
    assert found.unchecked_reason == found.wallet.holdings[TOKEN].doubt == WORSE_AT_LANDING
