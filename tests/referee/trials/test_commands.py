"""`referee trial` as a researcher uses it, with a model on loopback."""

import asyncio
import json
import re
from decimal import Decimal
from types import SimpleNamespace

import pytest

from referee.core.errors import InputError
from referee.home import Home
from referee.store import connect
from referee.store.published import published
from referee.trials import Scenario, load_scenario
from referee.trials.replay import read_stored_trial, replay
from referee.trials.sitting import least_played, sit_next
from reports.dataset import write_dataset
from reports.trials.board import trial_board
from tests.support.commands import referee, referee_json
from tests.support.docs import DOCS
from tests.support.providers import Fail, Say, serve_provider
from tests.support.trials import function_entry
from tests.support.windows import Functions, referee_with

MODEL = ["--harness", "trader", "--model", "openai:gpt-4o-mini"]


def dip(folder):
    """The scenario that the docs give as their example."""
    path = folder / "dip.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", (DOCS / "trials.md").read_text(), re.DOTALL)[1])
    return path


def buys_the_dip(asked):
    """Loses turn 1 to the step cap, then quotes and buys."""
    order = {"action": "buy", "token": asked.turn["tokens"][0]["address"], "eth": "0.02"}
    if asked.turn["turn"] == 1 or not asked.tool_replies:
        return Say(calls=[("quote", order)])
    return Say(calls=[("decide", {"orders": [order]})])


async def test_a_models_trial_is_scored_replayed_in_a_new_process_and_rebuilt_from_the_dataset(tmp_path):
    home, data, scenario = ["--home", tmp_path / "home"], tmp_path / "data", dip(tmp_path)
    async with serve_provider() as provider:
        provider.policy = buys_the_dip
        words = "trial", "run", scenario, *MODEL, "--replicates", 1, *home
        (run,) = (await asyncio.to_thread(referee_json, *words))["runs"]
        assert len(provider.requests) == 10 + 2
        assert "will fall at" in provider.requests[0].turn["brief"]
        provider.policy = lambda asked: Fail(401)
        (lost,) = (await asyncio.to_thread(referee_json, *words, code=1))["runs"]

    # gpt-4o-mini lists at $0.15 and $0.60 a million tokens.
    assert (run["tokens"], Decimal(run["compute_usd"])) == (12 * 1100, 12 * Decimal("0.00021"))
    assert (run["variant"], run["score"]["reward_percent"]) == (1, "100.0")
    assert (lost["variant"], lost["status"], lost["score"]) == (2, "outage", None)

    referee("dataset", "--out", data, *home)
    referee("verify", data)
    board = referee_json("trial", "board", "--dataset", data)
    with connect(Home(tmp_path / "home").store, read_only=True) as connection:
        assert trial_board(connection) == board
    (row,) = board["seasons"][0]["scenarios"][0]["rows"]
    assert (row["reward_percent"], row["outages"], len(row["sittings"])) == ("100.0", 1, 2)
    assert "Bought during the dip" in referee("trial", "show", run["run"], *home).stdout

    assert referee_json("trial", "replay", run["run"], "--dataset", data)["identical"]
    with connect(Home(tmp_path / "home").store) as connection:
        with pytest.raises(InputError, match="`outage`"):
            read_stored_trial(connection, lost["run"])
        connection.execute("UPDATE fills SET amount_out = amount_out + 1")
        altered = await replay(read_stored_trial(connection, run["run"]))
    assert altered.differences == [f"fills {run['run']}-t2-1: differs in amount_out"]

    forged = {"sha256": "0" * 64, "chain_id": 1, "first_block": 1, "last_block": 2}
    forged |= {"opens_at": "2026-01-05T00:00:00Z", "ends_at": "2026-01-05T01:00:00Z"}
    with connect(Home(tmp_path / "home").store) as connection:
        connection.execute("UPDATE windows SET recording = ?", [json.dumps(forged)])
    refused = referee("trial", "replay", run["run"], *home, code=2)
    assert "names a recording, which no trial is played on" in refused.stderr
    assert refused.stdout == ""

    del forged["opens_at"]
    with connect(Home(tmp_path / "home").store) as connection:
        connection.execute("UPDATE windows SET recording = ?", [json.dumps(forged)])
        with published(connection) as public:
            write_dataset(public, data, full=True)
    refused = referee("trial", "replay", run["run"], "--dataset", data, code=2)
    assert "holds rows that no referee writes (KeyError('opens_at'))" in refused.stderr


@pytest.mark.parametrize(
    ("played", "expected"),
    [([], 1), ([1, 2, 3], 4), ([1, 2, 3, 4, 5], 1), ([1, 2, 3, 4, 5, 1], 2), ([1, -2, 3], 2)],
)
def test_a_setup_gets_the_variant_that_it_has_played_least(played, expected):
    own = [
        SimpleNamespace(
            trial=SimpleNamespace(variant=abs(number)), status="outage" if number < 0 else "played"
        )
        for number in played
    ]
    assert least_played(own) == expected


async def test_a_sitting_that_was_cut_short_goes_on_and_a_changed_scenario_needs_a_new_version(tmp_path):
    scenario, entry, asked = load_scenario(str(dip(tmp_path))), function_entry("bot"), asyncio.Event()

    async def hangs(turn):
        asked.set()
        await asyncio.Event().wait()

    async with referee_with(tmp_path, Functions({"bot": hangs})) as host:
        cut = await sit_next(host, scenario, "s", 2, entry)
        await asyncio.wait_for(asked.wait(), 120)
    async with referee_with(tmp_path, Functions({"bot": lambda turn: {"orders": []}})) as host:
        sat = []
        for _ in range(3):
            sat.append(await sit_next(host, scenario, "s", 2, entry))
            await host.wait(sat[-1].window_id)
        changed = Scenario(json.loads(json.dumps(scenario.data).replace("will fall", "falls")), "dip.yaml")
        with pytest.raises(InputError, match="set its `version` to 2"):
            await sit_next(host, changed, "s", 2, entry)
    assert sat[0] == cut
    assert [(row.sitting, row.replicate, row.variant) for row in sat] == [(1, 1, 1), (1, 2, 1), (2, 1, 2)]
