"""Order sequences that once paid more on paper than when mined. Each is played both ways."""

from functools import cache
from pathlib import Path

import pytest
import vyper

from chain.positions import Portfolio, PositionSimulator
from chain.simulate import Simulator
from chain.wallet import Wallet
from tests.chain.test_position_gains import Purse
from tests.search.play import Case, both_ways, built, compare
from tests.support import markets
from tests.support.paper import CENT, paper_on
from tests.support.sandbox import RealWallet, launch

SELLS_TAX, RISING_TAX, DAILY_CAP = 1, 2, 3
MINUTE = {"wait": 60}


def buy(eth):
    return {"order": "buy", "token": "T", "eth": eth}


def sell(share="1"):
    return {"order": "sell", "token": "T", "share": share}


def others(action, **terms):
    return {"do": action, "pool": "A", **terms}


def one_pool(venue, steps, kind="plain", before=(), **launched):
    pools = {"A": {"token": "T", "venue": venue}}
    return Case({"T": {"kind": kind}}, pools, [others("launch", **launched), *before], steps)


SLICES = [step for left in (5, 4, 3, 2, 1) for step in (MINUTE, sell(f"1/{left}"))]


def assert_same_fills(played, rel=1e-9, harsh_bp=1):
    assert played.paper.keys() == played.mined.keys()
    for step, paper in played.paper.items():
        mined = played.mined[step]
        assert (paper.status, paper.checked) == (mined.status, True), step
        assert paper.amount_out == pytest.approx(mined.amount_out, rel=rel, abs=1000), step
    assert -harsh_bp < played.lead_bp < 0.01


async def test_round_trips_between_two_quiet_pools_make_no_money(sandbox):
    pools = {name: {"token": "T", "venue": venue, "fee": 500} for name, venue in (("A", "v3"), ("B", "v4"))}
    opening = [{"do": "launch", "pool": name, "depth": "1.2", "tokens": "40%"} for name in pools]
    opening.append({"do": "buy", "pool": "B", "spend": "0.006"})
    steps = [buy("0.033"), others("buy", spend="0.006"), MINUTE, sell()]
    steps += [MINUTE, buy("0.016"), sell()] * 4
    played = await both_ways(sandbox, Case({"T": {}}, pools, opening, steps))

    assert all(fill.checked for fill in played.paper.values())
    assert played.lead_bp <= 0
    assert played.last.paper_wei < 3.34 * CENT


async def test_a_dump_that_drains_a_one_sided_pool_takes_the_wallets_eth_too(sandbox):
    steps = [buy("0.03"), others("sell", by="owner", amount="100%"), sell()]
    case = one_pool("v3", steps, before=[others("buy", spend="0.08")], one_sided=True, tokens="50%")
    played = await both_ways(sandbox, case)
    assert played.last.mined_wei < 0.34 * CENT
    assert -1 < played.lead_bp < 0.01


@pytest.mark.parametrize(("venue", "harsh_bp"), [("v2", 2600), ("v3", 260)])
async def test_a_sale_stays_in_a_pool_whose_provider_withdraws_and_deposits_again(sandbox, venue, harsh_bp):
    steps = [buy("0.033"), others("buy", spend="0.1"), sell("1/2"), others("remove_liquidity")]
    steps += [others("add_liquidity", depth="0.1"), sell()]
    played = await both_ways(sandbox, one_pool(venue, steps, depth="0.1", tokens="40%"))
    assert played.last.mined_wei > 2 * 3.33 * CENT
    # The provider might not have deposited at the price that the wallet left, so paper takes the worse.
    assert -harsh_bp < played.lead_bp <= 0


async def test_slices_under_a_limit_on_each_transaction_meet_the_moved_pool(sandbox):
    steps = [buy("0.01"), buy("0.01"), buy("0.01"), *[others("buy", spend="0.01")] * 3, *SLICES]
    assert_same_fills(await both_ways(sandbox, one_pool("v2", steps, kind="max_transaction")))


@cache
def shared_state_code():
    source = Path(__file__).with_name("SharedState.vy").read_text()
    return vyper.compile_code(source, output_formats=["bytecode_runtime"])["bytecode_runtime"]


