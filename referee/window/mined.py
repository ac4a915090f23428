"""A window with `fills: mined`: the order in which runs land, and how stored rows reach the chain."""

import heapq
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from duckdb import DuckDBPyConnection

from chain.mined import MinedAmounts, send
from chain.mined.transfers import Balances, MinedTransfer, add_eth, send_transfer
from chain.sandbox import Sandbox
from chain.trades import transaction_from_json
from referee.core.deals import party_of
from referee.core.errors import RefereeError
from referee.core.hashing import derive_seed
from referee.store.rows import first, select
from referee.store.tables import DealEventRow, FillRow, OpeningRow, RunRow
from referee.window.shared.state import net_wei

_MICROSECOND = timedelta(microseconds=1)


class SentFills:
    """A window's stored fills and rounds of deals, in the order in which they were mined."""

    def __init__(self, connection: DuckDBPyConnection, window_id: str) -> None:
        opening = first(connection, OpeningRow, window_id=window_id)
        self.stake_wei = opening.stake_wei if opening else 0
        self.fills = sorted(select(connection, FillRow, window_id=window_id), key=lambda fill: fill.block)
        events = select(connection, DealEventRow, window_id=window_id)
        self.rounds = [list(own) for _, own in groupby(events, lambda event: event.turn)]
        runs = select(connection, RunRow, window_id=window_id)
        self.wallets = {party_of(run.position): run.wallet for run in runs}

    def in_order(self) -> Iterable[FillRow | list[DealEventRow]]:
        steps: list[Sequence[FillRow | list[DealEventRow]]] = [self.fills, self.rounds]
        return heapq.merge(*steps, key=lambda step: (step if isinstance(step, FillRow) else step[0]).time)

    async def send_to(self, sandbox: Sandbox) -> None:
        """Rebuild the window's chain, on a sandbox that has not passed the opening."""
        sandbox.stake_wei = self.stake_wei
        for step in self.in_order():
            if isinstance(step, FillRow):
                await send_as_stored(sandbox, step)
            else:
                await send_round(sandbox, step, self.wallets)


async def send_round(sandbox: Sandbox, events: Sequence[DealEventRow], wallets: Mapping[str, str]) -> None:
    """Make one round's swaps and payments on the chain. Raises RefereeError if it and a book would part."""
    for event in events:
        if moved := event.transfer:
            transfer = MinedTransfer(
                moved["token"], wallets[event.party], wallets[event.other or ""], int(moved["amount"])
            )
            stored = Balances(*(int(moved[key]) for key in Balances._fields))
            if (mined := await send_transfer(sandbox, transfer, int(event.time.timestamp()))) != stored:
                raise RefereeError(f"swap {event.offer_id} is stored as {stored}, and was mined as {mined}")
    if changes := {wallets[party]: wei for party, wei in net_wei(events).items() if party in wallets and wei}:
        await add_eth(sandbox, changes, int(events[0].time.timestamp()))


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
