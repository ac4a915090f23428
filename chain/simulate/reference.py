"""Quotes the sale of a set amount of any token, by the rules of a mark, for a wallet that never traded."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from chain import abi
from chain.network import Network
from chain.reads import balance_of
from chain.scan import PoolSource
from chain.simulate.simulator import Simulator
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
    amount: int = 0
    """The seller's balance, if the sale brings anything."""
    word: int = 0
    """What the token stored for that balance. A rebase changes the balance and leaves this as it is."""


_NO_BALANCE = ReferenceSale(note="its balance could not be found in storage")
_NOT_SET = "its balance could not be set to the amount"


class ReferenceSales:
    """It has its own simulator, so that nothing it reads or caches can change a run's fills."""

    def __init__(self, network: Network, pools: PoolSource, *, halvings: int) -> None:
        # An aggregator cannot quote at a given block.
        self._simulator = Simulator(network, pools, aggregators=False)
        self._liquidation = partial(self._simulator.liquidation, halvings=halvings)
        self._plain: set[Address] = set()
        """Tokens that store a balance as the number itself."""

    async def quote(self, token: Address, amount: int, block: Block) -> ReferenceSale:
        """Each sale has a call of its own, as in a closing mark. Raises an outage if the node fails."""
        if not (probe := await self._probe(token, block)):
            return _NO_BALANCE
        slot, balance = probe
        found = await self._sale(token, amount, slot._replace(word=slot.word * amount // balance), block)
        if _misses(found, amount):
            # The token may have rebased for the first time since it was found to be plain.
            found = await self._sale(
                token, amount, slot._replace(word=found.word * amount // found.amount), block
            )
        return ReferenceSale(note=_NOT_SET) if _misses(found, amount) else found

    async def quote_again(self, token: Address, word: int, block: Block) -> ReferenceSale:
        """The sale of what an earlier quote's seller would hold now, after any rebase or reflection."""
        if not (probe := await self._probe(token, block)):
            return _NO_BALANCE
        slot, balance = probe
        return await self._sale(token, balance * word // slot.word, slot._replace(word=word), block)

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

    async def _sale(self, token: Address, amount: int, slot: Slot, block: Block) -> ReferenceSale:
        """Sells the whole balance that the slot gives, of which `amount` is an estimate."""
        finder = self._simulator.context(block).finder

        async def sell() -> ReferenceSale:
            wallet = Wallet(_SELLER, {token: CarriedStorage(amount, (slot,))})
            sale = await self._liquidation(block).sale(wallet, token, amount)
            valuation = sale.valuation
            if not (sale.route and sale.proceeds_wei and valuation.checked):
                return ReferenceSale(note=valuation.note)
            prices = await finder.prices(sale.route.reversed())
            return ReferenceSale(
                sale.proceeds_wei, prices[token], valuation.note, valuation.amount, slot.word
            )

        if slot.word >= 2**256:
            return ReferenceSale(note=_NOT_SET)
        return await finder.memo.get(("reference", token, slot.word), sell)

    async def _probe(self, token: Address, block: Block) -> tuple[Slot, int] | None:
        """A slot that gives the seller a large balance, and that balance."""
        context = self._simulator.context(block)

        async def find() -> tuple[Slot, int] | None:
            for slot in await context.storage.balance_override(token, _SELLER):
                balance = slot.word
                if token not in self._plain:
                    balance = await context.storage.read_simulated(balance_of(token, _SELLER), [slot])
                if balance == slot.word:
                    self._plain.add(token)
                if balance:
                    return slot, balance
            return None

        return await context.finder.memo.get(("reference probe", token), find)


def _misses(sale: ReferenceSale, amount: int) -> bool:
    return bool(sale.amount) and abs(sale.amount - amount) * _SAME_AMOUNT > amount
