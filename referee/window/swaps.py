"""Turns an order into the trade to simulate, and a simulated trade into rows."""

from collections.abc import Sequence
from datetime import datetime

from chain.trades import Outcome, Trade
from chain.wallet import Wallet

from chain.values import Block
from referee.arena import Arena
from referee.core import checks
from referee.core.book import Book, Entry
from referee.core.errors import RefusalError
from referee.core.orders import Buy, LimitBuy, Sell, Swap
from referee.core.text import clean
from referee.store.rows import Row
from referee.store.tables import FillRow, LedgerRow
from referee.window.run import Run, Ticket, TokenLabel


async def label_of(arena: Arena, run: Run, token: str, block: Block) -> TokenLabel:
    if token in run.labels:
        return run.labels[token]
    found = await arena.market.token(token, block)
    if found is None:
        raise RefusalError(f"{token} does not answer as a token")
    return TokenLabel(clean(found.symbol, 32), found.decimals)


async def trade_of(arena: Arena, run: Run, order: Swap, book: Book, wallet: Wallet, block: Block) -> Trade:
    """The order at its exact size. A sale is sized from the token's own balance, which may have rebased."""
    label = await label_of(arena, run, order.token, block)
    if isinstance(order, Buy | LimitBuy):
        return Trade("buy", order.token, order.eth)
    checks.check_held(order.token, book)
    held = await arena.simulator.balance(wallet, order.token, block)
    units = checks.sale_units(order.amount, held, label.decimals, clip=not isinstance(order, Sell))
    return Trade("sell", order.token, units)


def ledger_rows(run: Run, order_id: str | None, entries: Sequence[Entry]) -> list[Row]:
    return [
        LedgerRow(
            run_id=run.id,
            number=number,
            order_id=order_id,
            kind=entry.kind,
            account=entry.account,
            token=entry.token,
            amount=entry.amount,
            checked=entry.checked,
        )
        for number, entry in enumerate(entries, run.book.rows + 1)
    ]


def fill_rows(
    run: Run,
    ticket: Ticket,
    trade: Trade,
    outcome: Outcome,
    entries: Sequence[Entry],
    label: TokenLabel,
    block: Block,
    time: datetime,
) -> list[Row]:
    """A fill with its wallet and its ledger rows, to be committed together."""
    reason = outcome.reason or outcome.unchecked_reason
    fill = FillRow(
        order_id=ticket.id,
        run_id=run.id,
        number=run.fills + 1,
        time=time,
        block=block.number,
        block_hash=block.hash,
        action=trade.side,
        token=trade.token,
        symbol=label.symbol,
        decimals=label.decimals,
        status=outcome.status,
        reason=reason and clean(reason, 400),
        checked=outcome.checked,
        venue=outcome.route.venue,
        route=outcome.route.to_json(),
        amount_in=outcome.amount_in,
        amount_out=outcome.amount_out,
        unmoved_out=outcome.unmoved_out,
        held_before=outcome.held_before,
        held_after=outcome.held_after,
        gas_used=outcome.gas_used,
        gas_wei=outcome.gas_wei,
        costs=dict(outcome.costs),
        flags=list(outcome.flags),
        transactions=[
            {"to": one.to, "data": one.data, "value_wei": str(one.value_wei)} for one in outcome.transactions
        ],
        request=dict(outcome.request),
        reply=dict(outcome.reply),
        wallet=outcome.wallet.to_json(),
    )
    return [fill, *ledger_rows(run, ticket.id, entries)]
