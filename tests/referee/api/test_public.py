"""A running referee's site, health, metrics and webhook."""

import asyncio
import hashlib
import hmac
import json
import shutil
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from referee import webhook
from referee.api import public as live
from referee.api import upkeep
from referee.api.operations import season
from referee.api.operator import hold
from referee.api.public import serve_site
from referee.core.errors import InputError
from referee.home import Home
from referee.http import listen
from referee.store.damage import damaged
from referee.store.tables import IncidentRow, RecordRow
from reports.site import build_site
from tests.support.record import SECRET_PLAN, audit_of, played
from tests.support.windows import Functions, buy, market, plan_for, script

__all__ = ["played"]


@asynccontextmanager
async def receiver(monkeypatch, answer):
    """A webhook on loopback. `answer` gives the status for each message, in its own time."""
    heard = []

    async def hear(request):
        body = await request.read()
        signed = "sha256=" + hmac.new(b"shared", body, hashlib.sha256).hexdigest()
        heard.append(json.loads(body) | {"signed": request.headers["X-Referee-Signature"] == signed})
        given = await answer(heard)
        return given if isinstance(given, web.Response) else web.Response(status=given)

    app = web.Application()
    app.router.add_post("/hook/private-key", hear)
    async with listen(app, "127.0.0.1", 0) as url:
        monkeypatch.setenv(webhook.URL_VARIABLE, f"{url}/hook/private-key")
        monkeypatch.setenv(webhook.SECRET_VARIABLE, "shared")
        monkeypatch.setattr(webhook, "PAUSES_S", (0, 0))
        monkeypatch.setattr(webhook, "TIMEOUT_S", 300)
        monkeypatch.setattr(webhook, "FLUSH_S", 60)
        yield heard


async def get(url):
    async with aiohttp.ClientSession() as session, session.get(url) as answer:
        return answer.status, await answer.read()


async def test_the_live_site_is_the_static_one_and_changes_nothing(played, tmp_path):
    home, static, saved = Home(tmp_path / "home"), tmp_path / "static", tmp_path / "saved"
    with played.public() as public:
        site = build_site(public, static, exports=100)
    home.path.mkdir()
    saved.mkdir()
    shutil.copy(played.path / "referee.duckdb", home.path)
    async with hold(home) as referee, serve_site(referee, "127.0.0.1", 0) as url:
        for path in site.files:
            assert await get(f"{url}/{path}") == (200, (static / path).read_bytes()), path
        for path in (static / "data").iterdir():
            (saved / path.name).write_bytes((await get(f"{url}/data/{path.name}"))[1])
        waiter = played.runs["waiter"]
        assert SECRET_PLAN.encode() not in (await get(f"{url}/runs/{waiter}.html"))[1]
        for path in (f"runs/{waiter}.json", "data/plans.parquet", "data/..%2F..%2Foperator.token", "metrics"):
            assert (await get(f"{url}/{path}"))[0] == 404
        assert b'href="./../index.html">The front page' in (await get(f"{url}/runs/mistyped.html"))[1]
        async with aiohttp.ClientSession() as session, session.post(f"{url}/operations/void") as answer:
            assert answer.status == 405
        await season(referee, "A new season", "2020-01-01", "2999-01-01")
        assert b"A new season" in (await get(f"{url}/"))[1]
        # The public's views must not stand in front of the referee's own reading.
        assert await referee.store.read(
            lambda c: c.execute("FROM fills WHERE run_id = ?", [waiter]).fetchall()
        )
    assert audit_of(saved).failures == []


async def test_a_crowd_that_follows_one_window_shares_the_making_of_its_page(tmp_path, monkeypatch):
    made, may_answer = [], asyncio.Event()

    async def ask(maker, job, path):
        made.append(path)
        await may_answer.wait()
        return b"%d" % len(made)

    monkeypatch.setattr(live._Maker, "ask", ask)
    site, request = live._LiveSite(Home(tmp_path)), SimpleNamespace(match_info={"path": "windows/w.html"})
    first = asyncio.create_task(site.answer(request))
    while not made:
        await asyncio.sleep(0.01)
    crowd = asyncio.gather(*(site.answer(request) for _ in range(2 * live.MOST_WAITING)))
    may_answer.set()
    # Nobody gets a page whose making began before they asked.
    assert ((await first).body, {answer.body for answer in await crowd}) == (b"1", {b"2"})


