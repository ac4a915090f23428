"""Puts a window and its runs into the store and the record log, before anything is played."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection

from chain.sandbox import MarketScript, contracts
from chain.simulate.script import SIMULATION_VERSION
from harnesses import Setup
from prereg.markets import MarketKind
from referee.build import build
from referee.core.hashing import derive_seed, digest
from referee.core.rules_text import describe_rules
from referee.networks import SANDBOX, load_profile
from referee.plan import RANDOM_TRADER, Plan, PlanEntry
from referee.recordings import RecordingFile
from referee.store import Store
from referee.store.records import append_records
from referee.store.rows import Row, insert
from referee.store.tables import ClosingRow, OpeningRow, PlanRow, TrialRow, WindowRow
from referee.turns import load_harness
from referee.window.seats import run_row, with_time_to_gather
from referee.window.setups import distinct_rows

_PAUSE_AFTER_SKIP = timedelta(minutes=10)


async def schedule(
    store: Store, plan: Plan, planned_at: datetime | None = None, after: WindowRow | None = None
) -> WindowRow:
    """Store a plan's first window, or the one that follows `after`. No time means as soon as possible."""
    row = _window_row(plan, planned_at or plan.start, after)
    if plan.network == SANDBOX:
        row = replace(row, sandbox_version=await _sandbox_version(store, plan, after))
    random_trader = Setup(harness=load_harness(RANDOM_TRADER, Path()))
    traders = PlanEntry(name="random traders", setup=random_trader, copies=plan.random_traders)
    entries = [*plan.entries_of(row.repeat), traders]
    seats = [(entry, copy) for entry in entries for copy in range(1, entry.copies + 1)]
    runs = [
        run_row(row, position, entry, copy, "random" if entry is traders else "bot")
        for position, (entry, copy) in enumerate(seats, 1)
    ]
    body = {
        "network": row.network,
        "purpose": row.purpose,
        "registration": row.registration,
        "planned_at": row.planned_at.isoformat(),
        "rules_sha256": row.rules_sha256,
        "seed_sha256": digest([row.window_id, str(row.seed)]),
        "runs": {run.run_id: run.setup_id for run in runs},
    }
    rows: list[Row] = [row, *runs]
    if plan.trial:
        rows.append(TrialRow(window_id=row.window_id, **dict(plan.trial)))
    if after is None:
        rows.append(PlanRow(series_id=row.series_id, plan=plan.model_dump(mode="json")))

    def write(connection: DuckDBPyConnection) -> list[Row]:
        insert(connection, distinct_rows(entry.setup for entry in entries if entry.copies), if_absent=True)
        insert(connection, rows)
        return [*rows, *append_records(connection, [("window_scheduled", row.window_id, body)])]

    await store.transact(write)
    return row


def next_opening(
    plan: Plan, last: WindowRow, opening: OpeningRow | None, closing: ClosingRow | None, now: datetime
) -> datetime | None:
    """When the window after `last` opens; None if none is due to be scheduled yet."""
    times, every, rules = plan.repeat.times, plan.repeat.every, plan.rules
    if (times is not None and last.repeat + 1 >= times) or (closing and closing.state == "stopped"):
        return None
    opened = opening.opens_at if opening else last.planned_at
    if plan.virtual:
        return opened + (every or rules.duration + rules.research_time) if closing else None
    if every and (opening or closing):
        # Openings that passed while the referee was down are skipped, not played late.
        return opened + every * max((now - opened) // every + 1, 1)
    if closing and closing.state == "skipped":
        return now + rules.research_time + min(rules.duration, _PAUSE_AFTER_SKIP)
    return now if closing else None


def opens_when_ready(row: WindowRow) -> bool:
    """A window with no time of its own opens as soon as its research turns have ended."""
    return row.clock == "wall" and row.planned_at <= row.scheduled_at


async def _sandbox_version(store: Store, plan: Plan, after: WindowRow | None) -> int:
    """A series or a registered test stays on the contracts that it began with."""
    if plan.trial:
        # A trial's version does not cover the contracts, so its scores are comparable only on one set.
        return 1
    if plan.registration and not after:
        after = await store.first(WindowRow, registration=plan.registration)
    return (after.sandbox_version or 1) if after else contracts.VERSION


def _window_row(plan: Plan, planned_at: datetime | None, after: WindowRow | None) -> WindowRow:
    now, repeat = datetime.now(UTC), after.repeat + 1 if after else 0
    market = plan.market_of(repeat)
    recording = market if isinstance(market, RecordingFile) else None
    if recording and not plan.mask:
        planned_at = recording.opens_at
    planned_at = with_time_to_gather(plan, planned_at or now, now).replace(microsecond=0)
    window_id = f"w{planned_at:%y%m%d-%H%M}-{secrets.token_hex(3)}"
    seed = secrets.randbits(63) if plan.seed is None else plan.seed
    profile = None if plan.network == SANDBOX else load_profile(plan.network)
    sandbox = profile.sandbox if profile else True
    kind: MarketKind = recording.kind if recording else "invented" if sandbox else "live"
    return WindowRow(
        window_id=window_id,
        series_id=after.series_id if after else window_id,
        repeat=repeat,
        purpose=plan.purpose,
        registration=plan.registration,
        network=profile.name if profile else recording.network if recording else SANDBOX,
        sandbox=sandbox,
        profile=profile.public() if profile else None,
        market=market.model_dump(mode="json") if isinstance(market, MarketScript) else None,
        clock="virtual" if plan.virtual else "wall",
        # A seed is published at its window's close, so each window of a series gets a derived seed.
        seed=seed if plan.repeat.times == 1 else derive_seed(seed, "repeat", repeat),
        rules=plan.rules.model_dump(mode="json"),
        rules_sha256=plan.rules.sha256,
        rules_text=describe_rules(plan.rules),
        scheduled_at=now,
        planned_at=planned_at,
        referee_version=build().version,
        referee_commit=build().commit,
        referee_dirty=build().dirty,
        market_kind="shared" if plan.shared else kind,
        characters=[one.model_dump(mode="json") for one in plan.characters] or None,
        masked=plan.mask,
        simulation=SIMULATION_VERSION,
        recording=recording.public() if recording else None,
        generator=plan.generator if plan.seeded else None,
        planted_edge=plan.planted_edge.text if plan.planted_edge else None,
        sweep_markets=plan.windows if plan.is_sweep else None,
        sweep_held_out=plan.held_out if plan.is_sweep else None,
    )
