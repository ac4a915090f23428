"""What was begun under an earlier revision of a harness goes on under the present one."""

import json

import pytest

from harnesses import manifest
from referee import exam
from referee import plan as plans
from referee.api import operations
from referee.core.errors import RefereeError
from referee.home import Home
from referee.registered.lookup import report
from referee.registered.registrar import freeze_test, holding
from referee.store.tables import ClosingRow, RunRow, WindowRow
from referee.wiring import open_referee
from tests.support.providers import Say, serve_provider
from tests.support.turns import shipped
from tests.support.windows import market

OPENAI = "openai:gpt-4o-mini"


def as_released(patch):
    patch.setitem(manifest.REVISIONS, "model", 1)
    patch.setattr(plans, "up_to_date", lambda setup: setup)


async def test_a_stored_series_skips_its_scheduled_window_and_goes_on_under_the_new_hash(
    tmp_path, monkeypatch
):
    (tmp_path / "market.yaml").write_text(market().model_dump_json())
    window = {
        "network": "sandbox",
        "market": "market.yaml",
        "random_traders": 0,
        "repeat": {"times": 2},
        "rules": {"duration": "10m", "research_time": 0},
        "bots": [{"harness": "minimal", "model": OPENAI, "copies": 1, "settings": {"temperature": "0.2"}}],
    }
    (tmp_path / "window.yaml").write_text(json.dumps(window))
    async with serve_provider() as provider, open_referee(Home(tmp_path / "home")) as referee:
        provider.policy = lambda asked: Say({"orders": []})
        with monkeypatch.context() as patch:
            as_released(patch)
            await referee.start(plans.read_plan(tmp_path / "window.yaml"), play=False)
        await referee.resume()
        await referee.idle()
        windows = sorted(await referee.store.select(WindowRow), key=lambda row: row.repeat)
        states = [(await referee.store.first(ClosingRow, window_id=one.window_id)).state for one in windows]
        run = await referee.store.first(RunRow, window_id=windows[1].window_id)
    assert (states, len(provider.requests)) == (["skipped", "closed"], 1)
    assert run.setup_id == shipped("minimal", OPENAI, temperature=0.2).id


async def test_a_setting_that_is_respelt_is_a_correction_and_pauses_no_test(released, monkeypatch):
    file = released.path / "lab/respelt.yaml"
    text = (released.path / "lab/seeded-test.yaml").read_text()
    file.write_text(text.replace(f"'{OPENAI}'", f'"{OPENAI}", settings: {{temperature: "0.2", seed: "1"}}'))
    async with serve_provider(), open_referee(released.home) as referee:
        with monkeypatch.context() as patch:
            as_released(patch)
            test = (await freeze_test(referee, str(file)))["test"]
        async with holding(referee, test) as known:
            verdict = report(known)
    (correction,) = verdict["corrections"]
    assert any("settings.temperature" in change for change in correction["changes"])
    assert (verdict["deviations"], verdict["file_changes"]) == ([], [])


async def test_a_void_says_when_it_compromises_a_test(released):
    async with open_referee(released.home) as referee:
        first, second = await referee.store.select(WindowRow, registration=released.tests["seeded"])
        assert (await operations.void(referee, first.window_id, "node fault"))["warning"] is None
        warning = (await operations.void(referee, second.window_id, "a bad day"))["warning"]
    assert f"{released.tests['seeded'][:12]} is compromised: window {second.window_id} is void" in warning


async def test_a_live_series_sits_the_exam_again_by_itself_and_a_single_window_does_not(
    released, monkeypatch
):
    async def sit(host, plan):
        return {"result": "failed", "harness": "minimal", "model": OPENAI, "message": "it sat again"}

    setup = shipped("minimal", OPENAI)
    plan = plans.Plan(network="robinhood", entries=[plans.PlanEntry(name="minimal", setup=setup)])
    async with open_referee(released.home) as referee:
        (passed,) = await referee.store.read(exam.sittings)
        earlier = {"harness_sha256": setup.harness.at_revision(1).sha256, "model": OPENAI}
        monkeypatch.setattr(exam, "sittings", lambda _: [passed | exam._network(plan) | earlier])
        monkeypatch.setattr(exam, "sit", sit)
        with pytest.raises(RefereeError, match="referee exam"):
            await exam.admit(referee, plan)
        with pytest.raises(RefereeError, match="it sat again"):
            await exam.admit(referee, plan.model_copy(update={"repeat": plans.Repeat(times=2)}))
