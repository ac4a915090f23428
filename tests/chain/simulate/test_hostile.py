"""Tokens that try to tell a simulation from the chain, against mined. The docs' table comes from here."""

from dataclasses import replace

import pytest

from chain import abi
from chain.network import Network
from chain.trades import Trade
from chain.wallet import Wallet
from tests.search.play import Case, built, compare
from tests.support.docs import assert_in_docs, markdown_table
from tests.support.hostile import KINDS, make_hostile
from tests.support.paper import BARE, CENT, NO_LISTS, paper_on
from tests.support.sandbox import launch

PAIR = Case({"T": {}}, {"A": {"token": "T", "venue": "v2"}}, [{"do": "launch", "pool": "A", "depth": "1"}])
WAIT = {"wait": 60}
STEPS = [
    {"order": "buy", "token": "T", "eth": "0.01"},
    WAIT,
    WAIT,
    {"order": "sell", "token": "T", "share": "1/4"},
    WAIT,
]
NODES = {"`eth_simulateV1`": NO_LISTS, "`eth_call` alone": BARE}
GAS_BP = 2
"""By `eth_call` gas is overstated, by less than this share of the stake."""


class Lacking(Network):
    def __init__(self, profile, missing):
        super().__init__(profile)
        self._missing = missing

    async def supports(self, method):
        return method not in self._missing


async def verdict(sandbox, kind, missing):
    async with Lacking(sandbox.profile, missing) as network:
        compared = await compare(sandbox, network, STEPS, [len(STEPS)])
    if compared.lead_bp > 0.1:
        return "missed"
    if "unchecked" in compared.last.flags:
        return "unchecked"
    return "exact" if compared.lead_bp > -(GAS_BP if missing == BARE else 0.1) else "against the bot"


async def test_no_hostile_token_pays_more_on_paper_than_when_mined(sandbox):
    rows = []
    async with built(sandbox, PAIR):
        for kind in KINDS:
            await make_hostile(sandbox, sandbox.tokens["T"], sandbox.pools["A"].id, kind)
            rows.append([kind, *[await verdict(sandbox, kind, missing) for missing in NODES.values()]])
    found = {kind: verdicts for kind, *verdicts in rows}
    assert found["Is harmless"] == found["Allows each origin one trade a block"] == ["exact", "exact"]
    # No block can pass within an `eth_call`.
    assert {kind: one for kind, one in found.items() if "missed" in one} == {
        "Blacklists large buyers four blocks later": ["unchecked", "missed"]
    }
    assert_in_docs("isolation.md", "hostile tokens", markdown_table(["The token", *NODES], rows))


async def hostile(sandbox, kind):
    x = await launch(sandbox, "v2")
    await make_hostile(sandbox, x.token, x.pool.id, kind)
    return x


async def test_a_small_buy_does_not_vouch_for_a_large_one(sandbox):
    x = await hostile(sandbox, "Blacklists only large buyers")
    async with paper_on(sandbox) as paper:
        assert (await paper.quote("buy", x.token, 10**9)).checked
        assert [(await paper.buy(x.token, wei)).checked for wei in (10**9, CENT)] == [True, False]


@pytest.mark.parametrize("turns_hostile", ["before the buy", "after the buy"])
async def test_a_token_that_only_contracts_can_sell_closes_at_nothing_beside_150_holdings(
    sandbox, turns_hostile
):
    x = await hostile(sandbox, KINDS[2 * (turns_hostile == "before the buy")])
    others = [(await launch(sandbox, "v2")).token for _ in range(4)]
    async with paper_on(sandbox) as paper:
        for token in (x.token, *others):
            await paper.buy(token, CENT // 2)
        await make_hostile(sandbox, x.token, x.pool.id, "Sells only from a contract")
        book, block = dict.fromkeys((x.token, *others), 1), await paper.network.head()
        closing = await paper.simulator.liquidate([(paper.wallet, book)] * 31, block)
        (interim,) = await paper.simulator.liquidate([(paper.wallet, book)], block, interim=True)
    assert {found[0].value_wei for found in closing} == {0}
    assert all(one.value_wei > 0.49 * CENT for one in closing[0][1:])
    assert interim[0].value_wei == 0 or turns_hostile == "after the buy"


async def test_a_quote_that_sells_out_a_curve_does_not_change_a_rivals_buy(sandbox):
    x = await launch(sandbox, "pons")
    await sandbox.play(after=20)
    async with paper_on(sandbox) as alone, paper_on(sandbox) as beside:
        block, trade = await sandbox.head(), Trade("buy", x.token, 3 * CENT)
        meddler = Wallet(abi.address(abi.topic("meddler")))
        whole = await beside.simulator.quote(
            meddler, replace(trade, amount_in=100 * 10**18), block, rough=True
        )
        await beside.simulator.quote(meddler, replace(trade, amount_in=whole.amount_in), block)
        one, other = [await paper.simulator.quote(paper.wallet, trade, block) for paper in (alone, beside)]
    assert one == other
    assert other.checked


async def test_a_node_that_limits_simulated_blocks_is_asked_for_too_many_only_once(sandbox):
    x, asked = await hostile(sandbox, "Blacklists large buyers four blocks later"), []

    async def like_geth(method, params):
        if method == "eth_simulateV1" and params[1] != "latest":
            asked.append(
                int(params[0]["blockStateCalls"][-1]["blockOverrides"]["number"], 16) - int(params[1], 16)
            )
            if asked[-1] > 256:
                return {"error": {"code": -38026, "message": "too many blocks"}}
        return {"result": await sandbox.call(method, *params)}

    profile = sandbox.profile.model_copy(update={"block_time_s": 0.2})
    async with paper_on(sandbox, profile=profile, delay_s=0) as paper:
        paper.proxy.upstream = like_geth
        assert not (await paper.quote("buy", x.token, CENT)).checked
        assert max(asked) == 1 + 18_000
        asked.clear()
        assert not (await paper.quote("buy", x.token, CENT)).checked
        assert max(asked) == 1 + 200
