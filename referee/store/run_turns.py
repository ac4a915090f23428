"""One run, turn by turn: what the bot said and called, and what came of each order."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from duckdb import DuckDBPyConnection

from canonical import Json
from prereg import outcomes
from prereg.records import iso
from prereg.views import VIEWS
from referee.core.errors import InputError
from referee.store.rows import Row, select
from referee.store.tables import (
    FillRow,
    MarkRow,
    ModelCallRow,
    OrderEventRow,
    OrderRow,
    ToolCallRow,
    TurnRow,
    WakeRow,
)

_TABLES = (WakeRow, TurnRow, ModelCallRow, ToolCallRow, OrderRow, OrderEventRow, FillRow, MarkRow)
_PROFIT = ("spent_wei", "received_wei", "gas_wei", "held_wei", "pnl_wei")
_BY_TOKEN = f"""
SELECT token, symbol, {", ".join(f"{name}::VARCHAR" for name in _PROFIT)}
FROM ({VIEWS["token_pnl"]}) WHERE run_id = ? ORDER BY pnl_wei DESC, token
"""
_FIRST_ERROR = """
SELECT run_id, turn FROM turns JOIN runs USING (run_id) JOIN windows USING (window_id)
WHERE series_id = ? AND status = 'bot_error' ORDER BY repeat, turn, position LIMIT 1
"""


def show_run(connection: DuckDBPyConnection, run_id: str, turn: int | None = None) -> Json:
    """The run's result, its turns or one of them, and its profit by token at its latest mark."""
    (outcome,) = outcomes(connection, run_id=run_id)
    turns = describe_turns(row for kind in _TABLES for row in select(connection, kind, run_id=run_id))
    if turn is not None:
        known = f"its turns are {turns[0]['turn']} to {turns[-1]['turn']}" if turns else "it has none yet"
        if not (turns := [one for one in turns if one["turn"] == turn]):
            raise InputError(f"run {run_id} has no turn {turn}; {known}")
    tokens = connection.execute(_BY_TOKEN, [run_id]).fetchall()
    return outcome.to_json() | {
        "window": outcome.window.window_id,
        "by_turn": turns,
        "by_token": [dict(zip(("token", "symbol", *_PROFIT), row, strict=True)) for row in tokens],
    }


def first_bot_error(connection: DuckDBPyConnection, series_id: str) -> Json | None:
    """`show_run` of the earliest turn in a series that a bot lost by its own error."""
    found = connection.execute(_FIRST_ERROR, [series_id]).fetchall()
    return show_run(connection, *found[0]) if found else None


def describe_turns(rows: Iterable[Row]) -> list[Json]:
    """One run's rows, by turn. An order stands under the turn that gave it, whenever it ended."""
    of: dict[type[Row], dict[object, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        key = row.order_id if isinstance(row, OrderEventRow | FillRow) else getattr(row, "turn", None)
        of[type(row)][key].append(row)
    turns = []
    for number in sorted({one.turn for kind in (WakeRow, TurnRow) for (one,) in of[kind].values()}):
        wake, ended, mark = (next(iter(of[kind][number]), None) for kind in (WakeRow, TurnRow, MarkRow))
        said = ("error", "message", "plan", "reason", "notes", "reply", "log", "seconds", "forecasts_refused")
        turns.append(
            {
                "turn": number,
                "time": iso(next(one.time for one in (wake, ended) if one)),
                "status": ended.status if ended else "thinking",
                "value_wei": None if mark is None or mark.value_wei is None else str(mark.value_wei),
                **{name: getattr(ended, name, None) for name in said},
                "model_calls": [_model_call(call) for call in of[ModelCallRow][number]],
                "tool_calls": [
                    {"name": call.name, "arguments": call.arguments, "reply": call.reply}
                    for call in of[ToolCallRow][number]
                ],
                "orders": [
                    _order(order, of[OrderEventRow][order.order_id], of[FillRow][order.order_id])
                    for order in of[OrderRow][number]
                ],
            }
        )
    return turns


def _model_call(call: ModelCallRow) -> Json:
    return {
        "model": call.model_served or call.model_asked,
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cost_usd": None if call.cost_usd is None else f"{call.cost_usd.normalize():f}",
        "error": call.error,
    }


def _order(order: OrderRow, events: list[OrderEventRow], fills: list[FillRow]) -> Json:
    last = events[-1] if events else None
    return {
        "order": f"t{order.turn}-{order.position}",
        "request": order.request,
        "status": last and last.event,
        "reason": last and last.reason,
        "time": last and iso(last.time),
        "fill": fill_figures(fills[0]) | {"block": fills[0].block} if fills else None,
    }


def fill_figures(fill: FillRow) -> Json:
    """`wei` and `tokens` are what the book gained, so one of them is usually negative."""
    paid = fill.action in ("buy", "open_position")
    return {
        "token": fill.token,
        "symbol": fill.symbol,
        "decimals": fill.decimals,
        "venue": fill.venue,
        "checked": fill.checked,
        "wei": str(-fill.amount_in if paid else fill.amount_out),
        "tokens": str(fill.held_after - fill.held_before),
        "gas_wei": str(fill.gas_wei),
    }
