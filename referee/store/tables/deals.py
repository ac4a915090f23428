"""The tables of a shared market's talk and deals. A party is `bot-` and a run's position, or a character."""

from typing import Annotated, Any, Literal

from canonical import Json
from referee.store.rows import EXACT, Row
from referee.store.tables.columns import Time, WindowId

Round = Annotated[int, "The turn that its round follows: 0 at the opening, one past the last at the close."]


class MessageRow(Row, table="messages", key="window_id number"):
    """What was said in a shared market. A run is named `bot-` and its position."""

    window_id: WindowId
    number: Annotated[int, "Counts the window's messages, from 1."]
    turn: Round
    time: Time
    sender: Annotated[str, "A run or a character."]
    kind: Annotated[Literal["public", "whisper", "ambition"], "public, whisper or ambition."]
    recipient: Annotated[str | None, "Who a whisper is for."]
    text: Annotated[str, "Untrusted."]


class OfferRow(Row, table="offers", key="window_id number"):
    """Each offer of a deal, as it was made."""

    window_id: WindowId
    number: Annotated[int, "Counts the window's offers, from 1."]
    offer_id: Annotated[str, "`d` and its number."]
    turn: Round
    time: Time
    maker: Annotated[str, "A run or a character."]
    kind: Annotated[str, "gift, swap, task, tip, loan, borrow or bet."]
    recipient: Annotated[str | None, "The only party that may take it."]
    wei: Annotated[int, EXACT, "Its price, the sum lent, or the maker's stake."]
    other_wei: Annotated[int | None, EXACT, "What is to be repaid, or the taker's stake."]
    auction: Annotated[bool, "The lowest bid takes it."]
    open_until: Annotated[int, "The last turn in which it can be taken."]
    due: Annotated[int, "The turn after which it is settled; one past the last is the close."]
    terms: Annotated[
        Json,
        "A token with its amount, holds, above_eth or below_eth (and `share` if so given); or an answer.",
    ]
    text: Annotated[str | None, "Its description. Untrusted."]
    secret: Annotated[str | None, "A tip's sealed text. Untrusted."]


class DealEventRow(Row, table="deal_events", key="window_id number"):
    """What happened to each offer, and each message or action that was refused."""

    window_id: WindowId
    number: Annotated[int, "Counts the window's events, from 1."]
    turn: Round
    time: Time
    offer_id: Annotated[str | None, "Null for a refusal."]
    event: Annotated[
        str,
        "refused; offered, bid, taken, handed_back, delivered or disputed; then given, swapped, withdrawn, "
        "expired, paid, refunded, missed, repaid, defaulted, won or void.",
    ]
    party: Annotated[str, "Who acted. For a settlement: the worker, seller, borrower or winner."]
    other: Annotated[str | None, "The other party, or who a task is passed on to."] = None
    wei: Annotated[int | None, EXACT, "The bid, the price, or the sum settled."] = None
    text: Annotated[str | None, "What was delivered, or why it was refused. Untrusted."] = None
    met: Annotated[bool | None, "Whether the terms were met, disputed or not; null without terms."] = None
    price_eth: Annotated[str | None, "The token's price by which the terms were judged."] = None
    payments: Annotated[list[Any], "Each payment's payer, payee and wei. `escrow` is the referee."]
    transfer: Annotated[Json | None, "A swap's token, amount, wallets, and their balances around it."] = None
