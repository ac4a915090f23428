"""The fair market's prices, worked out here from its actions alone, and checked against the chain's."""

import hashlib
import math
from collections import defaultdict
from statistics import fmean, median

import pytest
from pydantic import ValidationError

from chain.sandbox import Edge, Sandbox, fair_market
from tests.support.sandbox import OPENS_AT, read
from tests.support.simple_rules import mean_and_error

HOUR = 3600


class Pool:
    """Constant-product arithmetic. `prices` has (second, price) after each second with an action."""

    def __init__(self, spec, launch):
        self.spec, self.born, self.on_curve = spec, launch.at, spec.venue == "pons"
        self.quote, self.tokens = float(launch.depth or 1.68), float(launch.tokens or 1e9)
        self.fee = spec.fee / 1e6
        if spec.venue == "v4" and spec.protocol_fee:
            self.fee = 1 - (1 - self.fee) * (1 - 0.0004)
        self.prices = [(launch.at, self.quote / self.tokens)]

    def play(self, action):
        if action.do == "remove_liquidity":
            self.quote = 0
        elif action.do == "graduate":
            self.quote, self.tokens, self.fee, self.on_curve = 4.2, self.tokens * 4.2 / 5.88, 0, False
        elif action.do == "sell":
            fee = 0 if self.on_curve else self.fee
            self.tokens, self.quote = self.swap(self.tokens, self.quote, float(action.amount), fee)
        elif self.on_curve:
            fee = 0.99 if action.at == self.born else 0.01 + self.spec.creator_tax_bps / 1e4
            net = min(float(action.spend) * (1 - fee), 5.88 - self.quote)
            self.quote, self.tokens = self.swap(self.quote, self.tokens, net, 0)
        else:
            self.quote, self.tokens = self.swap(self.quote, self.tokens, float(action.spend), self.fee)
        if self.prices[-1][0] == action.at:
            self.prices.pop()
        self.prices.append((action.at, self.quote / self.tokens))

    def swap(self, paid, received, amount, fee):
        net = amount * (1 - fee)
        return paid + (amount if self.spec.venue == "v2" else net), received * paid / (paid + net)

    def price_at(self, second):
        return next((price for at, price in self.prices[::-1] if at <= second), self.prices[0][1])


def pools_of(market):
    pools = {}
    for action in market.actions:
        if action.do == "launch":
            pools[action.pool] = Pool(market.pools[action.pool], action)
        else:
            pools[action.pool].play(action)
    return pools


def memecoins(seeds, seconds, **options):
    markets = (pools_of(fair_market(seed, seconds, **options)) for seed in seeds)
    return [pool for pools in markets for name, pool in pools.items() if name != "ACME"]


@pytest.fixture(scope="module")
def coins():
    return memecoins(range(150), 2 * HOUR)


async def price_on_chain(sandbox, pool, token):
    """In base units of the quote asset for one of the token."""
    if pool.venue in ("v2", "pons"):
        amount0, amount1 = (await read(sandbox, pool.id, "getReserves()"))[:2]
    else:
        view = sandbox.contracts["v4_state_view"]
        asked = (pool.id, "slot0()") if pool.venue == "v3" else (view, "getSlot0(bytes32)", pool.id)
        amount0, amount1 = 2**192, (await read(sandbox, *asked))[0] ** 2
    return amount1 / amount0 if token == pool.token0 else amount0 / amount1


async def test_the_chain_gives_the_prices_that_the_arithmetic_does():
    market = fair_market(130, 600).model_copy(update={"block_every": 600})
    expected = {name: pool for name, pool in pools_of(market).items() if name != "ACME" and pool.quote}
    assert {"remove_liquidity", "graduate"} <= {action.do for action in market.actions}
    assert {pool.spec.venue for pool in expected.values()} == {"v2", "v3", "v4", "pons"}
    async with Sandbox(market, OPENS_AT) as sandbox:
        await sandbox.advance(OPENS_AT + 600)
        for name, pool in expected.items():
            on_chain = sandbox.pools.get(f"{name}/v4", sandbox.pools[name])
            price = await price_on_chain(sandbox, on_chain, sandbox.tokens[name])
            assert price / pool.prices[-1][1] == pytest.approx(1, abs=1e-8), name


