"""A window with `fills: mined`: the order in which runs land, and how stored fills reach the chain."""

import math
import random
from collections.abc import Sequence
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from chain.mined import MinedAmounts, send
from chain.sandbox import Sandbox
from chain.trades import transaction_from_json
from referee.core.errors import RefereeError
from referee.core.hashing import derive_seed
from referee.store.rows import first, select
from referee.store.tables import FillRow, OpeningRow

_MICROSECOND = timedelta(microseconds=1)


class SentFills:
    """A window's stored fills, in the order in which they were mined."""

    def __init__(self, connection: DuckDBPyConnection, window_id: str) -> None:
        opening = first(connection, OpeningRow, window_id=window_id)
        self.stake_wei = opening.stake_wei if opening else 0
        self.fills = sorted(select(connection, FillRow, window_id=window_id), key=lambda fill: fill.block)

    async def send_to(self, sandbox: Sandbox) -> None:
        """Rebuild the window's chain, on a sandbox that has not passed the opening."""
        sandbox.stake_wei = self.stake_wei
        for fill in self.fills:
            await send_as_stored(sandbox, fill)


async def send_fill(sandbox: Sandbox, fill: FillRow) -> MinedAmounts:
    """Mine a fill's transactions at its time."""
    transactions = [transaction_from_json(one) for one in fill.transactions]
    return await send(sandbox, fill.wallet["address"], fill.token, transactions, int(fill.time.timestamp()))


def amounts_of(fill: FillRow) -> MinedAmounts:
    """What a fill says that its transactions did."""
    gained_wei = -fill.amount_in if fill.action in ("buy", "open_position") else fill.amount_out
    return MinedAmounts(gained_wei, fill.held_before, fill.held_after, fill.gas_used, fill.gas_wei)


async def send_as_stored(sandbox: Sandbox, fill: FillRow) -> None:
    """Raises RefereeError if the chain and the book would part."""
    if (mined := await send_fill(sandbox, fill)) != amounts_of(fill):
        raise RefereeError(f"fill {fill.order_id} is stored as {amounts_of(fill)}, and was mined as {mined}")


def landing_time(
    seed: int, run_ids: Sequence[str], run_id: str, opens_at: datetime, due: datetime
) -> datetime:
    """When a run's orders that are `due` land: at a whole second, and the run's place in it in microseconds.

    The seed decides the places anew for each second. All other work is done at whole seconds, and a virtual
    clock moves only when every task waits, so a run has the chain to itself while it lands.
    """
    second = math.ceil((due - opens_at - len(run_ids) * _MICROSECOND).total_seconds())
    order = list(run_ids)
    random.Random(derive_seed(seed, "landing", second)).shuffle(order)
    return opens_at + timedelta(seconds=second) + (order.index(run_id) + 1) * _MICROSECOND
