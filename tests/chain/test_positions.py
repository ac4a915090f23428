"""Paper positions, against positions that are really minted."""

import random
from fractions import Fraction

import pytest

from chain import abi
from chain.positions import Bound, Portfolio, PositionError, PositionSimulator
from chain.positions.opening import real_sqrt_price
from chain.positions.position import price_of
from chain.positions.values import buy_route
from chain.simulate import Simulator
from chain.values import ETH
from chain.venues import venues_of
from chain.venues.liquidity import Deposit
from chain.wallet import Wallet, approve
from tests.support.markets import market_on
from tests.support.sandbox import RealWallet, launch, read

ADDRESS = "0x" + "1b" * 20
CAP = Fraction(1, 10)
ONE = 10**18


def share(percent):
    return Bound(Fraction(percent, 100), True)


class Provider:
    """One paper wallet with at most one position."""

    def __init__(self, market):
        self.network, self.position_simulator = (
            market.network,
            PositionSimulator(Simulator(market.network, market), market),
        )
        self.wallet = Wallet(ADDRESS)

    async def quote(self, token, wei, **choices):
        block = await self.network.head()
        terms = await self.position_simulator.plan(self.wallet, token, wei, block, **choices)
        return await self.position_simulator.open(self.wallet, [], terms, 0, CAP, block)

    async def open(self, token, wei, **choices):
        self.outcome, self.position, _ = await self.quote(token, wei, **choices)
        assert self.outcome.status == "filled", self.outcome.reason
        self.wallet = self.outcome.wallet

    async def appraise(self):
        holdings = {token: held.amount for token, held in self.wallet.holdings.items() if held.amount}
        portfolio = Portfolio(self.wallet, holdings, {"it": self.position})
        (found,) = await self.position_simulator.liquidate(
            [portfolio], await self.network.head(), unmoved=False, halvings=7
        )
        worth = found.positions["it"]
        return worth._replace(value_wei=worth.value_wei + sum(one.value_wei for one in found.holdings))


async def trade(sandbox, launched, buys=0.5):
    """Forty seeded swaps of up to 1% of a 20 ETH pool, with fixed inputs. `buys` is the odds of a buy."""
    draw, actions = random.Random(1), []
    for _ in range(40):
        size, by = draw.randrange(2, 20), {"pool": launched.name, "by": "owner"}
        buying = draw.random() < buys
        actions.append(
            by
            | (
                {"do": "buy", "spend": str(size / 100)}
                if buying
                else {"do": "sell", "amount": str(size * 50_000)}
            )
        )
    await sandbox.play(*actions)


async def state(market, pool):
    network = market.network
    return await network.venues[pool.venue].state(network.reader(await network.head()), pool)


async def really_liquidate(sandbox, real, position):
    """Withdraw the wallet's real position and sell its tokens. Returns the ETH gained, less gas."""
    profile, pool, token = sandbox.profile, position.pool, position.token
    venue = venues_of(profile)[pool.venue]
    manager, liquidity = venue.manager, 0
    if pool.venue == "v2":
        handle = await real.balance(pool.id)
    elif pool.venue == "v3":
        (handle,) = await read(sandbox, manager, "tokenOfOwnerByIndex(address,uint256)", ADDRESS, 0)
        liquidity = (await read(sandbox, manager, "positions(uint256)", handle))[7]
    else:
        handle = (await read(sandbox, manager, "nextTokenId()"))[0] - 1
    before = await real.balance(ETH)
    made = Deposit(manager, pool, token, ADDRESS, liquidity, (0, 0), 0, 0)
    receipts = await real.send(*venue.withdrawal(made, handle))
    hops = buy_route(pool, token).reversed().hops
    approvals = [approve(profile.permit2, one) for one in venue.approvals(hops[0])]
    receipts += await real.send(*approvals, venue.swap(hops, ADDRESS, await real.balance(token), 0))
    assert all(receipt.ok for receipt in receipts)
    return await real.balance(ETH) - before


