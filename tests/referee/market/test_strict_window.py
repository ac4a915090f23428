"""A default window behind every limit of the public node, at a faster rate."""

from contextlib import asynccontextmanager

from harnesses import Setup
from referee import market_access
from referee.core.rules import Rules
from referee.home import Home
from referee.plan import Plan, PlanEntry
from referee.store.tables import FillRow, IncidentRow, RunRow
from referee.turns import load_harness
from referee.wiring import open_referee
from tests.support.proxy import Limits, Proxy
from tests.support.windows import Played

RATE = 300


async def default_window(path):
    entries = [
        PlanEntry(name=name, setup=Setup(harness=load_harness(name, path)), copies=3)
        for name in ("momentum", "random", "hold")
    ]
    plan = Plan(network="sandbox", seed=7, rules=Rules(), entries=entries, random_traders=20)
    async with open_referee(Home(path)) as referee:
        row = await referee.start(plan)
        await referee.wait(row.window_id)
    return Played(Home(path), row.window_id, {})


def fills(played):
    positions = {run.run_id: run.position for run in played.rows(RunRow)}
    return sorted(
        (
            positions[fill.run_id],
            fill.order_id.split("-")[-2:],
            fill.block,
            fill.amount_in,
            fill.amount_out,
            fill.gas_wei,
            fill.checked,
        )
        for fill in played.rows(FillRow)
    )


def books(played):
    return [(run["name"], run["copy"], run["status"], run["final_wei"]) for run in played.result["runs"]]


async def test_it_finishes_with_the_same_fills_and_books(tmp_path, monkeypatch):
    straight = await default_window(tmp_path / "straight")
    open_arena, proxies = market_access.open_market_access, []

    @asynccontextmanager
    async def behind_proxy(profile, clock):
        # Spans and results are scaled to a chain with a hundredth of the blocks and far fewer logs.
        limits = Limits.measured(
            rate=RATE,
            throttle_every=23,
            log_spans=(300, 1000, 100_000),
            log_results=100,
            lag_blocks=2,
            lag_every=17,
            lag_spares_head=True,
        )
        async with (
            Proxy(profile.rpc.urls[0], limits) as proxy,
            open_arena(proxy.profile(profile, max_head_age_s=30), clock) as opened,
        ):
            proxies.append(proxy)
            yield opened

    monkeypatch.setattr(market_access, "open_market_access", behind_proxy)
    strict = await default_window(tmp_path / "strict")
    assert len(fills(straight)) > 50
    assert fills(strict) == fills(straight)
    assert books(strict) == books(straight)
    assert not strict.rows(IncidentRow)
    assert proxies[0].throttled > 5
