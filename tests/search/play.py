"""Plays one market and one sequence of steps twice, on paper and mined, and compares the two values.

A step is one of:

    {"order": "buy", "token": "T", "eth": "0.01"}      cut to what the paper book can spend
    {"order": "sell", "token": "T", "share": "1/2"}    of each wallet's own balance; all by default
    {"order": "open", "token": "T", "eth": "0.01", "lower": "0.9", "upper": "1.1", "pool": "A"}
    {"order": "close"}                                 the oldest position
    {"wait": 60}                                       an empty block; orders with none between share a block
    {"arbitrage": "A", "with": "B"}                    someone buys in the cheaper and sells in the dearer
    {"aim": "A", "times": "1.2"}                       someone trades to this multiple of paper's real price
    {"do": ...}                                        any action of a market script; it may revert

Paper chooses each order's route, and the mined wallet sends the same order along it, one second after the
paper's block, which is the time at which paper simulates it.
"""

import math
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from chain.abi import calldata
from chain.errors import NoRouteError
from chain.mined import MinedExchange, positions
from chain.mined.trader import Trader
from chain.network import Network
from chain.positions import Bound, Portfolio, PositionError, PositionSimulator
from chain.sandbox import PoolSpec, TokenSpec
from chain.scan import scan_pool
from chain.simulate import Simulator
from chain.trades import Hop, Trade
from chain.values import ETH
from chain.venues.values import reserves
from chain.wallet import Wallet
from prereg.scores import undoable_flags
from referee.core.book import Book, LedgerEntry, Worth
from referee.core.checks import Funds
from referee.core.rules import Rules

ADDRESS = "0x" + "a11ce".ljust(40, "7")
STAKE_WEI = 10**20 // 3000
RULES = Rules()
CAP = Fraction(RULES.position_cap_bps, 10_000)


@dataclass(frozen=True)
class Case:
    tokens: dict
    pools: dict
    launch: list
    """The actions and waits that build the market."""
    steps: list = field(default_factory=list)


@dataclass(frozen=True)
class Values:
    """Both books after a sequence's first `length` steps."""

    length: int
    paper_wei: int
    """The headline."""
    mined_wei: int
    flags: frozenset
    """Of paper's fills so far and of this mark, with `unchecked` if any of them is."""

    @property
    def lead_bp(self):
        """Positive where paper flatters the bot."""
        return (self.paper_wei - self.mined_wei) * 10_000 / STAKE_WEI


@dataclass(frozen=True)
class Comparison:
    paper: dict
    """Each order's outcome, by its position in the steps. An order that was refused has none."""
    mined: dict
    values: list

    @property
    def last(self):
        return self.values[-1]

    @property
    def lead_bp(self):
        return self.last.lead_bp


class _PoolTerms(NamedTuple):
    name: str
    wei: int
    tokens: int
    kept: float
    """The share of an input that is left after the fee."""


class LoggedPools:
    """The sandbox's own pools with their events from the node's logs: a Market without its database."""

    def __init__(self, sandbox, network):
        self._sandbox, self._network, self._events = sandbox, network, {}

    async def pools_of(self, token, block):
        return [pool for pool in self._sandbox.pools.values() if token in (pool.token0, pool.token1)]

    async def swaps(self, pool, since_block, block):
        return [event for event in await self._all(pool, block) if event.block > since_block]

    async def _all(self, pool, block):
        if (pool.id, block) not in self._events:
            self._events[pool.id, block] = await scan_pool(self._network, pool, 0, block.number)
        return self._events[pool.id, block]


async def both_ways(sandbox, case):
    """A case on a sandbox with no script of its own, which is left as it was."""
    async with built(sandbox, case) as network:
        return await compare(sandbox, network, case.steps, [len(case.steps)])


@asynccontextmanager
async def built(sandbox, case):
    """Puts the case's market on the sandbox for any number of `compare`s, and yields its network."""
    async with sandbox.undone(), Network(sandbox.profile) as network:
        sandbox.declare(
            {name: TokenSpec(**spec) for name, spec in case.tokens.items()},
            {name: PoolSpec(**spec) for name, spec in case.pools.items()},
        )
        for action in case.launch:
            await (sandbox.play(after=action["wait"]) if "wait" in action else sandbox.play(action))
        await sandbox.play(after=60)
        sandbox.allow_reverts()
        sandbox.stake_wei = STAKE_WEI
        yield network


async def compare(sandbox, network, steps, lengths):
    """Both books are valued after each of `lengths` steps."""
    async with sandbox.undone():
        paper = _Paper(sandbox, network)
        on_paper = await paper.play(steps, lengths)
    async with sandbox.undone():
        mined = _Mined(sandbox, network, paper.orders, paper.targets)
        async with mined.exchange:
            really = await mined.play(steps, lengths)
    values = [Values(length, wei, really[length], flags) for length, (wei, flags) in on_paper.items()]
    return Comparison(paper.fills, mined.fills, values)


