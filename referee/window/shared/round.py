"""One round of talk and deals: each message and action is judged, and becomes rows or a refusal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from typing import Any, Protocol

from canonical import Json
from referee.core import checks, deals
from referee.core.deals import ESCROW, Bid, DealAction, Deliver, HandBack, MakeOffer
from referee.core.errors import RefusalError
from referee.core.orders import Figure, read_part
from referee.core.text import clean
from referee.core.units import format_units
from referee.store.rows import Row
from referee.store.tables import DealEventRow, LedgerRow, MessageRow, OfferRow
from referee.window.shared.state import Deal, DealState, entries_of

Payment = tuple[str | None, str | None, int]
"""The payer, the payee and the wei."""


class Chain(Protocol):
    """What a round asks of the market."""

    async def price(self, token: str) -> str | None:
        """ETH for one token, as a turn would list it."""

    async def decimals(self, token: str) -> int:
        """Raises RefusalError if it is no token."""

    async def transfer(self, token: str, giver: str, receiver: str, amount: int) -> Json:
        """A swap's `transfer`, after this round's earlier ones. Raises RefusalError unless all arrives."""


@dataclass(slots=True)
class RoundAccount:
    """A run, as a round sees and changes it."""

    run_id: str
    funds: checks.Funds
    shown: Collection[str]
    in_orders: Collection[str | None] = ()
    """The tokens of its orders that have not ended."""
    last_turn: int | None = None
    """The latest turn that it answered or lost by its own error. None stands for the round's `last_turn`."""


