"""The mined twin of a paper run: its stored orders, played again alone with `fills: mined`."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from canonical import Json
from harnesses import Answer, Setup
from referee.clock import Clock
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.networks import SANDBOX
from referee.plan import Plan, PlanEntry
from referee.store import tables
from referee.store.rows import first, select
from referee.store.run_turns import fill_figures
from referee.turns import TurnResult, Turns
from referee.window.again import played_again
from referee.window.setups import load_setup, setup_rows


@dataclass(frozen=True, slots=True)
class _Results:
    """What came of one run's orders."""

    opening: tables.OpeningRow
    fills: dict[str, tables.FillRow]
    endings: dict[str, tables.OrderEventRow]
    close: tables.MarkRow


@dataclass(frozen=True, slots=True)
class PaperRun:
    """A run as the public tables have it."""

    window: tables.WindowRow
    run: tables.RunRow
    setup: Setup
    turns: list[tables.TurnRow]
    orders: list[tables.OrderRow]
    results: _Results


def read_paper_run(connection: DuckDBPyConnection, run_id: str) -> PaperRun:
    """Raises InputError for a run that has no twin."""
    run = first(connection, tables.RunRow, run_id=run_id)
    if run is None:
        raise InputError(f"there is no run `{clean(run_id)}`; `referee window show WINDOW --json` lists runs")
    (window,) = select(connection, tables.WindowRow, window_id=run.window_id)
    closing = first(connection, tables.ClosingRow, window_id=run.window_id)
    if window.profile is not None:
        raise InputError(f"{run_id} was not played on a private sandbox, so its chain cannot be rebuilt")
    if Rules.model_validate(window.rules).fills == "mined":
        raise InputError(f"the fills of {run_id} were mined already")
    if closing is None or closing.state != "closed":
        raise InputError(f"window {run.window_id} has not been played to its close")
    turns = select(connection, tables.TurnRow, run_id=run_id)
    orders = select(connection, tables.OrderRow, run_id=run_id)
    setup = load_setup(connection, run.setup_id)
    return PaperRun(window, run, setup, turns, orders, _results(connection, run))


async def play_twin(paper: PaperRun, recording_path: Callable[[str], Path]) -> Json:
    """Paper beside mined. It takes a new sandbox and a store in memory, and asks no bot."""
    window = paper.window
    rules = Rules.model_validate(window.rules | {"fills": "mined", "research_time": 0})
    opens_at, entry = paper.results.opening.opens_at, PlanEntry(name=paper.run.name, setup=paper.setup)
    row = replace(window, clock="virtual", planned_at=opens_at, rules=rules.model_dump(mode="json"))
    plan = Plan(network=SANDBOX, entries=[entry], random_traders=0, rules=rules)
    rows = [paper.run, *setup_rows(paper.setup)]
    async with played_again(
        window, row, rows, plan, recording_path, lambda folder, clock: _StoredTurns(folder, paper, clock)
    ) as store:
        mined = await store.read(lambda connection: _results(connection, paper.run))
    return _side_by_side(paper, mined)


class _StoredTurns(Turns):
    """Gives each turn's stored orders, at the time when the bot gave them."""

    def __init__(self, workdir: Path, paper: PaperRun, clock: Clock) -> None:
        super().__init__(workdir, dotenvs=())
        self._paper, self._clock = paper, clock

    async def take(self, setup: Setup, turn: Json, **terms: Any) -> TurnResult:
        so_far = [one for one in self._paper.turns if one.turn <= turn["turn"]]
        orders = [one.request for one in self._paper.orders if one.turn == turn["turn"]]
        if orders:
            await self._clock.sleep_until(so_far[-1].time.replace(microsecond=0))
        shown = frozenset(address for one in so_far for address in one.shown or ())
        return TurnResult(Answer(status="answered", reply=json.dumps({"orders": orders})), shown=shown)


def _results(connection: DuckDBPyConnection, run: tables.RunRow) -> _Results:
    (opening,) = select(connection, tables.OpeningRow, window_id=run.window_id)
    (close,) = select(connection, tables.MarkRow, run_id=run.run_id, closing=True)
    fills = {one.order_id: one for one in select(connection, tables.FillRow, run_id=run.run_id)}
    endings = {one.order_id: one for one in select(connection, tables.OrderEventRow, run_id=run.run_id)}
    return _Results(opening, fills, endings, close)


def _side_by_side(paper: PaperRun, mined: _Results) -> Json:
    sides, stake_wei = {"paper": paper.results, "mined": mined}, paper.results.opening.stake_wei
    orders = [
        {"order": order.order_id, "action": order.action}
        | {name: _order(side, order.order_id) for name, side in sides.items()}
        for order in paper.orders
        if any(order.order_id in side.fills for side in sides.values())
    ]
    gains = {name: _gain_wei(side) for name, side in sides.items()}
    (on_paper, really), script = gains.values(), paper.window.market or {}
    return {
        "run": paper.run.run_id,
        "market_kind": paper.window.market_kind,
        "stake_wei": str(stake_wei),
        "aims_at_prices": any(one["do"] == "move_price" for one in script.get("actions", ())),
        "orders": orders,
        "scores": {name: None if wei is None else wei / stake_wei for name, wei in gains.items()},
        "lead_bp": None if on_paper is None or really is None else (on_paper - really) * 10_000 / stake_wei,
    }


def _gain_wei(side: _Results) -> int | None:
    return None if side.close.value_wei is None else side.close.value_wei - side.opening.stake_wei


def _order(side: _Results, order_id: str) -> Json:
    ending, fill = side.endings.get(order_id), side.fills.get(order_id)
    found: Json = {"status": ending.event if ending else "not sent", "reason": ending and ending.reason}
    if fill is None:
        return found
    return found | fill_figures(fill) | {"flags": fill.flags}
