"""Pons curves on paper: taxes, the last buy, the halt and graduation."""

import pytest

from chain.trades import Trade
from chain.venues import universal_router
from tests.support.markets import buy
from tests.support.paper import ADDRESS, BARE, CENT, FULL, both_ways, error_bp, mine, on_paper, paper_on
from tests.support.sandbox import RealWallet, launch

methods = pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])


async def test_an_early_buy_pays_the_snipe_tax(sandbox):
    x = await launch(sandbox, "pons", creator_tax_bps=200)
    ((bought, mined),) = await both_ways(sandbox, x.token, [("buy", CENT)])

    assert (bought.amount_out, bought.gas_used, bought.checked) == (mined.amount_out, mined.gas_used, True)
    assert (int(bought.costs["pool_fee_wei"]), int(bought.costs["tax_wei"])) == (
        CENT // 100,
        CENT * 818 // 10_000,
    )


@methods
@pytest.mark.parametrize(
    ("curve", "nearly_all"),
    [({}, "4.24"), ({"sweeps_itself": True}, "4.24"), ({"quote": "USDG", "depth": "5040"}, "12720")],
    ids=["eth", "sweeping", "usdg"],
)
async def test_the_last_buy_is_refunded_and_cannot_be_made_twice(sandbox, curve, nearly_all, missing):
    x = await launch(sandbox, "pons", **curve)
    await sandbox.play(buy(x, nearly_all), after=3)
    ((bought, mined),) = await both_ways(sandbox, x.token, [("buy", CENT)], missing)
    assert (bought.amount_in, bought.amount_out) == (mined.amount_in, mined.amount_out)
    assert (bought.checked, bought.flags) == (True, ("partial",))
    assert bought.amount_in < CENT // 3

    async with sandbox.undone(), paper_on(sandbox, missing) as paper:
        await paper.buy(x.token)
        again, (mark,), sale = (
            await paper.quote("buy", x.token, CENT),
            await paper.marks(),
            await paper.sell(x.token),
        )
    await mine(sandbox, "buy", x.token, bought.transactions)

    # The wallet's own buy has closed the curve, as it does when it is mined.
    assert (
        again.status
        == sale.status
        == (await mine(sandbox, "sell", x.token, sale.transactions)).status
        == "reverted"
    )
    assert not mark.checked
    assert 0.9 * bought.amount_in < mark.value_wei < bought.amount_in


@methods
async def test_a_curve_quoted_in_another_asset_takes_a_transaction_for_each_leg(sandbox, missing):
    x = await launch(sandbox, "pons", quote="USDG", depth="5040")
    bought, sold = await on_paper(sandbox, x.token, [3, ("buy", CENT), ("sell", 1)], missing)
    await sandbox.play(after=3)
    mined = await mine(sandbox, "buy", x.token, bought.transactions)
    # The last leg sells whatever the curve really paid, which may differ by a millionth of a dollar.
    await mine(sandbox, "sell", x.token, sold.transactions[:-1])
    dollars = await RealWallet(sandbox, ADDRESS).balance(sandbox.profile.stable)
    last_leg = universal_router.swap(sandbox.profile, sold.route.hops[1:], ADDRESS, dollars, 0)
    mined_sale = await mine(sandbox, "sell", x.token, [last_leg])

    assert (bought.route.venue, len(bought.transactions), len(sold.transactions)) == ("v3>pons", 3, 5)
    assert (bought.amount_in, bought.amount_out) == (mined.amount_in, mined.amount_out)
    assert abs(error_bp(sold, mined_sale)) < 0.01
    assert bought.gas_used >= mined.gas_used


async def test_a_holding_follows_its_token_through_the_halt_to_the_pool(sandbox):
    x = await launch(sandbox, "pons")
    await sandbox.play(after=3)
    async with paper_on(sandbox) as paper:
        held = (await paper.buy(x.token)).amount_out
        on_curve = await paper.quote("sell", x.token, held)
        await sandbox.play(buy(x, "5"))

        # At the end 1.68 + 4.2 ETH stand against 1.68 / 5.88 of the billion tokens; the fee is 1%.
        # The pool opens at that price with the 4.2 ETH alone.
        final_wei = 0.99 * held * 4.2e18 / (1e27 * 1.68 / 5.88 * 4.2 / 5.88 + held)
        for step in ("sweep", "graduate"):
            (mark,) = await paper.marks()
            assert (mark.checked, mark.note) == (True, "halted: marked at its final reserves")
            assert final_wei * 0.9999 < mark.value_wei < final_wei
            assert (await paper.quote("sell", x.token, held)).status == "reverted"
            await sandbox.play({"do": step, "pool": x.name})

        block, trade = await paper.network.head(), Trade("sell", x.token, held)
        assert (
            await paper.simulator.fill(paper.wallet, trade, on_curve.route, 1, block)
        ).status == "reverted"
        (mark,), sale = await paper.marks(), await paper.sell(x.token)

    assert (sale.route.venue, sale.amount_out) == ("v4", sale.unmoved_out)
    assert mark.value_wei == pytest.approx(sale.amount_out - sale.gas_wei, rel=1e-6)
    assert sale.amount_out == pytest.approx(final_wei, rel=1e-4)
