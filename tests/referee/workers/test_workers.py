"""Turns on worker processes, through a real Temporal server."""

import asyncio
import json
import os
from contextlib import ExitStack

import pytest

from referee.core.errors import InputError
from referee.workers import dispatch_to_workers
from tests.harnesses.test_command import LEAVES_A_CHILD, all_end, pids_in
from tests.support.commands import closed, referee, referee_json, running, until
from tests.support.temporal import PROGRAM, temporal_server
from tests.support.turns import TOKEN, preflight, python_bot, serve_turns, take
from tests.support.windows import market

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs Temporal's `temporal` command on PATH")

TOOL_USER = f"""
import urllib.request
request = urllib.request.Request(
    os.environ["REFEREE_TOOLS_URL"] + "/token_detail",
    json.dumps({{"token": "{TOKEN}"}}).encode(),
    {{"Authorization": "Bearer " + os.environ["REFEREE_TOKEN"]}},
)
reply = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request))
print(json.dumps({{"orders": [], "notes": reply["tool"] + " " + os.environ["BOT_KEY"]}}))
"""

# In turn 2 the first copy says which worker has it, and waits to be killed there.
PLAYER = """
import json, os, sys, time
turn = json.load(sys.stdin)
if turn["turn"] == 2:
    try:
        with open(os.environ["SIGNAL"], "x") as file:
            file.write(os.environ["WORKER"])
        time.sleep(100)
    except FileExistsError:
        pass
print(json.dumps({"orders": [{"action": "buy", "token": turn["tokens"][0]["address"], "eth": "0.001"}]}))
"""


@pytest.fixture(scope="module")
def address():
    with temporal_server() as found:
        yield found


def worker(address, home, *words, **variables):
    return running("worker", "--temporal", address, "--home", home, *words, env=os.environ | variables)


async def test_a_worker_uses_the_tools_keeps_its_keys_and_checks_the_hash(address, tmp_path):
    setup = python_bot(TOOL_USER, env=["BOT_KEY"])
    async with serve_turns(tmp_path) as turns, dispatch_to_workers(turns, address, "one", None):
        assert (await take(turns, setup, seconds=1)).answer.error == "no_worker"
        with worker(address, tmp_path, "--queue", "one", BOT_KEY="only-the-worker-knows"):
            taken = await take(turns, setup)
            assert json.loads(taken.answer.reply)["notes"] == "token_detail [redacted]"
            assert ([call.name for call in taken.tool_calls], taken.shown) == (["token_detail"], {TOKEN})

            slow = python_bot(LEAVES_A_CHILD.format(path=str(tmp_path / "pids")) + "time.sleep(120)")
            cancelled = asyncio.create_task(take(turns, slow))
            pids = await pids_in(tmp_path / "pids")
            cancelled.cancel()
            await all_end(pids)

            newer = setup.harness.model_dump() | {"revision": setup.harness.revision + 1}
            refused = (await take(turns, type(setup)(harness=newer))).answer
            assert (refused.status, refused.error) == ("provider_outage", "harness_refused")

            with pytest.raises(InputError, match=r"on a worker: .*'no-such-program' was not found"):
                await preflight(turns, python_bot("", command=["no-such-program"]))


def test_a_worker_killed_mid_turn_costs_that_turn_alone(address, tmp_path):
    (tmp_path / "bot").mkdir()
    (tmp_path / "bot/bot.py").write_text(PLAYER)
    (tmp_path / "bot/harness.yaml").write_text(
        "{name: bot, kind: command, command: [python3, bot.py], env: [SIGNAL, WORKER]}"
    )
    (tmp_path / "window.yaml").write_text(
        "{network: sandbox, duration: 3m, wake_every: 1m, seed: 1, random_traders: 0, market: market.json,"
        " bots: [{harness: ./bot, copies: 2}], rules: {research_time: 0}}"
    )
    (tmp_path / "market.json").write_text(market().model_dump_json())
    home, signal = ("--home", tmp_path / "home"), tmp_path / "signal"
    with ExitStack() as stack:
        stack.enter_context(running("serve", "--temporal", address, *home))
        workers = {
            name: stack.enter_context(
                worker(address, tmp_path / name, "--slots", 1, SIGNAL=str(signal), WORKER=name)
            )
            for name in "ab"
        }
        window = referee_json("window", "start", tmp_path / "window.yaml", *home)["window"]
        workers[until(lambda: signal.exists() and signal.read_text())].kill()
        result = closed(tmp_path / "home", window)
    turns = referee_json("sql", "SELECT turn, status, error FROM turns WHERE status != 'decided'", *home)
    assert turns == [{"turn": 2, "status": "provider_outage", "error": "worker_lost"}]
    assert sorted(run["trades"] for run in result["runs"]) == [2, 3]
    referee("verify", *home)
