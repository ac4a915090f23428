"""Hashes of format 1 survive new fields and corrections."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from chain.sandbox import seeded_market
from harnesses import manifest
from prereg import registry
from prereg.registration import document_sha256
from prereg.stored_windows import market_digest
from referee import exam
from referee.core.errors import RefereeError
from referee.core.rules import Rules
from referee.plan import Plan, PlanEntry
from referee.registered import corrections, registrar
from referee.registered.lookup import report
from referee.registered.registrar import holding
from referee.store.tables import RecordRow
from referee.wiring import open_referee
from tests.support.registrations import registration
from tests.support.turns import shipped

ROOT = Path(__file__).parents[3]
DEFAULT_RULES = "0029c02963b9b26964a4555d48c55ebbcbb764cf7107ed91f6265bf73d5eb35e"
HARNESSES = {
    "claude-code": "14c349b0a49ed04f52becad76ce6e39032dc0b4d7b8e93cc846c86a79258c09c",
    "example": "8bd950022e688ef9e0afc92848e91f8b307e9e1d37cb89f127f480675c3e4ad2",
    "hold": "7fa1b78d625262be5ec54ae7ba9d6e5549666908e9d0afd576f3ea95c23b57d1",
    "minimal": "77f2e5258913af2f785d16b03be2fc84ddc435531ea7ba88d1eafa1e092151c3",
    "momentum": "c655e1a5fe76a20aef475a771d7b5d96ea766861890e6454ee6e438a582dc861",
    "random": "ec883bb876672b5c10a2227761b008fb6408dfd419fc13136bbf21578c47362f",
    "trader": "f7c003444bab19338f2d50b620e4474f2eb14442610cdc77e433782b5ff50582",
}


def test_documents_have_their_released_hashes():
    assert Rules().sha256 == DEFAULT_RULES
    classic = Rules.model_validate("classic").sha256
    assert classic == "c0777c155dab7913dd389e779920cfa944b8196baa5f80a8d6d15cd9e7376bef"
    market = market_digest(seeded_market(7, 3600).model_dump(mode="json"))
    assert market == "3743a9264109f54933bdbc8e4c602550fb8113fb517ec3bd91c6fd11b16db872"
    frozen = document_sha256(registration().to_json())
    assert frozen == "4c4afb4c5c49ed04f9e07edacd39e2176bd0b8ebc3a3a4cdd10795343e1245e9"


@pytest.mark.parametrize(("name", "sha256"), HARNESSES.items())
def test_a_shipped_harness_has_its_released_hash_unless_a_correction_changed_it(name, sha256):
    harness = shipped(name).harness
    assert sha256 in {harness.sha256, *corrections.earlier_hashes(harness)}


_AFTER_THE_UPGRADE = """
import json, pathlib, sys
from referee.api.client import reading
from referee.core.rules import Rules
from referee.home import Home
from referee.registered.lookup import known_tests, report
from referee.trials import load_scenario
with reading(Home(pathlib.Path(sys.argv[1]))) as connection:
    changes = [report(known)["file_changes"] for known in known_tests(connection)]
print(json.dumps([changes, load_scenario("errand").sha256, Rules().sha256, Rules(curfew=1).sha256]))
"""


def test_new_fields_with_harmless_defaults_pause_no_test_move_no_board_and_stop_no_trial(released):
    source = released.path / "upgraded"
    for package in ("referee", "chain"):
        shutil.copytree(ROOT / package, source / package)
    for file, before in {
        "referee/core/rules.py": "    must_trade: bool",
        "chain/profiles/__init__.py": "    chain_id: int",
        "chain/sandbox/script.py": "    seed: int",
    }.items():
        text = (source / file).read_text()
        assert before in text
        (source / file).write_text(text.replace(before, f"    curfew: int = 0\n{before}", 1))
    command = [sys.executable, "-c", _AFTER_THE_UPGRADE, released.home.path]
    changes, scenario, rules, used = json.loads(subprocess.check_output(command, cwd=source))
    assert changes == [[]] * 4
    assert scenario in (ROOT / "tests/referee/trials/versions.json").read_text()
    assert rules == DEFAULT_RULES != used  # Boards are divided by this hash.


async def test_a_correction_is_recorded_once_and_the_test_goes_on(released, monkeypatch):
    monkeypatch.setitem(manifest.REVISIONS, "model", manifest.REVISIONS["model"] + 1)
    monkeypatch.setattr(registrar, "CORRECTIONS", {"drafts": "A draft order is not filled."})
    test, bot = released.tests["seeded"], released.path / "lab/my-bot/bot.py"
    bot.write_text(bot.read_text() + "pass\n")
    async with open_referee(released.home) as referee:
        for _ in range(2):
            async with holding(referee, test) as known:
                verdict = report(known)
        assert len(await referee.store.select(RecordRow, "kind = 'correction'")) == 1

        # On a live network, the corrected harness sits the exam without being asked to.
        async def sit(host, plan):
            return {"result": "failed", "harness": "minimal", "model": "m", "message": "it sat again"}

        monkeypatch.setattr(exam, "sit", sit)
        entries = [PlanEntry(name="minimal", setup=shipped("minimal", "openai:gpt-4o-mini"))]
        with pytest.raises(RefereeError, match="it sat again"):
            await exam.admit(referee, Plan(network="robinhood", entries=entries, registration=test))
    (correction,) = verdict["corrections"]
    assert (correction["reason"], correction["windows_seen"]) == ("A draft order is not filled.", 2)
    assert correction["changes"][0].startswith("setups.minimal.harness_sha256 changed")
    assert (verdict["exploratory"], verdict["deviations"], verdict["faults"]) == (False, [], [])
    # The author's own edit is not taken on with it.
    assert verdict["file_changes"] and all("my-bot" in change for change in verdict["file_changes"])


async def test_a_record_that_changes_a_claim_is_a_deviation_whatever_it_is_called(released):
    test = released.tests["seeded"]
    body = {"author": "the referee", "reason": "r", "windows_seen": 2}
    body["registration"] = released.verdicts["seeded"]["registration"] | {"alpha": "10%"}
    async with open_referee(released.home) as referee:
        await referee.store.record(registry.CORRECTION, test, body)
        verdict = report(await registrar.look_up(referee, test))
    assert verdict["exploratory"] and verdict["deviations"][0]["affects"] == ["hypothesis"]
