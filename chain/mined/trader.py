"""One wallet's real swaps: approvals, legs, and what its balances show afterwards."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from chain import abi
from chain.profiles import Profile
from chain.sandbox.errors import RefusedCallError
from chain.sandbox.sender import Sender, SentTransaction, TentativeSends
from chain.simulate.reverts import NO_LIQUIDITY, reason_of
from chain.simulate.script import READING_GAS, gas_limit
from chain.trades import Hop, Route, Trade, TradeOutcome
from chain.values import Address, Transaction
from chain.venues import venues_of
from chain.wallet import Approval, Wallet, approve


@dataclass(frozen=True, slots=True)
class QuotedWallet(Wallet):
    """A wallet as it would be after transactions that have been quoted and not yet sent for good."""

    pending: tuple[Transaction, ...] = ()


class MinedAmounts(NamedTuple):
    """What some transactions did to a wallet."""

    gained_wei: int
    """Gas apart."""
    held_before: int
    held_after: int
    gas_used: int
    gas_wei: int


class Trader:
    """Sends for one wallet, and remembers what it has sent and allowed."""

    def __init__(self, sender: Sender, profile: Profile, wallet: Wallet) -> None:
        self.sender, self.profile, self.address = sender, profile, wallet.address
        self._approvals = wallet.approvals

    @property
    def sent(self) -> list[SentTransaction]:
        return self.sender.kept

    @asynccontextmanager
    async def undone(self) -> AsyncIterator[TentativeSends]:
        approvals = self._approvals
        async with self.sender.undone() as attempt:
            yield attempt
        if not attempt.kept:
            self._approvals = approvals

    async def send(self, transaction: Transaction) -> SentTransaction:
        return await self.sender.send(self.address, transaction, gas_limit(transaction))

    async def balance(self, token: Address) -> int:
        """The token's `balanceOf`, or 0 if it gives none."""
        data = abi.calldata("balanceOf(address)", self.address)
        with suppress(RefusedCallError):
            request = {"to": token, "data": data, "gas": hex(READING_GAS)}
            return next(iter(abi.words(await self.sender.node.call("eth_call", request, "latest"))), 0)
        return 0

    async def allow(self, needs: Iterable[Approval]) -> bool:
        """Give the approvals that the wallet lacks. False if one reverts."""
        for need in needs:
            if need not in self._approvals:
                if not (await self.send(approve(self.profile.permit2, need))).ok:
                    return False
                self._approvals |= {need}
        return True

    async def amounts(self, token: Address, held_before: int, first: int) -> MinedAmounts:
        """Of the transactions from position `first` on."""
        sent = self.sent[first:]
        return MinedAmounts(
            sum(one.gained_wei for one in sent),
            held_before,
            await self.balance(token),
            sum(one.gas_used for one in sent),
            sum(one.gas_wei for one in sent),
        )

    def outcome(
        self, route: Route, amounts: MinedAmounts, first: int, spent: int, received: int
    ) -> TradeOutcome:
        """The transactions from position `first` on, as a fill. If nothing changed hands, it reverted."""
        sent, filled = self.sent[first:], bool(spent or received)
        reason = next((reason_of(one.revert_data) for one in sent if not one.ok), None)
        pending = tuple(one.transaction for one in self.sent)
        return TradeOutcome(
            "filled" if filled else "reverted",
            route,
            QuotedWallet(self.address, approvals=self._approvals, pending=pending),
            reason if filled else reason or NO_LIQUIDITY,
            spent,
            received,
            amounts.gas_used,
            amounts.gas_wei,
            held_before=amounts.held_before,
            held_after=amounts.held_after,
            transactions=pending[first:],
        )

    async def swap(self, trade: Trade, route: Route, min_out: int) -> TradeOutcome:
        """A route that fills in part, or fails after its first leg, leaves the wallet an asset in between.

        That asset is sold for ETH with no minimum, so that a wallet never holds more than its book shows.
        """
        first, buying = len(self.sent), trade.side == "buy"
        held = await self.balance(trade.token)
        way_in = (route if buying else route.reversed()).hops
        between = {hop.asset_in: await self.balance(hop.asset_in) for hop in way_in[1:]}
        # V3 and V4 check the minimum before a token's tax, so a buy also checks the wallet's balance.
        await self._legs(route.hops, trade.amount_in, min_out, held + min_out if buying and min_out else None)
        for index in range(len(way_in) - 1, 0, -1):
            asset = way_in[index].asset_in
            if (left := await self.balance(asset) - between[asset]) > 0:
                await self._legs(Route(way_in[:index]).reversed().hops, left, 0, None)
        amounts = await self.amounts(trade.token, held, first)
        wei, tokens = amounts.gained_wei, amounts.held_after - held
        spent, received = (-wei, tokens) if buying else (-tokens, wei)
        return self.outcome(route, amounts, first, max(spent, 0), max(received, 0))

    async def _legs(self, hops: Sequence[Hop], amount: int, min_out: int, min_balance: int | None) -> None:
        """Each router gets a transaction of its own, which spends what the one before it brought."""
        venues = venues_of(self.profile)
        legs = [list(leg) for _, leg in groupby(hops, lambda hop: venues[hop.pool.venue].router(hop.pool))]
        for leg in legs:
            venue, last, asset_out = venues[leg[0].pool.venue], leg is legs[-1], leg[-1].asset_out
            floor = min_balance if last and venues[leg[-1].pool.venue].min_out_ignores_tax else None
            transaction = venue.swap(leg, self.address, amount, min_out if last else 0, floor)
            before = 0 if last else await self.balance(asset_out)
            if not await self.allow(venue.approvals(leg[0])):
                return
            if not (await self.send(transaction)).ok or last:
                return
            if (amount := await self.balance(asset_out) - before) <= 0:
                return
