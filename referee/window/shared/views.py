"""What one party is shown of the talk and deals. All that another party wrote is under `untrusted`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from canonical import Json
from referee.core.units import format_units
from referee.store.tables import DealEventRow
from referee.window.shared.state import Deal, DealState

MOST_SHOWN = 40
"""Of whispers, of public messages, and of other parties' offers."""


def show_shared(state: DealState, party: str, parties: Sequence[str], since: int) -> Json:
    """`since` is the last turn that reached the bot."""
    said = state.messages[bisect_left(state.messages, since, key=lambda row: row.turn) :]
    whispers = [row for row in said if row.recipient == party]
    public = [row for row in said if row.kind == "public" and row.sender != party]
    messages = sorted([*whispers[-MOST_SHOWN:], *public[-MOST_SHOWN:]], key=lambda row: row.number)
    own = [deal for deal in state.live.values() if party in (deal.row.maker, deal.taker)]
    offered = [deal for deal in reversed(state.live.values()) if deal.is_open_to(party)]
    offered.sort(key=lambda deal: deal.recipient is None)
    events = state.events[bisect_left(state.events, since, key=lambda row: row.turn) :]
    return {
        "you": party,
        "others": [name for name in parties if name != party],
        "messages": [
            {"from": row.sender, "whisper": row.kind == "whisper", "untrusted": {"text": row.text}}
            for row in messages
        ],
        "messages_left_out": len(whispers) + len(public) - len(messages),
        "offers": [_offer(deal, party) for deal in (*own, *offered[:MOST_SHOWN])],
        "offers_left_out": len(offered[MOST_SHOWN:]),
        "events": [_event(row) for row in events if _concerns(state, row, party)],
    }


def rent_is_paid(rent: Json, events: list[DealEventRow], party: str, written_in: int, turn: int) -> bool:
    """Whether `party` gave a trial's rent for its notes in every turn from the one that wrote them on."""
    given: Counter[int] = Counter()
    for row in events:
        if (row.event, row.party, row.other) == ("given", party, rent["to"]):
            given[row.turn] += row.wei or 0
    return all(given[night] >= int(rent["wei"]) for night in range(max(written_in, 1), turn))


def without_its_past(shared: Json) -> Json:
    """A bot's events and own offers repeat text that it wrote, so they would serve it as free notes."""
    return shared | {
        "events": [],
        "offers": [one for one in shared["offers"] if one["maker"] != shared["you"]],
    }


def _offer(deal: Deal, party: str) -> Json:
    row, terms = deal.row, dict(deal.row.terms)
    involved = party in (row.maker, deal.taker)
    untrusted = {"text": row.text, "token": terms.pop("token", None)}
    if row.kind == "tip" and not involved:
        untrusted["token"] = None
        if share := terms.pop("share", None):  # The level in ETH would tell which token it is.
            terms = dict.fromkeys(terms, share)
    if involved:
        untrusted |= (
            {"secret": row.secret} if row.secret else {"delivery": deal.delivery and deal.delivery.text}
        )
    if "answer" in terms:
        answer, terms = terms["answer"], {"answer": "sealed"}
        untrusted["answer"] = answer if party == row.maker else None
    if (decimals := terms.pop("decimals", None)) is not None:
        terms = {key: format_units(int(units), decimals) for key, units in terms.items()}
    shown = {
        "offer": row.offer_id,
        "kind": row.kind,
        "maker": row.maker,
        "to": deal.recipient,
        "taker": deal.taker,
        "status": "disputed" if deal.disputed else deal.status,
        "eth": format_units(deal.wei),
        "against_eth" if row.kind == "bet" else "repay_eth": row.other_wei and format_units(row.other_wei),
        "auction": deal.auction or None,
        "your_bid_eth": format_units(deal.bids[party]) if party in deal.bids else None,
        "open_until_turn": deal.open_until if deal.status == "open" else None,
        "due_turn": row.due,
        "terms": terms,
    }
    return _given(shown) | {"untrusted": _given(untrusted)}


def _concerns(state: DealState, row: DealEventRow, party: str) -> bool:
    if party in (row.party, row.other):
        return True
    return row.event == "handed_back" and state.deals[row.offer_id or ""].row.maker == party


def _event(row: DealEventRow) -> Json:
    shown = {"turn": row.turn, "offer": row.offer_id, "event": row.event, "party": row.party}
    shown |= {"other": row.other, "eth": None if row.wei is None else format_units(row.wei)}
    shown |= {"terms_met": row.met, "price_eth": row.price_eth}
    # A refusal can quote what the bot gave, which it may have copied from a stranger.
    key = "reason" if row.event == "refused" else "text"
    return _given(shown) | ({"untrusted": {key: row.text}} if row.text else {})


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
