"""Aggregators, as loopback servers that speak their wire formats and route through the sandbox's pools."""

import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from chain import abi
from chain.errors import MarketOutageError, NoRouteError
from chain.profiles import Aggregator
from chain.trades import Route, Trade
from tests.support.paper import ADDRESS, CENT, mine, paper_on
from tests.support.sandbox import launch, read

NATIVE = "0xEeeeeEeeeEeEeeEeEeEeeEEEeeeeEeeeeeeeEEeE"
KEY = "a-key-that-must-not-be-stored"
NO_ROUTE = (400, {"code": 4008, "message": "route not found"})
NO_LIQUIDITY = (200, {"liquidityAvailable": False})


class Services:
    """KyberSwap and 0x. Their transactions go to Uniswap's V2 router; `answers` replaces a path's reply."""

    def __init__(self, profile):
        self.profile, self.answers, self.seen, self.claims = profile, {}, [], "1000"

    def claim(self, amount_in):
        return str(self.claims(int(amount_in))) if callable(self.claims) else self.claims

    def swap(self, token_in, token_out, amount, wallet):
        weth, tail = self.profile.weth, "SupportingFeeOnTransferTokens("
        if token_in == NATIVE:
            signature = f"swapExactETHForTokens{tail}uint256,address[],address,uint256)"
            return abi.calldata(signature, 0, [weth, token_out], wallet, 2**40), amount
        signature = f"swapExactTokensForETH{tail}uint256,uint256,address[],address,uint256)"
        return abi.calldata(signature, int(amount), 0, [token_in, weth], wallet, 2**40), "0"

    async def handle(self, request):
        path, query, to = request.path.rsplit("/", 1)[1], request.query, self.profile.v2.router
        self.seen.append((path, request.headers))
        if path in self.answers:
            status, body = self.answers[path]
            return web.Response(status=status, text=body if isinstance(body, str) else json.dumps(body))
        if path == "routes":
            summary = {**query, "amountOut": self.claim(query["amountIn"]), "gas": "200000"}
            return web.json_response({"code": 0, "data": {"routeSummary": summary, "routerAddress": to}})
        if path == "build":
            body = await request.json()
            trade = [body["routeSummary"][key] for key in ("tokenIn", "tokenOut", "amountIn")]
            data, value = self.swap(*trade, body["recipient"])
            built = {"data": data, "routerAddress": to, "transactionValue": value}
            return web.json_response({"code": 0, "data": built | {"amountOut": self.claim(trade[2])}})
        data, value = self.swap(*(query[key] for key in ("sellToken", "buyToken", "sellAmount", "taker")))
        quote = {"liquidityAvailable": True, "buyAmount": self.claims, "allowanceTarget": to}
        return web.json_response(quote | {"transaction": {"to": to, "data": data, "value": value}})


@asynccontextmanager
async def served(sandbox, *hidden):
    """A paper wallet whose own routes do not know the `hidden` pools."""
    for x in hidden:
        del sandbox.pools[x.name]
    services, app = Services(sandbox.profile), web.Application()
    app.router.add_route("*", "/{path:.*}", services.handle)
    async with TestServer(app) as server:
        common = {"url": str(server.make_url("/api")), "requests_per_s": 1000}
        aggregators = (
            Aggregator(name="kyberswap", router=sandbox.profile.v2.router, **common),
            Aggregator(name="0x", key_env="TEST_ZEROX_KEY", **common),
        )
        async with paper_on(
            sandbox, profile=sandbox.profile.model_copy(update={"aggregators": aggregators})
        ) as paper:
            yield paper, services


@pytest.mark.parametrize("source", ["kyberswap", "0x"])
async def test_an_aggregators_transaction_is_simulated_as_ours_are(sandbox, source, monkeypatch):
    monkeypatch.setenv("TEST_ZEROX_KEY", KEY)
    x = await launch(sandbox, "v2", kind="taxed")
    async with served(sandbox, x) as (paper, services):
        services.claims = str(10**73)
        services.answers = {"routes": NO_ROUTE} if source == "0x" else {}
        block, trade = await paper.network.head(), Trade("buy", x.token, CENT)
        quote = await paper.quote("buy", x.token, CENT)
        route = Route.from_json(quote.route.to_json())
        greedy = await paper.simulator.fill(paper.wallet, trade, route, quote.amount_out + 1, block)
        bought = await paper.buy(x.token)
        (mark,), sold = await paper.marks(), await paper.sell(x.token)
    mined = await mine(sandbox, "buy", x.token, bought.transactions)

    assert (bought.route.venue, bought.amount_out, bought.gas_used) == (
        source,
        mined.amount_out,
        mined.gas_used,
    )
    assert (greedy.status, bought.checked, mark.checked, sold.checked) == ("reverted", True, True, True)
    assert 0.75 * CENT < mark.value_wei == sold.amount_out - sold.gas_wei < 0.81 * CENT
    assert "impact_not_carried" in sold.flags
    assert KEY not in repr((bought, sold, paper.network.profile))
    assert all(("0x-api-key" in headers) == (path == "quote") for path, headers in services.seen)