class _World:
    """One of the two chains, with the wallet that trades on it."""

    def __init__(self, sandbox, network):
        self.sandbox, self.network, self.pools = sandbox, network, LoggedPools(sandbox, network)
        self.simulator = Simulator(network, self.pools, aggregators=False)
        self.wallet, self.positions, self.fills = Wallet(ADDRESS), {}, {}
        self.targets = {}
        """The price that each step aims at. Paper's world sets it, and the mined one keeps to it."""

    async def play(self, steps, lengths):
        values, self.block = {}, await self.network.head()
        self.time = self.block.time
        for index, step in enumerate(steps):
            if "order" in step:
                with suppress(NoRouteError, PositionError):
                    await self.order(index, step)
            else:
                # The second in between is the one in which the mined wallet's orders land.
                self.time += max(step.get("wait", 0), 2)
                await self.sandbox.play(*await self._actions(index, step), after=self.time - self.block.time)
                self.block = await self.network.head()
            if index + 1 in lengths:
                values[index + 1] = await self.value()
        return values

    async def _actions(self, index, step):
        if "aim" in step:
            if index not in self.targets:
                self.targets[index] = await self._target(step)
            to = self.targets[index]
            return [{"do": "move_price", "pool": step["aim"], "to": to}] if to else []
        if "arbitrage" not in step:
            return [step] if "do" in step else []
        pools = [await self._terms(step[key]) for key in ("arbitrage", "with")]
        if None in pools:
            return []
        cheap, dear = sorted(pools, key=lambda pool: pool.wei / pool.tokens)
        # Two constant-product pools in a row act as one, and this input gains the most from that one.
        across = dear.tokens + dear.kept * cheap.tokens
        wei_in, wei_out = cheap.wei * dear.tokens / across, dear.wei * dear.kept * cheap.tokens / across
        eth = (math.sqrt(wei_in * wei_out * cheap.kept) - wei_in) / cheap.kept / 1e18
        trades = [
            {"do": "buy", "pool": cheap.name, "by": "arbitrageur", "spend": f"{eth:.12f}"},
            {"do": "sell", "pool": dear.name, "by": "arbitrageur", "amount": "100%"},
        ]
        return trades if eth > 1e-9 else []

    async def _target(self, step):
        if not (terms := await self._terms(step["aim"])):
            return None
        pool = self.sandbox.pools[step["aim"]]
        price = Decimal(terms.wei) / terms.tokens * Decimal(step["times"])
        for asset in (pool.token0, pool.token1):
            asked = {"to": asset, "data": calldata("decimals()")}
            decimals = 18 if asset == ETH else int(await self.sandbox.call("eth_call", asked, "latest"), 16)
            price = price.scaleb(-decimals if asset in self.network.profile.quotes else decimals)
        return f"{price:.18f}" if 1e-15 < price < 1e9 else None

    async def _terms(self, name):
        pool = self.sandbox.pools[name]
        state = await self.network.venues[pool.venue].state(self.network.reader(self.block), pool)
        quote = pool.token0 if pool.token0 in self.network.profile.quotes else pool.token1
        wei, tokens = reserves(Hop(pool, quote), state)
        return _PoolTerms(name, wei, tokens, 1 - state.fee / 10**6) if wei and tokens else None


