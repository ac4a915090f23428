"""Ways in which a position could pay its wallet what nobody paid in."""

from fractions import Fraction

import pytest

from chain.positions import Bound, PositionSimulator
from tests.support.paper import CENT, paper_on
from tests.support.sandbox import launch

CAP = Fraction(1, 10)


class Purse:
    """A paper wallet's positions, and the ETH that it has gained before gas."""

    def __init__(self, paper, launched):
        self.paper, self.launched, self.position_simulator = (
            paper,
            launched,
            PositionSimulator(paper.simulator, paper.pools),
        )
        self.held, self.wei = [], 0

    async def buy(self, wei):
        self.wei -= (await self.paper.buy(self.launched.token, wei)).amount_in

    async def open(self, wei, *percents):
        wallet, block = self.paper.wallet, await self.paper.network.head()
        bounds = dict(
            zip(("lower", "upper"), (Bound(Fraction(one, 100), True) for one in percents), strict=False)
        )
        terms = await self.position_simulator.plan(wallet, self.launched.token, wei, block, **bounds)
        outcome, position, _ = await self.position_simulator.open(wallet, self.held, terms, 0, CAP, block)
        self.paper.wallet, self.wei = outcome.wallet, self.wei - outcome.amount_in
        self.held.append(position)

    async def close(self):
        block = await self.paper.network.head()
        outcome, _ = await self.position_simulator.close(self.paper.wallet, self.held, self.held[0], block)
        self.paper.wallet, self.wei = outcome.wallet, self.wei + outcome.amount_out
        del self.held[0]
        return outcome.amount_out

    async def sell_out(self):
        """Close all, sell all, and return the gain."""
        while self.held:
            await self.close()
        return self.wei + (await self.paper.sell(self.launched.token)).amount_out


@pytest.mark.parametrize("swapped", [False, True], ids=["still", "a speck of a swap"])
async def test_closing_does_not_enlarge_a_buy_that_crossed_into_thin_liquidity(sandbox, swapped):
    x = await launch(sandbox, "v3", depth="0.2", tokens="1%")
    await sandbox.play({"do": "add_liquidity", "pool": x.name, "depth": "0.02", "range": ("-1%", "+1%")})
    async with paper_on(sandbox, market=True) as paper:
        account = Purse(paper, x)
        await account.buy(10 * CENT)
        await account.open(CENT // 100)
        if swapped:
            await sandbox.play({"do": "buy", "pool": x.name, "spend": "0.000001"})
        assert -CENT // 5 < await account.sell_out() < 0


@pytest.mark.parametrize("swapped", [False, True], ids=["still", "a speck of a swap"])
async def test_closing_does_not_refund_a_buy_in_a_pool_that_was_pulled_and_filled_again(sandbox, swapped):
    x = await launch(sandbox, "v2", depth="0.2", tokens="10%")
    async with paper_on(sandbox, market=True) as paper:
        account = Purse(paper, x)
        await account.buy(10 * CENT)
        await account.open(CENT // 100)
        await sandbox.play(
            {"do": "remove_liquidity", "pool": x.name, "share": "99.9%"},
            {"do": "add_liquidity", "pool": x.name, "depth": "0.2"},
            *[{"do": "buy", "pool": x.name, "spend": "0.000001"}] * swapped,
        )
        await account.close()
        sold = await paper.sell(x.token)
    assert sold.amount_out == pytest.approx(sold.unmoved_out, rel=0.01)


async def test_positions_closed_one_by_one_share_what_a_swap_paid_in(sandbox):
    x = await launch(sandbox, "v3", depth="20", tokens="10%")
    async with paper_on(sandbox, market=True) as paper:
        account = Purse(paper, x)
        for _ in range(3):
            await account.open(CENT, 150, 200)
        await sandbox.play(
            {"do": "remove_liquidity", "pool": x.name, "share": "99.99999999%"},
            {"do": "buy", "pool": x.name, "spend": "0.001"},
        )
        assert 0 < sum([await account.close() for _ in range(3)]) <= CENT // 10
