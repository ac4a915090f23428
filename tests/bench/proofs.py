"""Measures proofs: their cost in a default window, their effect on fills, forgeries, and kinds of trade.

python -m tests.bench.proofs [budget[=DURATION] | live | forger | kinds ...]
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from chain.priority import Priority
from chain.rpc import Rpc
from referee.api.client import reading
from referee.home import Home
from referee.store.published import published
from referee.store.tables import FillRow, OrderEventRow, ProofPartRow, ProofRow, RunRow, WakeRow
from referee.window.prover import Prover
from referee.window.proving import decode
from referee.wiring import open_referee
from reports import export
from tests.bench.rig import heading, node_apart, plan_of
from tests.support.every_kind import every_kind
from tests.support.proved import Forger, behind_strict_proxy, play_proved, remembering_evm
from tests.support.proxy import Limits
from tests.support.record import audit_of
from tests.support.windows import Played, buy, market, play, sell

BOTS = dict.fromkeys(("momentum", "random", "hold"), 3)


def export_of(played, run_id):
    with reading(played.home) as connection, published(connection) as public:
        return export.run_export(public, run_id)


async def played_plan(folder, plan, listener=lambda rows: None):
    async with open_referee(Home(folder)) as referee:
        referee.store.listeners.append(listener)
        row = await referee.start(plan)
        await referee.wait(row.window_id)
    return Played(Home(folder), row.window_id, {})


def verify_busiest(played, folder):
    ((run_id, _),) = Counter(fill.run_id for fill in played.rows(FillRow)).most_common(1)
    (path := folder / "run.json").write_text(json.dumps(export_of(played, run_id)))
    began, cpu = time.monotonic(), time.process_time()
    audit = audit_of(path)
    print(f"Its export, {path.stat().st_size / 1e3:.0f} kB: {audit.result}. {audit.proof.lines[0]}")
    print(
        f"Verified in {time.monotonic() - began:.1f} s ({time.process_time() - cpu:.1f} CPU s).", flush=True
    )
    assert audit.ok, audit.failures


def print_missing(played):
    proofs = played.rows(ProofRow)
    print(f"{sum(not one.missing for one in proofs)} of {len(proofs)} fills and closing marks are proved.")
    for proof in (one for one in proofs if one.missing):
        print(f"  {proof.run_id} {proof.subject}: {proof.missing}")


async def budget(folder, duration="1h"):
    """The virtual clock leaves out idle time. Requests are paced, and proofs are timed, in real time."""
    heading(f"A default window of {duration} at 3 requests a second")
    requests, added, waited, send, add = Counter(), {}, {}, Rpc._send, Prover.add

    async def counted(self, endpoint, batch, confirm):
        requests[batch[0].lane.urgency.level is Priority.PROOF] += 1
        await send(self, endpoint, batch, confirm)

    def noted(self, results):
        results = list(results)
        added.update({(one.row.run_id, one.subject): time.monotonic() for one in results})
        add(self, results)

    def stored(rows):
        for row in (row for row in rows if isinstance(row, ProofRow)):
            waited[row.run_id, row.subject] = time.monotonic() - added[row.run_id, row.subject]

    plan, cpu = (
        plan_of(BOTS, {"duration": duration}, random_traders=20, proofs=True, generator=2),
        time.process_time(),
    )
    with (
        behind_strict_proxy(rate=3, burst=3),
        patch.object(Rpc, "_send", counted),
        patch.object(Prover, "add", noted),
    ):
        played = await played_plan(folder / "home", plan, stored)
    print_missing(played)
    roles = {run.run_id: run.role for run in played.rows(RunRow)}
    for role in ("bot", "random"):
        own = [seconds for (run_id, _), seconds in waited.items() if roles[run_id] == role]
        print(f"{role}: {len(own)} proofs, median {median(own):.0f} s, at most {max(own):.0f} s.")
    print(f"{requests[True]} requests of {requests.total()}. {time.process_time() - cpu:.0f} CPU s.")
    fills = [one for one in played.rows(ProofRow) if one.subject != "close" and not one.missing]
    size = mean(sum(len(decode(node)) for node in (one.header, *one.nodes)) for one in fills)
    shared = sum(len(decode(part.data)) for part in played.rows(ProofPartRow))
    print(f"A fill's header and nodes: {size / 1e3:.1f} kB. Shared code and inputs: {shared / 1e3:.0f} kB.")
    verify_busiest(played, folder)


async def live(folder):
    """Two like windows, one after the other, behind the strict proxy on a sandbox that they do not own."""
    heading("On the wall clock at 3 requests a second, with and without proofs")
    script = market(tokens={"A": {}, "B": {}, "C": {}}, B={"venue": "v3"}, C={"venue": "v4"})
    with node_apart(script, Limits.measured(), Limits.measured()) as (_, *profiles):
        for proofs, profile in zip((False, True), profiles, strict=True):
            (folder / f"{proofs}.yaml").write_text(profile.model_dump_json())
            rules, filled = {"wake_every": "25s", "duration": "75s"}, {}
            plan = plan_of(BOTS, rules, network=str(folder / f"{proofs}.yaml"), random_traders=6)

            def stored(rows, filled=filled):
                filled.update({row.order_id: datetime.now(UTC) for row in rows if isinstance(row, FillRow)})

            plan = plan if proofs else plan.model_copy(update={"proofs": False})
            played = await played_plan(folder / str(proofs), plan, stored)
            woken = {f"{wake.run_id}-t{wake.turn}": wake.time for wake in played.rows(WakeRow)}
            for name, times in (
                (
                    "sent",
                    {one.order_id: one.time for one in played.rows(OrderEventRow) if one.event == "sent"},
                ),
                ("filled", filled),
            ):
                late = [(at - woken[order.rpartition("-")[0]]).total_seconds() for order, at in times.items()]
                print(
                    f"proofs {proofs}: {len(late)} orders {name} a median {median(late):.2f} s "
                    f"and at most {max(late):.2f} s after their wake.",
                    flush=True,
                )
    print_missing(played)
    verify_busiest(played, folder)


async def forger(folder):
    heading("500 sealed forgeries")
    with remembering_evm():
        played, caught = await play_proved(folder), Counter()
        with Forger.of(export_of(played, played.run("trader")["run"])) as forging:
            for seed in range(500):
                kind = Forger.KINDS[seed % len(Forger.KINDS)]
                with forging.forged(*forging.draw(kind, random.Random(seed))):
                    found = [one.message for one in forging.audit().failures]
                named = found and not any("after the close" in message for message in found)
                caught[kind if named else "passed"] += 1
                if not named or seed % 25 == 0:
                    print(f"{seed}, {kind}: {found[0][:200] if found else 'PASSED'}", flush=True)
    print(dict(caught))
    assert not caught["passed"]


def following(orders):
    return lambda turn: {"orders": orders.get(turn["turn"], [])}


async def kinds(folder):
    heading("Every venue and kind of token, positions and standing orders")
    script = every_kind(("taxed", "rebasing", "unsellable"))
    names = ("V3", "IN_USDG", "FEE_HOOK", "CURVE", "GRADUATE", "RUGGED", "taxed", "rebasing", "unsellable")
    tokens = {name: script.address_of(name) for name in (*names, "V4")}
    orders = {name: {2: [buy("0.02", tokens[name])], 3: [sell("50%", tokens[name])]} for name in names}
    opening = {"action": "open_position", "token": tokens["V4"], "eth": "0.005"}
    orders["provider"] = {1: [opening, opening], 3: [{"action": "close_position", "position": "t1-1"}]}
    stop = {"action": "stop_loss", "token": tokens["V4"], "amount": "all", "price_eth": "150%"}
    orders["stopped"] = {1: [buy("10%", tokens["V4"]), stop]}
    bots = {name: following(own) for name, own in orders.items()}
    rules = {"tokens": {"min_liquidity_eth": 0, "min_trades": 0, "count": 200}}
    with remembering_evm():
        played = await play(folder / "kinds", bots, script, turns=3, rules=rules, proofs=True)
        print({run.run_id.rpartition("-")[2]: run.name for run in played.rows(RunRow)})
        print_missing(played)
        audit = audit_of(played.home.path)
        print(audit.proof.lines[0], audit.failures, flush=True)
        for name, limits in {
            "Nitro's L1 gas": {"gas_for_l1": 3, "simulates_l1_gas": True},
            "the OP Stack's L1 fee": {"gas_for_l1": None, "op_wei_per_byte": 10**7},
            "no eth_simulateV1": {"missing": ("eth_simulateV1",)},
        }.items():
            print(f"With {name}:")
            print_missing(played := await play_proved(folder / name, **limits))
            print(audit_of(played.home.path).failures, flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("budget", "live", "forger", "kinds"):
        with tempfile.TemporaryDirectory() as scratch:
            name, *arguments = part.split("=")
            asyncio.run(globals()[name](Path(scratch), *arguments))
