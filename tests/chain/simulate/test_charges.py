"""Nodes that charge for simulated gas in their own ways, against transactions that were really mined."""

from fractions import Fraction

import pytest

from chain.errors import MarketOutageError
from chain.simulate import replay
from tests.support.paper import mine, paper_on
from tests.support.sandbox import launch


async def round_trip(sandbox, token, **limits):
    """A buy and its sale on paper, the mark between them, and the same two trades mined."""
    async with sandbox.undone(), paper_on(sandbox, **limits) as paper:
        bought, block = await paper.buy(token), await paper.network.head()
        (mark,), sold = await paper.marks(), await paper.sell(token)
        again = await replay(paper.network, sold.request, block)
        assert again == (sold.status, sold.amount_in, sold.amount_out, sold.gas_used)
    async with sandbox.undone():
        mined = [
            await mine(sandbox, side, token, one.transactions)
            for side, one in (("buy", bought), ("sell", sold))
        ]
    return [bought, sold], mark, mined


# At 520 gas a byte, an approval and its L1 gas do not fit the usual gas limit.
@pytest.mark.parametrize("gas_a_byte", [2, 520])
@pytest.mark.parametrize("counted_as_gas", [True, False])
async def test_the_l1_fee_is_paid_once_whether_or_not_the_node_counts_it_as_gas(
    sandbox, counted_as_gas, gas_a_byte
):
    x, base_fee_wei = await launch(sandbox, "v4"), (await sandbox.head()).base_fee_wei
    fills, mark, mined = await round_trip(
        sandbox, x.token, gas_for_l1=gas_a_byte, simulates_l1_gas=counted_as_gas
    )
    for fill, real in zip(fills, mined, strict=True):
        l1_gas = sum(gas_a_byte * (len(sent.data) // 2 - 1 + 100) for sent in fill.transactions)
        assert (fill.amount_in, fill.amount_out) == (real.amount_in, real.amount_out)
        assert fill.gas_wei == (real.gas_used + l1_gas) * base_fee_wei
    assert mark.value_wei == pytest.approx(fills[1].amount_out - fills[1].gas_wei, rel=2e-3)


@pytest.mark.parametrize(("venue", "refund"), [("v2", "1/4"), ("v4", "1/4"), ("v3", "-1/4")])
async def test_a_refund_of_gas_or_a_fee_on_top_changes_no_amount(sandbox, venue, refund):
    x = await launch(sandbox, venue)
    fills, mark, mined = await round_trip(sandbox, x.token, gas_refund=Fraction(refund))
    assert [(one.amount_in, one.amount_out) for one in fills] == [
        (one.amount_in, one.amount_out) for one in mined
    ]
    assert mark.value_wei == pytest.approx(fills[1].amount_out - fills[1].gas_wei, rel=1e-6)


async def test_a_refund_that_cannot_be_told_from_proceeds_is_an_outage(sandbox):
    x = await launch(sandbox, "v2")
    async with paper_on(sandbox, traces_transfers=False) as paper:
        assert (await paper.buy(x.token)).amount_in == 10**16
        paper.proxy.limits.gas_refund = Fraction(1, 4)
        with pytest.raises(MarketOutageError, match="does not trace transfers"):
            await paper.sell(x.token)
