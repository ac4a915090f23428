"""Strangers, readers and lasting faults cost no turn and fill no disk."""

import asyncio
import logging
import socket
import threading
from contextlib import ExitStack

import aiohttp
import pytest
import structlog
from aiohttp import web

from chain.sandbox import SandboxError
from harnesses import Harness, Manifest, Setup
from referee import daemon, http, logs
from referee.api import operations
from referee.api.upkeep import report_to_systemd
from referee.home import Home
from referee.plan import PlanEntry
from referee.store import Store
from referee.store.tables import ClosingRow, TurnRow, WindowRow
from referee.trials import DEFAULT_TRIAL_SEASON, load_scenario
from referee.trials.sitting import trial_plan
from referee.wiring import open_referee
from tests.support.trials import function_entry
from tests.support.turns import serve_turns
from tests.support.windows import Functions, market, plan_for, referee_with


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def log_lines(monkeypatch, capsys):
    before = structlog.get_config()
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)
    logs.start_logging(verbose=True)
    yield lambda: capsys.readouterr().err.splitlines()
    structlog.configure(**before)


@pytest.fixture
async def connect():
    """Opens connections to a public port, on which `/known` identifies its caller."""

    async def answer(request):
        if request.path == "/known":
            http.identify(request, "someone")
        return web.Response(text="hello")

    async def open_one(url, first=b""):
        reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
        stack.callback(writer.close)
        writer.write(first)
        return reader, writer

    open_one.app = web.Application()
    open_one.app.router.add_get("/{path:.*}", answer)
    with ExitStack() as stack:
        yield open_one


