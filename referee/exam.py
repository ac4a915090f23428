"""The entrance exam: a window of three turns, its result, and the live windows that ask for a pass."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Protocol, cast

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import Setup, shipped_harnesses
from prereg.records import Record, iso, records, void_reasons
from prereg.registry import registered_tests
from referee.core.errors import InputError, RefereeError
from referee.core.replies import ExamNetwork, ExamSitting
from referee.core.rules import Rules
from referee.networks import SANDBOX, load_profile
from referee.plan import Plan, PlanEntry
from referee.store import Store, queries
from referee.store.records import append_records
from referee.store.rows import Row, select
from referee.store.tables import (
    ClosingRow,
    OrderEventRow,
    OrderRow,
    RunRow,
    ToolCallRow,
    TurnRow,
    ViewRow,
    WindowRow,
)
from referee.turns import ProviderDownError, load_harness
from referee.window.setups import load_setup

TURNS = 3
PASS_LASTS = timedelta(days=30)
TURN_TIME = Rules().turn_time


class ExamHost(Protocol):
    """What an exam needs of the daemon."""

    store: Store

    async def start(self, plan: Plan) -> WindowRow: ...

    async def wait(self, window_id: str) -> ClosingRow | None: ...


@dataclass(frozen=True, slots=True)
class ExamResult:
    """How a sitting went. An outage is `not_sat`, never `failed`."""

    result: Literal["passed", "failed", "not_sat"]
    turn: int | None = None
    cause: str | None = None
    message: str | None = None


def exam_plan(plan: Plan, entry: PlanEntry) -> Plan:
    """One entry's exam, on the plan's network and with its prices, provider limits and token filters.

    Not with its seed or market: that would show the bot, and the public, a window that is yet to open.
    """
    rules = Rules(
        duration=TURNS * TURN_TIME, wake_every=TURN_TIME, research_time=timedelta(0), tokens=plan.rules.tokens
    )
    return Plan(
        purpose="exam",
        network=plan.network,
        entries=[PlanEntry(name=entry.name, setup=entry.setup)],
        random_traders=0,
        rules=rules,
        prices=plan.prices,
        providers=plan.providers,
    )


async def sit(host: ExamHost, plan: Plan) -> ExamSitting:
    """Play an `exam_plan` and return the sitting. A wrong key or model raises InputError instead."""
    try:
        row = await host.start(plan)
    except ProviderDownError as error:
        setup = plan.entries[0].setup
        result = ExamResult("not_sat", cause="provider_outage", message=str(error))
        record = await host.store.record("exam", setup.id, _body(setup, _network(plan), None, result))
        return next(one for one in await host.store.read(sittings) if one["record"] == record.number)
    await host.wait(row.window_id)
    await record_results(host.store)
    return next(one for one in await host.store.read(sittings) if one["window"] == row.window_id)


async def record_results(store: Store) -> None:
    """Give each exam that has ended its one record, whoever began it."""

    def write(connection: DuckDBPyConnection) -> Sequence[Row]:
        recorded = {record.body["window"] for record in records(connection, ["exam"])}
        ended = queries.ended_exams(connection)
        return append_records(
            connection, [_entry(connection, row) for row in ended if row.window_id not in recorded]
        )

    await store.transact(write)


def sittings(connection: DuckDBPyConnection) -> list[ExamSitting]:
    """Every sitting, oldest first."""
    void = void_reasons(connection, "window") | void_reasons(connection, "run")

    def describe(record: Record) -> ExamSitting:
        body = record.body
        voided = body["window"] in void or body["run"] in void
        counts = body["result"] == "passed" and not voided
        expires_at = iso(datetime.fromisoformat(body["sat_at"]) + PASS_LASTS) if counts else None
        return cast(ExamSitting, body | {"record": record.number, "void": voided, "expires_at": expires_at})

    return [describe(record) for record in records(connection, ["exam"])]


async def admit(host: ExamHost, plan: Plan) -> None:
    """Raise unless every setup with a model holds a pass on this live network."""
    examined = {(one.setup.harness.sha256, one.setup.model): one for one in plan.entries if one.setup.model}
    if plan.purpose == "exam" or not examined or (network := _network(plan))["sandbox"]:
        return
    await record_results(host.store)
    known, now = await host.store.read(sittings), iso(datetime.now(UTC))
    corrected = await host.store.read(_corrected_harnesses, plan.registration)
    lapsed, problems = [], []
    for (harness_sha256, model), entry in examined.items():
        wanted = {**network, "harness_sha256": harness_sha256, "model": model}
        own = [one for one in known if wanted.items() <= one.items()]
        expires_at = max((one["expires_at"] for one in own if one["expires_at"]), default=None)
        if expires_at and expires_at > now:
            continue
        # A series or a test whose harness a correction has changed holds a pass under the earlier hash.
        earlier = [wanted | {"harness_sha256": old} for old in entry.setup.harness.earlier_hashes]
        passes = [
            one for one in known if one["expires_at"] and any(e.items() <= one.items() for e in earlier)
        ]
        if passes and plan.repeat.times != 1 and not any(one["result"] == "failed" for one in own):
            corrected.add(harness_sha256)
        if (expires_at and (plan.repeat.times != 1 or plan.registration)) or harness_sha256 in corrected:
            lapsed.append(entry)
        else:
            problems.append(_how_to_sit(entry.setup, plan, own, expires_at))
    if problems:
        raise InputError("\n".join(problems))
    for again in await asyncio.gather(*(sit(host, exam_plan(plan, entry)) for entry in lapsed)):
        if again["result"] != "passed":
            raise RefereeError(
                f"{again['harness']} with {again['model']}: its pass has lapsed, and the new exam was "
                f"{again['result'].replace('_', ' ')}: {again['message']}"
            )


def _corrected_harnesses(connection: DuckDBPyConnection, test_sha256: str | None) -> set[str]:
    """The harness hashes that corrections gave a registered test, unless one has failed its exam since."""
    tests = (
        [test for test in registered_tests(connection) if test.sha256 == test_sha256] if test_sha256 else []
    )
    changed = (change for test in tests for one in test.corrections for change in one.changes)
    failed = {one["harness_sha256"] for one in sittings(connection) if one["result"] == "failed"}
    return {change.after for change in changed if change.key.endswith(".harness_sha256")} - failed


def judge(connection: DuckDBPyConnection, run: RunRow, needs_tools: bool) -> ExamResult:
    """Judge a sitting from its stored rows. A bot's own error fails it, even if there was also an outage."""
    turns = {row.turn: row for row in select(connection, TurnRow, run_id=run.run_id)}
    # Only an order's first event is judged. Its later events depend on the market, not on the bot.
    events = select(connection, OrderEventRow, run_id=run.run_id)
    first = {event.order_id: event for event in reversed(events)}
    orders = select(connection, OrderRow, run_id=run.run_id)
    troubles = [
        _trouble(number, turns.get(number), [first.get(one.order_id) for one in orders if one.turn == number])
        for number in range(1, TURNS + 1)
    ]
    for result in ("failed", "not_sat"):
        for trouble in troubles:
            if trouble and trouble.result == result:
                return trouble

    replies = [call.reply for call in select(connection, ToolCallRow, run_id=run.run_id)]
    tools_down = any(reply.get("outage") for reply in replies)
    untooled = needs_tools and all("error" in reply for reply in replies)
    if untooled and not tools_down:
        return ExamResult(
            "failed", TURNS, "no_tool_use", "The harness has tools, and no call to one was answered."
        )
    traded = any(event.event == "accepted" for event in first.values())
    if tools_down and (untooled or not traded):
        return ExamResult("not_sat", None, "market_outage", "The tools could not reach the market.")
    if traded:
        return ExamResult("passed")
    if not any(view.body["tokens"] for view in select(connection, ViewRow, window_id=run.window_id)):
        return ExamResult("not_sat", None, "no_tokens", "The market offered no token to trade.")
    return ExamResult("failed", TURNS, "no_order", f"No order was accepted in {TURNS} turns.")


