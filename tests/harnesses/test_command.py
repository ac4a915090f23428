"""A command bot loses its turn and nothing else, and leaves nothing behind."""

import asyncio
import json
import sys
from decimal import Decimal

import psutil
import pytest

from harnesses import Harness, Manifest, Setup
from harnesses.kinds.process import run_process
from referee.core.errors import InputError
from tests.support.providers import KEY
from tests.support.turns import TOKEN, make_turn, preflight, python_bot, serve_turns, shipped, take

LEAVES_A_CHILD = """
import subprocess
child = subprocess.Popen(["sleep", "120"])
open({path!r}, "w").write(f"{{os.getpid()}} {{child.pid}}")
"""


async def pids_in(path):
    async with asyncio.timeout(60):
        while not (path.exists() and path.read_text()):
            await asyncio.sleep(0.02)
    return [int(pid) for pid in path.read_text().split()]


async def all_end(pids):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    async with asyncio.timeout(30):
        while any(map(alive, pids)):
            await asyncio.sleep(0.02)


async def test_the_example_plans_buys_and_sells(turns):
    async def reply(**changes):
        return json.loads((await take(turns, shipped("example"), make_turn(**changes))).answer.reply)

    assert (await reply(phase="research"))["plan"]
    assert (await reply())["orders"] == [{"action": "buy", "token": TOKEN, "eth": "0.007800"}]
    last = await reply(turns_left=0, book={"holdings": [{"token": TOKEN}]})
    assert last["orders"] == [{"action": "sell", "token": TOKEN, "amount": "all"}]


@pytest.mark.parametrize(
    ("source", "error", "told"),
    [
        ("1 / 0", "crashed", "exited with 1: ZeroDivisionError"),
        ("print('{\"orders\": []}'); sys.exit(3)", "crashed", "exited with 3"),
        ("sys.exit(75)", "crashed", "exited with 75"),
        ("os.kill(os.getpid(), 9)", "crashed", "signal 9"),
        ("while True: print('x' * 10_000)", "too_large", "1 MB"),
    ],
)
async def test_a_failure_is_a_bot_error_by_name(turns, source, error, told):
    answer = (await take(turns, python_bot(source))).answer
    assert (answer.status, answer.error) == ("bot_error", error)
    assert told in answer.message


async def test_nonsense_is_kept_for_the_referee_to_judge(turns):
    bot = python_bot("sys.stdout.buffer.write(b'\\xef\\xbb\\xbfhi \\xff'); sys.stderr.write('e' * 3_000_000)")
    answer = (await take(turns, bot, make_turn(notes="unread" * 100_000))).answer
    assert (answer.status, answer.reply, len(answer.log)) == ("answered", "hi \ufffd", 16_000)
    assert answer.model_calls == []


async def test_a_hung_bot_and_its_child_end_at_the_deadline(turns, tmp_path):
    bot = python_bot(
        LEAVES_A_CHILD.format(path=str(tmp_path / "pids")) + "time.sleep(120)", limits={"seconds": 3}
    )
    assert (await take(turns, bot, make_turn(notes="unread" * 100_000))).answer.error == "timeout"
    await all_end(await pids_in(tmp_path / "pids"))


async def test_a_child_that_holds_stdout_open_does_not_hold_up_the_turn(turns, tmp_path):
    bot = python_bot(LEAVES_A_CHILD.format(path=str(tmp_path / "pids")) + "print('{}')")
    answer = (await take(turns, bot, seconds=60)).answer
    assert (answer.status, answer.reply) == ("answered", "{}\n")
    await all_end(await pids_in(tmp_path / "pids"))


async def test_a_cancelled_turn_ends_its_bot(turns, tmp_path):
    bot = python_bot(LEAVES_A_CHILD.format(path=str(tmp_path / "pids")) + "time.sleep(120)")
    turn = asyncio.create_task(take(turns, bot))
    pids = await pids_in(tmp_path / "pids")
    turn.cancel()
    await asyncio.wait([turn])
    await all_end(pids)


@pytest.mark.parametrize(("command", "kept"), [(["cat"], None), (["head", "-c", "5"], 5)])
async def test_a_turn_larger_than_a_pipe_arrives_whole_and_need_not_be_read(tmp_path, command, kept):
    turn = bytes(range(256)) * 2000
    ended = await run_process(command, turn, folder=tmp_path, environment={}, seconds=60)
    assert (ended.end, ended.code, ended.stdout) == ("exited", 0, turn[:kept])


