"""Entrants in real windows: turns, decisions, exams, and what one key can do to another."""

import asyncio
import json
from decimal import Decimal

from chain.priority import Priority, current_urgency
from chain.rpc import Rpc
from harnesses.entrant import EntrantClient, Key, bridge
from referee.api.client import reading
from referee.entrants import registry
from referee.entrants.api.server import EntrantApi
from referee.home import Home
from referee.store.tables import FillRow, OrderRow, RunRow, TurnRow
from referee.trials.first_money.api import OneRunLobby
from referee.verify import verify
from referee.wiring import open_referee
from tests.support.entrants import DECLARATION, MODEL, buying, hosting, join, next_turn, play_out, problem
from tests.support.windows import market, plan_for


async def test_two_entrants_share_a_window_and_nothing_else(tmp_path):
    prices = {MODEL: {"input_usd_per_mtok": 2, "output_usd_per_mtok": 10}}
    async with hosting(tmp_path) as host:
        ada, bob, store = await host.client(), await host.client(), host.referee.store
        window = await host.window(seats=2, prices=prices)
        hers, his = await join(ada, window), await join(bob, window)
        found, _ = await next_turn(ada, hers), await next_turn(bob, his)
        turn, before = f"/runs/{hers}/turns/1", await host.rows()
        decision = buying(found) | {"usage": [{"input_tokens": 1000, "output_tokens": 100}]}

        for method, path, body in (
            ("GET", f"/runs/{hers}", None),
            ("GET", f"/runs/{hers}/turn", None),
            ("POST", f"{turn}/tools/book", {}),
            ("POST", f"{turn}/decision", decision),
            ("POST", f"{turn}/failure", {"message": "no"}),
            ("GET", f"/runs/{window}-r9", None),
        ):
            assert problem(await bob.request(method, path, body)) == (404, "unknown-run")
        for bad in (
            decision | {"cash_wei": "1"},
            decision | {"usage": {"prompt_tokens": 1}},
            {"orders": decision["orders"] * 6},
            '{"orders": [], "orders": []}',
            "",
        ):
            assert problem(await ada.request("POST", f"{turn}/decision", bad)) == (422, "bad-decision")
        early = await ada.request("POST", f"/runs/{hers}/turns/2/decision", decision)
        assert problem(early) == (409, "not-open")
        assert await host.rows() == before

        receipts = await asyncio.gather(*(ada.call("POST", f"{turn}/decision", decision) for _ in range(3)))
        respaced = await ada.request(
            "POST", f"{turn}/decision", json.dumps(decision, indent=1, sort_keys=True)
        )
        assert receipts == [respaced.body] * 3 and respaced.body["status"] == "decided"
        assert problem(await ada.request("POST", f"{turn}/decision", {"orders": []})) == (
            409,
            "already-answered",
        )
        assert problem(await ada.request("POST", f"{turn}/tools/book")) == (410, "late")

        await bob.call("POST", f"/runs/{his}/turns/1/failure", {"message": "my provider is down"})
        await next_turn(bob, his)
        await registry.retire(store, bob.key.id, "spam", "operator")
        told = (await next_turn(ada, hers))["turn"]["results"]
        result = await play_out(
            ada, hers, lambda _: {"orders": [], "notes": "\0", "usage": decision["usage"]}
        )
        lost = await bob.call("GET", f"/runs/{his}")
        (fill,) = await store.select(FillRow, "run_id = ?", hers)
        endings = [(row.status, row.error) for row in await store.select(TurnRow, "run_id = ?", his)]

    assert (result["status"], result["trades"], fill.amount_in) == ("finished", 1, 10**15)
    assert result["orders"] == told and told[0]["eth"] == "0.001"
    assert result["self_reported"] and Decimal(result["compute_usd"]) == 2 * Decimal("0.003")
    assert endings == [("bot_error", "gave_up"), ("bot_error", "retired")]
    assert (lost["status"], lost["compute_usd"], lost["final_wei"]) == (
        "disqualified",
        None,
        lost["stake_wei"],
    )
    with verify(tmp_path, reading) as (audit, _):
        assert not audit.failures


async def test_an_absent_entrant_loses_its_own_turn_and_a_late_decision_is_refused(tmp_path):
    async with hosting(tmp_path) as host:
        present, absent = await host.client(), await host.client()
        window = await host.window(seats=2, turns=1, rules={"turn_time": "3s"})
        played, missed = await join(present, window), await join(absent, window)
        late = buying(await next_turn(present, played))
        assert (await play_out(present, played))["trades"] == 1
        assert problem(await absent.request("POST", f"/runs/{missed}/turns/1/decision", late)) == (
            410,
            "late",
        )
        result = await absent.call("GET", f"/runs/{missed}")
        assert (result["status"], result["error_turns"], result["compute_usd"]) == ("disqualified", 1, None)
        assert len(await host.referee.store.select(OrderRow)) == 1