def _trouble(number: int, turn: TurnRow | None, judged: Sequence[OrderEventRow | None]) -> ExamResult | None:
    if turn is None:
        return ExamResult("not_sat", number, "unfinished", "The exam ended before this turn.")
    if turn.status == "bot_error":
        return ExamResult("failed", number, turn.error, turn.message)
    if turn.status != "decided":
        return ExamResult("not_sat", number, turn.status, turn.message)
    for position, event in enumerate(judged, 1):
        # Later orders may depend on one that an outage lost, so they are not held against the bot.
        if event is None or event.event == "outage":
            return ExamResult(
                "not_sat", number, "market_outage", event.reason if event else "An order was lost."
            )
        if event.event == "refused":
            return ExamResult("failed", number, "order_refused", f"Order {position}: {event.reason}")
    return None


def _entry(connection: DuckDBPyConnection, window: WindowRow) -> tuple[str, str, Json]:
    (run,) = select(connection, RunRow, window_id=window.window_id)
    (closing,) = select(connection, ClosingRow, window_id=window.window_id)
    setup = load_setup(connection, run.setup_id)
    result = judge(connection, run, needs_tools=bool(setup.harness.manifest.tools))
    if result.cause == "unfinished" and closing.reason:
        result = replace(result, message=f"The exam was {closing.state}: {closing.reason}")
    dated = {"window": window.window_id, "run": run.run_id, "sat_at": iso(window.scheduled_at)}
    return "exam", setup.id, _body(setup, network_of(window), dated, result)


def network_of(window: WindowRow) -> ExamNetwork:
    if window.profile is None:
        # A recording's window has its source's name, but its exams are sat on a private sandbox.
        return {"network": SANDBOX, "chain_id": None, "sandbox": True}
    return {"network": window.network, "chain_id": window.profile["chain_id"], "sandbox": window.sandbox}


def _body(setup: Setup, network: ExamNetwork, played: Json | None, result: ExamResult) -> Json:
    unplayed = {"window": None, "run": None, "sat_at": iso(datetime.now(UTC))}
    who = {"harness": setup.harness.name, "harness_sha256": setup.harness.sha256, "model": setup.model}
    return {**who, **network, **(played or unplayed), **asdict(result)}


def _network(plan: Plan) -> ExamNetwork:
    if plan.network == SANDBOX:
        return {"network": SANDBOX, "chain_id": None, "sandbox": True}
    profile = load_profile(plan.network)
    return {"network": profile.name, "chain_id": profile.chain_id, "sandbox": profile.sandbox}


def _how_to_sit(setup: Setup, plan: Plan, own: Sequence[ExamSitting], expired_at: str | None) -> str:
    harness = setup.harness
    if expired_at:
        why = f"its pass lapsed on {expired_at[:10]}"
    elif own:
        why = f"its last exam was {'voided' if own[-1]['void'] else own[-1]['result'].replace('_', ' ')}"
    else:
        why = f"it has not sat the exam on this network with this harness ({harness.sha256[:12]})"
    shipped = harness.name in shipped_harnesses() and load_harness(harness.name, Path()) == harness
    words = ["--harness", harness.name if shipped else "FOLDER", "--model", setup.model or "", "--network"]
    return (
        f"{harness.name} with {setup.model} needs a pass to play live, and {why}; "
        f"run `referee exam {shlex.join([*words, plan.network])}`, or `referee exam --window FILE`"
    )