async def test_silent_connections_are_capped_and_displace_nobody_who_is_known(connect, monkeypatch):
    monkeypatch.setattr(http, "MOST_CONNECTIONS", 20)
    request = b"GET /known HTTP/1.1\r\nHost: x\r\n\r\n"
    async with http.listen(connect.app, http.LOOPBACK, 0, public=True) as url, asyncio.timeout(60):
        known, writer = await connect(url, request)
        await known.readuntil(b"hello")
        silent = [(await connect(url))[0] for _ in range(100)]
        newcomer, _ = await connect(url, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        await newcomer.readuntil(b"hello")
        writer.write(request)
        await known.readuntil(b"hello")
        # A few connections are accepted together, before any of them is counted.
        await eventually(lambda: sum(not one.at_eof() for one in silent) <= 36)


async def test_slow_headers_time_out_and_malformed_requests_are_not_logged(connect, monkeypatch, caplog):
    monkeypatch.setattr(http, "HEADERS_S", 0.2)
    async with http.listen(connect.app, http.LOOPBACK, 0, public=True) as url, asyncio.timeout(60):
        slow, writer = await connect(url, b"GET / HTTP/1.1\r\n")
        while not (slow.at_eof() or slow.exception()):
            writer.write(b"a")
            await asyncio.sleep(0.05)
        for junk in (b"GET / HTTP/1.1\r\n\x00\r\n\r\n", b"GET /" + b"a" * 10_000 + b" HTTP/1.1\r\n\r\n"):
            assert b" 400 " in await (await connect(url, junk))[0].readline()
    assert caplog.records == []


def test_a_repeated_warning_is_counted_and_hides_no_other(log_lines, monkeypatch):
    for number in range(1000):
        structlog.get_logger().warning("again", number=number, said="x" * 50_000)
        logging.lastResort.handle(logging.makeLogRecord({"name": "asyncio", "msg": f"failure {number}"}))
    structlog.get_logger().error("another")
    lines = log_lines()
    assert (len(lines), "another" in lines[-1]) == (41, True) and max(map(len, lines)) < 8100
    monkeypatch.setattr(logs.time, "monotonic", lambda: 1e12)
    structlog.get_logger().warning("again")
    assert "left_out_before=980" in log_lines()[0]


async def test_stuck_readers_hold_up_no_window_and_no_entrant(tmp_path, monkeypatch):
    free, bots = threading.Event(), {"bot": lambda turn: {"orders": []}}
    monkeypatch.setitem(operations.QUERIES, "stuck", lambda connection: free.wait(100))
    async with referee_with(tmp_path, Functions(bots)) as referee:
        readers = asyncio.gather(*(operations.query(referee, "stuck", {}) for _ in range(40)))
        try:
            row = await referee.start(plan_for(bots, market(), turns=1))
            assert (await referee.wait(row.window_id)).state == "closed"
            assert await referee.store.read_for("entrants", lambda connection: True)
        finally:
            free.set()
        assert all(one["answer"] for one in await readers)


async def test_a_series_pauses_while_its_bots_program_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(daemon, "RETRY_S", (0.01, 0.01))
    program, source = tmp_path / "bot", "#!/bin/sh\nrm $0; echo '{\"orders\": []}'"

    def install():
        program.write_text(source)
        program.chmod(0o700)

    install()
    harness = Harness.from_files(Manifest(name="bot", kind="command", command=[str(program)]), {})
    entries = [PlanEntry(name="bot", setup=Setup(harness=harness))]
    plan = plan_for({"bot": None}, market(), turns=1, repeat={}).model_copy(update={"entries": entries})
    async with open_referee(Home(tmp_path / "home"), keeps_going=True) as referee:
        await referee.start(plan)
        await eventually(lambda: referee.troubles)
        await asyncio.sleep(0.2)
        ((paused, why),) = referee.troubles.items()
        assert "paused" in why and "was not found" in why
        assert len(await referee.store.select(WindowRow)) == 2
        install()
        await referee.wait(paused)
        assert [row.state for row in await referee.store.select(ClosingRow)] == ["closed"] * 2


async def test_a_sandbox_that_cannot_start_gives_its_message_and_no_traceback(
    tmp_path, monkeypatch, log_lines
):
    def fail(*_, **__):
        raise SandboxError("npm was not found")

    monkeypatch.setattr(daemon, "sandbox_access", fail)
    async with open_referee(Home(tmp_path)) as referee:
        await referee.start(plan_for({}, market(), random_traders=1))
        await referee.idle()
    (line,) = log_lines()
    assert "npm was not found" in line


async def test_a_restart_during_first_money_is_the_referees_outage(tmp_path):
    working = asyncio.Event()

    async def bot(turn):
        working.set()
        await asyncio.Event().wait()

    plan = trial_plan(load_scenario("first-money").variant(DEFAULT_TRIAL_SEASON, 1), [function_entry("bot")])
    async with referee_with(tmp_path, Functions({"bot": bot})) as referee:
        await referee.start(plan)
        await working.wait()
    async with referee_with(tmp_path, Functions({"bot": bot})) as referee:
        await referee.resume()
        await referee.idle()
        turns = await referee.store.select(TurnRow)
    assert len(turns) > 2 and {(turn.status, turn.error) for turn in turns} == {("referee_outage", "cut_off")}


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://a.example", 403),
        ("http://localhost.example", 403),
        ("null", 403),
        ("http://localhost:6", 401),
    ],
)
async def test_the_tools_refuse_a_page_of_another_site(tmp_path, origin, status):
    async with serve_turns(tmp_path) as turns, aiohttp.ClientSession() as session:
        assert (await session.post(f"{turns.tools_url}/mcp", headers={"Origin": origin})).status == status


async def test_the_watchdog_is_fed_only_while_the_writer_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    monkeypatch.setenv("WATCHDOG_USEC", "40000")
    store, stuck, free, loop = Store(), threading.Event(), threading.Event(), asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.setblocking(False)
        writing = asyncio.create_task(store.transact(lambda _: stuck.set() or [] * free.wait(60)))
        await eventually(stuck.is_set)
        reporting = asyncio.create_task(report_to_systemd(store))
        assert await loop.sock_recv(systemd, 99) == b"READY=1"
        await asyncio.sleep(0.2)
        with pytest.raises(BlockingIOError):
            systemd.recv(99)
        free.set()
        assert [await loop.sock_recv(systemd, 99) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        reporting.cancel()
    await writing
    await store.close()
