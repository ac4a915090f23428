"""A bot's processes end with its turn and keep to their limits, and an isolated bot sees only its files."""

import asyncio
import json
import os
import shutil
import subprocess

import psutil
import pytest

from referee.api.operator import hold, operator
from referee.core.errors import InputError
from referee.home import Home
from referee.turns.api import open_turns
from tests.harnesses.test_command import all_end, pids_in
from tests.support.turns import preflight, python_bot, serve_turns, take

TRIES = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
needs_bwrap = pytest.mark.skipif(
    not shutil.which("bwrap") or subprocess.run(TRIES, capture_output=True).returncode != 0,
    reason="needs a bubblewrap that may make namespaces",
)

LEAVES_A_DAEMON = """
if not os.fork():
    os.setsid()
    if pid := os.fork():
        open({path!r}, "w").write(str(pid))
        os._exit(0)
    time.sleep(120)
os.wait()
"""

LOOKS_AROUND = """
import urllib.request
def works(path, mode):
    try:
        with open(path, mode) as file:
            return mode == "w" or bool(file.read())
    except OSError:
        return False
turn = json.load(sys.stdin)
headers = {"Authorization": "Bearer " + os.environ["REFEREE_TOKEN"]}
request = urllib.request.Request(os.environ["REFEREE_TOOLS_URL"], headers=headers)
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
open("kept", "a").write("x")
print(json.dumps([[path for path in turn[mode] if works(path, mode)] for mode in "rw"]))
"""


async def test_a_process_that_left_the_session_is_gone_when_the_turn_ends(turns, tmp_path):
    bot = python_bot(LEAVES_A_DAEMON.format(path=str(tmp_path / "pid")) + "print('{}')")
    assert (await take(turns, bot)).answer.reply == "{}\n"
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_a_bot_ends_if_its_supervisor_is_killed(turns, tmp_path):
    source = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); os.kill(os.getppid(), 9)"
    assert (
        await take(turns, python_bot(f"time.sleep(0.3); {source}; time.sleep(120)"))
    ).answer.error == "crashed"
    await all_end(await pids_in(tmp_path / "pid"))


async def test_turns_share_a_launcher_whose_death_loses_no_turn(turns):
    async def launcher_of_a_turn(run):
        source = "print(open(f'/proc/{os.getppid()}/stat').read().split()[3])"
        return int((await take(turns, python_bot(source), run=run)).answer.reply)

    launcher = await launcher_of_a_turn("a")
    assert await launcher_of_a_turn("b") == launcher != os.getpid()
    assert psutil.Process(launcher).environ().keys() <= {"LC_CTYPE"}
    kills = python_bot(f"os.kill({launcher}, 9); time.sleep(0.2); print('{{}}')")
    assert (await take(turns, kills, run="c")).answer.reply == "{}\n"
    turns.release("c")
    launcher = await launcher_of_a_turn("b")
    turns.release("a")
    assert psutil.pid_exists(launcher)
    turns.release("b")
    assert not psutil.pid_exists(launcher)


async def test_a_bot_has_no_descriptor_but_its_three_streams(turns):
    source = "print([number for number in range(100) if os.path.exists(f'/proc/self/fd/{number}')])"
    answers = await asyncio.gather(*(take(turns, python_bot(source), run=run) for run in "abc"))
    assert {one.answer.reply for one in answers} == {"[0, 1, 2]\n"}


async def test_memory_counts_over_all_processes_and_files_have_a_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("REFEREE_BOT_MEMORY_MB", "60")
    monkeypatch.setenv("REFEREE_BOT_FILE_MB", "1")
    holds = "held = b'x' * 40_000_000\n"
    async with serve_turns(tmp_path) as turns:
        shared = (await take(turns, python_bot(holds + "os.fork(); time.sleep(0.4)"), run="a")).answer
        apart = (await take(turns, python_bot(f"os.fork()\n{holds}time.sleep(120)"), run="b")).answer
        writes = python_bot("", command=["sh", "-c", "head -c 2000000 /dev/zero > big"])
        written = (await take(turns, writes, run="c")).answer
    assert (shared.error, apart.error, written.error) == (None, "memory_limit", "file_limit")
    assert [file.stat().st_size for file in tmp_path.glob("*/files/big")] == [2**20]


