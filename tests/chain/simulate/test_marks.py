"""Liquidation values, as the rules' Value defines them."""

from dataclasses import replace

import pytest

from chain import abi
from chain.values import Transaction
from tests.support.paper import BARE, CENT, FULL, mine, paper_on
from tests.support.sandbox import RealWallet, launch

methods = pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])


async def test_a_mark_is_the_mined_sale_less_its_gas_and_approvals(sandbox):
    x = await launch(sandbox, "v4", kind="taxed")
    async with sandbox.undone(), paper_on(sandbox) as paper:
        bought = await paper.buy(x.token)
        (mark,) = await paper.marks(unmoved=True)
        sale = await paper.quote("sell", x.token, bought.amount_out)
        unmoved_out = (await paper.sell(x.token)).unmoved_out
    await mine(sandbox, "buy", x.token, bought.transactions)
    mined = await mine(sandbox, "sell", x.token, sale.transactions)

    assert (mark.amount, mark.sold, mark.checked) == (bought.amount_out, bought.amount_out, True)
    assert mark.value_wei == mined.amount_out - mined.gas_used * 20_000_000
    assert mark.unmoved_wei == pytest.approx(unmoved_out - sale.gas_wei, rel=1e-4)
    assert mark.unmoved_wei < mark.value_wei


@methods
async def test_a_size_that_reverts_is_halved_and_the_rest_is_worth_nothing(sandbox, missing):
    x = await launch(sandbox, "v2", kind="max_transaction")
    async with paper_on(sandbox, missing) as paper:
        for _ in range(3):
            await paper.buy(x.token)
        (mark,), (strict,) = await paper.marks(), await paper.marks(halvings=1)
        quarter = await paper.quote("sell", x.token, mark.amount // 4)

    assert (mark.sold, strict.sold, strict.value_wei) == (mark.amount // 4, 0, 0)
    assert mark.value_wei == pytest.approx(quarter.amount_out - quarter.gas_wei, rel=1e-3)


@methods
async def test_what_cannot_be_sold_or_is_worth_less_than_its_gas_is_zero(sandbox, missing):
    trap, dust, broken = [await launch(sandbox, "v2", kind=kind) for kind in ("unsellable", "plain", "plain")]
    async with paper_on(sandbox, missing) as paper:
        for x, wei in ((trap, CENT), (dust, 10**12), (broken, CENT)):
            assert (await paper.buy(x.token, wei)).checked
        await sandbox.play({"do": "set_token", "token": broken.name, "set": {"broken": "burns_gas"}})
        marks = await paper.marks()
        held, sale = await paper.balance(trap.token), await paper.sell(trap.token)

    assert [(mark.value_wei, mark.checked) for mark in marks] == [(0, True)] * 3
    assert (sale.status, sale.held_after, sale.checked) == ("reverted", held, True)
    assert sale.gas_wei > 0


@methods
async def test_holdings_that_share_a_pool_are_sold_one_after_another(sandbox, missing):
    bridge = await launch(sandbox, "v2", depth="0.2")
    shared = [await launch(sandbox, venue, quote=bridge.name, depth="5e7") for venue in ("v3", "v4")]
    async with paper_on(sandbox, missing) as paper:
        for x in (bridge, *shared):
            await paper.buy(x.token)
        marks = sorted(await paper.marks(), key=lambda mark: mark.token)
        alone = [await paper.quote("sell", mark.token, mark.amount) for mark in marks]
        in_turn = [await paper.sell(mark.token) for mark in marks]

    for mark, sale in zip(marks, in_turn, strict=True):
        assert mark.value_wei == pytest.approx(sale.amount_out - sale.gas_wei, rel=1e-3)
    assert sum(mark.value_wei for mark in marks) < 3 * CENT < sum(one.amount_out for one in alone)


async def test_a_rebase_changes_the_amount_that_is_marked(sandbox):
    x = await launch(sandbox, "v2", kind="rebasing")
    async with paper_on(sandbox) as paper:
        bought = await paper.buy(x.token)
        for change, factor in (("+100%", 2), ("-75%", 0.5)):
            await sandbox.play({"do": "rebase", "token": x.name, "change": change})
            (mark,) = await paper.marks()
            assert mark.amount == mark.sold == await paper.balance(x.token)
            assert mark.amount == pytest.approx(factor * bought.amount_out, rel=1e-9)
            assert 0.96 * CENT < mark.value_wei < CENT


async def test_a_large_book_is_packed_into_one_call_between_turns_and_never_valued_higher(sandbox):
    kinds = [("v2", "plain"), ("v3", "solady"), ("v4", "plain"), ("pons", "plain"), ("v3", "vyper")]
    kinds += [("v4", "checks_code_size")]
    tokens = [(await launch(sandbox, venue, kind=kind)).token for venue, kind in kinds]
    async with paper_on(sandbox, delay_s=0) as paper:
        for token in tokens:
            await paper.buy(token)
        exact, block = await paper.marks(), await paper.network.head()
        paper.proxy.methods.clear()
        packed = await paper.marks(interim=True)
        methods = paper.proxy.methods.copy()
        weth, router = sandbox.profile.weth, sandbox.profile.universal_router
        await RealWallet(sandbox).send(
            Transaction(weth, abi.calldata("deposit()"), CENT),
            Transaction(weth, abi.calldata("transfer(address,uint256)", router, CENT)),
        )
        beside_a_gift = await paper.marks(interim=True)

    # What a stranger left in the router is not the wallet's.
    for later, value in zip(beside_a_gift, exact, strict=True):
        assert later.checked
        assert 0.95 * value.value_wei < later.value_wei < 1.05 * value.value_wei
    # The token that refuses contracts is sold from the wallet as it is.
    assert (methods["eth_call"], methods["eth_simulateV1"]) == (1, 1)
    assert [one.token for one in packed if one in exact] == tokens[-1:]
    for estimate, value in zip(packed, exact, strict=True):
        assert replace(estimate, value_wei=0) == replace(value, value_wei=0)
        assert 0 <= value.value_wei - estimate.value_wei < 300_000 * block.base_fee_wei


@pytest.mark.parametrize(
    ("venue", "token", "expected"),
    [
        ("v3", {}, (True, True, 0, 0)),
        ("v2", {"buy_tax_bps": 300, "sell_tax_bps": 700}, (True, True, 300, 700)),
        ("v4", {"sell_tax_bps": 500, "hook": "fee"}, (True, True, 0, 500)),
        ("v4", {"kind": "taxed", "quote": "USDG", "depth": "3000"}, (True, True, 1000, 1000)),
        ("pons", {"creator_tax_bps": 200}, (True, True, 0, 0)),
        ("v2", {"kind": "cooldown"}, (True, True, 0, 0)),
        ("v2", {"kind": "blacklist_array"}, (True, False, 0, None)),
        ("v2", {"kind": "burns_gas"}, (False, None, None, None)),
    ],
    ids=str,
)
async def test_an_inspection_shows_taxes_and_whether_a_sale_works(sandbox, venue, token, expected):
    x = await launch(sandbox, venue, **token)
    async with paper_on(sandbox) as paper:
        found = await paper.simulator.inspect(x.token, await paper.network.head())
    assert (found.buyable, found.sellable, found.buy_tax_bps, found.sell_tax_bps) == expected
