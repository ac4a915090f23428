"""A window's talk and deals, computed from their stored rows in the same way in play and after a crash."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from referee.core.book import Book, LedgerEntry
from referee.core.characters import Character
from referee.core.deals import ESCROW
from referee.store.rows import Row
from referee.store.tables import DealEventRow, MessageRow, OfferRow

DEAL_TABLES = (MessageRow, OfferRow, DealEventRow)
"""What the state is folded from, in an order that works."""

_FOLLOWS = {
    "open": {"offered", "bid", "taken", "given", "swapped", "withdrawn", "expired"},
    "taken": {"handed_back", "delivered", "missed", "repaid", "defaulted", "won", "void"},
    "delivered": {"disputed", "paid", "refunded", "void"},
}
"""The events that each status allows. Any other status is final."""


@dataclass(slots=True)
class Deal:
    """An offer, and what has become of it."""

    row: OfferRow
    recipient: str | None
    wei: int
    """The offer's price, or the bid that won it."""
    open_until: int
    auction: bool
    status: str = "open"
    taker: str | None = None
    escrow_wei: int = 0
    bids: dict[str, int] = field(default_factory=dict)
    delivery: DealEventRow | None = None
    disputed: bool = False

    @property
    def payer(self) -> str | None:
        """The buyer or the lender. In a bet, both parties pay."""
        return self.taker if self.row.kind in ("tip", "borrow") else self.row.maker

    @property
    def payee(self) -> str | None:
        """The seller, the worker or the borrower."""
        return self.row.maker if self.row.kind in ("tip", "borrow") else self.taker

    @property
    def is_on_price(self) -> bool:
        return "above_eth" in self.row.terms or "below_eth" in self.row.terms

    def is_open_to(self, party: str) -> bool:
        return self.status == "open" and party != self.row.maker and self.recipient in (None, party)


class DealState:
    def __init__(self, characters: Sequence[Character]) -> None:
        self.messages: list[MessageRow] = []
        self.events: list[DealEventRow] = []
        self.deals: dict[str, Deal] = {}
        self.live: dict[str, Deal] = {}
        """The deals that have not ended, the oldest first."""
        self.purses = {one.name: int(Fraction(one.eth) * 10**18) for one in characters}
        """Each character's wei."""

    @property
    def last_round(self) -> int:
        """The latest round that stored anything, or -1."""
        return max(rows[-1].turn if rows else -1 for rows in (self.messages, self.events))

    def apply(self, rows: Iterable[Row]) -> None:
        """Raises ValueError for an event that would create money, pay twice or strand an escrow."""
        for row in rows:
            match row:
                case MessageRow():
                    self.messages.append(row)
                case OfferRow():
                    deal = Deal(row, row.recipient, row.wei, row.open_until, row.auction)
                    self.deals[row.offer_id] = self.live[row.offer_id] = deal
                case DealEventRow():
                    self.events.append(row)
                    if row.offer_id:
                        self._take_event(self.deals[row.offer_id], row)
                    elif row.payments or row.transfer:
                        raise ValueError(f"deal event {row.number} pays for no offer")

    def _take_event(self, deal: Deal, row: DealEventRow) -> None:
        name = f"deal event {row.number}"
        if row.event not in _FOLLOWS.get(deal.status, ()):
            raise ValueError(f"{name} takes {row.offer_id} from {deal.status} to {row.event}")
        for party, wei in net_wei([row]).items():
            if party == ESCROW:
                deal.escrow_wei += wei
            elif party in self.purses:
                self.purses[party] += wei
        match row.event:
            case "offered":
                pass
            case "bid":
                deal.bids.pop(row.party, None)
                deal.bids[row.party] = row.wei or 0
            case "taken" | "swapped":
                deal.status, deal.taker, deal.wei, deal.auction = row.event, row.party, row.wei or 0, False
            case "handed_back":
                deal.status, deal.taker, deal.open_until = "open", None, deal.row.due
                deal.recipient = row.other or deal.row.recipient
            case "delivered":
                deal.status, deal.delivery = row.event, row
            case "disputed":
                deal.disputed = True
            case _:
                deal.status = row.event
        ended = deal.status not in _FOLLOWS
        if min([deal.escrow_wei, *self.purses.values()]) < 0 or (ended and deal.escrow_wei):
            raise ValueError(f"{name} overdraws a party, or leaves {deal.escrow_wei} wei in escrow")
        if ended:
            del self.live[deal.row.offer_id]


def net_wei(events: Iterable[DealEventRow]) -> dict[str, int]:
    """What each party, and the escrow, gains by these events."""
    found: dict[str, int] = defaultdict(int)
    for event in events:
        for payer, payee, wei in event.payments:
            found[payer] -= int(wei)
            found[payee] += int(wei)
    return found


def entries_of(event: DealEventRow, party: str, book: Book) -> list[LedgerEntry]:
    """The ledger entries that an event adds to one run's book."""
    found = [LedgerEntry("deal", "cash", None, net_wei([event])[party])]
    if (moved := event.transfer) and party in (event.party, event.other):
        token, side, wei = moved["token"], "giver" if party == event.party else "receiver", event.wei or 0
        before, after = int(moved[f"{side}_before"]), int(moved[f"{side}_after"])
        # The buyer's escrow is booked again as the holding's cost, which gives it an entry price.
        found = [
            LedgerEntry("rebase", "tokens", token, before - book.held(token)),
            LedgerEntry("swap", "tokens", token, after - before),
            LedgerEntry("deal", "cash", None, 0 if side == "giver" else wei),
            LedgerEntry("swap", "cash", token, wei if side == "giver" else -wei),
        ]
    return [entry for entry in found if entry.amount]
