"""Seeded sequences of other wallets' calls to the same simulator never change a wallet's results."""

import asyncio
import random
from contextlib import suppress

import pytest

from chain import abi
from chain.errors import NoRouteError
from chain.network import Network
from chain.simulate import Simulator
from chain.trades import Trade
from chain.wallet import Wallet
from tests.search import cases
from tests.search.play import LoggedPools, built

SIZES_WEI = (10**9, 10**15, 3 * 10**16, 5 * 10**18, 10**20)


async def act(simulator, wallet, tokens, block, seed):
    """One drawn trade and both kinds of mark. Returns the next wallet, and all that the simulator said."""
    dice, said = random.Random(seed), []
    token = dice.choice(tokens)
    held = await simulator.balance(wallet, token, block)
    selling = held > 1 and dice.random() < 0.4
    trade = Trade("sell", token, held // 2) if selling else Trade("buy", token, dice.choice(SIZES_WEI))
    with suppress(NoRouteError):
        said.append(await simulator.quote(wallet, trade, block, rough=True))
        said.append(await simulator.fill(wallet, trade, said[0].route, 0, block))
        wallet = said[-1].wallet
    book = {token: one.amount for token, one in wallet.holdings.items()}
    said += await simulator.liquidate([(wallet, book)], block, interim=dice.random() < 0.5)
    return wallet, [*said, await simulator.inspect(token, block)]


async def check(sandbox, seed):
    dice = random.Random(seed)
    case = cases.market(dice)
    async with built(sandbox, case) as network, Network(sandbox.profile) as own_network:
        pools, tokens = LoggedPools(sandbox, network), [sandbox.tokens[name] for name in case.tokens]
        alone, shared = (Simulator(one, pools, aggregators=False) for one in (own_network, network))
        wallet, *others = (Wallet(abi.address(abi.topic(f"run {number}"))) for number in range(3))
        filled = 0
        for turn in range(3):
            # The others act on blocks that the wallet never sees, and on its own blocks while it acts.
            for step in cases.steps(dice, case, 3):
                await sandbox.play(*[step] * ("do" in step))
            others[0], _ = await act(shared, others[0], tokens, await network.head(), dice.random())
            await sandbox.play(*(step for step in cases.steps(dice, case, 3) if "do" in step))
            block, own_seed = await network.head(), f"{seed} {turn}"
            (others[1], _), (_, beside) = await asyncio.gather(
                act(shared, others[1], tokens, block, dice.random()),
                act(shared, wallet, tokens, block, own_seed),
            )
            wallet, by_itself = await act(alone, wallet, tokens, block, own_seed)
            assert beside == by_itself, (seed, turn)
            filled += bool(wallet.holdings)
    return filled


@pytest.mark.parametrize("seed", range(3))
async def test_a_wallet_gets_the_same_alone_as_beside_others(sandbox, seed):
    assert await check(sandbox, seed)
