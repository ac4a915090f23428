"""The tables from which picks and forecasts are scored."""

from typing import Annotated, Any

from referee.store.rows import Row
from referee.store.tables.columns import RunId, Time


class SnapshotRow(Row, table="snapshots", key="run_id turn"):
    """A run's tokens once its setup's copies have all traded in a turn. It is stored before any quote."""

    run_id: RunId
    turn: Annotated[int, "The turn that it follows; at the close, one past the last."]
    closing: Annotated[bool, "It is at the closing block."]
    time: Time
    block: Annotated[int, "The block that is quoted. It is the same for all the copies."]
    block_hash: Annotated[str, "Its hash."]
    ledger_rows: Annotated[int, "How many of the run's ledger rows the book held."]
    holdings: Annotated[list[Any], "Each holding's token, amount and cost_wei."]


class SnapshotQuotesRow(Row, table="snapshot_quotes", key="run_id turn"):
    """A snapshot's quotes, stored with the setup's first copy. A snapshot that has none was dropped."""

    run_id: RunId
    turn: Annotated[int, "The snapshot's turn."]
    starts: Annotated[
        list[Any],
        "Sales that start an interval: token, listed, amount, proceeds_wei, the pool's price_wei and note. "
        "`word` is what the token stored for the amount, if different. Empty if there is nothing to score.",
    ]
    ends: Annotated[
        list[Any], "The balances of the last good snapshot's `starts`, after any rebase, sold again."
    ]
    stuck: Annotated[list[str], "Tokens that a copy holds unchecked, or that its own wallet cannot sell."]
