"""`show`, refusals in result tables, ids, and `run --fail-fast`."""

import asyncio

import pytest

from referee.api.client import reading
from referee.api.operations import OPERATIONS
from referee.cli.fail_fast import until_bot_error
from referee.cli.results import print_window
from referee.cli.turn_text import print_run
from referee.core.errors import InputError, RefereeError
from referee.store.ids import find_run, find_window, find_window_or_run
from referee.store.overview import list_windows
from referee.store.run_turns import show_run
from referee.store.tables import FillRow
from tests.support.windows import Functions, market, plan_for, referee_with


def shown(played, name, turn=None):
    with reading(played.home) as connection:
        return show_run(connection, find_run(connection, name), turn)


def test_a_run_is_shown_with_its_orders_calls_and_profit(debugged):
    run = shown(debugged, "trader")
    first, second, third = run["by_turn"]
    assert [order["status"] for order in first["orders"] + second["orders"]] == ["filled"] * 4 + ["refused"]
    assert (first["orders"][0]["fill"]["wei"], third["orders"]) == (str(-(10**16)), [])
    (sale,) = (fill for fill in debugged.rows(FillRow, "trader") if fill.order_id.endswith("t2-1"))
    assert second["orders"][0]["fill"]["wei"] == str(sale.amount_out)
    assert "9 ETH is more than" in second["orders"][1]["reason"]
    assert len(second["tool_calls"]) == 7
    profit = sum(int(token["pnl_wei"]) for token in run["by_token"])
    assert profit == int(run["final_wei"]) - int(run["stake_wei"]) != 0
    with pytest.raises(InputError, match="has no turn 4; its turns are 1 to 3"):
        shown(debugged, "trader", 4)


def test_a_bots_output_cannot_pass_for_the_referees(debugged, capsys):
    print_run(shown(debugged, "garbled"))
    printed = capsys.readouterr().out
    assert "bot error (not_json)" in printed and "| Turn 9: decided" in printed
    assert "\x1b" not in printed and "\nTurn 9" not in printed


def test_the_result_counts_refusals_and_gives_the_first_reason(debugged, capsys):
    assert [run["refusals"] for run in debugged.result["runs"]] == [1, 3, 0, 0]
    print_window(debugged.result)
    printed = capsys.readouterr().out
    assert "refused: 3 orders refused, first in r2: 7 ETH is more than" in printed
    assert "trapped: a stop or take-profit could not sell, in r3." in printed


def test_a_stop_that_cannot_sell_says_so_once_to_the_bot_and_at_its_end(debugged):
    events = debugged.events("trapped")["t1-2"]
    assert [event.event for event in events] == ["accepted", "armed", "armed", "expired"]
    assert events[-1].reason.startswith("the window had closed; it could not sell")
    assert debugged.seen["trapped"][1]["results"][1]["reason"].startswith("it could not sell")
    assert [run["unsold_stops"] for run in debugged.result["runs"]] == [0, 0, 1, 0]


def test_every_printed_id_finds_its_run_and_its_window(debugged):
    window = debugged.window_id
    with reading(debugged.home) as connection:
        for given in ("r2", " R2 ", "last-r2", f"{window}-r2", f"{window}-r2-t1-1"):
            assert find_run(connection, given) == find_window_or_run(connection, given) == f"{window}-r2"
            assert find_window(connection, given) == window
        assert find_window(connection, "last") == find_window_or_run(connection, window) == window
        assert find_run(connection, "last", or_first=True) == f"{window}-r1"
        for find, given, message in (
            (find_run, "last", "has 4 runs; give one"),
            (find_run, "r5", "there is no run 'r5'"),
            (find_run, "w1-r1", "there is no run"),
            (find_run, "r" + "9" * 30, "there is no run"),
            (find_window_or_run, "trader", "there is no window or run"),
        ):
            with pytest.raises(InputError, match=message):
                find(connection, given)


async def test_fail_fast_stops_the_series_at_the_first_error_and_prints_it(tmp_path, capsys):
    async def bot(turn):
        if turn["turn"] > 2:
            await asyncio.Event().wait()
        return "oops" if turn["turn"] == 2 else {"orders": []}

    async with referee_with(tmp_path, Functions({"bot": bot})) as referee:

        async def operate(name, **arguments):
            return await OPERATIONS[name](referee, **arguments)

        row = await referee.start(plan_for({"bot": bot}, market(), turns=5, repeat={"times": 3}))
        with pytest.raises(RefereeError, match=f"{row.window_id}-r1 lost turn 2 .not_json."):
            await until_bot_error(operate, row.series_id, referee.idle(), as_json=False)
        windows = (await referee.store.read(list_windows))["windows"]
        assert {one["state"] for one in windows} == {"stopped"} and not referee.is_playing_series(
            row.series_id
        )
    assert "answer  | oops" in capsys.readouterr().out