def test_nothing_that_a_bot_can_see_says_which_way_the_next_trade_goes(coins):
    gains = defaultdict(list)
    for pool in coins:
        spec, first = pool.spec, pool.prices[0][1]
        for (at, price), (_, following) in zip(pool.prices, pool.prices[1:], strict=False):
            seen = (
                "every trade",
                f"{spec.venue} with fees of {spec.fee} and {spec.creator_tax_bps}",
                f"rose: {price > pool.price_at(at - 300)}",
                f"young: {at - pool.born < 600}",
                f"{spec.venue == 'pons'} at 3 to the {min(2, max(-2, round(math.log(price / first, 3))))}",
            )
            for group in seen:
                gains[group].append(following / price - 1)
    assert mean_and_error(gains["every trade"])[1] < 0.002
    for group, values in gains.items():
        mean, error = mean_and_error(values)
        assert len(values) < 100 or abs(mean) < 3 * error, group


def test_the_curve_with_the_lower_fee_is_no_likelier_to_gain(coins):
    for tax in (0, 100, 200):
        curves = [pool for pool in coins if pool.spec.venue == "pons" and pool.spec.creator_tax_bps == tax]
        mean, error = mean_and_error(
            [one.price_at(HOUR) / one.price_at(0) - 1 for one in curves if one.born < 0]
        )
        assert abs(mean) < 3 * error < 0.5
        assert 0 < fmean(not pool.on_curve for pool in curves) < 0.25


def test_most_launches_die_and_a_few_soar(coins):
    paths = [[price / pool.prices[0][1] for _, price in pool.prices] for pool in coins if pool.born < 0]
    assert median(path[-1] for path in paths) < 0.3
    assert 0.03 < fmean(max(path) > 5 for path in paths) < 0.2


def test_a_provider_of_liquidity_loses_more_to_price_moves_than_it_earns_in_fees(coins):
    gains = []
    for pool in (pool for pool in coins if pool.spec.fee == 10_000):
        for (_, price), (_, following) in zip(pool.prices, pool.prices[1:], strict=False):
            # A full-range position is worth the root of the price, and half of it is the quote asset.
            root = math.sqrt(following / price)
            gains.append(root - 1 + 0.01 * abs(root - 1) / 2 if following else -0.5)
    assert fmean(gains) < 0


@pytest.mark.parametrize("signal", ["young", "rising", "falling"])
def test_a_planted_edge_has_its_stated_size_where_its_signal_shows_and_nowhere_else(signal):
    gains = {True: [], False: []}
    for pool in memecoins(range(60), HOUR, edge=Edge(signal=signal, size="40%")):
        # Up to a token's last trade it is certainly still traded. A curve's ceiling cuts the gain short.
        times = range(max(pool.born + 20, -HOUR), pool.prices[-1][0], 10)
        for at in times if pool.spec.venue != "pons" else ():
            price, earlier = pool.price_at(at), pool.price_at(at - 300)
            shown = {"young": at - pool.born < 1800, "rising": price > earlier, "falling": price < earlier}
            gains[shown[signal]].append(pool.price_at(at + 10) / price - 1)
    for shows, in_ten_minutes in ((True, 1.4), (False, 1)):
        mean, error = mean_and_error(gains[shows])
        assert mean == pytest.approx(in_ten_minutes ** (1 / 60) - 1, abs=3 * error)
        assert 6 * error < 1.4 ** (1 / 60) - 1


@pytest.mark.parametrize("edge", [None, Edge(signal="rising", size="100%")])
def test_a_longer_market_begins_with_the_whole_of_a_shorter_one(edge):
    for seed in range(3):
        longest = fair_market(seed, 2 * 86_400, edge=edge)
        for seconds in (1, 602, 5 * HOUR):
            market = fair_market(seed, seconds, edge=edge)
            assert market.actions == tuple(action for action in longest.actions if action.at <= seconds)
            assert market.tokens.items() <= longest.tokens.items()
            assert market.pools.items() <= longest.pools.items()


def test_a_seed_keeps_its_market_since_stored_windows_are_rebuilt_from_it():
    markets = fair_market(7, 5 * HOUR), fair_market(7, HOUR, edge=Edge(signal="rising", size="20%"))
    keys = {"at", "do", "pool", "by", "depth", "tokens", "spend", "amount"}
    text = "".join(action.model_dump_json(include=keys) for market in markets for action in market.actions)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "d0d1a940abd6b195"


@pytest.mark.parametrize("size", ["0%", "-5%", "101%", 0.1, "lots"])
def test_an_edge_that_is_no_gain_in_percent_is_refused(size):
    with pytest.raises(ValidationError, match="such as"):
        Edge(signal="young", size=size)


def test_each_edge_has_one_spelling():
    typed = {"young": "10%", "Young": "+10 %", " YOUNG ": "10.00%"}
    assert {Edge(signal=signal, size=size).text for signal, size in typed.items()} == {"young 10%"}
