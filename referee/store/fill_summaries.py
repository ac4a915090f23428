"""Reads a window's fills without their requests and wallets, which take most of a fill's memory."""

import json
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from canonical import Json
from referee.store.rows import OF_WINDOW


class FillSummary(NamedTuple):
    """Some columns of a fill that went through."""

    order_id: str
    run_id: str
    block: int
    action: str
    token: str
    amount_in: int
    amount_out: int
    gas_wei: int
    flags: list[str]
    route: Json
    position: Json | None


def fill_summaries(connection: DuckDBPyConnection, window_id: str) -> list[FillSummary]:
    """Each run's are in the order in which they were made."""
    query = f"""SELECT order_id, run_id, block, action, token, amount_in, amount_out, gas_wei, flags, route,
        position FROM fills WHERE {OF_WINDOW} AND status = 'filled' ORDER BY number"""
    found = connection.execute(query, [window_id]).fetchall()
    routes = {route: json.loads(route) for route in {row[-2] for row in found}}
    return [
        FillSummary(
            *(order_id, run_id, block, action, token),
            *(int(paid), int(got), int(gas_wei)),
            flags,
            routes[route],
            position and json.loads(position),
        )
        for order_id, run_id, block, action, token, paid, got, gas_wei, flags, route, position in found
    ]