async def test_a_restart_keeps_a_stored_decision_and_does_not_blame_the_entrant(tmp_path):
    async with hosting(tmp_path) as host:
        client = await host.client()
        run = await join(client, await host.window(turns=3))
        decision, path = buying(await next_turn(client, run)), f"/runs/{run}/turns/1/decision"
        receipt = await client.call("POST", path, decision)
        assert (await next_turn(client, run))["number"] == 2
    async with hosting(tmp_path) as host:
        client = await host.client(client.key, bound=False)
        assert await client.call("POST", path, decision) == receipt
        assert problem(await client.request("POST", f"/runs/{run}/turns/2/decision", decision)) == (
            410,
            "late",
        )
        result = await play_out(client, run)
    assert (result["trades"], result["outage_turns"], result["error_turns"]) == (2, 1, 0)


async def test_tool_calls_are_counted_and_reach_the_node_behind_everything_else(tmp_path, monkeypatch):
    levels, call = [], Rpc.call

    def noted(self, *arguments, **options):
        levels.append(current_urgency().level)
        return call(self, *arguments, **options)

    async with hosting(tmp_path) as host:
        client = await host.client()
        run = await join(client, await host.window(turns=1))
        found, tools = await next_turn(client, run), f"/runs/{run}/turns/1/tools"
        order = buying(found)["orders"][0]
        monkeypatch.setattr(Rpc, "call", noted)
        replies = [(await client.call("POST", f"{tools}/quote", order))["reply"] for _ in range(11)]
        assert (
            "error"
            not in (await client.call("POST", f"{tools}/token_detail", {"token": order["token"]}))["reply"]
        )
        assert set(levels) == {Priority.TOOL}
        assert [reply.get("status") for reply in replies] == ["filled"] * 10 + [None]

        levels.clear()
        for _ in range(found["tool_calls"] - 11):
            await client.call("POST", f"{tools}/quote", order)
        assert levels == []
        receipt = await client.call("POST", f"/runs/{run}/turns/1/decision", buying(found))
        assert receipt["status"] == "bot_error" and "more than 30" in receipt["message"]


async def test_a_pass_is_one_keys_and_exams_are_rationed(tmp_path):
    async with hosting(tmp_path, exams_at_once=1, exams_per_key_per_day=1, exams_per_day=2) as host:
        ada, twin, third = [await host.client() for _ in range(3)]
        window = await host.window(seats=3, exam=True)
        exam, seat = f"/windows/{window}/exam", f"/windows/{window}/join"
        assert problem(await ada.request("POST", seat)) == (403, "exam-needed")
        sitting = await ada.call("POST", exam)
        assert await ada.call("POST", exam) == sitting
        assert problem(await twin.request("POST", exam)) == (429, "quota")
        assert (await play_out(ada, sitting["run"]))["exam"]["result"] == "passed"
        assert (await ada.call("POST", exam))["result"] == "passed"
        assert (await ada.request("POST", seat)).status == 200

        assert problem(await twin.request("POST", seat)) == (403, "exam-needed")
        failed = await play_out(twin, (await twin.call("POST", exam))["run"], lambda one: buying(one, "99"))
        assert (failed["exam"]["result"], failed["exam"]["cause"]) == ("failed", "order_refused")
        assert problem(await twin.request("POST", seat)) == (403, "exam-needed")
        assert "A key may sit 1" in (await twin.request("POST", exam)).body["detail"]
        assert "holds 2" in (await third.request("POST", exam)).body["detail"]

        assert [(plan.seed, plan.market) for plan in host.exams] == [(None, None)] * 2


async def test_an_exam_is_not_kept_waiting_twice(tmp_path):
    async with hosting(tmp_path) as host:
        client = await host.client()
        run = (await client.call("POST", f"/windows/{await host.window(exam=True)}/exam"))["run"]
        await next_turn(client, run)
        host.referee.turns.runners["remote"].open_turn(run).fail("timeout", "Five minutes passed.")
        assert await next_turn(client, run) is None
        assert (await client.call("GET", f"/runs/{run}"))["exam"]["cause"] == "timeout"


async def test_the_api_can_be_put_around_one_run_of_the_operators(tmp_path):
    async with open_referee(Home(tmp_path)) as referee:
        row = await referee.start(plan_for({"bot": None}, market(), turns=1), play=False)
        (run,) = await referee.store.select(RunRow)
        entrant_api = EntrantApi(OneRunLobby(referee.store, run))
        async with entrant_api.serving() as url, EntrantClient(url, Key()) as client:
            referee.turns.runners["command"] = entrant_api.entrant_turns.runner
            await referee.resume()
            bound = await bridge.send(
                client, bridge.Request(method="POST", path="/entrant", body=DECLARATION)
            )
            assert bound["status"] == 200
            (offer,) = (await client.call("GET", "/windows"))["windows"]
            assert (await play_out(client, await join(client, offer["window"])))["trades"] == 1
        await referee.wait(row.window_id)
        assert (await referee.store.read(registry.listing))["entrants"] == []
