"""Windows with `fills: mined`, and the twin of a paper run."""

from dataclasses import replace

import pytest

from chain.network import Network
from chain.recording import read_recording
from chain.sandbox import Sandbox
from chain.scan import scan_pool
from chain.trades import Route
from referee.api.client import reading
from referee.core.errors import InputError
from referee.plan import read_plan
from referee.recordings import RecordingFile
from referee.registered.file import read_draft
from referee.store.tables import FillRow, MarkRow, WindowRow
from referee.twin import play_twin, read_paper_run
from referee.verify import verify
from referee.verify.audit import Audit
from referee.verify.mined import mine_again
from referee.verify.node import Nodes, check_fills
from referee.window.mined import SentFills
from referee.window.script import private_script
from tests.referee.window.test_recorded import NOON, record, registration, written
from tests.referee.window.test_recovery import cut_short, event
from tests.support.commands import referee
from tests.support.sandbox import read
from tests.support.windows import Functions, buy, market, plan_for, play, script, sell

MINED = {"fills": "mined"}
STOP = {"action": "stop_loss", "token": "PEPE", "amount": "50%", "price_eth": "80%"}
POSITION = {"action": "open_position", "token": "PEPE", "eth": "0.004"}
CRASH = market({"at": 80, "do": "move_price", "pool": "PEPE", "change": "-40%"}, venue="v3", share="10%")


def traders():
    return {
        "early": script(t1=[buy(), sell("10%"), STOP]),
        "late": script(t1=[buy("0.02"), POSITION], t2=[sell("all")]),
    }


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    return await play(tmp_path_factory.mktemp("mined"), traders(), CRASH, turns=2, rules=MINED)


def sent_fills(played):
    with reading(played.home) as connection:
        return SentFills(connection, played.window_id)


def sandbox_of(played):
    (window,) = played.rows(WindowRow)
    return Sandbox(private_script(window), int(window.planned_at.timestamp()))


def facts(played):
    (window,) = played.rows(WindowRow)
    fills = [(f.time - window.planned_at, f.block, f.amount_in, f.amount_out) for f in played.rows(FillRow)]
    return sorted(fills), [mark.value_wei for mark in played.rows(MarkRow)]


async def test_each_book_of_a_shared_market_is_its_wallet_on_the_chain(shared):
    assert shared.result["market_kind"] == "shared"
    assert set(shared.statuses("early").values()) == set(shared.statuses("late").values()) == {"filled"}
    async with sandbox_of(shared) as sandbox:
        await sent_fills(shared).send_to(sandbox)
        for name in traders():
            last = max(shared.rows(FillRow, name), key=lambda fill: fill.number)
            wallet, close = last.wallet["address"], shared.rows(MarkRow, name)[-1]
            assert int(await sandbox.call("eth_getBalance", wallet, "latest"), 16) == close.cash_wei
            assert await read(sandbox, last.token, "balanceOf(address)", wallet) == [last.held_after]
            assert close.value_wei > close.cash_wei


async def test_runs_of_one_second_land_one_after_another_and_move_each_others_price(shared):
    first, second = sorted((shared.rows(FillRow, name)[0] for name in traders()), key=lambda fill: fill.block)
    assert second.amount_in / second.amount_out > first.amount_in / first.amount_out * 1.005


async def test_a_window_that_is_cut_off_among_its_fills_ends_the_same_and_verifies(shared, tmp_path):
    cuts = [lambda row: isinstance(row, FillRow), event("triggered")]
    plan = plan_for(traders(), CRASH, turns=2, rules=MINED)
    again = await cut_short(tmp_path, plan, Functions(traders()), cuts)
    assert facts(again) == facts(shared)
    with verify(tmp_path, reading) as (audit, rows):
        await check_fills(rows, audit, Nodes(["sandbox"]))
    assert audit.failures == []
    assert [(fill.check, fill.ok) for fill in audit.fills] == [("mined", True)] * 6


async def test_a_forged_amount_fails_when_the_fill_is_mined_again(shared):
    sent, audit = sent_fills(shared), Audit("home", "")
    sent.fills[1:] = [replace(sent.fills[1], held_after=sent.fills[1].held_after + 1)]
    wallets = {fill.run_id: fill.wallet["address"] for fill in sent.fills}
    async with sandbox_of(shared) as sandbox:
        assert [one.ok async for one in mine_again(sandbox, sent, wallets, 2**40, audit)] == [True, False]
    assert "`held_after`" in audit.failures[0].message


async def test_the_twin_of_a_run_shows_paper_beside_mined(tmp_path, shared):
    bot = script(t1=[buy(), STOP, POSITION], t2=[{"action": "close_position", "position": "t1-3"}])
    played = await play(tmp_path, {"bot": bot}, CRASH, turns=2)
    with reading(played.home) as connection:
        twin = await play_twin(read_paper_run(connection, played.run("bot")["run"]), None)
    bought, *others = twin["orders"]
    assert bought["paper"]["tokens"] == bought["mined"]["tokens"]
    assert [(one["action"], one["mined"]["status"]) for one in others] == [
        (action, "filled") for action in ("stop_loss", "open_position", "close_position")
    ]
    assert twin["scores"]["mined"] < -0.1
    assert abs(twin["lead_bp"]) < 50
    assert twin["aims_at_prices"]
    assert others[-1]["paper"]["flags"] == ["amounts_accrued"]
    refused = referee("twin", shared.run("early")["run"], "--home", shared.home.path, code=2)
    assert "were mined already" in refused.stderr


async def test_a_recording_serves_the_logs_of_mined_fills_with_its_own(tmp_path):
    path = record(tmp_path / "day.recording.gz")
    bots = {"bot": script(t1=[buy("0.02", "KNOWN")])}
    played = await play(tmp_path, bots, turns=2, rules=MINED, market=None, markets=[RecordingFile.read(path)])
    (fill,) = played.rows(FillRow)
    assert played.result["market_kind"] == "recorded"
    async with Sandbox(read_recording(path), NOON) as sandbox:
        await sent_fills(played).send_to(sandbox)
        async with Network(sandbox.profile) as network:
            pool = Route.from_json(fill.route).pools[0]
            events = await scan_pool(network, pool, 0, (await network.head()).number)
    assert [event.amount1 for event in events] == [10**18, 2 * 10**16]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fills": "mined", "network": "base"}, "needs `network: sandbox`"),
        ({"fills": "mined", "clock": "wall"}, "plays on the virtual clock"),
        ({"fills": "real"}, "'paper' or 'mined'"),
        ({"fills": "mined", "rules": {"fills": "paper"}}, "keep one"),
    ],
)
def test_a_file_that_cannot_have_mined_fills_says_why(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read_plan(written(tmp_path, **keys))


def test_fills_are_a_rule_that_no_registered_test_can_change(tmp_path):
    assert read_plan(written(tmp_path, fills=" Mined")).rules.fills == "mined"
    with pytest.raises(InputError, match="a registered test has paper fills"):
        read_draft(registration(tmp_path, fills="mined"))
