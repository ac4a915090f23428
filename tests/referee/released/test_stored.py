"""A home, an export and a dataset of format 1 open whole, and play on."""

import json
from copy import copy
from pathlib import Path

import duckdb
import pytest

from prereg import outcomes
from referee import exam
from referee.api import operations
from referee.api.client import reading
from referee.plan import read_plan
from referee.registered.lookup import known_tests, report
from referee.registered.scheduler import advance
from referee.store.published import published
from referee.store.rows import select
from referee.store.tables import OrderEventRow, OrderRow
from referee.window.orders.state import OrderState
from referee.wiring import open_referee
from reports.site import build_site
from reports.trials.grading import grades, load_schedule
from tests.support.commands import referee as command
from tests.support.providers import Say, serve_provider
from tests.support.record import audit_of, failures_of

SITE = Path(__file__).with_name("site.json")
"""The files of the site that format 1's release made of this home, and the keys of each kind of JSON."""


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {key for name, item in items for key in (prefix + name, *keys_of(item, f"{prefix}{name}."))}


def results(connection):
    return {run.run_id: [run.status, run.to_json()["final_wei"]] for run in outcomes(connection)}


def test_the_home_gives_the_same_answers_and_a_reader_leaves_it_unchanged(released):
    stored = released.home.store.read_bytes()
    with reading(released.home) as connection:
        rows = {
            name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in released.rows
        }
        assert (rows, results(connection)) == (released.rows, released.runs)
        (sitting,) = exam.sittings(connection)
        assert released.exam.items() <= sitting.items()
        for schedule in (load_schedule("1"), load_schedule()):
            graded = {run.facts.outcome.run_id: run.to_json() for run in grades(connection, schedule)}
            for then in released.trials:
                assert (then | {"schedule": schedule.version}).items() <= graded[then["run"]].items()
        with published(connection) as public:
            build_site(public, released.path / "site", exports=1)
    for path, keys in json.loads(SITE.read_text()).items():
        file = released.path / "site" / path
        assert file.is_file(), path
        assert not keys or set(keys) <= keys_of(json.loads(file.read_text())), path
    assert released.home.store.read_bytes() == stored


@pytest.mark.parametrize("path", ["home", "home/referee.duckdb", "dataset", "export", "export/run.json"])
def test_it_verifies(released, path):
    assert failures_of(released.path / path, head=released.head) == []


def test_every_stored_order_event_is_allowed_and_would_be_written_the_same_today(released):
    with reading(released.home) as connection:
        states = {row.order_id: OrderState(row, [], None) for row in select(connection, OrderRow)}
        rows = select(connection, OrderEventRow)
    assert {"accepted", "sent", "filled"} <= {row.event for row in rows}
    for row in rows:
        before = copy(state := states[row.order_id])
        state.apply(row)
        written = before.row_of(state.last, row.number, row.time, row.reason, None)
        assert (written.event, json.dumps(written.detail)) == (row.event, json.dumps(row.detail))


def test_an_edited_export_of_format_1_still_fails(released):
    sheet, file = released.path / "export/fills.csv", released.path / "export/run.json"
    sheet.write_text(sheet.read_text().replace("buy", "sell"))
    document = json.loads(file.read_text())
    del document["trades"]
    file.write_text(json.dumps(document | {"score": "9"}))
    found = "\n".join(failures_of(released.path / "export"))
    assert all(named in found for named in ("fills.csv", "`trades` is absent", "`score` is 9"))


def test_a_seal_of_an_unknown_digest_version_is_named(released):
    with duckdb.connect(released.home.store) as connection:
        connection.execute("""UPDATE records SET body = replace(body, '"version":1', '"version":7')""")
    assert any("digest version 7" in failure for failure in failures_of(released.home.path))


def test_a_seeded_windows_fills_are_the_same_on_a_rebuilt_sandbox(released):
    command("verify", released.path / "export", "--rpc", "sandbox", "--head", released.head)


async def test_the_open_window_and_the_half_played_tests_go_on(released):
    async with serve_provider() as provider, open_referee(released.home) as referee:
        provider.policy = lambda asked: Say({"orders": []} if asked.turn["turn"] else {"plan": "Hold."})
        await referee.resume()
        await referee.idle()
        for name in ("seeded", "scripted"):
            step = await advance(referee, released.tests[name])
            assert step.state == "playing", step.reasons
            await referee.wait(step.window)
    with reading(released.home) as connection:
        now = results(connection)
        verdicts = {known.sha256: report(known) for known in known_tests(connection)}
    assert {run: now[run][0] for run in released.resumed} == {
        r: then[0] for r, then in released.resumed.items()
    }
    for run, (_, final_wei) in released.resumed.items():
        assert int(now[run][1]) == pytest.approx(int(final_wei), rel=1e-4)
    for name, then in released.verdicts.items():
        verdict, played = verdicts[then["test"]], then["windows"]["counted"]
        assert (verdict["file_changes"], verdict["paused"], verdict["faults"]) == ([], [], [])
        assert not verdict["exploratory"]
        assert verdict["windows"]["counted"] == played + (name in ("seeded", "scripted"))
        for before, after in zip(then["hypotheses"], verdict["hypotheses"], strict=True):
            assert after["scores"][:played] == before["scores"]
    audit = audit_of(released.home.path, head=released.head)
    assert not audit.failures and not audit.unsealed


async def test_running_the_open_windows_file_again_takes_it_up_on_its_own_generator(released):
    plan = read_plan(released.path / "lab/open.yaml")
    assert plan.generator == 2
    async with open_referee(released.home) as referee:
        started = await operations.run(referee, plan.model_dump(mode="json"))
    assert (started["window"], started.get("resumed")) == (released.open, True)
