"""A sweep as a whole: its size and cost, how far it has come, and the choice for its held-out markets."""

from decimal import Decimal

from duckdb import DuckDBPyConnection

from chain.sandbox import MarketScript
from prereg import windows
from prereg.stored_windows import market_digest
from referee.core.errors import InputError
from referee.core.hashing import derive_seed
from referee.core.replies import SweepSize
from referee.core.text import clean, counted, suggestion
from referee.plan import Plan, PlanEntry
from referee.store import queries
from referee.store.records import append_records
from referee.store.rows import Row, first
from referee.store.tables import PlanRow

CHOICE = "choice"


def size_of(plan: Plan) -> SweepSize:
    """What the sweep plays before any choice."""
    markets = plan.windows or 1
    paying = [entry for entry in plan.entries if entry.setup.uses_model]
    caps = [_most_for_a_run(plan, entry) for entry in paying]
    most = sum((cap or 0) * entry.copies for cap, entry in zip(caps, paying, strict=True)) * markets
    return {
        "setups": len(plan.entries),
        "markets": markets,
        "held_out": plan.held_out,
        "runs": plan.run_count * markets,
        "random_runs": plan.random_traders * markets,
        "model_turns": sum(entry.copies for entry in paying) * _turns(plan) * markets,
        "cap_usd": None if None in caps else f"{most:f}" if most else "0",
    }


def describe_size(size: SweepSize) -> str:
    text = f"{counted(size['setups'], 'setup')} on {counted(size['markets'], 'market')}: "
    text += f"{counted(size['runs'], 'run')}, {size['random_runs']:,} of them by random traders. "
    text += f"Held out: {counted(size['held_out'], 'more market')}. " * bool(size["held_out"])
    if not size["model_turns"]:
        return text + "No setup names a model, so there is no model bill."
    text += f"Models take {counted(size['model_turns'], 'turn')}. "
    if size["cap_usd"] is None:
        return text + "Their bill has no cap; `compute_cap_usd` under `rules` sets one for each run."
    return text + f"Their caps add up to ${Decimal(size['cap_usd']):,.2f}."


def stored_plan(connection: DuckDBPyConnection, series_id: str) -> Plan:
    """A series' plan, with the choice that has been made for it."""
    stored = first(connection, PlanRow, series_id=series_id)
    assert stored is not None
    choices = queries.records_of_kind(connection, CHOICE, subject=series_id)
    return Plan.from_json(stored.plan | {"chosen": choices[0].body["name"] if choices else None})


def record_choice(series_id: str, name: str, connection: DuckDBPyConnection) -> list[Row]:
    """Record which setup plays the held-out markets. Choosing the same one again records nothing."""
    plan = stored_plan(connection, series_id)
    if not plan.held_out:
        raise InputError(
            f"sweep {series_id} holds no market out; add `hold_out` to its file and run it again"
        )
    entries = {entry.name: entry for entry in plan.entries}
    if name not in entries:
        mend = suggestion(name, entries, "see `referee compare`")
        raise InputError(f"sweep {series_id} has no setup `{clean(name)}`; {mend}")
    if plan.chosen == name:
        return []
    if plan.chosen:
        raise InputError(f"the held-out markets are played once, and `{plan.chosen}` was chosen for them")
    scheduled, unfinished, stopped = queries.series_counts(connection, series_id)
    if stopped:
        raise InputError(f"sweep {series_id} was stopped, so its held-out markets are not played")
    if unfinished or scheduled != plan.windows:
        raise InputError(f"sweep {series_id} has not ended; `referee run` with its file takes it up")
    if seen := _window_on_a_held_out_market(connection, plan):
        raise InputError(
            f"window {seen} has played a held-out market already; sweep with a new `seed` or other `markets`"
        )
    body = {
        "name": name,
        "setup_id": entries[name].setup.id,
        "setups": len(entries),
        "held_out": plan.held_out,
    }
    return [*append_records(connection, [(CHOICE, series_id, body)])]


def _window_on_a_held_out_market(connection: DuckDBPyConnection, plan: Plan) -> str | None:
    assert plan.windows is not None
    names: set[int | str] = set()
    stretches = []
    for repeat in range(plan.windows, plan.windows + plan.held_out):
        if isinstance(market := plan.market_of(repeat), MarketScript):
            names.add(market_digest(market.model_dump(mode="json")))
        elif market:
            stretches.append((market.chain_id, market.opens_at, market.opens_at + plan.rules.duration))
        elif plan.seed is not None:
            names.add(derive_seed(plan.seed, "repeat", repeat))
    for window in windows(connection):
        if not (window.private and window.opens_at and window.closes_at):
            continue
        if recording := window.recording:
            start, end = recording.opens_at, recording.opens_at + (window.closes_at - window.opens_at)
            if any(
                chain == recording.chain_id and start < to and since < end for chain, since, to in stretches
            ):
                return window.window_id
        elif (window.market_sha256 or window.seed) in names:
            return window.window_id
    return None


def _turns(plan: Plan) -> int:
    return plan.rules.turns + bool(plan.rules.research_time)


def _most_for_a_run(plan: Plan, entry: PlanEntry) -> Decimal | None:
    a_turn = entry.setup.harness.manifest.limits.dollars
    caps = (plan.rules.compute_cap_usd, a_turn and a_turn * _turns(plan))
    return min((cap for cap in caps if cap is not None), default=None)
