"""The tables of a run's trading: orders, their events, fills, the ledger and marks."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any, Literal, get_args

from canonical import Json
from prereg.causes import Cause
from referee.core.book import Account, Book, LedgerEntry
from referee.store.rows import EXACT, Row
from referee.store.tables.columns import OrderId, RunId, Time, TurnNumber


class OrderRow(Row, table="orders", key="run_id turn position"):
    """Each order of a stored decision, good or bad."""

    order_id: OrderId
    run_id: RunId
    turn: TurnNumber
    position: Annotated[int, "Its place in the decision, from 1."]
    action: Annotated[str | None, "Null if the order names no known action."]
    token: Annotated[str | None, "Null if the order names no valid address."]
    request: Annotated[Json, "The order as the bot gave it. Untrusted."]


class OrderEventRow(Row, table="order_events", key="run_id number"):
    """What happened to each order. Its last event is its status."""

    run_id: RunId
    number: Annotated[int, "Counts the run's events, from 1."]
    order_id: OrderId
    time: Time
    event: Annotated[
        str, "accepted, armed, triggered, sent, then filled, reverted, refused, outage, cancelled or expired."
    ]
    reason: Annotated[str | None, "Why, in words."] = None
    block: Annotated[int | None, "The block quoted, watched or landed on."] = None
    detail: Annotated[Json | None, "The quote and minimum output, trigger, or landing block."] = None
    cause: Annotated[
        Cause | None,
        f"Why the order ended without a fill: {', '.join(get_args(Cause))}. Null in format 1.",
    ] = None


class FillRow(Row, table="fills", key="order_id"):
    """An order's simulated transaction. The order's id is the idempotency key."""

    order_id: OrderId
    run_id: RunId
    number: Annotated[int, "Counts the run's fills, from 1."]
    time: Time
    block: Annotated[int, "The block that it was simulated on."]
    block_hash: Annotated[str, "Its hash."]
    action: Annotated[str, "buy or sell (whichever order led to it), open_position or close_position."]
    token: Annotated[str, "The token's address."]
    symbol: Annotated[str, "The token's symbol. Untrusted."]
    decimals: Annotated[int, "The token's decimals."]
    status: Annotated[Literal["filled", "reverted"], "filled or reverted."]
    reason: Annotated[str | None, "Why it reverted, or why it is unchecked."]
    checked: Annotated[bool, "The chain's own code gave these amounts."]
    venue: Annotated[str, "The route, in short."]
    route: Annotated[Json, "The route's pools, or its aggregator."]
    amount_in: Annotated[int, EXACT, "Wei for a buy or an opening, token units for a sale; else 0."]
    amount_out: Annotated[int, EXACT, "Token units bought or left over; wei for a sale or a closing."]
    unmoved_out: Annotated[int | None, EXACT, "`amount_out` without the run's earlier price impact."]
    held_before: Annotated[int, EXACT, "The wallet's token balance before."]
    held_after: Annotated[int, EXACT, "The wallet's token balance after."]
    gas_used: Annotated[int, "Gas, approvals included."]
    gas_wei: Annotated[int, EXACT, "What the gas cost, with the L1 data fee."]
    costs: Annotated[Json, "Fees, taxes and impact in wei, where known. Already in the amounts."]
    flags: Annotated[list[str], "What was unusual about the simulation."]
    transactions: Annotated[list[Any], "The transactions simulated."]
    request: Annotated[Json, "What the node was asked."]
    reply: Annotated[Json, "What it answered."]
    wallet: Annotated[Json, "The paper wallet afterwards."]
    position: Annotated[Json | None, "The position opened or closed, with its `name`."] = None


class LedgerRow(Row, table="ledger", key="run_id number"):
    """Each change to a book. A book is the fold of its rows."""

    run_id: RunId
    number: Annotated[int, "Counts the run's rows, from 1."]
    order_id: Annotated[str | None, "The fill's order; null for the deposit and for deals."]
    kind: Annotated[str, "deposit, gas, the fill's action, deal, swap (by a deal), or rebase (by the token)."]
    account: Annotated[Account, "cash, unchecked (proceeds), tokens or position."]
    token: Annotated[str | None, "The token held or traded."]
    amount: Annotated[int, EXACT, "Signed: wei, token units, or a position's liquidity."]
    checked: Annotated[bool, "Whether the fill was checked."]
    position: Annotated[str | None, "The position's name, in the position account."] = None

    @classmethod
    def adding(
        cls, run_id: str, book: Book, order_id: str | None, entries: Iterable[LedgerEntry]
    ) -> list[Row]:
        """The rows that add these entries to a run's book."""
        return [
            cls(run_id=run_id, number=number, order_id=order_id, **asdict(entry))
            for number, entry in enumerate(entries, book.rows + 1)
        ]


class MarkRow(Row, table="marks", key="run_id turn"):
    """A book's liquidation value at one block."""

    run_id: RunId
    turn: Annotated[int, "The turn that it comes before; for the closing mark, one past the last."]
    closing: Annotated[bool, "The run's final value."]
    time: Time
    block: Annotated[int | None, "Null if the node gave no block."]
    block_hash: Annotated[str | None, "Its hash."]
    ledger_rows: Annotated[int, "How many of the run's ledger rows the book held."]
    cash_wei: Annotated[int, EXACT, "Checked cash."]
    value_wei: Annotated[int | None, EXACT, "The headline: only what was checked. Null is unvalued."]
    every_fill_wei: Annotated[int | None, EXACT, "The second line: unchecked amounts too."]
    unmoved_wei: Annotated[int | None, EXACT, "The headline without own price impact; closing marks only."]
    holdings: Annotated[
        list[Any],
        "Each holding's or position's token, amount, value_wei, checked and note; counted_wei if capped.",
    ]
