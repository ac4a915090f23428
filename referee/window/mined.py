"""A window with `fills: mined`: the order in which runs land, and how stored fills reach the chain."""

import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from chain.mined import MinedAmounts, send
from chain.sandbox import Sandbox
from chain.trades import transaction_from_json
from referee.clock import Clock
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


@asynccontextmanager
async def landing_turn(
    clock: Clock, seed: int, run_ids: Sequence[str], run_id: str, lands_at: datetime
) -> AsyncIterator[None]:
    """Waits for the run's place among those that land in one second, which the window's seed decides.

    Each place is an odd microsecond, and all other work is done at even ones. A virtual clock moves only
    when every task waits, so a run has the chain to itself while it lands.
    """
    order = list(run_ids)
    random.Random(derive_seed(seed, "landing", int(lands_at.timestamp()))).shuffle(order)
    wait = (2 * order.index(run_id) + 1 - lands_at.microsecond) % (2 * len(order))
    await clock.sleep_until(lands_at + wait * _MICROSECOND)
    yield
    await clock.sleep_until(lands_at + (wait + 1) * _MICROSECOND)
