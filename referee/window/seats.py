"""A window's seats for entrants: how long they are offered, and how one is taken."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Literal

from duckdb import DuckDBPyConnection

from referee.core.hashing import derive_address
from referee.plan import Plan, PlanEntry
from referee.store import Store, queries
from referee.store.records import append_records
from referee.store.rows import Row, insert
from referee.store.tables import RunRow, WindowRow

JOINED = "run_joined"

_POLL_S = 0.25


class Seating:
    """How a window's seats stand in one view of the store."""

    def __init__(self, connection: DuckDBPyConnection, row: WindowRow, plan: Plan) -> None:
        assert plan.entrants is not None
        self.runs, taken, self.last_position, begun = queries.seat_counts(connection, row.window_id)
        self.seats: int = plan.entrants.seats
        self.left: int = self.seats - taken
        if plan.virtual:
            self.until = row.scheduled_at + plan.entrants.gather
        else:
            self.until = row.planned_at - plan.rules.research_time
        self.offered = not begun and datetime.now(UTC) < self.until


def with_time_to_gather(plan: Plan, opens_at: datetime, now: datetime) -> datetime:
    """On the wall clock, an opening that leaves entrants no time to join is put off."""
    if plan.entrants is None or plan.virtual or opens_at - plan.rules.research_time > now:
        return opens_at
    return now + plan.entrants.gather + plan.rules.research_time + timedelta(seconds=1)


async def gather(store: Store, row: WindowRow, plan: Plan) -> str | None:
    """Wait until nobody else can join. Returns why the window must be skipped, if it must."""
    if plan.entrants is None:
        return None
    while (seating := await store.read(Seating, row, plan)).offered and seating.left:
        await asyncio.sleep(_POLL_S)
    # A join that met the deadline may still be committing, and its run must not be left unplayed.
    await store.transact(lambda _: [])
    return None if (await store.read(Seating, row, plan)).runs else "no entrant joined"


async def take_seat(store: Store, row: WindowRow, plan: Plan, entry: PlanEntry) -> RunRow | None:
    """Add one run of a stored setup, with its record. None if no seat is to be had."""

    def write(connection: DuckDBPyConnection) -> list[Row]:
        seating = Seating(connection, row, plan)
        if not (seating.offered and seating.left):
            return []
        run = run_row(row, seating.last_position + 1, entry, 1, "bot")
        insert(connection, [run])
        body = {"runs": {run.run_id: run.setup_id}}
        return [run, *append_records(connection, [(JOINED, row.window_id, body)])]

    return next((one for one in await store.transact(write) if isinstance(one, RunRow)), None)


def run_row(
    row: WindowRow, position: int, entry: PlanEntry, copy: int, role: Literal["bot", "random"]
) -> RunRow:
    """The run at one of a window's positions, from which its id and its wallet follow."""
    return RunRow(
        run_id=f"{row.window_id}-r{position}",
        window_id=row.window_id,
        position=position,
        name=entry.name,
        role=role,
        copy=copy,
        setup_id=entry.setup.id,
        harness_sha256=entry.setup.harness.sha256,
        wallet=derive_address(row.seed, position),
        matrix=entry.matrix,
    )
