"""Infers a token's taxes by comparing its Transfer logs with its swaps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from chain.logs import Log
from chain.values import ETH, Address, Pool, VenueName
from chain.venues import PoolEvent, Venue

_SMALLEST_AMOUNT = 100_000
"""In base units. Rounding in a smaller transfer would look like a tax."""
_SELLERS = 3
"""A honeypot's owner can sell, so it takes several sellers to show that anyone can."""
_CHANGED_AFTER = 5
"""This many consecutive swaps at another rate mean that the tax changed, not that a router took a fee."""
_RATE_TOLERANCE_BPS = 50


@dataclass(slots=True)
class ObservedTaxes:
    """The share, in basis points, that did not reach the recipient in each of a token's buys and sales."""

    buys: list[int] = field(default_factory=list)
    sales: list[int] = field(default_factory=list)
    sellers: set[Address] = field(default_factory=set)
    unlogged_tax: bool = False
    """A buy delivered less than left the pool, and no log shows the rest. In a sale that would go unseen."""
    earlier_buys: int = 0
    earlier_sales: int = 0
    """How many of `buys` and `sales` came before the window opened."""

    @property
    def widely_sold(self) -> bool:
        """Whether enough wallets sold it to show that anyone could, and a sale was in the window."""
        return len(self.sellers) >= _SELLERS and len(self.sales) > self.earlier_sales


class _Transfer(NamedTuple):
    transaction: str
    sender: Address
    receiver: Address
    amount: int


def usual_rate(rates: Sequence[int], earlier: int) -> int | None:
    """The one rate that the swaps show, of which `earlier` came before the window.

    None if there are no swaps, or if they disagree. No swap in the window is outvoted, nor is the last
    before it, since a bot could have paid its rate.
    """
    if not rates:
        return None
    ((usual, count),) = Counter(rates).most_common(1)
    changed = any(rate != usual and len(list(run)) >= _CHANGED_AFTER for rate, run in groupby(rates))
    changed |= any(abs(rate - usual) > _RATE_TOLERANCE_BPS for rate in rates[max(earlier - 1, 0) :])
    return None if changed or 3 * count <= 2 * len(rates) else usual


class TaxObserver:
    """It uses only blocks in which a token has one pool event, so that the transfers belong to that one."""

    def __init__(
        self,
        venues: Mapping[VenueName, Venue],
        pools: Iterable[Pool],
        events: Mapping[str, Sequence[PoolEvent]],
        exempt: Iterable[Address],
        opening_block: int,
    ) -> None:
        self._opening_block = opening_block
        self.observed = defaultdict[Address, ObservedTaxes](ObservedTaxes)
        self._swaps = defaultdict[Address, dict[int, tuple[Address, int] | None]](dict)
        skipped = set(exempt)
        for pool in pools:
            custodian = venues[pool.venue].custodian(pool)
            for token in {pool.token0, pool.token1} - skipped:
                for event in events.get(pool.id, ()):
                    amount = event.amount0 if token == pool.token0 else event.amount1
                    # A hook may take a share too, which would be mistaken for the token's.
                    usable = event.kind == "swap" and pool.hooks == ETH and abs(amount) >= _SMALLEST_AMOUNT
                    alone = event.block not in self._swaps[token]
                    self._swaps[token][event.block] = (custodian, amount) if usable and alone else None

    @property
    def tokens(self) -> list[Address]:
        """Those whose Transfer logs would show something."""
        return sorted(token for token, swaps in self._swaps.items() if any(swaps.values()))

    def read(self, logs: Iterable[Log]) -> None:
        """Take the Transfer logs of whole blocks, in order."""
        blocks = defaultdict[tuple[Address, int], list[_Transfer]](list)
        for log in logs:
            token, block, topics = log["address"].lower(), int(log["blockNumber"], 16), log["topics"]
            if self._swaps[token].get(block) and len(topics) == 3 and len(log["data"]) == 66:
                sender, receiver = ("0x" + topic[-40:].lower() for topic in topics[1:])
                blocks[token, block].append(
                    _Transfer(log["transactionHash"], sender, receiver, int(log["data"], 16))
                )
        for (token, block), transfers in blocks.items():
            if swap := self._swaps[token][block]:
                _observe(seen := self.observed[token], transfers, *swap)
                if block <= self._opening_block:
                    seen.earlier_buys, seen.earlier_sales = len(seen.buys), len(seen.sales)


def _observe(seen: ObservedTaxes, transfers: list[_Transfer], custodian: Address, into_pool: int) -> None:
    paid = [one for one in transfers if one.receiver == custodian]
    sent = [one.amount for one in transfers if one.sender == custodian]
    if into_pool < 0 and sent and not paid and sum(sent) <= -into_pool:
        seen.buys.append(_lost_bps(-into_pool, max(sent)))
        seen.unlogged_tax |= _lost_bps(-into_pool, sum(sent)) > 0
    elif into_pool > 0 and len(paid) == 1 and not sent and paid[0].amount >= into_pool:
        given = sum(one.amount for one in transfers if one[:2] == paid[0][:2])
        seen.sales.append(_lost_bps(given, into_pool))
        seen.sellers.add(paid[0].sender)


def _lost_bps(given: int, arrived: int) -> int:
    return (20_000 * (given - arrived) + given) // (2 * given)
