"""Binding, invitations, retirement and seats."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from harnesses import Harness, Manifest, Setup
from referee.core.errors import InputError
from referee.entrants import registry
from referee.home import Home
from referee.plan import PlanEntry, read_plan
from referee.store.tables import InvitationRow, RecordRow, RunRow, SetupRow
from referee.turns import load_harness
from referee.wiring import open_referee
from tests.support.entrants import DECLARATION, MODEL, hosting, join, problem
from tests.support.windows import plan_for


async def test_no_declaration_shares_a_setup_with_another_key_or_with_the_operator(tmp_path):
    trader = Setup(harness=load_harness("trader", tmp_path), model=MODEL)
    async with hosting(tmp_path) as host:
        window = await host.window(seats=3)
        for _ in range(2):
            await join(await host.client(name="trader", harness_sha256=trader.harness.sha256), window)
        runs, setups = await host.referee.store.select(RunRow), await host.referee.store.select(SetupRow)
    assert len({trader.id, *(run.setup_id for run in runs)}) == 3
    assert len({trader.harness.sha256, *(run.harness_sha256 for run in runs)}) == 3
    assert len({"trader", *(run.name for run in runs)}) == 3
    assert [setup.self_run for setup in setups] == [True, True]


async def test_a_key_keeps_its_model_and_may_change_its_harness_between_runs(tmp_path):
    async with hosting(tmp_path, declarations_per_day=2) as host:
        client = await host.client()

        async def declare(**changes):
            return await client.request("POST", "/entrant", DECLARATION | changes)

        before, first = await host.rows(), await declare()
        assert problem(await declare(model="openai:gpt-5")) == (409, "other-model")
        assert problem(await declare(model=None)) == (409, "other-model")
        for bad in ({"stake_wei": "1"}, {"tools": ["shell"]}, {"actions": ["mint"]}, {"name": "=1+1"}):
            assert problem(await declare(**bad)) == (400, "bad-request")
        assert await host.rows() == before
        assert (await declare(harness_sha256="1" * 64)).body["setup_id"] != first.body["setup_id"]
        assert problem(await declare(harness_sha256="2" * 64)) == (429, "quota")
        await join(client, await host.window(seats=2))
        assert problem(await declare()) == (409, "still-playing")


async def test_an_invitation_binds_one_key_once_and_is_never_stored(tmp_path):
    async with hosting(tmp_path, "invited") as host:
        store = host.referee.store
        code = (await registry.invite(store, "for Ada", timedelta(days=1)))["invitation"]
        lapsed = (await registry.invite(store, "", timedelta(days=-1)))["invitation"]
        clients = [await host.client(bound=False) for _ in range(3)]
        assert problem(await clients[0].request("GET", "/entrant")) == (403, "unbound")
        for wrong in (None, "inv-0", lapsed):
            reply = await clients[0].request("POST", "/entrant", DECLARATION | {"invitation": wrong})
            assert problem(reply) == (403, "invitation-needed")
        invited = DECLARATION | {"invitation": code}
        replies = await asyncio.gather(*(client.request("POST", "/entrant", invited) for client in clients))
        assert sorted(reply.status for reply in replies) == [200, 403, 403]
        listed = await store.read(registry.listing)
        assert ([one["note"] for one in listed["entrants"]], listed["invitations"]) == (["for Ada"], [])
        assert code not in repr([await store.select(kind) for kind in (InvitationRow, RecordRow)])
        assert not InvitationRow.public
    async with hosting(tmp_path, "invited") as host:
        reply = await (await host.client(bound=False)).request("POST", "/entrant", invited)
        assert problem(reply) == (403, "invitation-needed")


async def test_an_open_referee_binds_only_so_many_keys_a_day(tmp_path):
    async with hosting(tmp_path, keys_per_day=1) as host:
        await host.client()
        reply = await (await host.client(bound=False)).request("POST", "/entrant", DECLARATION)
        assert problem(reply) == (429, "quota") and reply.retry_after_s > 86_000


async def test_bindings_seats_and_retirements_survive_a_restart(tmp_path):
    async with hosting(tmp_path) as host:
        stays, leaves, expelled = [await host.client() for _ in range(3)]
        window = await host.window(seats=2)
        run = await join(stays, window)
        await leaves.call("POST", "/entrant/retire", {"reason": "done"})
        await registry.retire(host.referee.store, expelled.key.id[:12].upper(), "spam", "operator")
        with pytest.raises(InputError, match="names no one key"):
            await registry.retire(host.referee.store, "", "all of them", "operator")
    async with hosting(tmp_path) as host:
        assert await join(await host.client(stays.key, bound=False), window) == run
        for gone in (leaves, expelled):
            client = await host.client(gone.key, bound=False)
            assert (await client.call("GET", "/entrant"))["retired_at"]
            assert problem(await client.request("POST", f"/windows/{window}/join")) == (403, "retired")
            assert problem(await client.request("POST", "/entrant", DECLARATION)) == (403, "retired")


async def test_seats_are_capped_recorded_and_come_with_no_say_in_the_stake(tmp_path):
    async with hosting(tmp_path) as host:
        window = await host.window(seats=2, clock="wall", random_traders=1, rules={"research_time": "20m"})
        clients, path = [await host.client() for _ in range(4)], f"/windows/{window}/join"
        assert problem(await clients[0].request("POST", path, {"balance": "100"})) == (400, "bad-request")
        replies = await asyncio.gather(*(client.request("POST", path) for client in clients * 2))
        assert sorted(reply.status for reply in replies) == [200] * 4 + [409] * 4
        joined = await host.referee.store.select(RecordRow, "kind = 'run_joined'")
        assert [list(record.body["runs"]) for record in joined] == [[f"{window}-r2"], [f"{window}-r3"]]

        (offer,) = (await clients[0].call("GET", "/windows"))["windows"]
        join_by, opens_at = (datetime.fromisoformat(offer[key]) for key in ("join_by", "opens_at"))
        assert (offer["joinable"], offer["seats_left"], opens_at - join_by) == (
            False,
            0,
            timedelta(minutes=20),
        )
        assert timedelta(minutes=3) < join_by - datetime.now(UTC) <= timedelta(minutes=5, seconds=1)


async def test_only_a_window_that_offers_seats_can_be_seen_or_joined(tmp_path):
    async with hosting(tmp_path) as host:
        client, soon = await host.client(), datetime.now(UTC) + timedelta(hours=1)
        closed = (
            await host.referee.start(plan_for({}, random_traders=1, clock="wall", start=soon))
        ).window_id
        assert (await client.call("GET", "/windows"))["windows"] == []
        for method, action in (("GET", ""), ("POST", "/join"), ("POST", "/exam")):
            assert problem(await client.request(method, f"/windows/{closed}{action}")) == (
                404,
                "unknown-window",
            )

        with pytest.raises(InputError, match="no time to join"):
            await host.window(clock="wall", start=soon, rules={"research_time": "2h"})
        remote = Setup(harness=Harness.from_files(Manifest(name="absent", kind="remote"), {}))
        plan = plan_for({}, random_traders=1).model_copy(
            update={"entries": [PlanEntry(name="a", setup=remote)]}
        )
        with pytest.raises(InputError, match="joins by itself"):
            await host.referee.start(plan)


async def test_a_window_that_nobody_joins_is_skipped(tmp_path):
    async with hosting(tmp_path) as host:
        closing = await host.referee.wait(await host.window(gather="1s"))
        assert (closing.state, closing.reason) == ("skipped", "no entrant joined")


async def test_a_referee_is_closed_to_entrants_by_default(tmp_path):
    (file := tmp_path / "window.yaml").write_text("network: sandbox\nentrants: 4\n")
    async with open_referee(Home(tmp_path)) as referee:
        with pytest.raises(InputError, match="serve --entrants"):
            await referee.start(read_plan(file))