@needs_bwrap
@pytest.mark.parametrize("inside_a_shown_folder", [False, True])
async def test_an_isolated_bot_sees_no_home_key_or_other_run(tmp_path, monkeypatch, inside_a_shown_folder):
    home, dotenv, notes = Home(tmp_path / "home"), tmp_path / ".env", tmp_path / "notes"
    home.path.mkdir()
    home.token()
    notes.write_text("notes")
    dotenv.write_text("A=1")
    bot = python_bot(LOOKS_AROUND)
    async with open_turns(home.scratch / "runs", [dotenv], home.path) as turns:
        await take(turns, bot, {"r": [], "w": []}, run="other")
        private = [home.path / "operator.token", dotenv, *home.scratch.glob("runs/*/files/kept")]
        read = [*map(str, private), f"/proc/{os.getpid()}/cmdline", str(notes), "kept"]
        turn = {"r": read, "w": [f"{notes}" if inside_a_shown_folder else "new", "../home/new"]}
        assert json.loads((await take(turns, bot, turn | {"w": []})).answer.reply) == [read, []]
        dotenv.write_text("REFEREE_ISOLATE=1\n" + f"REFEREE_ISOLATE_SHOW={tmp_path}" * inside_a_shown_folder)
        await preflight(turns, bot)
        answer = (await take(turns, bot, turn)).answer
    expected = [[str(notes), "kept"], ["../home/new"]] if inside_a_shown_folder else [["kept"], turn["w"]]
    assert answer.status == "answered" and json.loads(answer.reply) == expected, answer


@needs_bwrap
async def test_a_program_that_isolation_hides_is_named_before_the_window(turns, tmp_path, monkeypatch):
    monkeypatch.setenv("REFEREE_ISOLATE", "true")
    program = shutil.copy(shutil.which("true"), tmp_path)
    with pytest.raises(InputError, match=f"add {tmp_path} to REFEREE_ISOLATE_SHOW"):
        await preflight(turns, python_bot("", command=[program]))


@pytest.mark.parametrize(
    ("variables", "bwrap", "told"),
    [
        ({"REFEREE_ISOLATE": "1"}, None, "`bwrap` was not found"),
        ({"REFEREE_ISOLATE": "1"}, "#!/bin/sh\necho No permission >&2; exit 1", "No permission"),
        ({"REFEREE_ISOLATE": "maybe"}, None, "expected 1 or 0"),
        ({"REFEREE_BOT_MEMORY_MB": "2G"}, None, "whole number of megabytes"),
    ],
)
async def test_a_bot_that_cannot_be_confined_never_runs(turns, tmp_path, monkeypatch, variables, bwrap, told):
    for name, value in (variables | {"PATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    if bwrap:
        (tmp_path / "bwrap").write_text(bwrap)
        (tmp_path / "bwrap").chmod(0o700)
    bot = python_bot("print('ran')")
    with pytest.raises(InputError, match=told):
        await preflight(turns, bot)
    answer = (await take(turns, bot)).answer
    assert (answer.status, answer.reply) == ("provider_outage", "") and told in answer.message


async def test_a_command_that_isolates_does_not_hand_its_bots_to_a_daemon_that_does_not(
    tmp_path, monkeypatch
):
    async with hold(Home(tmp_path)) as daemon, operator(Home(tmp_path)) as (operate, _):
        monkeypatch.setattr(daemon.turns.environment, "reload", lambda: None)
        monkeypatch.setenv("REFEREE_ISOLATE", "1")
        with pytest.raises(InputError, match="does not isolate"):
            await operate("run", plan={})
