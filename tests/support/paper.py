"""Plays a story on paper, then again with really mined transactions from the same address."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from fractions import Fraction

from chain.network import Network
from chain.simulate import Simulator
from chain.trades import Trade
from chain.values import ETH
from chain.wallet import Wallet
from referee.market import Market
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import RealWallet

ADDRESS = "0x" + "a11ce".ljust(40, "7")
CENT = 10**16

FULL, NO_LISTS, BY_CALL, BARE = NODES = (
    (),
    ("eth_createAccessList",),
    ("eth_simulateV1",),
    ("eth_simulateV1", "eth_createAccessList"),
)
"""Nodes, by the methods that they lack."""


class ScriptedPools:
    """The sandbox's own list of pools, much quicker to start than a Market."""

    def __init__(self, sandbox):
        self._sandbox = sandbox

    async def pools_of(self, token, block):
        return [pool for pool in self._sandbox.pools.values() if token in (pool.token0, pool.token1)]


class Paper:
    """One paper wallet that trades at the head."""

    def __init__(self, sandbox, network, pools):
        self.sandbox, self.network, self.pools = sandbox, network, pools
        self.simulator = Simulator(network, pools)
        self.wallet = Wallet(ADDRESS)

    async def quote(self, side, token, amount):
        return await self.simulator.quote(self.wallet, Trade(side, token, amount), await self.network.head())

    async def trade(self, side, token, amount):
        """Quote and fill, through the wallet's JSON as a restart would; then a second passes."""
        trade, block = Trade(side, token, amount), await self.network.head()
        quote = await self.simulator.quote(self.wallet, trade, block)
        outcome = await self.simulator.fill(self.wallet, trade, quote.route, quote.amount_out // 2, block)
        self.wallet = Wallet.from_json(outcome.wallet.to_json())
        await self.sandbox.play()
        return outcome

    async def buy(self, token, wei=CENT):
        return await self.trade("buy", token, wei)

    async def sell(self, token, share=1):
        return await self.trade("sell", token, max(1, int(await self.balance(token) * Fraction(share))))

    async def balance(self, token):
        return await self.simulator.balance(self.wallet, token, await self.network.head())

    async def marks(self, **options):
        book = {token: held.amount for token, held in self.wallet.holdings.items()}
        (found,) = await self.simulator.liquidate([(self.wallet, book)], await self.network.head(), **options)
        if isinstance(found, Exception):
            raise found
        return found


@asynccontextmanager
async def paper_on(sandbox, missing=FULL, *, profile=None, market=False, **limits):
    profile = profile or sandbox.profile
    async with AsyncExitStack() as stack:
        proxy = None
        if missing or limits:
            proxy = await stack.enter_async_context(Proxy(sandbox.url, Limits(missing=missing, **limits)))
            profile = proxy.profile(profile)
        network = await stack.enter_async_context(Network(profile))
        pools = await stack.enter_async_context(Market(network, None)) if market else ScriptedPools(sandbox)
        paper = Paper(sandbox, network, pools)
        paper.proxy = proxy
        yield paper


@dataclass(frozen=True)
class Mined:
    status: str
    amount_in: int
    amount_out: int
    gas_used: int


async def mine(sandbox, side, token, transactions, address=ADDRESS):
    """What the transactions really do, by the wallet's balances."""
    wallet = RealWallet(sandbox, address)
    eth, tokens = await wallet.balance(ETH), await wallet.balance(token)
    receipts = await wallet.send(*transactions)
    gas_used = sum(one.gas_used for one in receipts)
    if not all(one.ok for one in receipts):
        return Mined("reverted", 0, 0, gas_used)
    eth = await wallet.balance(ETH) - eth + sum(one.gas_wei for one in receipts)
    tokens = await wallet.balance(token) - tokens
    return Mined("filled", *((-eth, tokens) if side == "buy" else (-tokens, eth)), gas_used)


async def on_paper(sandbox, token, story, missing=FULL):
    """A story's steps: `("buy", wei)`, `("sell", share)`, seconds to wait, or a sandbox action."""
    outcomes = []
    async with sandbox.undone(), paper_on(sandbox, missing) as paper:
        for step in story:
            if isinstance(step, tuple):
                outcomes.append(await getattr(paper, step[0])(token, step[1]))
            else:
                await _meanwhile(sandbox, step)
    return outcomes


async def really(sandbox, token, story, outcomes):
    """The same story with the outcomes' own transactions mined."""
    mined = []
    async with sandbox.undone():
        for step in story:
            if isinstance(step, tuple):
                mined.append(await mine(sandbox, step[0], token, outcomes[len(mined)].transactions))
            else:
                await _meanwhile(sandbox, step)
    return mined


async def both_ways(sandbox, token, story, missing=FULL):
    """Pairs of a paper outcome and its mined twin."""
    outcomes = await on_paper(sandbox, token, story, missing)
    return list(zip(outcomes, await really(sandbox, token, story, outcomes), strict=True))


def error_bp(paper, mined):
    """Positive where paper flatters the bot."""
    return (paper.amount_out - mined.amount_out) * 10_000 / mined.amount_out


async def _meanwhile(sandbox, step):
    await (sandbox.play(after=step) if isinstance(step, int) else sandbox.play(step))
