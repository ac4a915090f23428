"""Registered tests played on the sandbox, by the command and by the daemon."""

import asyncio
import hashlib
import json

import pytest

from referee.core.errors import InputError
from referee.home import Home
from referee.registered.lookup import report
from referee.registered.registrar import abandon_test, freeze_test, look_up
from referee.registered.scheduler import advance, schedule_tests
from referee.store.tables import RecordRow, WindowRow
from referee.wiring import open_referee
from tests.support import commands
from tests.support.planted import LASTING, write_test


def test_a_planted_edge_is_supported_a_random_trader_is_not_and_an_edit_is_caught(tmp_path):
    def prereg(*words, code=0):
        return commands.referee("prereg", *words, "--home", "home", code=code, cwd=tmp_path)

    claims = [
        {"id": name, "question": "makes_money", "setup": name, "edge": "400%"} for name in ("seer", "random")
    ]
    write_test(
        tmp_path,
        bots=[{"harness": name, "copies": 2} for name in ("./seer", "random")],
        hypotheses=claims,
        **LASTING,
    )
    assert "seer makes money after compute" in prereg("check", "test.yaml").stdout
    test = prereg("freeze", "test.yaml").stdout.strip()

    bot = tmp_path / "seer/bot.py"
    original = bot.read_text()
    bot.write_text(original + "pass\n")
    assert "file_hashes.bot.py changed" in prereg("run", "test.yaml", code=1).stderr
    bot.write_text(original)

    verdict = json.loads(prereg("run", test[:8], "--json").stdout)
    seer, random = verdict["hypotheses"]
    assert (seer["status"], random["status"], verdict["faults"]) == ("supported", "not_shown", [])
    # 0.032 of the 1/30 ETH staked goes into a token that rises sixfold, less two 0.3% fees and impact.
    assert seer["scores"] == pytest.approx([0.96 * (6 * 0.997**2 - 1)] * 3, rel=0.02)
    words = prereg("verdict", "test.yaml").stdout
    assert words.startswith(
        "Not shown in full: 1 of 2 hypotheses is supported after 3 windows on the sandbox."
    )
    assert "Supported: seer makes money after compute, over 3 windows on the sandbox." in words


async def recorded(referee, kind, count=1):
    while len(await referee.store.select(RecordRow, "kind = ?", kind)) < count:
        await asyncio.sleep(0.02)


async def test_the_daemon_plays_a_frozen_test_and_resumes_it_after_a_restart(tmp_path):
    home = Home(tmp_path / "home")
    async with open_referee(home, keeps_going=True) as referee:
        referee.spawn(schedule_tests(referee))
        test = (await freeze_test(referee, str(write_test(tmp_path, windows=5, **LASTING))))["test"]
        await recorded(referee, "window_opened", 2)
    async with open_referee(home, keeps_going=True) as referee:
        with pytest.raises(InputError, match="unfinished"):
            await abandon_test(referee, test, "it looks bad")
        await referee.resume()
        referee.spawn(schedule_tests(referee))
        await recorded(referee, "test_ended")
        verdict = report(await look_up(referee, test))
        seeds = {row.seed for row in await referee.store.select(WindowRow)}
    played = verdict["windows"]["counted"]
    assert (verdict["status"], verdict["end_reason"]) == ("supported", "every primary hypothesis passed")
    digests = (hashlib.sha256(f"{verdict['secret']}:{n}".encode()).digest() for n in range(played))
    assert seeds == {int.from_bytes(digest[:8]) // 2 for digest in digests}


async def test_a_stopped_window_counts_as_a_total_loss(tmp_path):
    async with open_referee(Home(tmp_path / "home")) as referee:
        test = (await freeze_test(referee, str(write_test(tmp_path))))["test"]
        step = await advance(referee, test)
        await recorded(referee, "window_opened")
        await referee.stop(step.window, "it looks bad")
        verdict = await abandon_test(referee, test, "starting afresh")
        again = await freeze_test(referee, str(write_test(tmp_path, windows=5)))
    assert (verdict["status"], verdict["hypotheses"][0]["scores"]) == ("abandoned", [-1])
    assert again["exploratory"]
