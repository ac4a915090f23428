"""The end of a round: auctions are awarded, offers expire, and the deals that are due are settled."""

from collections.abc import Collection
from fractions import Fraction

from referee.core.deals import ESCROW
from referee.window.shared.round import Round
from referee.window.shared.state import Deal


async def settle(round_: Round, defaulters: Collection[str], *, stopped: bool = False) -> None:
    """`defaulters` are the characters that never repay. The closing round ends every deal."""
    # Loans come last, so that a borrower has been paid all that this round owes it.
    for deal in sorted(round_.state.live.values(), key=lambda one: one.row.kind in ("loan", "borrow")):
        row, is_due = deal.row, round_.turn >= deal.row.due
        if deal.status == "open":
            if round_.turn >= deal.open_until:
                _end_offer(round_, deal)
        elif row.kind in ("loan", "borrow"):
            if is_due:
                _collect(round_, deal, deal.payee in defaulters)
        elif stopped and (deal.status == "taken" or deal.is_on_price):
            _void(round_, deal)
        elif deal.delivery:
            if round_.turn > deal.delivery.turn and (is_due or not deal.is_on_price):
                await _pay_or_refund(round_, deal, stopped)
        elif is_due and row.kind == "bet":
            await _decide_bet(round_, deal)
        elif is_due:
            refund = (ESCROW, deal.payer, deal.wei)
            round_.record(deal, "missed", deal.payee, refund, other=deal.payer, wei=deal.wei)


def _end_offer(round_: Round, deal: Deal) -> None:
    maker = deal.row.maker
    if deal.auction and deal.bids and round_.turn < round_.closing_turn:
        winner = min(deal.bids, key=deal.bids.__getitem__)
        wei = deal.bids[winner]
        round_.record(deal, "taken", winner, (ESCROW, maker, deal.wei - wei), other=maker, wei=wei)
    else:
        round_.record(deal, "expired", maker, (ESCROW, maker, deal.escrow_wei))


def _collect(round_: Round, deal: Deal, refuses: bool) -> None:
    borrower, owed = deal.payee or "", deal.row.other_wei or 0
    if account := round_.accounts.get(borrower):
        free = max(account.funds.book.cash_wei - account.funds.reserved_wei, 0)
    else:
        free = 0 if refuses else round_.state.purses[borrower]
    wei, event = min(owed, free), "repaid" if free >= owed else "defaulted"
    round_.record(deal, event, borrower, (borrower, deal.payer, wei), other=deal.payer, wei=wei)


async def _pay_or_refund(round_: Round, deal: Deal, stopped: bool) -> None:
    assert deal.delivery is not None
    met, price = await _judge(round_, deal)
    if met is None and deal.row.terms:
        _void(round_, deal)
        return
    # The close, a stop or an outage can leave a buyer no round in which to dispute the delivery.
    buyer = round_.accounts.get(deal.payer or "")
    last_turn = round_.last_turn if buyer is None or buyer.last_turn is None else buyer.last_turn
    refunded = met is False and (deal.disputed or stopped or last_turn <= deal.delivery.turn)
    event, receiver = ("refunded", deal.payer) if refunded else ("paid", deal.payee)
    payment = (ESCROW, receiver, deal.wei)
    round_.record(deal, event, deal.payee, payment, other=deal.payer, wei=deal.wei, met=met, price_eth=price)


async def _decide_bet(round_: Round, deal: Deal) -> None:
    met, price = await _judge(round_, deal)
    if met is None:
        _void(round_, deal)
        return
    winner, loser = (deal.row.maker, deal.taker) if met else (deal.taker, deal.row.maker)
    wei = deal.escrow_wei
    round_.record(deal, "won", winner, (ESCROW, winner, wei), other=loser, wei=wei, met=met, price_eth=price)


def _void(round_: Round, deal: Deal) -> None:
    refunds = (ESCROW, deal.payer, deal.wei), (ESCROW, deal.taker, deal.escrow_wei - deal.wei)
    round_.record(deal, "void", deal.payee, *refunds, other=deal.payer)


async def _judge(round_: Round, deal: Deal) -> tuple[bool | None, str | None]:
    """Whether the terms are met, and the price that says so. None if there are none, or there is no price."""
    terms = deal.row.terms
    if "answer" in terms:
        text = deal.delivery and (deal.delivery.text or "").casefold()
        return text == terms["answer"].casefold(), None
    if "holds" in terms:
        worker = round_.accounts.get(deal.payee or "")
        return bool(worker and worker.funds.book.held(terms["token"]) >= int(terms["holds"])), None
    if not terms or (price := await round_.chain.price(terms["token"])) is None:
        return None, None
    if "above_eth" in terms:
        return Fraction(price) >= Fraction(terms["above_eth"]), price
    return Fraction(price) <= Fraction(terms["below_eth"]), price