@pytest.mark.parametrize(
    "build",
    [
        (422, {"code": 4222, "message": "cannot build"}),
        (200, {"code": 0, "data": {"data": "0x12345678", "routerAddress": ADDRESS, "transactionValue": "0"}}),
    ],
    ids=["no transaction", "another router"],
)
async def test_a_quote_that_cannot_be_simulated_is_unchecked(sandbox, build):
    x = await launch(sandbox, "v2")
    async with served(sandbox, x) as (paper, services):
        await paper.buy(x.token)
        services.claims, services.answers = str(10**73), {"build": build}
        (mark,), sold = await paper.marks(), await paper.sell(x.token)
        bought = await paper.buy(x.token)

    assert (mark.checked, sold.checked, bought.checked) == (False, False, False)
    assert (sold.amount_out, sold.held_after, bought.held_after) == (10**73, 0, 10**73)
    assert sold.gas_wei > 0


@pytest.mark.parametrize("answers", [{}, {"build": (422, {"code": 4222})}, {"routes": (503, "")}], ids=str)
async def test_a_simulated_revert_stands_whatever_an_aggregator_claims(sandbox, answers):
    x = await launch(sandbox, "v2", kind="unsellable")
    async with served(sandbox) as (paper, services):
        await paper.buy(x.token)
        assert services.seen == []
        services.claims, services.answers = str(10**73), answers
        (mark,), sold = await paper.marks(), await paper.sell(x.token)

    assert (mark.value_wei, mark.checked, sold.status, sold.checked) == (0, True, "reverted", True)


async def test_no_route_is_told_from_overload(sandbox, monkeypatch):
    x = await launch(sandbox, "v2")
    async with served(sandbox, x) as (paper, services):
        await paper.buy(x.token)
        services.answers = {"routes": NO_ROUTE}
        with pytest.raises(NoRouteError):
            await paper.quote("buy", x.token, CENT)
        services.answers = {"routes": (400, {"code": 40011, "message": "filtered liquidity sources"})}
        with pytest.raises(NoRouteError):
            await paper.quote("buy", x.token, CENT)
        assert "quote" not in [path for path, _ in services.seen]

        monkeypatch.setenv("TEST_ZEROX_KEY", KEY)
        services.answers = {"routes": NO_ROUTE, "quote": NO_LIQUIDITY}
        assert [(mark.value_wei, mark.note) for mark in await paper.marks()] == [(0, "no route sells it")]
        for silence in [
            (503, {"code": 50301}),
            (200, {"code": 50301}),
            (429, ""),
            (403, "<html>"),
            (200, "[]"),
            (200, {"code": 0, "data": {"routeSummary": {"amountOut": "1e999"}}}),
        ]:
            for answers in (
                {"routes": silence, "quote": NO_LIQUIDITY},
                {"routes": NO_ROUTE, "quote": silence},
            ):
                services.answers = answers
                with pytest.raises(MarketOutageError) as outage:
                    await paper.marks()
                assert KEY not in str(outage.value)


async def test_slices_sold_through_an_aggregator_bring_no_more_than_one_sale(sandbox):
    x = await launch(sandbox, "v2")
    async with served(sandbox, x) as (paper, services):
        await paper.buy(x.token, 10 * CENT)
        sandbox.pools[x.name] = x.pool
        await sandbox.play({"do": "remove_liquidity", "pool": x.name, "share": "99%"})
        del sandbox.pools[x.name]
        tokens, wei = [
            (await read(sandbox, one, "balanceOf(address)", x.pool.id))[0]
            for one in (x.token, sandbox.profile.weth)
        ]
        services.claims = lambda amount: 997 * amount * wei // (1000 * tokens + 997 * amount)
        whole = await paper.quote("sell", x.token, await paper.balance(x.token))
        sales = [await paper.sell(x.token, f"1/{left}") for left in (4, 3, 2)]
        (mark,) = await paper.marks()
    assert all(one.checked for one in (*sales, mark))
    assert sales[2].amount_out < sales[2].unmoved_out / 10
    assert 0.99 * whole.amount_out < sum(one.amount_out for one in sales) + mark.value_wei <= whole.amount_out
