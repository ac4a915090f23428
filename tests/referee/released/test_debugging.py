"""A released home's runs can be shown, and their turns asked again."""

import pytest

from referee.api.client import reading
from referee.store.rows import select
from referee.store.run_turns import show_run
from referee.store.tables import FillRow, MarkRow
from referee.turn_again import ask_again, read_turn


async def test_a_released_run_is_shown_and_its_bot_decides_a_turn_as_it_did(released):
    with reading(released.home) as connection:
        closed = {mark.run_id for mark in select(connection, MarkRow, closing=True)}
        fill = next(one for one in select(connection, FillRow, action="sell") if one.run_id in closed)
        run, number = show_run(connection, fill.run_id), int(fill.order_id.split("-")[-2][1:])
        stored = read_turn(connection, fill.run_id, number)
    assert sum(int(one["pnl_wei"]) for one in run["by_token"]) == int(run["final_wei"]) - int(
        run["stake_wei"]
    )
    (before,) = (turn for turn in run["by_turn"] if turn["turn"] == number)
    again = await ask_again(stored, stored.setup, released.home)
    (then,), (now,) = before["orders"], again["turn"]["orders"]
    assert (now["request"], now["fill"]["tokens"]) == (then["request"], then["fill"]["tokens"])
    # The sale is simulated by today's code, which models a run's own price impact differently.
    assert int(now["fill"]["wei"]) == pytest.approx(int(then["fill"]["wei"]), rel=1e-5)