@pytest.mark.parametrize(
    ("size", "limit_bp"), [(Fraction(1, 100), 5), (Fraction(995, 10_000), 50)], ids=["1%", "cap"]
)
@pytest.mark.parametrize(
    ("venue", "keys", "bounds", "buys"),
    [
        ("v2", {}, {}, 0.75),
        ("v2", {}, {}, 0.15),
        ("v3", {"protocol_fee": True, "token_first": True}, {"lower": share(94), "upper": share(106)}, 0.33),
        ("v3", {"token_first": False}, {}, 0.5),
        ("v4", {"protocol_fee": True}, {"lower": share(94), "upper": share(106)}, 0.5),
        ("v4", {"quote": "WETH", "token_first": True}, {"lower": share(80), "upper": share(125)}, 0.2),
    ],
    ids=["v2-up", "v2-down", "v3-range", "v3-full", "v4-range", "v4-weth"],
)
async def test_a_position_is_worth_what_a_minted_one_is(sandbox, venue, keys, bounds, buys, size, limit_bp):
    launched = await launch(sandbox, venue, depth="20", tokens="10%", **keys)
    async with sandbox.undone(), market_on(sandbox.profile) as market:
        paper = Provider(market)
        active = (await state(market, launched.pool)).liquidity
        wei = ONE // 100
        for _ in range(2):
            wei = int(
                wei
                * size
                * active
                / (await paper.quote(launched.token, wei, **bounds)).position.liquidity
                * Fraction(96, 100) ** (wei == ONE // 100)
            )
        await paper.open(launched.token, wei, **bounds)
        await sandbox.play()
        await trade(sandbox, launched, buys)
        worth = await paper.appraise()
        after = real_sqrt_price(await state(market, launched.pool))

    real = RealWallet(sandbox, ADDRESS)
    before, receipts = await real.balance(ETH), await real.send(*paper.outcome.transactions)
    assert before - await real.balance(ETH) == paper.outcome.amount_in + paper.outcome.gas_wei
    assert (sum(one.gas_used for one in receipts), await real.balance(launched.token)) == (
        paper.outcome.gas_used,
        paper.outcome.amount_out,
    )
    await trade(sandbox, launched, buys)
    truth = await really_liquidate(sandbox, real, paper.position)
    error_bp = (worth.value_wei - truth) * 10_000 / truth
    moved = float(
        price_of(launched.pool, launched.token, after)
        / price_of(launched.pool, launched.token, paper.position.real_sqrt_price)
    )
    print(f"price x{moved:.2f}, error {error_bp:+.2f} bp, fees {worth.fees_wei * 10_000 / truth:.1f} bp")
    assert worth.checked
    assert worth.fees_wei > 0
    assert abs(error_bp) < limit_bp


@pytest.mark.parametrize("venue", ["v3", "v4"])
async def test_a_range_that_is_never_entered_earns_nothing_and_returns_its_eth(sandbox, venue):
    launched = await launch(sandbox, venue, depth="20", tokens="10%")
    async with market_on(sandbox.profile) as market:
        paper = Provider(market)
        await paper.open(launched.token, ONE // 10, lower=share(50), upper=share(70))
        await trade(sandbox, launched)
        worth = await paper.appraise()
    assert (worth.fees_wei, worth.tokens) == (0, 0)
    assert 0 <= paper.outcome.amount_in - worth.eth_wei < 10


async def test_in_a_pulled_pool_a_speck_of_a_swap_converts_only_a_speck(sandbox):
    launched = await launch(sandbox, "v3", depth="20", tokens="10%")
    async with market_on(sandbox.profile) as market:
        paper = Provider(market)
        await paper.open(launched.token, ONE // 10, lower=share(150), upper=share(200))
        await sandbox.play(
            {"do": "remove_liquidity", "pool": launched.name, "share": "99.99999999%"},
            {"do": "buy", "pool": launched.name, "spend": "0.00000001"},
        )
        (slot0,) = (await read(sandbox, launched.pool.id, "slot0()"))[:1]
        worth = await paper.appraise()
    assert not 1 / 3 < slot0 / paper.position.sqrt_price < 3
    assert 0 < worth.eth_wei <= 10**10
    assert worth.value_wei < 10**11


@pytest.mark.parametrize("venue", ["v2", "v4"])
async def test_after_a_pull_only_the_positions_own_eth_is_left(sandbox, venue):
    launched = await launch(sandbox, venue, depth="20", tokens="10%")
    async with market_on(sandbox.profile) as market:
        paper = Provider(market)
        await paper.open(launched.token, ONE // 10)
        await sandbox.play({"do": "remove_liquidity", "pool": launched.name, "share": "100%"})
        worth = await paper.appraise()
    assert worth.value_wei == pytest.approx(ONE // 20, rel=0.01)


async def test_a_token_that_turns_unsellable_leaves_the_position_unchecked(sandbox):
    launched = await launch(sandbox, "v2", depth="20")
    async with market_on(sandbox.profile) as market:
        paper = Provider(market)
        await paper.open(launched.token, ONE // 10)
        await sandbox.play({"do": "set_token", "token": launched.name, "set": {"unsellable": True}})
        worth = await paper.appraise()
    assert (worth.checked, "refuses a deposit" in worth.note) == (False, True)


@pytest.mark.parametrize(
    ("venue", "keys", "choices", "says"),
    [
        ("pons", {}, {}, "curve"),
        ("v4", {"hook": "fee"}, {}, "hook"),
        ("v2", {"kind": "taxed"}, {}, "tax"),
        ("v2", {"kind": "unsellable"}, {}, "test sale"),
        ("v2", {"kind": "cooldown"}, {}, "plain balance"),
        ("v3", {"quote": "USDG", "depth": "3000"}, {}, "against ETH"),
        ("v2", {}, {"lower": share(90)}, "only the full range"),
        ("v3", {}, {"lower": share(110), "upper": share(90)}, "below"),
        ("v3", {}, {"lower": share(99), "upper": share(101)}, "past your share"),
        ("v3", {}, {"pool_id": abi.address(1)}, "no such pool"),
    ],
)
async def test_a_pool_that_cannot_be_valued_is_refused_with_the_reason(sandbox, venue, keys, choices, says):
    launched = await launch(sandbox, venue, **keys)
    async with market_on(sandbox.profile) as market:
        with pytest.raises(PositionError, match=says):
            await Provider(market).quote(launched.token, ONE // 100, **choices)