async def with_shared_state(sandbox, kind, steps):
    async with built(sandbox, one_pool("v2", steps)) as network:
        token, pair = sandbox.tokens["T"], sandbox.pools["A"].id
        await sandbox.call("anvil_setCode", token, shared_state_code())
        await RealWallet(sandbox).call(
            token, "open(uint256,address,address)", kind, pair, sandbox.profile.v2.router
        )
        await sandbox.play(after=60)
        return await compare(sandbox, network, steps, [len(steps)])


@pytest.mark.parametrize("kind", [SELLS_TAX, RISING_TAX, DAILY_CAP])
async def test_what_a_sale_changes_in_shared_storage_meets_the_next_sale(sandbox, kind):
    played = await with_shared_state(sandbox, kind, [buy("0.033"), *SLICES])
    assert_same_fills(played)
    assert sum(fill.amount_out for step, fill in played.mined.items() if step) < 3.1 * CENT


@pytest.mark.parametrize("kind", [RISING_TAX, DAILY_CAP])
async def test_other_peoples_changes_to_a_shared_word_add_to_the_wallets(sandbox, kind):
    theirs = others("sell", by="owner", amount="2000000")
    played = await with_shared_state(sandbox, kind, [buy("0.033"), *SLICES[:2], theirs, *SLICES[2:]])
    # After the wallet's sale the other seller would have paid more tax, and so moved the pool less.
    assert_same_fills(played, rel=1e-3, harsh_bp=5)


async def test_a_curve_that_others_sell_out_with_the_wallets_buy_in_it_is_closed(sandbox):
    steps = [buy("0.03"), others("buy", spend="0.02"), sell()]
    played = await both_ways(
        sandbox, one_pool("pons", steps, before=[{"wait": 5}, others("buy", spend="4.2")])
    )
    assert played.paper[2].status == played.mined[2].status == "reverted"
    assert "unchecked" in played.last.flags
    assert played.last.paper_wei < 0.34 * CENT < played.last.mined_wei


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_speck_of_a_buy_changes_nothing_that_a_position_has_accrued(sandbox, venue):
    narrow = {"lower": "0.97", "upper": "1.03"} if venue != "v2" else {}
    steps = [buy("0.03"), {"order": "open", "token": "T", "eth": "0.002", **narrow}]
    steps += [others("buy", spend="0.02"), others("buy", spend="0.1"), others("sell", amount="30000000")]
    steps += [buy("0.000000001"), sell("1/2")]
    case = one_pool(venue, steps)
    async with built(sandbox, case) as network:
        played = await compare(sandbox, network, steps, [5, 6, 7])

    before, after, _ = played.values
    assert after.paper_wei + played.paper[5].gas_wei == pytest.approx(before.paper_wei, rel=1e-6)
    assert all(-1 < value.lead_bp < 0.01 for value in played.values), played.values


@pytest.mark.parametrize("venue", ["v2", "v3", "v4"])
async def test_a_value_depends_on_neither_earlier_marks_nor_the_format_of_the_wallet(sandbox, venue):
    x = await launch(sandbox, venue)

    async def value(simulator, wallet):
        portfolio = Portfolio(wallet, {x.token: wallet.holdings[x.token].amount}, {"p": purse.held[0]})
        (found,) = await PositionSimulator(simulator, paper.pools).liquidate(
            [portfolio], await paper.network.head(), unmoved=False, halvings=0
        )
        return found.holdings[0].value_wei + found.positions["p"].value_wei

    async with paper_on(sandbox) as paper:
        purse = Purse(paper, x)
        await purse.buy(3 * CENT)
        await purse.open(CENT)
        for action in (
            markets.buy(x, "0.3"),
            others("remove_liquidity", pool=x.name, share="50%"),
            markets.sell(x, "40%"),
        ):
            await sandbox.play(action)
            marked_often = await value(paper.simulator, paper.wallet)
        assert await value(Simulator(paper.network, paper.pools), paper.wallet) == marked_often

        # Format 1 stored swaps alone, and without the pool's state.
        stored, kept = (
            paper.wallet.to_json(),
            ("pool", "block", "asset_in", "sent", "amount_in", "amount_out"),
        )
        swaps = [move for move in stored["moves"] if "position" not in move]
        stored["moves"] = [
            {key: move[key] for key in kept} | {"fleeting": False, "returned": 0} for move in swaps
        ]
        assert await value(paper.simulator, Wallet.from_json(stored)) == pytest.approx(marked_often, rel=1e-9)
