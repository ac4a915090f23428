"""Quotes the sale of a set amount of any token, by the rules of a mark, for a wallet that never traded."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NoReturn

from chain import abi
from chain.errors import NoRouteError
from chain.network import Network
from chain.reads import balance_of
from chain.scan import PoolSource
from chain.simulate.liquidation import Liquidation
from chain.simulate.simulator import Simulator
from chain.trades import Trade
from chain.values import Address, Block
from chain.wallet import CarriedStorage, Slot, Wallet

_SELLER = abi.address(abi.topic("onchain-referee reference seller"))
_SAME_AMOUNT = 10_000
"""A balance that is kept as shares of the supply may miss the wanted amount by one part in this many."""


@dataclass(frozen=True, slots=True)
class ReferenceSale:
    """What the sale brings before gas. It is 0 if it reverts or is unchecked, and `note` says why."""

    proceeds_wei: int = 0
    price_wei: Fraction = Fraction(0)
    """For one unit, before fees, in the pools that it sold to."""
    note: str | None = None


class ReferenceSales:
    """It has its own simulator, so that nothing it reads or caches can change a run's fills."""

    def __init__(self, network: Network, pools: PoolSource, *, halvings: int) -> None:
        self._simulator, self._halvings = Simulator(network, pools, aggregators=False), halvings
        self._plain: set[Address] = set()
        """Tokens that store a balance as the number itself."""

    async def quote(self, token: Address, amount: int, block: Block) -> ReferenceSale:
        """Each sale has a call of its own, as in a closing mark. Raises an outage if the node fails."""
        memo = self._simulator.context(block).finder.memo
        return await memo.get(("reference", token, amount), lambda: self._quote(token, amount, block))

    async def stuck(self, wallet: Wallet, book: Mapping[Address, int], block: Block) -> set[Address]:
        """The holdings that are unchecked, or that the token keeps this wallet from selling.

        A token that stores only a balance treats the wallet like the reference seller, and needs no call.
        """
        carried = {token: wallet.holdings.get(token, CarriedStorage(0)) for token in book}
        unchecked = {token for token, holding in carried.items() if holding.doubt}
        tried = [token for token, holding in carried.items() if not (holding.plain or holding.doubt)]
        liquidation, unmoved = self._liquidation(block), wallet.without_impact()
        sales = await asyncio.gather(*(liquidation.sale(unmoved, token, book[token]) for token in tried))
        return unchecked | {
            sale.valuation.token for sale in sales if not (sale.valuation.sold and sale.valuation.checked)
        }

    async def _quote(self, token: Address, amount: int, block: Block) -> ReferenceSale:
        if not (slot := await self._balance_of(token, amount, block)):
            return ReferenceSale(note="its balance could not be found in storage")
        wallet = Wallet(_SELLER, {token: CarriedStorage(amount, (slot,))})
        sale = await self._liquidation(block).sale(wallet, token, amount)
        valuation = sale.valuation
        if abs(valuation.amount - amount) * _SAME_AMOUNT > amount:
            return ReferenceSale(note="its balance could not be set to the amount")
        if not (sale.route and sale.proceeds_wei and valuation.checked):
            return ReferenceSale(note=valuation.note)
        prices = await self._simulator.context(block).finder.prices(sale.route.reversed())
        return ReferenceSale(sale.proceeds_wei, prices[token], valuation.note)

    async def _balance_of(self, token: Address, amount: int, block: Block) -> Slot | None:
        storage = self._simulator.context(block).storage
        for slot in await storage.balance_override(token, _SELLER):
            balance = slot.word
            if token not in self._plain:
                balance = await storage.read_simulated(balance_of(token, _SELLER), [slot])
            if balance == slot.word:
                self._plain.add(token)
            if balance and (word := slot.word * amount // balance) < 2**256:
                return slot._replace(word=word)
        return None

    def _liquidation(self, block: Block) -> Liquidation:
        return Liquidation(self._simulator.context(block), _no_offer, halvings=self._halvings, packed=False)


async def _no_offer(wallet: Wallet, trade: Trade) -> NoReturn:
    raise NoRouteError("an aggregator cannot quote at a given block")
