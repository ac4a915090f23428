"""What a mined wallet does where an order or a mark does not go straight through."""

from contextlib import asynccontextmanager

import pytest

from chain.mined import MinedExchange, send
from chain.network import Network
from chain.positions import Portfolio
from chain.simulate import Simulator
from chain.trades import Trade
from chain.wallet import Wallet
from tests.search.play import ADDRESS, LoggedPools
from tests.support.sandbox import RealWallet, launch

CENT = 10**16


@asynccontextmanager
async def exchange_on(sandbox):
    await sandbox.play(after=60)
    async with Network(sandbox.profile) as network:
        pools, head = LoggedPools(sandbox, network), await network.head()
        async with MinedExchange(sandbox, Simulator(network, pools), pools, lambda: head.time) as exchange:
            yield exchange, head


async def test_a_quote_leaves_no_block_and_the_next_order_of_a_decision_builds_on_it(sandbox):
    token = (await launch(sandbox)).token
    async with exchange_on(sandbox) as (exchange, head):
        bought = await exchange.quote(Wallet(ADDRESS), Trade("buy", token, CENT), head)
        assert await exchange.balance(bought.wallet, token, head) == bought.amount_out > 0
        assert await exchange.balance(Wallet(ADDRESS), token, head) == 0
        assert await sandbox.head() == head


async def test_a_buy_that_fails_on_its_second_leg_is_left_with_no_dollars(sandbox):
    token = (await launch(sandbox, "pons", quote="USDG", depth="5000")).token
    async with exchange_on(sandbox) as (exchange, head):
        trade = Trade("buy", token, CENT)
        quote = await exchange.quote(Wallet(ADDRESS), trade, head)
        failed = await exchange.fill(Wallet(ADDRESS), trade, quote.route, 2 * quote.amount_out, head)
    await send(sandbox, ADDRESS, token, failed.transactions, head.time)
    assert await RealWallet(sandbox, ADDRESS).balance(sandbox.tokens["USDG"]) == 0
    # Two swaps in the pool of ETH and dollars, at 0.01% each.
    assert (failed.amount_out, failed.amount_in) == (0, pytest.approx(CENT * 0.0002, rel=0.01))
    assert "too little received" in failed.reason


async def test_a_curve_that_the_wallet_sold_out_is_marked_in_its_pool_and_the_script_goes_on(sandbox):
    curve = await launch(sandbox, "pons")
    async with exchange_on(sandbox) as (exchange, head):
        bought = await exchange.quote(Wallet(ADDRESS), Trade("buy", curve.token, 5 * 10**18), head)
        await send(sandbox, ADDRESS, curve.token, bought.transactions, head.time)
        await sandbox.play({"do": "buy", "pool": curve.name, "spend": "0.1"})
        portfolio = Portfolio(Wallet(ADDRESS), {curve.token: bought.amount_out}, {})
        (value,) = await exchange.liquidate([portfolio], await sandbox.head(), unmoved=False, halvings=7)
    # The pool opens with 4.2 ETH against 2/7 as many tokens as the wallet holds, and its hook takes 1%.
    assert value.holdings[0].value_wei == pytest.approx(4.2e18 * 7 / 9 * 0.99, rel=0.001)
    assert bought.flags == ("partial",)


async def test_a_holding_too_large_to_sell_is_marked_at_the_first_half_that_sells(sandbox):
    token = (await launch(sandbox, "v2", kind="max_transaction")).token
    async with exchange_on(sandbox) as (exchange, head):
        for _ in range(3):
            bought = await exchange.quote(Wallet(ADDRESS), Trade("buy", token, CENT), head)
            held = (await send(sandbox, ADDRESS, token, bought.transactions, head.time)).held_after
        head, portfolio = await sandbox.head(), Portfolio(Wallet(ADDRESS), {token: held}, {})
        marks = [await exchange.liquidate([portfolio], head, unmoved=False, halvings=most) for most in (7, 1)]
        quarter = await exchange.quote(Wallet(ADDRESS), Trade("sell", token, held // 4), head)
    found = [(mark.holdings[0].sold, mark.holdings[0].value_wei) for (mark,) in marks]
    assert found == [(held // 4, quarter.amount_out - quarter.gas_wei), (0, 0)]