async def test_bots_end_when_the_referee_is_killed(tmp_path):
    bot = "import os, time" + LEAVES_A_CHILD.format(path=str(tmp_path / "pids")) + "time.sleep(120)"
    source = (
        "import asyncio, os, sys; from harnesses.kinds.process import run_process; asyncio.run(run_process("
        f"[sys.executable, '-c', {bot!r}], b'', folder='.', environment=os.environ, seconds=120))"
    )
    referee = await asyncio.create_subprocess_exec(sys.executable, "-c", source)
    try:
        pids = await pids_in(tmp_path / "pids")
    finally:
        referee.kill()
        await referee.wait()
    await all_end(pids)


async def test_each_run_has_its_own_copy_until_it_is_released(turns, tmp_path):
    bot = python_bot("open('count', 'a').write('x'); print(open('count').read())")
    replies = [(await take(turns, bot, run=run)).answer.reply for run in ("a", "a", "../b")]
    assert replies == ["x\n", "xx\n", "x\n"]
    turns.release("a")
    turns.release("../b")
    assert list((tmp_path / "work").iterdir()) == []


async def test_a_script_saved_on_windows_runs(turns):
    manifest = Manifest(name="sh", kind="command", command="./bot.sh 5")
    setup = Setup(harness=Harness.from_files(manifest, {"bot.sh": b"#!/bin/sh\r\necho $1\r\n"}))
    await preflight(turns, setup)
    assert (await take(turns, setup)).answer.reply == "5\n"


async def test_a_bot_sees_only_the_variables_it_asked_for_and_its_secrets_are_not_kept(
    provider, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_BOT_KEY", "own-secret-value")
    monkeypatch.setenv("UNRELATED", "x")
    source = "print(json.dumps({k: v if k == 'MY_BOT_KEY' else v[::-1] for k, v in os.environ.items()}))"
    async with serve_turns(tmp_path) as turns:
        seen = json.loads((await take(turns, python_bot(source, env=["MY_BOT_KEY"]))).answer.reply)
    assert seen["MY_BOT_KEY"] == "[redacted]"
    assert "UNRELATED" not in seen
    assert KEY[::-1] not in seen.values()
    assert seen["HOME"][::-1].startswith(str(tmp_path))


async def test_a_missing_program_is_found_before_the_window(turns):
    bot = python_bot("", command=["no-such-program"])
    with pytest.raises(InputError, match="'no-such-program' was not found"):
        await preflight(turns, bot)
    with pytest.raises(InputError, match=r"write it as \./bot\.py"):
        await preflight(turns, python_bot("", command=["bot.py"]))
    assert (await take(turns, bot)).answer.error == "crashed"


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"model": "gpt-4o-mini", "input_tokens": 1000, "output_tokens": 100}, Decimal("0.00021")),
        ([{"input_tokens": 1000, "output_tokens": 100}], Decimal("0.0035")),
        (None, None),
        ({"input_tokens": 1000}, None),
        ({"input_tokens": -5, "output_tokens": 1}, None),
        ({"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 90_000}, None),
    ],
)
async def test_reported_usage_is_priced_and_anything_else_is_unpriced(turns, usage, cost):
    bot = python_bot(f"print(json.dumps({{'orders': [], 'usage': {usage!r}}}))", model="openai:gpt-4o")
    (call,) = (await take(turns, bot)).answer.model_calls
    assert (call.cost_usd, call.self_reported) == (cost, True)


async def test_reported_usage_counts_against_the_cap(turns):
    usage = {"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 100}
    bot = python_bot(f"print(json.dumps({{'orders': [], 'usage': {usage!r}}}))")
    assert (await take(turns, bot, dollars=Decimal("0.003"))).answer.error == "dollar_cap"


async def test_a_bots_own_dotenv_library_does_not_find_the_operators_keys(turns, tmp_path):
    (tmp_path / ".env").write_text("OPERATORS=1")
    source = "import dotenv; dotenv.load_dotenv(); print('OPERATORS' in os.environ)"
    assert (
        await take(turns, python_bot(source, command=[sys.executable, "bot.py"]))
    ).answer.reply == "False\n"