async def test_a_long_history_is_made_ahead_and_a_failed_backup_and_damage_show(
    played, tmp_path, monkeypatch
):
    monkeypatch.setattr(live, "FEW_RECORDS", 0)
    monkeypatch.setattr(upkeep, "FIRST_S", 0)
    home = Home(tmp_path / "home")
    home.path.mkdir()
    shutil.copy(played.path / "referee.duckdb", home.path)
    (tmp_path / "a file").touch()
    async with hold(home) as referee, serve_site(referee, "127.0.0.1", 0) as url, asyncio.timeout(300):
        referee.spawn(upkeep.back_up(referee, tmp_path / "a file", 3600))
        while not ((home.cache / "site/pages.made").exists() and referee.troubles):
            await asyncio.sleep(0.1)
        assert "is a file" in referee.troubles.pop("backup")
        await season(referee, "A new season", "2020-01-01", "2999-01-01")
        status, page = await get(f"{url}/")
        assert status == 200 and b"A new season" not in page  # The reader did not wait for the new board.
        damaged(home.store, "a block is damaged")
        status, health = await get(f"{url}/healthz")
        assert (status, json.loads(health)["store"]) == (503, "damaged")


async def test_a_hung_webhook_holds_up_no_window_and_then_gets_its_heads(tmp_path, monkeypatch):
    released = asyncio.Event()

    async def answer(heard):
        await released.wait()
        return 204

    bots = {"bot": script(t1=[buy(), buy("9")])}
    async with receiver(monkeypatch, answer) as heard, hold(Home(tmp_path)) as referee:
        referee.turns.runners["command"] = Functions(bots)
        row = await referee.start(plan_for(bots, market(), turns=2))
        await referee.wait(row.window_id)
        assert [message["event"] for message in heard] == ["window_opened"]
        released.set()
        head = (await referee.store.select(RecordRow))[-1]
        operator = referee.home.address.read_text()
        families = text_string_to_metric_families((await get(f"{operator}/metrics"))[1].decode())
        found = {
            (one.name, *sorted(one.labels.values())): one.value for all_ in families for one in all_.samples
        }
        healthy = await get(f"{operator}/healthz")
        referee.troubles[row.window_id] = "it failed, at a private path"
        failing = await get(f"{operator}/healthz")
    assert [message["event"] for message in heard] == ["window_opened", "no_control", "window_closed"]
    assert (heard[-1]["head"], heard[-1]["record"], heard[-1]["state"]) == (
        head.digest,
        head.number,
        "closed",
    )
    assert all(one["signed"] and one["sandbox"] and one["text"].startswith("[sandbox]") for one in heard)
    assert audit_of(tmp_path, head=heard[-1]["head"]).result == "anchored"

    assert found["referee_turns_total", "decided", "sandbox"] == found["referee_turn_seconds_count",] == 2
    assert found["referee_order_events_total", "filled", "sandbox"] == 1
    assert found["referee_order_events_total", "refused", "sandbox"] == 1
    assert (found["referee_windows_ended_total", "closed"], found["referee_windows_in_play",]) == (1, 0)
    assert (healthy[0], failing[0]) == (200, 503) and b"private" not in failing[1]


async def test_a_failed_message_is_tried_again_and_an_outage_is_told_once(tmp_path, monkeypatch, capsys):
    async def answer(heard):
        return {1: 503, 3: 404}.get(len(heard), 200)

    async with receiver(monkeypatch, answer) as heard, hold(Home(tmp_path)) as referee:
        await referee.store.record("freeze", "a-test", {})
        for number in (1, 2, 3):
            outage = {"time": datetime.now(UTC), "kind": "market_outage", "message": "0xheld"}
            await referee.store.append(IncidentRow(window_id="w", number=number, **outage))
    assert [message["event"] for message in heard] == ["freeze", "freeze", "outage"]
    assert "0xheld" not in json.dumps(heard) and "private-key" not in str(capsys.readouterr())


async def test_a_head_waits_for_retry_after_and_outlasts_failures_and_a_restart(tmp_path, monkeypatch):
    times, put_off = [], asyncio.Event()

    async def answer(heard):
        times.append(time.monotonic())
        if len(heard) == 6:
            put_off.set()
        waits = {1: "1", 6: "Fri, 01 Jan 2100 00:00:00 GMT"}
        if len(heard) in waits:
            return web.Response(status=429, headers={"Retry-After": waits[len(heard)]})
        return 503 if len(heard) < 5 else 200

    async with receiver(monkeypatch, answer) as heard:
        monkeypatch.setattr(webhook, "REST_S", 0)
        with monkeypatch.context() as patch:
            patch.setattr(webhook, "FLUSH_S", 0)
            async with hold(Home(tmp_path)) as referee:
                for name in "abc":
                    await referee.store.record("freeze", name, {})
                await put_off.wait()
        for _ in range(2):
            async with hold(Home(tmp_path)):
                pass
    assert "".join(message["test"] for message in heard) == "aaaaabbc"
    assert times[1] - times[0] >= 1


async def test_a_webhook_that_is_no_url_is_bad_input_and_is_not_echoed(tmp_path, monkeypatch):
    monkeypatch.setenv(webhook.URL_VARIABLE, "private-key")
    with pytest.raises(
        InputError, match=r"^REFEREE_WEBHOOK_URL is not an http or https URL; mend it or unset it$"
    ):
        async with hold(Home(tmp_path)):
            pass