@dataclass(slots=True)
class Round:
    """It changes the state as it goes, so its `rows` must be committed before anything else reads that."""

    window_id: str
    state: DealState
    accounts: Mapping[str, RoundAccount]
    chain: Chain
    turn: int
    last_turn: int
    """The latest turn that the bots have had. It differs from `turn` at the close."""
    closing_turn: int
    time: datetime
    rows: list[Row]

    async def act(self, party: str, say: Any = None, actions: Any = None, ambition: Any = None) -> None:
        """Carry out what one party gave, unread so far."""
        if ambition not in (None, ""):
            with self._refusing(party, "ambition"):
                text = read_part(deals.Ambition, {"ambition": ambition}).ambition
                self._store_message(party, "ambition", None, text)
        for place, given in self._limited(party, "say", say, deals.MAX_MESSAGES):
            with self._refusing(party, place):
                message = deals.read_message(given)
                self._check_other(party, message.to)
                self._store_message(party, "whisper" if message.to else "public", message.to, message.text)
        for place, given in self._limited(party, "deals", actions, deals.MAX_ACTIONS):
            with self._refusing(party, place):
                await self._do(party, deals.read_deal_action(given))

    def record(
        self, deal: Deal | None, event: str, party: str | None, *payments: Payment, **cells: Any
    ) -> None:
        """Add an event, with the ledger rows of the runs that it pays or charges."""
        assert party is not None
        row = DealEventRow(
            **self._stamp(len(self.state.events)),
            offer_id=deal.row.offer_id if deal else None,
            event=event,
            party=party,
            payments=[[payer, payee, str(wei)] for payer, payee, wei in payments if wei],
            **cells,
        )
        self._add(row)
        involved = {name for payment in payments for name in payment[:2] if name} | {row.other or ""}
        for name in sorted(involved):
            if account := self.accounts.get(name):
                book = account.funds.book
                entries = entries_of(row, name, book)
                account.funds = replace(account.funds, book=book.after(entries))
                self.rows += LedgerRow.adding(account.run_id, book, None, entries)

    async def _do(self, party: str, action: DealAction) -> None:
        if isinstance(action, MakeOffer):
            return await self._offer(party, action)
        deal = self.state.live.get(action.offer)
        # A run can only have seen the offers of earlier rounds. One reply covers all that it may not know.
        if (
            deal is None
            or not (deal.is_open_to(party) or party in (deal.row.maker, deal.taker))
            or (deal.row.turn == self.turn and party in self.accounts)
        ):
            raise RefusalError(
                f"`{clean(action.offer, 40)}` is not open to you, and is no live deal of yours"
            )
        if isinstance(action, Bid):
            _require(deal.auction and deal.is_open_to(party), "it is no auction that is open to you")
            _require(action.eth <= deal.wei, f"a bid is at most the {format_units(deal.wei)} ETH offered")
            self.record(deal, "bid", party, wei=action.eth)
        elif isinstance(action, Deliver):
            _require(deal.row.kind == "task", "only a task is delivered")
            if deal.status == "open":
                await self._take(party, deal)
            self._check_worker(party, deal)
            self.record(deal, "delivered", party, other=deal.payer, text=action.text)
        elif isinstance(action, HandBack):
            self._check_worker(party, deal)
            self._check_other(party, action.to)
            _require(action.to != deal.row.maker, "leave out `to` to hand it back to its maker")
            self.record(deal, "handed_back", party, other=action.to)
        elif action.action == "take":
            await self._take(party, deal)
        elif action.action == "withdraw":
            _require(deal.status == "open" and party == deal.row.maker, "it is no open offer of yours")
            self.record(deal, "withdrawn", party, (ESCROW, party, deal.escrow_wei))
        else:
            _require(deal.status == "delivered" and party == deal.payer, "nothing was delivered to you")
            _require(bool(deal.row.terms), "it has no terms, so its delivery stands")
            _require(not deal.disputed, "it is disputed already")
            self.record(deal, "disputed", party, other=deal.payee)
        return None

    async def _offer(self, party: str, offer: MakeOffer) -> None:
        self._check_other(party, offer.to)
        waiting = sum(one.status == "open" and one.row.maker == party for one in self.state.live.values())
        _require(offer.kind == "gift" or waiting < deals.MAX_OPEN_OFFERS, f"you have {waiting} offers open")
        _require(offer.kind != "swap" or party in self.accounts, "a character holds no tokens")
        escrow_wei = 0 if offer.kind in ("tip", "borrow") else offer.eth
        self._check_spend(party, escrow_wei)
        due = min(self.turn + (offer.due_in or self.closing_turn), self.closing_turn)
        open_for = offer.open_for or (1 if offer.auction or offer.kind == "bet" else self.closing_turn)
        open_until = min(self.turn + open_for, due, self.closing_turn - 1)
        _require(offer.kind == "gift" or open_until > self.turn, "no turn is left in which to take it")
        # The winner of an auction needs a later turn in which to deliver.
        in_time = open_until < min(due, self.closing_turn - 1)
        _require(in_time or not offer.auction, "the bidding must end a turn before the task is due")
        row = OfferRow(
            **self._stamp(len(self.state.deals)),
            offer_id=f"d{len(self.state.deals) + 1}",
            maker=party,
            kind=offer.kind,
            recipient=offer.to,
            wei=offer.eth,
            other_wei=offer.repay_eth or offer.against_eth,
            auction=offer.auction,
            open_until=open_until,
            due=due,
            terms=await self._terms(party, offer),
            text=offer.text,
            secret=offer.secret,
        )
        self._add(row)
        deal = self.state.live[row.offer_id]
        if offer.kind == "gift":
            gift = (party, offer.to, row.wei)
            self.record(deal, "given", party, gift, other=offer.to, wei=row.wei, text=row.text)
        else:
            self.record(deal, "offered", party, (party, ESCROW, escrow_wei), wei=row.wei)

    async def _terms(self, party: str, offer: MakeOffer) -> Json:
        if not (token := offer.token):
            return {"answer": offer.answer} if offer.answer else {}
        if account := self.accounts.get(party):
            checks.check_address(token, account.shown, account.funds.book)
        if level := offer.above_eth or offer.below_eth:
            price = Fraction(await self.chain.price(token) or 0)
            _require(bool(price), "that token has no price now")
            eth = level.value * price if level.is_share else level.value
            share = {"share": f"{_decimal(level.value * 100)}%"} if level.is_share else {}
            return {"token": token, "above_eth" if offer.above_eth else "below_eth": _decimal(eth)} | share
        size, decimals = offer.amount or offer.holds, await self.chain.decimals(token)
        assert size is not None
        units = checks.sale_units(Figure(size, is_share=False), 2**256 - 1, decimals)
        return {"token": token, "amount" if offer.amount else "holds": str(units), "decimals": decimals}

    async def _take(self, party: str, deal: Deal) -> None:
        _require(deal.is_open_to(party), "it is not open to you")
        _require(not deal.auction, "it is an auction; give a bid")
        row, maker = deal.row, deal.row.maker
        if row.kind == "swap":
            token, amount = row.terms["token"], int(row.terms["amount"])
            _require(party in self.accounts, "a character holds no tokens")
            checks.check_held(token, self.accounts[party].funds.book)
            _require(token not in self.accounts[party].in_orders, "cancel your orders for that token first")
            moved = await self.chain.transfer(token, party, maker, amount)
            self.record(
                deal, "swapped", party, (ESCROW, party, row.wei), other=maker, wei=row.wei, transfer=moved
            )
            return
        payments: dict[str, list[Payment]] = {
            "task": [],
            "tip": [(party, ESCROW, row.wei)],
            "loan": [(ESCROW, party, row.wei)],
            "borrow": [(party, maker, row.wei)],
            "bet": [(party, ESCROW, row.other_wei or 0)],
        }
        self._check_spend(party, sum(wei for payer, _, wei in payments[row.kind] if payer == party))
        self.record(deal, "taken", party, *payments[row.kind], other=maker, wei=deal.wei)
        if row.kind == "tip":
            self.record(deal, "delivered", maker, other=party, text=row.secret)

    def _check_worker(self, party: str, deal: Deal) -> None:
        is_worker = deal.row.kind == "task" and deal.status == "taken" and deal.taker == party
        _require(is_worker, "it is no task that you have taken and not yet delivered")

    def _check_other(self, party: str, other: str | None) -> None:
        known = other is None or other in self.accounts or other in self.state.purses
        _require(known and other != party, "`to` must be one of `others`")

    def _check_spend(self, party: str, wei: int) -> None:
        if party in self.accounts:
            self.accounts[party].funds.check_spend(wei)
        else:
            _require(wei <= self.state.purses[party], "that is more ETH than the character has")

    def _limited(self, party: str, key: str, given: Any, most: int) -> list[tuple[str, Any]]:
        """The first `most` items, each with its place. One refusal covers all the rest."""
        items: Sequence[Any] = given if isinstance(given, list) else [] if given in (None, "") else [given]
        if len(items) > most:
            self.record(None, "refused", party, text=f"`{key}`: only the first {most} of {len(items)} count")
        return [(f"{key}[{index}]", one) for index, one in enumerate(items[:most])]

    @contextmanager
    def _refusing(self, party: str, place: str) -> Iterator[None]:
        try:
            yield
        except RefusalError as error:
            self.record(None, "refused", party, text=clean(f"`{place}`: {error}", 400))

    def _store_message(self, party: str, kind: Any, to: str | None, text: str) -> None:
        stamp = self._stamp(len(self.state.messages))
        self._add(MessageRow(**stamp, sender=party, kind=kind, recipient=to, text=text))

    def _stamp(self, earlier: int) -> dict[str, Any]:
        return {"window_id": self.window_id, "number": earlier + 1, "turn": self.turn, "time": self.time}

    def _add(self, row: Row) -> None:
        self.state.apply([row])
        self.rows.append(row)


def _require(holds: bool, refusal: str) -> None:
    if not holds:
        raise RefusalError(refusal)


def _decimal(number: Fraction) -> str:
    return format_units(int(number * 10**40), 40)
