"""Snapshots in real windows, on markets whose moves are known."""

import asyncio
import json

import pytest
from pytest import approx

from prereg import outcomes
from prereg.snapshots import read_snapshots
from referee.store import connect
from referee.store.published import published
from referee.store.tables import FillRow, IncidentRow, SnapshotQuotesRow, SnapshotRow
from referee.verify import verify
from reports.boards import boards
from reports.export import run_export
from tests.support.proxied import put_proxy_in_front
from tests.support.windows import address, buy, market, play, script

PLAIN = {name: {} for name in ("UP", "DOWN", "C", "D", "E")}
ODD = {name.upper(): {"kind": name} for name in ("unsellable", "blacklist_mapping", "cooldown", "reflection")}
ODD["PACKED"] = {"kind": "packed"}


def move(at, pool, change):
    return {"at": at, "do": "move_price", "pool": pool, "change": change}


def forecaster(turn):
    return {"orders": [], "forecasts": {address(turn, "UP"): 0.8, "0x" + "11" * 20: 0.5}}


def intervals_of(played, name):
    with connect(played.home.store, read_only=True) as connection:
        runs = outcomes(connection)
        return read_snapshots(connection, runs).intervals([run for run in runs if run.name == name])


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """UP also rises between the first wake and the landing of its orders, which must earn no credit."""
    moves = move(1, "UP", "+2%"), move(30, "UP", "+50%"), move(40, "DOWN", "-20%"), move(100, "UP", "-10%")
    bots = {name.lower(): script(t1=[buy("0.001", name)]) for name in ("UP", *ODD)}
    bots |= {"idle": script(), "forecaster": forecaster}
    prices = market(*moves, tokens=PLAIN | ODD)
    return asyncio.run(
        play(
            tmp_path_factory.mktemp("home"),
            bots,
            prices,
            turns=2,
            rules={"wake_every": "90s", "duration": "3m"},
        )
    )


def test_a_holding_is_scored_by_the_moves_after_its_orders_landed(played):
    first, second = intervals_of(played, "up")
    # Nine of the ten tokens can be sold.
    assert (first.rise, first.lead) == approx((0.5, 0.5 - 0.3 / 9), abs=0.002)
    assert (second.rise, second.lead) == approx((-0.1, -0.1 + 0.1 / 9), abs=0.002)
    (fill,), snapshots = played.rows(FillRow, "up"), played.rows(SnapshotRow, "up")
    assert [(one.turn, one.closing) for one in snapshots] == [(1, False), (2, False), (3, True)]
    assert snapshots[0].block == fill.block


def test_a_reference_sale_brings_what_the_pools_arithmetic_gives(played):
    start = next(
        one
        for one in played.rows(SnapshotQuotesRow, "up")[0].starts
        if one["token"] == address(played.seen["up"][0], "C")
    )
    # The pool holds 2.01 ETH and charges 0.3%. No gas is taken off.
    worth = int(played.result["stake_wei"]) / 10
    assert int(start["amount"]) * float(start["price_wei"]) == approx(worth, rel=1e-6)
    assert int(start["proceeds_wei"]) == approx(0.997 * worth / (1 + 0.997 * worth / 2.01e18), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "rises"),
    [
        *((name, [-1, 0]) for name in ("unsellable", "blacklist_mapping")),
        *((name, [0, 0]) for name in ("cooldown", "reflection", "packed", "idle")),
    ],
)
def test_only_a_token_that_its_buyer_cannot_sell_counts_as_lost(played, name, rises):
    found = intervals_of(played, name)
    assert [one.rise for one in found] == approx(rises, abs=1e-6)
    assert [bool(one.held_wei) for one in found] == [name != "idle", name != "idle" and not rises[0]]


def test_a_board_shows_picks_and_forecasts_and_a_bot_is_told_of_a_refused_forecast(played):
    with connect(played.home.store, read_only=True) as connection, published(connection) as public:
        rows = {row["name"]: row for row in boards(public, outcomes(connection))[0]["verified"]}
    assert (rows["up"]["picks"]["rise"], rows["up"]["forecasts"]) == (approx(0.2, abs=0.002), None)
    assert rows["up"]["tests"]["picks_well"] == {"passes": False, "adjusted_p": 1}
    forecasts = rows["forecaster"]["forecasts"]
    assert (forecasts["scored"], forecasts["brier"]) == (2, approx((0.2**2 + 0.8**2) / 2))
    assert forecasts["base_brier"] == approx((0.5**2 + (2 / 11) ** 2) / 2)
    assert [one["status"] for one in played.seen["forecaster"][1]["results"]] == ["forecasts_refused"]


def test_an_export_holds_the_quotes_and_its_seal_covers_them(played, tmp_path):
    with connect(played.home.store, read_only=True) as connection, published(connection) as public:
        document = run_export(public, played.run("up")["run"])

    def failures():
        (tmp_path / "run.json").write_text(json.dumps(document))
        with verify(tmp_path / "run.json", None) as (audit, _):
            return [failure.message for failure in audit.failures]

    assert failures() == []
    document["snapshot_quotes"][1]["ends"][0]["proceeds_wei"] += "0"
    assert "a row was changed" in failures()[0]


async def test_a_rebase_is_neither_a_rise_nor_a_fall(tmp_path):
    """Each rebase moves every balance one way and the price the other, so no holder gains or loses."""
    changes = {"SHRINKS": "-50%", "SWELLS": "+100%"}
    rebases = [
        {"at": at, "do": "rebase", "token": t, "change": changes[t]} for at in (30, 90) for t in changes
    ]
    prices = market(*rebases, tokens=PLAIN | {name: {"kind": "rebasing"} for name in changes})
    bots = {name.lower(): script(t1=[buy("0.001", name)]) for name in (*changes, "C")}
    played = await play(tmp_path, bots, prices, turns=2)
    for name in bots:
        found = intervals_of(played, name)
        assert [(one.rise, one.lead) for one in found] == [approx((0, 0), abs=1e-6)] * 2
        assert [one.held_wei for one in found] == approx([1e15] * 2, rel=0.02)
    assert all(int(one["proceeds_wei"]) for one in played.rows(SnapshotQuotesRow, "c")[1].starts)


async def test_an_interval_runs_on_past_a_lost_snapshot_and_a_lost_close_is_a_total_loss(
    tmp_path, monkeypatch
):
    def at(second, proxy):
        # The node fails just after the second turn, and at the close.
        proxy.down = "html" if int(second) in (62, 180) else None

    put_proxy_in_front(monkeypatch, at)
    prices = market(move(30, "UP", "+50%"), move(90, "UP", "+20%"), tokens=PLAIN)
    played = await play(tmp_path, {"bot": script(t1=[buy(token="UP")], t2=[buy(token="DOWN")])}, prices)
    assert [one.rise for one in intervals_of(played, "bot")] == approx([0.8, -1], abs=0.003)
    dropped = [one.message for one in played.rows(IncidentRow) if one.kind == "snapshot_dropped"]
    assert dropped[0].startswith("snapshot 2 of bot is dropped")