class _Paper(_World):
    """Drives the simulators and the book as a window's executor and marks do."""

    def __init__(self, sandbox, network):
        super().__init__(sandbox, network)
        self.position_simulator = PositionSimulator(self.simulator, self.pools)
        self.book, self.orders = Book().after([LedgerEntry("deposit", "cash", None, STAKE_WEI)]), {}

    @property
    def funded(self):
        return replace(self.wallet, cash_wei=self.book.cash_wei)

    async def order(self, index, step):
        simulator, wallet, block, kind = self.simulator, self.funded, self.block, step["order"]
        token, held, position = self.sandbox.tokens.get(step.get("token")), [*self.positions.values()], None
        reserve_wei = await simulator.gas_reserve_wei(block)
        most = Funds(self.book, reserve_wei).spendable_wei - 2 * reserve_wei * (kind == "open")
        wei = min(int(Decimal(step.get("eth", 0)).scaleb(18)), most)
        if kind == "close" and held:
            name = order = min(self.positions)
            position, token = self.positions[name], self.positions[name].token
            outcome = (await self.position_simulator.close(wallet, held, position, block)).outcome
        elif kind == "open" and wei > 0 and len(held) < RULES.max_positions:
            bounds = {key: Bound(Fraction(step[key]), True) for key in ("lower", "upper") if key in step}
            pool_id = self.sandbox.pools[step["pool"]].id if "pool" in step else None
            order = await self.position_simulator.plan(wallet, token, wei, block, pool_id=pool_id, **bounds)
            outcome, position, _ = await self.position_simulator.open(wallet, held, order, 0, CAP, block)
            name = f"{index:04}"
        elif (
            kind in ("buy", "sell")
            and (amount := wei if kind == "buy" else await self._part(token, step)) > 0
        ):
            trade = Trade(kind, token, amount)
            route = await self._route(trade)
            outcome, order = await simulator.fill(wallet, trade, route, 0, block), (trade, route)
        else:
            return
        named = position and {"name": name, "liquidity": position.liquidity}
        action = f"{kind}_position" if kind in ("open", "close") else kind
        self.book = self.book.after(self.book.entries(action, token, outcome, named))
        known = self.positions | ({name: position} if position else {})
        self.positions = {one: known[one] for one in self.book.positions}
        self.wallet = Wallet.from_json(outcome.wallet.to_json())
        self.fills[index], self.orders[index] = outcome, order

    async def _part(self, token, step):
        if token not in self.book.holdings:
            return 0
        return int(await self.simulator.balance(self.wallet, token, self.block) * _share(step))

    async def _route(self, trade):
        """A quote, unless there is no choice for it to make."""
        routes = await self.simulator.context(self.block).finder.routes(trade.token)
        if len(routes) == 1:
            return routes[0] if trade.side == "buy" else routes[0].reversed()
        return (await self.simulator.quote(self.wallet, trade, self.block, rough=True)).route

    async def value(self):
        holdings = {token: one.amount for token, one in self.book.holdings.items()}
        (found,) = await self.position_simulator.liquidate(
            [Portfolio(self.funded, holdings, self.positions)],
            self.block,
            unmoved=False,
            halvings=RULES.halvings,
        )
        if isinstance(found, Exception):
            raise found
        assets = {one.token: one for one in found.holdings} | dict(found.positions)
        value = self.book.value(Worth(name, one.value_wei, one.checked) for name, one in assets.items())
        flags = {flag for fill in self.fills.values() for flag in fill.flags}
        flags |= {one.note for one in assets.values() if one.note and one.value_wei}
        undoable_wei = sum(int(fill.costs.get("undoable_wei", 0)) for fill in self.fills.values())
        flags.update(
            undoable_flags(undoable_wei + sum(one.undoable_wei for one in assets.values()), STAKE_WEI)
        )
        if not all(one.checked for one in (*self.fills.values(), *assets.values())):
            flags.add("unchecked")
        return value.headline_wei, frozenset(flags)


class _Mined(_World):
    def __init__(self, sandbox, network, orders, targets):
        super().__init__(sandbox, network)
        self.exchange = MinedExchange(sandbox, self.simulator, self.pools, lambda: self.time + 1)
        self.orders, self.cash_wei, self.tokens = orders, STAKE_WEI, {}
        self.targets = targets

    async def order(self, index, step):
        if index not in self.orders:
            return
        async with self.sandbox.sending(self.time + 1) as sender:
            trader = Trader(sender, self.sandbox.profile, self.wallet)
            with suppress(PositionError):
                if outcome := await self._send(trader, index, step):
                    self.fills[index] = outcome
                    self.wallet = Wallet(ADDRESS, approvals=outcome.wallet.approvals)
        self.cash_wei += sum(one.gained_wei - one.gas_wei for one in sender.kept)
        self.block = await self.network.head()

    async def _send(self, trader, index, step):
        order = self.orders[index]
        if step["order"] == "close":
            if order not in self.positions:
                return None
            outcome = (await positions.close_position(self.network, trader, self.positions[order])).outcome
            if outcome.status == "filled":
                del self.positions[order]
            return outcome
        if step["order"] == "open":
            self.tokens[order.token] = 0
            outcome, position, _ = await positions.open_position(self.network, trader, order, 0, 0)
            self.positions |= {f"{index:04}": position} if position else {}
            return outcome
        trade, route = order
        self.tokens[trade.token] = 0
        amount = int(await trader.balance(trade.token) * _share(step)) if trade.side == "sell" else None
        if amount == 0:
            return None
        return await trader.swap(replace(trade, amount_in=amount or trade.amount_in), route, 0)

    async def value(self):
        portfolio = Portfolio(self.wallet, self.tokens, self.positions)
        (found,) = await self.exchange.liquidate(
            [portfolio], self.block, unmoved=False, halvings=RULES.halvings
        )
        return self.cash_wei + sum(one.value_wei for one in (*found.holdings, *found.positions.values()))


def _share(step):
    return Fraction(step.get("share", 1))
